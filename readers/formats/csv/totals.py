"""Recognises the rows of totals that spreadsheets put below a table and between its groups."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile

_NUMBERS = r'(?:[-+\d \t",;|.:/eE%$€£()?]|(?i:#?n/?a|nan|null|none|<na>))*'
_PLAIN = r"(?i:grand |sub-?)(?i:totals?)"
_SUMS = rf"{_PLAIN}|(?i:total[es]?|sum|summe|gesamt|totaal)|合計|合计|总计|Итого|[A-Z]\w* Total"
_MEANS = ("average", "avg", "mean")
_WORDS = rf"{_SUMS}|(?i:{'|'.join(_MEANS)})|All"
_ROW = r'(?:{0}[ \t",;|])?(?:{1})(?: ?\([^)\r\n]*\))?:?(?:[ \t",;|]{0})?'
#: Rows whose only text is a word for totals. Python and Arrow both understand these patterns.
PLAIN_ROW = _ROW.format(_NUMBERS, _PLAIN)  # anywhere
GROUP_ROW = _ROW.format(_NUMBERS, rf"{_SUMS}|Total \w+")  # in a file that shows sums
LAST_ROW = _ROW.format(_NUMBERS, _WORDS)  # at the end of a file
UNNAMED_ROW = rf"[\t,;|]{_NUMBERS}"
NOTE = r'(?:"[^"\r\n]*"|[^-\d"\t,;|\r\n][^"\t,;|\r\n]*)[ \t,;|]*'  # text in the first cell alone
HINT = re.compile(rf"(?:{_WORDS})\b|[\r\n][\t,;|]")  # a text without it has no totals
_NAMED = re.compile(_ROW.format(_NUMBERS, rf"({_WORDS}|Total \w+)"))
_Rows = Sequence[Sequence[str]]


def word_of(row: str) -> str:
    """Returns the word that may mark the row as totals, in lower case, or an empty string."""
    return found[1].lower() if (found := _NAMED.fullmatch(row.rstrip("\r\n"))) else ""


def words_in(rows: _Rows) -> tuple[frozenset[str], bool]:
    """Returns the words like "Total" that are data here, and whether any row really is a sum.

    A word is data, such as a class, if most of its rows are not the sums of those above them.
    """
    words, votes = [word_of(",".join(row)) for row in rows], Counter[str]()
    terms: list[Sequence[str]] = []
    last = max((at for at, row in enumerate(rows) if any(row[1:]) and not words[at]), default=0)
    starts: dict[str, int] = {}  # of the terms since each word, and under "", since any word
    for at, (row, word) in enumerate(zip(rows, words, strict=True)):
        groups = (terms[starts.get(since, 0) :] for since in ("", word) if word not in _MEANS)
        if word and (re.fullmatch(_PLAIN, word) or any(_adds_up(row, one) for one in groups)):
            votes[word] += 1
        else:
            votes[word] -= bool(word) and at < last
            terms.append(row)
        starts |= dict.fromkeys(("", word) if word else (), len(terms))
    return frozenset(-votes), bool(+votes)


def count_last(backwards: list[str], delimiter: str, sample: _Rows, data: frozenset[str]) -> int:
    """Returns how many of a file's last rows are totals, or notes below totals."""
    ending = list(takewhile(re.compile(rf"(?:{LAST_ROW}|{NOTE})\s*").fullmatch, backwards))
    words = [word_of(row) if re.fullmatch(rf"{LAST_ROW}\s*", row) else "" for row in ending]
    data |= {word for word in words if words.count(word) > 1 + ("total" in word)}  # a sorted class
    found = [at for at, word in enumerate(words, 1) if word and word not in data]
    cells, named = backwards[0].rstrip("\r\n").split(delimiter), [row for row in sample if row[0]]
    return max(found, default=int(not cells[0] and len(named) > 2 and _adds_up(cells, named)))


def _adds_up(cells: Sequence[str], rows: _Rows) -> bool:
    """Whether at least half of the cells are their columns' sums, or all cells for one row."""
    fits = []
    for column in zip(cells, *rows, strict=False):
        with suppress(ValueError, ZeroDivisionError):
            total, *terms = (re.sub(r"[^-\d.]", "", cell) for cell in column)
            fits.append(abs(float(total) / sum(map(float, filter(None, terms))) - 1) < 0.001)
    return any(fits) and sum(fits) * min(len(rows), 2) >= len(fits)
