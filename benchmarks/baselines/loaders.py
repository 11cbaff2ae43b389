"""Shuffled, pre-padded batches from other loaders, each on its own format in its quickest form.

    loaders.py LIBRARY write ARRAYS OUTPUT
    loaders.py LIBRARY read OUTPUT WORKERS    prints [seconds, examples, digest]

Each library is imported only where it is used, since workers import this module too.
"""

import json
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from benchmarks.baselines.hashing import digest_of

BATCH, CHANNELS = 256, 6

Batch = tuple[np.ndarray, np.ndarray]


def padded(sequences: Sequence[np.ndarray], labels: Any) -> Batch:
    """From flat sequences. A copy for each row is quicker than any masked assignment."""
    batch = np.zeros((len(sequences), max(map(len, sequences))), np.float32)
    for row, values in zip(batch, sequences, strict=True):
        row[-len(values) :] = values
    return batch.reshape(len(batch), -1, CHANNELS), np.array(labels, np.int64)


@cache
def arrays(folder: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All values end to end, each example's bounds among them, and the labels."""
    steps, bounds, labels = (np.load(f"{folder}/{n}.npy") for n in ("steps", "bounds", "labels"))
    return steps.ravel(), bounds * CHANNELS, labels


def record(folder: str, number: int) -> bytes:
    """A label's byte and raw floats, which are quicker to read than either library's own types."""
    values, bounds, labels = arrays(folder)
    return bytes([labels[number]]) + values[bounds[number] : bounds[number + 1]].tobytes()


def from_records(records: Sequence[bytes]) -> Batch:
    sequences = [np.frombuffer(each, np.float32, offset=1) for each in records]
    return padded(sequences, [each[0] for each in records])


def from_arrow(table: Any) -> Batch:
    lists = table["values"].combine_chunks()
    sequences = np.split(lists.flatten().to_numpy(), lists.offsets.to_numpy()[1:-1])
    return padded(sequences, table["label"].to_numpy())


def as_tensors(collate: Any, rows: Any) -> Any:
    """Tensors come from a worker through shared memory, where arrays would be pickled."""
    import torch

    return tuple(map(torch.from_numpy, collate(rows)))


def write_datasets(folder: str, output: str) -> None:
    import datasets
    import pyarrow as pa

    values, bounds, labels = arrays(folder)
    table = pa.table({"values": pa.ListArray.from_arrays(bounds, values), "label": labels})
    datasets.Dataset(table).save_to_disk(output)


def read_datasets(stored: str, workers: int) -> Iterable[Any]:
    import datasets
    from torch.utils.data import BatchSampler, DataLoader, RandomSampler

    rows = datasets.load_from_disk(stored).with_format("arrow")
    sampler = BatchSampler(RandomSampler(rows), BATCH, drop_last=False)
    collate = partial(as_tensors, from_arrow)
    return DataLoader(rows, None, sampler=sampler, collate_fn=collate, **_with(workers))


def write_grain(folder: str, output: str) -> None:
    from array_record.python.array_record_module import ArrayRecordWriter

    writer = ArrayRecordWriter(output, "group_size:1,uncompressed")
    for number in range(len(arrays(folder)[2])):
        writer.write(record(folder, number))
    writer.close()


def read_grain(stored: str, workers: int) -> Iterable[Any]:
    import grain

    options = {"index_storage_option": "in_memory"}
    source = grain.MapDataset.source(grain.sources.ArrayRecordDataSource(stored, options))
    batches = source.shuffle(seed=0).batch(BATCH, batch_fn=from_records)
    # Threads only wait for the GIL where the data is in memory.
    batches = batches.to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
    return batches.mp_prefetch(grain.MultiprocessingOptions(num_workers=workers))


def write_litdata(folder: str, output: str) -> None:
    import litdata

    numbers = list(range(len(arrays(folder)[2])))
    litdata.optimize(partial(record, folder), numbers, output, chunk_bytes="32MB", num_workers=1)


def read_litdata(stored: str, workers: int) -> Iterable[Any]:
    import litdata

    rows = litdata.StreamingDataset(stored, shuffle=True, drop_last=False)
    collate = partial(as_tensors, from_records)
    return litdata.StreamingDataLoader(rows, batch_size=BATCH, collate_fn=collate, **_with(workers))


def _with(workers: int) -> dict[str, Any]:
    return {"num_workers": workers, "persistent_workers": workers > 0}


def _steady(batches: Iterator[Any]) -> tuple[float, int]:
    """Seconds and examples from the first batch to the last, so that no start or stop counts."""
    next(batches)
    start, examples = time.perf_counter(), 0
    for _, labels in batches:
        end, examples = time.perf_counter(), examples + len(labels)
    return end - start, examples


if __name__ == "__main__":
    library, action, source, last = sys.argv[1:]
    if action == "write":
        globals()[f"write_{library}"](source, last)
    else:
        loader = globals()[f"read_{library}"](source, int(last))
        found = digest_of(map(np.asarray, batch) for batch in loader)
        print(json.dumps([*_steady(iter(loader)), found]))
