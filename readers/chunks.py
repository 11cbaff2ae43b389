"""Cuts runs into chunks, each about as much as one worker should hold."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from readers.errors import BuildError
from readers.formats import Part, format_named
from readers.listing import FileGroup
from readers.options import ReadOptions
from readers.scratch import Scratch
from readers.text import line_offsets
from readers.unpacking import compression_of, spool
from tfrecord_io import storage
from tfrecord_io.storage import FileStatus

_SCAN = 4 << 20  # bytes of each aligned file in memory while their lines are counted


@dataclass(frozen=True)
class Span:
    """A stretch of a large file.

    In text, `start` and `stop` are rough: whoever reads it moves each to the next record. Its
    neighbour does the same, so that cutting a terabyte takes no reading at all.
    """

    source: FileStatus  # the file, or its unpacked copy in scratch
    start: int
    stop: int
    exact: bool = False  # `start` is known to be where a record starts
    aligned: "Span | None" = None  # the same lines of the target file; both then have exact ends


@dataclass(frozen=True)
class Chunk:
    """A run of whole files, or one span of a large file."""

    run: FileGroup
    size: int  # roughly, in bytes
    span: Span | None = None
    number: int = 0  # its place among the chunks of a large file


def split_into_chunks(run: FileGroup, options: ReadOptions, scratch: Scratch) -> Iterator[Chunk]:
    """Chunks that cover the run once, in order."""
    form = format_named(run.format)
    # A packed file's weight is a guess. Unpacking tells, and is cheap for a single file.
    is_guess = len(run.paths) == 1 and compression_of(run.paths[0]) is not None
    is_small = run.weight <= options.chunk_size and not is_guess
    if is_small or options.per_file or not (form.text or form.divide):
        yield Chunk(run, run.weight)
        return
    source = spool(run.status(0), options.dialect.encoding if form.text else None, scratch)
    if run.targets:
        target = spool(run.targets[0], options.dialect.encoding, scratch)
        spans = _aligned_spans(run, source, target, options.chunk_size)
    elif form.divide:
        stretches = form.divide(Part(run.paths[0], partial(storage.open, source.path)), options)
        spans = ((Span(source, part.start, part.stop), part.size) for part in stretches)
    else:
        spans = _even_spans(source, options.chunk_size)
    number = -1
    for number, (span, size) in enumerate(spans):
        yield Chunk(run, size, span, number)
    if number < 0:  # it holds nothing, which is for the survey to say
        yield Chunk(run, run.weight)


def unequal_lines(source: str, source_lines: int, target: str, target_lines: int) -> BuildError:
    return BuildError(
        f"{source} has {source_lines} lines, but {target} has {target_lines}.\n"
        "Aligned files need one target line for each source line."
    )


def _even_spans(source: FileStatus, size: int) -> Iterator[tuple[Span, int]]:
    pieces = -(-source.size // size)
    for piece in range(pieces):
        start, stop = source.size * piece // pieces, source.size * (piece + 1) // pieces
        yield Span(source, start, stop), stop - start


def _aligned_spans(
    run: FileGroup, source: FileStatus, target: FileStatus, size: int
) -> Iterator[tuple[Span, int]]:
    """Stretches of both files that hold the same lines."""
    start = (0, 0)
    for ends in _paired_line_ends(run, source, target):  # [2, lines]
        totals = ends.sum(axis=0)
        while (line := np.searchsorted(totals, sum(start) + size)) < len(totals):
            stop = (int(ends[0, line]), int(ends[1, line]))
            yield _pair(source, target, start, stop)
            start = stop
    if start != (source.size, target.size):
        yield _pair(source, target, start, (source.size, target.size))


def _pair(
    source: FileStatus,
    target: FileStatus,
    start: tuple[int, int],
    stop: tuple[int, int],
) -> tuple[Span, int]:
    targets = Span(target, start[1], stop[1], exact=True)
    return Span(source, start[0], stop[0], True, targets), sum(stop) - sum(start)


def _paired_line_ends(
    run: FileGroup, source: FileStatus, target: FileStatus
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
        raise unequal_lines(run.paths[0], counts[0], run.targets[0].path, counts[1])


def _line_ends(source: FileStatus) -> Iterator[np.ndarray]:
    """Where the file's lines end, some at a time, and never none."""
    with storage.open(source.path) as file:
        for start in range(0, source.size, _SCAN):
            file.seek(start)
            ends = line_offsets(file.read(_SCAN + 1))[1:]  # one more byte tells CRLF from CR
            if len(ends := ends[ends <= _SCAN]):
                yield ends + start
