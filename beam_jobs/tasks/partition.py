"""Counting: what the split method has to learn, the sharding plan, and each batch's first ranks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from beam_jobs.examples.builder import ExampleBatch
from beam_jobs.examples.metadata import DatasetMetadata
from beam_jobs.partitioning.assign import SplitPositions
from beam_jobs.partitioning.partitioner import Partitioner, cells
from beam_jobs.partitioning.sparse_counts import SparseCounts, starting_ranks, total
from beam_jobs.partitioning.split_methods import SplitMethod, choose_split_method
from beam_jobs.partitioning.strata import label_indices
from beam_jobs.tasks.job import Advance, Job
from readers.rows import SPLIT

#: Batches are ranked in sections of this many, so that no worker holds batches x labels counts.
_SECTION = 256

CountedBatch = tuple[ExampleBatch, SparseCounts]  # by cell
Section = tuple[int, Iterable[CountedBatch]]
SectionTotal = tuple[int, SparseCounts]


@dataclass(frozen=True)
class RankedBatch:
    """A batch, and for each cell that it has examples in, how many came before them."""

    batch: ExampleBatch
    starts: SparseCounts

    def split(self, job: Job, partitioner: Partitioner) -> tuple[pa.Array, SplitPositions]:
        """The label and the split of each of its examples."""
        return partitioner.split(job.scratch.load(self.batch.keys), self.starts)


def choose_method(job: Job, _: DatasetMetadata) -> Iterator[SplitMethod]:
    yield choose_split_method(job.spec)


def count_keys(
    job: Job, batch: ExampleBatch, metadata: DatasetMetadata, method: SplitMethod
) -> Iterator[SparseCounts]:
    keys = job.scratch.load(batch.keys)
    free = keys if keys[SPLIT].null_count == len(keys) else keys.filter(keys[SPLIT].is_null())
    if len(free):
        yield method.count(free, metadata)


def refine_method(
    job: Job, method: SplitMethod, metadata: DatasetMetadata, found: SparseCounts
) -> Iterator[SplitMethod]:
    yield method.refined(found, metadata)


def count_cells(
    job: Job, batch: ExampleBatch, metadata: DatasetMetadata, method: SplitMethod
) -> Iterator[tuple[int, CountedBatch]]:
    keys = job.scratch.load(batch.keys)
    found = cells(keys, label_indices(keys, metadata), metadata, method)
    yield batch.index[0] // _SECTION, (batch, SparseCounts.of(found))


def add_up_section(job: Job, section: Section) -> Iterator[SectionTotal]:
    yield section[0], total(counts for _, counts in section[1])


def plan_shards(
    job: Job, method: SplitMethod, metadata: DatasetMetadata, totals: Iterable[SectionTotal]
) -> Iterator[Partitioner | Advance]:
    found = _dense((counts for _, counts in totals), metadata)
    partitioner = Partitioner.of(found, metadata, method, job.spec)
    yield Advance("Placing", expected=metadata.examples)
    yield Advance("Writing", expected=int(partitioner.plan.stored.sum()))
    yield partitioner


def rank(
    job: Job, section: Section, metadata: DatasetMetadata, totals: Iterable[SectionTotal]
) -> Iterator[RankedBatch]:
    before = _dense((counts for number, counts in totals if number < section[0]), metadata)
    batches, counts = zip(*sorted(section[1], key=lambda entry: entry[0].index), strict=True)
    return map(RankedBatch, batches, starting_ranks(counts, before))


def _dense(counts: Iterable[SparseCounts], metadata: DatasetMetadata) -> np.ndarray:
    return total(counts).dense((1 + len(metadata.splits)) * metadata.strata)
