"""Takes the stored features apart into variables, each of which is like a column of the input."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tfrecord_io.profile.encodings import Encoding, channel_count
from tfrecord_io.profile.sample import Sample
from tfrecord_io.schema import Feature

MISSING = -1  # the code of a missing text or category
_INPUT_ROLES = ("feature", "source")
_UNKNOWN_TOKENS = ("<unk>", "[UNK]")
_NO_CATEGORY = "<unknown or missing>"  # of a one-hot column, whose channels are then all 0
_MOST_UNNAMED = 64  # more channels than this, with no names, are pixels or the like: one variable
#: Bytes of a text that may be a name or an id: in ASCII, and in a script that may have no spaces.
_LONGEST_NAME = {True: 128, False: 24}


@dataclass(frozen=True)
class Variable:
    """A feature, one of its channels, or the channels of a one-hot column, in all the splits."""

    name: str
    feature: str
    spec: Feature
    values: np.ndarray  # flat: numbers in the input's units, or indices into `categories`
    bounds: np.ndarray  # where each example's values start, and the last one's end
    is_alone: bool  # it is all of the model's input
    categories: Sequence[str | bytes] | None = None
    unknown: int | None = None  # the category that stands for those that training lacks
    stored: np.ndarray | None = None  # the numbers as they are stored, if they were scaled

    @property
    def is_input(self) -> bool:
        return self.spec.role in _INPUT_ROLES

    @cached_property
    def is_single(self) -> bool:
        """Whether an example has one value of it."""
        return not self.spec.is_sequence and len(self.values) == len(self.bounds) - 1

    @cached_property
    def is_prose(self) -> bool:
        """Whether it holds texts to read, as opposed to names and codes."""
        if self.spec.dtype != "string" or not self.categories:
            return False
        some = self.categories[:: len(self.categories) // 100 + 1]
        long = sum(len(t) > _LONGEST_NAME[t.isascii()] or len(t.split()) > 3 for t in some)
        return self.is_alone or self.spec.role in ("source", "target") or 2 * long > len(some)

    def span(self, rows: slice) -> slice:
        """Returns where the values of these examples are."""
        return slice(self.bounds[rows.start], self.bounds[rows.stop])

    def of(self, rows: slice) -> np.ndarray:
        return self.values[self.span(rows)]

    def known(self, values: np.ndarray) -> np.ndarray:
        """Returns those of its values that are neither missing nor unknown."""
        if self.categories is None:
            return values[values == values]
        return values[(values != MISSING) & (values != self.unknown)]

    def text(self, code: int) -> str:
        """Returns a category as text. Bytes that aren't text are given by their size."""
        found = self.categories[code] if self.categories and code != MISSING else ""
        try:
            return found if isinstance(found, str) else found.decode()
        except UnicodeDecodeError:
            return f"<{len(found):,} bytes>"


def variables(
    sample: Sample, name: str, encodings: list[Encoding] | None, vocabulary: Sequence[str] | None
) -> Iterator[Variable]:
    """Yields the variables of one feature. `vocabulary` names its values, if they are ids."""
    spec, values = sample.manifest.features[name], sample.values[name]
    inputs = [n for n, each in sample.manifest.features.items() if each.role in _INPUT_ROLES]
    is_alone = inputs == [name] and len(spec.channels) < 2
    whole = Variable(name, name, spec, values.ravel(), sample.bounds[name] * spec.width, is_alone)
    if vocabulary is not None and spec.dtype == "int64":
        unknown = next((vocabulary.index(t) for t in _UNKNOWN_TOKENS if t in vocabulary), None)
        ids = np.where(
            (whole.values >= 0) & (whole.values < len(vocabulary)), whole.values, MISSING
        )
        yield replace(whole, values=ids, categories=vocabulary, unknown=unknown)
        return
    width = channel_count(spec)
    matrix = whole.values.reshape(-1, width)
    encodings = encodings or [Encoding()] * width
    if len(spec.channels) == width:
        names = list(spec.channels)
    elif 1 < width <= _MOST_UNNAMED and spec.dtype != "string":
        names = [f"{name}[{at}]" for at in range(width)]
    else:
        yield _with_values(whole, matrix, encodings)
        return
    at, bounds = 0, whole.bounds // width
    for each in encodings:
        channels = slice(at, at := at + each.width)
        part = replace(whole, name=each.one_hot or names[channels.start], bounds=bounds)
        if each.one_hot:
            found = [text.removeprefix(f"{each.one_hot}=") for text in names[channels]]
            is_hot = matrix[:, channels] != 0
            codes = np.where(is_hot.any(axis=1), is_hot.argmax(axis=1), each.width)
            yield replace(part, values=codes, categories=[*found, _NO_CATEGORY], unknown=each.width)
        else:
            yield _with_values(part, matrix[:, channels], [each])


def _with_values(variable: Variable, matrix: np.ndarray, encodings: list[Encoding]) -> Variable:
    """Gives a variable the values of these channels: texts as codes, and numbers unscaled."""
    stored = matrix.ravel()
    if stored.dtype == object:
        texts = stored.tolist()
        categories = list(filter(None, dict.fromkeys(texts)))
        code_of = dict(zip([b"", *categories], range(MISSING, len(categories)), strict=True))
        codes = np.fromiter(map(code_of.__getitem__, texts), np.int64, len(texts))
        return replace(variable, values=codes, categories=categories)
    if not any(each.is_scaled for each in encodings):
        return replace(variable, values=stored)
    restored = [each.restored(column) for each, column in zip(encodings, matrix.T, strict=True)]
    return replace(variable, values=np.stack(restored, axis=1).ravel(), stored=stored)
