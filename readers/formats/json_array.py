"""Rewrites a JSON array of objects as JSON Lines, a block at a time.

An item keeps the number of the line that it starts on. Items that share a line get one each.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator

import numpy as np

from readers.values.text import CR, LF, byte_set, find_escapes

_START = re.compile(rb"\s*\[\s*[{\]]")
_QUOTE, _BACKSLASH, _COMMA, _SPACE = b'"\\, '
_BLANK = byte_set(b" \t\r\n")
#: What each byte adds to the depth of nesting.
STEP = byte_set(b"[{").astype(np.int8) - byte_set(b"]}")
_SEVERAL = (
    "there is more data after its first JSON array, so it is unclear whether an example is an "
    "array or an item.\nTo make an example of each array, such as a conversation, give the arrays "
    "a key: jq -c '{messages: .}' FILE. To make an example of each item: jq -c '.[]' FILE."
)


def is_array(start: bytes) -> bool:
    return _START.match(start.removeprefix(BOM_UTF8)) is not None


def as_lines(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Yields the array's items, one per line. Raises ValueError unless it is one whole array."""
    splitter, held = _ItemSplitter(), b""
    for number, block in enumerate(blocks):
        block = held + (block if number else block.removeprefix(BOM_UTF8))
        whole = block.rstrip(b"\\")  # an escape stays with what it escapes
        held = block[len(whole) :]
        if whole:
            yield splitter.lines(whole)
    if splitter.depth or splitter.in_string or held:
        raise ValueError(
            "its JSON array is never closed.\nIf the file was truncated, copy it again. Otherwise "
            "look for a quote or bracket that is missing."
        )


class _ItemSplitter:
    """Splits an array into items, keeping the parser's state from one block to the next."""

    def __init__(self) -> None:
        self.depth, self.in_string, self._is_closed = 0, False, False
        self._expects_item = False  # the last thing read was the array's bracket or a comma
        self._breaks = 0  # line breaks since the last item started
        self._fewest_breaks = 0  # before an item: none before the first

    def lines(self, block: bytes) -> bytes:
        data = np.frombuffer(block, np.uint8).copy()
        is_quote = data == _QUOTE
        at, escapes = find_escapes(data, _BACKSLASH)
        is_quote[at[escapes] + 1] = False
        outside = np.logical_xor.accumulate(is_quote) == self.in_string
        self.in_string = not outside[-1]

        at = np.flatnonzero((outside & ~_BLANK[data]) | is_quote)  # [tokens]
        tokens = data[at]
        steps = STEP[tokens]
        depths = np.cumsum(steps, dtype=np.int32) + self.depth
        closed = np.append(self._is_closed, depths == 0)  # before each token, and after the last
        if closed[:-1].any():
            raise ValueError(_SEVERAL)
        self._is_closed = closed[-1]
        opens = (depths == 1) & ((tokens == _COMMA) | (steps == 1))
        frames = opens | ((depths == 0) & (steps == -1))  # the array's own punctuation
        expects = np.append(self._expects_item, opens)
        items = at[expects[:-1] & ~frames]
        self.depth, self._expects_item = int(depths[-1]) if len(at) else self.depth, expects[-1]

        breaks = np.flatnonzero(data == LF)
        counts = np.diff([-self._breaks, *np.searchsorted(breaks, items).tolist(), len(breaks)])
        self._breaks, fewest = int(counts[-1]), np.ones(len(items), int)
        if len(items):
            fewest[0], self._fewest_breaks = self._fewest_breaks, 1
        data[at[frames]] = _SPACE
        is_break = (data == LF) | (data == CR)
        data[is_break] = np.where(outside[is_break], _SPACE, 1)  # JSON forbids it in a string
        return np.insert(data, np.repeat(items, np.maximum(counts[:-1], fewest)), LF).tobytes()
