"""Finds a transform's inputs among a caller's values, whichever library then computes it."""

import difflib
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

from tfrecord_io.dataset_files import PathLike
from tfrecord_io.loading.options import Contents, Padding
from tfrecord_io.manifest import Manifest
from tfrecord_io.schema import METADATA_ROLES, Feature
from tfrecord_io.serving.tokenizers import ServedTokenizer


class ServedTransform(ABC):
    """`signature` is that of the fitted transform, if the dataset has one."""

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
        self._label = manifest.label and manifest.label.feature
        self._stored, self._contents, self._pad_ids = manifest.features, contents, manifest.pad_ids
        contents.check_keys([name for name in self._needs if self._stored[name].is_sequence])
        self._tokenizers = {}
        for name, saved in manifest.tokenizers.items():
            cutting = self._padding_of(name) if saved.joined else None
            self._tokenizers[name] = ServedTokenizer(path, saved, cutting)
            self._raw[name], self._columns[name] = self._tokenizers[name].raw, saved.column
            if saved.joined:
                self._raw.pop(saved.joined.second_start, None)
                self._needs[saved.joined.second_start] = [name]

    @abstractmethod
    def _converted(self, name: str, values: list[Any], are_channels: bool) -> Any:
        """A raw feature's cleaned batch, from its one entry of `values` or one for each channel."""

    def _padding_of(self, name: str) -> Padding:
        return self._contents.padding_of(name, self._pad_ids.get(name, 0))

    def _batches(self, raw: Mapping[str, Any]) -> tuple[dict[str, Any], tuple[str, ...]]:
        """The raw features that are needed, and the names of the stored ones that follow."""
        keys = {name: found for name in self._raw if (found := self._keys(name, raw))}
        outputs = tuple(name for name, needs in self._needs.items() if keys.keys() >= set(needs))
        names = list(dict.fromkeys(name for output in outputs for name in self._needs[output]))
        if not names:
            needed = dict.fromkeys(name for needs in self._needs.values() for name in needs)
            raise ValueError(
                f"No stored feature follows from {list(raw)}. The transform also takes "
                f"{self._absent(needed, raw)}."
            )
        self._warn_of_strays(raw, keys)
        inputs = {name: self._batch(name, keys[name], raw) for name in names}
        counts = {name: each.shape[0] for name, each in inputs.items()}
        if len(set(counts.values()) - {None}) > 1:
            raise ValueError(f"Each name needs a value for each example, and they have {counts}.")
        return inputs, outputs

    def _keys(self, name: str, raw: Mapping[str, Any]) -> tuple[str, ...]:
        """Where a feature is in `raw`: under its own name, its column's, or its channels'."""
        choices = [(name,), (self._columns.get(name, name),), self._raw[name].channels]
        if name in self._tokenizers and self._tokenizers[name].saved.joined:
            choices = choices[-1:]  # one of the two texts may have the feature's name
        return next((keys for keys in choices if all(key in raw for key in keys)), ())

    def _warn_of_strays(self, raw: Mapping[str, Any], keys: Mapping[str, tuple[str, ...]]) -> None:
        """A column that the transform doesn't take may be a misspelling of one that it lacks."""
        lacking = {
            need: None
            for output, needs in self._needs.items()
            for need in needs
            if need not in keys and self._stored[output].role not in METADATA_ROLES
        }
        used = {self._label, *(key for found in keys.values() for key in found)}
        if not lacking or not (strays := [key for key in raw if key not in used]):
            return
        wanted = self._absent(lacking, raw)
        folded = {key.casefold(): key for key in wanted}
        hints = "".join(
            f" Is {stray!r} meant to be {folded[close]!r}?"
            for stray in strays
            for close in difflib.get_close_matches(str(stray).casefold(), folded, 1)
        )
        warnings.warn(
            f"The transform ignores {strays}, and leaves out what needs {wanted}.{hints}",
            stacklevel=4,
        )

    def _absent(self, names: Iterable[str], raw: Mapping[str, Any]) -> list[str]:
        """The columns of these features that `raw` lacks."""
        columns = (self._raw[name].channels or [self._columns.get(name, name)] for name in names)
        return [key for keys in columns for key in keys if key not in raw]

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
