"""Truncates token ids as the `tokenizers` library does, which keeps the special tokens.

Both loaders use this arithmetic. `arrays` is the library that computes it: NumPy, or TensorFlow.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tfrecord_io.loading.options import Side
from tfrecord_io.manifest import JoinedTexts


class Truncated(NamedTuple):
    """What truncating leaves of a batch of examples."""

    is_kept: Any  # for each id of the examples, end to end
    lengths: Any
    second_starts: Any


@dataclass(frozen=True)
class Truncation:
    """Shortens two joined texts, the longer one first, until an example has `limit` ids.

    `before`, `between` and `after` count the special tokens around the texts. For a single text,
    give a second text that is empty.
    """

    limit: int
    side: Side
    before: int
    between: int
    after: int

    @classmethod
    def of(cls, texts: JoinedTexts, limit: int, side: Side) -> "Truncation":
        """Returns the truncation of ids that have the layout `texts`."""
        return cls(limit, side, len(texts.before), len(texts.between), len(texts.after))

    def __post_init__(self) -> None:
        if self.limit < self.special:
            raise ValueError(
                f"A length of {self.limit} can't hold the tokenizer's {self.special} special "
                "tokens, which truncating keeps. Give a larger max_length or pack."
            )

    @property
    def special(self) -> int:
        return self.before + self.between + self.after

    def apply(self, lengths: Any, second_starts: Any, arrays: Any = np) -> Truncated:
        first = second_starts - self.before - self.between
        second = lengths - second_starts - self.after
        room = self.limit - self.special
        # Each text may take half of the room, and whatever the other leaves. The odd token of
        # the room goes to the longer text, or to the second if they are equally long.
        half = (room + arrays.minimum(arrays.maximum(first - second, 0), 1)) // 2
        first_kept = arrays.minimum(first, arrays.maximum(half, room - second))
        second_kept = arrays.minimum(second, room - first_kept)

        starts = arrays.cumsum(lengths) - lengths
        places = arrays.cumsum(arrays.repeat(arrays.ones_like(lengths), lengths)) - 1

        def is_outside_cut(text_start: Any, size: Any, kept: Any) -> Any:
            cut = starts + text_start + (kept if self.side == "post" else 0)
            from_cut = places - arrays.repeat(cut, lengths)
            return (from_cut < 0) | (from_cut >= arrays.repeat(size - kept, lengths))

        is_kept = is_outside_cut(self.before, first, first_kept)
        is_kept &= is_outside_cut(second_starts, second, second_kept)
        kept = first_kept + second_kept + self.special
        return Truncated(is_kept, kept, second_starts - first + first_kept)
