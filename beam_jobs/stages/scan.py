"""The first pass over the input."""

from apache_beam import PCollection
from apache_beam.pvalue import AsIter

from beam_jobs.examples.plan import ExamplePlan
from beam_jobs.stages.combine import AddUp
from beam_jobs.stages.shuffle import Redistribute
from beam_jobs.stages.step import Stage
from beam_jobs.tasks import listing, scan
from readers import ScannedChunk, merge_input_stats

Scanned = tuple[PCollection[ScannedChunk], PCollection[ExamplePlan]]  # many, and a single one


class Scan(Stage):
    """Lists and parses the input, settles its types, and binds the options to them."""

    def expand(self, start: PCollection[bytes]) -> Scanned:
        scanned = (
            start
            | "List" >> self.step(listing.list_files)
            | "SpreadFiles" >> Redistribute(self.job)
            | "Chunk" >> self.parallel(scan.split_into_chunks)
            | "SpreadChunks" >> Redistribute(self.job)
            | "Parse" >> self.parallel(scan.scan)
        )
        chunks = (
            start
            | "AlignBoundaries" >> self.step(scan.align_boundaries, AsIter(scanned))
            | "SpreadAligned" >> Redistribute(self.job)
        )
        plan = (
            chunks
            | "LoadStats" >> self.parallel(scan.load_stats)
            | "MergeStats" >> AddUp(self.job, merge_input_stats)
            | "Plan" >> self.step(scan.plan_examples)
        )
        return chunks, plan
