"""A function between the two passes, through the readers alone, at several chunk sizes."""

import tempfile
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import readers
from readers import mapping
from readers.errors import BuildError
from readers.reading import typed_rows
from readers.rows import LINE, sort_key
from readers.scratch import Scratch
from tests.readers.reading import WHOLE, options_for


def passes(function, options, folder):
    """The schema, rows and rejects; with no function, those of the input itself."""
    scratch, before = Scratch(folder), mapping.before_map(options)
    if not function:
        schema, rows = readers.read_all(options, scratch)
        return schema, rows.table.to_pydict(), rows.rejects.to_pylist()
    groups = readers.list_inputs(options)
    chunks = [c for group in groups for c in readers.split_into_chunks(group, before, scratch)]
    chunks = [readers.scan(chunk, before, scratch) for chunk in chunks]
    chunks = readers.align_boundaries(chunks, before, scratch)
    stats = readers.merge_input_stats(readers.chunk_stats(c, before, scratch) for c in chunks)
    given = mapping.unify_input(stats, options)
    mapped = []
    for chunk in chunks:
        rows, faults = typed_rows(chunk, given, before, scratch)
        returned = [function(mapping.arguments(rows, given))] if len(rows) else []
        tables = mapping.results(returned, rows, given)
        mapped.append(mapping.scan_results(chunk, tables, faults, given, options, scratch))
    stats = mapping.merge_mapped_stats(stats for _, stats in reversed(mapped))
    schema = mapping.unify_mapped(stats, given, options)
    parts = [readers.read(chunk, schema, options, scratch) for chunk, _ in mapped]
    table = pa.concat_tables(part.table for part in parts)
    return schema, table.to_pydict(), [row for part in parts for row in part.rejects.to_pylist()]


def mapped(pattern, function, sizes=(1, WHOLE), **flags):
    """What every chunk size gives alike."""
    with tempfile.TemporaryDirectory() as folder:
        first, *others = (
            passes(function, options_for(pattern, chunk_size=size, **flags), folder)
            for size in sizes
        )
    for schema, *rest in others:
        assert (schema.columns, *rest) == (first[0].columns, *first[1:])
    return first


def adding(**columns):
    def add(rows):
        old = dict(zip(rows.column_names, rows.columns, strict=True))
        return pa.table(old | {name: make(rows) for name, make in columns.items()})

    return add


TABLE = """\
id,zip,x,big,t,code,y,words,steps
1,01234,0.5,123456789.25,2024-01-02,250.10,1,red,1 2 3 4
2,99999,,1.5,2024-01-01,250.1,1.0,,5 6
3,,-999,2.5,2024-01-03,8.45,,NA,
4,5,1
"""


@pytest.mark.parametrize(
    "flags",
    [
        {},
        {"drop": ("zip..big",), "categorical": ("y", "code"), "ordered": ("t",)},
        {"select": ("x",), "required": {"y": "label"}, "na_values": ("-999",)},
        {"types": {"id": "string", "x": "float64", "y": "float32"}, "categorical": ("y",)},
        {"types": {"steps": "list:int64"}, "shapes": {"steps": (None, 2)}},
        {"types": {"steps": "list:float32"}, "shapes": {"steps": (2, 2)}, "unrounded": True},
    ],
)
def test_a_function_that_changes_nothing_changes_nothing(save, flags):
    save("in/k=7/a.csv", TABLE), save("in/k=8/b.csv", TABLE), save("in/k=8/c.csv", "")
    schema, *rest = mapped("in", None, skip_errors=True, **flags)
    after, *found = mapped("in", lambda rows: rows, skip_errors=True, **flags)
    assert found == rest and set(after.warnings) >= set(schema.warnings)
    assert list(after.columns) == list(schema.columns)
    for name, column in schema.columns.items():
        assert replace(after.columns[name], largest=0) == replace(column, largest=0)
    assert list(after.before_map.columns) == [*TABLE.split()[0].split(","), "k"]


def test_flags_name_what_it_adds_and_it_sees_what_they_drop(save):
    function = adding(
        y=lambda rows: rows["y"].fill_null("none"),
        ratio=lambda rows: pc.divide(rows["a"].cast(pa.float64()), rows["b"]),
        day=lambda rows: pc.strptime(rows["d"], "%Y|%m|%d", "s"),
        n=lambda rows: rows["a"],
    )
    schema, rows, rejects = mapped(
        save("a.csv", "a,b,d,y\n1,4,2024|02|01,cat\n3,2,2024|01|02,\n"),
        function,
        drop=("a..d",),
        types={"n": "string"},
        required={"y": "label"},
        ordered=("day",),
    )
    assert {name: rows[name] for name in schema.columns} == {
        "y": ["cat", "none"],
        "ratio": [0.25, 1.5],
        "day": ["2024-02-01 00:00:00", "2024-01-02 00:00:00"],
        "n": ["1", "3"],
    }
    assert rows[sort_key("day")][0] > rows[sort_key("day")][1] and not rejects
    assert schema.columns["y"].trimmed and not schema.columns["n"].trimmed


def test_a_type_says_how_to_read_a_column_that_it_then_replaces(save):
    def grams(rows):
        return pc.utf8_rtrim(rows["w"], " kg").cast(pa.int64())

    path = save("a.csv", "w\n12\n7 kg\n9\n")
    schema, rows, _ = mapped(path, adding(w=grams), types={"w": "string"})
    assert rows["w"] == [12, 7, 9] and schema.before_map.columns["w"].dtype == "string"


def test_new_decimals_get_the_width_that_the_whole_input_needs(save):
    function = adding(z=lambda rows: pc.add(rows["n"].cast(pa.float64()), 0.1))
    assert mapped(save("a.csv", "n\n1\n2\n"), function)[0].columns["z"].dtype == "float32"
    assert mapped(save("a.csv", "n\n1\n99999999\n"), function)[1]["z"] == [1.1, 99999999.1]


def test_times_that_differ_only_beyond_float32_stay_in_order(save):
    path = save("a.csv", "t\n1.00000002\n1.00000001\n")
    later, earlier = mapped(path, lambda rows: rows, ordered=("t",))[1][sort_key("t")]
    assert later > earlier


def test_a_shape_comes_as_nested_lists_and_may_change(save):
    def last_step(rows):
        assert rows["tensor"].type == pa.list_(pa.list_(pa.int64(), 3), 2)
        return pa.table({"tensor": pc.list_element(rows["tensor"], 1)})

    np.save("a.npy", np.arange(12).reshape(2, 2, 3))
    schema, rows, _ = mapped("a.npy", last_step)
    assert (schema.columns["tensor"].shape, rows["tensor"]) == ((3,), [[3, 4, 5], [9, 10, 11]])


def test_a_bad_value_that_it_makes_is_rejected_at_its_line(save):
    def nest(rows):
        return [[[1], [2] * n] for n in rows["n"].to_pylist()]

    path = save("a.csv", "n,s\n1,5\n2,6\n1,x\n1\n1,8\n")
    function = adding(v=nest, k=lambda rows: rows["s"])
    _, rows, rejects = mapped(path, function, types={"s": "string", "k": "int64"}, skip_errors=True)
    assert (rows[LINE], rows["k"]) == ([2, 6], [5, 8])
    assert [(each["line"], each["text"]) for each in rejects] == [(3, "2,6"), (4, "1,x"), (5, "1")]

    save("s/0.csv", "n\n1\n2\n2\n"), save("s/1.csv", "n\n1\n")
    _, rows, rejects = mapped("s/*", adding(v=nest), per_file=True, skip_errors=True)
    assert rows["n"] == [1] and [(each["path"], each["line"]) for each in rejects] == [
        ("s/0.csv", 3)
    ]


@pytest.mark.parametrize(
    ("result", "how"),
    [
        ({"a": ["x"], "b": [1]}, '"a" was int64, but is now string'),
        ({"a": [[1]], "b": [1]}, r'"a" was int64, but is now int64\[\]'),
        ({"a": [1], "c": [1]}, 'it lacks "b", and it adds "c"'),
        ({"b": [1], "a": [1]}, "the columns are in a different order"),
    ],
)
def test_a_schema_that_follows_the_values_is_refused(tmp_path, save, result, how):
    pq.write_table(pa.table({"n": [1, 1, 2, 2]}), "a.parquet", row_group_size=1)

    def function(rows):
        return pa.table(result if rows["n"][0].as_py() == 2 else {"a": [1], "b": [1]})

    with pytest.raises(BuildError, match=f"for a.parquet row 3 than for a.parquet row 1: {how}"):
        mapped("a.parquet", function, sizes=[1])


def test_integers_that_pandas_makes_floats_beside_a_gap_are_floats_in_every_batch(save):
    path = save("a.csv", "n,m\n1,1\n,2\n3,3\n4,4\n")
    schema, rows, _ = mapped(path, lambda rows: pa.table(rows.to_pandas()), sizes=(10, WHOLE))
    assert (schema.columns["n"].dtype, rows["n"]) == ("float32", [1, None, 3, 4])


def test_a_batch_of_nothing_but_gaps_need_not_know_its_type(save):
    function = adding(v=lambda rows: [[n] if n > 1 else None for n in rows["n"].to_pylist()])
    assert mapped(save("a.csv", "n\n1\n2\n1\n"), function)[1]["v"] == [[], [2], []]


def test_a_field_of_the_path_can_be_used_but_not_changed(save):
    save("cat/a.csv", "n\n1\n"), save("dog/a.csv", "n\n2\n")
    schema, rows, _ = mapped("{pet}/a.csv", adding(big=lambda rows: pc.utf8_upper(rows["pet"])))
    assert rows["big"] == ["CAT", "DOG"] and schema.columns["pet"].from_path
    assert list(mapped("{pet}/a.csv", lambda rows: rows.select(["n"]))[0].columns) == ["n"]
    with pytest.raises(BuildError, match=r'changed "pet" for cat/a.csv line 2 to dog/a.csv line 2'):
        mapped("{pet}/a.csv", adding(pet=lambda rows: pc.utf8_upper(rows["pet"])), sizes=[WHOLE])
