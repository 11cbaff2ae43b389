"""Computes, for both loaders, each sequence's kept steps, their positions and their weights.

`arrays` is the library that does the arithmetic: NumPy, or TensorFlow's functions by NumPy's names.
Each loader only copies the values.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from tfrecord_io.loading.options import Padding, Side
from tfrecord_io.manifest import JoinedTexts

Shift = Literal["without_first", "without_last"] | None

#: The number of the step that `start_id` puts before a sequence's own.
START = -1


class KeptSteps(NamedTuple):
    """Sequence i gives `counts[i]` consecutive steps, from its step number `firsts[i]`.

    Under `keep_last`, its step `lasts[i]` replaces the last of those.
    """

    firsts: Any
    counts: Any
    lasts: Any | None


def kept_steps(lengths: Any, options: Padding, shift: Shift, arrays: Any = np) -> KeptSteps:
    """Returns the steps that are left after teacher forcing's shift and truncation.

    Both shifts of a sequence are truncated alike, so that each input stays beside its next step.
    """
    first = START if shift and options.start_id is not None else 0
    available = arrays.maximum(lengths - first - 1, 0) if shift else lengths
    limit = options.max_length
    counts = available if limit is None else arrays.minimum(available, int(limit))
    skipped = available - counts if options.truncating == "pre" else arrays.zeros_like(counts)
    moves_last = options.keep_last and options.truncating == "post" and shift != "without_last"
    firsts = skipped + (first + (shift == "without_first"))
    return KeptSteps(firsts, counts, lengths - 1 if moves_last else None)


def padded_width(longest: Any, options: Padding, arrays: Any = np) -> Any:
    """Returns the length of a batch's time axis, if its longest sequence keeps `longest` steps."""
    limit, multiple = options.max_length, options.pad_to_multiple_of
    if options.pad_to == "max_length":
        return limit
    if multiple is None:
        return longest
    width = longest + -longest % int(multiple)
    return width if limit is None else arrays.minimum(width, int(limit))


def step_mask(counts: Any, width: Any, side: Side, arrays: Any = np) -> Any:
    """Returns [batch, width] booleans that are true at the `counts[i]` real steps of row i."""
    steps = arrays.arange(width)
    return (steps[::-1] if side == "pre" else steps) < counts[:, None]


class SequenceLayout(ABC):
    """One sequence feature of one batch. A loader's subclass copies the values.

    Values, masks and weights are [batch, `width`, ...]. Under `pad_to=None`, `width` is None, and
    they are [all steps, ...] until `array` makes them ragged.
    """

    arrays: Any = np

    def __init__(self, lengths: Any, dtype: str, options: Padding, shift: Shift) -> None:
        self.dtype, self.options = dtype, options
        self.firsts, self.counts, self.lasts = kept_steps(lengths, options, shift, self.arrays)
        self.width: Any = None if options.pad_to is None else self._width()

    def array(self, form: str = "values", weights: Any = None) -> Any:
        """Returns the feature in the form that a `View` names. `weights` are the examples'."""
        if form == "length":
            return self.arrays.asarray(self.counts, "int64")
        if form == "step_weights":
            steps = self._weights(weights)
        else:
            steps = self._mask() if form == "mask" else self._values()
        return self._ragged(steps) if self.width is None else steps

    @abstractmethod
    def _values(self) -> Any:
        """Returns the kept steps in their places, with the pad value elsewhere."""

    @abstractmethod
    def _ragged(self, steps: Any) -> Any:
        """Divides the steps into rows of `counts`."""

    def _width(self) -> Any:
        longest = self.arrays.max(self.counts, initial=self.options.least_width)
        return padded_width(longest, self.options, self.arrays)

    def _margins(self) -> Any:
        """Returns how many steps of padding come before each sequence."""
        return self.width - self.counts if self.options.padding == "pre" else 0

    def _by_step(self, by_row: Any) -> Any:
        """Repeats each row's value for each of its steps."""
        return self.arrays.repeat(by_row, self.counts) if self.width is None else by_row[:, None]

    def _mask(self) -> Any:
        if self.width is None:
            return self.arrays.full([self.arrays.sum(self.counts)], True)
        return step_mask(self.counts, self.width, self.options.padding, self.arrays)

    def _weights(self, weights: Any) -> Any:
        """Returns each step's weight: its example's or 1, but 0 at padding and `ignore_value`."""
        counted = self._mask()
        if (given := self.options.ignore_value) is not None:
            steps, value = self._values(), self.options.typed("ignore_value", self.dtype)
            found = self.arrays.isnan(steps) if given != given else steps == value
            counted &= ~self.arrays.any(found, tuple(range(len(counted.shape), len(steps.shape))))
        if weights is None:
            return self.arrays.asarray(counted, "float32")
        return self.arrays.where(counted, self._by_step(weights), np.float32(0))


@dataclass(frozen=True)
class Truncation:
    """Shortens two joined texts, the longer one first, until an example has `limit` ids.

    As in the `tokenizers` library, the special tokens are kept. `before`, `between` and `after`
    count them. For a single text, give a second text that is empty.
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
                "tokens, which are never truncated. Give a larger max_length or pack."
            )

    @property
    def special(self) -> int:
        return self.before + self.between + self.after

    def apply(self, lengths: Any, second_starts: Any, arrays: Any = np) -> tuple[Any, Any, Any]:
        """Returns whether each id is kept, and each example's new length and second start."""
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
        return is_kept, kept, second_starts - first + first_kept
