"""Text to a pretrained tokenizer's ids. The build and `load_transform` both do it here."""

from array import array
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from tokenizers import Tokenizer


class TokenIds(NamedTuple):
    """The ids of several texts, end to end, and how many each has."""

    ids: np.ndarray
    counts: np.ndarray


class TextEncoder:
    """A tokenizer.json, ready for use. Raises ValueError if it is not one."""

    def __init__(self, definition: str) -> None:
        self.tokenizer = Tokenizer.from_str(definition).compile()

    def texts(self, batches: Iterable[Sequence[str]], special: bool = True) -> TokenIds:
        """Each text's ids, with the tokenizer's special tokens around them if `special`."""
        ids, counts = array("I"), array("q")
        for batch in batches:
            encodings = self.tokenizer.encode_batch(batch, add_special_tokens=special)
            counts.extend(map(len, encodings))
            # The library has an object for each text, and this is the quickest way out of them.
            for encoding in encodings:
                ids.fromlist(encoding.ids)
        return TokenIds(np.asarray(ids), np.asarray(counts))

    def words(
        self, words: Sequence[str], indices: np.ndarray, counts: np.ndarray
    ) -> tuple[TokenIds, np.ndarray]:
        """The ids of sentences that are cut into words already. No token spans two words.

        Args:
            words: The distinct words.
            indices: The sentences end to end, as indices into `words`.
            counts: How many words each sentence has.

        Returns:
            The sentences' ids, and for each id the place in `indices` of the word that it starts:
            -1 for a special token, and for a word's later pieces.
        """
        before, after = self.special_ids
        later = [word and self._space + word for word in words]
        found = self.texts([words, later], special=False)
        # The parts of a sentence are what comes before it, each word, and what comes after it.
        pieces = np.concatenate([found.ids, before, after])
        sizes = np.append(found.counts, [len(before), len(after)])
        ends = np.cumsum(counts + 2)  # [sentences], in parts
        starts = ends - counts - 2
        is_word = np.ones(len(indices) + 2 * len(counts), bool)  # [parts]
        is_word[starts] = is_word[ends - 1] = False
        parts, places = np.empty(len(is_word), np.int64), np.full(len(is_word), -1)
        parts[is_word], places[is_word] = indices + len(words), np.arange(len(indices))
        parts[starts[counts > 0] + 1] -= len(words)  # no space comes before a first word
        parts[starts], parts[ends - 1] = len(sizes) - 2, len(sizes) - 1

        lengths = sizes[parts]
        offsets = np.append(0, np.cumsum(lengths))  # [parts + 1], in ids
        within = np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths)  # [ids]
        ids = pieces[np.repeat((np.cumsum(sizes) - sizes)[parts], lengths) + within]
        started = np.where(within == 0, np.repeat(places, lengths), -1)
        return TokenIds(ids, offsets[ends] - offsets[starts]), started

    @cached_property
    def special_ids(self) -> tuple[np.ndarray, np.ndarray]:
        """What the tokenizer puts before a text, and after it."""
        bare, whole = self._bare(self._word), self.tokenizer.encode(self._word).ids
        start = next(n for n in range(len(whole) + 1) if whole[n : n + len(bare)] == bare)
        return np.array(whole[:start], np.uint32), np.array(whole[start + len(bare) :], np.uint32)

    @cached_property
    def _space(self) -> str:
        """What a word needs before it to be cut as it is in a sentence. Some add a space anyway."""
        return "" if self._bare(f"{self._word} {self._word}") == 2 * self._bare(self._word) else " "

    @cached_property
    def _word(self) -> str:
        """A word that the tokenizer knows, to try it with."""
        return min(filter(str.isalpha, self.tokenizer.get_vocab()), default="a")

    def _bare(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False).ids
