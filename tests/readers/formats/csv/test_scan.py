"""The compiled scan, against Arrow's parser and Python's `int` and `float`."""

import ctypes
import mmap
import re
import struct
from decimal import Decimal
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from readers.formats.csv import parse, scan
from readers.formats.csv.records import CsvRecords
from readers.options import Dialect
from tfrecord_io.cells.numbers import MISSING_WORDS, decimal_pattern

_INTEGERS = st.integers(-(10**18) + 1, 10**18 - 1).map(str) | st.integers(-999, 999).map(str)
_FLOATS = st.floats(-1e15, 1e15, allow_subnormal=False) | st.floats(-99, 99, width=32)
_DECIMALS = st.one_of(
    _FLOATS.map(repr),
    st.builds(format, _FLOATS, st.sampled_from([".1f", ".3f", ".5f", "+.2f", ".18e", ".4E"])),
    st.from_regex(r"-?[0-9]{0,9}\.[0-9]{0,12}(e-?[0-9]{1,2})?", fullmatch=True),
)
_GAPS = st.sampled_from(["", '""', "NA", "nan", "-999", "-999.0", "?"])
_NEAR_NUMBERS = st.text("0123456789.,-+eE x/:", max_size=24)
_TEXTS = st.text('ab1,;"\r\n\0é \t', max_size=90)
_QUOTED = (_TEXTS | _DECIMALS).map(lambda text: '"' + text.replace('"', '""') + '"')
_KINDS = (_INTEGERS, _DECIMALS, _GAPS, _NEAR_NUMBERS, _QUOTED, st.text('ab"', max_size=20))
_DIALECTS = st.builds(
    Dialect,
    decimal=st.sampled_from([None, ".", ","]),
    na_values=st.sampled_from([(), ("?",), ("-999",)]),
    quoting=st.booleans(),
)


def _fenced(size, dtype=np.uint8, at_start=False):
    """Returns zeros that end, or start, at a page which can't be read or written."""
    size = int(np.prod(size)) * np.dtype(dtype).itemsize
    inner = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    whole = np.frombuffer(mmap.mmap(-1, inner + 2 * mmap.PAGESIZE), np.uint8)
    for fence in (whole, whole[-mmap.PAGESIZE :]):
        assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence.ctypes.data), mmap.PAGESIZE, 0)
    return whole[mmap.PAGESIZE + (0 if at_start else inner - size) :][:size].view(dtype)


def _scan(text, offsets, width, delimiter=",", dialect=None, at_start=False):
    """Scans with a fence beside the text and each of the kernels' buffers."""
    (data := _fenced(len(text), at_start=at_start))[:] = np.frombuffer(text, np.uint8)

    def zeros(shape, dtype):
        return _fenced(shape, dtype, at_start).reshape(shape)

    with (
        mock.patch.object(
            scan, "np", SimpleNamespace(**vars(np) | {"zeros": zeros, "empty": zeros})
        ),
        mock.patch.object(pa, "allocate_buffer", lambda n: pa.py_buffer(zeros(n, np.uint8))),
    ):
        return scan.typed_columns(
            data, offsets, delimiter.encode(), [False] * width, dialect or Dialect()
        )


def _column(cells, dialect=None):
    text = "".join(f"{cell};x\n" for cell in cells).encode()
    return _scan(text, CsvRecords(text, b";", Dialect()).offsets, 2, ";", dialect)[0]


def _check(text, width, delimiter, dialect, at_start=False):
    """Returns the scan's columns, having checked that it declines or gives what Arrow does."""
    records = CsvRecords(text, delimiter.encode(), dialect)
    if not len(records):
        return None
    if not (found := _scan(text, records.offsets, width, delimiter, dialect, at_start)):
        return None
    names = list(map(str, range(width)))
    expected = parse.text_table(records.data, records.offsets, delimiter.encode(), names, dialect)
    for column, cells in zip(found, expected.to_pydict().values(), strict=True):
        column.validate(full=True)
        gaps = {"", *dialect.missing_cells}
        if column.type == pa.large_string():
            assert column.to_pylist() == cells
        elif column.type == pa.int64():
            spelled = [None if value is None else str(value) for value in column.to_pylist()]
            assert spelled == [None if cell in gaps else cell for cell in cells]
        else:
            cells = [None if cell in gaps.union(MISSING_WORDS) else cell for cell in cells]
            for cell in filter(None, cells):
                assert re.fullmatch(decimal_pattern(dialect.point), cell, re.ASCII)
                assert not re.match(r"[-+]?0\d", cell)
            floats = [cell and float(cell.replace(",", ".")) for cell in cells]
            assert list(map(repr, column.to_pylist())) == list(map(repr, floats))
    return found


@given(st.data(), st.sampled_from(",;\t-.7"), _DIALECTS, st.sampled_from([1, 40, 1 << 14]))
def test_a_table_gives_arrows_cells_and_pythons_numbers(data, delimiter, dialect, block):
    kinds = st.lists(st.sampled_from(_KINDS), min_size=1, max_size=2).map(st.one_of)
    columns = data.draw(st.lists(kinds, min_size=1, max_size=4))
    rows = data.draw(st.lists(st.tuples(*columns), min_size=1, max_size=8))
    ends = st.sampled_from(["\n", "\r\n", "\r"])
    text = "".join(delimiter.join(row) + data.draw(ends) for row in rows).encode()
    with mock.patch.object(scan, "_BLOCK", block):
        _check(text, len(columns), delimiter, dialect, data.draw(st.booleans()))


@given(st.text('01.,"\n\re-', max_size=30), st.integers(1, 3), _DIALECTS)
def test_any_text_is_declined_or_read_as_arrow_reads_it(text, width, dialect):
    _check(text.encode() + b"\n", width, ",", dialect)


def test_a_usual_table_is_not_declined():
    text = b'1,-2.5,"a, ""b""",5" disk,"7"\r\n-30,1e-3,"c\nd",,""\r\n,NA,e,f,"8"\r\n' * 999
    found = _check(text, 5, ",", Dialect())
    assert [str(each.type) for each in found] == ["int64", "double", *["large_string"] * 2, "int64"]


@pytest.mark.parametrize("text", [b"1,2\n3\n", b"1,2\n3,4,5\n", b'1,"2"x\n', b'1,"2\n', b"1,2"])
def test_odd_records_are_declined(text):
    offsets = np.cumsum([0, *map(len, text.splitlines(keepends=True))])
    assert _scan(text, offsets, 2) is None


@pytest.mark.parametrize(
    "odd",
    ["007", "00.5", "0x10", "1e999", "inf", "9007199254740993", "1.5.", "1e", "-", ".", "1 5"],
)
@pytest.mark.parametrize("row", [0, 5000])
def test_one_unusual_cell_leaves_its_column_as_text(odd, row):
    cells = ["1"] * 3000 + ["2.5"] * 3000
    cells[row] = odd
    assert _column(cells).to_pylist() == cells


def test_a_decimal_far_down_makes_floats_of_the_integers_above():
    assert _column([*range(9000), "", "0.5"]).to_pylist() == [*map(float, range(9000)), None, 0.5]


def test_points_that_may_separate_thousands_stay_text_unless_the_mark_is_given():
    assert _column(["1.234", "12"]).to_pylist() == ["1.234", "12"]
    assert _column(["1.234", "12"], Dialect(decimal=".")).to_pylist() == [1.234, 12.0]


def test_long_decimals_round_as_pythons_do_even_beside_halfway():
    rng = np.random.default_rng(0)
    floats = (rng.uniform(1, 9, 3000) * 10.0 ** rng.integers(-280, 12, 3000)).tolist()
    halves = [(Decimal(each) + Decimal(np.nextafter(each, 1e99))) / 2 for each in floats]
    cells = [*map(repr, floats), *(f"{each:.18e}" for each in (*floats, *halves))]
    found = _column(cells)
    assert found.to_numpy().tobytes() == struct.pack(f"{len(cells)}d", *map(float, cells))


def test_a_decimal_that_is_exactly_halfway_is_left_to_arrow():
    assert _column(["4503599627370496.5"]).type == pa.large_string()
