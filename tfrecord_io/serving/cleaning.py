"""Cleans served values in the same way that the build's readers cleaned the input's cells."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import tensorflow as tf

from tfrecord_io.cells.numbers import (
    BLANKS,
    MINUS_SIGNS,
    WIDE_FORMS,
    grouped_pattern,
    number_pattern,
)
from tfrecord_io.cells.objects import Notation

_OUTER_BLANKS = r"^[ \t]+|[ \t]+$"
_INTEGER = r"-?\d{1,19}"


@dataclass(frozen=True)
class Cleaning(Notation):
    """One raw feature's cleaning rules, from signature.json. Works eagerly and in a tf.function."""

    trims: bool = False  # blanks around a text are dropped
    untrimmed: Sequence[str] = ()  # but not around these, which are tokens with their blanks
    thousands: str = ""  # the characters that may stand between groups of digits
    na_values: Sequence[str] = ()
    missing_words: Sequence[str] = ()  # missing among numbers only; in lower case
    padding: Sequence[str] | None = None  # with --trim-padding, what it takes beside gaps
    #: The tokens that spell a number in their own way, such as 02136 or 1.0, by its plain form.
    numerals: Mapping[str, Sequence[str]] = field(default_factory=dict)
    rounded: Sequence[str] = ()  # the channels of a float64 input that were read as float32

    def apply(self, values: tf.Tensor, dtype: str) -> tuple[tf.Tensor, tf.Tensor]:
        """Converts text or numbers to `dtype`. Also returns a mask of the missing values."""
        is_text = dtype == "string" and not self.holds_numbers
        if values.dtype == tf.bool and is_text:
            values = tf.where(values, self.spelled(True), self.spelled(False))
        elif values.dtype == tf.bool:
            values = tf.cast(values, tf.int64)
        if is_text:
            is_given = values.dtype == tf.string
            return self._texts(values if is_given else self.as_written(_as_text(values)))
        wanted = "int64" if dtype == "string" else dtype
        if values.dtype == tf.string:
            numbers, gaps = self._parsed(values, wanted)
        else:
            numbers, gaps = values, tf.zeros_like(values, tf.bool)
        if numbers.dtype.is_floating:
            gaps |= tf.math.is_nan(numbers)
        gaps |= self._is_marked(numbers, self.na_values)
        if wanted == "int64" and numbers.dtype.is_floating:
            _check(gaps | (numbers % 1 == 0), numbers, "is not a whole number")
        numbers = tf.cast(numbers, wanted)
        return tf.strings.as_string(numbers) if dtype == "string" else numbers, gaps

    def as_written(self, numbers: tf.Tensor) -> tf.Tensor:
        """Replaces the plain text of each number by the token that has its value, if any does."""
        if not self.numerals:
            return numbers
        places, tokens = _places(numbers, list(self.numerals)), list(self.numerals.values())
        is_clear = tf.gather([len(each) == 1 for each in tokens] + [True], places)
        _check(is_clear, numbers, "was written in several ways in the input. Give it as text")
        found = tf.gather([each[0] for each in tokens] + [""], places)
        return tf.where(places < len(tokens), found, numbers)

    def erase(self, values: tf.Tensor, gaps: tf.Tensor) -> tf.Tensor:
        """Puts NaN or empty text in place of missing values. Raises for a missing integer."""
        if values.dtype == tf.int64:
            _check(~gaps, values, "stands for a missing value, and int64 has no NaN")
            return values
        blank = "" if values.dtype == tf.string else math.nan
        return tf.where(gaps, tf.constant(blank, values.dtype), values)

    def is_padding(self, values: tf.Tensor, gaps: tf.Tensor) -> tf.Tensor:
        return gaps | self._is_marked(values, self.padding or ())

    def _texts(self, texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        if self.trims:
            trimmed = tf.strings.regex_replace(texts, _OUTER_BLANKS, "")
            texts = tf.where(_is_among(texts, self.untrimmed), texts, trimmed)
        return texts, _is_among(texts, ["", *self.na_values])

    def _parsed(self, given: tf.Tensor, dtype: str) -> tuple[tf.Tensor, tf.Tensor]:
        texts = tf.strings.regex_replace(given, f"^[{BLANKS}]+|[{BLANKS}]+$", "")
        gaps = _is_among(texts, ["", *self.na_values])
        texts = tf.strings.lower(texts)
        gaps |= _is_among(texts, self.missing_words)
        texts = tf.where(gaps, "0", texts)
        texts = self._respelled(texts)
        _check(tf.strings.regex_full_match(texts, number_pattern(".")), given, "is not a number")
        floats = tf.strings.to_number(texts, tf.float64)
        if dtype != "int64":
            return floats, gaps
        _check(floats % 1 == 0, given, "is not a whole number")
        digits = tf.strings.regex_replace(texts, r"^\+|\.0*$", "")
        is_plain = tf.strings.regex_full_match(digits, _INTEGER)  # a float would round these
        plain = tf.strings.to_number(tf.where(is_plain, digits, "0"), tf.int64)
        return tf.where(is_plain, plain, tf.cast(floats, tf.int64)), gaps

    def _respelled(self, texts: tf.Tensor) -> tf.Tensor:
        """Rewrites numbers from the input's notation to TensorFlow's, and booleans as 1 and 0."""
        words = {f"[{MINUS_SIGNS}]": "-", "^true$": "1", "^false$": "0", **WIDE_FORMS}
        for word, number in words.items():
            texts = tf.strings.regex_replace(texts, word, number)
        if marks := self.thousands:
            is_grouped = tf.strings.regex_full_match(texts, grouped_pattern(self.decimal, marks))
            texts = tf.where(is_grouped, tf.strings.regex_replace(texts, f"[ {marks}]", ""), texts)
        return tf.strings.regex_replace(texts, rf"\{self.decimal}", ".")

    def _is_marked(self, values: tf.Tensor, markers: Sequence[str]) -> tf.Tensor:
        if values.dtype == tf.string:
            return _is_among(values, markers)
        found = tf.zeros_like(values, tf.bool)
        numbers = values if values.dtype.is_floating else tf.cast(values, tf.float64)
        for marker in markers:
            with suppress(ValueError):
                found |= numbers == float(marker.replace(self.decimal, "."))
        return found


def _as_text(numbers: tf.Tensor) -> tf.Tensor:
    """Converts integers to text. Floats must be whole or NaN, since pandas stores gaps as NaN."""
    if numbers.dtype.is_integer:
        return tf.strings.as_string(numbers)
    gaps = tf.math.is_nan(numbers)
    _check(gaps | (numbers % 1 == 0), numbers, "is neither text nor an integer")
    return tf.where(gaps, "", tf.strings.as_string(tf.cast(numbers, tf.int64)))


def _is_among(texts: tf.Tensor, choices: Sequence[str]) -> tf.Tensor:
    distinct = list(set(choices))
    return _places(texts, distinct) < len(distinct)


def _places(texts: tf.Tensor, distinct: Sequence[str]) -> tf.Tensor:
    """Returns each text's index in `distinct`, or the length of `distinct` if it is not there."""
    listed = tf.constant([each.encode(errors="surrogateescape") for each in distinct], tf.string)
    numbers = tf.unique(tf.concat([listed, tf.reshape(texts, [-1])], 0)).idx  # by first appearance
    return tf.reshape(tf.minimum(numbers[len(distinct) :], len(distinct)), tf.shape(texts))


def _check(is_good: tf.Tensor, values: tf.Tensor, fault: str) -> None:
    if tf.is_symbolic_tensor(is_good):
        tf.debugging.Assert(tf.reduce_all(is_good), [tf.boolean_mask(values, ~is_good), fault])
    elif len(bad := values.numpy()[~is_good.numpy()]):
        first = bad[0].decode(errors="replace") if values.dtype == tf.string else bad[0].item()
        raise ValueError(f"{first!r} {fault}.")
