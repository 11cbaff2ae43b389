"""The middle of the job: the rule for splits, the plan, and each part's starting ranks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.pvalue import AsList, AsSingleton

from tfrecord_io.codec import arrays
from beam_jobs.dealing import cells, groups, place, times
from beam_jobs.dealing.cells import Rule
from beam_jobs.dealing.plan import Plan, make_plan
from beam_jobs.dealing.tally import Tally, ranks, starting_ranks, total
from beam_jobs.options.spec import Spec
from beam_jobs.pipeline.steps import Job, Spread
from beam_jobs.shaping.examples import KEY, Part
from beam_jobs.shaping.inventory import Inventory

#: Parts are ranked in sections of this many, so that no worker holds parts x labels counts.
_SECTION = 256

Section = tuple[int, Iterable[tuple[Part, Tally]]]


@dataclass(frozen=True)
class Ranked:
    """A part, and for each cell that it has examples in, how many came before them."""

    part: Part
    starts: Tally


@dataclass(frozen=True)
class Decided:
    """All that holds for every part."""

    inventory: Inventory
    rule: Rule
    plan: Plan

    def members(self, ranked: Ranked, job: Job) -> tuple[pa.Array, place.Members]:
        """The label indices of a part's examples, and where in the plan each belongs."""
        keys = job.storage.fetch(ranked.part.keys)
        indices = cells.label_indices(keys, self.inventory)
        found = cells.cells(keys, indices, self.inventory, self.rule)
        return indices, place.split(found, ranks(found, ranked.starts), self.plan, job.spec.seed)

    def resized(self, inventory: Inventory, spec: Spec) -> "Decided":
        """The same splits of the same examples, in the shards that suit their new size."""
        divided = self.plan.divided
        found = np.vstack([divided.sum(axis=0), self.plan.held - divided])
        return Decided(inventory, self.rule, _plan_for(found, inventory, spec))


def decide(start: Any, parts: Any, inventories: Any, job: Job) -> tuple[Any, Any]:
    """The collections of Ranked parts and of the one Decided."""
    inventory = AsSingleton(inventories)
    rule = AsSingleton(_find_rule(start, parts, inventory, job))
    tallied = parts | "Tally" >> job.parallel(_tally, inventory, rule)  # (section, (Part, Tally))
    sections = tallied | "GroupSections" >> beam.GroupByKey()  # Section
    totals = AsList(sections | "AddUpSections" >> job.parallel(_add_up))  # (section, Tally)
    decided = start | "Plan" >> job.step(_plan, inventory, rule, totals)
    ranked = sections | "Rank" >> job.parallel(_rank, inventory, totals)
    return ranked | "SpreadParts" >> Spread(job), decided


def _find_rule(start: Any, parts: Any, inventory: AsSingleton, job: Job) -> Any:
    method = cells.first_rule(job.spec).method
    rules = start | "FirstRule" >> job.step(_first_rule, inventory)
    if method == "group":
        counts = parts | "CountGroups" >> job.parallel(_count_groups, inventory)
        found = AsSingleton(counts | "AddUpGroups" >> beam.CombineGlobally(total))
        rules = rules | "AssignGroups" >> job.step(_assign_groups, inventory, found)
    for done in range(times.PASSES if method == "time" else 0):
        counts = parts | f"CountTimes{done}" >> job.parallel(_count_times, AsSingleton(rules), done)
        found = AsSingleton(counts | f"AddUpTimes{done}" >> beam.CombineGlobally(total))
        rules = rules | f"NarrowTimes{done}" >> job.step(_narrow_times, found)
    return rules


def _first_rule(job: Job, _: object, inventory: Inventory) -> Iterator[Rule]:
    rule = cells.first_rule(job.spec)
    yield replace(rule, cuts=tuple(times.first_cuts(inventory.free, rule.shares)))


def _count_groups(job: Job, part: Part, inventory: Inventory) -> Iterator[Tally]:
    if len(keys := cells.free(job.storage.fetch(part.keys))):
        strata = cells.strata(cells.label_indices(keys, inventory), inventory)
        bins = groups.bins(arrays.numbers(keys[KEY]), job.spec.seed)
        yield Tally.of(bins * inventory.strata + strata)


def _assign_groups(job: Job, rule: Rule, inventory: Inventory, found: Tally) -> Iterator[Rule]:
    shares = np.array(rule.shares, float)
    training = inventory.training if inventory.training < len(shares) else 0
    splits = groups.assign(found, inventory.strata, shares, training, job.spec.seed)
    yield replace(rule, split_of_bin=splits)


def _count_times(job: Job, part: Part, rule: Rule, done: int) -> Iterator[Tally]:
    keys = cells.free(job.storage.fetch(part.keys))
    yield times.digits(arrays.numbers(keys[KEY]), rule.cuts, done)


def _narrow_times(job: Job, rule: Rule, found: Tally) -> Iterator[Rule]:
    yield replace(rule, cuts=tuple(times.narrow(found, rule.cuts)))


def _tally(
    job: Job, part: Part, inventory: Inventory, rule: Rule
) -> Iterator[tuple[int, tuple[Part, Tally]]]:
    keys = job.storage.fetch(part.keys)
    found = cells.cells(keys, cells.label_indices(keys, inventory), inventory, rule)
    yield part.index[0] // _SECTION, (part, Tally.of(found))


def _add_up(job: Job, section: Section) -> Iterator[tuple[int, Tally]]:
    yield section[0], total(tally for _, tally in section[1])


def _plan(
    job: Job, _: object, inventory: Inventory, rule: Rule, totals: Iterable[tuple[int, Tally]]
) -> Iterator[Decided]:
    found = _dense((tally for _, tally in totals), inventory).reshape(-1, inventory.strata)
    plan = _plan_for(found, inventory, job.spec)
    job.watch.expect("Placing", inventory.examples)
    job.watch.expect("Writing", int(plan.stored.sum()))
    yield Decided(inventory, rule, plan)


def _plan_for(found: np.ndarray, inventory: Inventory, spec: Spec) -> Plan:
    return make_plan(
        found,
        shares=[spec.splitting.shares.get(name, Fraction()) for name in inventory.splits],
        training=inventory.training,
        balancing=spec.balancing,
        sharding=spec.sharding,
        example_size=inventory.example_size,
    )


def _rank(
    job: Job, section: Section, inventory: Inventory, totals: Iterable[tuple[int, Tally]]
) -> Iterator[Ranked]:
    before = _dense((tally for number, tally in totals if number < section[0]), inventory)
    parts, tallies = zip(*sorted(section[1], key=lambda entry: entry[0].index), strict=True)
    return map(Ranked, parts, starting_ranks(tallies, before))


def _dense(tallies: Iterable[Tally], inventory: Inventory) -> np.ndarray:
    return total(tallies).dense((1 + len(inventory.splits)) * inventory.strata)
