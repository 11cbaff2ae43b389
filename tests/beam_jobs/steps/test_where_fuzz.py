"""Any --where gives a mask or a UsageError, and a well-typed one gives what Python would."""

import os
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from beam_jobs.options import where_syntax
from beam_jobs.steps import where
from readers.errors import UsageError

RUNS = settings(max_examples=int(os.environ.get("EVENSHARD_FUZZ_EXAMPLES", 100)))
PLAIN = {
    "n": pa.array([0, 1, -2, 2**53 + 1]),
    "x": pa.array([0.5, -1.5, 2.0, 0.0], pa.float32()),
    "s": pa.array(["a", "ab", "é", "True"], pa.large_string()),
}
COLUMNS = PLAIN | {
    "gap": pa.array([None, 1, None, 2]),
    "blob": pa.array([b"\xff", None, b"a", b"1"], pa.large_binary()),
    "ids": pa.array([[1], [], [2, 3], [4]], pa.large_list(pa.int64())),
}
LENGTHS = {"s": pc.utf8_length(PLAIN["s"])}
ORDERINGS = ["==", "!=", "<", "<=", ">", ">="]
OPERATORS = [*ORDERINGS, "in", "not in", "is", "is not"]
ODD = ["None", "True", "''", "[]", "[[1]]", "1e999", "-0.0", "9" * 30, "9" * 400, "0x" + "f" * 5000]
ODD += [r"'\ud800'", r"'\0'", r"'\d'", "b'a'", "1j", "...", "col('n')", "f'{n}'", "-n", "-True"]
ODD += ["len(s)", "len(1)", "len()", "abs(s)", "-None", str(-(2**63))]


def expressions(tests):
    def combined(parts):
        both = st.tuples(parts, st.sampled_from(["and", "or"]), parts).map(" ".join)
        return both.map("({})".format) | parts.map("not {}".format)

    return st.recursive(tests, combined, max_leaves=4)


def comparison(*parts):
    return st.tuples(*map(st.sampled_from, parts)).map(" ".join)


def arithmetic(atoms):
    def combined(parts):
        operators = st.sampled_from(["+", "-", "*", "/", "//", "%"])
        both = st.tuples(parts, operators, parts).map(" ".join)
        forms = st.sampled_from(["-{}", "+{}", "abs({})", "({}) ** 2", "({}) ** -1"])
        return both.map("({})".format) | st.builds(str.format, forms, parts)

    return st.recursive(st.sampled_from(atoms), combined, max_leaves=5)


NAMES, ATOMS = list(COLUMNS), [*COLUMNS, *ODD, "1", "0.5", "'a'", "(1, 'a', None)", "{2.5}"]
ANYTHING = st.one_of(
    expressions(comparison(NAMES, OPERATORS, ATOMS) | comparison(ATOMS, OPERATORS, NAMES)),
    st.builds("{} {}".format, arithmetic(ATOMS), comparison([*OPERATORS, "**"], NAMES)),
    comparison(ATOMS, OPERATORS, ATOMS, OPERATORS, ATOMS),
    st.lists(st.sampled_from([*ATOMS, *OPERATORS, *"()[],.'\\\n#\0"]), max_size=7).map(" ".join),
    st.text(st.characters(exclude_categories=()), max_size=12),
)
NUMBERS = ["n", "x", "0", "1", "-1.5", "2.0", str(2**53), str(2**53 + 1), "1e30", "9" * 30]
NUMBERS += [f"{2**53}.0", "1e999"]
WELL_TYPED = expressions(
    comparison(["n", "x"], ORDERINGS, NUMBERS)
    | comparison(NUMBERS, ORDERINGS, ["n", "x"], ORDERINGS, NUMBERS)
    | comparison(["s"], ORDERINGS, ["'a'", "'é'", "'b'", "''", "s"])
    | comparison(["n", "x"], ["in", "not in"], ["[]", "(0, 2)", "{0.5, 1}"])
    | comparison(["'a'", "'x'", "''"], ["in", "not in"], ["s"])
    | st.sampled_from(["n", "x"])
)


@RUNS
@given(ANYTHING)
def test_any_text_is_evaluated_or_refused(expression):
    with suppress(UsageError):
        tested, measured = where_syntax.columns(expression), where_syntax.measured(expression)
        if set(tested) <= set(COLUMNS) and set(measured) <= set(LENGTHS):
            mask = where.holds(expression, COLUMNS, LENGTHS)
            assert (mask.type, len(mask), mask.null_count) == (pa.bool_(), 4, 0)


@RUNS
@given(WELL_TYPED)
def test_a_well_typed_expression_agrees_with_python(expression):
    expected = [bool(eval(expression, {}, row)) for row in pa.table(PLAIN).to_pylist()]
    assert where.holds(expression, PLAIN).to_pylist() == expected


@RUNS
@given(arithmetic(["n", "x", "len(s)", "0", "3", "-2", "0.1", "True"]))
def test_arithmetic_gives_the_number_that_python_does(value):
    def in_python(row):
        with suppress(ZeroDivisionError):
            return eval(value, {}, row)
        return None

    table = pa.table(PLAIN | {"n": pa.array([0, 1, -2, 7])})
    expected = list(map(in_python, table.to_pylist()))
    if any(abs(number or 0) > 2**53 for number in expected):
        reject()
    columns = {name: table[name].chunk(0) for name in PLAIN} | {"y": pa.array(expected, "float64")}
    same = f"abs({value} - y) <= 1e-12 * abs(y) or (y is None and {value} + x is None)"
    assert where.holds(same, columns, LENGTHS).to_pylist() == [True] * 4
