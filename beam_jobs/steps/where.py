"""--where: evaluates the expression as Arrow operations on whole columns.

As with None in Python, a missing value equals nothing and is unequal to everything; it is also
neither less nor greater than anything. Arithmetic on it gives a missing value. A condition is null
only if it orders a column of times, and the cell is not a valid time.
"""

import ast
from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.examples import keys
from beam_jobs.examples.counters import SKIP_ADVICE, Counters
from beam_jobs.examples.schema import STEP_CLASSES, Schema
from beam_jobs.examples.step import Step
from beam_jobs.options.roles import LABEL, ORDER_BY, SPLIT_BY_TIME, TARGET, WEIGHT
from beam_jobs.options.where_syntax import (
    ColumnMention,
    arithmetic_operands,
    conjuncts,
    constant,
    measured,
    mention,
    mentions,
    parse,
)
from beam_jobs.steps.compare_times import Times, compare_times
from beam_jobs.steps.length import lengths
from readers import arrays
from readers.errors import UsageError
from readers.faults import quote_cell, type_flag

_TESTS = {
    ast.Eq: pc.equal,
    ast.Is: pc.equal,
    ast.Lt: pc.less,
    ast.LtE: pc.less_equal,
    ast.Gt: pc.greater,
    ast.GtE: pc.greater_equal,
}
_CHECKED = {
    ast.Add: pc.add_checked,
    ast.Sub: pc.subtract_checked,
    ast.Mult: pc.multiply_checked,
    ast.Pow: pc.power_checked,
}
#: NumPy rounds a quotient down as Python does, where Arrow rounds it towards zero.
_DIVISIONS = {ast.Div: np.true_divide, ast.FloorDiv: np.floor_divide, ast.Mod: np.mod}

Operands = Mapping[ColumnMention, pa.Array | Times]


@dataclass(frozen=True)
class FindMentions(Step):
    """Finds the columns that --where names, and whether each condition tests steps or examples.

    Where rows are steps, a condition filters steps unless it needs a finished example.
    """

    where: str
    made: tuple[str, ...]  # the features that other flags make, which `len` may name
    picks: bool  # --sequence-label picks one of the label's values, which is the one to test

    def bind(self, schema: Schema) -> Schema:
        named = sorted(mentions(tree := parse(self.where)), key=lambda each: each.is_length)
        early = (each for each in named if not (each.is_length and each.name in self.made))
        found = {each: schema.find([each.name])[0] for each in early}
        picked = schema.roles[LABEL] + schema.roles[TARGET] if self.picks else ()
        of_steps, others = list[str](), list[ast.expr]()
        for part in conjuncts(tree):
            is_late = any(each.is_length or found[each] in picked for each in mentions(part))
            if is_late or not schema.sequence_key:
                others.append(part)
            else:
                of_steps.append(ast.unparse(part))
        condition = ast.unparse(ast.BoolOp(ast.And(), others)) if others else ""
        schema = replace(schema.using(found.values()), mentions=found)
        return replace(schema, step_conditions=tuple(of_steps), condition=condition)


class WhereSteps(Step):
    """Keeps the rows of sequences that pass every per-step condition of --where."""

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        for condition in schema.step_conditions:
            table, keep = _decided(table, condition, schema, counters)
            if keep.all():
                continue
            owners = keys.numbered(table, schema.sequence_key)
            is_counted = (np.bincount(owners, keep) > 0)[owners]
            counters.tally["shortens", condition] += int((is_counted & ~keep).sum())
            # A sequence that loses all its steps counts once, as one example.
            is_counted[np.unique(owners, return_index=True)[1]] = True
            counters.regrouped(len(table), int(is_counted.sum()))
            table = counters.filter(table.filter(is_counted), keep[is_counted], "--where")
        return table


class Where(Step):
    """Keeps the examples that pass the per-example condition of --where."""

    def bind(self, schema: Schema) -> Schema:
        names = measured(schema.condition) if schema.condition else ()
        found = {ColumnMention(name, True): _measured(name, schema) for name in names}
        return replace(schema, mentions=schema.mentions | found)

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        if not schema.condition:
            return table
        return counters.filter(*_decided(table, schema.condition, schema, counters), "--where")


def shaping_conditions(schema: Schema, counters: Counters, known: Container[str]) -> list[str]:
    """Returns the conditions that decide which steps a sequence has, which --like must keep.

    Each has removed steps, in this build or an earlier one, and tests neither a time nor a column
    that a file to be scored may lack.
    """
    roles = (LABEL, TARGET, WEIGHT, ORDER_BY, SPLIT_BY_TIME)
    others = {name for role in roles for name in schema.roles[role]}
    others.update(name for name, field in schema.fields.items() if field.time_format)
    return [
        condition
        for condition in schema.step_conditions
        if counters.tally["shortens", condition] or condition in known
        if others.isdisjoint(schema.tested(condition).values())
    ]


def _decided(
    table: pa.Table, condition: str, schema: Schema, counters: Counters
) -> tuple[pa.Table, np.ndarray]:
    """Rejects the rows that a condition can't evaluate. Returns the rest and a mask of matches."""
    values, sizes = dict[str, pa.Array | Times](), {}
    for name, column in schema.tested(condition).items():
        cells, times = arrays.whole(table[column]), schema.fields[column].time_format
        values[name] = Times(column, cells, times) if times else cells
    for name in measured(condition):
        sizes[name] = pa.array(lengths(table, schema.mentions[ColumnMention(name, True)], schema))
    result = holds(condition, values, sizes)

    def messages(bad: np.ndarray) -> list[str]:
        columns = [each for each in values.values() if isinstance(each, Times)]
        return [_no_time(columns, row) for row in np.flatnonzero(bad).tolist()]

    table = counters.reject(table, arrays.numbers(result.is_null()), "not a time", messages)
    return table, arrays.numbers(result.drop_null())


def _no_time(columns: list[Times], row: int) -> str:
    column = next(each for each in columns if not each.format.is_unread and each.is_other[row])
    name, cell = column.name, column.values[row]
    return (
        f'--where compares "{name}" with a time, but {quote_cell(cell.as_py())} is not a time. '
        "Write times such as 2020-12-31 23:59:00, name the cell in --na-values, compare text with "
        f"{type_flag(name, 'string')}, or {SKIP_ADVICE}"
    )


def _measured(name: str, schema: Schema) -> str:
    """Returns the column whose steps or tokens `len(name)` counts."""
    own = (each.column for n, each in schema.stored.items() if name == (each.whole or n))
    column = next(own, "") if name in ("source", "target", "sequence") else ""
    column = column or schema.mentions.get(ColumnMention(name, True)) or schema.find([name])[0]
    made = [stack for stack in schema.stacks if schema.fields[stack].per_step]
    made += [each.column for each in schema.stored.values() if each.tokenizer]
    made += [STEP_CLASSES] if STEP_CLASSES in schema.fields else []
    column = {part: each for each in made for part in schema.fields[each].made_of}.get(
        column, column
    )
    if not (schema.fields[column].shape or schema.fields[column].dtype == "string"):
        raise UsageError(
            f'--where: len needs a sequence or a text, but "{name}" holds single numbers.'
        )
    return column


def holds(
    expression: str,
    values: Mapping[str, pa.Array | Times],
    sizes: Mapping[str, pa.Array] | None = None,
) -> pa.Array:
    """Evaluates the expression for each row. `sizes` has the lengths that `len` needs."""
    operands = {ColumnMention(name, False): column for name, column in values.items()}
    operands |= {ColumnMention(name, True): column for name, column in (sizes or {}).items()}
    return _condition(parse(expression), operands)


def _condition(node: ast.expr, operands: Operands) -> pa.Array:
    match node:
        case ast.BoolOp(op=op, values=parts):
            combine = pc.and_kleene if isinstance(op, ast.And) else pc.or_kleene
            return reduce(combine, (_condition(part, operands) for part in parts))
        case ast.UnaryOp(op=ast.Not(), operand=part):
            return pc.invert(_condition(part, operands))
    try:
        if isinstance(node, ast.Compare):
            sides = [_value(side, operands) for side in (node.left, *node.comparators)]
            return reduce(pc.and_kleene, map(_compare, sides, node.ops, sides[1:]))
        return pc.not_equal(_plain(_value(node, operands)), 0).fill_null(False)
    except (pa.ArrowException, TypeError, OverflowError):
        types = ", ".join(
            f"len({each.name}) is a number"
            if each.is_length
            else f"{each.name} holds {_kind(_plain(operands[each]))}"
            for each in dict.fromkeys(mentions(node))
        )
        raise UsageError(
            f"--where can't evaluate `{ast.unparse(node)}`: {types}. Arithmetic needs numbers. "
            "Compare numbers with numbers, text with 'quoted text', True or False, and lists by "
            "len(COL); or change a column with --type."
        ) from None


def _value(node: ast.expr, operands: Operands) -> Any:
    """Evaluates an operand to a column, or to a Python value if it is a constant."""
    if named := mention(node):
        return operands[named]
    if not (parts := arithmetic_operands(node)):
        return constant(node)
    rows = len(_plain(next(iter(operands.values()))))
    numbers = [_as_numbers(_plain(_value(part, operands)), rows) for part in parts]
    try:
        match node:
            case ast.BinOp(op=ast.Pow(), right=exponent) if not isinstance(exponent, ast.Constant):
                # A negative exponent gives a fraction, and the type can't depend on the rows.
                return _calculate(_as_written(numbers[0]), ast.Pow(), numbers[1])
            case ast.BinOp(op=op):
                return _calculate(numbers[0], op, numbers[1])
            case ast.UnaryOp(op=sign):
                return pc.negate_checked(*numbers) if isinstance(sign, ast.USub) else numbers[0]
        return pc.abs_checked(*numbers)
    except (pa.ArrowInvalid, FloatingPointError):
        raise UsageError(
            f"--where: `{ast.unparse(node)}` is too large for a 64-bit integer. To calculate in "
            "floats, multiply its first operand by 1.0."
        ) from None


def _as_numbers(operand: Any, rows: int) -> pa.Array:
    """Returns a column of int64 or float64. Raises TypeError for anything but numbers."""
    if isinstance(operand, int | float):
        is_int64 = isinstance(operand, int) and -(2**63) <= operand < 2**63
        return pa.repeat(int(operand) if is_int64 else float(operand), rows)
    if not isinstance(operand, pa.Array) or _kind(operand) != "numbers":
        raise TypeError
    return operand.cast(pa.int64()) if pa.types.is_integer(operand.type) else _as_written(operand)


def _calculate(left: pa.Array, op: ast.operator, right: pa.Array) -> pa.Array:
    """Applies an operator, exactly for integers. A division by zero gives a missing value."""
    if left.type != right.type or isinstance(op, ast.Div):
        left, right = _as_written(left), _as_written(right)
    is_exact = left.type == pa.int64()
    if type(op) in _CHECKED:
        result = _CHECKED[type(op)](left, right)
        if isinstance(op, ast.Pow):
            result = pc.if_else(pc.and_(pc.equal(left, 0), pc.less(right, 0)), None, result)
    else:
        dividend, divisor = arrays.numbers(left.fill_null(0)), arrays.numbers(right.fill_null(0))
        with np.errstate(all="ignore", over="raise" if is_exact else "ignore"):
            quotient = _DIVISIONS[type(op)](dividend, divisor)
        result = pa.array(quotient, mask=(divisor == 0) | arrays.numbers(left.is_null()))
    return result if is_exact else pc.if_else(pc.is_nan(result), None, result)


def _compare(left: Any, op: ast.cmpop, right: Any) -> pa.Array:
    if not isinstance(left, pa.Array | Times) and not isinstance(right, pa.Array | Times):
        raise TypeError
    match op:
        case ast.NotEq() | ast.IsNot() | ast.NotIn():
            opposite = ast.In() if isinstance(op, ast.NotIn) else ast.Eq()
            return pc.invert(_compare(left, opposite, right))
        case ast.Eq() | ast.Is() if _is_nothing(left) or _is_nothing(right):
            return pc.is_null(_plain(right if _is_nothing(left) else left))
        case ast.In() if isinstance(right, list):
            nothing = pa.repeat(False, len(_plain(left)))
            return reduce(pc.or_, (_compare(left, ast.Eq(), item) for item in right), nothing)
        case ast.In() if isinstance(left, str):
            return pc.match_substring(_plain(right), left).fill_null(False)
        case _ if test := _TESTS.get(type(op)):
            if (as_times := compare_times(left, test, right)) is not None:
                return as_times
            return test(*_alike(_plain(left), _plain(right))).fill_null(False)
    raise TypeError


def _plain(side: Any) -> Any:
    return side.values if isinstance(side, Times) else side


def _is_nothing(side: Any) -> bool:
    return side is None or (isinstance(side, str) and not side)  # an empty text is a missing one


def _alike(left: Any, right: Any) -> tuple[Any, Any]:
    """Casts both sides to one type, so that a constant matches the same text in a cell."""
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
    """Casts to float64. A float32 goes through its digits, so 0.1 is not 0.10000000149."""
    if pa.types.is_float32(numbers.type):
        numbers = numbers.cast(pa.string())
    return numbers.cast(pa.float64(), safe=False)


def _kind(values: Any) -> str:
    if arrays.is_list(values):
        return "lists"
    is_number = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
    return "numbers" if is_number else "text"
