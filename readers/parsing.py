"""Fetches a chunk's files and has their format parse them. Both passes use it."""

import io
from dataclasses import replace
from functools import partial

import numpy as np

from readers.errors import BuildError
from readers.faults import first_of_each_file, in_order, unreadable_file
from readers.files.chunks import Chunk
from readers.files.content import InputChanged, check_unchanged
from readers.files.fetching import PartFetcher
from readers.files.listing import printable
from readers.formats import FilePart, ParsedChunk, format_named
from readers.options import ReadOptions
from tfrecord_io import storage


def parse_chunk(
    chunk: Chunk, as_text: frozenset[str], options: ReadOptions
) -> tuple[ParsedChunk, list[FilePart]]:
    """The chunk's rows and sorted faults, and the parts that they were parsed from."""
    paths, parse = chunk.group.paths, format_named(chunk.group.format).parse
    fetch = partial(_fetch, PartFetcher(chunk, as_text, options))
    fetched = list(storage.read_each(fetch, range(len(paths)), paths[0]))
    parts = [part for part in fetched if part.text or not (part.fault or _is_void(part))]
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


def _fetch(fetcher: PartFetcher, position: int) -> FilePart:
    try:
        return fetcher.fetch(position)
    except InputChanged:
        raise
    except BuildError as error:
        fault = unreadable_file(BuildError(printable(str(error))), position)
        return FilePart("", io.BytesIO, position=position, fault=fault)


def _is_void(part: FilePart) -> bool:
    """Whether it is a range that lies within another's record."""
    return 0 < part.byte_range[0] == part.byte_range[1] and not part.aligned
