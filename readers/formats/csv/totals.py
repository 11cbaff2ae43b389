"""Recognises the rows of totals that spreadsheets put below a table and between its groups."""

import re
from collections.abc import Sequence
from contextlib import suppress

_NUMBERS = r'[-+\d \t",;|.:/eE%$€£()]*'
_SUMS = (
    r"(?i:(?:grand |sub-?)?total[es]?|sum|summe|gesamt|totaal)|合計|合计|总计|Итого"
    r"|[A-Z]\w* Total|Total \w+"
)
_WORDS = rf"{_SUMS}|(?i:average|avg|mean)|All"
_ROW = r'(?:{0}[ \t",;|])?(?:{1})(?: ?\([^)\r\n]*\))?:?(?:[ \t",;|]{0})?'
#: A row whose only text is a word for a sum. Python and Arrow both understand these patterns.
SUM_ROW = _ROW.format(_NUMBERS, _SUMS)
#: The same with words that are often a class, and so count only at the end of a file.
LAST_ROW = _ROW.format(_NUMBERS, _WORDS)
UNNAMED_ROW = rf"[\t,;|]{_NUMBERS}"
_SUBTOTAL = re.compile(r"(?i)grand|sub|(^|[\t,;|])([\t,;|]|$)")  # or an empty cell
_FEWEST_TERMS = 3


def word_of(row: str) -> str:
    """Returns the word that may mark the row as totals, in lower case, or an empty string."""
    found = re.fullmatch(_ROW.format(_NUMBERS, f"({_WORDS})"), row.rstrip("\r\n"))
    return found[1].lower() if found else ""


def has_subtotals(text: str) -> bool:
    """Whether some line is plainly a sum, and not just a row about something called Total."""
    lines = (line for line in text.splitlines()[1:] if "total" in line.lower())
    return any(re.fullmatch(SUM_ROW, line) and _SUBTOTAL.search(line) for line in lines)


def adds_up(cells: Sequence[str], rows: Sequence[Sequence[str]], has_more: bool) -> bool:
    """Whether the cells are the sums of the rows' columns or, with more rows below, no less."""
    rows = [row for row in rows if row[0]]
    with suppress(ValueError):  # a cell is not a plain number, or the widths differ
        columns = zip(cells, *rows, strict=True)
        pairs = [(float(cell), sum(map(float, filter(None, c)))) for cell, *c in columns if cell]
        most = float("inf") if has_more else 1.001
        fits = [0.999 <= cell / total <= most for cell, total in pairs if total]
        return len(rows) >= _FEWEST_TERMS and any(fits) and all(fits)
    return False
