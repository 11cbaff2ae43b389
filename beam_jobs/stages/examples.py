"""The second pass over the input."""

import apache_beam as beam
from apache_beam import PCollection
from apache_beam.pvalue import AsIter, AsSingleton

from beam_jobs.examples.builder import ExampleBatch
from beam_jobs.examples.counters import add_up
from beam_jobs.examples.labels import numbers_named
from beam_jobs.examples.metadata import DatasetMetadata
from beam_jobs.options.roles import SEQUENCE_ID
from beam_jobs.stages.combine import AddUp
from beam_jobs.stages.scan import Scanned
from beam_jobs.stages.shuffle import GroupBlocks
from beam_jobs.stages.step import Stage
from beam_jobs.tasks import examples
from beam_jobs.tasks.examples import BLOCKS, COUNTERS

Examples = tuple[PCollection[ExampleBatch], PCollection[DatasetMetadata]]  # many, and a single one


class MakeExamples(Stage):
    """Reads typed rows, makes and filters examples, and adds up what became of them."""

    def expand(self, scanned: Scanned) -> Examples:
        chunks, plans = scanned
        if len(numbers_named(self.job.spec)):  # --keep-labels 1 may mean the text 1.0
            found = chunks | "Spellings" >> self.parallel(
                examples.find_spellings, AsSingleton(plans)
            )
            plans = plans | "Respell" >> self.step(examples.respell, AsIter(found))
        spec, plan, outputs = self.job.spec, AsSingleton(plans), (BLOCKS, COUNTERS)
        steps = [chunks | "Read" >> self.parallel(examples.read, plan, outputs=outputs)]
        for name, is_needed, task in (
            ("Sequences", spec.roles[SEQUENCE_ID], examples.make_sequences),
            ("Duplicates", spec.filters.dedupe, examples.dedupe),
        ):
            if is_needed:
                buckets = steps[-1][BLOCKS.tag] | f"Group{name}" >> GroupBlocks(self.job)
                steps.append(buckets | name >> self.parallel(task, plan, outputs=outputs))
        counters = [step[COUNTERS.tag] for step in steps] | beam.Flatten() | AddUp(self.job, add_up)
        batches = steps[-1].main
        metadata = plans | "Describe" >> self.step(examples.describe, AsSingleton(counters))
        if spec.examples.step_labels:
            index = self.parallel(examples.index_step_labels, AsSingleton(metadata))
            batches |= "IndexStepLabels" >> index
        return batches, metadata
