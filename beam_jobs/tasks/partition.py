"""Counts examples for the split method, the sharding plan and each batch's first ranks.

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
from beam_jobs.examples.counters import GROUP_KEYS
from beam_jobs.examples.keys import hashed
from beam_jobs.examples.metadata import DatasetMetadata
from beam_jobs.options.roles import GROUP_BY
from beam_jobs.partitioning import overlap
from beam_jobs.partitioning.assign import SplitPositions
from beam_jobs.partitioning.partitioner import FoldPartitioner, Partitioner, cells
from beam_jobs.partitioning.shuffle import Block, Blocks
from beam_jobs.partitioning.split_methods import SplitMethod, choose_split_method
from beam_jobs.tasks.job import Advance, Job, Output, Tagged
from readers import arrays
from readers.rows import SPLIT
from tfrecord_io.permute import mix

_SECTION = 256  # batches
_GROUP_TABLES = 2  # a bucket gets as many groups as this many batches have

CountedBatch = tuple[ExampleBatch, str]  # with the path of its counts by cell
Section = tuple[int, Iterable[CountedBatch]]
SectionTotal = tuple[int, str]
GroupTable = tuple[str, bool, int]  # its path, whether it is new, and the number of buckets

#: For each section, the path of the counts of all that come before it.
STARTS = Output("starts", dict[int, str])


@dataclass(frozen=True)
class RankedBatch:
    """A batch, and the path of its first rank in each cell."""

    batch: ExampleBatch
    starts: str

    def split(self, job: Job, partitioner: Partitioner) -> tuple[pa.Array, SplitPositions]:
        """Returns the label and the split of each of its examples."""
        return partitioner.split(job.scratch.load(self.batch.keys), _load(job, self.starts))


def list_groups(job: Job, metadata: DatasetMetadata) -> Iterator[GroupTable]:
    """Yields this build's tables of groups, and then the earlier builds' tables."""
    tables = [(path, True) for path in metadata.to_record[GROUP_KEYS]]
    tables += [(job.scratch.spill(table), False) for table in job.basis.held_groups()]
    yield from ((*each, -(-len(tables) // _GROUP_TABLES)) for each in tables)


def send_groups(job: Job, groups: GroupTable) -> Iterator[Block]:
    path, is_new, buckets = groups
    table = job.scratch.load(path)
    table = table.append_column("is_new", pa.repeat(is_new, len(table)))
    bucket = mix(hashed(arrays.whole(table["group"]))) % buckets
    yield from job.shuffle.send(table, bucket.astype(np.int64), buckets)


def compare_groups(job: Job, bucket: Blocks) -> Iterator[overlap.Shared]:
    yield overlap.shared_among(job.shuffle.receive(bucket[1]))


def start_method(
    job: Job, metadata: DatasetMetadata, shared: Iterable[overlap.Shared] = ()
) -> Iterator[SplitMethod]:
    overlap.refuse_shared(shared, job.spec.roles[GROUP_BY])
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
    paths = dict(sorted(totals))
    found = np.zeros(_cell_count(metadata), np.int64)
    yield STARTS(dict(zip(paths, _starts(job, paths.values(), found), strict=True)))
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
