"""Each format from its file to shards, read back by stock TensorFlow and by the loader."""

import gzip
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import tfrecord_io
from tests.readers.formats.test_tfrecord import example, write

CLASSES = ["cat", "dog"]
SAMPLES = [(np.arange(2 * (n + 1)).reshape(-1, 2) / 4 + n, CLASSES[n % 2]) for n in range(6)]
ROWS = [{"sequence": steps.tolist(), "label": label} for steps, label in SAMPLES]


def jsonl(folder):
    (folder / "a.jsonl.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, ROWS)).encode()))
    return {"input": f"{folder}/a.jsonl.gz", "label": "label"}


def parquet(folder):
    pq.write_table(pa.Table.from_pylist(ROWS), folder / "a.parquet", row_group_size=2)
    return {"input": f"{folder}/a.parquet", "label": "label"}


def npy_files(folder):
    for number, (steps, label) in enumerate(SAMPLES):
        (folder / label).mkdir(exist_ok=True)
        np.save(folder / label / str(number), steps)
    return {"input": f"{folder}/{{label}}/*.npy", "per_file": True}


def ts(folder):
    lines = [":".join([*(",".join(map(str, c)) for c in steps.T), y]) for steps, y in SAMPLES]
    (folder / "a.ts").write_text("\n".join(["@classLabel true cat dog", "@data", *lines]))
    return {"input": f"{folder}/a.ts"}


def sequence_examples(folder):
    records = [example({"sequence": steps.tolist()}, label=[y.encode()]) for steps, y in SAMPLES]
    return {"input": str(write(folder / "a.tfrecord", records)), "label": "label"}


def packed_examples(folder):
    records = [
        example(sequence=[x.astype("<f4").tobytes()], label=[y.encode()]) for x, y in SAMPLES
    ]
    return {
        "input": str(write(folder / "a.tfrecord.gz", records)),
        "label": "label",
        "type": {"sequence": "raw:float32"},
        "shape": {"sequence": "-1,2"},
    }


@pytest.mark.parametrize(
    "save", [jsonl, parquet, npy_files, ts, sequence_examples, packed_examples]
)
def test_the_same_samples_come_back_from_every_format(shop, tmp_path, save):
    built = shop.build_whole(chunk_size=200, **save(tmp_path))
    assert sorted(built.rows(), key=lambda row: row["sequence"]) == ROWS
    x, y = next(iter(tfrecord_io.load(built.folder, "train", padding="pre")))
    padded = [np.pad(steps, [(6 - len(steps), 0), (0, 0)]) for steps, _ in SAMPLES]
    order = np.argsort(x[:, -1, 0])
    np.testing.assert_array_equal(x.numpy()[order], padded)
    assert [CLASSES[index] for index in y.numpy()[order]] == [label for _, label in SAMPLES]


def test_a_pair_array_loads_as_source_and_target(shop, tmp_path):
    pairs = np.arange(40, dtype=np.int32).reshape(5, 2, 4)
    np.save(tmp_path / "pairs.npy", pairs)
    built = shop.build_whole(input=f"{tmp_path}/pairs.npy", pair_array=True)
    source, target = next(iter(tfrecord_io.load(built.folder, "train")))
    assert sorted(np.stack([source, target], axis=1).tolist()) == pairs.tolist()


def test_an_array_of_images_keeps_its_shape(shop, tmp_path):
    images = np.arange(120, dtype=np.uint8).reshape(5, 2, 4, 3)
    np.save(tmp_path / "images.npy", images)
    built = shop.build_whole(input=f"{tmp_path}/images.npy")
    found = next(iter(tfrecord_io.load(built.folder, "train")))
    assert sorted(found.numpy().tolist()) == images.tolist()


def test_image_files_decode_after_loading(shop, tmp_path):
    for shade, label in enumerate(CLASSES):
        image = tf.io.encode_png(np.full((2, 3, 1), shade, np.uint8))
        tf.io.write_file(f"{tmp_path}/photos/{label}/a.png", image)
    built = shop.build_whole(input=f"{tmp_path}/photos/{{label}}/*.png")
    batches = tfrecord_io.load(built.folder, "train").unbatch()
    found = {int(y): tf.io.decode_png(x).numpy().ravel().tolist() for x, y in batches}
    assert found == {0: [0] * 6, 1: [1] * 6}
