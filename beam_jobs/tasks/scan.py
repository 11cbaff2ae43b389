"""The first pass over the input: from patterns to scanned chunks and one plan for them all."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import zip_longest

import readers
from beam_jobs.basis import record
from beam_jobs.map_function import input_options
from beam_jobs.steps.join import JoinTable
from beam_jobs.steps.sequences.spacing import Spacing
from beam_jobs.tasks.job import Advance, Job
from beam_jobs.wiring import ExamplePlan, Findings, settled_tables
from readers import Chunk, FileGroup, InputSchema, InputStats, ScannedChunk, mapping
from readers.mapping import MappedStats
from readers.unifying import unify_schemas


def list_files(job: Job, _: bytes) -> Iterator[FileGroup]:
    groups = job.basis.files(job.spec, job.folder)
    record.save_files(groups, job.scratch)
    yield from groups


def split_into_chunks(job: Job, files: FileGroup) -> Iterator[Chunk | Advance]:
    for chunk in readers.split_into_chunks(files, input_options(job.spec), job.scratch):
        yield Advance("Reading", expected=chunk.size)
        yield chunk


def scan(job: Job, chunk: Chunk) -> Iterator[ScannedChunk | Advance]:
    yield readers.scan(chunk, input_options(job.spec), job.scratch)
    yield Advance("Reading", chunk.size)


def align_boundaries(
    job: Job, _: bytes, chunks: Iterable[ScannedChunk]
) -> Iterator[ScannedChunk | Advance]:
    aligned = readers.align_boundaries(chunks, input_options(job.spec), job.scratch)
    for stage in ("Mapping", "Shaping") if job.spec.map else ("Shaping",):
        yield Advance(stage, expected=len(aligned))
    yield from aligned


def load_stats(job: Job, chunk: ScannedChunk) -> Iterator[InputStats]:
    yield readers.chunk_stats(chunk, input_options(job.spec), job.scratch)


def plan_examples(job: Job, stats: InputStats) -> Iterator[ExamplePlan]:
    yield _plan(job, unify_schemas(stats, job.spec.reading, job.basis.types.input))


def type_input(job: Job, stats: InputStats) -> Iterator[InputSchema]:
    yield mapping.unify_input(stats, job.spec.reading, job.basis.types.before_map)


def plan_mapped(job: Job, stats: MappedStats, given: InputSchema) -> Iterator[ExamplePlan]:
    yield _plan(job, mapping.unify_mapped(stats, given, job.spec.reading, job.basis.types.input))


def _plan(job: Job, schema: InputSchema) -> ExamplePlan:
    types = job.basis.types
    joins = zip_longest(job.spec.joins, types.joined[: len(job.spec.joins)])
    tables = tuple(JoinTable.read(join, job.scratch, had) for join, had in joins)
    found = Findings(schema, tables)
    if spacing := job.basis.carried().spacing:
        found = replace(found, spacing=Spacing(*spacing))
    record.save_columns(*settled_tables(found, types), types, job.scratch)
    return ExamplePlan.of(job.spec, job.basis, found)
