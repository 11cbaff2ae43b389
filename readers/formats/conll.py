"""CoNLL: a row for each token, and a blank line between sentences.

A sentence is one record. Each column of the file becomes a list, with a string for each token.
"""

import io
import re
from collections import Counter
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from readers import arrays
from readers.errors import BuildError
from readers.faults import Fault, too_many_columns
from readers.formats import FilePart, Format, ParsedRows, each_part
from readers.options import MAX_COLUMNS, MAX_ROW_BYTES, Dialect, ReadOptions
from readers.values.text import line_offsets, matches, split_lines

_SAMPLE = 100  # rows that vote on the delimiter and the width, so that a bad one can't decide
_NEW_DOCUMENT = "-DOCSTART-"
_BLANK_LINE = re.compile(rb"(?>\r\n|\r|\n)[ \t]*[\r\n]")
#: Comments that are known by their wording, even where they have as many cells as a token's row.
_METADATA = r"^# [^\t=]+ =( |$)|^# (id|newdoc|newpar)\b"
#: What else may be a comment. A lone `#word` is not: it may be a hashtag that lost its tag.
_PROSE = r"^#(.*[ =]|[^\pL\pN]*$)"
#: CoNLL-U numbers its words. Rows such as 1-2 and 8.1 stand for a contraction and an ellipsis.
_CONLLU_WIDTH, _NOT_A_WORD = 10, r"^\d+[-.]\d+\t"


@dataclass(frozen=True)
class _ConllLayout:
    """How a file is written, as its first rows show."""

    delimiter: str  # a space stands for any run of spaces and tabs
    names: tuple[str, ...]
    start: int  # the bytes that --skip-rows and --header take
    is_conllu: bool


def parse(part: FilePart, options: ReadOptions) -> ParsedRows:
    layout = _read_layout(part, options.dialect)
    written, offsets = split_lines(part.text), line_offsets(part.text)
    lines = pc.ascii_rtrim_whitespace(written)
    is_break = np.asarray(pc.utf8_is_space(lines)) | (np.diff(arrays.bounds(lines)) == 0)
    is_break |= np.asarray(pc.starts_with(lines, _NEW_DOCUMENT))
    is_break |= offsets[:-1] + part.start < layout.start
    # A sentence that no break ends may go on in the next chunk, which then reads all of it.
    count = len(lines) if part.stop is None else int(np.flatnonzero(is_break).max(initial=-1)) + 1
    if (unread := len(part.text) - int(offsets[count])) > MAX_ROW_BYTES:
        raise BuildError(
            f"{part.path} has no blank line in {MAX_ROW_BYTES >> 20} MB, which is the limit for a "
            "sentence.\nPut a blank line between sentences, or give another --format."
        )
    rows = np.flatnonzero(~is_break[:count])
    lines, sentences = lines.take(rows), np.cumsum(is_break)[rows]  # [rows]
    cells = _cells(lines, layout.delimiter)
    widths, width = np.diff(arrays.bounds(cells)), len(layout.names)
    is_token = ~_comments(lines, sentences, widths == width, options.dialect.comment)
    if layout.is_conllu:
        is_token &= ~matches(lines, _NOT_A_WORD)

    bad = np.flatnonzero(is_token & (widths != width))
    spoilt, firsts = np.unique(sentences[bad], return_index=True)
    faults = []
    for sentence, row in zip(spoilt, bad[firsts], strict=True):
        own = rows[slice(*np.searchsorted(sentences, [sentence, sentence + 1]))]
        problem = _wrong_width(lines[row].as_py(), int(widths[row]), layout)
        text = "\n".join(written.take(own).to_pylist())
        faults.append(Fault(int(rows[row]) + 1, "wrong number of cells", problem, text))

    tokens = np.flatnonzero(is_token & ~np.isin(sentences, spoilt))
    bounds, first_cells = arrays.run_bounds(sentences[tokens]), arrays.bounds(cells)[tokens]
    columns = {
        name: arrays.lists(bounds, cells.values.take(first_cells + index))
        for index, name in enumerate(layout.names)
    }
    first_lines = rows[tokens[bounds[:-1]]] + 1
    return ParsedRows(pa.table(columns), first_lines, count, faults, positional=True, unread=unread)


def next_record(text: bytes, options: ReadOptions) -> int:
    """Returns where the first blank line in `text` ends, or 0 if it has none."""
    found = _BLANK_LINE.search(text)
    return found.end() if found else 0


def _cells(lines: pa.Array, delimiter: str) -> pa.Array:
    """Returns each line's trimmed cells. A run of delimiters counts as one."""
    if delimiter == " ":
        cut = pc.ascii_split_whitespace(lines)
    else:
        cut = pc.split_pattern(lines, delimiter)
    cells = cut.flatten()
    is_filled = np.diff(arrays.bounds(cells)) > 0
    cells = cells if is_filled.all() else cells.filter(is_filled)
    if delimiter != " ":  # a token may be a space
        cells = pc.if_else(pc.ascii_is_space(cells), cells, pc.ascii_trim_whitespace(cells))
    return arrays.lists(arrays.bounds_of(is_filled)[cut.offsets.to_numpy()], cells)


def _comments(
    lines: pa.Array, sentences: np.ndarray, fits: np.ndarray, prefix: str | None
) -> np.ndarray:
    """Returns a mask of the comment lines. With no `prefix`, they precede a sentence's tokens."""
    if prefix:
        return np.asarray(pc.starts_with(pc.ascii_ltrim_whitespace(lines), prefix))
    is_comment = np.array(pc.starts_with(lines, "#"))
    marked = lines.filter(is_comment)
    is_prose = matches(marked, _PROSE) & ~fits[is_comment]
    is_comment[is_comment] = matches(marked, _METADATA) | is_prose
    others_before, bounds = arrays.bounds_of(~is_comment), arrays.run_bounds(sentences)
    return others_before[1:] == np.repeat(others_before[bounds[:-1]], np.diff(bounds))


def _wrong_width(line: str, found: int, layout: _ConllLayout) -> str:
    between = {" ": "spaces", "\t": "tabs"}.get(layout.delimiter, f'"{layout.delimiter}"')
    remedy = "Give every token the same columns."
    if line.startswith("#"):
        remedy += " If it is a comment, give the comment prefix with --comment."
    return (
        f"it has {found} cell{'s' * (found != 1)}, but the file's tokens have {len(layout.names)}, "
        f"separated by {between}.\n{remedy}"
    )


def _read_layout(part: FilePart, dialect: Dialect) -> _ConllLayout:
    with io.TextIOWrapper(part.open(), "utf-8-sig", errors="surrogateescape", newline="") as file:
        lines = iter(partial(file.readline, MAX_ROW_BYTES), "")
        above = list(islice(lines, dialect.skip_rows + bool(dialect.header)))
        passed_over = (_NEW_DOCUMENT, dialect.comment or "#")
        rows = (line for line in lines if line.strip() and not line.startswith(passed_over))
        sample = list(islice(rows, _SAMPLE))
    tabbed = sum("\t" in line.strip() for line in sample)
    delimiter = dialect.separator or ("\t" if 2 * tabbed > len(sample) else " ")

    def cut(lines: list[str]) -> list[list[str]]:
        texts = [line.encode(errors="replace") for line in lines]
        trimmed = pc.ascii_rtrim_whitespace(pa.array(texts, pa.large_string()))
        return _cells(trimmed, delimiter).to_pylist()

    names = tuple(cut(above[-1:])[0]) if dialect.header and above else dialect.column_names
    votes = Counter(map(len, cut(sample)))
    width = max(votes, key=votes.__getitem__, default=len(names) or 2)
    if width > MAX_COLUMNS:
        raise too_many_columns(part.path)
    if names and len(set(names)) != width:
        source = "its header" if dialect.header else "--column-names"
        raise BuildError(
            f"{part.path} has {width} columns, but {source} has {len(set(names))} different "
            "names.\nName every column, and leave those that you don't need out with --drop."
        )
    return _ConllLayout(
        delimiter,
        names or tuple(f"c{index}" for index in range(width)),
        len("".join(above).encode(errors="surrogateescape")),
        is_conllu=width == _CONLLU_WIDTH and bool(sample) and bool(re.match(r"1[\t-]", sample[0])),
    )


FORMAT = Format(each_part(parse), text=True, next_record=next_record)
