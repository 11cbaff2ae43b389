"""How the numbers in a column of labels or keys are written.

Such a column is read as numbers only if that loses nothing: `250.10` and `1E2` would come back as
`250.1` and `100`, and might meet a value that was written so. Only `1.0` counts as `1`.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from readers.faults import quote_cell
from readers.values.text import matches

_KEPT = 256  # spellings of each column: all of its labels, but not all of its ids
_INTEGER = r"-?(?:0|[1-9]\d*)"
_POINT_ZERO = rf"^({_INTEGER})\.0$"
_SAVETXT = r"^-?\d\.\d{18}e[-+]\d\d$"  # NumPy's default, which is exact


@dataclass(frozen=True)
class Spellings:
    """Some of a column's numbers, as they are written."""

    #: Those of the lowest values, so that two spellings of one value are kept together.
    lowest: tuple[str, ...] = ()
    unusual: str = ""  # one that is not how its value is written back, if any is
    point_zero: str = ""  # one like `1.0`
    integer: str = ""  # one like `1`

    @property
    def mixes_point_zero(self) -> bool:
        """Whether the column has both `1` and `1.0`, or too many values to rule that out."""
        if len(self.lowest) == _KEPT:
            return bool(self.integer and self.point_zero)
        return bool(self._point_zero_pairs())

    def merged_warning(self) -> str:
        whole = next(iter(self._point_zero_pairs()), self.point_zero[:-2])
        return (
            f"{quote_cell(whole)} and {quote_cell(f'{whole}.0')} are treated as one value, as are "
            "other such pairs."
        )

    def apart_warning(self) -> str | None:
        by_value = defaultdict(list)
        for text in self.lowest:
            by_value[Decimal(text)].append(text)
        alike = [
            " and ".join(map(quote_cell, texts))
            for texts in by_value.values()
            if len({text.removesuffix(".0") for text in texts}) > 1
        ]
        if alike:
            return (
                "these are equal as numbers, but are treated as different values: "
                f"{'; '.join(alike[:5])}."
            )
        if len(self.lowest) == _KEPT and not self.unusual.lstrip("-").isdigit():
            return (
                f"{quote_cell(self.unusual)} is treated as different from other ways to write that "
                "number."
            )
        return None

    def _point_zero_pairs(self) -> list[str]:
        return [text for text in self.lowest if f"{text}.0" in self.lowest]


def collect_spellings(numbers: pa.Array) -> Spellings:
    """Samples the spellings of numbers, which are typed or are text with a decimal point."""
    numbers = pc.unique(numbers).drop_null()
    if len(numbers) == 0:
        return Spellings()
    is_text = pa.types.is_large_string(numbers.type)
    floats = (pc.ascii_ltrim(numbers, "+") if is_text else numbers).cast(pa.float64(), safe=False)
    values = floats.to_numpy()
    is_low = values <= np.partition(values, last := min(_KEPT, len(values)) - 1)[last]
    if pa.types.is_integer(numbers.type):
        return Spellings(_lowest(map(str, numbers.filter(is_low).to_pylist())), integer="1")
    shortest = floats.cast(pa.large_string())
    if pa.types.is_floating(numbers.type):
        return Spellings(_lowest(shortest.filter(is_low).to_pylist()))
    is_integer, has_zero = matches(numbers, f"^{_INTEGER}$"), matches(numbers, _POINT_ZERO)
    is_exact = np.abs(values) < 2.0**53
    is_usual = np.asarray(pc.equal(numbers, shortest)) & (values != np.floor(values))
    is_usual |= is_integer | (has_zero & is_exact) | matches(numbers, _SAVETXT)
    is_usual &= ~((values == 0) & np.signbit(values))
    unusual, point_zero = (pc.max(numbers.filter(m)).as_py() or "" for m in (~is_usual, has_zero))
    lowest = _lowest(numbers.filter(is_low).to_pylist())
    return Spellings(lowest, unusual, point_zero, "1" * bool(is_integer.any()))


def merge_spellings(parts: list[Spellings]) -> Spellings:
    return Spellings(
        _lowest(text for part in parts for text in part.lowest),
        max(part.unusual for part in parts),
        max(part.point_zero for part in parts),
        max(part.integer for part in parts),
    )


def without_point_zero(cells: pa.Array) -> pa.Array:
    """Rewrites cells such as `1.0` as `1`, and leaves other cells unchanged."""
    return pc.replace_substring_regex(cells, _POINT_ZERO, r"\1")


def _lowest(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(texts), key=lambda text: (float(text), text))[:_KEPT])
