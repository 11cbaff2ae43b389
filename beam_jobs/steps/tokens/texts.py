"""--tokenize: finds the texts to cut into tokens, and joins the two that A+B names."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING

from beam_jobs.examples.schema import STACK, STEP_CLASSES, Schema, shown
from beam_jobs.examples.step import Step
from beam_jobs.options import values
from beam_jobs.options.spec import JOINED, TokenizerSource
from beam_jobs.steps.fitted import feature_names
from beam_jobs.steps.stack import Stacking, stacked
from beam_jobs.steps.store import as_inputs
from beam_jobs.steps.tokens.distinct_words import is_word_by_word
from beam_jobs.transform.feature_names import FeatureNames
from readers.errors import BuildError, UsageError
from readers.faults import shell_flag, type_flag
from tfrecord_io import storage
from tfrecord_io.manifest import JoinedTexts
from tfrecord_io.schema import Feature

if TYPE_CHECKING:
    from tfrecord_io.tokenizing import TextEncoder


@dataclass(frozen=True)
class JoinTexts(Stacking):
    """Stacks the two columns that A+B names, as the feature `text`."""

    tokenizers: dict[str, TokenizerSource]
    conflicts: tuple[str, ...]  # the given flags that A+B can't go with

    CONFLICTS = ("window", "step_labels", "sequence_id", "per_file", "preprocessing_fn")

    def bind(self, schema: Schema) -> Schema:
        for entry, source in _entries(self.tokenizers, schema).items():
            if _is_pair(entry, schema):
                flag = shell_flag("--tokenize", f"{entry}={source.name}")
                schema = schema.using(columns := _two_columns(flag, entry, schema))
                self._check(flag, schema, columns)
                schema = stacked(schema, JOINED, columns)
        return schema

    def _check(self, flag: str, schema: Schema, pair: tuple[str, ...]) -> None:
        for other in self.conflicts:
            raise UsageError(
                f"{flag} joins two whole texts of one row, so it can't be used with {other}. "
                "Tokenize each column separately, or combine them into one text with --map."
            )
        if STACK + JOINED in schema.fields:
            raise UsageError(
                f'{flag} makes the feature "{JOINED}", and so does another A+B or --stack. Leave '
                "one out."
            )
        for name in pair:
            if schema.fields[name].shape:
                raise not_words(shown(name))
            _check_is_text(name, schema.fields[name].dtype, "", name)


@dataclass(frozen=True)
class ChooseTexts(Step):
    """Marks each feature that --tokenize names with its unit or its pretrained tokenizer."""

    units: dict[str, str]
    tokenizers: dict[str, TokenizerSource]
    missing_cells: tuple[str, ...]  # which serving takes for missing texts too

    def bind(self, schema: Schema) -> Schema:
        names = feature_names(schema)
        for key, unit in self.units.items():
            entries = (key,) if names.has(key) else values.names(key)
            _check_not_steps(entries, names, schema, is_pretrained=False)
            found = names.find("--tokenize", entries)
            schema = schema.marking((each.feature for each in found), unit=unit)
        for entry, source in _entries(self.tokenizers, schema).items():
            is_pair = _is_pair(entry, schema)
            _check_not_steps((entry,), names, schema, is_pretrained=True)
            for each in names.find("--tokenize", (JOINED if is_pair else entry,)):
                _check(
                    each.feature,
                    schema.features[each.feature],
                    names.origins[each.feature],
                    each.member,
                )
                tokenizer = self._bound(source, each.feature, is_pair, names, schema)
                schema = schema.marking([each.feature], tokenizer=tokenizer)
        return as_inputs(schema, [n for n, e in schema.stored.items() if e.unit or e.tokenizer])

    def _bound(
        self, source: TokenizerSource, name: str, is_pair: bool, names: FeatureNames, schema: Schema
    ) -> TokenizerSource:
        """Returns the tokenizer, with the manifest's record of how this feature uses it."""
        assert source.saved
        column, members = names.origins[name], names.members[name]
        saved = replace(source.saved, column=column, takes="words")
        if schema.fields[schema.stored[name].column].is_picked:
            raise UsageError(
                f'--tokenize needs the text of "{column}" once for each sequence, but each row has '
                "its own. If it is the same throughout a sequence, name it in --context too."
            )
        if is_pair:
            saved = replace(saved, joined=_layout(source, members))
        if is_pair or not schema.features[name].shape:
            trims = any(names.columns[each].trimmed for each in members or (column,))
            saved = replace(saved, takes="text", trims=trims, na_values=self.missing_cells)
        elif not (schema.earlier or STEP_CLASSES in schema.fields):
            _check_are_words(column, members, source, names)
        return replace(source, saved=saved)


def _entries(given: Mapping[str, TokenizerSource], schema: Schema) -> dict[str, TokenizerSource]:
    """Splits each comma list among the keys, unless it is a column's name."""
    return {
        n: each for k, each in given.items() for n in ((k,) if schema.has(k) else values.names(k))
    }


def _check_not_steps(
    entries: Iterable[str], names: FeatureNames, schema: Schema, is_pretrained: bool
) -> None:
    """Raises for a text in each step, unless a pretrained tokenizer gets those as its words."""
    used = {schema.label, *(each.column for each in schema.stored.values())}
    for name in (names.origins.get(each, each) for each in entries if schema.sequence_key):
        if not (field := schema.fields.get(name)) or field.dtype != "string":
            continue
        if name not in used or (field.per_step and not is_pretrained):
            raise UsageError(
                f'--tokenize can\'t split "{name}", because each of its rows is one step of a '
                "sequence.\nIf each row holds one word, use "
                f"{shell_flag('--vocabulary', name)} in place of --tokenize, or give a pretrained "
                f"tokenizer the words with {shell_flag('--source', name)}. If a sequence's rows "
                f"all hold the same text, add {shell_flag('--context', name)}."
            )


def _is_pair(entry: str, schema: Schema) -> bool:
    return "+" in entry and not schema.has(entry)


def _two_columns(flag: str, entry: str, schema: Schema) -> tuple[str, ...]:
    """Splits `A+B` into two columns, whose names may themselves contain a plus sign."""
    cuts = [(entry[:n].strip(), entry[n + 1 :].strip()) for n, c in enumerate(entry) if c == "+"]
    known = [cut for cut in cuts if all(map(schema.has, cut))]
    sides = [schema.find((name,)) for name in (known or cuts)[0]] if known or not cuts[1:] else []
    if known[1:] or list(map(len, sides)) != [1, 1]:
        raise UsageError(
            f"{flag} should name exactly two columns, as A+B. To join more texts, or to rename "
            "a column, use --map."
        )
    return (*sides[0], *sides[1])


def _layout(source: TokenizerSource, columns: tuple[str, ...]) -> JoinedTexts:
    try:
        _, (before, between, after), (first, second) = open_encoder(source.path)[0].pair
    except ValueError as error:
        raise BuildError(
            f"--tokenize: {source.name} can't join two texts: {error}.\nCombine them into one text "
            "with --map."
        ) from None
    types = tuple(before), tuple(between), tuple(after)
    return JoinedTexts(columns, f"{JOINED}_second_start", *types, first, second)


def _check_are_words(
    column: str, members: tuple[str, ...], source: TokenizerSource, names: FeatureNames
) -> None:
    """Raises if a list holds whole texts, as a stack of two texts or a chat's messages do."""
    if len(members) == 2:
        joined = shell_flag("--tokenize", f"{'+'.join(members)}={source.name}")
        raise UsageError(
            f'--tokenize would treat the two columns of "{column}" as two words. To join two '
            f"texts, leave out --stack and give {joined}."
        )
    if column.endswith(".content") and column.removesuffix("content") + "role" in names.columns:
        raise not_words(column)


def not_words(column: str) -> BuildError:
    """Returns the error for a column that holds lists of whole texts."""
    return BuildError(
        f'--tokenize treats a list as the words of one sentence, but "{column}" holds lists of '
        "whole texts.\nFor two columns of text, give --tokenize A+B=TOKENIZER. For a conversation, "
        "apply the model's chat template with --map: see docs/transformers.md#chat-data."
    )


def _check(name: str, feature: Feature, column: str, member: str | None) -> None:
    if member or len(feature.shape) > 1:
        raise BuildError(
            f'--tokenize needs one text or one list of words, but "{member or name}" is '
            + (
                f'one of the columns of "{name}". Name "{name}" itself.'
                if member
                else "a list of lists."
            )
        )
    _check_is_text(name, feature.dtype, "list:" if feature.shape else "", column)


def _check_is_text(name: str, dtype: str, prefix: str, column: str) -> None:
    if dtype != "string":
        retyped = type_flag(column, f"{prefix}string")
        raise BuildError(f'--tokenize needs text, but "{name}" is {dtype}. Read it with {retyped}.')


@lru_cache(4)  # by its path, which no other build has
def open_encoder(path: str) -> tuple["TextEncoder", bool]:
    """Returns the saved tokenizer, and whether it may be given one word at a time."""
    # A cluster installs the library only for a build that tokenises.
    from tfrecord_io.tokenizing import TextEncoder, use_one_thread

    use_one_thread()  # each core has a worker already
    definition = storage.read_bytes(path).decode()
    return TextEncoder(definition), is_word_by_word(definition)
