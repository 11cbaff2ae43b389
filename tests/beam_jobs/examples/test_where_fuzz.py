"""Any --where gives a mask or a UsageError, and a well-typed one gives what Python would."""

import os
from contextlib import suppress

import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_jobs.examples import where
from beam_jobs.options import where_syntax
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
ORDERINGS = ["==", "!=", "<", "<=", ">", ">="]
OPERATORS = [*ORDERINGS, "in", "not in", "is", "is not"]
ODD = ["None", "True", "''", "[]", "[[1]]", "1e999", "-0.0", "9" * 30, "9" * 400, "0x" + "f" * 5000]
ODD += [r"'\ud800'", r"'\0'", r"'\d'", "b'a'", "1j", "...", "col('n')", "f'{n}'", "-n", "-True"]


def expressions(tests):
    def combined(parts):
        both = st.tuples(parts, st.sampled_from(["and", "or"]), parts).map(" ".join)
        return both.map("({})".format) | parts.map("not {}".format)

    return st.recursive(tests, combined, max_leaves=4)


def comparison(*parts):
    return st.tuples(*map(st.sampled_from, parts)).map(" ".join)


NAMES, ATOMS = list(COLUMNS), [*COLUMNS, *ODD, "1", "0.5", "'a'", "(1, 'a', None)", "{2.5}"]
ANYTHING = st.one_of(
    expressions(comparison(NAMES, OPERATORS, ATOMS) | comparison(ATOMS, OPERATORS, NAMES)),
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
        if set(where_syntax.columns(expression)) <= set(COLUMNS):
            mask = where.holds(expression, COLUMNS)
            assert (mask.type, len(mask), mask.null_count) == (pa.bool_(), 4, 0)


@RUNS
@given(WELL_TYPED)
def test_a_well_typed_expression_agrees_with_python(expression):
    expected = [bool(eval(expression, {}, row)) for row in pa.table(PLAIN).to_pylist()]
    assert where.holds(expression, PLAIN).to_pylist() == expected
