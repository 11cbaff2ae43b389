"""Two tensorflow-transform analyzers that work on whole batches.

The library's own vocabulary counts token by token in Python and drops those with a line break.
Its variance leaves rounding noise in a constant channel, which a z-score would then blow up.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa

from beam_jobs.transform import statistics
from beam_jobs.transform.statistics import Moments
from beam_jobs.transform.tft_internals import tf, tft


def mean_and_variance(values: tf.Tensor, keep: Callable[[Moments], None]) -> Sequence[tf.Tensor]:
    """Two float64 [channels], of [rows, channels]. `keep` is called with the result."""
    channels = values.shape[1]
    analyzer = _Analyzer(_AddMoments(channels, keep))
    return tft.experimental.ptransform_analyzer(
        [values], analyzer, [tf.float64] * 2, [[channels]] * 2, name="moments"
    )


def vocabulary(
    tokens: tf.Tensor, most: int | None, keep: Callable[[list[bytes]], None]
) -> tf.Tensor:
    """The distinct ones of [tokens], commonest first. `keep` is called with the result."""
    distinct, _, counts = tf.unique_with_counts(tokens, out_idx=tf.int64)
    analyzer = _Analyzer(_CountTokens(most, keep))
    return tft.experimental.ptransform_analyzer(
        [distinct, counts], analyzer, [tf.string], [[None]], name="vocabulary"
    )[0]


@dataclass
class _AddMoments(beam.CombineFn):
    channels: int
    keep: Callable[[Moments], None]
    outputs = 2

    def create_accumulator(self) -> Moments:
        return Moments.none(self.channels)

    def add_input(self, so_far: Moments, batch: tuple[np.ndarray]) -> Moments:
        return so_far + Moments.of(*batch)

    def merge_accumulators(self, several: Iterable[Moments]) -> Moments:
        return sum(several, self.create_accumulator())

    def results(self, moments: Moments) -> list[np.ndarray]:
        self.keep(moments)
        return [moments.mean, moments.variance]

    def extract_output(self, moments: Moments) -> Moments:
        return moments


@dataclass
class _CountTokens(beam.CombineFn):
    most: int | None
    keep: Callable[[list[bytes]], None]
    outputs = 1

    def create_accumulator(self) -> list[pa.Table]:
        return [statistics.token_counts(np.zeros(0, object), np.zeros(0, np.int64))]

    def add_input(self, so_far: list[pa.Table], batch: Sequence[np.ndarray]) -> list[pa.Table]:
        return statistics.gather_counts([*so_far, statistics.token_counts(*batch)])

    def merge_accumulators(self, several: Iterable[list[pa.Table]]) -> list[pa.Table]:
        return statistics.gather_counts(chain.from_iterable(several))

    def extract_output(self, counts: list[pa.Table]) -> list[bytes]:
        return statistics.commonest(counts, self.most)

    def results(self, tokens: list[bytes]) -> list[np.ndarray]:
        self.keep(tokens)
        return [np.array(tokens, object)]


class _Analyzer(beam.PTransform):
    """Batches to a collection of one array for each of the combiner's results."""

    def __init__(self, combiner: _AddMoments | _CountTokens) -> None:
        super().__init__()
        self._combiner = combiner

    def expand(self, batches: Any) -> tuple[Any, ...]:
        results = batches | beam.CombineGlobally(self._combiner) | beam.Map(self._combiner.results)
        return tuple(
            results | f"Result{index}" >> beam.Map(lambda found, index: found[index], index)
            for index in range(self._combiner.outputs)
        )
