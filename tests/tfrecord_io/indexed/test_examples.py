"""`examples`, and both sources in other processes, as a DataLoader or Grain puts them there."""

import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tfrecord_io
from tests.stock import feature, write_dataset
from tests.tfrecord_io.loading import numbered, tokens_of

FEATURES = {
    "signal": feature("float32", [None, 2]),
    "words": feature("string", [None]),
    "box": feature("int64", [2, 2]),
    "price": feature("float64"),
    "name": feature("string", role="id"),
    "y": feature("int64", role="label"),
}
ROWS = [
    {
        "signal": [[n, -0.5]] * (n % 3),
        "words": [b"w" * n * 9] * (n % 2),
        "box": [[n, -n], [2**62, 0]],
        "price": n / 3,
        "name": b"\0" * n,
        "y": n % 2,
    }
    for n in range(7)
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    splits = {"train": ROWS, "test": ROWS[::-1], "empty": []}
    return write_dataset(tmp_path_factory.mktemp("d"), FEATURES, splits, classes="ab", shards=3)


def plain(example):
    return {k: v if isinstance(v, bytes) else v.tolist() for k, v in example.items()}


def test_example_i_is_stored_example_i_however_it_is_asked_for(folder):
    source = tfrecord_io.examples(folder)
    assert len(source) == 7 and list(map(plain, source)) == ROWS
    assert [plain(source[np.int64(n)]) for n in range(-7, 7)] == ROWS * 2
    assert list(map(plain, source.__getitems__([5, 0, 5]))) == [ROWS[5], ROWS[0], ROWS[5]]
    assert source.__getitems__([]) == []
    assert source[0]["signal"].shape == (0, 2) and source[0]["signal"].dtype == "float32"
    assert plain(tfrecord_io.examples(folder, "test", features="y")[1]) == {"y": 1}
    for outside in (7, -8):
        with pytest.raises(IndexError):
            source[outside]


def test_the_repr_follows_the_content_and_not_the_path(folder, tmp_path):
    source, moved = tfrecord_io.examples(folder), shutil.copytree(folder, tmp_path / "moved")
    copy = pickle.loads(pickle.dumps(source))
    assert repr(source) == repr(copy) == repr(tfrecord_io.examples(moved))
    assert plain(copy[3]) == ROWS[3]
    write_dataset(moved, FEATURES, {"train": ROWS[::-1]}, classes="ab", shards=3)
    assert repr(source) != repr(tfrecord_io.examples(moved))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"split": "empty"}, "no examples"), ({"features": ["nam"]}, "Choose from 'signal'")],
)
def test_a_wrong_argument_is_refused(folder, arguments, message):
    with pytest.raises(ValueError, match=message):
        tfrecord_io.examples(folder, **arguments)


WORKERS = """
import multiprocessing, os, sys
import tfrecord_io

def ids(batches):
    return [x.tolist() for x, _ in batches]

def serve(pipe, source, batches, begun):
    pipe.send((source[5]["tokens"].tolist(), begun and ids(begun)))
    while pipe.recv():
        pipe.send(ids(batches[n] for n in range(len(batches))))

if __name__ == "__main__":
    def opened(**more):
        return tfrecord_io.batches(sys.argv[1], features="id", batch_size=4, **more)

    for method in ("fork", "spawn"):
        context, begun = multiprocessing.get_context(method), iter(opened())
        next(begun), next(begun)  # its threads are running, and stay behind in a fork
        (pipe, other), batches = context.Pipe(), opened()
        given = other, tfrecord_io.examples(sys.argv[1]), batches, method == "fork" and begun
        context.Process(target=serve, args=given, daemon=True).start()
        other.close()
        tokens, rest = pipe.recv()
        assert rest == (method == "fork" and ids(opened())[2:])
        for epoch in (3, 0, 1):
            batches.set_epoch(epoch)
            pipe.send(True)
            assert pipe.recv() == ids(opened(initial_epoch=epoch))
        print(tokens)
    os.kept = begun  # so that it is closed only after modules have been cleared
    assert not {"tensorflow", "apache_beam", "pyarrow"} & sys.modules.keys()
"""


def test_forked_and_spawned_workers_read_and_follow_set_epoch_without_tensorflow(tmp_path):
    (script := tmp_path / "train.py").write_text(WORKERS)
    command = [sys.executable, script, numbered(tmp_path, [9000, 300], indexed=True)]
    root = {"PYTHONPATH": str(Path(__file__).parents[3])}
    done = subprocess.run(command, capture_output=True, text=True, env=root, timeout=300)
    assert done.stdout.splitlines() == [str(tokens_of(5))] * 2, done.stderr
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
