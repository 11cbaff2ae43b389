"""Tokenises each distinct word once, where that is sure to give the ids of the whole texts.

BERT's and T5's tokenizers first cut a text at its spaces, and then look at one word at a time.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from readers import arrays
from readers.values.text import buffers

#: Normalizers for which a character's fate depends on no more than its grapheme or word.
_LOCAL = {
    "BertNormalizer",
    "Lowercase",
    "NFC",
    "NFD",
    "NFKC",
    "NFKD",
    "Precompiled",
    "StripAccents",
}
#: Pre-tokenizers that cut at every space, and drop it.
_CUTTING = {"BertPreTokenizer", "Whitespace", "WhitespaceSplit"}
_FIRST, _LAST = b"!~"  # of the visible ASCII characters


def is_word_by_word(definition: str) -> bool:
    """Whether a tokenizer.json is known to tokenize each word independently of the others."""
    given = json.loads(definition)
    cutting, *later = [*_parts(given.get("pre_tokenizer"), "pretokenizers")] or [{"type": None}]
    return (
        all(each["type"] in _LOCAL for each in _parts(given.get("normalizer"), "normalizers"))
        and cutting["type"] in _CUTTING
        and all(n["type"] == "Metaspace" and n.get("prepend_scheme") != "first" for n in later)
        and all(re.fullmatch("[!-~]+", each["content"]) for each in given.get("added_tokens", ()))
    )


def _parts(part: dict[str, Any] | None, key: str) -> Iterator[dict[str, Any]]:
    if part and key in part:
        for each in part[key]:
            yield from _parts(each, key)
    elif part:
        yield {"type": None} | part


def ids_by_word(
    texts: pa.Array, bare_ids: Callable[[pa.Array], pa.Array], special: Sequence[list[int]]
) -> pa.Array:
    """Returns each text's ids: its words' ids, between the leading and trailing `special` ids."""
    words, bounds = _cut(texts)
    coded = words.dictionary_encode()
    known = bare_ids(coded.dictionary)
    around = np.tile(np.arange(2, dtype=np.int32) + len(known), len(texts))
    parts = np.insert(arrays.numbers(coded.indices), np.repeat(bounds, 2)[1:-1], around)
    found = pa.concat_arrays([known, pa.array(special, known.type)]).take(parts)
    return arrays.lists(arrays.bounds(found)[bounds + 2 * np.arange(len(bounds))], found.flatten())


def _cut(texts: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Returns the words, each with the space before it, and the offsets of each text's words.

    Words are split only at a space between two visible ASCII characters, which can't be part of an
    accented character.
    """
    bounds, codes = buffers(texts)
    is_visible = codes - _FIRST <= _LAST - _FIRST
    is_start = np.zeros(len(codes) + 1, bool)
    is_start[1:-2] = (codes[1:-1] == ord(" ")) & is_visible[:-2] & is_visible[2:]
    is_start[bounds] = True
    starts = np.flatnonzero(is_start)
    return arrays.binary(starts, codes).view(texts.type), np.searchsorted(starts, bounds)
