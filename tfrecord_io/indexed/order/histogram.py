"""Examples counted by their lengths. `pack` and `max_tokens` plan from these counts alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tfrecord_io.codec.jit import kernel
from tfrecord_io.codec.offsets import bounds_of

#: With more cells, similar lengths share one. Planning takes time in proportion to them.
_MOST_CELLS = 1 << 17


class Groups(NamedTuple):
    """Rows or batches. Group g is `slots[bounds[g] : bounds[g + 1]]`, indices into `members`."""

    slots: np.ndarray
    bounds: np.ndarray


@dataclass(frozen=True)
class Histogram:
    """A grid with an axis for each of two sequences, whose cells are numbered row by row.

    Cell c has the examples `members[starts[c] : starts[c + 1]]`. None is longer than the cell's
    `sizes`, so any of them can take another's place in a plan.
    """

    sizes: tuple[np.ndarray, np.ndarray]  # along each axis, ascending
    limits: tuple[int, int]
    starts: np.ndarray
    members: np.ndarray

    @classmethod
    def of(cls, lengths: Sequence[np.ndarray], limits: Sequence[int]) -> "Histogram":
        """Builds the histogram from each sequence's lengths and its length limit."""
        first, (second, limit) = lengths[0], _as_one(lengths[1:], limits[1:], len(lengths[0]))
        present = [np.flatnonzero(np.bincount(each)) for each in (first, second)]
        for bits in range(int(max(each[-1] for each in present)).bit_length() + 1, 0, -1):
            down, across = (_largest_alike(each, bits) for each in present)
            if len(down) * len(across) <= _MOST_CELLS:
                break
        cells = (levels_of(down) * len(across))[first] + levels_of(across)[second]
        starts = bounds_of(np.bincount(cells, minlength=len(down) * len(across)))
        members = np.empty(len(cells), np.uint32)
        group_by(cells, starts.copy(), members)
        return cls((down, across), (int(limits[0]), limit), starts, members)

    def cell_sizes(self) -> np.ndarray:
        """Returns [2, cells]: each cell's length in both sequences."""
        return np.stack(np.meshgrid(*self.sizes, indexing="ij")).reshape(2, -1)


def levels_of(sizes: np.ndarray) -> np.ndarray:
    """Returns a lookup table from each length to the index of the smallest size that fits."""
    return np.searchsorted(sizes, np.arange(sizes[-1] + 1)).astype(np.int32)


@kernel
def group_by(keys: np.ndarray, next_places: np.ndarray, members: np.ndarray) -> None:
    """A counting sort: the examples with key k go to `members` from `next_places[k]` on."""
    for example in range(len(keys)):
        members[next_places[keys[example]]] = example
        next_places[keys[example]] += 1


def _as_one(
    lengths: Sequence[np.ndarray], limits: Sequence[int], examples: int
) -> tuple[np.ndarray, int]:
    """Combines several sequences' lengths into one, whose limit implies all their limits."""
    if not lengths:
        return np.zeros(examples, np.uint8), 1
    limit = int(max(limits))
    scaled = [
        each if own == limit else -(each.astype(np.int64) * -limit // own)
        for each, own in zip(lengths, limits, strict=True)
    ]
    return np.maximum.reduce(scaled), limit


def _largest_alike(lengths: np.ndarray, bits: int) -> np.ndarray:
    """Returns the last of each run of ascending lengths that have the same leading `bits`."""
    dropped = np.maximum(np.frexp(lengths)[1] - bits, 0)
    return lengths[np.diff(lengths >> dropped << dropped, append=-1) != 0]
