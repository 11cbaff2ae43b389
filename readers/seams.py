"""Puts surveys in order, and mends the seams where a cut fell inside a record."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from readers import faults
from readers.errors import BuildError
from readers.formats import Fault, format_named
from readers.listing import FileGroup, InputFile
from readers.options import ReadOptions
from readers.scratch import Scratch
from readers.surveys import ChunkSummary, scan


@dataclass(frozen=True)
class Placed:
    """A survey that is known to start where a record does."""

    survey: ChunkSummary
    above: int  # lines of its file before it
    size: int  # bytes of the input that no other survey counts
    empty: tuple[int, ...]  # the places of files that have no rows at all

    @property
    def run(self) -> FileGroup:
        return self.survey.chunk.run

    def file(self, place: int) -> InputFile:
        return self.run.file(place)

    def located(self, entry: tuple[int, Fault]) -> tuple[InputFile, Fault]:
        return self.file(entry[0]), faults.moved(entry[1], self.above)


def mend(surveys: Iterable[ChunkSummary], options: ReadOptions, scratch: Scratch) -> list[Placed]:
    """Raises at the first fault that --on-error skip could not get past."""
    in_order = sorted(surveys, key=lambda one: (one.chunk.run.index, one.chunk.number))
    placed: list[Placed] = []
    for _, together in groupby(in_order, lambda one: one.chunk.run.index):
        run = list(_follow(together, options, scratch))
        if all(one.survey.silent for one in run):
            run[0] = replace(run[0], empty=run[0].survey.silent)
        placed += run
    return placed


def _follow(
    surveys: Iterable[ChunkSummary], options: ReadOptions, scratch: Scratch
) -> Iterator[Placed]:
    """The chunks of one file, or one chunk of whole files."""
    end = above = 0
    for found in surveys:
        chunk = found.chunk
        is_text = format_named(chunk.run.format).text
        if is_text and chunk.span and not chunk.span.aligned and found.start != end:
            span = replace(chunk.span, start=end, exact=True)
            found = scan(replace(chunk, span=span), options, scratch)
        size = found.size - found.unread if is_text or found.chunk.number == 0 else 0
        placed = Placed(found, above, size, ())
        if found.first_fatal and not options.per_file:
            raise BuildError(faults.message(*placed.located(found.first_fatal), per_file=False))
        yield placed
        end, above = end + size, above + found.lines
