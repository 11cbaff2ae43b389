"""The second pass over the input."""

import apache_beam as beam
from apache_beam import PCollection
from apache_beam.pvalue import AsIter, AsSingleton

from beam_jobs.examples.builder import ExampleBatch
from beam_jobs.examples.counters import add_up
from beam_jobs.examples.labels import numbers_named
from beam_jobs.examples.metadata import DatasetMetadata
from beam_jobs.examples.plan import ExamplePlan
from beam_jobs.options.roles import SEQUENCE_ID
from beam_jobs.partitioning import times
from beam_jobs.partitioning.sparse_counts import total
from beam_jobs.stages.combine import AddUp
from beam_jobs.stages.scan import Scanned
from beam_jobs.stages.shuffle import GroupBlocks
from beam_jobs.stages.step import Stage
from beam_jobs.tasks import examples, input_order, periods
from beam_jobs.tasks.examples import BLOCKS, COUNTERS
from beam_jobs.tasks.periods import STEP_COUNTS

Examples = tuple[PCollection[ExampleBatch], PCollection[DatasetMetadata]]  # many, and a single one


class FindPeriods(Stage):
    """Gives the plan, with each split's period if --split-by-time cuts through sequences."""

    def expand(self, scanned: Scanned) -> PCollection[ExamplePlan]:
        chunks, plans = scanned
        spill = self.parallel(periods.spill_times, AsSingleton(plans), outputs=(STEP_COUNTS,))
        spilled = chunks | "Times" >> spill
        count = spilled[STEP_COUNTS.tag] | "AddUpSteps" >> AddUp(self.job, periods.add_up_steps)
        search = plans | "Start" >> self.step(periods.start_search, AsSingleton(count))
        for number in range(times.PASSES):
            count_digits = self.parallel(periods.count_digits, AsSingleton(search))
            counts = spilled.main | f"Count{number}" >> count_digits
            found = AsSingleton(counts | f"AddUp{number}" >> AddUp(self.job, total))
            search |= f"Narrow{number}" >> self.step(periods.narrow, found)
        return plans | "Periods" >> self.step(periods.with_periods, AsSingleton(search))


class RestoreInputOrder(Stage):
    """Gives other batches of the same examples."""

    def expand(self, given: Examples) -> PCollection[ExampleBatch]:
        batches, metadata = given[0], AsSingleton(given[1])
        samples = batches | "Sample" >> self.parallel(input_order.sample, metadata)
        pooled = AsSingleton(samples | AddUp(self.job, input_order.pooled))
        blocks = batches | "Send" >> self.parallel(input_order.send, metadata, pooled)
        return blocks | GroupBlocks(self.job) | "Sort" >> self.parallel(input_order.sort, metadata)


class MakeExamples(Stage):
    """Reads typed rows, makes and filters examples, and adds up what became of them."""

    def expand(self, scanned: Scanned) -> Examples:
        chunks, plans = scanned
        if self.job.spec.join and self.job.spec.is_like and not self.job.spec.is_given("join"):
            found = chunks | "Joined" >> self.parallel(examples.find_joined, AsSingleton(plans))
            plans = plans | "Unjoin" >> self.step(examples.unjoin, AsIter(found))
        if len(numbers_named(self.job.spec)):  # --keep-labels 1 may mean the text 1.0
            found = chunks | "Spellings" >> self.parallel(
                examples.find_spellings, AsSingleton(plans)
            )
            plans = plans | "Respell" >> self.step(examples.respell, AsIter(found))
        if self.job.spec.may_have_periods:
            plans = (chunks, plans) | FindPeriods(self.job)
        spec, plan, outputs = self.job.spec, AsSingleton(plans), (BLOCKS, COUNTERS)
        steps = [chunks | "Read" >> self.parallel(examples.read, plan, outputs=outputs)]
        may_span_files = spec.roles[SEQUENCE_ID] or spec.may_be_one_series
        for name, is_needed, task in (
            ("Sequences", may_span_files, examples.make_sequences),
            ("Duplicates", spec.filters.dedupe, examples.dedupe),
        ):
            if is_needed:
                buckets = steps[-1][BLOCKS.tag] | f"Group{name}" >> GroupBlocks(self.job)
                steps.append(buckets | name >> self.parallel(task, plan, outputs=outputs))
        counters = [step[COUNTERS.tag] for step in steps] | beam.Flatten() | AddUp(self.job, add_up)
        batches = steps[-1].main
        if spec.may_be_one_series and not spec.filters.dedupe:  # or a row may be a sequence already
            batches = (steps[0].main, batches) | "AllBatches" >> beam.Flatten()
        metadata = plans | "Describe" >> self.step(examples.describe, AsSingleton(counters))
        if spec.examples.step_labels:
            index = self.parallel(examples.index_step_labels, AsSingleton(metadata))
            batches |= "IndexStepLabels" >> index
        if spec.splitting.in_order and steps[1:]:
            batches = (batches, metadata) | RestoreInputOrder(self.job)
        return batches, metadata
