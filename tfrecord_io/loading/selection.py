"""Which features an element holds, in what form, and how they are nested."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tfrecord_io.loading.checks import as_list, check_choice, invalid
from tfrecord_io.loading.options import Contents, Padding, PadValue
from tfrecord_io.manifest import Manifest

Form = Literal["values", "length", "mask", "one_hot", "multi_hot", "step_weights", "row_weights"]
Shift = Literal["without_first", "without_last"] | None


@dataclass(frozen=True)
class View:
    """One array of a batch: a feature in some form, after teacher forcing's `shift`.

    A length is int64 and a mask is bool; the hot forms and the weights are float32. `step_weights`
    is the mask, and `row_weights`, which has no feature, is 1 for each row. Both are 0 in filler.
    """

    feature: str
    form: Form = "values"
    shift: Shift = None


class Selection:
    """What `contents` asks of a dataset. Raises ValueError if the dataset lacks it.

    Attributes:
        needed: The stored features that an element is made from.
        padded: Those of them that the padding arguments apply to, as `padding_of` gives them.
        decode: The function for each needed feature that has one.
    """

    def __init__(self, manifest: Manifest, contents: Contents, has_filler: bool = False) -> None:
        self.features, self.contents, self.has_filler = manifest.features, contents, has_filler
        self.label = manifest.label.feature if manifest.label else None
        self.classes = len(manifest.label.classes) if manifest.label else 0
        decode = contents.decode or {}
        unlabelled = [name for name in self.features if name != self.label]
        for name in decode:
            check_choice("decode key", name, unlabelled)
        self._sequences = [n for n in unlabelled if self.features[n].is_sequence or n in decode]
        self._views = {name: View(name, self._form_of(name)) for name in self.features}
        for name in self._sequences:
            self._views.setdefault(f"{name}_length", View(name, "length"))
            self._views.setdefault(f"{name}_mask", View(name, "mask"))
        self.y = next(iter(self._with_role("target")), self.label) if contents.supervised else None
        self.x = self._default_x() if contents.features is None else as_list(contents.features)
        self._check()
        needed = [self._views[name].feature for name in self.x] + ([self.y] if self.y else [])
        self.needed = list(dict.fromkeys(needed))
        self.decode = {name: decode[name] for name in self.needed if name in decode}
        self.padded = [name for name in self.needed if self._is_padded(name)]
        for name in set(self.padded) - set(self.decode):
            fill_value(self.padding_of(name), self.features[name].dtype)

    def element(self, array_of: Callable[[View], Any]) -> Any:
        """The nest that a model takes, with `array_of(view)` in each view's place."""
        contents, y = self.contents, self.y
        forced = y if contents.teacher_forcing else None

        def given(view: View) -> Any:
            shift: Shift = "without_last" if view.feature == forced else None
            return array_of(View(view.feature, view.form, shift))

        x: Any = {name: given(self._views[name]) for name in self.x}
        unnamed = contents.features is None and contents.supervised and len(x) == 1
        if unnamed or isinstance(contents.features, str):
            x = x[self.x[0]]
        parts = [(x, given(View(forced))) if forced else x]
        if y is not None:
            shift: Shift = "without_first" if forced else None
            parts.append(array_of(View(y, self._form_of(y), shift)))
            if contents.sample_weight:
                parts.append(array_of(View(y, "step_weights", shift)))
        if self.has_filler and not contents.sample_weight:
            parts.append(array_of(View("", "row_weights")))
        return tuple(parts) if len(parts) > 1 else x

    def views(self) -> list[View]:
        """Each distinct array of an element."""
        found: dict[View, None] = {}
        self.element(found.setdefault)
        return list(found)

    def padding_of(self, name: str) -> Padding:
        """A decoded feature that is not in `padded` is only padded to the longest, with zeros."""
        if name in self.padded:
            return self.contents.padding_of(name)
        return Padding(self.contents.padding)

    def _is_padded(self, name: str) -> bool:
        if name not in self.decode or self.features[name].is_sequence:
            return name in self._sequences
        # A function may give a sound or an image, and a caption's max_length must not crop an
        # image. So its result counts as a sequence only where an argument can mean nothing else.
        contents = self.contents
        by_feature = [
            v for v in (contents.max_length, contents.pad_value) if isinstance(v, Mapping)
        ]
        asked = self.views()
        alone = not any(self.features[n].is_sequence for n in self.needed if n != self.label)
        return (
            any(name in values for values in by_feature)
            or any(v.feature == name and (v.shift or v.form != "values") for v in asked)
            or (alone and not by_feature and contents.padding_of(name) != Padding(contents.padding))
        )

    def _form_of(self, name: str) -> Form:
        if name != self.label:
            return "values"
        if self.features[name].is_sequence:
            return "multi_hot"
        return "one_hot" if self.contents.one_hot else "values"

    def _with_role(self, role: str) -> list[str]:
        return [name for name, feature in self.features.items() if feature.role == role]

    def _default_x(self) -> list[str]:
        if not self.contents.supervised:
            return list(self.features)
        inputs = [name for name in self._with_role("feature") if name != self.label]
        if names := self._with_role("source") or inputs:
            return names
        advice = f"No feature is an input by default. Choose from {list(self.features)}."
        raise invalid("features", None, advice)

    def _check(self) -> None:
        contents = self.contents
        for name in self.x:
            check_choice("features", name, self._views)
        contents.check_keys(self._sequences)
        for option in ("teacher_forcing", "sample_weight"):
            if getattr(contents, option) and self.y not in self._sequences:
                raise invalid(option, True, "It needs a dataset whose target is a sequence.")
        if contents.one_hot and (self.label is None or self.label not in [self.y, *self.x]):
            raise invalid("one_hot", True, "It needs a label, and these elements have none.")


def fill_value(options: Padding, dtype: str) -> PadValue:
    """`pad_value` for "string" or a NumPy type. Strings take any number to mean the empty one."""
    value = options.pad_value
    if isinstance(value, str | bytes):
        if dtype == "string":
            return value.encode() if isinstance(value, str) else value
    elif dtype == "string":
        return b""
    elif not dtype.startswith(("int", "uint")):
        return value
    elif math.isfinite(value) and np.iinfo(dtype).min <= value == int(value) <= np.iinfo(dtype).max:
        return int(value)
    advice = "Give one that can, or one for each feature."
    raise invalid("pad_value", value, f"A sequence of {dtype} can't hold it. {advice}")
