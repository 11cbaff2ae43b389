"""Binds each pretrained tokenizer of --tokenize to the feature whose text it turns into ids."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING

from beam_jobs.examples.columns import ColumnResolver, shown
from beam_jobs.examples.tokens.distinct_words import is_word_by_word
from beam_jobs.options import values
from beam_jobs.options.flags import FLAGS
from beam_jobs.options.spec import JOINED, Spec, TokenizerSource
from beam_jobs.transform.feature_names import FeatureNames
from readers.errors import BuildError, UsageError
from readers.faults import shell_flag
from tfrecord_io import storage
from tfrecord_io.manifest import JoinedTexts, SavedTokenizer
from tfrecord_io.schema import Feature

if TYPE_CHECKING:
    from tfrecord_io.tokenizing import TextEncoder

#: The column with the position at which the second of two joined texts starts.
SECOND_START = "__evenshard:second_start"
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


def stack_joined(spec: Spec, resolver: ColumnResolver) -> dict[str, TokenizerSource]:
    """Adds the stack `text` of the two columns that A+B names, if --tokenize has such an entry.

    Returns the tokenizers by entry, with that stack's name in place of A+B.
    """
    found = {}
    for key, source in spec.tokenizers.items():
        for entry in (key,) if resolver.has(key) else values.names(key):
            if "+" not in entry or resolver.has(entry):
                found[entry] = source
                continue
            flag = shell_flag("--tokenize", f"{entry}={source.name}")
            columns = _two_columns(flag, entry, resolver)
            _check_joinable(flag, spec, resolver, columns)
            found[resolver.stack(JOINED, columns)] = source
    return found


def _two_columns(flag: str, entry: str, resolver: ColumnResolver) -> tuple[str, ...]:
    """The columns on either side of a plus sign. Their own names may have one too."""
    cuts = [(entry[:n].strip(), entry[n + 1 :].strip()) for n, c in enumerate(entry) if c == "+"]
    known = [cut for cut in cuts if all(map(resolver.has, cut))]
    sides = [resolver.find((name,)) for name in (known or cuts)[0]] if known or not cuts[1:] else []
    if known[1:] or list(map(len, sides)) != [1, 1]:
        raise UsageError(
            f"{flag} should name exactly two columns, as A+B. To join more texts, or to rename "
            "a column, use --map."
        )
    return (*sides[0], *sides[1])


def _check_joinable(flag: str, spec: Spec, resolver: ColumnResolver, pair: tuple[str, ...]) -> None:
    for key in ("window", "step_labels", "sequence_id", "per_file", "preprocessing_fn"):
        if key in spec.recorded:
            raise UsageError(
                f"{flag} joins two whole texts of one row, so it can't go with {FLAGS[key].name}. "
                "Tokenise each column by itself, or make one text of them with --map."
            )
    if JOINED in map(shown, resolver.stacks):
        raise UsageError(
            f'{flag} makes the feature "{JOINED}", and so does another A+B or --stack. Leave one '
            "out."
        )
    for name in pair:
        if resolver.columns[name].shape:
            raise not_words(shown(name))
        _check_is_text(name, resolver.columns[name].dtype, "", name)


def plan_tokenizers(
    spec: Spec,
    sources: Mapping[str, TokenizerSource],
    names: FeatureNames,
    features: Mapping[str, Feature],
    origins: Mapping[str, str],
    fitted: Collection[str],
) -> dict[str, TokenizedFeature]:
    """By feature. Raises BuildError for one that holds no text, or that is among the `fitted`."""
    found = {}
    for key, source in sources.items():
        assert source.saved
        is_joined = key != shown(key)  # only `stack_joined` gives a stack's inner name
        for ref in names.find("--tokenize", (shown(key),)):
            name, feature = ref.feature, features[ref.feature]
            column, members = names.origins[name], names.members[name]
            _check(name, feature, column, ref.member, fitted)
            saved = replace(source.saved, column=column, takes="words")
            if is_joined:
                feature = Feature("string", (2,), channels=members)
                saved = replace(saved, joined=_layout(source, members))
            if is_joined or not feature.shape:
                trims = any(names.columns[each].trimmed for each in members or (column,))
                markers = spec.reading.dialect.missing_cells
                saved = replace(saved, takes="text", trims=trims, na_values=markers)
            elif not (spec.basis or spec.examples.step_labels):
                _check_are_words(column, members, source, names)
            found[name] = TokenizedFeature(feature, origins[name], _IDS + name, source.path, saved)
    return found


def _layout(source: TokenizerSource, columns: tuple[str, ...]) -> JoinedTexts:
    try:
        _, (before, between, after), (first, second) = open_encoder(source.path)[0].pair
    except ValueError as error:
        raise BuildError(
            f"--tokenize: {source.name} can't join two texts: {error}.\nMake one text of them "
            "with --map."
        ) from None
    types = tuple(before), tuple(between), tuple(after)
    return JoinedTexts(columns, f"{JOINED}_second_start", *types, first, second)


def _check_are_words(
    column: str, members: tuple[str, ...], source: TokenizerSource, names: FeatureNames
) -> None:
    """Refuses a stack of two texts, and the contents of messages that have roles."""
    if len(members) == 2:
        joined = shell_flag("--tokenize", f"{'+'.join(members)}={source.name}")
        raise UsageError(
            f'--tokenize would take the two columns of "{column}" for two words. To join two '
            f"texts, leave out --stack and give {joined}."
        )
    if column.endswith(".content") and column.removesuffix("content") + "role" in names.columns:
        raise not_words(column)


def not_words(column: str) -> BuildError:
    """The error for lists of whole texts."""
    return BuildError(
        f'--tokenize takes a list for the words of one sentence, and "{column}" holds lists of '
        "whole texts.\nFor two columns of text, give --tokenize A+B=TOKENIZER. For a "
        "conversation, apply the model's chat template with --map: see "
        "docs/transformers.md#chat-data."
    )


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
    _check_is_text(name, feature.dtype, "list:" if feature.shape else "", column)


def _check_is_text(name: str, dtype: str, prefix: str, column: str) -> None:
    if dtype != "string":
        retyped = shell_flag("--type", f"{column}={prefix}string")
        raise BuildError(f'--tokenize needs text, and "{name}" is {dtype}. Read it with {retyped}.')


@lru_cache(4)  # by its path, which no other build has
def open_encoder(path: str) -> tuple["TextEncoder", bool]:
    """The saved tokenizer, and whether it may be given one word at a time."""
    # A cluster installs the library only for a build that tokenises.
    from tfrecord_io.tokenizing import TextEncoder, use_one_thread

    use_one_thread()  # each core has a worker already
    definition = storage.read_bytes(path).decode()
    return TextEncoder(definition), is_word_by_word(definition)
