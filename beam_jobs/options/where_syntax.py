"""What --where may say: a subset of Python's expressions, which is parsed and never executed."""

import ast
import re
import sys
from typing import Any

from readers.errors import UsageError

NESTING_LIMIT = 64

_ALLOWED = "columns, col('odd name'), constants, comparisons, in, and, or, not and is None"


def columns(expression: str) -> tuple[str, ...]:
    """The columns that the expression names. Raises UsageError if it is not of the allowed form."""
    return tuple(dict.fromkeys(named_columns(parse(expression), 0)))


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
    for value in (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)):
        if isinstance(value, int) and value > sys.float_info.max:
            raise UsageError("--where has a number that is larger than any that a column can hold.")
        if isinstance(value, str) and re.search("[\ud800-\udfff]", value):
            raise UsageError(f"--where has {value!r}, which is not valid Unicode text.")
    return tree


def _too_deep() -> UsageError:
    return UsageError(f"--where is nested deeper than the limit of {NESTING_LIMIT} levels.")


def named_columns(node: ast.expr, depth: int) -> list[str]:
    if depth > NESTING_LIMIT:
        raise _too_deep()
    match node:
        case ast.BoolOp(values=parts):
            return [name for part in parts for name in named_columns(part, depth + 1)]
        case ast.UnaryOp(op=ast.Not(), operand=part):
            return named_columns(part, depth + 1)
        case ast.Compare(left=left, comparators=rest):
            operands = [left, *rest]
        case _:
            operands = [node]
    for operand in operands:
        if column_name(operand) is None:
            constant(operand)
    if not (names := [name for name in map(column_name, operands) if name is not None]):
        raise UsageError(f"--where: `{ast.unparse(node)}` names no column. Try col('name').")
    return names


def column_name(node: ast.expr) -> str | None:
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
