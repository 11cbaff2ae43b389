"""A TFDS builder. Prints its seconds, imports excluded."""

import csv
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf  # noqa: F401  TFDS would import it on the clock
import tensorflow_datasets as tfds

from benchmarks.baselines.columns import CLASSES, DECIMALS, INTEGERS, LABEL, TEXTS, typed


class Rows(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self) -> Any:
        features = dict.fromkeys(DECIMALS, np.float32) | dict.fromkeys(INTEGERS, np.int64)
        features |= dict.fromkeys(TEXTS, np.str_) | {LABEL: tfds.features.ClassLabel(names=CLASSES)}
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, _: object) -> dict[str, Any]:
        return {"train": self._generate_examples()}

    def _generate_examples(self) -> Iterator[tuple[int, dict[str, Any]]]:
        with open(sys.argv[1], newline="") as file:
            next(rows := csv.reader(file))
            yield from enumerate(map(typed, rows))


if __name__ == "__main__":
    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    builder = Rows(data_dir=sys.argv[2])
    start = time.perf_counter()
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False)
    )
    print(time.perf_counter() - start)
