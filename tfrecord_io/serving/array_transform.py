"""`load_transform` in NumPy, for a dataset that has pretrained tokenizers and nothing fitted."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tfrecord_io.cells.objects import Notation, as_array, cell_text, is_missing
from tfrecord_io.indexed.padding import ArrayLayout, IdSequences
from tfrecord_io.serving.base import ServedTransform


class ArrayTransform(ServedTransform):
    """Gives arrays, padded as `batches` pads them."""

    def __call__(self, raw: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the stored features that can be computed from `raw`, a batch for each column."""
        found = {}
        for name, batch in self._batches(raw)[0].items():
            tokenizer, given = self._tokenizers[name], [batch]
            if tokenizer.raw.is_sequence:
                words = np.concatenate([np.empty(0, object), *batch])
                given = [words, np.fromiter(map(len, batch), np.int64)]
            ids, counts, *starts = tokenizer(*given)
            found[name] = ArrayLayout(IdSequences(ids, counts), self._padding_of(name)).array()
            if joined := tokenizer.saved.joined:
                found[joined.second_start] = starts[0]
        return found

    def _converted(self, name: str, values: list[Any], are_channels: bool) -> np.ndarray:
        if are_channels:
            return np.column_stack([self._texts(name, each) for each in values])
        if not self._raw[name].is_sequence:
            return self._texts(name, values[0])
        return np.fromiter(
            (self._texts(name, [] if is_missing(n) else n) for n in values[0]), object
        )

    def _texts(self, name: str, values: Any) -> np.ndarray:
        """Returns the values as UTF-8, trimmed as in the build, and empty where missing."""
        saved, notation = self._tokenizers[name].saved, Notation()
        blanks = b" \t" if saved.trims else b""
        markers = {cell_text(marker, notation) for marker in saved.na_values}
        texts = (cell_text(value, notation).strip(blanks) for value in as_array(values, ()))
        return np.array([b"" if text in markers else text for text in texts], object)
