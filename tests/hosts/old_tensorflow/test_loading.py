"""Both loaders on the oldest TensorFlow and NumPy that they are meant for."""

import sys
from importlib.util import find_spec

import numpy as np
import pytest
import tensorflow as tf

import tfrecord_io

either = pytest.mark.parametrize("indexed", [False, True])


def ids(dataset):
    return [batch["id"].tolist() for batch in dataset.as_numpy_iterator()]


def test_this_host_has_the_wheel_and_old_libraries():
    assert tfrecord_io.__file__.startswith(sys.prefix)
    assert tf.__version__.startswith("2.16.") and np.__version__.startswith("1.26.")
    assert not any(map(find_spec, ["apache_beam", "pyarrow"]))


@either
@pytest.mark.parametrize("more", [{}, {"bucket_by_length": True}, {"pad_to_multiple_of": 8}])
def test_two_hosts_get_every_example_once_with_its_own_values(folder, rows, indexed, more):
    arguments = {"supervised": False, "padding": "pre", "pad_last_batch": True, "indexed": indexed}
    found = []
    for host in (0, 1):
        share = tfrecord_io.load(folder, num_hosts=2, host_index=host, **arguments, **more)
        for row, weight in share.unbatch().as_numpy_iterator():
            tokens = np.trim_zeros(row["tokens"], "f").tolist()
            found += [row | {"tokens": tokens}] * int(weight)
    assert sorted(found, key=lambda row: row["id"]) == rows


@either
def test_a_run_resumes(folder, indexed):
    arguments = {"supervised": False, "repeat": True, "indexed": indexed}
    unbroken = ids(tfrecord_io.load(folder, **arguments).take(21))
    resumed = tfrecord_io.load(folder, initial_epoch=1, start_step=3, **arguments)
    assert ids(resumed.take(11)) == unbroken[10:] and unbroken[:7] != unbroken[7:14]


@either
def test_decode_runs_before_padding(folder, rows, indexed):
    twice = {"tokens": lambda tokens: tf.tile(tokens, [2])}
    batch = next(iter(tfrecord_io.load(folder, supervised=False, decode=twice, indexed=indexed)))
    found = [np.trim_zeros(tokens).tolist() for tokens in batch["tokens"].numpy()]
    assert found == [rows[number]["tokens"] * 2 for number in batch["id"]]


@either
@pytest.mark.parametrize("name", ["pairs", "samples", "table"])
def test_datasets_of_the_first_format_open(released, tmp_path, name, indexed):
    more = {"indexed": True, "cache": tmp_path} if indexed else {}
    dataset = tfrecord_io.load(released / name, supervised=False, **more)
    count = sum(len(tf.nest.flatten(batch)[0]) for batch in dataset)
    assert count == tfrecord_io.info(released / name).splits["train"].examples
