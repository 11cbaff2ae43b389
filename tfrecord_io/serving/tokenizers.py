"""A dataset's pretrained tokenizer, applied to tensors."""

from itertools import chain

import numpy as np
import tensorflow as tf

from tfrecord_io.dataset_files import PathLike, join, open_binary
from tfrecord_io.errors import DatasetError
from tfrecord_io.manifest import SavedTokenizer
from tfrecord_io.schema import Feature
from tfrecord_io.serving.cleaning import Cleaning


class ServedTokenizer:
    """Turns a batch of `raw` values, once `cleaning` has been applied, into ragged ids."""

    def __init__(self, path: PathLike, saved: SavedTokenizer) -> None:
        from tfrecord_io.tokenizing import TextEncoder  # other transforms don't need the library

        self.raw = Feature("string", (None,) if saved.takes == "words" else ())
        self.cleaning = Cleaning(trims=saved.trims, na_values=saved.na_values)
        self._takes, self._space_first = saved.takes, saved.space_first
        with open_binary(file := join(path, saved.path)) as stream:
            try:
                self._encoder = TextEncoder(stream.read().decode())
            except ValueError as error:
                raise DatasetError(f"{file} is not a tokenizer: {error}") from None

    def __call__(self, batch: tf.Tensor | tf.RaggedTensor) -> tf.RaggedTensor:
        given = [batch.values, batch.row_lengths()] if self.raw.shape else [batch]
        found = tf.numpy_function(self._ids, given, [tf.int64, tf.int64], stateful=False)
        ids, counts = (tf.ensure_shape(each, [None]) for each in found)
        return tf.RaggedTensor.from_row_lengths(ids, counts, validate=False)

    def _ids(self, values: np.ndarray, counts: np.ndarray | None = None) -> list[np.ndarray]:
        texts = list(map(bytes.decode, values))
        if self._takes == "text":
            found = self._encoder.texts([texts])
        else:
            if counts is None:
                sentences = list(map(str.split, texts))
                texts, counts = list(chain(*sentences)), np.fromiter(map(len, sentences), np.int64)
            found, _ = self._encoder.words(texts, np.arange(len(texts)), counts, self._space_first)
        return [each.astype(np.int64) for each in found]
