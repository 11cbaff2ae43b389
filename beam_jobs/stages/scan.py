"""The first pass over the input."""

import apache_beam as beam
from apache_beam import PCollection
from apache_beam.pvalue import AsIter, AsSingleton

from beam_jobs.stages.combine import AddUp
from beam_jobs.stages.shuffle import GroupBlocks, Redistribute
from beam_jobs.stages.stage import Stage
from beam_jobs.tasks import mapping, scan
from beam_jobs.tasks.mapping import BLOCKS, MAPPED_STATS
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
    """Runs --map on the typed rows, and binds the options to the columns that it returns.

    A sequence's rows meet in a shuffle, and a second one takes the results back to their chunks.
    """

    def expand(self, scanned: tuple[PCollection[ScannedChunk], PCollection[InputStats]]) -> Scanned:
        (chunks, stats), outputs = scanned, (MAPPED_STATS, BLOCKS)
        schema = AsSingleton(stats | "Type" >> self.serial(scan.type_input))
        mapper = AsSingleton(
            stats
            | "Prepare" >> self.serial(mapping.prepare, schema, AsIter(chunks))
            | "Probe" >> self.parallel(mapping.probe)
        )
        found = chunks | "Map" >> self.parallel(mapping.map_chunk, mapper, outputs=outputs)
        mapped, stats = found.main, found[MAPPED_STATS.tag]
        if self.job.spec.settings.keys() & {"sequence_id", "window"}:
            back = (
                found[BLOCKS.tag]
                | "Collect" >> GroupBlocks(self.job)
                | "MapSequences" >> self.parallel(mapping.map_sequences, mapper)
                | "Return" >> GroupBlocks(self.job)
                | "Rescan" >> self.parallel(mapping.rescan, mapper, outputs=(MAPPED_STATS,))
            )
            mapped = (mapped, back.main) | "AllChunks" >> beam.Flatten()
            stats = (stats, back[MAPPED_STATS.tag]) | "AllStats" >> beam.Flatten()
        stats |= "MergeStats" >> AddUp(self.job, merge_mapped_stats)
        return mapped, stats | "Plan" >> self.serial(scan.plan_mapped, schema)
