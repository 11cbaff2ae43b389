"""The first pass over the input: from patterns to scanned chunks and one plan for them all."""

from collections.abc import Iterable, Iterator

import readers
from beam_jobs.examples.plan import ExamplePlan, bind
from beam_jobs.tasks.job import Advance, Job, Output, Tagged
from readers import Chunk, ChunkSummary, FileGroup, ScannedChunk

PLAN = Output("plan", ExamplePlan)


def list_files(job: Job, _: bytes) -> Iterator[FileGroup]:
    return readers.list_inputs(job.spec.reading, job.folder.is_dataset_file)


def split_into_chunks(job: Job, files: FileGroup) -> Iterator[Chunk | Advance]:
    for chunk in readers.split_into_chunks(files, job.spec.reading, job.scratch):
        yield Advance("Reading", expected=chunk.size)
        yield chunk


def scan(job: Job, chunk: Chunk) -> Iterator[ChunkSummary | Advance]:
    yield readers.scan(chunk, job.spec.reading, job.scratch)
    yield Advance("Reading", chunk.size)


def unify_schemas(
    job: Job, _: bytes, summaries: Iterable[ChunkSummary]
) -> Iterator[ScannedChunk | Tagged | Advance]:
    schema, chunks = readers.unify_schemas(list(summaries), job.spec.reading, job.scratch)
    yield Advance("Shaping", expected=len(chunks))
    yield PLAN(bind(job.spec, schema, job.scratch))
    yield from chunks
