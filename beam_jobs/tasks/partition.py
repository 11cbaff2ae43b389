"""Counting: what the split method has to learn, the sharding plan, and each batch's first ranks.

A batch's first ranks are the sum of the counts of all batches before it. They are found in two
levels, by sections of batches. Counts may have 100,000 labels each, so they wait in scratch, Beam
moves only their paths, and a task holds one or two at a time.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from beam_jobs.counting.sparse_counts import SparseCounts, total
from beam_jobs.examples.batch import ExampleBatch
from beam_jobs.examples.metadata import DatasetMetadata
from beam_jobs.partitioning.assign import SplitPositions
from beam_jobs.partitioning.partitioner import FoldPartitioner, Partitioner, cells
from beam_jobs.partitioning.split_methods import SplitMethod, choose_split_method
from beam_jobs.tasks.job import Advance, Job, Output, Tagged
from readers import arrays
from readers.rows import SPLIT

_SECTION = 256  # batches

CountedBatch = tuple[ExampleBatch, str]  # with the path of its counts by cell
Section = tuple[int, Iterable[CountedBatch]]
SectionTotal = tuple[int, str]

#: For each section, the path of the counts of all that come before it.
STARTS = Output("starts", dict[int, str])


@dataclass(frozen=True)
class RankedBatch:
    """A batch, and the path of how many examples came before it in each of its cells."""

    batch: ExampleBatch
    starts: str

    def split(self, job: Job, partitioner: Partitioner) -> tuple[pa.Array, SplitPositions]:
        """Returns the label and the split of each of its examples."""
        return partitioner.split(job.scratch.load(self.batch.keys), _load(job, self.starts))


def start_method(job: Job, metadata: DatasetMetadata) -> Iterator[SplitMethod]:
    yield choose_split_method(job.spec).started(job.basis.carried(), metadata)


def count_keys(
    job: Job, batch: ExampleBatch, method: SplitMethod, metadata: DatasetMetadata
) -> Iterator[SparseCounts]:
    keys = job.scratch.load(batch.keys)
    free = keys if keys[SPLIT].null_count == len(keys) else keys.filter(keys[SPLIT].is_null())
    if len(free):
        yield method.count(free, metadata)


def count_cells(
    job: Job, batch: ExampleBatch, metadata: DatasetMetadata, method: SplitMethod
) -> Iterator[tuple[int, CountedBatch]]:
    keys = job.scratch.load(batch.keys)
    found = cells(keys, metadata.label_indices(keys), metadata, method)
    yield batch.index[0] // _SECTION, (batch, _spill(job, SparseCounts.of(found)))


def add_up_section(job: Job, section: Section) -> Iterator[SectionTotal]:
    yield section[0], _spill(job, total(_load(job, counts) for _, counts in section[1]))


def plan_shards(
    job: Job, method: SplitMethod, metadata: DatasetMetadata, totals: Iterable[SectionTotal]
) -> Iterator[Partitioner | Tagged | Advance]:
    numbers, paths = zip(*sorted(totals), strict=True)
    found = np.zeros(_cell_count(metadata), np.int64)
    yield STARTS(dict(zip(numbers, _starts(job, paths, found), strict=True)))
    partitioner = Partitioner.of(found, metadata, method, job.spec)
    yield from () if job.spec.splitting.folds else _expected(partitioner)
    yield partitioner


def plan_fold(job: Job, parts: Partitioner) -> Iterator[Partitioner | Advance]:
    partitioner = FoldPartitioner.of_parts(parts, job.fold, job.spec)
    yield from _expected(partitioner)
    yield partitioner


def rank(
    job: Job, section: Section, metadata: DatasetMetadata, starts: dict[int, str]
) -> Iterator[RankedBatch]:
    before = _load(job, starts[section[0]]).dense(_cell_count(metadata))
    batches, paths = zip(*sorted(section[1], key=lambda entry: entry[0].index), strict=True)
    return map(RankedBatch, batches, _starts(job, paths, before))


def _starts(job: Job, paths: Iterable[str], running: np.ndarray) -> Iterator[str]:
    """Yields a spilled table of first ranks for each file of counts, and adds it to `running`."""
    for counts in (_load(job, path) for path in paths):
        yield _spill(job, SparseCounts(counts.keys, running[counts.keys]))
        running[counts.keys] += counts.counts


def _expected(partitioner: Partitioner) -> Iterator[Advance]:
    yield Advance("Placing", expected=partitioner.metadata.examples)
    yield Advance("Writing", expected=int(partitioner.plan.stored.sum()))


def _cell_count(metadata: DatasetMetadata) -> int:
    return (1 + len(metadata.splits)) * metadata.strata


def _spill(job: Job, counts: SparseCounts) -> str:
    return job.scratch.spill(pa.table([counts.keys, counts.counts], ["keys", "counts"]))


def _load(job: Job, path: str) -> SparseCounts:
    return SparseCounts(*map(arrays.numbers, job.scratch.load(path).columns))
