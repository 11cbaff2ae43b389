import pyarrow as pa
import pytest

from beam_jobs.options import where_syntax
from beam_jobs.steps import where
from readers.errors import UsageError

COLUMNS = {
    "n": pa.array([0, 1, 2, None, 2**53 + 1]),
    "x": pa.array([0.1, -1.5, 2.0, 7.0, None], pa.float32()),
    "s": pa.array(["a", "ab", None, "True", "false"], pa.large_string()),
    "odd name": pa.array([5, 4, 3, 2, 1]),
}


@pytest.mark.parametrize(
    ("expression", "rows"),
    [
        ("n == 1", [1]),
        ("n != 1", [0, 2, 3, 4]),
        ("0 < n <= 2", [1, 2]),
        ("n < 1.5", [0, 1]),
        ("n == 9007199254740992", []),
        ("x == 0.1", [0]),
        ("x > -1.5 and x < 7", [0, 2]),
        ("x == n", [2]),
        ("n is None or x is None", [3, 4]),
        ("s is not None and not n", [0, 3]),
        ("s in ('a', 'True')", [0, 3]),
        ("s not in ['a']", [1, 2, 3, 4]),
        ("n in {1, 2, None}", [1, 2, 3]),
        ("'b' in s", [1]),
        ("s == True", [3]),
        ("n == True", [1]),
        ("col('odd name') >= 4", [0, 1]),
        ("n + 1 > 2", [2, 4]),
        ("n - 1 == 2**53", [4]),
        ("x * 3 == 0.1 * 3", [0]),
        ("-col('odd name') // 2 == -2", [1, 2]),
        ("x % 2 == 0.5", [1]),
        ("abs(x) > +n", [0, 1]),
        ("2 ** -n == 0.25", [2]),
        ("n % 2", [1, 4]),
    ],
)
def test_an_expression_means_what_it_would_in_python(expression, rows):
    holds = where.holds(expression, COLUMNS).to_pylist()
    assert holds == [row in rows for row in range(5)]


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("n = 1", "equality is =="),
        ("print('x')", "can't use"),
        ("s.lower() == 'a'", "can't use"),
        ("n & 1", "can't use"),
        ("len(s + s) > 1", "can't use"),
        ("len('s') > 1", "can't use"),
        ("2 * 3 > 5", "names no column"),
        ("-" * 100 + "n", "limit of 64"),
        ("'odd name' > 3", "names no column"),
        ("not " * 100 + "n", "limit of 64"),
        ("(" * 500 + "n" + ")" * 500, "limit of 64"),
    ],
)
def test_anything_else_is_refused_before_the_build(expression, cause):
    with pytest.raises(UsageError, match=cause):
        where_syntax.columns(expression)


@pytest.mark.parametrize("expression", ["s > 3", "n == '1'", "n in 5", "s * 2", "n + '1' > 0"])
def test_mixing_text_and_numbers_is_an_error_and_never_just_false(expression):
    with pytest.raises(UsageError, match="holds"):
        where.holds(expression, COLUMNS)


@pytest.mark.parametrize(
    ("value", "rows"),
    [("1 / n", [0, 3]), ("5 // n", [0, 3]), ("x % n", [0, 3, 4]), ("x ** 0.5", [1, 4])],
)
def test_arithmetic_with_no_result_gives_a_missing_value(value, rows):
    assert where.holds(f"{value} is None", COLUMNS).to_pylist() == [n in rows for n in range(5)]


@pytest.mark.parametrize(
    "value", ["n * n", "n ** 2", f"-{2**63} // (n - 2)", f"-(n - {2**63 - 1} - 1)"]
)
def test_integers_never_wrap_around(value):
    with pytest.raises(UsageError, match="too large for a 64-bit integer"):
        where.holds(f"{value} > 0", COLUMNS)


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        ("n,t\n1,é b\n2,abcd\n3,\n", {"drop": "t", "where": "len(t) == 3"}),
        ("n,t\n1,a b c\n2,abc\n", {"tokenize": "t=whitespace", "where": "len(t) == 3"}),
        (
            "n,v\n1,1 2 3 4\n2,1 2\n",
            {"type": "v=list:int64", "shape": "v=-1,2", "drop": "v", "where": "len(v) == 2"},
        ),
        (
            "n,x,y\n1,0,5\n1,0,5\n2,0,5\n",
            {"sequence_id": "n", "where": "len(sequence) == len(x) == 2 * n"},
        ),
    ],
    ids=["characters", "tokens", "steps of a list", "rows of a sequence"],
)
def test_len_counts_what_a_column_is_made_of(shop, content, flags):
    assert shop.build_whole(content, **flags).column("n") == [1]


def test_len_of_a_number_is_refused(shop):
    with pytest.raises(UsageError, match='"n" holds single numbers'):
        shop.build("n\n1\n", where="len(n) > 1")
