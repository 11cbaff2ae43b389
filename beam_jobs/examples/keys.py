"""Turns values into keys whose text and hash don't depend on the column's inferred type."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from readers import arrays
from tfrecord_io.cells.numbers import NUMBER


def as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Returns each value as a large_string. A whole number has no decimal point or exponent."""
    values = arrays.whole(column)
    text = values.cast(pa.large_string())
    if not pa.types.is_floating(values.type):
        return text
    is_whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**63))
    return pc.if_else(is_whole, values.cast(pa.int64(), safe=False).cast(text.type), text)


def as_numbers(texts: pa.Array) -> pa.Array:
    """Parses each text as a float64, or null if it is not a number."""
    texts = pc.replace_substring(pc.ascii_trim_whitespace(texts), ",", ".")
    is_number = pc.match_substring_regex(texts, f"^{NUMBER}$")
    return pc.if_else(is_number, texts, None).cast(pa.float64())


def combined(table: pa.Table, columns: tuple[str, ...]) -> pa.Array:
    """Returns a key for each row. Each part carries its length, so (a, bc) is not (ab, c)."""
    pieces = []
    for name in columns:
        part = as_text(table[name]).fill_null("").cast(pa.large_binary())
        pieces += [arrays.fixed_width(np.diff(arrays.bounds(part))), part]
    return arrays.join(*pieces)


def numbered(table: pa.Table, columns: tuple[str, ...]) -> np.ndarray:
    """Numbers the rows' `combined` keys by first appearance, without building the keys."""
    found = np.zeros(len(table), np.int64)
    for column in (table[name] for name in columns if table[name].null_count < len(table)):
        coded = arrays.whole(column).dictionary_encode()
        texts = pa.concat_arrays([as_text(coded.dictionary), pa.array([""], pa.large_string())])
        distinct = texts.fill_null("").dictionary_encode()
        own = distinct.indices.take(coded.indices.cast(pa.int64()).fill_null(len(texts) - 1))
        pairs = pa.array(found * len(distinct.dictionary) + arrays.numbers(own))
        found = arrays.numbers(pairs.dictionary_encode().indices).astype(np.int64)
    return found


def hashed(keys: pa.Array) -> np.ndarray:
    """Returns each key's 32-bit hash. It must never change, since --split-by-hash uses it."""
    coded = keys.dictionary_encode()
    return arrays.checksums(coded.dictionary).astype(np.int64)[arrays.numbers(coded.indices)]
