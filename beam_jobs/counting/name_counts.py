"""Counts by name, kept in columns, since there may be a million names."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from readers import arrays


@dataclass(frozen=True, eq=False)
class NameCounts:
    """The number of examples, and their size in bytes, for each distinct name. Unordered."""

    names: pa.Array = field(default_factory=lambda: pa.array([], pa.large_string()))
    counts: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    sizes: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))

    @classmethod
    def of(cls, names: pa.Array, counts: np.ndarray | None, sizes: np.ndarray) -> "NameCounts":
        """Adds up the entries that have equal names. Without `counts`, each counts once."""
        coded = names.dictionary_encode()
        codes = arrays.numbers(coded.indices)
        sums = (_narrow(np.bincount(codes, weights)) for weights in (counts, sizes))
        return cls(coded.dictionary.cast(pa.large_string()), *sums)

    def total(self) -> int:
        return int(self.counts.sum())

    def __len__(self) -> int:
        return len(self.names)

    def __add__(self, other: "NameCounts") -> "NameCounts":
        if not (self and other):
            return self or other
        counts, sizes = np.append(self.counts, other.counts), np.append(self.sizes, other.sizes)
        return NameCounts.of(pa.concat_arrays([self.names, other.names]), counts, sizes)


def _narrow(sums: np.ndarray) -> np.ndarray:
    """Returns the sums in the smallest signed type, to shrink what each chunk sends."""
    return sums.astype(np.min_scalar_type(-1 - int(sums.max(initial=0))))
