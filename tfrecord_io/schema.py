"""The type, shape and role of each stored feature."""

import math
import re
from dataclasses import dataclass
from typing import Literal

DType = Literal["int64", "float32", "float64", "string"]
Shape = tuple[int | None, ...]
Role = Literal[
    "feature", "source", "target", "label", "path", "id", "group", "time", "split", "weight"
]

#: Roles that describe an example. They are stored, and left out of a model's default input.
METADATA_ROLES: tuple[Role, ...] = ("path", "id", "group", "time", "split", "weight")

#: The names of splits that say what they are for.
TRAINING_NAME = re.compile("train(ing)?", re.IGNORECASE)
HELD_OUT_NAME = re.compile("test(ing)?|val|valid|validation|dev|eval", re.IGNORECASE)


@dataclass(frozen=True)
class Feature:
    """One feature of every `tf.train.Example` in a dataset.

    Attributes:
        dtype: The type of the values. A string holds text or opaque bytes. `Example` has no 64-bit
            floats, so a float64 is stored as the int64 with the same bits.
        shape: The shape of one example's value, which is stored flat, row by row. Only the first
            axis may be None, which means that its length varies and may be zero.
        role: What the feature is used for, such as "label" or "id". A plain input is "feature".
        channels: The names along the last axis, if it has names.
    """

    dtype: DType
    shape: Shape = ()
    role: Role = "feature"
    channels: tuple[str, ...] = ()

    @property
    def is_sequence(self) -> bool:
        """Whether the length differs from example to example."""
        return self.shape[:1] == (None,)

    @property
    def width(self) -> int:
        """The number of values in one step of a sequence, or in the whole of any other feature."""
        return math.prod(size for size in self.shape if size is not None)
