"""Both loaders' arguments, one frozen group for each concern. Each refuses bad values when made."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cache
from inspect import Parameter, signature
from numbers import Real
from typing import Any, Literal, TypedDict, cast

import numpy as np

from tfrecord_io.dataset_files import PathLike
from tfrecord_io.loading.checks import as_list, check_choice, check_integer, check_weights, invalid

Side = Literal["pre", "post"]
PadTo = Literal["longest", "max_length"] | None
PadValue = float | str | bytes
Pack = int | Mapping[str, int] | None

#: The label that the losses of PyTorch and transformers ignore.
IGNORED = -100
_STEP_VALUES = ("pad_value", "start_id", "ignore_value")


@dataclass(frozen=True)
class Padding:
    """How the sequences of one feature become one tensor. Only `y` has the last two."""

    padding: Side = "post"
    truncating: Side = "post"
    max_length: int | None = None
    pad_value: PadValue = 0
    pad_to: PadTo = "longest"
    pad_to_multiple_of: int | None = None
    keep_last: bool = False
    least_width: int = 0  # the steps that a batch of empty sequences is padded to
    start_id: PadValue | None = None
    ignore_value: PadValue | None = None

    def __post_init__(self) -> None:
        check_choice("padding", self.padding, ("pre", "post"))
        check_choice("truncating", self.truncating, ("pre", "post"))
        check_choice("pad_to", self.pad_to, ("longest", "max_length", None))
        if self.max_length is not None:
            check_integer("max_length", self.max_length, least=1)
        elif self.pad_to == "max_length":
            raise invalid("pad_to", self.pad_to, "Give max_length too, or use 'longest' or None.")
        for option in _STEP_VALUES:
            is_given = (value := getattr(self, option)) is not None or option == "pad_value"
            if is_given and not isinstance(value, Real | str | bytes):
                raise invalid(option, value, "Give a number or a string.")
        if (multiple := self.pad_to_multiple_of) is not None:
            check_integer("pad_to_multiple_of", multiple, least=1)
            fixed_width = self.max_length if self.pad_to == "max_length" else None
            if self.pad_to is None or (fixed_width and fixed_width % multiple):
                advice = "It needs pad_to='longest', or a max_length that is a multiple of it."
                raise invalid("pad_to_multiple_of", multiple, advice)

    def check_values(self, dtype: str) -> None:
        """Raises ValueError for a value that a sequence of `dtype` can't hold."""
        for option in _STEP_VALUES:
            if getattr(self, option) is not None:
                self.typed(option, dtype)

    def typed(self, option: str, dtype: str) -> np.ndarray:
        """Returns `pad_value`, `start_id` or `ignore_value` as a scalar array of `dtype`.

        `dtype` is "string" or a NumPy type. A number as `pad_value` pads strings with b"".
        """
        value = getattr(self, option)
        is_text = isinstance(value, str | bytes)
        if dtype == "string":
            if is_text or option == "pad_value":
                text = value.encode() if isinstance(value, str) else value
                return np.array(text if is_text else b"", object)
        elif not is_text and (not dtype.startswith(("int", "uint")) or _is_whole(value, dtype)):
            return np.array(value, dtype)
        more = ", or one for each feature" if option == "pad_value" else ""
        advice = f"A sequence of {dtype} can't hold it. Give a value of that type{more}."
        raise invalid(option, value, advice)


@dataclass(frozen=True)
class Contents:
    """The features of a batch, and their form. `max_length` and `pad_value` may be by feature."""

    padding: Side = "post"
    truncating: Side = "post"
    max_length: int | Mapping[str, int] | None = None
    pad_value: PadValue | Mapping[str, PadValue] | None = None
    pad_to: PadTo = "longest"
    features: str | Sequence[str] | None = None
    supervised: bool = True
    one_hot: bool = False
    teacher_forcing: bool = False
    sample_weight: bool = False
    decode: Mapping[str, Callable[[Any], Any]] | None = None
    pad_to_multiple_of: int | None = None
    start_id: PadValue | None = None
    keep_last: bool = False
    ignore_value: PadValue | None = None
    pack: Pack = None

    def __post_init__(self) -> None:
        _check_flags(self)
        _check_needs(self, start_id="teacher_forcing", ignore_value="sample_weight")
        if self.pack is not None:
            self._check_pack()
        elif self.keep_last and not self.max_length:
            advice = "It needs max_length or pack, since nothing is truncated otherwise."
            raise invalid("keep_last", True, advice)
        if self.features is not None and not as_list(self.features):
            raise invalid("features", self.features, "Give a name or a list of names.")
        _check_needs(self, teacher_forcing="supervised", sample_weight="supervised")
        decode = {} if self.decode is None else self.decode
        if not (isinstance(decode, Mapping) and all(map(callable, decode.values()))):
            raise invalid("decode", decode, "Give a dict of feature name to function.")
        # The padding arguments are checked even where there turns out to be no sequence.
        for name in self.max_length if isinstance(self.max_length, Mapping) else [""]:
            self.padding_of(name)

    def check_keys(self, sequences: list[str]) -> None:
        """Raises ValueError if a per-feature dict names a feature not in `sequences`."""
        for option in ("max_length", "pad_value", "pack"):
            if isinstance(by_feature := getattr(self, option), Mapping):
                for name in by_feature:
                    check_choice(f"{option} key", name, sequences)

    def padding_of(self, name: str, pad_id: int = 0) -> Padding:
        """Returns one feature's padding. `pad_id` is its pad value unless the user gave one."""
        max_length, pad_value = (
            self.value_for("max_length", name),
            self.value_for("pad_value", name),
        )
        if self.pad_to == "max_length" and max_length is None and self.max_length is not None:
            advice = f"It has no length for {name!r}, and pad_to='max_length' needs one."
            raise invalid("max_length", self.max_length, advice)
        pad_value = pad_id if pad_value is None else pad_value
        sides, multiple = (self.padding, self.truncating), self.pad_to_multiple_of
        return Padding(*sides, max_length, pad_value, self.pad_to, multiple, self.keep_last)

    def value_for(self, option: str, name: str) -> Any:
        """Returns one feature's `max_length`, `pad_value` or `pack`, or None if it has none."""
        value = getattr(self, option)
        return value.get(name) if isinstance(value, Mapping) else value

    def row_length(self, name: str) -> int:
        """Returns the length of a packed row of this sequence."""
        if (length := self.value_for("pack", name)) is None:
            advice = f"It has no length for {name!r}. Give one for every sequence of an element."
            raise invalid("pack", self.pack, advice)
        return int(length)

    def _check_pack(self) -> None:
        if self.pad_to != "longest":
            raise invalid("pad_to", self.pad_to, "Rows have the length in `pack`. Leave it out.")
        if (multiple := self.pad_to_multiple_of) is not None:
            check_integer("pad_to_multiple_of", multiple, least=1)
        by_feature = isinstance(self.pack, Mapping) and self.pack
        for length in by_feature.values() if by_feature else [self.pack]:
            check_integer("pack", length, least=1)
            if multiple and cast(int, length) % multiple:
                advice = f"Give a multiple of pad_to_multiple_of={multiple}."
                raise invalid("pack", length, advice)


@dataclass(frozen=True)
class Order:
    """Which examples come in which batch. `replicas`, on each host, is set by `distribute`."""

    batch_size: int = 32
    drop_remainder: bool = False
    repeat: bool = False
    shuffle: bool | None = None
    seed: int = 0
    labels: str | int | Sequence[str | int] | None = None
    label_mix: Literal["equal"] | Mapping[Any, float] | None = None
    bucket_by_length: bool = False
    num_hosts: int = 1
    host_index: int = 0
    start_step: int = 0
    initial_epoch: int = 0
    pad_last_batch: bool = False
    pack: Pack = None
    max_tokens: int | None = None
    replicas: int | None = None

    def __post_init__(self) -> None:
        _check_flags(self)
        check_choice("shuffle", self.shuffle, (None, True, False))
        for option in ("batch_size", "num_hosts"):
            check_integer(option, getattr(self, option), least=1)
        for option in ("seed", "host_index", "start_step", "initial_epoch"):
            check_integer(option, getattr(self, option), least=0)
        if self.host_index >= self.num_hosts:
            advice = f"With num_hosts={self.num_hosts}, give 0 to {self.num_hosts - 1}."
            raise invalid("host_index", self.host_index, advice)
        _check_needs(self, start_step="repeat")
        if self.pad_last_batch and self.drop_remainder:
            raise invalid(
                "pad_last_batch",
                True,
                "It keeps the examples that drop_remainder drops. Give only one of the two.",
            )
        if self.labels is not None and not as_list(self.labels):
            raise invalid("labels", self.labels, "Give a class name or a list of them.")
        if isinstance(self.label_mix, Mapping):
            check_weights("label_mix", self.label_mix)
        elif self.label_mix not in (None, "equal"):
            raise invalid("label_mix", self.label_mix, "Give 'equal', or weights by class name.")
        if self.max_tokens is not None:
            check_integer("max_tokens", self.max_tokens, least=1)
        arrangers = ("pack", "max_tokens", "bucket_by_length", "label_mix")
        given = [option for option in arrangers if getattr(self, option)]
        if self.is_planned and len(given) > 1:
            advice = (
                f"{given[0]} already decides which examples share a batch. Give only one of the "
                "two."
            )
            raise invalid(given[1], getattr(self, given[1]), advice)

    @property
    def is_planned(self) -> bool:
        """Whether steps follow a plan that is made from all examples' lengths."""
        return bool(self.pack or self.max_tokens)

    @property
    def label_option(self) -> str | None:
        """The name of an argument that chooses labels, if one is given."""
        return next((n for n in ("labels", "label_mix") if getattr(self, n) is not None), None)

    @property
    def has_full_steps(self) -> bool:
        """Whether the last step, like the others, must give every replica something."""
        return self.num_hosts > 1 or self.replicas is not None or self.pad_last_batch

    @property
    def step_size(self) -> int:
        """The rows of one step, over all hosts."""
        return self.num_hosts * self.batch_size

    @property
    def all_replicas(self) -> int:
        """The parts into which a step is divided, over all hosts."""
        return self.num_hosts * (self.replicas or 1)

    @property
    def drops_remainder(self) -> bool:
        """Whether a last partial step is dropped, as it is for shuffled multi-replica runs."""
        is_unasked = bool(self.shuffle) and self.has_full_steps
        return not self.pad_last_batch and (self.drop_remainder or is_unasked)

    @property
    def rows(self) -> int | None:
        """The rows of every batch, or None if some may have fewer."""
        is_full = self.drops_remainder or self.pad_last_batch or (self.pack and self.has_full_steps)
        return self.batch_size if is_full and not self.max_tokens else None

    def steps(self, examples: int) -> int:
        """Returns the batches that each host takes in an epoch of so many examples."""
        full, rest = divmod(examples, self.step_size)
        is_enough = self.pad_last_batch or examples >= (full + 1) * self.all_replicas
        return full + (rest > 0 and not self.drops_remainder and is_enough)

    def left_out(self, examples: int) -> int:
        """Returns the number of examples in an epoch that no host gets."""
        return examples % self.step_size if self.drops_remainder else 0

    def start(self, steps: int) -> tuple[int, int]:
        """Returns the epoch in which the run begins, and the step within it."""
        return divmod(self.initial_epoch * steps + self.start_step, steps)


class SharedArguments(TypedDict, total=False):
    """The keywords that `load` and `batches` take alike, as editors and type checkers see them."""

    features: str | Sequence[str] | None
    supervised: bool
    batch_size: int
    drop_remainder: bool
    pad_last_batch: bool
    repeat: bool
    shuffle: bool | None
    seed: int
    padding: Side
    truncating: Side
    max_length: int | Mapping[str, int] | None
    pad_value: PadValue | Mapping[str, PadValue] | None
    pad_to: PadTo
    pad_to_multiple_of: int | None
    keep_last: bool
    one_hot: bool
    teacher_forcing: bool
    start_id: PadValue | None
    sample_weight: bool
    ignore_value: PadValue | None
    labels: str | int | Sequence[str | int] | None
    label_mix: Literal["equal"] | Mapping[Any, float] | None
    bucket_by_length: bool
    pack: Pack
    max_tokens: int | None
    decode: Mapping[str, Callable[[Any], Any]] | None
    initial_epoch: int
    start_step: int


class TensorFlowArguments(SharedArguments, total=False):
    """The keywords of `distribute`."""

    indexed: bool
    cache: PathLike | None


class LoadArguments(TensorFlowArguments, total=False):
    """The keywords of `load` and `steps_per_epoch`."""

    num_hosts: int
    host_index: int
    device: str | None


#: The keyword arguments of `load`, with their defaults.
ARGUMENTS = {each.name: each.default for each in (*fields(Contents), *fields(Order))}
ARGUMENTS |= {"device": None, "indexed": False, "cache": None}
del ARGUMENTS["replicas"]


def show_keywords(function: Any, names: Iterable[str]) -> None:
    """Makes `help` and notebooks list these keywords and their defaults, not `**arguments`."""
    *named, _ = signature(function).parameters.values()
    keywords = [Parameter(name, Parameter.KEYWORD_ONLY, default=ARGUMENTS[name]) for name in names]
    function.__signature__ = signature(function).replace(parameters=[*named, *keywords])


def group_arguments(arguments: Mapping[str, Any]) -> tuple[Contents, Order]:
    """Checks the arguments of `load`, and returns the groups that both loaders act on."""
    for name in arguments:
        check_choice("argument", name, ARGUMENTS)
    size = arguments.get("batch_size", Order.batch_size)
    if arguments.get("max_tokens") and size != Order.batch_size:
        raise invalid("batch_size", size, "max_tokens decides how many rows fit. Leave it out.")
    contents, order = (
        {each.name: arguments[each.name] for each in fields(kind) if each.name in arguments}
        for kind in (Contents, Order)
    )
    return Contents(**contents), Order(**order)


@cache
def _is_whole(value: Any, dtype: str) -> bool:
    """Returns whether the integer type `dtype` holds `value` exactly."""
    limits = np.iinfo(dtype)
    return math.isfinite(value) and limits.min <= value == int(value) <= limits.max


def _check_flags(group: Any) -> None:
    for field in fields(group):
        if field.type is bool:
            check_choice(field.name, getattr(group, field.name), (True, False))


def _check_needs(group: Any, **needs: str) -> None:
    """Raises ValueError if a named option is given without the option that it needs."""
    for option, flag in needs.items():
        value, default = getattr(group, option), getattr(type(group), option)
        if not getattr(group, flag) and value != default:
            raise invalid(option, value, f"It needs {flag}=True.")
