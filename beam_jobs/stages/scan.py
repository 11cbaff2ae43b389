"""The first pass over the input."""

from apache_beam import PCollection
from apache_beam.pvalue import AsIter, AsSingleton

from beam_jobs.stages.combine import AddUp
from beam_jobs.stages.shuffle import Redistribute
from beam_jobs.stages.stage import Stage
from beam_jobs.tasks import scan
from beam_jobs.tasks.scan import MAPPED_STATS
from beam_jobs.wiring import ExamplePlan
from readers import InputStats, ScannedChunk, merge_input_stats
from readers.mapping import merge_mapped_stats

Scanned = tuple[PCollection[ScannedChunk], PCollection[ExamplePlan]]  # many, and a single one


class Scan(Stage):
    """Lists and parses the input, settles its types, and binds the options to them."""

    def expand(self, start: PCollection[bytes]) -> Scanned:
        scanned = (
            start
            | "List" >> self.serial(scan.list_files)
            | "SpreadFiles" >> Redistribute(self.job)
            | "Chunk" >> self.parallel(scan.split_into_chunks)
            | "SpreadChunks" >> Redistribute(self.job)
            | "Parse" >> self.parallel(scan.scan)
        )
        chunks = (
            start
            | "AlignBoundaries" >> self.serial(scan.align_boundaries, AsIter(scanned))
            | "SpreadAligned" >> Redistribute(self.job)
        )
        stats = (
            chunks
            | "LoadStats" >> self.parallel(scan.load_stats)
            | "MergeStats" >> AddUp(self.job, merge_input_stats)
        )
        if self.job.spec.map:
            return (chunks, stats) | MapRows(self.job)
        return chunks, stats | "Plan" >> self.serial(scan.plan_examples)


class MapRows(Stage):
    """Gives each chunk's typed rows to --map, and binds the options to its columns."""

    def expand(self, scanned: tuple[PCollection[ScannedChunk], PCollection[InputStats]]) -> Scanned:
        chunks, stats = scanned
        schema = AsSingleton(stats | "Type" >> self.serial(scan.type_input))
        mapped = chunks | "Map" >> self.parallel(scan.map_chunk, schema, outputs=(MAPPED_STATS,))
        plan = (
            mapped[MAPPED_STATS.tag]
            | "MergeStats" >> AddUp(self.job, merge_mapped_stats)
            | "Plan" >> self.serial(scan.plan_mapped, schema)
        )
        return mapped.main, plan
