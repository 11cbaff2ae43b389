"""A column's texts with their gaps filled, and cut into tokens. `graph` does the same."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from beam_jobs.transform.plan import FeatureTransform
from readers import arrays
from readers.values.text import buffers

#: Bytes of text that are cut at a time. Their tokens take up to 30 times as much.
_RUN_SIZE = 1 << 20

#: At which `str.split` cuts. None is above U+3000.
_SPACES = [chr(point).encode() for point in range(0x3001) if chr(point).isspace()]
_IS_SPACE = np.isin(np.arange(256), [space[0] for space in _SPACES if len(space) == 1])
_MAY_START_SPACE = np.isin(np.arange(256), [space[0] for space in _SPACES if len(space) > 1])

Tokens = tuple[np.ndarray, pa.Array]  # the offsets of each text's tokens, and the tokens


def texts(column: pa.Array | pa.ChunkedArray, transform: FeatureTransform) -> pa.Array:
    """The column's values as bytes, flat. A gap that has no fill is empty."""
    values = arrays.flat(column)
    values = values.cast(pa.large_string()) if pa.types.is_integer(values.type) else values
    values = values.cast(pa.large_binary()).fill_null(b"")
    if not any(transform.fills):
        return values
    fills = pa.array(transform.text_fills, pa.large_binary())
    rows = np.arange(len(values))
    is_gap = np.diff(arrays.bounds(values)) == 0
    return pa.concat_arrays([fills, values]).take(
        np.where(is_gap, rows % len(fills), rows + len(fills))
    )


def cut(values: pa.Array, unit: str | None) -> Iterator[tuple[np.ndarray, pa.DictionaryArray]]:
    """For each run of the texts, how many tokens each has, and those. With no unit, each is one."""
    offsets = arrays.bounds(values)
    starts = np.searchsorted(offsets, np.arange(0, offsets[-1] + 1, _RUN_SIZE))
    for run in np.split(np.arange(len(values)), np.unique(starts)[1:]):
        tokens = values.slice(run[0] if len(run) else 0, len(run))
        bounds = np.arange(len(tokens) + 1)
        if unit:
            bounds, tokens = _characters(tokens) if unit == "chars" else _words(tokens)
        yield np.diff(bounds), tokens.dictionary_encode()


def _words(values: pa.Array) -> Tokens:
    offsets, data = buffers(values)
    is_kept = ~_IS_SPACE[data]
    is_kept[_wide_spaces(offsets, data)] = False
    follows_cut = np.append(True, ~is_kept)
    follows_cut[offsets] = True
    is_first = follows_cut[:-1] & is_kept
    kept = data[is_kept]
    tokens = arrays.binary(np.append(np.flatnonzero(is_first[is_kept]), len(kept)), kept)
    return np.searchsorted(np.flatnonzero(is_first), offsets), tokens


def _wide_spaces(offsets: np.ndarray, data: np.ndarray) -> np.ndarray:
    """Where the bytes are of the spaces that take two or three."""
    starts = np.flatnonzero(data >= 0xC2)
    starts = starts[_MAY_START_SPACE[data[starts]]]
    found, code = [], data[starts].astype(np.int64)
    for size in (2, 3):
        code = code << 8 | data.take(starts + size - 1, mode="clip")
        hits = starts[np.isin(code, [int.from_bytes(s) for s in _SPACES if len(s) == size])]
        hits = hits[hits + size <= offsets[np.searchsorted(offsets, hits, "right")]]
        found.append((hits[:, None] + np.arange(size)).ravel())
    return np.concatenate(found)


def _characters(values: pa.Array) -> Tokens:
    """As in TensorFlow, U+FFFD stands for bytes that are not UTF-8."""
    try:
        values = values.cast(pa.large_string())
    except pa.ArrowInvalid:
        mended = [text.decode(errors="replace") for text in values.to_pylist()]
        values = pa.array(mended, pa.large_string())
    offsets, data = buffers(values)
    starts = np.flatnonzero(data & 0xC0 != 0x80)
    return np.searchsorted(starts, offsets), arrays.binary(np.append(starts, len(data)), data)
