"""Arrays of objects, and nesting, give one result however the file is cut."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from readers.errors import BuildError
from readers.formats import json_array, json_by_line, jsonl

ROWS = [{"x": 1, "t": 'a"],\\'}, {"x": 2, "t": "{é"}]


@pytest.mark.parametrize(("indent", "lines"), [(None, [1, 2]), (1, [2, 6])])
def test_an_array_gives_a_row_for_each_object(either, indent, lines):
    found = either(json.dumps(ROWS, indent=indent), name="a.json")
    assert (found.rows, found.lines) == ([list(row.values()) for row in ROWS], lines)


def test_an_arrays_other_items_are_bad_rows_and_its_end_must_be_there(table):
    found = table('[{"x": 1}, 5, "a", [{}], {"x": 2}]', name="a.json", skip_errors=True)
    assert (found.rows, [line for line, _ in found.rejects]) == ([[1], [2]], [2, 3, 4])
    with pytest.raises(BuildError, match=r"a\.json.*never closed"):
        table('[{"x": 1}, {"x": 2}', name="a.json", skip_errors=True)


TEXT = st.text('"\\[]{},\n aé')


@pytest.mark.slow
@given(st.lists(st.dictionaries(TEXT, TEXT | st.lists(TEXT))), st.integers(1, 9), st.booleans())
def test_an_array_may_come_in_blocks_cut_anywhere(items, size, indented):
    text = json.dumps(items, indent=indented or None).encode()
    blocks = (text[start : start + size] for start in range(0, len(text), size))
    lines = b"".join(json_array.as_lines(blocks)).splitlines()
    assert [json.loads(line) for line in lines if line.strip()] == items


@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ("[ ", " ]"), ('{"a":', "}")])
def test_the_limit_on_nesting_is_stated(table, opening, closing):
    with pytest.raises(BuildError, match=r"line 1: .*more than 64 deep"):
        table(f'{{"x": {opening * 30_000}1{closing * 30_000}}}', "a.jsonl", chunk_sizes=[1 << 22])
    assert table(f'{{"x": {opening * 20}1{closing * 20}}}', "a.jsonl").lines == [1]
    assert table(json.dumps({"x": opening * 99}), "a.jsonl").values == {"x": [opening * 99]}


@pytest.mark.parametrize("last", ["", '{"a": "mixed"}'])
def test_keys_within_objects_count_towards_the_limit_on_columns(table, monkeypatch, last):
    for module in (jsonl, json_by_line):
        monkeypatch.setattr(module, "MAX_COLUMNS", 2)
    with pytest.raises(BuildError, match="columns, which is the limit"):
        table('{"a": 1, "b": [{"c": 2, "d": 3}]}\n' + last, "a.jsonl", chunk_sizes=[99])


@pytest.mark.parametrize(
    ("values", "flags", "expected"),
    [
        ([[{"x": 1}], [{"x": 2, "y": 3}]], {}, {"s.x": [[1], [2]], "s.y": [[], [3]]}),
        ([5, [None, [1]]], {"skip_errors": True}, {"s": [5]}),
        ([[{"x": 1}], [None]], {}, {"s.x": [[1], []], "s": [[], [None]]}),
        ([[{"x": [None]}], 2], {}, {"s.x": [[None], []], "s": [None, 2]}),
        ([[1], [float("nan")]], {}, {"s": [[1], [None]]}),
        ([5, [[1], [2]]], {}, {"s": [[5], [1, 2]]}),
        ([[1], [[2, 3]], [4, [5]]], {"shapes": {"s": (None,)}}, {"s": [[1], [2, 3], [4, 5]]}),
        ([[[1, 2]], [4, [5]], [[1], []]], {"skip_errors": True}, {"s": [[1, 2]]}),
    ],
)
def test_a_rows_lists_do_not_depend_on_its_neighbours(table, values, flags, expected):
    content = "\n".join(json.dumps({"s": value}) for value in values)
    assert table(content, name="a.jsonl", **flags).values == expected
