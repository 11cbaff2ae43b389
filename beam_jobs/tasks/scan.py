"""The first pass over the input: from patterns to scanned chunks and one plan for them all."""

from collections.abc import Iterable, Iterator

import readers
from beam_jobs.examples.binding import bind
from beam_jobs.examples.plan import ExamplePlan
from beam_jobs.tasks.job import Advance, Job
from readers import Chunk, FileGroup, InputStats, ScannedChunk
from readers.unifying import unify_schemas


def split_into_chunks(job: Job, files: FileGroup) -> Iterator[Chunk | Advance]:
    for chunk in readers.split_into_chunks(files, job.spec.reading, job.scratch):
        yield Advance("Reading", expected=chunk.size)
        yield chunk


def scan(job: Job, chunk: Chunk) -> Iterator[ScannedChunk | Advance]:
    yield readers.scan(chunk, job.spec.reading, job.scratch)
    yield Advance("Reading", chunk.size)


def align_boundaries(
    job: Job, _: bytes, chunks: Iterable[ScannedChunk]
) -> Iterator[ScannedChunk | Advance]:
    aligned = readers.align_boundaries(chunks, job.spec.reading, job.scratch)
    yield Advance("Shaping", expected=len(aligned))
    yield from aligned


def load_stats(job: Job, chunk: ScannedChunk) -> Iterator[InputStats]:
    yield readers.chunk_stats(chunk, job.spec.reading, job.scratch)


def plan_examples(job: Job, stats: InputStats) -> Iterator[ExamplePlan]:
    yield bind(job.spec, unify_schemas(stats, job.spec.reading), job.scratch)
