"""--vocabulary: an id for each text or token, most common first. --tokenize implies it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.options.spec import RESERVED_TOKENS, Fitting
from beam_jobs.transform.feature_names import PAIR, FeatureNames
from beam_jobs.transform.operations.base import Features, Flattened, Given, Request, TextOperation
from beam_jobs.transform.operations.tokenize import Tokenize
from beam_jobs.transform.statistics import Fitted
from readers.errors import UsageError
from tfrecord_io.schema import Feature

UNKNOWN_ID, START_ID, END_ID = 1, 2, 3
FIRST_ID = len(RESERVED_TOKENS)


@dataclass(frozen=True)
class Vocabulary(TextOperation):
    """Replaces tokens by ids. `fitted` has the "tokens", and in TensorFlow their "table"."""

    key = "vocabulary"
    is_fitted = True
    unknown_as = "<unk>"

    counted: tuple[str, ...]  # the features whose tokens count
    described: str  # its values, for a warning
    most: int | None = None  # tokens

    @classmethod
    def find(cls, settings: Fitting, names: FeatureNames, features: Features) -> dict[str, Given]:
        found = Tokenize.find(settings, names, features) | super().find(settings, names, features)
        if "shared_vocabulary" in settings and (sides := [s for s in PAIR if s not in found]):
            raise UsageError(
                f"--shared-vocabulary needs a fitted vocabulary on both sides, and the {sides[0]} "
                f"has none. Name a column in --{sides[0]}, and in --vocabulary or --tokenize "
                "COL=whitespace."
            )
        return found

    @classmethod
    def bind(cls, request: Request) -> "Vocabulary":
        name, size = request.name, request.settings.get("vocabulary_size")
        counted = PAIR if name in PAIR and "shared_vocabulary" in request.settings else (name,)
        return cls(request.asked[cls], counted, f'tokens of "{name}"', size and size - FIRST_ID)

    def choose(self, counts: pa.Table) -> pa.Array | pa.ChunkedArray:
        """Returns the tokens in the order of their ids, given the training split's counts."""
        return most_common(counts, self.most)["token"]

    def result(self, feature: Feature) -> Feature:
        return replace(feature, dtype="int64")

    def fitted_result(self, result: Feature, tokens: pa.Array | pa.ChunkedArray) -> Feature:
        """Returns the feature to store, once the tokens are known."""
        return result

    def apply(self, values: Flattened, fitted: Fitted) -> Flattened:
        runs, known = _runs(values), fitted["tokens"]
        # All runs are looked up at once, since Arrow hashes the vocabulary again for each call.
        ranks = pc.index_in(pa.concat_arrays([run.dictionary for run in runs]), known)
        ids = ranks.fill_null(UNKNOWN_ID - FIRST_ID).to_numpy() + FIRST_ID
        ids = ids.astype(np.min_scalar_type(FIRST_ID + len(known)))
        by_run = np.split(ids, np.cumsum([len(run.dictionary) for run in runs])[:-1])
        found = [own.take(run.indices.to_numpy()) for own, run in zip(by_run, runs, strict=True)]
        return Flattened(values.bounds, pa.array(np.concatenate(found)))

    def apply_in_tensorflow(self, values: Any, fitted: Fitted) -> Any:
        import tensorflow as tf

        return tf.ragged.map_flat_values(fitted["table"].lookup, values)

    def drift(self, counts: pa.Table, tokens: pa.Array) -> Iterator[str]:
        """Yields a warning if new examples have tokens that are not in the vocabulary."""
        counts = most_common(counts, None)
        known = counts["count"].filter(pc.is_in(counts["token"], tokens))
        total = pc.sum(counts["count"], min_count=0).as_py()
        if unknown := total - pc.sum(known, min_count=0).as_py():
            yield (
                f"{100 * unknown / total:.3g}% of the {self.described} ({unknown:,} of {total:,}) "
                f"are unknown, and are stored as {self.unknown_as}."
            )


def lookup_table(tokens: Sequence[bytes]) -> Any:
    """Returns TensorFlow's table from each token to its id."""
    import tensorflow as tf

    ids = np.append(UNKNOWN_ID, FIRST_ID + np.arange(len(tokens)))
    with tf.init_scope():  # with the empty token, since a table may not be empty
        entries = tf.lookup.KeyValueTensorInitializer([b"", *tokens], ids)
        return tf.lookup.StaticHashTable(entries, UNKNOWN_ID)


def token_counts(tokens: Flattened) -> pa.Table:
    """Returns a batch's distinct tokens, each with its count."""

    def counted(run: pa.DictionaryArray) -> pa.Table:
        counts = np.bincount(run.indices.to_numpy(), minlength=len(run.dictionary))
        return pa.table({"token": run.dictionary, "count": counts})

    return add_counts(map(counted, _runs(tokens)))


def add_counts(tables: Iterable[pa.Table]) -> pa.Table:
    """Adds up counts into one row for each token, holding at most about twice that many rows."""
    gathered: list[pa.Table] = []
    for table in tables:
        gathered.append(table)
        if sum(map(len, gathered[1:])) >= len(gathered[0]):
            gathered = [_summed(gathered)]
    return gathered[0] if len(gathered) == 1 else _summed(gathered)


def most_common(counts: pa.Table, most: int | None) -> pa.Table:
    """Sorts tokens by descending count and then by bytes, and drops the empty (missing) one."""
    counts = counts.filter(pc.greater(pc.binary_length(counts["token"]), 0))
    return counts.sort_by([("count", "descending"), ("token", "ascending")]).slice(0, most)


def _runs(tokens: Flattened) -> list[pa.DictionaryArray]:
    is_encoded = pa.types.is_dictionary(tokens.values.type)
    return tokens.values.chunks if is_encoded else [tokens.values.dictionary_encode()]


def _summed(tables: Sequence[pa.Table]) -> pa.Table:
    joined = pa.concat_tables(tables)
    tokens = joined["token"].combine_chunks().dictionary_encode()
    counts = np.zeros(len(tokens.dictionary), np.int64)
    np.add.at(counts, tokens.indices.to_numpy(), joined["count"].to_numpy())
    return pa.table({"token": tokens.dictionary, "count": counts})
