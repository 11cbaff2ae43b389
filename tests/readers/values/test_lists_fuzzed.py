"""Random cells, against plain Python. Set EVENSHARD_FUZZ_ROUNDS for a longer run."""

import json
import math
import os
import random
import re
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from readers.values.lists import parse_lists

ROUNDS = int(os.environ.get("EVENSHARD_FUZZ_ROUNDS", 2))
ODD = ["nan", "NA", "null", "-nan", "inf", "-Infinity", "1e39", "1e400", "1e-400", "-0", "-0.0"]
ODD += [str(2**63), str(-(2**63)), str(1 - 2**63), "0" * 30 + "7", "0x1F", "é", "1_0", "1e", "--1"]
ODD += ["N/A", "None", "none", "+nan", "7.0"]


def nearest_float32(text):
    exact = abs(Fraction(text))
    step = Fraction(2) ** max(math.frexp(float(exact))[1] - 24, -149)
    rounded = round(exact / step) * step
    return math.copysign(rounded if rounded < 2**128 else math.inf, float(text))


def number(token, dtype):
    if token.lower() in ("nan", "-nan", "na", "n/a", "null") or token == "None":
        return None
    if "_" in token or math.isnan(value := float(token)):
        raise ValueError(token)
    if dtype == "int64":
        if re.fullmatch(r"[-+]?\d+(\.0*)?", token):
            return int(np.int64(int(token.partition(".")[0])))
        if not (value.is_integer() and abs(value) < 2**53):
            raise ValueError(token)
        return int(value)
    if dtype == "float32" and value and math.isfinite(value):
        value = nearest_float32(token)
    if math.isinf(value) and "inf" not in token.lower():
        raise OverflowError(token)
    return value


def by_python(cell, dtype):
    """The cell's values, or None if it is bad."""
    pieces = re.findall(r",|[^\0- ,\[\]()]+", cell)
    pattern = "".join("," if piece == "," else "x" for piece in pieces)
    is_balanced = sum(map(cell.count, "[(")) == sum(map(cell.count, "])"))
    if not (is_balanced and re.fullmatch("x*|(x,)*x?", pattern)):
        return None
    try:
        return [number(piece, dtype) for piece in pieces if piece != ","]
    except (ValueError, OverflowError):
        return None


def decimal(rng):
    value = np.float32(rng.uniform(-1, 1) * 10.0 ** rng.randint(-46, 38))
    halfway = (float(value) + float(np.nextafter(value, np.float32(1)))) / 2
    near = [f"{halfway:.{rng.randint(0, 22)}e}", f"{Decimal(halfway):f}", repr(halfway)]
    return rng.choice([*near, f"{rng.gauss(0, 100):.{rng.randint(0, 20)}f}", ".5", "5.", "+1E+2"])


def cell(rng, dtype, digits):
    kinds = [lambda: str(rng.randrange(10 ** rng.randint(1, digits)))]
    if digits > 9:
        kinds += [lambda: str(rng.randint(-(2**63), 2**63) >> rng.randrange(64))]
    if dtype != "int64":
        kinds += [lambda: decimal(rng)] * 3
    tokens = [rng.choice(kinds)() for _ in range(rng.choice([0, 1, 2, 5, 40]))]
    text = rng.choice([" ", " ", " ", "  ", "\t", ",", ", "]).join(tokens)
    text = rng.choice(["{}", "{}", "{}", " {} ", "[{}]", "(({}),)"]).format(text)
    while digits > 9 and rng.random() < 0.4:
        at = rng.randint(0, len(text))
        noise = rng.choice([*" ,[])(+-.eE0/:\0\x7f", f" {rng.choice(ODD)} "])
        text = text[:at] + noise + text[at + rng.randint(0, 1) :]
    return text


def check(cells, dtype, narrow):
    lists, bad = parse_lists(pa.array(cells, pa.large_string()), dtype, narrow)
    for row, (text, values) in enumerate(zip(cells, lists.to_pylist(), strict=True)):
        expected = by_python(text, dtype)
        assert (repr(values), row in bad) == (repr(expected or []), expected is None), text


@pytest.mark.parametrize("dtype", ["int64", "float32", "float64"])
def test_cells_read_as_python_reads_them(dtype):
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        for digits, count in [(2, 30), (4, 30), (9, 50), (20, 200)]:
            check([cell(rng, dtype, digits) for _ in range(count)], dtype, narrow=seed % 2)


PIECES = st.sampled_from([*"0123456789 ,[]()+-.eE\t\n", ", ", *ODD])
CELLS = st.lists(PIECES | st.integers().map(str) | st.floats().map(repr), max_size=12).map("".join)


@settings(max_examples=50 * ROUNDS)
@given(st.lists(CELLS), st.sampled_from(["int64", "float32", "float64"]), st.booleans())
def test_any_cell_is_read_as_python_reads_it_or_is_bad(cells, dtype, narrow):
    check(cells, dtype, narrow)


@settings(max_examples=50 * ROUNDS)
@given(
    st.lists(st.lists(st.text("ab ,[]'\"\\\n\x1fé\U0001f600", max_size=4), max_size=4)),
    st.sampled_from([repr, json.dumps, lambda items: str(np.array(items, object))]),
)
def test_strings_come_back_as_python_json_and_numpy_wrote_them(rows, write):
    lists, bad = parse_lists(pa.array(map(write, rows), pa.large_string()), "string")
    assert (lists.to_pylist(), list(bad)) == (rows, [])


@pytest.mark.parametrize(
    ("last", "kind"),
    [(255, "uint8"), (256, "uint16"), (2**16, "uint32"), (2**32, "int64"), (-1, "int64")],
)
def test_narrow_integers_take_the_least_type_that_holds_them(last, kind):
    rows = [[1, 2]] * 50 + [[3, last]] + [[4]] * 99
    lists, _ = parse_lists(pa.array([" ".join(map(str, row)) for row in rows]), "int64", True)
    assert (lists.to_pylist(), str(lists.type.value_type)) == (rows, kind)
