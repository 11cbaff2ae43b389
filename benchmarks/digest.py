"""A digest of the examples in a folder of TFRecords, in any order, by stock TensorFlow."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf

from benchmarks.baselines.columns import DECIMALS, INTEGERS, LABEL, TEXTS
from tfrecord_io.codec.index import INDEX_SUFFIX

TABLE = (
    dict.fromkeys(DECIMALS, "float32")
    | dict.fromkeys((*INTEGERS, LABEL), "int64")
    | dict.fromkeys(TEXTS, "string")
)

_known: dict[object, tuple[int, int]] = {}  # by the files' bytes, since most runs repeat them


def digest(folder: Path, dtypes: Mapping[str, str]) -> tuple[int, int]:
    """The number of examples, and the sum of a hash of each one's values and their places."""
    names = ("*.tfrecord*", "*.tar")  # the second is what Ray calls its TFRecord files
    found = (path for name in names for path in folder.rglob(name))
    paths = [str(path) for path in found if path.suffix != INDEX_SUFFIX]
    key = frozenset((Path(path).name, sha256(path)) for path in paths), *dtypes.items()
    if key not in _known:
        _known[key] = _parsed_digest(paths, dtypes)
    return _known[key]


def sha256(path: str | Path) -> bytes:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _parsed_digest(paths: list[str], dtypes: Mapping[str, str]) -> tuple[int, int]:
    spec = {
        name: tf.io.RaggedFeature(tf.as_dtype(dtype), row_splits_dtype=tf.int64)
        for name, dtype in dtypes.items()
    }
    records = tf.data.TFRecordDataset(paths, "GZIP" if paths[0].endswith(".gz") else "")
    count = total = 0
    for batch in records.batch(8192).map(lambda r: tf.io.parse_example(r, spec)).prefetch(2):
        hashes = np.zeros(1, np.uint64)
        for name in sorted(batch):
            hashes = _scrambled(hashes + _row_hashes(batch[name]))
        count, total = count + len(hashes), (total + int(hashes.sum())) % 2**64
    return count, total


def _row_hashes(rows: tf.RaggedTensor) -> np.ndarray:
    values, ends = rows.values, rows.row_splits.numpy()
    if values.dtype == tf.string:
        values = tf.strings.to_hash_bucket_fast(values, 2**62)
    bits = values.numpy()
    bits = (bits + 0).view(np.int32) if bits.dtype == np.float32 else bits  # -0.0 + 0 is 0.0
    places = np.arange(len(bits)) - np.repeat(ends[:-1], np.diff(ends))
    hashes = _scrambled((bits + (places << 40)).astype(np.uint64))
    return np.diff(np.append(np.uint64(0), hashes.cumsum())[ends])


def _scrambled(numbers: np.ndarray) -> np.ndarray:
    numbers = (numbers + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return numbers ^ (numbers >> np.uint64(29))
