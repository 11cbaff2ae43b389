"""Adds each pretrained tokenizer's column of ids, and moves step labels from words to tokens."""

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.examples import labels
from beam_jobs.examples.counters import Counters
from beam_jobs.examples.plan import ExamplePlan
from beam_jobs.examples.sequences.plan import STEP_CLASSES
from beam_jobs.examples.tokens.distinct_words import ids_by_word
from beam_jobs.examples.tokens.plan import SECOND_START, TokenizedFeature, open_encoder
from beam_jobs.options.roles import SOURCE, TARGET
from readers import arrays
from readers.errors import BuildError

if TYPE_CHECKING:
    from tfrecord_io.tokenizing import TextEncoder, TokenIds

#: Bytes of text in one call. The library's objects take some 20 times as much, and with more they
#: would leave the processor's cache.
_BATCH_SIZE = 1 << 18
#: Bytes of text among which words are told apart. That takes some 15 times as much.
_BLOCK_SIZE = 1 << 21
#: An item of a list that has a blank inside it, or is too long for a word.
_NO_WORD = r"\S\s+\S|\S{40}"


def tokenize(table: pa.Table, plan: ExamplePlan, counters: Counters) -> pa.Table:
    """With the ids, and without the texts that nothing else needs."""
    for name, each in plan.tokenizers.items():
        try:
            ids, started = _ids(column := arrays.whole(table[each.text]), each)
        except ValueError as error:  # Arrow's for bytes that are not UTF-8, or the tokenizer's
            raise BuildError(
                f'--tokenize failed on "{each.saved.column}": {error}\nThe column must hold UTF-8 '
                "text, and the tokenizer must have a token for what it doesn't know."
            ) from None
        table = arrays.put(table, each.ids, ids)
        texts = arrays.flat(column).cast(pa.large_string())
        if each.saved.joined:
            table = arrays.put(table, SECOND_START, started)
        elif each.saved.takes == "words":
            counters.items[name] += len(texts)
            is_text = pc.match_substring_regex(texts, _NO_WORD)
            counters.long_items[name] += pc.sum(is_text, min_count=0).as_py()
        if each.saved.trims:
            is_spaced = pc.not_equal(texts, pc.ascii_trim(texts, " \t"))
            counters.spaced[name] += pc.sum(is_spaced, min_count=0).as_py()
        if name in plan.labelled:
            classes = arrays.flat(table[STEP_CLASSES])
            counters.untokenized += len(classes) - int((started >= 0).sum())
            classes = classes.take(pa.array(started, mask=started < 0))
            table = arrays.put(table, STEP_CLASSES, arrays.lists(arrays.bounds(ids), classes))
    # A document's text would otherwise be copied for each of its windows.
    needed = {*plan.where.values(), *plan.origins.values()}
    needed.update(*(names for role, names in plan.roles.items() if role not in (SOURCE, TARGET)))
    return table.drop_columns(list({each.text for each in plan.tokenizers.values()} - needed))


def _ids(column: pa.Array, how: TokenizedFeature) -> tuple[pa.Array, np.ndarray]:
    """Each example's ids, and where their parts start.

    For two joined texts, that is each second text's position. For words, it is the word that each
    id starts, or -1.
    """
    from tfrecord_io.tokenizing import TokenIds

    encoder, by_word = open_encoder(how.path)
    texts = arrays.flat(column).cast(pa.large_string()).fill_null("")
    if how.saved.joined:
        bare = text_ids(texts, encoder, by_word, special=False)
        found = TokenIds(arrays.numbers(bare.flatten()), np.diff(arrays.bounds(bare)))
        found, second_starts = encoder.joined(found)
        return _as_lists(found), second_starts
    if how.saved.takes == "text":
        return text_ids(texts, encoder, by_word), np.empty(0, np.int64)
    if arrays.is_list(column):
        words = arrays.lists(arrays.bounds(column), texts)
    else:
        words = pc.utf8_split_whitespace(texts).cast(pa.large_list(pa.large_string()))
        words = labels.kept(words, np.diff(arrays.bounds(words.flatten())) > 0)
    coded, counts = words.flatten().dictionary_encode(), np.diff(arrays.bounds(words))
    distinct, indices = coded.dictionary.to_pylist(), arrays.numbers(coded.indices)
    found, started = encoder.words(distinct, indices, counts, how.saved.space_first)
    return _as_lists(found), started


def text_ids(
    texts: pa.Array, encoder: "TextEncoder", by_word: bool, special: bool = True
) -> pa.Array:
    """Each text's list of ids, with the special tokens if `special`."""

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
    """Runs of whole texts, of about `size` bytes each."""
    for start, stop in pairwise(arrays.run_bounds(arrays.bounds(texts)[:-1] // size)):
        yield texts[start:stop]
