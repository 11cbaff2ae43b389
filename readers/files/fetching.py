"""Fetches and parses the bytes of a chunk's files, for both passes."""

import io
import re
from codecs import BOM_UTF8
from dataclasses import replace
from functools import partial
from typing import BinaryIO

import numpy as np

from readers.errors import BuildError
from readers.faults import Fault, first_of_each_file, in_order, row_too_long, unreadable_file
from readers.files.chunks import Chunk
from readers.files.content import ContentReader, InputChanged, check_unchanged, open_input
from readers.files.lines import next_break, row_start
from readers.files.listing import printable
from readers.formats import FilePart, ParsedChunk, format_named
from readers.options import MAX_ROW_BYTES, ReadOptions
from readers.values.text import first_invalid_byte, line_offsets
from tfrecord_io import storage
from tfrecord_io.storage import FileStatus

_WINDOW = 1 << 15  # text after a cut: enough rows to tell whether the cut is inside quotes
_NUL_IN_FIRST_LINE = re.compile(rb"[^\r\n\0]{0,256}+\0")
#: How files that are not text start, to say what one is.
_NOT_TEXT = {
    rb"PK\x03\x04.{26}(xl/|docProps/|_rels/|\[Content_Types]|mimetype)|\xd0\xcf\x11\xe0": (
        "this is a workbook or another office document.\nSave each sheet as CSV."
    ),
    rb"PK\x03\x04": "this is a zip archive, as .zip and .npz files are.\nUnzip it.",
    rb"PAR1": "this is a Parquet file.\nUse --format parquet.",
    rb"\x93NUMPY": "this is a NumPy array.\nUse --format npy.",
    rb"ARROW1": "this is an Arrow or Feather file.\nConvert it to Parquet.",
    rb"Obj\x01": "this is an Avro file.\nConvert it to Parquet.",
    rb"\x89HDF|MATLAB \d": "this is an HDF5 or MATLAB file.\nConvert it to Parquet or .npy.",
    rb"SQLite format": "this is an SQLite database.\nExport a table as CSV.",
    rb"\x80[\x02-\x05]": "this is a pickle, which is never loaded.\nSave it as Parquet or .npy.",
    rb"\x1f\x8b\x08": "this is compressed with gzip.\nAdd .gz to its name.",
}


class PartFetcher:
    """Fetches the files of one chunk."""

    def __init__(self, chunk: Chunk, as_text: frozenset[str], options: ReadOptions) -> None:
        self._chunk, self._group, self._options = chunk, chunk.group, options
        self._statuses = chunk.group.each_status()
        self._form = format_named(chunk.group.format)
        self._reader = ContentReader(self._form, options.dialect.encoding)
        open_first = partial(self._reader.open_start, chunk.group.first)
        second = chunk.group.second and partial(self._reader.open_start, chunk.group.second)
        self._part = partial(FilePart, as_text=as_text, open_first=open_first, open_second=second)

    def fetch(self, position: int) -> FilePart:
        """Returns the chunk's part of the file at this position in its group."""
        status = self._statuses[position]
        part = self._range(status, 0) if self._chunk.ranges else self._whole(status)
        part.position, part.path = position, self._group.paths[position]
        if self._group.targets:
            status = self._group.targets[position]
            part.aligned = self._range(status, 1) if self._chunk.ranges else self._whole(status)
            for side in (part, part.aligned):
                if side.fault:
                    raise BuildError(f"{side.path}: {side.fault.problem}")
        return part

    def _whole(self, status: FileStatus) -> FilePart:
        data = self._reader.read_whole(status)
        text = data.removeprefix(BOM_UTF8) if self._form.text else b""
        opener = partial(io.BytesIO, data)
        part = self._part(printable(status.path), opener, text, byte_range=(0, len(data)))
        return _checked(part, self._form.breaks)

    def _range(self, status: FileStatus, side: int) -> FilePart:
        path, source = printable(status.path), self._chunk.sources[side]
        start, stop = self._chunk.ranges[side].start, self._chunk.ranges[side].stop
        opener = partial(storage.open, source.path)
        check_unchanged(status)
        if not self._form.text:
            return self._part(path, opener, b"", start, stop, byte_range=(0, source.size))
        with open_input(source) if source == status else opener() as file:
            mark = len(BOM_UTF8) * (file.read(3) == BOM_UTF8)
            if not self._group.targets:
                start, stop = self._at_records(file, start, stop)
            file.seek(begin := max(start, mark))
            text = file.read(max(stop - begin, 0))
        end = None if stop == source.size else stop - mark
        part = self._part(path, opener, text, begin - mark, end, byte_range=(start, stop))
        return _checked(part, self._form.breaks)

    def _at_records(self, file: BinaryIO, start: int, stop: int) -> tuple[int, int]:
        """Moves both ends of a range to the next record. A range inside a line becomes empty."""
        if start and not self._chunk.exact_start:
            if next_break(file, start - 1, self._group.paths[0], stop - 1) == stop - 1:
                return start, start
            start = self._record_start(file, start)
        return start, start if start >= stop else self._record_start(file, stop)

    def _record_start(self, file: BinaryIO, near: int) -> int:
        """Returns where the first record at or after `near` seems to start."""
        path, breaks = self._group.paths[0], self._form.breaks
        start = row_start(file, near, path, breaks)
        if self._form.next_record:
            file.seek(start)
            if further := self._form.next_record(file.read(_WINDOW), self._options):
                return row_start(file, start + further, path, breaks)
        return start


def parse_chunk(
    chunk: Chunk, as_text: frozenset[str], options: ReadOptions
) -> tuple[ParsedChunk, list[FilePart]]:
    """Returns the chunk's rows and sorted faults, and the parts that they were parsed from."""
    paths, parse = chunk.group.paths, format_named(chunk.group.format).parse
    fetch = partial(_fetch, PartFetcher(chunk, as_text, options))
    fetched = list(storage.read_each(fetch, range(len(paths)), paths[0]))
    parts = [part for part in fetched if part.text or not (part.fault or _is_within_record(part))]
    parsed = parse(parts, options)
    if chunk.ranges:  # a binary format has read the file only now
        check_unchanged(chunk.group.status(0))
    unfetched = (replace(part.fault, position=part.position) for part in fetched if part.fault)
    parsed.faults = in_order(unfetched, parsed.faults)
    if options.per_file and parsed.faults:
        # A bad file has one fault and no rows, and leaves no trace in its neighbours' types.
        faults = first_of_each_file(parsed.faults)
        bad = {fault.position for fault in faults}
        if any(np.isin(batch.positions, list(bad)).any() for batch in parsed.batches):
            parsed = parse([part for part in parts if part.position not in bad], options)
        parsed.faults = faults
        parsed.warnings = [warning for warning in parsed.warnings if warning.position not in bad]
    return parsed, fetched


def _is_within_record(part: FilePart) -> bool:
    """Whether the part is a range in which no record starts."""
    return 0 < part.byte_range[0] == part.byte_range[1] and not part.aligned


def _fetch(fetcher: PartFetcher, position: int) -> FilePart:
    try:
        return fetcher.fetch(position)
    except InputChanged:
        raise
    except BuildError as error:
        fault = unreadable_file(BuildError(printable(str(error))), position)
        return FilePart("", io.BytesIO, position=position, fault=fault)


def _checked(part: FilePart, breaks: bytes) -> FilePart:
    """Truncates the part at its first line that is not UTF-8, and records a fault."""
    text = part.text
    if len(text) > MAX_ROW_BYTES and np.diff(line_offsets(text, breaks)).max() > MAX_ROW_BYTES:
        raise row_too_long(part.path)
    invalid = None if text.isascii() else first_invalid_byte(text)
    if part.start == 0 and b"\0" in text[:256] and _NUL_IN_FIRST_LINE.match(text):  # as in UTF-16
        invalid = 0
    if invalid is None:
        return part
    offsets = line_offsets(text, breaks)
    line = int(np.searchsorted(offsets, invalid, "right"))
    problem = (
        "this is not UTF-8 text.\nName the file's encoding with --encoding, such as cp1252, "
        "latin-1 or utf-16-le. If it is a spreadsheet, save it as CSV; if it is in another format, "
        "name that with --format."
    )
    if part.start == 0:
        known = (what for start, what in _NOT_TEXT.items() if re.match(start, text[:2048], re.S))
        if what := next(known, None):
            return replace(part, text=b"", stop=0, fault=Fault(None, "not text", what, fatal=True))
    valid = text[: offsets[line - 1]]
    fault = Fault(line, "not UTF-8", problem, fatal=True)
    return replace(part, text=valid, stop=part.start + len(valid), fault=fault)
