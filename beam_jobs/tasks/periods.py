"""Finds the period of each split, where --split-by-time cuts through sequences.

That is so with --horizon, and where the input is one sequence. The shares are then of time steps,
and the search is the one that divides examples by time.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import pyarrow as pa

from beam_jobs.examples.builder import ExampleBuilder
from beam_jobs.examples.metadata import training_split
from beam_jobs.examples.plan import ExamplePlan
from beam_jobs.examples.sequences.plan import Periods
from beam_jobs.partitioning import times
from beam_jobs.partitioning.sparse_counts import SparseCounts
from beam_jobs.tasks.job import Job, Output, Tagged
from readers import ScannedChunk, arrays


@dataclass(frozen=True)
class StepCount:
    """The steps to divide, and enough of their sequences to tell one from many."""

    steps: int
    sequences: frozenset[object]  # two at most


@dataclass(frozen=True)
class PeriodSearch:
    """What is known of the cuts between periods."""

    is_needed: bool  # or whole examples are divided, later on
    cuts: tuple[times.Cut, ...]
    done: int = 0  # passes
    ends: tuple[int, ...] = ()  # in place of the cuts, where an earlier build has found them


STEP_COUNTS = Output("step_counts", StepCount)


def spill_times(job: Job, chunk: ScannedChunk, plan: ExamplePlan) -> Iterator[str | Tagged]:
    if plan.sequence_plan and (time := plan.sequence_plan.time):
        found, sequences = ExampleBuilder(job.spec, plan, job.scratch).step_times(chunk, time)
        yield STEP_COUNTS(StepCount(len(found), frozenset(sequences[:2].to_pylist())))
        yield job.scratch.spill(pa.table({"time": found}))


def add_up_steps(several: Iterable[StepCount]) -> StepCount:
    total = StepCount(0, frozenset())
    for each in several:
        two = list(total.sequences | each.sequences)[:2]
        total = StepCount(total.steps + each.steps, frozenset(two))
    return total


def start_search(job: Job, plan: ExamplePlan, count: StepCount) -> Iterator[PeriodSearch]:
    has_times = plan.sequence_plan and plan.sequence_plan.time
    is_needed = bool(has_times and (plan.forecast or len(count.sequences) == 1))
    basis = job.spec.basis
    if basis and basis.manifest.settled and (job.spec.extended or not job.spec.splitting.by):
        ends = basis.carried().periods
        yield PeriodSearch(
            ends is not None, (), ends=tuple(ends or ()) if job.spec.extended else ()
        )
        return
    shares = list(job.spec.splitting.shares.values()) if is_needed else []
    yield PeriodSearch(is_needed, tuple(times.first_cuts(count.steps, shares)))


def count_digits(job: Job, path: str, search: PeriodSearch) -> Iterator[SparseCounts]:
    if search.cuts:
        yield times.digits(arrays.numbers(job.scratch.load(path)["time"]), search.cuts, search.done)


def narrow(job: Job, search: PeriodSearch, found: SparseCounts) -> Iterator[PeriodSearch]:
    yield replace(search, cuts=tuple(times.narrow(found, search.cuts)), done=search.done + 1)


def with_periods(job: Job, plan: ExamplePlan, search: PeriodSearch) -> Iterator[ExamplePlan]:
    if search.is_needed:
        splits = tuple(dict.fromkeys([*job.spec.splitting.shares, *job.spec.splitting.whole]))
        ends = search.ends or tuple(times.ends(search.cuts))
        plan = replace(plan, periods=Periods(splits, ends, training_split(splits, job.spec)))
    yield plan
