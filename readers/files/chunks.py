"""Splits file groups into chunks, each about as much as one worker should hold."""

import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, zip_longest

import numpy as np

from readers.errors import BuildError
from readers.faults import unequal_lines
from readers.files.content import ContentReader
from readers.files.lines import line_ends, next_break
from readers.files.listing import FileGroup, group_slices
from readers.formats import FilePart, FileRange, format_named
from readers.options import MAX_ROW_BYTES, ReadOptions
from readers.scratch import Scratch
from tfrecord_io import storage
from tfrecord_io.storage import FileStatus


@dataclass(frozen=True)
class Chunk:
    """The unit of parallel work: a group of whole files, or one range of a large file.

    In a text file, a range's ends are approximate, and its reader moves each to the next record.
    The neighbouring chunk does the same, so splitting a file requires no reading.
    """

    group: FileGroup
    size: int  # roughly, in bytes
    number: int = 0  # among the chunks of a large file
    #: The large file, or its unpacked copy in scratch; then the same for its aligned file.
    sources: tuple[FileStatus, ...] = ()
    ranges: tuple[FileRange, ...] = ()  # one in each source; aligned ones have exact ends
    exact_start: bool = False  # the range is known to start where a record does


def split_into_chunks(group: FileGroup, options: ReadOptions, scratch: Scratch) -> Iterator[Chunk]:
    """Yields chunks that cover the group in order, sized by what its files decode to."""
    form = format_named(group.format)
    reader = ContentReader(form, options.dialect.encoding)
    files = list(zip_longest(group.each_status(), group.targets))
    sizes = storage.read_each(partial(_decoded_size, reader, options), files, group.paths[0])
    for some in group_slices(sizes, options.chunk_size):
        size = sum(sizes[some])
        if size <= options.chunk_size or options.per_file or not (form.text or form.divide):
            yield Chunk(group[some], size)
        else:
            yield from _split_file(group[some], reader, options, scratch)


def _decoded_size(
    reader: ContentReader, options: ReadOptions, files: tuple[FileStatus, FileStatus | None]
) -> int:
    """Returns a file's size in memory with its aligned file. Stops counting past a chunk."""
    limit, form, (status, target) = options.chunk_size, reader.form, files
    if (size := status.size + (target.size if target else 0)) > limit:
        return size
    size = reader.unpacked_size(status, limit)
    size += reader.unpacked_size(target, limit) if target else 0
    if form.compressed and form.divide and size <= limit:
        with suppress(BuildError):  # which `scan` reports
            whole = FilePart(status.path, partial(io.BytesIO, reader.read_whole(status)))
            for decoded in accumulate(one.size for one in form.divide(whole, options)):
                if (size := max(size, decoded)) > limit:
                    break
    return size


def _split_file(
    group: FileGroup, reader: ContentReader, options: ReadOptions, scratch: Scratch
) -> Iterator[Chunk]:
    sources = tuple(reader.seekable(file, scratch) for file in (group.status(0), *group.targets))
    splits: Iterator[tuple[FileRange, ...]]
    if group.targets:
        splits = _aligned_ranges(group, sources[0], sources[1], options.chunk_size)
    elif reader.form.divide:
        whole = FilePart(group.paths[0], partial(storage.open, sources[0].path))
        splits = zip(reader.form.divide(whole, options))
    else:
        if sources[0].size > MAX_ROW_BYTES:  # every chunk would read an endless first line
            with storage.open(sources[0].path) as file:
                next_break(file, 0, group.paths[0])
        splits = zip(_even_ranges(sources[0].size, options.chunk_size))
    number = -1
    for number, ranges in enumerate(splits):
        yield Chunk(group, sum(one.size for one in ranges), number, sources, ranges)
    if number < 0:  # the file is empty, which `scan` reports
        yield Chunk(group, 0)


def _even_ranges(total: int, size: int) -> Iterator[FileRange]:
    count = -(-total // size)
    for number in range(count):
        start, stop = total * number // count, total * (number + 1) // count
        yield FileRange(start, stop, stop - start)


def _aligned_ranges(
    group: FileGroup, source: FileStatus, target: FileStatus, size: int
) -> Iterator[tuple[FileRange, ...]]:
    """Yields pairs of byte ranges that hold the same lines of both files."""

    def up_to(stop: tuple[int, int]) -> tuple[FileRange, ...]:
        return tuple(FileRange(a, b, b - a) for a, b in zip(start, stop, strict=True))

    start = (0, 0)
    for ends in _paired_line_ends(group, source, target):  # [2, lines]
        totals = ends.sum(axis=0)
        while (line := np.searchsorted(totals, sum(start) + size)) < len(totals):
            yield up_to(stop := (int(ends[0, line]), int(ends[1, line])))
            start = stop
    if start != (source.size, target.size):
        yield up_to((source.size, target.size))


def _paired_line_ends(
    group: FileGroup, source: FileStatus, target: FileStatus
) -> Iterator[np.ndarray]:
    scans = [line_ends(source, group.paths[0]), line_ends(target, group.targets[0].path)]
    nothing = np.empty(0, np.int64)
    waiting, paired = [nothing, nothing], 0
    while True:
        waiting = [e if len(e) else next(s, nothing) for e, s in zip(waiting, scans, strict=True)]
        lines = min(map(len, waiting))
        if lines == 0:
            break
        yield np.stack([ends[:lines] for ends in waiting])
        waiting, paired = [ends[lines:] for ends in waiting], paired + lines
    counts = [paired + len(e) + sum(map(len, s)) for e, s in zip(waiting, scans, strict=True)]
    if counts[0] != counts[1]:
        raise unequal_lines(group.paths[0], counts[0], group.targets[0].path, counts[1])
