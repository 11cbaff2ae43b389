"""Binds each pretrained tokenizer of --tokenize to the feature whose text it turns into ids."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from beam_jobs.options import values
from beam_jobs.options.spec import Spec
from beam_jobs.transform.feature_names import FeatureNames
from readers.errors import BuildError
from readers.faults import shell_flag
from tfrecord_io.manifest import SavedTokenizer
from tfrecord_io.schema import Feature

_IDS = "__evenshard:ids:"


@dataclass(frozen=True)
class TokenizedFeature:
    """A feature of ids. Its text stays in its column, for the flags that test or hash that."""

    raw: Feature
    text: str  # the column
    ids: str  # the column that is stored
    path: str  # of the tokenizer, for workers
    saved: SavedTokenizer

    def by_words(self) -> "TokenizedFeature":
        """With a text cut at its blanks first, so that each word's tokens can be told apart."""
        if self.raw.shape:
            return self
        return replace(self, saved=replace(self.saved, takes="words in a text"))


def plan_tokenizers(
    spec: Spec,
    names: FeatureNames,
    features: Mapping[str, Feature],
    origins: Mapping[str, str],
    fitted: Collection[str],
) -> dict[str, TokenizedFeature]:
    """By feature. Raises BuildError for one that holds no text, or that is among the `fitted`."""
    found = {}
    for key, source in spec.tokenizers.items():
        assert source.saved
        for ref in names.find("--tokenize", (key,) if names.has(key) else values.names(key)):
            name, feature = ref.feature, features[ref.feature]
            _check(name, feature, names.origins[name], ref.member, fitted)
            column = names.columns[names.origins[name]]
            saved = replace(source.saved, column=names.origins[name], takes="words")
            if not feature.shape:
                markers = spec.reading.dialect.missing_cells
                saved = replace(saved, takes="text", trims=column.trimmed, na_values=markers)
            found[name] = TokenizedFeature(feature, origins[name], _IDS + name, source.path, saved)
    return found


def _check(
    name: str, feature: Feature, column: str, member: str | None, fitted: Collection[str]
) -> None:
    if name in fitted:
        raise BuildError(
            f'"{name}" has a pretrained tokenizer, and a flag that is fitted names it too. '
            "Leave it out of one."
        )
    if member or len(feature.shape) > 1:
        raise BuildError(
            f'--tokenize needs one text or one list of words, and "{member or name}" is '
            + (f'one of the columns of "{name}". Name the whole.' if member else "a table of them.")
        )
    if feature.dtype != "string":
        retyped = shell_flag("--type", f"{column}={'list:' if feature.shape else ''}string")
        raise BuildError(
            f'--tokenize needs text, and "{name}" is {feature.dtype}. Read it with {retyped}.'
        )
