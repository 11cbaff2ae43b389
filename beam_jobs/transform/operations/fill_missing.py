"""--fill-missing: replaces missing values with a given value, or with the mean or median."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from beam_jobs.options.spec import Fitting
from beam_jobs.transform.operations.base import (
    Flattened,
    NumberOperation,
    Operation,
    Request,
    TextOperation,
)
from beam_jobs.transform.statistics import NO_VALUE, Fitted, Moments, Statistic
from readers import arrays
from readers.errors import BuildError

_FITTED = ("mean", "median")


class FillMissing(NumberOperation):
    """Fills numbers. For a feature that is taken as text, it binds as `FillTexts`."""

    key = "fill_missing"
    keeps_units = True

    @classmethod
    def check(cls, request: Request) -> None:
        """Accepts a feature of any type."""

    @classmethod
    def bind(cls, request: Request) -> Operation:
        fills = request.asked[cls]
        if request.feature.dtype != "string":
            return cls(tuple(f if f in (None, *_FITTED) else _number(request, f) for f in fills))
        if fitted := [fill for fill in fills if fill in _FITTED]:
            raise BuildError(
                f'--fill-missing: "{request.column}" holds text or categories, which have no '
                f"{fitted[0]}. Give the value to fill with."
            )
        if request.raw.dtype == "int64":  # 2.0 is the category 2
            fills = tuple(re.sub(r"^(-?\d+)\.0*$", r"\1", fill or "") for fill in fills)
        return FillTexts(tuple((fill or "").encode(errors="surrogateescape") for fill in fills))

    @classmethod
    def may_need_medians(cls, settings: Fitting) -> bool:
        return "median" in settings.get(cls.key, {}).values()

    @property
    def statistics(self) -> tuple[type[Statistic], ...]:
        return (Moments,) if any(fill in _FITTED for fill in self.given) else ()

    @property
    def medians(self) -> list[int]:
        return [index for index, fill in enumerate(self.given) if fill == "median"]

    @property
    def constants(self) -> list[float]:
        return [fill if isinstance(fill, float) else math.nan for fill in self.given]

    def apply(self, values: np.ndarray, fitted: Fitted) -> np.ndarray:
        if (is_missing := np.isnan(values)).any():
            np.copyto(values, self._fills(fitted), where=is_missing)
        return values

    def apply_in_tensorflow(self, values: Any, fitted: Fitted) -> Any:
        import tensorflow as tf

        return tf.where(tf.math.is_nan(values), self._fills(fitted), values)

    def warnings(self, fitted: Fitted) -> Iterator[tuple[int, str]]:
        for index, fill in enumerate(self.given):
            if fill in _FITTED and not fitted["count"][index]:
                yield index, NO_VALUE % fill

    def _fills(self, fitted: Fitted) -> np.ndarray:
        fills = [fitted[f][index] if f in _FITTED else f for index, f in enumerate(self.given)]
        return np.array(fills, float)


class FillTexts(TextOperation):
    """Fills texts. Unlike a filled number, a filled text counts in what is fitted afterwards."""

    key = FillMissing.key

    def apply(self, values: Flattened, fitted: Fitted) -> Flattened:
        fills, texts = pa.array(self.given, pa.large_binary()), values.values
        rows, is_missing = np.arange(len(texts)), np.diff(arrays.bounds(texts)) == 0
        places = np.where(is_missing, rows % len(fills), rows + len(fills))
        return Flattened(values.bounds, pa.concat_arrays([fills, texts]).take(places))

    def apply_in_tensorflow(self, values: Any, fitted: Fitted) -> Any:
        import tensorflow as tf

        return tf.ragged.map_flat_values(lambda t: tf.where(t == "", self.given, t), values)


def _number(request: Request, fill: str) -> float:
    with suppress(ValueError):
        if not math.isinf(number := float(fill)):
            return number
    raise BuildError(
        f'--fill-missing: "{request.name}" holds numbers, but {fill!r} is not a number. Give a '
        "number, mean or median."
    )
