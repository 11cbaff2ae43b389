"""--normalize: z-scores, for each channel."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from beam_jobs.transform.operations.base import NumberOperation, flushed, named_channels
from beam_jobs.transform.statistics import NO_VALUE, Fitted, Moments

#: Numbers within this many powers of two from 1 are scaled with no risk of overflow.
_ORDINARY = 256
_CONSTANT = "the training split has only one value of {names}, so it is centred and not scaled."


class Normalize(NumberOperation):
    key = "normalize"
    statistics = (Moments,)

    def apply(self, values: np.ndarray, fitted: Fitted) -> np.ndarray:
        unit, centre, factor = self._coefficients(fitted)
        if (unit != 1).any():
            values = flushed(values) * unit
        values -= centre
        values *= factor
        return values

    def apply_in_tensorflow(self, values: Any, fitted: Fitted) -> Any:
        unit, centre, factor = self._coefficients(fitted)
        return (values * unit - centre) * factor

    def warnings(self, fitted: Fitted) -> Iterator[tuple[int, str]]:
        for index, is_named in enumerate(self.given):
            if is_named and not fitted["deviation"][index]:
                yield index, _CONSTANT if fitted["count"][index] else NO_VALUE % "mean"

    def _coefficients(self, fitted: Fitted) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns the unit, centre and factor. The unit is 1 except for huge or tiny numbers."""
        mean, deviation = fitted["mean"], fitted["deviation"]
        is_divided = named_channels(self) & (deviation > 0)
        exponent = np.frexp(np.maximum(abs(mean), deviation))[1].clip(-1000, 1000)
        unit = np.ldexp(1.0, np.where(is_divided & (abs(exponent) > _ORDINARY), -exponent, 0))
        return unit, mean * unit, 1 / np.where(is_divided, deviation * unit, 1)
