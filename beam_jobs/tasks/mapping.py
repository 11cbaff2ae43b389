"""--map: from scanned chunks to chunks that hold the function's columns."""

import heapq
import pickle
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter

import numpy as np
import pyarrow as pa

from beam_jobs.basis import record
from beam_jobs.examples import keys
from beam_jobs.examples.schema import INTERNAL, Schema, fields_of
from beam_jobs.map_function import CHECKED, Mapper, input_options
from beam_jobs.options.roles import ORDER_BY, SEQUENCE_ID, SPLIT_BY_TIME
from beam_jobs.partitioning.shuffle import Block, Blocks
from beam_jobs.steps.sequences.collect import CollectRows, OnePerFile, sequence_keys
from beam_jobs.steps.times import Calendar
from beam_jobs.tasks.job import Advance, Job, Output, Tagged
from beam_jobs.wiring import Findings, steps
from readers import InputSchema, InputStats, ScannedChunk, arrays, mapping
from readers.errors import BuildError
from readers.faults import Fault
from readers.mapping import MappedStats
from readers.reading import typed_rows
from readers.rows import FILE, LINE
from readers.schema.inference import ColumnCast
from readers.scratch import LinkingScratch, Scratch
from tfrecord_io import storage
from tfrecord_io.permute import mix

MAPPED_STATS = Output("stats", MappedStats)
BLOCKS = Output("blocks", Block)

_CHUNK = INTERNAL + "chunk"  # the index of a row's chunk
#: Input bytes in a bucket of sequences, and the most bytes of rows that are probed. Neither
#: follows the chunk size.
_BATCH_SIZE = 16 << 20

Prepared = tuple[Mapper, list[ScannedChunk]]  # with the chunks that hold the first rows


def prepare(
    job: Job, stats: InputStats, given: InputSchema, chunks: Iterable[ScannedChunk]
) -> Iterator[Prepared]:
    """Yields the `Mapper`, which gets whole sequences if the input's columns identify them."""
    assert job.spec.map
    schema, roles = Schema(given, fields_of(given)), job.spec.roles
    found = steps(job.spec, job.basis, Findings(given))
    gathering = next((s for s in found if isinstance(s, CollectRows | OnePerFile)), None)
    ids = schema.find(filter(given.has, roles[SEQUENCE_ID]))
    if not gathering or (roles[SEQUENCE_ID] and not ids):
        first = heapq.nsmallest(CHECKED, (c for c in chunks if c.has_rows), attrgetter("index"))
        yield Mapper(job.spec.map, schema), first
        return
    schema = gathering.bind(schema)
    mapper = Mapper(job.spec.map, schema, tuple(n for n in schema.sequence_key if n not in ids))
    marker = record.waiting(record.MAP_SPANS_ROWS, job.scratch) if job.spec.may_have_periods else ""
    yield replace(mapper, order=_order(job, stats, schema), marker=marker), []


def _order(job: Job, stats: InputStats, schema: Schema) -> tuple[str, ColumnCast] | Calendar | None:
    """Returns how to order a sequence's rows, or None if the function must supply the time."""
    named = job.spec.roles[ORDER_BY] or job.spec.roles[SPLIT_BY_TIME]
    with suppress(BuildError):
        if len(names := schema.find(named)) > 1:
            return Calendar.of(names, schema.fields)
        for name in names:
            cast = mapping.order_cast(name, stats, job.spec.reading, job.basis.types.before_map)
            return (name, cast) if cast else None
    return None


def probe(job: Job, prepared: Prepared) -> Iterator[Mapper]:
    """Checks the function on the input's first rows, which may span several chunks."""
    (mapper, chunks), tables, count, size = prepared, [], 0, 0
    for chunk in chunks:
        rows, _ = typed_rows(chunk, mapper.schema.input, input_options(job.spec), job.scratch)
        tables.append(rows := rows[: CHECKED - count])
        count, size = count + len(rows), size + rows.nbytes
        if count == CHECKED or size > _BATCH_SIZE:
            break
    if count:
        mapper.probe(pa.concat_tables(tables).combine_chunks())
    yield mapper


def map_chunk(
    job: Job, chunk: ScannedChunk, mapper: Mapper
) -> Iterator[ScannedChunk | Tagged | Advance]:
    """Maps a chunk's rows, or sends them to the buckets of their sequences."""
    scratch, schema = LinkingScratch(job.scratch.folder), mapper.schema
    rows, faults = typed_rows(chunk, schema.input, input_options(job.spec), scratch)
    if not (schema.spans_files and len(rows)):
        yield from _scanned(job, chunk, mapper.apply(rows), faults, mapper, scratch)
        return
    storage.write_bytes(_waiting(job, chunk.index), pickle.dumps((chunk, faults)))
    count = schema.input.size // _BATCH_SIZE + 1
    buckets = (mix(keys.hashed(sequence_keys(rows, schema))) % count).astype(np.int64)
    rows = arrays.put(rows, _CHUNK, np.full(len(rows), chunk.index))
    yield from map(BLOCKS, job.shuffle.send(rows, buckets, count))


def map_sequences(job: Job, bucket: Blocks, mapper: Mapper) -> Iterator[Block]:
    """Maps a bucket's sequences, and sends each row's result back to its chunk."""
    rows = job.shuffle.receive(bucket[1]).sort_by([(FILE, "ascending"), (LINE, "ascending")])
    about = mapper.schema.input.size // job.spec.reading.chunk_size + 1
    for table in mapper.apply(rows, _CHUNK):
        chunks = arrays.numbers(table.columns[-1])
        yield from job.shuffle.send(table.remove_column(table.num_columns - 1), chunks, about)


def rescan(job: Job, blocks: Blocks, mapper: Mapper) -> Iterator[ScannedChunk | Tagged | Advance]:
    chunk, faults = pickle.loads(storage.read_bytes(_waiting(job, blocks[0])))
    tables = sorted(job.shuffle.tables(blocks[1]), key=lambda table: str(table.schema.types))
    return _scanned(job, chunk, tables, faults, mapper, job.scratch)


def _scanned(
    job: Job,
    chunk: ScannedChunk,
    tables: list[pa.Table],
    faults: list[Fault],
    mapper: Mapper,
    scratch: Scratch,
) -> Iterator[ScannedChunk | Tagged | Advance]:
    given = mapper.schema.input
    mapped, stats = mapping.scan_results(chunk, tables, faults, given, job.spec.reading, scratch)
    yield from (mapped, MAPPED_STATS(stats), Advance("Mapping", 1))


def _waiting(job: Job, index: int) -> str:
    """Returns the scratch path that holds a chunk and its faults while its rows are mapped."""
    return f"{job.scratch.folder}/mapping-{index}"
