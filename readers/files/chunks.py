"""Splits file groups into chunks, each about as much as one worker should hold."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from readers.faults import unequal_lines
from readers.files.compression import compression_of, seekable
from readers.files.listing import FileGroup
from readers.formats import FilePart, FileRange, format_named
from readers.options import ReadOptions
from readers.scratch import Scratch
from readers.values.text import line_offsets
from tfrecord_io import storage
from tfrecord_io.storage import FileStatus

_SCAN = 4 << 20  # bytes of each aligned file in memory while their lines are counted


@dataclass(frozen=True)
class Chunk:
    """The unit of parallel work: a group of whole files, or one range of a large file.

    In text, a range's ends are rough: whoever reads it moves each to the next record. Its
    neighbour does the same, so that splitting a terabyte takes no reading at all.
    """

    group: FileGroup
    size: int  # roughly, in bytes
    number: int = 0  # among the chunks of a large file
    #: The large file, or its unpacked copy in scratch; then the same for its aligned file.
    sources: tuple[FileStatus, ...] = ()
    ranges: tuple[FileRange, ...] = ()  # one in each source; aligned ones have exact ends
    exact_start: bool = False  # the range is known to start where a record does


def split_into_chunks(group: FileGroup, options: ReadOptions, scratch: Scratch) -> Iterator[Chunk]:
    """Chunks that cover the group once, in order."""
    form = format_named(group.format)
    # A compressed file's weight is a guess. Unpacking tells, and is cheap for a single file.
    is_guess = len(group.paths) == 1 and compression_of(group.paths[0]) is not None
    is_small = group.weight <= options.chunk_size and not is_guess
    if is_small or options.per_file or not (form.text or form.divide):
        yield Chunk(group, group.weight)
        return
    encoding = options.dialect.encoding if form.text else None
    files = (group.status(0), *group.targets)
    sources = tuple(seekable(file, encoding, scratch) for file in files)
    splits: Iterator[tuple[FileRange, ...]]
    if group.targets:
        splits = _aligned_ranges(group, sources[0], sources[1], options.chunk_size)
    elif form.divide:
        whole = FilePart(group.paths[0], partial(storage.open, sources[0].path))
        splits = zip(form.divide(whole, options))
    else:
        splits = zip(_even_ranges(sources[0].size, options.chunk_size))
    number = -1
    for number, ranges in enumerate(splits):
        yield Chunk(group, sum(one.size for one in ranges), number, sources, ranges)
    if number < 0:  # the file is empty, which `scan` reports
        yield Chunk(group, group.weight)


def _even_ranges(total: int, size: int) -> Iterator[FileRange]:
    count = -(-total // size)
    for number in range(count):
        start, stop = total * number // count, total * (number + 1) // count
        yield FileRange(start, stop, stop - start)


def _aligned_ranges(
    group: FileGroup, source: FileStatus, target: FileStatus, size: int
) -> Iterator[tuple[FileRange, ...]]:
    """Pairs of byte ranges that hold the same lines of both files."""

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
    scans = [_line_ends(source), _line_ends(target)]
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


def _line_ends(source: FileStatus) -> Iterator[np.ndarray]:
    """The offsets at which the file's lines end, as a series of non-empty arrays."""
    with storage.open(source.path) as file:
        for start in range(0, source.size, _SCAN):
            file.seek(start)
            ends = line_offsets(file.read(_SCAN + 1))[1:]  # one more byte tells CRLF from CR
            if len(ends := ends[ends <= _SCAN]):
                yield ends + start
