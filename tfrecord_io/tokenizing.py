"""Turns text into a pretrained tokenizer's ids, for both the build and `load_transform`."""

import json
import os
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import tokenizers

from tfrecord_io.codec.offsets import bounds_of, ranges


class TokenIds(NamedTuple):
    """The ids of several texts, end to end, and how many each has."""

    ids: np.ndarray
    counts: np.ndarray


class TokenTemplate(NamedTuple):
    """The special tokens that a tokenizer puts before, between and after its one or two texts."""

    ids: list[list[int]]  # for each of those places
    types: list[list[int]]  # the type ids of the same tokens
    text_types: list[int]  # the type id of each text's own tokens


def use_one_thread() -> None:
    """Makes the library encode on the calling thread, in the whole of this process."""
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    if limit := getattr(tokenizers, "set_max_threads", None):  # version 1 ignores the variable
        limit(1)


@contextmanager
def _value_errors() -> Iterator[None]:
    """Turns the plain Exception that `tokenizers` raises before version 1 into a ValueError."""
    try:
        yield
    except Exception as error:
        if type(error) is not Exception:
            raise
        raise ValueError(str(error)) from None


class TextEncoder:
    """A loaded tokenizer.json. Raises ValueError for a file or text that it can't handle."""

    @_value_errors()
    def __init__(self, definition: str) -> None:
        self._definition = definition
        loaded: Any = tokenizers.Tokenizer.from_str(definition)
        # Version 1 of the library encodes once it is compiled. Earlier ones can skip the offsets.
        self.tokenizer = loaded.compile() if hasattr(loaded, "compile") else loaded
        self._encode = getattr(self.tokenizer, "encode_batch_fast", self.tokenizer.encode_batch)

    @_value_errors()
    def texts(self, batches: Iterable[Sequence[str]], special: bool = True) -> TokenIds:
        """Returns each text's ids, with the tokenizer's special tokens around them if `special`."""
        ids, counts = array("I"), array("q")
        for batch in batches:
            encodings = self._encode(batch, add_special_tokens=special)
            counts.extend(map(len, encodings))
            # The library has an object for each text, and this is the quickest way out of them.
            for encoding in encodings:
                ids.fromlist(encoding.ids)
        return TokenIds(np.asarray(ids), np.asarray(counts))

    def joined(self, bare: TokenIds) -> tuple[TokenIds, np.ndarray]:
        """Joins every two texts, which have no special tokens yet, by the template for a pair.

        Returns:
            Each pair's ids, and the position in them at which its second text starts.
        """
        special = self.pair.ids
        sizes, counts = list(map(len, special)), bare.counts.reshape(-1, 2)
        ends = np.cumsum(bare.counts).reshape(-1, 2)
        places = np.column_stack([ends[:, 0] - counts[:, 0], ends]).repeat(sizes, axis=1)
        ids = np.insert(bare.ids, places.ravel(), np.tile(np.concatenate(special), len(counts)))
        return TokenIds(ids, counts.sum(1) + sum(sizes)), counts[:, 0] + sum(sizes[:2])

    def words(
        self, words: Sequence[str], indices: np.ndarray, counts: np.ndarray, space_first: bool
    ) -> tuple[TokenIds, np.ndarray]:
        """Tokenises sentences that are already split into words. No token spans two words.

        Args:
            words: The distinct words.
            indices: The sentences end to end, as indices into `words`.
            counts: How many words each sentence has.
            space_first: Whether a sentence's first word follows a space, as the others do.

        Returns:
            The sentences' ids, and for each id the place in `indices` of the word that it starts:
            -1 for a special token, and for a word's later pieces.
        """
        before, after = (np.array(each, np.uint32) for each in self.single.ids)
        spaced = [word and self._space + word for word in words]
        found = self.texts([spaced] if space_first else [spaced, words], special=False)
        # The parts of a sentence are what comes before it, each word, and what comes after it.
        pieces = np.concatenate([found.ids, before, after])
        sizes = np.append(found.counts, [len(before), len(after)])
        ends = np.cumsum(counts + 2)  # [sentences], in parts
        starts = ends - counts - 2
        is_word = np.ones(len(indices) + 2 * len(counts), bool)  # [parts]
        is_word[starts] = is_word[ends - 1] = False
        parts, places = np.empty(len(is_word), np.int64), np.full(len(is_word), -1)
        parts[is_word], places[is_word] = indices, np.arange(len(indices))
        if not space_first:
            parts[starts[counts > 0] + 1] += len(words)
        parts[starts], parts[ends - 1] = len(sizes) - 2, len(sizes) - 1

        lengths = sizes[parts]
        offsets = bounds_of(lengths)  # [parts + 1], in ids
        within = ranges(0, lengths)  # [ids]
        ids = pieces[np.repeat(bounds_of(sizes)[parts], lengths) + within]
        started = np.where(within == 0, np.repeat(places, lengths), -1)
        return TokenIds(ids, offsets[ends] - offsets[starts]), started

    @cached_property
    @_value_errors()
    def single(self) -> TokenTemplate:
        """The tokenizer's template for one text."""
        # Not `encode_batch`, which starts threads that a DataLoader's fork would then warn about.
        found = self.tokenizer.encode(self._word)
        return self._template(found, found)

    @cached_property
    @_value_errors()
    def pair(self) -> TokenTemplate:
        """The tokenizer's template for two texts."""
        word = self._word
        return self._template(*self.tokenizer.encode_batch([(word, word), (word, ""), ("", word)]))

    @property
    def special_ids(self) -> list[int]:
        """The ids of the tokenizer's special tokens."""
        added = json.loads(self._definition).get("added_tokens", [])
        return [token["id"] for token in added if token["special"]]

    def _template(self, found: Any, *others: Any) -> TokenTemplate:
        """Derives a template from `found`, which encodes `_word`s. `others` encode one text."""
        bare = self._bare(self._word)
        cuts = [0]
        for number, other in enumerate(each.ids for each in others):
            starts = (n for n in range(len(other) + 1) if other[n : n + len(bare)] == bare)
            start = next(starts, -1) + number * len(bare)
            if start < cuts[-1] or found.ids[start : start + len(bare)] != bare:
                raise ValueError("its template doesn't hold each text once, in the order given")
            cuts += [start, start + len(bare)]
        gaps = list(map(slice, cuts[::2], [*cuts[1::2], None]))
        types = found.type_ids
        text_types = [types[start] if bare else 0 for start in cuts[1::2]]
        return TokenTemplate([found.ids[n] for n in gaps], [types[n] for n in gaps], text_types)

    @cached_property
    def _space(self) -> str:
        """The prefix with which a lone word gets the ids that it has within a sentence."""
        return "" if self._bare(f"{self._word} {self._word}") == 2 * self._bare(self._word) else " "

    @cached_property
    def _word(self) -> str:
        """A word of the vocabulary, which is encoded to learn how the tokenizer behaves."""
        return min(filter(str.isalpha, self.tokenizer.get_vocab()), default="a")

    @_value_errors()
    def _bare(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False).ids
