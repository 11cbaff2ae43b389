import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from readers.errors import BuildError
from readers.options import ColumnOptions
from tests.readers.reading import read


@pytest.fixture
def jsonl(tmp_path):
    def jsonl(*lines, **options):
        (tmp_path / "a.jsonl").write_bytes("\n".join(lines).encode())
        return read(tmp_path / "a.jsonl", **options)

    return jsonl


def test_reads_files_as_people_save_them(jsonl):
    found = jsonl('\ufeff{"x": 1, "y": "a"}\r', "", " \r", '  {"y": "b", "x": 2.5} ', '{"z": true}')
    assert found.values == {"x": [1, 2.5, None], "y": ["a", "b", None], "z": [None, None, 1]}
    assert found.lines == [1, 4, 5]


def test_comments_and_trailing_commas_are_skipped(jsonl):
    found = jsonl("```json", "// today", '{"x": [1, ], "t": ",}", }', '{"x": [2]},', "# end", "```")
    assert (found.rows, found.lines) == ([[[1], ",}"], [[2], None]], [3, 4])


@pytest.mark.parametrize(
    "lines",
    [
        ['{"a": 1, "b": null, "c": 3}', '{"c": 3, "b": 2, "a": 1}'],
        ['{"a": null, "b": "", "c": 3}', '{"a": 1, "b": 2, "c": 3}'],
        ['{"a": 1, "c": 3}', '{"a": 1, "b": 2}', '{"a": 1, "b": 2, "c": 3}'],
        ['{"a": 1, "c": 3}'] * 300 + ['{"a": 1, "b": 2, "c": 3}'],
        ['[{"a": 1, "b": NaN, "never": null, "c": 3},', '{"b": 2}]'],
    ],
    ids=["null", "empty", "absent", "late", "array"],
)
def test_columns_are_in_the_order_of_the_keys_whatever_the_first_line_lacks(jsonl, lines):
    assert list(jsonl(*lines, chunk_sizes=[len("".join(lines)) // 3, 9999]).values) == list("abc")


def test_an_object_takes_the_place_of_its_null(jsonl):
    found = jsonl(
        '{"a": 1, "p": null, "c": 3}',
        '{"a": 1, "p": {"x": null, "y": 2}, "c": 3}',
        '{"p": {"x": 1}}',
    )
    assert list(found.values) == ["a", "p.x", "p.y", "c"]


@pytest.mark.parametrize("first", ['[{"role": "user"}, {"role": "bot"}]', "[]"])
def test_an_array_on_each_line_is_never_cut_into_its_items(jsonl, first):
    lines = first, '[{"role": "user"}, {"role": "tool"}]'
    with pytest.raises(BuildError, match=r"(?s)a\.jsonl: .*array.*\{messages: \.\}"):
        jsonl(*lines, skip_errors=True)
    found = jsonl(*(f'{{"messages": {line}}}' for line in lines))
    assert found.values["messages.role"][1] == ["user", "tool"]


def test_strings_keep_their_spelling_and_integers_their_digits(jsonl):
    row = {"day": "2020-01-01", "at": ["2020-01-01T10:00Z"], "n": "12", "id": 2**63 - 1}
    assert jsonl(json.dumps(row)).values == {name: [value] for name, value in row.items()}
    assert jsonl('{"id": 18446744073709551615}', '{"id": 7}').values == {
        "id": ["18446744073709551615", "7"]
    }


def test_a_string_is_never_taken_for_a_number_or_a_gap(jsonl):
    texts = ["12", "1.50", "NA", "null", " 7 "]
    assert jsonl(*(json.dumps({"t": text}) for text in texts)).values == {"t": texts}


def test_numbers_in_quotes_get_a_warning_until_typed(jsonl):
    assert "--type v=float32" in jsonl('{"v": "1"}', '{"v": "2.5"}').warnings
    typed = jsonl('{"v": "1"}', '{"v": "2.5"}', types={"v": "float32"})
    assert (typed.values, typed.warnings) == ({"v": [1, 2.5]}, "")


def test_objects_are_flattened_also_in_lists(jsonl):
    found = jsonl('{"a": null, "k": 0}', '{"a": {"b": 1}, "p": [{"x": 1}, {"x": 2, "y": 3}]}')
    assert found.values == {
        "k": [0, None],
        "a.b": [None, 1],
        "p.x": [[], [1, 2]],
        "p.y": [[], [None, 3]],
    }


def test_nested_lists_are_time_by_channels(jsonl):
    found = jsonl('{"s": [], "y": 0}', '{"s": [[null, 2], [3, 4.5]]}', '{"s": [[5, 6]]}')
    assert found.values["s"] == [[], [None, 2, 3, 4.5], [5, 6]]
    assert found.columns["s"].shape == (None, 2)


def test_uneven_lists_are_refused_unless_stored_flat_or_dropped(jsonl):
    lines = '{"s": [[1, 2], [3]], "y": 0}', '{"s": [[4]], "y": 1}'
    with pytest.raises(BuildError, match=r'line 1, column "s".*--shape s=-1'):
        jsonl(*lines)
    assert jsonl(*lines, columns=ColumnOptions(shapes={"s": (None,)})).values["s"] == [
        [1, 2, 3],
        [4],
    ]
    assert jsonl(*lines, columns=ColumnOptions(drop=("s",))).values == {"y": [0, 1]}
    for chunk_size in (1, 1000):
        with pytest.raises(BuildError, match='"s"'):
            jsonl('{"s": [[1, 2]]}', '{"s": [[3], [4]]}', chunk_sizes=[chunk_size])


@pytest.mark.parametrize(
    "bad",
    ['{"x": 2', "null", '{"x": 2}{"x": 2}', '{"x": 2, "x": 2}', "{'x': 2}", r'{"x": "\ud800"}'],
)
def test_a_bad_line_is_named_and_can_be_skipped(jsonl, bad):
    lines = '{"x": 1}', "", bad, '{"x": 3}'
    with pytest.raises(BuildError, match=r"a\.jsonl line 3"):
        jsonl(*lines)
    found = jsonl(*lines, skip_errors=True)
    assert (found.values, found.rejects) == ({"x": [1, 3]}, [(3, "not JSON")])


@pytest.mark.parametrize(
    "value", ['{"x":' * 2000 + "1" + "}" * 2000, "[" * 10**6 + "]" * 10**6], ids=len
)
def test_endless_nesting_is_a_bad_line(jsonl, value):
    found = jsonl('{"y": 1}', f'{{"x": {value}}}', skip_errors=True, chunk_sizes=[1 << 22])
    assert found.rejects == [(2, "not JSON")]


def test_a_word_among_numbers_is_never_silently_text(jsonl):
    lines = ['{"v": 1.50}'] * 30 + ['{"v": "oops"}']
    for chunk_size in (1, 1000):
        with pytest.raises(BuildError, match="--type v="):
            jsonl(*lines, chunk_sizes=[chunk_size])
    found = jsonl(*lines, columns=ColumnOptions(types={"v": "string"}))
    assert found.values["v"] == ["1.50"] * 30 + ["oops"]


def test_a_value_among_lists_is_a_list_of_one(jsonl):
    assert jsonl('{"tags": "a"}', '{"tags": ["b", "c"]}').values == {"tags": [["a"], ["b", "c"]]}


FIELDS = {
    "n": st.integers(-(2**63), 2**63 - 1),
    "f": st.integers(-99, 99).map(lambda n: n / 4 if n % 2 else n),
    "t": st.text(min_size=1) | st.dates().map(str),
    "l": st.lists(st.integers(0, 9), min_size=1, max_size=3),
}


@given(rows=st.lists(st.fixed_dictionaries({"k": st.just(0)}, optional=FIELDS), min_size=1))
def test_arrow_and_the_line_by_line_reader_agree_with_json(tmp_path, rows):
    names = dict.fromkeys(name for row in rows for name in row)
    expected = {n: [row.get(n, [] if n == "l" else None) for row in rows] for n in names}
    for ending in ("", "\nbad"):
        (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)) + ending)
        found = read(tmp_path / "a.jsonl", skip_errors=True, chunk_sizes=[1 << 20])
        assert found.values == expected
