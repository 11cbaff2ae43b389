"""Which features an element holds, in what form, and how they are nested."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np

from tfrecord_io.loading.checks import as_list, check_choice, invalid
from tfrecord_io.loading.options import IGNORED, Contents, Order, Padding
from tfrecord_io.loading.padding import Shift, Truncation
from tfrecord_io.manifest import Manifest
from tfrecord_io.schema import Shape

PackedForm = Literal["segment_ids", "positions"]
Form = Literal[
    "values", "length", "mask", "one_hot", "multi_hot", "step_weights", "row_weights", PackedForm
]
_PACKED_FORMS: tuple[PackedForm, ...] = get_args(PackedForm)


@dataclass(frozen=True)
class View:
    """One array of a batch: a feature in some form, after teacher forcing's `shift`.

    A length is int64 and a mask is bool; the hot forms and the weights are float32. `row_weights`
    has each example's weight, with an axis of size 1 for each further axis of its feature, if it
    names one. `step_weights` has that weight at each step, and 0 in padding and at `ignore_value`.
    Under `pack` there are `segment_ids` and `positions` too, which are int32.
    """

    feature: str
    form: Form = "values"
    shift: Shift = None


class Selection:
    """What `contents` and `order` ask of a dataset. Raises ValueError if the dataset lacks it.

    Attributes:
        weight: The feature that weighs each example's `y`, if there are both.
        needed: The stored features that an element is made from.
        padded: Those of them that the padding arguments apply to, as `padding_of` gives them.
        sequences: Those of `padded` that are stored as sequences.
        windows: The length of each stored sequence that is a window.
        decode: The function for each needed feature that has one.
        joined: For each feature of joined texts, the feature with the second text's start.
        truncations: How each needed feature of joined texts is truncated, if it has a limit.
    """

    def __init__(self, manifest: Manifest, contents: Contents, order: Order) -> None:
        self.features, self.contents = manifest.features, contents
        self.has_filler = order.pad_last_batch
        self.label = manifest.label.feature if manifest.label else None
        self.classes = len(manifest.label.classes) if manifest.label else 0
        self._manifest, self.windows = manifest, manifest.window_lengths
        self.joined = {
            name: each.joined.second_start
            for name, each in manifest.tokenizers.items()
            if each.joined
        }
        decode = contents.decode or {}
        unlabelled = [name for name in self.features if name != self.label]
        for name in decode:
            check_choice("decode key", name, unlabelled)
        self._sequences = [n for n in unlabelled if self.features[n].is_sequence or n in decode]
        self._views = {name: View(name, self._form_of(name)) for name in self.features}
        for name in self._sequences:
            self._views.setdefault(f"{name}_length", View(name, "length"))
            self._views.setdefault(f"{name}_mask", View(name, "mask"))
            for form in _PACKED_FORMS if contents.pack else ():
                self._views.setdefault(f"{name}_{form}", View(name, form))
        self.y = next(iter(self._with_role("target")), self.label) if contents.supervised else None
        self.x = self._default_x() if contents.features is None else as_list(contents.features)
        for name in self.x:
            check_choice("features", name, self._views)
        self._target_in_x = contents.teacher_forcing and self.y not in self._sequences
        if self._target_in_x:
            self.y = self._lone_sequence()
        self._check()
        self.weight = manifest.weight if self.y else None
        needed = [*(self._views[name].feature for name in self.x), self.y, self.weight]
        self.needed = list(dict.fromkeys(filter(None, needed)))
        self.decode = {name: decode[name] for name in self.needed if name in decode}
        self.padded = [name for name in self.needed if self._is_padded(name)]
        self.truncations = {
            name: truncation
            for name in self.padded
            if name in self.joined and (truncation := self._truncation_of(name))
        }
        self.sequences = [name for name in self.padded if self.features[name].is_sequence]
        starts = [self.joined[name] for name in self.truncations]
        self.needed = list(dict.fromkeys([*self.needed, *starts]))
        self._check_sequences(order)
        if contents.pack:
            self._add_boundaries()

    def element(self, array_of: Callable[[View], Any]) -> Any:
        """Returns the nested model input, with `array_of(view)` for each view."""
        contents, y = self.contents, self.y
        forced = y if contents.teacher_forcing else None

        def given(view: View) -> Any:
            return array_of(View(view.feature, view.form, self.shift_of(view.feature)))

        x: Any = {name: given(self._views[name]) for name in self.x}
        unnamed = contents.features is None and contents.supervised and len(x) == 1
        if unnamed or isinstance(contents.features, str):
            x = x[self.x[0]]
        parts = [(x, given(View(forced))) if forced and not self._target_in_x else x]
        shift: Shift = "without_first" if forced else None
        if y is not None:
            parts.append(array_of(View(y, self._form_of(y), shift)))
        # A packed row has several examples, so only its steps can carry their weights.
        if contents.sample_weight or (self.weight and contents.pack and y in self._sequences):
            parts.append(array_of(View(str(y), "step_weights", shift)))
        elif self.weight or self.has_filler:
            # With the axes of a target, a weight broadcasts against the loss of each of its values.
            target = y if y and self.weight and y != self.label else ""
            parts.append(array_of(View(target, "row_weights")))
        return tuple(parts) if len(parts) > 1 else x

    def weights(self, columns: Mapping[str, Any], is_real: Any, arrays: Any = np) -> Any:
        """Returns each example's weight, which is 0 for filler; or None if all weights are 1."""
        if self.weight is None:
            return arrays.asarray(is_real, "float32") if self.has_filler else None
        weights = arrays.asarray(columns[self.weight], "float32")
        return arrays.where(is_real, weights, np.float32(0)) if self.has_filler else weights

    def views(self) -> list[View]:
        """Returns a view for each distinct array of an element."""
        found: dict[View, None] = {}
        self.element(found.setdefault)
        return list(found)

    def shape_of(self, name: str) -> Shape:
        """Returns a feature's stored shape, with the length of a window filled in."""
        return tuple(self.windows.get(name) if n is None else n for n in self.features[name].shape)

    def shift_of(self, name: str) -> Shift:
        """Returns teacher forcing's shift of a feature as an input. `y` keeps as many steps."""
        return "without_last" if self.contents.teacher_forcing and name == self.y else None

    def padding_of(self, name: str, shift: Shift = None) -> Padding:
        """Returns how a feature is padded. `shift` tells `y` from teacher forcing's input.

        A decoded feature that is not in `padded` is only padded to the longest, with zeros.
        """
        contents = self.contents
        if name not in self.padded:
            return Padding(contents.padding)
        pad_id = self._manifest.pad_ids.get(name, 0)
        # Few layers can be trained on a batch that has no step.
        padding = replace(contents.padding_of(name, pad_id), least_width=int(self.y is not None))
        if contents.pack:
            row = contents.row_length(name)
            padding = replace(padding, max_length=min(padding.max_length or row, row))
        if name != self.y:
            return padding
        feature = self.features[name]
        if (feature.dtype, feature.shape) == ("int64", (None,)) and name not in self.decode:
            if shift != "without_last":
                if not contents.sample_weight and self._may_be_real(name):
                    padding = replace(padding, pad_value=IGNORED)
            elif padding.pad_value == IGNORED:  # no embedding has such a row
                padding = replace(padding, pad_value=pad_id)
        return replace(padding, start_id=contents.start_id, ignore_value=contents.ignore_value)

    def _may_be_real(self, name: str) -> bool:
        """Whether a loss could mistake this feature's pad value for a real class or token."""
        manifest, given = self._manifest, self.contents.value_for("pad_value", name)
        tokenizer = manifest.tokenizers.get(name)
        if given is None:
            # A vocabulary that the flags fit reserves 0. A pad token may also be the end token.
            is_fitted = name in manifest.vocabularies and not tokenizer
            return not is_fitted or "preprocessing_fn" in manifest.options
        if manifest.label and name == manifest.label.steps:
            return given in range(self.classes)
        return (
            tokenizer is not None and given != tokenizer.pad_id and given in range(tokenizer.size)
        )

    def _truncation_of(self, name: str) -> Truncation | None:
        options, texts = self.padding_of(name), self._manifest.tokenizers[name].joined
        if options.max_length is None or texts is None or name in self.decode:
            return None
        # Teacher forcing's shift takes one more token away, unless `start_id` makes up for it.
        limit = int(options.max_length) + bool(self.shift_of(name) and options.start_id is None)
        return Truncation.of(texts, limit, options.truncating)

    def _add_boundaries(self) -> None:
        """Adds packed rows' segment ids and positions to `x`, unless `features` is one name."""
        if isinstance(self.contents.features, str):
            return
        self._target_in_x = True
        forced = [self.y] if self.y and self.contents.teacher_forcing else []
        boundaries = [f"{name}_{form}" for name in self.padded for form in _PACKED_FORMS]
        self.x = list(dict.fromkeys([*self.x, *forced, *boundaries]))

    def _lone_sequence(self) -> str:
        """Returns the only sequence in `x`, which teacher forcing shifts if `y` isn't one."""
        found = [name for name in self.x if name in self._sequences]
        if len(found) != 1:
            advice = "It needs a dataset whose target is a sequence, or one sequence in `features`."
            raise invalid("teacher_forcing", True, f"{advice} These elements have {found}.")
        return found[0]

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
        others = [self.label, *self.joined.values()]
        inputs = [name for name in self._with_role("feature") if name not in others]
        if names := self._with_role("source") or inputs:
            return names
        advice = f"No feature is an input by default. Choose from {list(self.features)}."
        raise invalid("features", None, advice)

    def _check(self) -> None:
        contents = self.contents
        contents.check_keys(self._sequences)
        if contents.sample_weight and self.y not in self._sequences:
            raise invalid("sample_weight", True, "It needs a dataset whose target is a sequence.")
        if contents.one_hot and (self.label is None or self.label not in [self.y, *self.x]):
            raise invalid("one_hot", True, "It needs a label, but these batches have none.")

    def _check_sequences(self, order: Order) -> None:
        """Raises ValueError if a sequence argument is given without a suitable sequence."""
        given = vars(self.contents) | vars(order)
        for option in ("pack", "max_tokens", "pad_to_multiple_of", "keep_last", "bucket_by_length"):
            if not (value := given[option]):
                continue
            if self.decode and option in ("pack", "max_tokens"):
                advice = "It plans from stored lengths, so it can't take `decode`."
                raise invalid(option, value, advice)
            if not (self.sequences if option == "bucket_by_length" else self.padded):
                raise invalid(option, value, "It needs a sequence, but these batches have none.")
        for name in set(self.padded) - set(self.decode):
            self.padding_of(name).check_values(self.features[name].dtype)
