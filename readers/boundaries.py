"""Puts chunks in order, and scans again any that started inside a record."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

from readers.errors import BuildError
from readers.formats import format_named
from readers.options import ReadOptions
from readers.scanning import scan
from readers.schema.summary import ScannedChunk
from readers.scratch import Scratch


def align_boundaries(
    chunks: Iterable[ScannedChunk], options: ReadOptions, scratch: Scratch
) -> list[ScannedChunk]:
    """The chunks, numbered in input order, each starting where the one before it ends.

    Raises at the first fault that --on-error skip could not get past.
    """
    ordered = sorted(chunks, key=lambda one: (one.chunk.group.index, one.chunk.number))
    aligned: list[ScannedChunk] = []
    for _, of_group in groupby(ordered, lambda one: one.chunk.group.index):
        some = list(_align_group(of_group, options, scratch))
        # A large file is empty only if all its chunks are, and then its first chunk says so.
        is_empty = all(one.has_empty_files for one in some)
        for one in some:
            aligned.append(replace(one, index=len(aligned), has_empty_files=is_empty))
            is_empty = False
    return aligned


def _align_group(
    chunks: Iterable[ScannedChunk], options: ReadOptions, scratch: Scratch
) -> Iterator[ScannedChunk]:
    end, lines, has_rows = 0, 0, False
    for scanned in chunks:
        chunk = scanned.chunk
        is_text = format_named(chunk.group.format).text
        if is_text and len(chunk.ranges) == 1 and _is_misplaced(scanned, end):
            ranges = (replace(chunk.ranges[0], start=end),)
            scanned = scan(replace(chunk, ranges=ranges, exact_start=True), options, scratch)
        # Each chunk of a binary file gives the size of the whole file.
        size = scanned.size if is_text or chunk.number == 0 else 0
        scanned = replace(scanned, size=size, lines_before=lines, rows_before=has_rows)
        if scanned.is_fatal and not options.per_file:
            fault = scanned.summary(scratch).first_fatal
            assert fault
            raise BuildError(scanned.message(fault, per_file=False))
        yield scanned
        end, lines, has_rows = end + size, lines + scanned.lines, has_rows or scanned.has_rows


def _is_misplaced(scanned: ScannedChunk, end: int) -> bool:
    """Whether it read other bytes than it should have, given where the chunk before it ends."""
    if scanned.has_empty_files and not scanned.size:  # it found no record that starts in it
        return end < scanned.chunk.ranges[0].stop
    return scanned.start != end
