"""Puts chunks in order, and scans again any that started inside a record."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

from readers.formats import format_named
from readers.options import ReadOptions
from readers.scanning import scan
from readers.schema.summary import ChunkSummary
from readers.scratch import Scratch


def align_boundaries(
    summaries: Iterable[ChunkSummary], options: ReadOptions, scratch: Scratch
) -> list[ChunkSummary]:
    """The summaries in input order, each starting where the one before it ends.

    Raises at the first fault that --on-error skip could not get past.
    """
    ordered = sorted(summaries, key=lambda one: (one.chunk.group.index, one.chunk.number))
    aligned: list[ChunkSummary] = []
    for _, of_group in groupby(ordered, lambda one: one.chunk.group.index):
        first, *rest = _align_group(of_group, options, scratch)
        # A large file is empty only if all its chunks are, and then its first chunk says so.
        is_empty = all(one.empty_files for one in rest)
        aligned.append(first if is_empty else replace(first, empty_files=()))
        aligned += [replace(one, empty_files=()) for one in rest]
    return aligned


def _align_group(
    summaries: Iterable[ChunkSummary], options: ReadOptions, scratch: Scratch
) -> Iterator[ChunkSummary]:
    end = lines = 0
    for summary in summaries:
        chunk = summary.chunk
        is_text = format_named(chunk.group.format).text
        if is_text and len(chunk.ranges) == 1 and summary.start != end:
            ranges = (replace(chunk.ranges[0], start=end),)
            summary = scan(replace(chunk, ranges=ranges, exact_start=True), options, scratch)
        # Each chunk of a binary file gives the size of the whole file.
        size = summary.size if is_text or chunk.number == 0 else 0
        summary = replace(summary, size=size, lines_before=lines)
        if summary.first_fatal and not options.per_file:
            raise summary.error(summary.first_fatal, per_file=False)
        yield summary
        end, lines = end + size, lines + summary.lines
