"""A dataset's pretrained tokenizer, applied to arrays of cleaned texts."""

from itertools import chain

import numpy as np

from tfrecord_io.dataset_files import PathLike, join, read_tokenizer
from tfrecord_io.loading.options import Padding
from tfrecord_io.loading.padding import Truncation
from tfrecord_io.manifest import SavedTokenizer
from tfrecord_io.schema import Feature


class ServedTokenizer:
    """Turns a batch of `raw` values into ids. Two joined texts are truncated as `cutting` says."""

    def __init__(self, path: PathLike, saved: SavedTokenizer, cutting: Padding | None) -> None:
        self._encoder = read_tokenizer(join(path, saved.path))
        self.saved, self._truncation = saved, None
        self.raw = Feature("string", (None,) if saved.takes == "words" else ())
        if joined := saved.joined:
            self.raw = Feature("string", (2,), channels=joined.columns)
            if cutting and cutting.max_length:
                limit = int(cutting.max_length)
                self._truncation = Truncation.of(joined, limit, cutting.truncating)

    def __call__(self, values: np.ndarray, counts: np.ndarray | None = None) -> list[np.ndarray]:
        """Returns the concatenated ids, each example's count, and any second texts' starts.

        Args:
            values: UTF-8 bytes. Lists of words lie end to end.
            counts: How many words each list has.
        """
        texts = list(map(bytes.decode, values.flat))
        if self.saved.joined:
            found = self._joined(texts)
        elif self.saved.takes == "text":
            found = [*self._encoder.texts([texts])]
        else:
            if counts is None:
                sentences = list(map(str.split, texts))
                texts, counts = list(chain(*sentences)), np.fromiter(map(len, sentences), np.int64)
            indices = np.arange(len(texts))
            found = [*self._encoder.words(texts, indices, counts, self.saved.space_first)[0]]
        return [each.astype(np.int64) for each in found]

    def _joined(self, texts: list[str]) -> list[np.ndarray]:
        (ids, counts), starts = self._encoder.joined(self._encoder.texts([texts], special=False))
        if self._truncation:
            is_kept, counts, starts = self._truncation.apply(counts, starts)
            ids = ids[is_kept]
        return [ids, counts, starts]
