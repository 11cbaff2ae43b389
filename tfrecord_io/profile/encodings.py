"""How the fitted flags changed each column, and the way back to the input's units."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np

from tfrecord_io.dataset_files import check_files, join, open_binary
from tfrecord_io.errors import DatasetError
from tfrecord_io.manifest import Manifest
from tfrecord_io.schema import Feature


@dataclass(frozen=True)
class Encoding:
    """How one column of the input is stored: as one channel, or as one for each category."""

    one_hot: str = ""  # the column's name, if it is one-hot
    width: int = 1
    is_logged: bool = False
    mean: float = 0.0
    deviation: float = 1.0

    @property
    def is_scaled(self) -> bool:
        return (self.is_logged, self.mean, self.deviation) != (False, 0, 1)

    @np.errstate(all="ignore")
    def restored(self, stored: np.ndarray) -> np.ndarray:
        """Undoes --normalize and --log. Digits that storing has lost are rounded away."""
        centred = stored.astype(np.float64) * self.deviation
        values = centred + self.mean
        error = abs(centred) * np.finfo(stored.dtype).eps + abs(self.mean) * 1e-15
        if self.is_logged:
            values = np.sign(values) * np.expm1(abs(values))
            error *= 1 + abs(values)
        scale = 10 ** np.floor(-np.log10(error)).clip(-300, 300)
        rounded = np.round(values * scale) / scale + 0.0  # the sum turns -0 into 0
        return np.where(np.isfinite(rounded), rounded, values)


def channel_count(feature: Feature) -> int:
    """Returns the size of a fixed last axis, or else 1."""
    return (feature.shape and feature.shape[-1]) or 1


def read_encodings(folder: str, manifest: Manifest) -> dict[str, list[Encoding]]:
    """Returns, for each feature of numbers that a flag has changed, its columns in order.

    What a --preprocessing-fn does is not known, and an older dataset records no scaling.
    """
    if not manifest.transform or "preprocessing_fn" in manifest.options:
        return {}
    paths = [f"{manifest.transform.path}/{name}.json" for name in ("signature", "statistics")]
    check_files(folder, manifest, *paths)
    try:
        signature, statistics = (_read_json(join(folder, path)) for path in paths)
        return {
            name: list(_encodings(feature, signature["needs"][name], signature, statistics))
            for name, feature in manifest.features.items()
            if feature.dtype.startswith("float") and name in signature["needs"]
        }
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        place = join(folder, manifest.transform.path)
        raise DatasetError(f"{place} does not describe the dataset: {error!r}.") from None


def _encodings(
    feature: Feature, parts: list[str], signature: Any, statistics: Any
) -> Iterator[Encoding]:
    done, columns = 0, [name for part in parts for name in signature["inputs"][part]["channels"]]
    for part in parts:
        raw, operations = signature["inputs"][part], signature.get("operations", {}).get(part, {})
        if raw["dtype"] == "string":
            column = raw["channels"][0] if len(raw["channels"]) == 1 else part
            own = f"{column}="
            others = tuple(name for name in columns if name.startswith(own))  # such as `town=port`
            rest = feature.channels[done:]
            is_its_own = (name.startswith(own) and not name.startswith(others) for name in rest)
            done += (width := sum(takewhile(bool, is_its_own)))
            yield Encoding(column, width)
            continue
        for at in range(channel_count(Feature(raw["dtype"], tuple(raw["shape"])))):
            flags = {key for key, is_named in operations.items() if is_named[at]}
            fitted = statistics[part] if "normalize" in flags else {}
            mean, deviation = (fitted and fitted[key][at] for key in ("mean", "deviation"))
            yield Encoding("", 1, "log" in flags, float(mean or 0), float(deviation or 1))
            done += 1
    if done != channel_count(feature):
        raise ValueError(f"{parts} have {done} channels")


def _read_json(file: str) -> Any:
    with open_binary(file, client=True) as stream:
        return json.loads(stream.read())
