"""Evaluates a --where expression as Arrow operations on whole columns.

As with None in Python, a missing value equals nothing and is unequal to everything; it is also
neither less nor greater than anything.
"""

import ast
from collections.abc import Mapping
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.options.where_syntax import column_name, constant, named_columns, parse
from readers.errors import UsageError
from tfrecord_io.codec import arrays

_ORDERINGS = {
    ast.Lt: pc.less,
    ast.LtE: pc.less_equal,
    ast.Gt: pc.greater,
    ast.GtE: pc.greater_equal,
}


def holds(expression: str, values: Mapping[str, pa.Array]) -> pa.Array:
    """For each row, whether the expression holds. `values` has the columns by their names there."""
    return _condition(parse(expression), values)


def _condition(node: ast.expr, values: Mapping[str, pa.Array]) -> pa.Array:
    def value(operand: ast.expr) -> Any:
        name = column_name(operand)
        return constant(operand) if name is None else values[name]

    match node:
        case ast.BoolOp(op=op, values=parts):
            combine = pc.and_ if isinstance(op, ast.And) else pc.or_
            return reduce(combine, (_condition(part, values) for part in parts))
        case ast.UnaryOp(op=ast.Not(), operand=part):
            return pc.invert(_condition(part, values))
    try:
        if isinstance(node, ast.Compare):
            sides = [value(operand) for operand in (node.left, *node.comparators)]
            return reduce(pc.and_, map(_compare, sides, node.ops, sides[1:]))
        return pc.not_equal(value(node), 0).fill_null(False)
    except (pa.ArrowException, TypeError, OverflowError):
        types = ", ".join(f"{name} holds {_kind(values[name])}" for name in named_columns(node, 0))
        raise UsageError(
            f"--where can't work out `{ast.unparse(node)}`: {types}. Compare numbers with numbers "
            "and text with 'quoted text', True or False; or change a column with --type."
        ) from None


def _compare(left: Any, op: ast.cmpop, right: Any) -> pa.Array:
    if not isinstance(left, pa.Array) and not isinstance(right, pa.Array):
        raise TypeError
    match op:
        case ast.NotEq() | ast.IsNot() | ast.NotIn():
            opposite = ast.In() if isinstance(op, ast.NotIn) else ast.Eq()
            return pc.invert(_compare(left, opposite, right))
        case ast.Eq() | ast.Is() if _is_nothing(left) or _is_nothing(right):
            return pc.is_null(right if _is_nothing(left) else left)
        case ast.Eq() | ast.Is():
            return pc.equal(*_alike(left, right)).fill_null(False)
        case ast.In() if isinstance(right, list):
            nothing = pa.repeat(False, len(left))
            return reduce(pc.or_, (_compare(left, ast.Eq(), item) for item in right), nothing)
        case ast.In() if isinstance(left, str):
            return pc.match_substring(right, left).fill_null(False)
        case _ if type(op) in _ORDERINGS:
            return _ORDERINGS[type(op)](*_alike(left, right)).fill_null(False)
    raise TypeError


def _is_nothing(side: Any) -> bool:
    return side is None or (isinstance(side, str) and not side)  # an empty text is a missing one


def _alike(left: Any, right: Any) -> tuple[Any, Any]:
    """Both sides in one type, in which a constant means what the same text in a cell would."""
    if not isinstance(left, pa.Array):
        return _alike(right, left)[::-1]
    if isinstance(right, bool):
        is_text = _kind(left) == "text"
        return (pc.utf8_lower(left), str(right).lower()) if is_text else (left, int(right))
    if pa.types.is_floating(left.type) and isinstance(right, int | float):
        return left, pa.scalar(float(right), left.type)
    if isinstance(right, int | float):  # as an int64 wherever it is one, which compares exactly
        right = int(right) if abs(right) < 2**63 and right == int(right) else float(right)
    other = right if isinstance(right, pa.Array) else pa.scalar(right)
    if _kind(left) == _kind(other) == "numbers" and left.type != other.type:
        return _as_written(left), _as_written(other)
    return left, other


def _as_written(numbers: Any) -> Any:
    """As float64. Through its digits, a float32 0.1 becomes 0.1 and not 0.10000000149."""
    if pa.types.is_float32(numbers.type):
        numbers = numbers.cast(pa.string())
    return numbers.cast(pa.float64(), safe=False)


def _kind(values: Any) -> str:
    if arrays.is_list(values):
        return "lists"
    is_number = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
    return "numbers" if is_number else "text"
