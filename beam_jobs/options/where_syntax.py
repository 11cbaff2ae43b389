"""The syntax of --where: a subset of Python's expressions, which is parsed and never executed."""

import ast
import re
import sys
from itertools import pairwise
from typing import Any, NamedTuple

from readers.errors import UsageError
from readers.values.times import is_time

NESTING_LIMIT = 64

_ALLOWED = (
    "columns, col('odd name'), len(COL), constants, + - * / // % **, abs(), comparisons, in, and, "
    "or, not and is None"
)
_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow)


class ColumnMention(NamedTuple):
    """A reference to a column in an expression, for either its values or their lengths."""

    name: str
    is_length: bool


def columns(expression: str) -> tuple[str, ...]:
    """Returns the columns whose values are used. Raises UsageError for a forbidden form."""
    return _names(expression, is_length=False)


def measured(expression: str) -> tuple[str, ...]:
    """Returns the columns that appear inside `len()`."""
    return _names(expression, is_length=True)


def compared(expression: str) -> tuple[str, ...]:
    """Returns the columns that are compared with a time or another column, or ordered as text."""
    found = []
    for node in (node for node in ast.walk(parse(expression)) if isinstance(node, ast.Compare)):
        for op, pair in zip(node.ops, pairwise((node.left, *node.comparators)), strict=True):
            for side, other in (pair, pair[::-1]):
                constants = (n.value for n in ast.walk(other) if isinstance(n, ast.Constant))
                texts = [value for value in constants if isinstance(value, str)]
                is_ordered = texts and isinstance(op, ast.Lt | ast.LtE | ast.Gt | ast.GtE)
                if is_ordered or _column_name(other) or any(map(is_time, texts)):
                    found.append(_column_name(side))
    return tuple(filter(None, found))


def _names(expression: str, is_length: bool) -> tuple[str, ...]:
    found = mentions(parse(expression))
    return tuple(dict.fromkeys(each.name for each in found if each.is_length == is_length))


def parse(expression: str) -> ast.expr:
    try:
        tree = ast.parse(expression.strip(), mode="eval").body
    except (RecursionError, MemoryError):
        raise _too_deep() from None
    except (SyntaxError, ValueError) as error:
        if "too many nested" in str(error):
            raise _too_deep() from None
        raise UsageError(
            f"--where {expression!r} is not a Python expression. It may hold {_ALLOWED}; "
            "equality is ==."
        ) from None
    level: list[ast.AST] = [tree]
    for _ in range(NESTING_LIMIT + 2):  # the last two are a comparison's column, and its context
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise _too_deep()
    for value in (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)):
        if isinstance(value, int) and value > sys.float_info.max:
            raise UsageError("--where has a number that is too large for any column.")
        if isinstance(value, str) and re.search("[\ud800-\udfff]", value):
            raise UsageError(f"--where has {value!r}, which is not valid Unicode text.")
    return tree


def _too_deep() -> UsageError:
    return UsageError(f"--where is nested deeper than the limit of {NESTING_LIMIT} levels.")


def conjuncts(condition: ast.expr) -> list[ast.expr]:
    """Splits a condition at each top-level `and`, and returns the parts."""
    if isinstance(condition, ast.BoolOp) and isinstance(condition.op, ast.And):
        return [each for part in condition.values for each in conjuncts(part)]
    return [condition]


def mentions(condition: ast.expr) -> list[ColumnMention]:
    """Returns every column in a condition. Raises UsageError for a forbidden part."""
    match condition:
        case ast.BoolOp(values=parts):
            return [each for part in parts for each in mentions(part)]
        case ast.UnaryOp(op=ast.Not(), operand=part):
            return mentions(part)
        case ast.Compare(left=left, comparators=rest):
            operands = [left, *rest]
        case _:
            operands = [condition]
    if not (found := [each for operand in operands for each in _in_value(operand)]):
        raise UsageError(f"--where: `{ast.unparse(condition)}` names no column. Try col('name').")
    return found


def _in_value(node: ast.expr) -> list[ColumnMention]:
    if named := mention(node):
        return [named]
    if not (operands := arithmetic_operands(node)):
        constant(node)
    return [each for operand in operands for each in _in_value(operand)]


def arithmetic_operands(node: ast.expr) -> list[ast.expr]:
    """Returns an arithmetic operation's operands. A negative constant counts as no operation."""
    match node:
        case ast.BinOp(left=left, op=op, right=right) if isinstance(op, _ARITHMETIC):
            return [left, right]
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant()):
            return []
        case (
            ast.UnaryOp(op=ast.USub() | ast.UAdd(), operand=operand)
            | ast.Call(func=ast.Name(id="abs"), args=[operand], keywords=[])
        ):
            return [operand]
    return []


def mention(node: ast.expr) -> ColumnMention | None:
    match node:
        case ast.Call(func=ast.Name(id="len"), args=[column], keywords=[]):
            name, is_length = _column_name(column), True
        case _:
            name, is_length = _column_name(node), False
    return None if name is None else ColumnMention(name, is_length)


def _column_name(node: ast.expr) -> str | None:
    match node:
        case (
            ast.Name(id=name)
            | ast.Call(
                func=ast.Name(id="col"), args=[ast.Constant(value=str() as name)], keywords=[]
            )
        ):
            return name
    return None


def constant(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=str() | int() | float() | None as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
        case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
            return [constant(item) for item in items]
    raise UsageError(f"--where can't use `{ast.unparse(node)}`. It may hold {_ALLOWED}.")
