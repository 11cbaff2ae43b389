"""Passes over the rows that some flags need before the steps can run. Each adds to the findings."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import pyarrow as pa

import readers
from beam_jobs.basis import inputs, record
from beam_jobs.counting.sparse_counts import SparseCounts
from beam_jobs.examples import keys, labels
from beam_jobs.examples.chain import through
from beam_jobs.examples.counters import RECORDED, Counters
from beam_jobs.examples.metadata import training_split
from beam_jobs.examples.schema import STEP_CLASSES
from beam_jobs.partitioning.shuffle import Block, Blocks
from beam_jobs.partitioning.times import TimeCuts
from beam_jobs.steps.fingerprint import Fingerprint
from beam_jobs.steps.join import Join
from beam_jobs.steps.sequences import gaps, spacing
from beam_jobs.steps.sequences.collect import sequence_keys
from beam_jobs.steps.sequences.periods import Periods
from beam_jobs.steps.sequences.step_labels import as_lists
from beam_jobs.steps.stack import Stack
from beam_jobs.steps.times import CombineTimes
from beam_jobs.steps.where import WhereSteps
from beam_jobs.tasks.job import Job, Output, Tagged
from beam_jobs.wiring import BUCKET_SIZE, ExamplePlan
from readers import ScannedChunk, arrays
from readers.rows import SPLIT


@dataclass(frozen=True)
class StepCount:
    """The number of steps to split, and up to two sequence keys, to detect a single series."""

    steps: int = 0
    sequences: frozenset[object] = frozenset()  # two at most


STEP_COUNTS = Output("step_counts", StepCount)


def find_joined(job: Job, chunk: ScannedChunk, plan: ExamplePlan) -> Iterator[int]:
    """Yields the index of each joined table that may match a row of this chunk."""
    rows = _rows(job, chunk, plan)
    for number, (_, on, _) in enumerate(plan.chain.schema.joins):
        if (
            on not in rows.column_names
            or not plan.found.joins[number].look_up(rows[on], ())[1].all()
        ):
            yield number


def with_joined(job: Job, plan: ExamplePlan, matched: Iterable[int]) -> Iterator[ExamplePlan]:
    unmatched = frozenset(range(len(plan.found.joins))).difference(matched)
    yield ExamplePlan.of(job.spec, job.basis, replace(plan.found, unmatched=unmatched))


def find_spellings(job: Job, chunk: ScannedChunk, plan: ExamplePlan) -> Iterator[str]:
    """Yields the chunk's labels that equal a number named in --label-map or --keep-labels."""
    schema, given = plan.chain.schema, job.spec.settings
    if schema.label and schema.fields[schema.label].dtype != "string":
        yield from keys.as_text(labels.numbers_named(given)).to_pylist()
    elif schema.label:
        for rows in _widened(job, chunk, plan):
            cells = arrays.whole(rows[schema.label])
            if "multi_label" in given:
                cells = labels.several(cells, given["multi_label"])
            elif STEP_CLASSES in schema.fields and not schema.sequence_key:
                cells = as_lists(cells)
            yield from labels.spellings(arrays.flat(cells), labels.numbers_named(given))


def with_spellings(job: Job, plan: ExamplePlan, found: Iterable[str]) -> Iterator[ExamplePlan]:
    yield ExamplePlan.of(job.spec, job.basis, replace(plan.found, spellings=frozenset(found)))


def spill_times(job: Job, chunk: ScannedChunk, plan: ExamplePlan) -> Iterator[str | Tagged]:
    """Spills the times of the steps that --splits divides. Yields their path and count."""
    schema = plan.chain.schema
    for rows in _steps(job, chunk, plan) if schema.step_time else ():
        rows = rows.filter(rows[SPLIT].is_null())
        two = sequence_keys(rows, schema).unique()[:2].to_pylist()
        yield STEP_COUNTS(StepCount(len(rows), frozenset(two)))
        yield job.scratch.spill(rows.select([schema.fields[schema.step_time or ""].time_key]))


def add_up_steps(several: Iterable[StepCount]) -> StepCount:
    total = StepCount()
    for each in several:
        two = list(total.sequences | each.sequences)[:2]
        total = StepCount(total.steps + each.steps, frozenset(two))
    return total


def start_cuts(job: Job, plan: ExamplePlan, count: StepCount) -> Iterator[TimeCuts]:
    shares = list(job.spec.splitting.shares.values()) if _has_periods(job, plan, count) else []
    yield TimeCuts.start(count.steps, shares, job.basis.carried().periods or ())


def count_times(job: Job, path: str, cuts: TimeCuts) -> Iterator[SparseCounts]:
    yield cuts.count(arrays.numbers(job.scratch.load(path)[0]))


def with_periods(
    job: Job, plan: ExamplePlan, count: StepCount, cuts: TimeCuts
) -> Iterator[ExamplePlan]:
    if _has_periods(job, plan, count):
        splits = tuple(dict.fromkeys([*job.spec.splitting.shares, *job.spec.splitting.whole]))
        periods = Periods(splits, cuts.ends, training_split(splits, job.spec))
        plan = ExamplePlan.of(job.spec, job.basis, replace(plan.found, periods=periods))
    yield plan


def send_times(job: Job, chunk: ScannedChunk, plan: ExamplePlan) -> Iterator[Block]:
    """Sends each step's time to the bucket of its sequence."""
    schema, count = plan.chain.schema, plan.chain.input.size // BUCKET_SIZE + 1
    for rows in _steps(job, chunk, plan) if gaps.JUMPS in schema.fields else ():
        own = sequence_keys(rows, schema)
        owners = keys.hashed(own) if schema.spans_files else arrays.numbers(own)
        times = pa.table({"owner": owners, "time": rows[gaps.clock(schema).time_key]})
        yield from job.shuffle.send(times, owners % count, count)


def count_jumps(job: Job, bucket: Blocks, plan: ExamplePlan) -> Iterator[SparseCounts]:
    owners, times = map(arrays.numbers, job.shuffle.receive(bucket[1]).columns)
    yield spacing.count_jumps(owners, times, gaps.clock(plan.chain.schema))


def with_spacing(job: Job, plan: ExamplePlan, jumps: SparseCounts) -> Iterator[ExamplePlan]:
    yield ExamplePlan.of(job.spec, job.basis, replace(plan.found, spacing=spacing.spacing(jumps)))


def take_fingerprints(job: Job, chunk: ScannedChunk, plan: ExamplePlan) -> Iterator[Counters]:
    counters = Counters()
    deque(through(plan.chain.of_kinds(Fingerprint), _rows(job, chunk, plan), counters), 0)
    counters.spill(job.scratch, (0, chunk.index), keeps_rejects=False)
    yield counters


def without_copies(job: Job, plan: ExamplePlan, counters: Counters) -> Iterator[ExamplePlan]:
    """Yields the plan with the duplicate files to skip. Raises if the input can't be added."""
    if counters.files and (own := plan.found.input):  # otherwise every row is bad
        tables = {kind: counters.paths(kind) for kind in RECORDED}
        copies = job.basis.copies(*record.fingerprints(tables, job.scratch), plan.chain, job.spec)
        if len(copies):
            warning = inputs.copies_warning(inputs.names(copies))
            own = replace(own, warnings=(*own.warnings, warning))
            found = replace(plan.found, input=own, copies=tuple(copies["file"].to_pylist()))
            plan = ExamplePlan.of(job.spec, job.basis, found)
    yield plan


def _has_periods(job: Job, plan: ExamplePlan, count: StepCount) -> bool:
    """Whether splits are periods within sequences, as for a forecast or a single series."""
    is_series = "horizon" in job.spec.settings or len(count.sequences) == 1
    return job.basis.has_periods(job.spec, bool(plan.chain.schema.step_time and is_series))


def _rows(job: Job, chunk: ScannedChunk, plan: ExamplePlan) -> pa.Table:
    return readers.read(chunk, plan.chain.input, job.spec.reading, job.scratch).table


def _widened(job: Job, chunk: ScannedChunk, plan: ExamplePlan) -> Iterator[pa.Table]:
    """Yields the chunk's rows with joined columns and stacks added. Skips an empty chunk."""
    return through(plan.chain.of_kinds(Join, Stack), _rows(job, chunk, plan), Counters())


def _steps(job: Job, chunk: ScannedChunk, plan: ExamplePlan) -> Iterator[pa.Table]:
    """Yields the chunk's rows that will be steps, each with its time."""
    steps = plan.chain.of_kinds(Join, Stack, CombineTimes, WhereSteps)
    return through(steps, _rows(job, chunk, plan), Counters())
