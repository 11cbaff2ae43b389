"""A PCollection of rows as users have them, and what a dataset of it must hold on any runner."""

import json
from collections import Counter

import apache_beam as beam
import numpy as np
import pyarrow as pa

OPTIONS = {
    "label": "y",
    "balance": "oversample",
    "where": "id < 990",
    "on_error": "skip",
    "num_shards": 3,
    "chunk_size": "4KB",
}


def label(number):
    """590 cats, 300 dogs and 90 eels; then 10 with no label, and 10 that `where` leaves out."""
    bounds = ((590, "cat"), (890, "dog"), (980, "eel"), (990, None), (1000, "cat"))
    return next(name for bound, name in bounds if number < bound)


def hundred(part):
    """Each hundred rows come in another form."""
    rows = [{"id": n, "x": n / 2, "y": label(n)} for n in range(100 * part, 100 * part + 100)]
    match part % 4:
        case 0:
            return [pa.Table.from_pylist(rows)]
        case 1:
            return [beam.Row(**row) for row in rows]
        case 2:
            return [row | {"x": row["id"] // 2} if row["id"] % 2 == 0 else row for row in rows]
    return [{"y": row["y"], "id": np.int32(row["id"])} for row in rows]


def rows_of(pipeline):
    return pipeline | beam.Create(range(10)) | beam.FlatMap(hundred)


def check_promises(folder):
    from tests.building import Built  # workers import this module, and need no TensorFlow

    built = Built(folder)
    assert set(built.also_in_training.values()) == {0}
    # 1 and 3: exact splits, of which only the training split is balanced.
    assert built.counts("validation") == built.counts("test") == {"cat": 59, "dog": 30, "eel": 9}
    assert built.counts("train") == {"cat": 472, "dog": 472, "eel": 472}
    numbers = {split: Counter(built.column("id", split)) for split in built.splits}
    assert sorted(n for each in numbers.values() for n in each) == list(range(980))
    assert {copies for n, copies in numbers["train"].items() if label(n) == "eel"} == {6, 7}
    # 2: even shards.
    for split in built.splits:
        shards = [Counter(row["y"] for row in shard) for shard in built.shards(split)]
        for counts in ([s.total() for s in shards], *([s[y] for s in shards] for y in shards[0])):
            assert len(counts) == 3 and max(counts) - min(counts) <= 1
    # 5: every example is accounted for, and is what it was.
    counts = {"read": 1000, "rejected": 10, "filtered": 10, "dropped": 0, "repeated": 632}
    assert built.accounting == counts | {"written": 1612}
    rejects = (folder / built.manifest["rejects"]).read_text().splitlines()
    assert len(list(map(json.loads, rejects))) == 10
    for row in built.rows():
        x = np.nan if row["id"] // 100 % 4 == 3 else row["id"] / 2
        assert row["y"] == label(row["id"]) and np.array_equal(row["x"], x, equal_nan=True)
    assert not list(folder.rglob(".work"))
