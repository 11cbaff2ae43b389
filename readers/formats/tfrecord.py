"""TFRecord files of `tf.train.Example` or `SequenceExample`, read without TensorFlow.

Example          1: Features
SequenceExample  1: Features, 2: FeatureLists
Features         1: repeated {1: name, 2: Feature}
FeatureLists     1: repeated {1: name, 2: {1: repeated Feature}}
Feature          1: BytesList, 2: FloatList or 3: Int64List, each {1: repeated value}
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from readers.errors import BuildError
from readers.faults import Fault, in_order
from readers.formats import FilePart, FileRange, Format, ParsedRows, each_part
from readers.formats.nested import flatten, table_of
from readers.options import ReadOptions
from tfrecord_io.codec import arrays
from tfrecord_io.codec.framing import FRAME_HEAD, find_frames
from tfrecord_io.codec.memory import address
from tfrecord_io.codec.records import DamagedRecords, Frames, read_records
from tfrecord_io.codec.wire import FIXED32, VARINT, Spans, Wire, tag

_CONTEXT, _FEATURE_LISTS = tag(1), tag(2)
_BYTES, _FLOATS, _INTEGERS = tag(1), tag(2), tag(3)
_GZIP = b"\x1f\x8b\x08"


def divide(part: FilePart, options: ReadOptions) -> Iterator[FileRange]:
    """Ranges of bytes. Nothing marks a record's start, so the whole file is walked."""
    start = 0
    for records in _blocks(part, options.chunk_size):
        size = len(records.data)
        yield FileRange(start, start + size, size)
        start += size


def parse(part: FilePart, options: ReadOptions) -> ParsedRows:
    records = [record for block in _blocks(part, 4 << 20) for record in block]
    wire = Wire(records)
    table = _table(wire, part.path)
    lines, bad = np.flatnonzero(~wire.malformed) + 1, np.flatnonzero(wire.malformed) + 1
    if len(bad):  # again, so that what they seemed to hold leaves no trace
        table = _table(Wire([records[line - 1] for line in lines]), part.path)
    parsed = flatten(table, part, options, lines)
    problem = "It is neither a tf.train.Example nor a SequenceExample."
    faults = (Fault(line, "not an Example", problem) for line in bad.tolist())
    return replace(parsed, count=len(records), faults=in_order(faults, parsed.faults))


def _blocks(part: FilePart, block_size: int) -> Iterator[Frames]:
    with part.open() as file:

        def read(size: int) -> bytes:
            return file.read(size if part.stop is None else min(size, part.stop - file.tell()))

        try:
            file.seek(part.start)
            yield from read_records(read, block_size)
        except DamagedRecords as damage:
            raise BuildError(
                f"{part.path} {damage}.\nCopy it again if it is damaged, or give its --format."
            ) from None


def _compression(head: bytes) -> str | None:
    """TensorFlow's writer compresses without saying so in the name.

    A plain file may start as a compressed one does, but its first length has a sound checksum.
    """
    start = np.frombuffer(head[:FRAME_HEAD], np.uint8)
    if (
        len(start) < FRAME_HEAD
        or find_frames(address(start), len(start), np.empty(1, np.int64))[1] >= 0
    ):
        return None
    is_zlib = head[0] & 15 == 8 and int.from_bytes(head[:2]) % 31 == 0
    return "gzip" if head.startswith(_GZIP) else "zlib" if is_zlib else None


def _table(wire: Wire, path: str) -> pa.Table:
    """Columns come in order of first appearance, then of name, as a map has no order of its own."""
    halves = wire.fields(wire.records, _CONTEXT, _FEATURE_LISTS)
    found: dict[str, tuple[int, pa.Array]] = {}
    for half, read in ((_CONTEXT, _feature), (_FEATURE_LISTS, _feature_list)):
        for name, rows, values in _entries(wire, halves.tagged(half)):
            name = f"feature_lists.{name}" if name in found else name
            # Where a record repeats a name, the last one counts.
            last = np.flatnonzero(np.diff(rows, append=-1))
            indices = np.full(len(wire.records), -1)
            indices[rows[last]] = np.arange(len(last))
            column = read(wire, values[last], f'{path}, column "{name}"')
            found[name] = rows[0], column.take(pa.array(indices, mask=indices < 0))
    names = sorted(found, key=lambda name: (found[name][0], name))
    return table_of({name: found[name][1] for name in names}, len(wire.records))


def _entries(wire: Wire, maps: Spans) -> Iterator[tuple[str, np.ndarray, Spans]]:
    """For each name: the records that have it, and its value in each of them."""
    entries = wire.fields(maps, tag(1))
    halves = wire.fields(entries, tag(1), tag(2))
    keys, values = (_one_each(halves.tagged(tag(number)), entries) for number in (1, 2))
    names = wire.strings(keys).dictionary_encode()
    codes = names.indices.to_numpy()
    order = np.argsort(codes, kind="stable")
    groups = np.split(order, np.cumsum(np.bincount(codes))[:-1])
    for name, group in zip(names.dictionary.to_pylist(), groups, strict=False):
        yield name.decode(errors="replace"), maps.parents[entries.parents[group]], values[group]


def _one_each(fields: Spans, messages: Spans) -> Spans:
    """Each message's field, or an empty span where it has none."""
    starts, ends = messages.starts.copy(), messages.starts.copy()
    starts[fields.parents], ends[fields.parents] = fields.starts, fields.ends
    return replace(messages, starts=starts, ends=ends)


def _feature_list(wire: Wire, lists: Spans, where: str) -> pa.Array:
    steps = wire.fields(lists, tag(1))
    offsets = np.searchsorted(steps.parents, np.arange(len(lists) + 1))
    if not len(steps):  # an empty list says nothing of the shape
        return pa.nulls(len(lists))
    return pa.LargeListArray.from_arrays(offsets, _feature(wire, steps, where))


def _feature(wire: Wire, features: Spans, where: str) -> pa.Array:
    """A list for each `Feature`; or, if none has more than one, a value or null."""
    lists = wire.fields(features, _BYTES, _FLOATS, _INTEGERS)
    wire.refuse(lists.starts[1:][np.diff(lists.parents) == 0] - 1)  # two kinds at once
    by_kind, owners = [], []
    for kind in (_BYTES, _FLOATS, _INTEGERS):
        if len(of_kind := lists.tagged(kind)):
            values, parents = _values(wire, of_kind, kind)
            by_kind += [values] if len(values) else []
            owners += [of_kind.parents[parents]]
    if not by_kind or wire.malformed.any():
        return pa.nulls(len(features))
    values, owner = by_kind[0], np.concatenate(owners)
    if len(by_kind) > 1:
        if not pa.types.is_floating(values.type):
            raise BuildError(f"{where} holds bytes in some records and numbers in others.")
        order = np.argsort(owner, kind="stable")
        values = pa.concat_arrays([part.cast(pa.float64(), False) for part in by_kind]).take(order)
    counts = np.bincount(owner, minlength=len(features))
    offsets = arrays.bounds_of(counts)
    if counts.max() == 1:
        return values.take(pa.array(offsets[:-1], mask=counts == 0))
    return pa.LargeListArray.from_arrays(offsets, values)


def _values(wire: Wire, lists: Spans, kind: int) -> tuple[pa.Array, np.ndarray]:
    """The values in lists of one kind, packed or not, and the index of each one's list."""
    if kind == _BYTES:
        spans = wire.fields(lists, tag(1))
        return _text_if_valid(wire.strings(spans)), spans.parents
    spans = wire.fields(lists, tag(1), tag(1, FIXED32 if kind == _FLOATS else VARINT))
    values, counts = wire.floats(spans) if kind == _FLOATS else wire.integers(spans)
    return values, np.repeat(spans.parents, counts)


def _text_if_valid(values: pa.Array) -> pa.Array:
    try:
        return pc.cast(values, pa.large_string())
    except pa.ArrowInvalid:
        return values


FORMAT = Format(
    each_part(parse), divide=divide, sparse=True, compression=_compression, unit="record"
)
