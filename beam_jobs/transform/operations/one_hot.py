"""--one-hot: a channel of 0 or 1 for each category of the training split.

The vectors may be thousands of times as large as the input. So a value stays its category's index
through the transform and the shuffle, and the shard writer expands a few examples at a time.
"""

import re
from collections.abc import Iterator, Mapping, Sized
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from beam_jobs.options.spec import Fitting
from beam_jobs.transform.feature_names import FeatureNames
from beam_jobs.transform.operations.base import Features, Flattened, Given, Request
from beam_jobs.transform.operations.vocabulary import FIRST_ID, Vocabulary
from beam_jobs.transform.statistics import Fitted
from readers import arrays
from readers.errors import BuildError
from tfrecord_io.schema import METADATA_ROLES, Feature, Shape

_OTHER = "<other>"
_MANY_CATEGORIES = 1000
_CATEGORY_LIMIT = 10_000  # at which one value takes 40 kB


@dataclass(frozen=True, kw_only=True)
class OneHot(Vocabulary):
    """A vocabulary of categories, whose ids become vectors. The unknown id is all zeros.

    If it is full, with `most` tokens, the last and rarest token also stands for unknown values.
    """

    key = "one_hot"
    unknown_as = "all zeros"

    column: str
    steps: Shape  # the result's shape before its axis of categories, which replaces a lone channel

    @classmethod
    def find(cls, settings: Fitting, names: FeatureNames, features: Features) -> dict[str, Given]:
        """Returns the named features, except a stacked column's copy stored as a group or id."""
        found = names.spread(cls.flag(), settings.get(cls.key, ()), features, cls.by_channel)
        stacked = {m for parts in names.stacks.values() for p in parts for m in names.members[p]}
        copies = {name for name in stacked & found.keys() if features[name].role in METADATA_ROLES}
        return {name: given for name, given in found.items() if name not in copies}

    @classmethod
    def check(cls, request: Request) -> None:
        raw, column = request.raw, request.column
        if Vocabulary in request.asked:
            raise cls.clash(request, request.text_operations[0].flag())
        if raw.dtype not in cls.dtypes:
            raise BuildError(
                f'--one-hot needs text or integers, but "{column}" is {raw.dtype}. Leave it out, '
                f"or read it as text with {request.names.retyping(request.name, 'string')}."
            )

    @classmethod
    def bind(cls, request: Request) -> "OneHot":
        raw, column = request.raw, request.column
        steps = raw.shape[:-1] if len(raw.channels) == 1 else raw.shape
        given, described = request.asked[cls], f'values of "{column}"'
        most = request.settings.get("max_categories")
        return cls(given, (request.name,), described, most, column=column, steps=steps)

    @classmethod
    def clash(cls, request: Request, other: str) -> BuildError:
        return BuildError(
            f'--one-hot and {other} both name "{request.column}". Leave it out of one.'
        )

    def choose(self, counts: pa.Table) -> pa.Array:
        tokens = arrays.whole(super().choose(counts))
        named = len(tokens) - self._has_other(tokens)
        return pa.concat_arrays([categories(self.column, tokens[:named]), tokens[named:]])

    def result(self, feature: Feature) -> Feature:
        return replace(feature, dtype="float32")

    def fitted_result(self, result: Feature, tokens: pa.Array | pa.ChunkedArray) -> Feature:
        texts = [token.decode(errors="backslashreplace") for token in tokens.to_pylist()]
        texts[-1] = _OTHER if self._has_other(tokens) else texts[-1]
        channels = tuple(f"{self.column}={text}" for text in texts)
        return Feature("float32", (*self.steps, len(channels)), result.role, channels)

    def apply(self, values: Flattened, fitted: Fitted) -> Flattened:
        """Returns each value's category index for an `Expansion`, or -1 if it is unknown."""
        bounds, ids = super().apply(values, fitted)
        indices = np.maximum(ids.to_numpy().astype(np.float32) - FIRST_ID, -1)
        if self._has_other(tokens := fitted["tokens"]):
            indices[(indices < 0) & (np.diff(arrays.bounds(values.values)) > 0)] = len(tokens) - 1
        return Flattened(np.arange(len(ids) + 1) if bounds is None else bounds, pa.array(indices))

    def apply_in_tensorflow(self, values: Any, fitted: Fitted) -> Any:
        import tensorflow as tf

        def encoded(texts: Any) -> Any:
            indices, width = fitted["table"].lookup(texts) - FIRST_ID, len(fitted["tokens"])
            if self._has_other(fitted["tokens"]):
                indices = tf.where((indices < 0) & (texts != ""), np.int64(width - 1), indices)
            return tf.reshape(tf.one_hot(indices, width), [-1, *filter(None, self.steps), width])

        return tf.ragged.map_flat_values(encoded, values)

    def drift(self, counts: pa.Table, tokens: pa.Array) -> Iterator[str]:
        yield from () if self._has_other(tokens) else super().drift(counts, tokens)

    def warnings(self, fitted: Fitted) -> Iterator[tuple[int, str]]:
        if (count := len(fitted["tokens"])) > _MANY_CATEGORIES and not self.most:
            warning = (
                f'--one-hot makes {count:,} channels of "{self.column}". If it is an id, leave it '
                "out. Otherwise keep its most common values with --max-categories 100, or store "
                "ids with --vocabulary in place of --one-hot."
            )
            yield 0, warning

    def _has_other(self, tokens: Sized) -> bool:
        return len(tokens) == self.most


@dataclass(frozen=True)
class Expansion:
    """Expands lists of numbers and category indices into vectors with one-hot channels."""

    categories: tuple[int, ...]  # for each value of a step: how many there are, or 0 for a number

    @cached_property
    def _starts(self) -> np.ndarray:
        """The first channel of each value, and then the number of channels."""
        return arrays.bounds_of(np.maximum(self.categories, 1))

    def sizes(self, lists: pa.ChunkedArray) -> np.ndarray:
        """Returns the number of values that each list will have."""
        return np.diff(arrays.bounds(lists)) // len(self.categories) * self._starts[-1]

    def apply(self, lists: pa.ChunkedArray) -> pa.Array:
        values = arrays.numbers(arrays.flat(lists)).reshape(-1, len(self.categories))
        is_index, starts = np.array(self.categories) > 0, self._starts[:-1]
        found = np.zeros((len(values), self._starts[-1]), values.dtype)  # [steps, channels]
        found[:, starts[~is_index]] = values[:, ~is_index]
        steps, places = np.nonzero(is_index & (values >= 0))
        found[steps, starts[places] + values[steps, places].astype(np.int64)] = 1
        return arrays.lists(arrays.bounds_of(self.sizes(lists)), pa.array(found.ravel()))


def expanded(table: pa.Table, expansions: Mapping[str, Expansion]) -> pa.Table:
    """Returns the examples with their one-hot values expanded, ready to store."""
    vectors = {name: each.apply(table[name]) for name, each in expansions.items()}
    return pa.table(arrays.named_columns(table) | vectors)


def categories(column: str, tokens: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Sorts a column's distinct values by their bytes, or by value if all are integers."""
    if not len(tokens):
        raise BuildError(
            f'--one-hot: the training split has no value of "{column}". Leave the column out.'
        )
    if len(tokens) > _CATEGORY_LIMIT:
        raise BuildError(
            f'--one-hot: "{column}" has {len(tokens):,} categories, and the limit is '
            f"{_CATEGORY_LIMIT:,}. Keep the most common ones with --max-categories 100, store ids "
            "with --vocabulary in place of --one-hot, or leave the column out."
        )
    found = sorted(tokens.to_pylist())
    if all(re.fullmatch(rb"-?\d{1,19}", token) for token in found):
        found.sort(key=int)
    return pa.array(found, pa.large_binary())
