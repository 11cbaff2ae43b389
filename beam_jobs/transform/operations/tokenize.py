"""--tokenize COL=whitespace or COL=chars: cuts texts into tokens for a fitted vocabulary."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from beam_jobs.transform.operations.base import Flattened, Request, TextOperation
from beam_jobs.transform.statistics import Fitted
from readers import arrays
from readers.errors import BuildError
from readers.values.text import buffers
from tfrecord_io.schema import Feature

#: Bytes of text that are cut at a time. Their tokens take up to 30 times as much.
_RUN_SIZE = 1 << 20

#: At which `str.split` cuts. None is above U+3000.
_SPACES = [chr(point).encode() for point in range(0x3001) if chr(point).isspace()]
_IS_SPACE = np.isin(np.arange(256), [space[0] for space in _SPACES if len(space) == 1])
_MAY_START_SPACE = np.isin(np.arange(256), [space[0] for space in _SPACES if len(space) > 1])
_OTHER_SPACE = r"[\x1c-\x1f\x85]|[^ \PZ]"  # those of them at which TensorFlow doesn't cut

Tokens = tuple[np.ndarray, pa.Array]  # the offsets of each text's tokens, and the tokens


class Tokenize(TextOperation):
    key = "tokenize"
    dtypes = ("string",)

    @classmethod
    def check(cls, request: Request) -> None:
        if request.raw.shape:
            raise BuildError(
                f'--tokenize needs one text for each example, and "{request.name}" holds lists. To '
                "give their values ids, use --vocabulary."
            )
        super().check(request)

    def result(self, feature: Feature) -> Feature:
        return replace(feature, shape=(None,))

    def apply(self, values: Flattened, fitted: Fitted) -> Flattened:
        texts, cut = values.values, _characters if self.given[0] == "chars" else _words
        offsets = arrays.bounds(texts)
        starts = np.unique(np.searchsorted(offsets, np.arange(0, offsets[-1] + 1, _RUN_SIZE)))
        lengths, runs = [], []
        for start, end in zip(starts, [*starts[1:], len(texts)], strict=True):
            bounds, tokens = cut(texts[start:end])
            lengths.append(np.diff(bounds))
            runs.append(tokens.dictionary_encode())
        return Flattened(arrays.bounds_of(np.concatenate(lengths)), pa.chunked_array(runs))

    def apply_in_tensorflow(self, values: Any, fitted: Fitted) -> Any:
        import tensorflow as tf

        if self.given[0] == "chars":
            return tf.strings.unicode_split(values, "UTF-8")
        return tf.strings.split(tf.strings.regex_replace(values, _OTHER_SPACE, " "))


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
    """Returns the positions of the bytes of every space that takes two or three bytes."""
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
    """Cuts texts into code points. As in TensorFlow, U+FFFD stands for invalid UTF-8."""
    try:
        values = values.cast(pa.large_string())
    except pa.ArrowInvalid:
        mended = [text.decode(errors="replace") for text in values.to_pylist()]
        values = pa.array(mended, pa.large_string())
    offsets, data = buffers(values)
    starts = np.flatnonzero(data & 0xC0 != 0x80)
    return np.searchsorted(starts, offsets), arrays.binary(np.append(starts, len(data)), data)
