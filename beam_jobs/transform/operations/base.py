"""The interface of an operation. A new one extends `NumberOperation` or `TextOperation`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa

from beam_jobs.options.flags import FLAGS
from beam_jobs.options.spec import Fitting
from beam_jobs.transform.feature_names import FeatureNames
from beam_jobs.transform.statistics import Fitted, Statistic
from readers.errors import BuildError
from tfrecord_io.schema import Feature

Features = Mapping[str, Feature]
#: A flag's value for each channel of a feature: True if it only lists names, and None if it
#: doesn't name the channel.
Given = tuple[Any, ...]


@dataclass(frozen=True)
class Request:
    """A feature that some flags name, with what an operation needs to bind to it."""

    name: str
    raw: Feature  # as the input gives it
    feature: Feature  # as the earlier operations leave it
    asked: Mapping[type["Operation"], Given]
    settings: Fitting
    names: FeatureNames

    @property
    def column(self) -> str:
        """The feature's name for messages. For a one-column part of a stack, that column."""
        return self.raw.channels[0] if len(self.raw.channels) == 1 else self.name

    @property
    def text_operations(self) -> list[type["Operation"]]:
        """The requested operations that take the feature as text, even if it holds integers."""
        return [kind for kind in self.asked if issubclass(kind, TextOperation)]


@dataclass(frozen=True)
class Operation(ABC):
    """One step of a feature's transform. Its NumPy and TensorFlow forms must agree.

    All statistics are gathered in one pass. An operation's statistics describe the output of the
    earlier operations, skipping any that are fitted themselves or have `keeps_units`.
    """

    key: ClassVar[str]  # of its flag in `FittingFlags`
    by_channel: ClassVar[bool] = True  # the flag may name single channels
    #: Whether it only replaces some values, as filling and clipping do. Otherwise, if it is fitted,
    #: no later fitted operation may name the same channel.
    keeps_units: ClassVar[bool] = False

    given: Given
    #: Ends the keys of its statistics, where a later operation has those of changed values.
    suffix: str = field(default="", kw_only=True)

    @classmethod
    def flag(cls) -> str:
        return FLAGS[cls.key].name

    @classmethod
    def find(cls, settings: Fitting, names: FeatureNames, features: Features) -> dict[str, Given]:
        """Returns the features that the flag names, as COLS or as COLS=VALUE."""
        return names.spread(cls.flag(), settings.get(cls.key, ()), features, cls.by_channel)

    @classmethod
    @abstractmethod
    def check(cls, request: Request) -> None:
        """Raises BuildError if the feature has the wrong type. Called before any `bind`."""

    @classmethod
    def bind(cls, request: Request) -> "Operation | None":
        """Returns the operation for a feature. Raises BuildError for a bad value of the flag."""
        return cls(request.asked[cls])

    @classmethod
    def clash(cls, request: Request, other: str) -> BuildError:
        """Returns the error for a feature that the flag `other` names too."""
        return BuildError(
            f'{other} and {cls.flag()} both name "{request.name}". Leave it out of one.'
        )

    @classmethod
    def may_need_medians(cls, settings: Fitting) -> bool:
        """Returns whether any channel may need a median, which takes extra passes."""
        return False

    @property
    def statistics(self) -> tuple[type[Statistic], ...]:
        """The statistics needed from the training split. Both forms get them as `fitted`."""
        return ()

    @property
    def medians(self) -> list[int]:
        """The channels that also need a median. `statistics` must then include `Moments`."""
        return []

    @property
    def is_fitted(self) -> bool:
        return bool(self.statistics)

    @property
    def changes_statistics(self) -> bool:
        """Whether later operations' statistics are computed on this operation's results."""
        return not (self.is_fitted or self.keeps_units)

    def result(self, feature: Feature) -> Feature:
        """Returns the resulting feature, as far as that is known before fitting."""
        return feature

    def own(self, statistics: Mapping[str, list[Any]]) -> dict[str, Any]:
        """Returns this operation's `fitted`, from the feature's entry in statistics.json."""
        keys = (key for key in statistics if key.endswith(self.suffix))
        return {key.removesuffix(self.suffix): np.array(statistics[key], float) for key in keys}

    def warnings(self, fitted: Fitted) -> Iterable[tuple[int, str]]:
        """Yields (channel index, warning). `{names}` is replaced by the channels affected."""
        return ()

    @abstractmethod
    def apply(self, values: Any, fitted: Fitted) -> Any:
        """Transforms a batch for the shards, with NumPy."""

    @abstractmethod
    def apply_in_tensorflow(self, values: Any, fitted: Fitted) -> Any:
        """Transforms a batch in the serving graph. Must import TensorFlow itself."""


class NumberOperation(Operation):
    """An elementwise operation on float64 values. Channels are the last axis; NaN is missing.

    The NumPy form may overwrite its input. Results are kept only for channels that the flag names.
    """

    @classmethod
    def check(cls, request: Request) -> None:
        if others := request.text_operations:
            raise others[0].clash(request, cls.flag())
        if request.raw.dtype == "string":
            raise BuildError(
                f'{cls.flag()} needs numbers, but "{request.name}" holds text or is empty. For '
                "ids, use --vocabulary. To read it as numbers, give "
                f"{request.names.retyping(request.name, 'float32')}."
            )

    @property
    def constants(self) -> list[float]:
        """The values that it writes, or NaN if unknown. If all are whole, integers stay int64."""
        return [np.nan]


class Flattened(NamedTuple):
    """A batch of one feature's texts, tokens or ids."""

    bounds: np.ndarray | None  # each example's offsets, unless it has a single value
    #: Texts are bytes, and a missing one is empty. Tokens are chunks of dictionary arrays.
    values: pa.Array | pa.ChunkedArray


class TextOperation(Operation):
    """An operation on text. NumPy gets a `Flattened` batch; TensorFlow a dense or ragged one."""

    by_channel = False
    dtypes: ClassVar[tuple[str, ...]] = ("string", "int64")  # that the input may have

    @classmethod
    def check(cls, request: Request) -> None:
        if request.raw.dtype not in cls.dtypes:
            raise BuildError(
                f"{cls.flag()} needs {'text or integers' if 'int64' in cls.dtypes else 'text'}, "
                f'but "{request.name}" is {request.raw.dtype}. Read its column as text with '
                f"{request.names.retyping(request.name, 'string')}."
            )


def named_channels(operation: Operation) -> np.ndarray:
    """Returns, for each channel, whether the operation's flag names it."""
    return np.array([each is not None for each in operation.given])


def flushed(values: np.ndarray) -> np.ndarray:
    """Replaces subnormal numbers with zeros, as TensorFlow's arithmetic does."""
    is_minute = abs(values) < np.finfo(values.dtype).smallest_normal
    return np.where(is_minute, np.copysign(0, values), values) if is_minute.any() else values
