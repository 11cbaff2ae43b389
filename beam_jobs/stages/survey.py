"""The passes over the rows that some flags need before the steps can run."""

from apache_beam import PCollection, Reshuffle
from apache_beam.pvalue import AsIter, AsSingleton

from beam_jobs.counting.sparse_counts import SparseCounts, total
from beam_jobs.examples.counters import add_up
from beam_jobs.examples.labels import numbers_named
from beam_jobs.partitioning import times
from beam_jobs.stages.combine import AddUp, Refine
from beam_jobs.stages.scan import Scanned
from beam_jobs.stages.shuffle import GroupBlocks
from beam_jobs.stages.stage import Stage
from beam_jobs.tasks import survey
from beam_jobs.tasks.survey import STEP_COUNTS
from beam_jobs.wiring import ExamplePlan


class Survey(Stage):
    """Runs the extra passes. Outputs the same chunks, and the plan with their findings."""

    def expand(self, scanned: Scanned) -> Scanned:
        (chunks, plans), spec, basis = scanned, self.job.spec, self.job.basis
        if basis.may_lack_join(spec):
            found = chunks | "FindJoined" >> self.parallel(survey.find_joined, AsSingleton(plans))
            plans |= "WithJoined" >> self.serial(survey.with_joined, AsIter(found))
        if len(numbers_named(spec.settings)):  # --keep-labels 1 may mean the text 1.0
            find = self.parallel(survey.find_spellings, AsSingleton(plans))
            plans |= "WithSpellings" >> self.serial(
                survey.with_spellings, AsIter(chunks | "FindSpellings" >> find)
            )
        found_so_far = chunks, plans  # the next two passes run side by side
        if spec.may_have_periods:
            plans = found_so_far | FindPeriods(self.job)
        limits_gaps = "window" in spec.settings and spec.settings.get("max_gap") != "none"
        if limits_gaps and spec.roles.having("ordered") and basis.carried().spacing is None:
            jumps = AsSingleton(found_so_far | CountJumps(self.job))
            plans |= "WithSpacing" >> self.serial(survey.with_spacing, jumps)
        if basis.extends:
            take = self.parallel(survey.take_fingerprints, AsSingleton(plans))
            taken = chunks | "Fingerprint" >> take | AddUp(self.job, add_up)
            plans |= "WithoutCopies" >> self.serial(survey.without_copies, AsSingleton(taken))
        return chunks, plans


class FindPeriods(Stage):
    """Adds each split's period to the plan, if --split-by-time cuts through sequences."""

    def expand(self, scanned: Scanned) -> PCollection[ExamplePlan]:
        chunks, plans = scanned
        spill = self.parallel(survey.spill_times, AsSingleton(plans), outputs=(STEP_COUNTS,))
        spilled = chunks | "Times" >> spill
        count = AsSingleton(spilled[STEP_COUNTS.tag] | AddUp(self.job, survey.add_up_steps))
        cuts = plans | "Start" >> self.serial(survey.start_cuts, count)
        if len(self.job.spec.splitting.shares) > 1 and not self.job.basis.carried().periods:
            cuts = (spilled.main, cuts) | Refine(self.job, times.PASSES, survey.count_times)
        return plans | "Periods" >> self.serial(survey.with_periods, count, AsSingleton(cuts))


class CountJumps(Stage):
    """Counts the time gaps of each size between consecutive steps of a sequence."""

    def expand(self, scanned: Scanned) -> PCollection[SparseCounts]:
        chunks, plans = scanned
        return (
            chunks
            # Beam's local runner holds back a shuffle until every reader of its input has run.
            | "Copy" >> Reshuffle()
            | "Send" >> self.parallel(survey.send_times, AsSingleton(plans))
            | GroupBlocks(self.job)
            | "Count" >> self.parallel(survey.count_jumps, AsSingleton(plans))
            | AddUp(self.job, total)
        )
