"""Plain text, one example per line: `text`, or with an aligned file `source` and `target`.

Where the column `source` is asked for, the lines are sources that have no target yet. Blank
ones are then kept, so that example n is of line n.

A line ends in LF or CRLF. A lone CR is part of the text, unless the file has no other line ends.
"""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from readers.faults import unequal_lines
from readers.formats import FilePart, Format, ParsedRows, each_part
from readers.options import ReadOptions
from readers.values.text import split_lines


def parse(part: FilePart, options: ReadOptions) -> ParsedRows:
    """Returns the lines as written, skipping a line that is blank in both aligned files."""
    lines = split_lines(part.text, FORMAT.breaks)
    columns = {"source" if "source" in options.columns.needed else "text": lines}
    if part.aligned:
        targets = split_lines(part.aligned.text, FORMAT.breaks)
        if len(targets) != len(lines):
            raise unequal_lines(part.path, len(lines), part.aligned.path, len(targets))
        columns = {"source": lines, "target": targets}
    filled = [pc.binary_length(side).to_numpy() > 0 for side in columns.values()]
    spaces = [np.asarray(pc.ascii_is_space(side)) for side in columns.values()]
    keep = (np.array(filled) & ~np.array(spaces)).any(axis=0)
    keep |= list(columns) == ["source"]
    table = pa.table(columns) if keep.all() else pa.table(columns).filter(keep)
    return ParsedRows(table, np.flatnonzero(keep) + 1, len(lines))


def _lacks_line_feeds(start: bytes) -> bool:
    return b"\n" not in start.rstrip()


def _with_line_feeds(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Replaces each CR with LF, if the first megabytes show that lines end in CR."""
    first = next(blocks, b"")
    ends_in_cr = b"\r" in first and _lacks_line_feeds(first)
    for block in chain([first], blocks):
        yield block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if ends_in_cr else block


FORMAT = Format(
    each_part(parse),
    text=True,
    breaks=b"\n",
    needs_recoding=_lacks_line_feeds,
    recode=_with_line_feeds,
)
