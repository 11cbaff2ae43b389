"""Finds a transform's inputs among a caller's values, for both NumPy and TensorFlow."""

import difflib
import json
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

from tfrecord_io.dataset_files import PathLike, check_files, join, open_binary
from tfrecord_io.loading.options import Contents, Padding
from tfrecord_io.manifest import Manifest
from tfrecord_io.schema import METADATA_ROLES, Feature
from tfrecord_io.serving.tokenizers import ServedTokenizer


class ServedTransform(ABC):
    """Base of the served transforms. `signature` is the fitted transform's, if there is one."""

    _bad_values: tuple[type[Exception], ...] = (TypeError, ValueError)

    def __init__(
        self,
        path: PathLike,
        manifest: Manifest,
        contents: Contents,
        signature: Mapping[str, Any] | None = None,
    ) -> None:
        needs = {name: [name] for name in manifest.tokenizers}
        signature = signature or {"inputs": {}, "columns": {}, "needs": needs}
        self._fed = {
            name: Feature(each["dtype"], tuple(each["shape"]), channels=tuple(each["channels"]))
            for name, each in signature["inputs"].items()
        }
        self._raw = dict(self._fed)  # the graph takes a tokenizer's ids, and the caller its text
        self._columns: dict[str, str] = dict(signature["columns"])
        self._needs: dict[str, list[str]] = dict(signature["needs"])
        self._is_forecast = "horizon" in manifest.options
        self._label = manifest.label and manifest.label.feature
        self._stored, self._contents, self._pad_ids = manifest.features, contents, manifest.pad_ids
        contents.check_keys([name for name in self._needs if self._stored[name].is_sequence])
        self._mapped, self._tokenizers = _mapped_columns(path, manifest), {}
        for name, saved in manifest.tokenizers.items():
            cutting = self._padding_of(name) if saved.joined else None
            self._tokenizers[name] = ServedTokenizer(path, saved, cutting)
            self._raw[name], self._columns[name] = self._tokenizers[name].raw, saved.column
            if saved.joined:
                self._raw.pop(saved.joined.second_start, None)
                self._needs[saved.joined.second_start] = [name]

    @abstractmethod
    def _converted(self, name: str, values: list[Any], are_channels: bool) -> Any:
        """Returns a raw feature's cleaned batch, from one entry of `values` or one per channel."""

    def _padding_of(self, name: str) -> Padding:
        return self._contents.padding_of(name, self._pad_ids.get(name, 0))

    def _batches(
        self, raw: Mapping[str, Any], only: str = ""
    ) -> tuple[dict[str, Any], tuple[str, ...]]:
        """Returns the needed raw features, and the names of the stored features they produce.

        With `only`, the values are the columns of that one stored feature.
        """
        keys = {name: found for name in self._raw if (found := self._keys(name, raw))}
        if not only:
            outputs = self._outputs(keys)
            self._check_columns(raw, keys, outputs)
        elif lacking := self._absent((n for n in self._needs[only] if n not in keys), raw):
            raise ValueError(f'The dict for "{self._group(only)}" also needs {lacking}.')
        else:
            outputs = (only,)
        names = list(dict.fromkeys(name for output in outputs for name in self._needs[output]))
        if not names:
            needed = dict.fromkeys(name for needs in self._needs.values() for name in needs)
            raise ValueError(
                f"No stored feature can be computed from {list(raw)}. The transform also takes "
                f"{self._absent(needed, raw)}."
            )
        inputs = {name: self._batch(name, keys[name], raw) for name in names}
        counts = {name: each.shape[0] for name, each in inputs.items()}
        if len(set(counts.values()) - {None}) > 1:
            raise ValueError(
                "Each name needs one value for each example, but the numbers of values are "
                f"{counts}."
            )
        return inputs, outputs

    def _outputs(self, keys: Mapping[str, tuple[str, ...]]) -> tuple[str, ...]:
        """Returns the stored features that can be computed from these raw features.

        A column that holds a window's steps does not also give its future steps, time or id.
        """
        found = [name for name, needs in self._needs.items() if keys.keys() >= set(needs)]
        used = {name: {key for need in self._needs[name] for key in keys[need]} for name in found}
        roles = {name: self._stored[name].role for name in found}
        later = [name for name in found if self._group(name) == "future" and self._is_forecast]
        past = [n for n in found if roles[n] in ("source", "feature") and n not in later]
        steps = set().union(*(used[name] for name in past if self._stored[name].is_sequence))
        described = ("time", "id", "target") if self._is_forecast else ("time", "id")
        later += [name for name in found if roles[name] in described]
        return tuple(name for name in found if name not in later or steps.isdisjoint(used[name]))

    def _group(self, name: str) -> str:
        """Returns the key under which a caller may give a dict of this feature's columns."""
        return "future" if self._is_forecast and name.startswith("future_") else name

    def _keys(self, name: str, raw: Mapping[str, Any]) -> tuple[str, ...]:
        """Returns a feature's keys in `raw`: its own name, its column's, or its channels'."""
        choices = [(name,), (self._columns.get(name, name),), self._raw[name].channels]
        if name in self._tokenizers and self._tokenizers[name].saved.joined:
            choices = choices[-1:]  # one of the two texts may have the feature's name
        return next((keys for keys in choices if all(key in raw for key in keys)), ())

    def _check_columns(
        self, raw: Mapping[str, Any], keys: Mapping[str, tuple[str, ...]], outputs: Iterable[str]
    ) -> None:
        """Raises if a model's input lacks some of its columns, or one that --map makes.

        A whole feature may be left out. That gives a warning if an unknown name may be a
        misspelling.
        """
        roles = {name: self._stored[name].role for name in self._needs}
        inputs = [n for n in outputs if roles[n] not in (*METADATA_ROLES, "target")]
        used = {key for name in inputs for need in self._needs[name] for key in keys[need]}
        known = {self._label, *self._raw, *self._columns.values(), *self._columns_of(self._raw)}
        strays, wanted = [key for key in raw if key not in known], []
        for name, needs in self._needs.items():
            lacking = self._absent((need for need in needs if need not in keys), raw)
            if not lacking or roles[name] in METADATA_ROLES:
                continue
            wanted += lacking
            if roles[name] == "target" or self._label in needs:  # unknown when a model is served
                continue
            if made := [key for key in lacking if key in self._mapped]:
                raise ValueError(
                    f'"{name}" needs {made}, which the build\'s --map function made. Call that '
                    "function on the rows first, and give its result."
                )
            if any(key in raw and key not in used for key in self._columns_of(needs)):
                raise ValueError(
                    f'Only some columns of "{name}" were given. It also takes {lacking}.'
                    + _hints(strays, lacking)
                )
        if wanted and strays and outputs:
            lost = f"skips the features that need {wanted}.{_hints(strays, wanted)}"
            warnings.warn(f"The transform ignores {strays}, and {lost}", stacklevel=4)

    def _columns_of(self, names: Iterable[str]) -> list[str]:
        """Returns the columns of these raw features."""
        columns = (self._raw[name].channels or [self._columns.get(name, name)] for name in names)
        return [key for keys in columns for key in keys]

    def _absent(self, names: Iterable[str], raw: Mapping[str, Any]) -> list[str]:
        return [key for key in self._columns_of(names) if key not in raw]

    def _batch(self, name: str, keys: tuple[str, ...], raw: Mapping[str, Any]) -> Any:
        feature = self._raw[name]
        try:
            are_channels = keys == feature.channels and keys != (name,)
            return self._converted(name, [raw[key] for key in keys], are_channels)
        except self._bad_values as error:
            shape = ", ".join(str(size or "time") for size in ("batch", *feature.shape))
            raise ValueError(
                f'"{name}" should be a batch of {feature.dtype}, shaped [{shape}]: {error}'
            ) from None


def _hints(given: Iterable[Any], wanted: Iterable[str]) -> str:
    """Returns a hint for each given name that may be a misspelling of a wanted name."""
    folded = {key.casefold(): key for key in wanted}
    return "".join(
        f" Is {name!r} meant to be {folded[close]!r}?"
        for name in given
        for close in difflib.get_close_matches(str(name).casefold(), folded, 1)
    )


def _mapped_columns(path: PathLike, manifest: Manifest) -> set[str]:
    """Returns the columns that --map added to the input, as far as the dataset records them."""
    if "map" not in manifest.options or not manifest.settled:
        return set()
    check_files(path, manifest, file := f"{manifest.settled}/columns.json", client=False)
    with open_binary(join(path, file)) as stream:
        tables = json.load(stream)
    return tables["input"]["columns"].keys() - tables["before_map"]["columns"].keys()
