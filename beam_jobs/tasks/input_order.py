"""Puts examples back in the input's order, after a shuffle has gathered their rows.

It is a sample sort: evenly spaced origins from every batch give the bounds of ranges of about equal
size, and each range is then sorted by itself.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from beam_jobs.examples.batch import ExampleBatch
from beam_jobs.examples.metadata import DatasetMetadata
from beam_jobs.examples.schema import ORIGIN
from beam_jobs.partitioning.shuffle import Block, Blocks
from beam_jobs.tasks.job import Job
from readers import arrays
from readers.packing import unpacked_table

_RANGE_SIZE = 32 << 20  # bytes
_SAMPLES = 16  # for each range


def sample(job: Job, batch: ExampleBatch, metadata: DatasetMetadata) -> Iterator[np.ndarray]:
    origins = _origins(job.scratch.load(batch.keys))
    step = max(metadata.examples // (_ranges(metadata) * _SAMPLES), 1)
    yield origins[batch.index[0] % step :: step]


def pooled(samples: Iterable[np.ndarray]) -> np.ndarray:
    return np.sort(np.concatenate([np.zeros(0, f"S{8 * len(ORIGIN)}"), *samples]))


def send(
    job: Job, batch: ExampleBatch, metadata: DatasetMetadata, samples: np.ndarray
) -> Iterator[Block]:
    keys, features = unpacked_table(job.scratch.load(batch.keys)), job.scratch.load(batch.features)
    count = min(_ranges(metadata), len(samples) + 1)
    bounds = samples[np.arange(1, count) * len(samples) // count]
    both = pa.table(keys.columns + features.columns, keys.column_names + features.column_names)
    if len(both):
        yield from job.shuffle.send(both, np.searchsorted(bounds, _origins(keys)), count)


def sort(job: Job, blocks: Blocks, metadata: DatasetMetadata) -> Iterator[ExampleBatch]:
    table = job.shuffle.receive(blocks[1])
    table = table.sort_by([(name, "ascending") for name in ORIGIN if name in table.column_names])
    raw = metadata.transform_plan.raw(metadata.features).keys() - {metadata.label}
    features = [name for name in table.column_names if name in raw]
    parts = table.drop_columns(features), table.select(features)
    yield ExampleBatch.spilled((blocks[0], 0), *parts, job.scratch)


def _ranges(metadata: DatasetMetadata) -> int:
    return metadata.examples * metadata.example_size // _RANGE_SIZE + 1


def _origins(keys: pa.Table) -> np.ndarray:
    """Returns each example's origin as big-endian bytes, which order as the numbers do."""
    found = np.zeros((len(keys), len(ORIGIN)), ">u8")
    for index, name in enumerate(ORIGIN):
        if name in keys.column_names:
            found[:, index] = arrays.numbers(keys[name])
    return found.view(f"S{8 * len(ORIGIN)}").ravel()
