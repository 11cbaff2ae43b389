"""The first pass over the input."""

from apache_beam import PCollection
from apache_beam.pvalue import AsIter

from beam_jobs.examples.plan import ExamplePlan
from beam_jobs.stages.shuffle import Redistribute
from beam_jobs.stages.step import Stage
from beam_jobs.tasks import scan
from readers import ScannedChunk

Scanned = tuple[PCollection[ScannedChunk], PCollection[ExamplePlan]]  # many, and a single one


class Scan(Stage):
    """Lists and parses the input, settles its types, and binds the options to them."""

    def expand(self, start: PCollection[bytes]) -> Scanned:
        summaries = (
            start
            | "List" >> self.step(scan.list_files)
            | "SpreadFiles" >> Redistribute(self.job)
            | "Chunk" >> self.parallel(scan.split_into_chunks)
            | "SpreadChunks" >> Redistribute(self.job)
            | "Parse" >> self.parallel(scan.scan)
        )
        unified = start | "UnifySchemas" >> self.step(
            scan.unify_schemas, AsIter(summaries), outputs=(scan.PLAN,)
        )
        return unified.main | "SpreadScanned" >> Redistribute(self.job), unified[scan.PLAN.tag]
