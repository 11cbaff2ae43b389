"""Checks and normalises the loaders' arguments. An error gives the name, the value and advice."""

import difflib
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from fractions import Fraction
from numbers import Integral, Real
from typing import Any

#: Weights that are no simple ratio are rounded to this many parts, which bounds a schedule's size.
WEIGHT_PARTS = 100_000


def as_list(value: Any) -> list[Any]:
    """Returns one name, or several, as a list."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def whole_weights(weights: Sequence[float]) -> list[int]:
    """Returns the smallest integers in the ratio of positive weights: 0.75, 0.25 gives 3, 1."""
    ratios = [Fraction(float(w) / float(min(weights))).limit_denominator(1000) for w in weights]
    scale = math.lcm(*(ratio.denominator for ratio in ratios))
    total = sum(ratios)
    if total * scale > WEIGHT_PARTS:
        return [max(1, round(ratio / total * WEIGHT_PARTS)) for ratio in ratios]
    return [int(ratio * scale) for ratio in ratios]


def invalid(option: str, value: Any, advice: str) -> ValueError:
    return ValueError(f"{option}={value!r} is not valid. {advice}")


def check_choice(option: str, value: Any, choices: Collection[Any]) -> None:
    choices = list(choices)
    if value in choices:
        return
    shown = ", ".join(map(repr, choices[:30]))
    more = f" and {len(choices) - 30} more" if len(choices) > 30 else ""
    nearest = difflib.get_close_matches(str(value), list(map(str, choices)), n=1)
    hint = f" The nearest is {nearest[0]!r}." if nearest and more else ""
    raise invalid(option, value, f"Choose from {shown or 'nothing'}{more}.{hint}")


def check_integer(option: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise invalid(option, value, f"Give a whole number, {least} or more.")


def check_weights(option: str, given: Mapping[Any, Any] | Sequence[Any]) -> None:
    weights = list(given.values() if isinstance(given, Mapping) else given)
    are_numbers = all(isinstance(w, Real) and 0 <= float(w) < math.inf for w in weights)
    if not (are_numbers and any(weights)):
        raise invalid(option, given, "Weights must be numbers, none negative and not all zero.")
