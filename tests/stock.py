"""Write and read format-1 datasets with stock TensorFlow and protobuf, and no code of ours."""

import gzip
import json
from collections import Counter
from pathlib import Path

import google_crc32c
import numpy as np
import tensorflow as tf

from tfrecord_io.codec.index import INDEX_SUFFIX, ShardIndex


def feature(dtype, shape=(), role="feature", channels=()):
    """One entry of a manifest's `features`."""
    return {"dtype": dtype, "shape": list(shape), "role": role, "channels": list(channels)}


def write_dataset(
    folder,
    features,
    splits,
    *,
    classes=None,
    shards=1,
    compression="none",
    layout="mixed",
    rounds=False,
    indexed=False,
    **manifest_keys,
):
    """Write `splits`, a dict of split name -> list of {feature name: value}, and return `folder`.

    The feature whose role is "label" holds indices into `classes`. A mixed split is cut in order
    into `shards` files. With `rounds`, its labels must be equally common, and are laid out as
    `Split.round_size` describes. A by-label split has up to `shards` files for each label.
    Only `indexed`, which adds an index to each shard, uses code of ours.
    """
    folder = Path(folder)
    (folder / "shards-0").mkdir(parents=True, exist_ok=True)
    label = next((name for name, f in features.items() if f["role"] == "label"), None)
    entries = {}
    for split, rows in splits.items():
        counts = Counter(int(i) for row in rows for i in np.ravel(row[label])) if label else {}
        if layout == "by-label":
            parts = _by_label(rows, label, counts, shards)
        elif rounds:
            parts = [(None, part) for part in _in_rounds(rows, label, shards)]
        else:
            parts = [(None, part) for part in _cut(rows, shards)]
        files = []
        for number, (index, part) in enumerate(parts):
            path = f"shards-0/{split}-{number:05}-of-{len(parts):05}.tfrecord"
            records = [encode(row, features) for row in part]
            entry = _write_shard(folder, path, records, compression)
            if indexed:
                entry["index"] = _write_index(folder, entry, records, part, features, label)
            files.append(entry | {"label": None if index is None else classes[index]})
        entries[split] = {
            "examples": len(rows),
            "shards": files,
            "label_counts": {classes[i]: counts[i] for i in sorted(counts)},
            "round_size": len(counts) if rounds else None,
        }
    total = sum(map(len, splits.values()))
    lost = dict.fromkeys(["rejected", "filtered", "dropped", "repeated"], 0)
    manifest = {
        "format_version": 1,
        "compression": compression,
        "shard_layout": layout,
        "features": features,
        "label": label and {"feature": label, "classes": list(classes)},
        "training_split": "train" if "train" in splits else next(iter(splits)),
        "accounting": {"read": total, "written": total, **lost},
        "splits": entries,
    }
    (folder / "manifest.json").write_text(json.dumps(manifest | manifest_keys))
    return folder


def encode(row, features):
    """One serialized `tf.train.Example`."""
    example = tf.train.Example()
    for name, spec in features.items():
        stored, dtype = example.features.feature[name], spec["dtype"]
        if dtype == "string":
            values = np.ravel(np.array(row[name], object))
            stored.bytes_list.value.extend(v.encode() if isinstance(v, str) else v for v in values)
        elif dtype == "float32":
            stored.float_list.value.extend(np.ravel(row[name]).tolist())
        else:
            bits = np.ravel(np.array(row[name], dtype)).view(np.int64)
            stored.int64_list.value.extend(bits.tolist())
    return example.SerializeToString(deterministic=True)


def shard_paths(folder, split="train"):
    manifest = json.loads((Path(folder) / "manifest.json").read_text())
    return [Path(folder) / shard["path"] for shard in manifest["splits"][split]["shards"]]


def _cut(rows, shards):
    parts = np.array_split(np.arange(len(rows)), shards)
    return [[rows[i] for i in part] for part in parts if len(part)]


def _in_rounds(rows, label, shards):
    """Deal each label's rows to the shards in turn; within a shard, take the labels in turn."""
    parts = [[] for _ in range(shards)]
    seen = Counter()
    for position, row in enumerate(sorted(rows, key=lambda row: row[label])):
        shard = position % shards
        parts[shard].append((seen[shard, row[label]], row[label], row))
        seen[shard, row[label]] += 1
    return [[row for *_, row in sorted(part, key=lambda p: p[:2])] for part in parts if part]


def _by_label(rows, label, counts, shards):
    groups = {}
    for row in rows:
        rarest = min((int(i) for i in np.ravel(row[label])), key=lambda i: (counts[i], i))
        groups.setdefault(rarest, []).append(row)
    return [(index, part) for index in sorted(groups) for part in _cut(groups[index], shards)]


def _write_index(folder, entry, records, rows, features, label):
    sequences = [name for name, spec in features.items() if spec["shape"][:1] == [None]]
    lengths = {name: np.array([len(row[name]) for row in rows]) for name in sequences}
    bounds = np.cumsum([0, *lengths.pop(label)]) if label in lengths else None
    labels = label and np.array([i for row in rows for i in np.ravel(row[label])], int)
    offsets = np.cumsum([0, *(len(record) + 16 for record in records)])
    index = ShardIndex(offsets, labels, bounds, lengths).to_bytes(entry["crc32c"])
    (folder / (entry["path"] + INDEX_SUFFIX)).write_bytes(index)
    return entry["path"] + INDEX_SUFFIX


def _write_shard(folder, path, records, compression):
    file = folder / path
    with tf.io.TFRecordWriter(str(file)) as writer:
        for record in records:
            writer.write(record)
    data = file.read_bytes()
    if compression == "gzip":
        # Two members, as a writer that compresses block by block leaves them.
        half = len(data) // 2
        data = gzip.compress(data[:half], 1, mtime=0) + gzip.compress(data[half:], 1, mtime=0)
        file.unlink()
        path += ".gz"
        (folder / path).write_bytes(data)
    checksum = google_crc32c.value(data)
    return {"path": path, "examples": len(records), "bytes": len(data), "crc32c": checksum}
