import shlex

import pytest
import tensorflow as tf

import tfrecord_io
from beam_jobs import build
from tfrecord_io.__main__ import main


@pytest.mark.parametrize(
    ("name", "given", "compression"),
    [
        ("my data/part-{}.tfrecord", "my data", ""),
        ("my data/part-{}.tfrecord", "my data/*.tfrecord", ""),
        ("tfx/Split-{}/data_tfrecord-00000-of-00001.gz", "tfx/", "GZIP"),
        ("all/train-0000{}-of-00002", "all", ""),
        ("one.record", "one.record", ""),
    ],
)
def test_records_of_another_program_get_the_command_that_imports_them(
    shop, monkeypatch, capsys, name, given, compression
):
    monkeypatch.chdir(shop.folder)
    numbers = range(1 + ("{}" in name))
    for number in numbers:
        example = tf.train.Example()
        example.features.feature["n"].int64_list.value.append(number)
        with tf.io.TFRecordWriter(shop.file("", name.format(number)), compression) as writer:
            writer.write(example.SerializeToString())
    with pytest.raises(tfrecord_io.DatasetError) as caught:
        tfrecord_io.batches(given)
    command = str(caught.value).splitlines()[1]
    assert main(["head", given]) == 1 and command in capsys.readouterr().err
    assert build.main([*shlex.split(command)[3:], "--splits=train=1"]) == 0
    last_line = capsys.readouterr().out.splitlines()[-1]
    assert "tfrecord_io.batches(" in last_line
    assert sorted(n for batch in eval(last_line) for n in batch) == list(numbers)


@pytest.mark.parametrize("name", ["out/table.csv", "out/shards-1/train-00000-of-00001.tfrecord"])
def test_other_files_and_an_unfinished_build_are_not_taken_for_such_records(shop, name):
    shop.file("", name)
    with pytest.raises(tfrecord_io.DatasetError, match=r"manifest\.json is missing"):
        tfrecord_io.info(shop.folder / "out")
