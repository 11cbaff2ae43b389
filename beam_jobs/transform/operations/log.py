"""--log: a signed logarithm, for amounts that span several orders of magnitude."""

from typing import Any

import numpy as np

from beam_jobs.transform.operations.base import NumberOperation
from beam_jobs.transform.statistics import Fitted


class Log(NumberOperation):
    """Computes `sign(x) * log(1 + abs(x))`, which is defined for zero and negative numbers too."""

    key = "log"

    def apply(self, values: np.ndarray, fitted: Fitted) -> np.ndarray:
        return np.sign(values) * np.log1p(np.abs(values))

    def apply_in_tensorflow(self, values: Any, fitted: Fitted) -> Any:
        import tensorflow as tf

        return tf.sign(values) * tf.math.log1p(tf.abs(values))
