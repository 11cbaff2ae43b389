"""Adds each pretrained tokenizer's column of ids, and moves step labels from words to tokens."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.examples.counters import Counters
from beam_jobs.examples.schema import INTERNAL, STEP_CLASSES, Field, Schema, Stored, shown
from beam_jobs.examples.step import Report, Step
from beam_jobs.examples.tables import list_sizes, without_columns, words
from beam_jobs.options.roles import SOURCE, TARGET
from beam_jobs.steps.tokens.distinct_words import ids_by_word
from beam_jobs.steps.tokens.texts import not_words, open_encoder
from readers import arrays
from readers.errors import BuildError
from tfrecord_io.manifest import SavedTokenizer

if TYPE_CHECKING:
    from tfrecord_io.tokenizing import TextEncoder, TokenIds

_IDS = INTERNAL + "ids:"
#: The position at which the second of two joined texts starts.
_SECOND_START = INTERNAL + "second_start"

#: Bytes of text in one call. The library's objects take some 20 times as much, and with more they
#: would leave the processor's cache.
_BATCH_SIZE = 1 << 18
#: Bytes of text among which words are told apart. That takes some 15 times as much.
_BLOCK_SIZE = 1 << 21
#: An item of a list that has a blank inside it, or is too long for a word.
_NO_WORD = r"\S\s+\S|\S{40}"


class ApplyTokenizers(Step):
    """Stores each pretrained tokenizer's ids in place of its text."""

    def bind(self, schema: Schema) -> Schema:
        texts = {each.column for each in schema.stored.values() if each.tokenizer}
        for name, stored in schema.stored.items():
            if not (stored.tokenizer and (saved := stored.tokenizer.saved)):
                continue
            text = schema.fields[stored.column]
            if stored.is_labelled and not text.shape:  # so that each word's tokens are told apart
                saved = replace(saved, takes="words in a text")
            ids = Field("int64", (None,), per_step=text.per_step, made_of=(stored.column,))
            tokenizer = replace(stored.tokenizer, saved=saved)
            schema = schema.with_fields({_IDS + name: ids})
            schema = schema.marking([name], column=_IDS + name, tokenizer=tokenizer)
            if saved.joined:
                schema = schema.with_fields({_SECOND_START: Field("int64")})
                position = Stored(_SECOND_START, is_final=True)
                schema = schema.storing(saved.joined.second_start, position)
        return schema.changing(texts - _needed(schema), per_step=False)

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        texts = set[str]()
        for name, stored in schema.stored.items():
            if stored.tokenizer:
                texts.update(schema.fields[stored.column].made_of)
                table = _with_ids(table, name, schema, counters)
        # A document's text would otherwise be copied for each of its windows.
        return without_columns(table, texts - _needed(schema))

    def report(self, schema: Schema, counters: Counters) -> Report:
        for name, stored in schema.stored.items():
            are_texts = 2 * counters.tally["long items", name] > counters.tally["items", name]
            if are_texts and not (schema.earlier or STEP_CLASSES in schema.fields):
                raise not_words(shown(schema.fields[stored.column].made_of[0]))
        if lost := counters.tally["untokenized"]:
            yield (
                f"the tokenizer produces no token for {lost:,} word{'s' * (lost > 1)}, such as "
                "invisible characters, so their classes are not stored."
            )


def _needed(schema: Schema) -> set[str]:
    """Returns the columns that later steps may read."""
    roles = (names for role, names in schema.roles.items() if role not in (SOURCE, TARGET))
    return {
        *schema.tested(schema.condition).values(),
        *(each.column for each in schema.stored.values()),
    }.union(*roles)


def _with_ids(table: pa.Table, name: str, schema: Schema, counters: Counters) -> pa.Table:
    """Adds a feature's ids. Each word's class, if it has one, moves to the word's first token."""
    stored = schema.stored[name]
    assert stored.tokenizer and stored.tokenizer.saved
    saved = stored.tokenizer.saved
    column = arrays.whole(table[schema.fields[stored.column].made_of[0]])
    try:
        ids, started = _ids(column, stored.tokenizer.path, saved)
    except ValueError as error:  # Arrow's for bytes that are not UTF-8, or the tokenizer's
        raise BuildError(
            f'--tokenize failed on "{saved.column}": {error}\nThe column must hold UTF-8 text, and '
            "the tokenizer must have a token for unknown text."
        ) from None
    table, texts = (
        arrays.put(table, stored.column, ids),
        arrays.flat(column).cast(pa.large_string()),
    )
    if saved.joined:
        table = arrays.put(table, _SECOND_START, started)
    elif saved.takes == "words":
        is_text = pc.match_substring_regex(texts, _NO_WORD)
        counters.tally["items", name] += len(texts)
        counters.tally["long items", name] += pc.sum(is_text, min_count=0).as_py()
    if saved.trims:
        is_spaced = pc.not_equal(texts, pc.ascii_trim(texts, " \t"))
        counters.tally["spaced", name] += pc.sum(is_spaced, min_count=0).as_py()
    if stored.is_labelled and STEP_CLASSES in schema.fields:
        classes = arrays.flat(table[STEP_CLASSES])
        counters.tally["untokenized"] += len(classes) - int((started >= 0).sum())
        classes = classes.take(pa.array(started, mask=started < 0))
        table = arrays.put(table, STEP_CLASSES, arrays.lists(arrays.bounds(ids), classes))
    return table


def _ids(column: pa.Array, path: str, saved: SavedTokenizer) -> tuple[pa.Array, np.ndarray]:
    """Returns each example's ids, and where their parts start.

    For two joined texts, that is each second text's position. For words, it is the word that each
    id starts, or -1.
    """
    from tfrecord_io.tokenizing import TokenIds

    encoder, by_word = open_encoder(path)
    texts = arrays.flat(column).cast(pa.large_string()).fill_null("")
    if saved.joined:
        bare = text_ids(texts, encoder, by_word, special=False)
        found = TokenIds(arrays.numbers(bare.flatten()), list_sizes(bare))
        found, second_starts = encoder.joined(found)
        return _as_lists(found), second_starts
    if saved.takes == "text":
        return text_ids(texts, encoder, by_word), np.empty(0, np.int64)
    lists = arrays.lists(arrays.bounds(column), texts) if arrays.is_list(column) else words(texts)
    coded, counts = lists.flatten().dictionary_encode(), list_sizes(lists)
    distinct, indices = coded.dictionary.to_pylist(), arrays.numbers(coded.indices)
    found, started = encoder.words(distinct, indices, counts, saved.space_first)
    return _as_lists(found), started


def text_ids(
    texts: pa.Array, encoder: "TextEncoder", by_word: bool, special: bool = True
) -> pa.Array:
    """Returns each text's list of ids, with the special tokens if `special`."""

    def encoded(some: pa.Array, special: bool = False) -> pa.Array:
        batches = (batch.to_pylist() for batch in _slices(some, _BATCH_SIZE))
        return _as_lists(encoder.texts(batches, special))

    if not (by_word and len(texts)):
        return encoded(texts, special)
    blocks, around = _slices(texts, _BLOCK_SIZE), encoder.single.ids if special else [[], []]
    return pa.concat_arrays([ids_by_word(each, encoded, around) for each in blocks])


def _as_lists(found: "TokenIds") -> pa.Array:
    return arrays.lists(arrays.bounds_of(found.counts), pa.array(found.ids.astype(np.int64)))


def _slices(texts: pa.Array, size: int) -> Iterator[pa.Array]:
    """Yields runs of whole texts, of about `size` bytes each."""
    for start, stop in pairwise(arrays.run_bounds(arrays.bounds(texts)[:-1] // size)):
        yield texts[start:stop]
