"""TFRecord files of `tf.train.Example` or `SequenceExample`, read without TensorFlow."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from readers.decoding.decode import TooManyFeatures, decode
from readers.errors import BuildError
from readers.faults import Fault, in_order, too_many_columns
from readers.formats import FilePart, FileRange, Format, ParsedRows, each_part
from readers.formats.nested import flatten, table_of
from readers.options import MAX_COLUMNS, ReadOptions
from tfrecord_io.codec.memory import address
from tfrecord_io.codec.records import (
    FRAME_HEAD,
    DamagedRecords,
    Frames,
    find_frames,
    joined,
    read_records,
)

_BLOCK_SIZE = 16 << 20  # most files that are read whole fit in one block
_WALK_SIZE = 1 << 19  # stays in the processor's cache from being read to being checked
_GZIP = b"\x1f\x8b\x08"


def divide(part: FilePart, options: ReadOptions) -> Iterator[FileRange]:
    """Yields ranges of bytes. Nothing marks a record's start, so it reads the whole file."""
    start = stop = 0
    for records in _blocks(part, min(options.chunk_size, _WALK_SIZE)):
        stop += len(records.data)
        if stop - start + _WALK_SIZE > options.chunk_size:
            yield FileRange(start, stop, stop - start)
            start = stop
    if stop > start:
        yield FileRange(start, stop, stop - start)


def parse(part: FilePart, options: ReadOptions) -> ParsedRows:
    frames = joined(list(_blocks(part, part.stop - part.start if part.stop else _BLOCK_SIZE)))
    try:
        columns, malformed, mixed = decode(frames, MAX_COLUMNS, part.as_text)
    except TooManyFeatures:
        raise too_many_columns(part.path) from None
    lines, bad = np.flatnonzero(~malformed) + 1, np.flatnonzero(malformed) + 1
    parsed = flatten(table_of(columns, len(lines)), part, options, lines)
    problem = "It is neither a tf.train.Example nor a SequenceExample."
    faults = (Fault(line, "not an Example", problem) for line in bad.tolist())
    return replace(parsed, count=len(frames), faults=in_order(faults, parsed.faults), cells=mixed)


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
    """Finds the compression from the first bytes, since TensorFlow's file names don't show it.

    A plain file may start like a compressed one, but then its first length has a valid checksum.
    """
    start, offsets = np.frombuffer(head[:FRAME_HEAD], np.uint8), np.empty(1, np.int64)
    if len(start) < FRAME_HEAD or find_frames(address(start), len(start), offsets)[1] >= 0:
        return None
    is_zlib = head[0] & 15 == 8 and int.from_bytes(head[:2]) % 31 == 0
    return "gzip" if head.startswith(_GZIP) else "zlib" if is_zlib else None


FORMAT = Format(
    each_part(parse), divide=divide, sparse=True, compression=_compression, unit="record"
)
