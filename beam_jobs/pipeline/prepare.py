"""The first half of the job: from files to finished examples in scratch, and their inventory."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from apache_beam.pvalue import AsIter, AsSingleton

import readers
from tfrecord_io.permute import mix
from beam_jobs.exchange import Block
from beam_jobs.pipeline.steps import Deliver, Job, Spread
from beam_jobs.shaping import filters, keys
from beam_jobs.shaping.blueprint import Blueprint, draw
from beam_jobs.shaping.census import Census, add_up
from beam_jobs.shaping.examples import Part, Shaper
from beam_jobs.shaping.inventory import Inventory, take_inventory

Bucket = tuple[int, Iterable[Block]]
Shaped = Iterator[Part | Block | Census]

_SHAPED = (Part, Block, Census)


def prepare(start: Any, job: Job) -> tuple[Any, Any]:
    """From a collection of one element, the collections of Parts and of the one Inventory."""
    runs = start | "List" >> job.step(_list) | "SpreadRuns" >> Spread(job)  # FileGroup
    chunks = runs | "Cut" >> job.parallel(_cut) | "SpreadChunks" >> Spread(job)  # Chunk
    surveys = chunks | "ChunkSummary" >> job.parallel(_survey)  # ChunkSummary
    settled = start | "Settle" >> job.step(_settle, AsIter(surveys), apart=(Blueprint,))
    pieces = settled.main | "SpreadPieces" >> Spread(job)  # ScannedChunk
    blueprint = AsSingleton(settled.Blueprint)

    stages = [pieces | "Shape" >> job.parallel(_shape, blueprint, apart=_SHAPED)]
    for name, is_needed, work in (
        ("Sequences", job.spec.shaping.sequence_id, _shape_sequences),
        ("Duplicates", job.spec.filters.dedupe, _drop_duplicates),
    ):
        if is_needed:
            buckets = stages[-1].Block | f"Gather{name}" >> Deliver(job)  # Bucket
            stages.append(buckets | name >> job.parallel(work, blueprint, apart=_SHAPED))

    censuses = [AsIter(stage.Census) for stage in stages]
    return stages[-1].Part, start | "TakeInventory" >> job.step(_inventory, blueprint, *censuses)


def _list(job: Job, _: object) -> Iterable[readers.FileGroup]:
    return readers.list_inputs(job.spec.reading, job.folder.outside)


def _cut(job: Job, run: readers.FileGroup) -> Iterator[readers.Chunk]:
    for chunk in readers.split_into_chunks(run, job.spec.reading, job.storage):
        job.watch.expect("Reading", chunk.size)
        yield chunk


def _survey(job: Job, chunk: readers.Chunk) -> Iterator[readers.ChunkSummary]:
    yield readers.scan(chunk, job.spec.reading, job.storage)
    job.watch.advance("Reading", chunk.size)


def _settle(
    job: Job, _: object, surveys: Iterable[readers.ChunkSummary]
) -> Iterator[Blueprint | readers.ScannedChunk]:
    layout, pieces = readers.unify_schemas(list(surveys), job.spec.reading, job.storage)
    job.watch.expect("Shaping", len(pieces))
    yield draw(job.spec, layout, job.storage)
    yield from pieces


def _shape(job: Job, piece: readers.ScannedChunk, blueprint: Blueprint) -> Shaped:
    shaper = Shaper(job.spec, blueprint, job.storage)
    rows = shaper.rows(piece)
    if not blueprint.named.ids:
        yield from _finish(job, shaper, rows, piece.index)
    else:
        yield from _scatter(job, blueprint, rows, shaper.sequence_keys(rows))
    yield _close(job, shaper, (0, piece.index))
    job.watch.advance("Shaping")


def _shape_sequences(job: Job, bucket: Bucket, blueprint: Blueprint) -> Shaped:
    shaper = Shaper(job.spec, blueprint, job.storage)
    yield from _finish(job, shaper, job.exchange.receive(bucket[1]), bucket[0])
    yield _close(job, shaper, (1, bucket[0]))


def _drop_duplicates(job: Job, bucket: Bucket, blueprint: Blueprint) -> Shaped:
    shaper = Shaper(job.spec, blueprint, job.storage)
    table = job.exchange.receive(bucket[1])
    table = filters.distinct(table, filters.content(table, blueprint), shaper.ledger)
    yield shaper.park(table, (bucket[0], 0))
    yield shaper.ledger.census


def _finish(job: Job, shaper: Shaper, rows: pa.Table, index: int) -> Shaped:
    blueprint = shaper.blueprint
    for number, table in enumerate(shaper.examples(rows) if len(rows) else ()):
        if job.spec.filters.dedupe:
            # Here first, or a row that is repeated millions of times would flood its bucket.
            table = filters.distinct(table, filters.content(table, blueprint), shaper.ledger)
            yield from _scatter(job, blueprint, table, filters.content(table, blueprint))
        else:
            yield shaper.park(table, (index, number))


def _scatter(job: Job, blueprint: Blueprint, table: pa.Table, by: pa.Array) -> list[Block]:
    buckets = (mix(keys.hashed(by)) % blueprint.buckets).astype(np.int64)
    return job.exchange.send(table, buckets, blueprint.buckets) if len(table) else []


def _close(job: Job, shaper: Shaper, order: tuple[int, int]) -> Census:
    ledger = shaper.ledger
    if ledger.rejects and job.spec.reading.skip_errors:
        rejects = pa.concat_tables(ledger.rejects)
        rejects = rejects.sort_by([("file", "ascending"), ("line", "ascending")])
        ledger.census.reject_files.append((order, job.storage.park(rejects)))
    return ledger.census


def _inventory(
    job: Job, _: object, blueprint: Blueprint, *censuses: Iterable[Census]
) -> Iterator[Inventory]:
    census = add_up(census for stage in censuses for census in stage)
    yield take_inventory(census, blueprint, job.spec)
