"""Inputs and flags that could lose or change data without a word."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from beam_jobs import BuildError, UsageError
from beam_jobs.options.settings import check, unknown_flag


def test_files_that_end_in_padding_are_trimmed_with_their_labels(shop):
    shop.file("a,b,y\n1,5,p\nNA,NA,p\n4,NA,q\nNA,NA,r\nNA,NA,r\n", "raw/1.csv")
    shop.file("a,b,y\nNA,NA,r\n", "raw/2.csv")
    options = {"per_file": True, "trim_padding": True, "label": "y", "sequence_label": "last"}
    built = shop.build_whole(input=shop.folder / "raw", **options)
    sequences = {row["y"]: str(row["sequence"]) for row in built.rows()}
    assert sequences == {"q": "[[1.0, 5.0], [nan, nan], [4.0, nan]]", "r": "[]"}


def test_the_padded_steps_of_a_matrix_are_trimmed(shop):
    np.save(shop.folder / "a.npy", np.array([[[1, 0], [0, 0], [0, 2], [0, 0]]]))
    built = shop.build_whole(input=shop.folder / "a.npy", trim_padding=True, pad_value=0)
    assert [list(row.values()) for row in built.rows()] == [[[[1, 0], [0, 0], [0, 2]]]]


def test_zeros_within_a_stack_stay_or_are_reported(shop):
    text, options = "a,b,c,d,z\n1,0,3,0,7\n", {"stack": "v=a..d", "trim_padding": True}
    assert shop.build_whole(text, **options, pad_value=0, select="v").rows() == [{"v": [1, 0, 3]}]
    warnings = shop.build_whole(text, **options, na_values=0).warnings
    assert '"v" has 1 missing values' in warnings and "--pad-value 0" in warnings


def test_a_selected_column_that_is_not_stored_and_windows_over_a_gap_are_reported(shop):
    text = "s,date,v\n1,2020-01-01,5\n1,2020-01-02,oops\n1,2020-01-03,9\n"
    options = {"sequence_id": "s", "order_by": "date", "select": "date,v", "window": 2}
    built = shop.build_whole(text, **options, type="v=int64", on_error="skip")
    assert built.column("sequence") == [[[5], [9]]]
    assert '--select names "date", which will not be stored' in built.warnings
    assert "windows run across those gaps" in built.warnings


def test_cells_with_the_same_classes_are_one_label_along_a_sequence(shop):
    text = "s,v,y\n1,5,a|b\n1,3,b|a\n1,8,a | d\n1,2,c\n1,6,c\n"
    options = {"sequence_id": "s", "label": "y", "multi_label": "|", "label_map": {"d": "b"}}
    assert shop.build_whole(text, **options, sequence_label="majority").column("y") == [["a", "b"]]


def test_aligned_lines_can_be_texts_and_their_classes(shop):
    texts, labels = shop.file("good\nbad\n", "text.txt"), shop.file("pos\nneg\n", "labels.txt")
    built = shop.build_whole(input=texts, target_input=labels, label="target")
    assert {row["source"]: row["target"] for row in built.rows()} == {"good": "pos", "bad": "neg"}
    assert built.manifest["label"]["classes"] == ["neg", "pos"]


def test_a_key_that_the_joined_table_lacks_or_gives_no_group_is_shown(shop):
    table = shop.file("k,g\na,1\nb,\n")
    options = {"join": table, "join_on": "k", "group_by": "g", "on_error": "skip"}
    built = shop.build_whole("k,x\na,1\nb,2\nzed,3\n", **options)
    rejects = (built.folder / built.manifest["rejects"]).read_text().replace('\\"', '"')
    assert built.column("x") == [1]
    assert (
        '"b", which has no group in column "g"' in rejects and '"zed", which is not in' in rejects
    )


def test_a_row_that_cannot_be_joined_takes_its_file_with_it(shop):
    shop.file("k,x\na,1\na,5\n", "raw/1.csv")
    shop.file("k,x\na,2\nz,7\nz,9\n", "raw/2.csv")
    options = {"join": shop.file("k,y\na,p\n"), "join_on": "k", "label": "y", "on_error": "skip"}
    built = shop.build_whole(input=shop.folder / "raw", per_file=True, **options)
    assert built.column("sequence") == [[[1], [5]]]
    assert [built.accounting[key] for key in ("read", "rejected", "written")] == [2, 1, 1]


def test_flags_that_did_nothing_are_named(shop):
    options = {"join": shop.file("k,z\n1,2\n"), "join_on": "k", "type": "typo=string"}
    options |= {"label": "y", "multi_label": "|", "stack": "v=a", "trim_padding": True}
    built = shop.build_whole("k,a,y\n1,2,p;q\n", **options, group_by="k")
    for flag in ("--join", "--multi-label", "--trim-padding", "--group-by"):
        assert f"{flag} has no effect" in built.warnings
    assert '--type names "typo"' in built.warnings
    with pytest.raises(UsageError, match="--keep-labels is empty"):
        check({"keep_labels": ""})


def test_flags_for_text_are_named_where_the_input_is_not_text(shop):
    table = pa.table({"a": [-999, 2], "b": [[3, -999], [4, 5]]})
    parquet.write_table(table, path := shop.folder / "a.parquet")
    options = {"skip_rows": 1, "column_names": "p,q", "decimal": ",", "encoding": "cp1252"}
    built = shop.build_whole(input=path, **options, na_values="-999")
    assert built.warnings.count("has no effect: the input is read as parquet") == len(options)
    assert built.manifest["missing"] == {"a": 1}
    assert '-999 is not treated as missing inside the lists of "b"' in built.warnings
    built = shop.build_whole("title\n-999;3\n2;4\n", **options, na_values="-999")
    assert (built.warnings, built.manifest["missing"]) == ("", {"p": 1})


def test_advice_can_be_pasted_into_a_shell(shop):
    text = "row no,x,y\n0,5,it's\n1,7,it's\n2,8,it's\n"
    assert "--drop 'row no'." in shop.build_whole(text, per_file=True, label="y").warnings
    with pytest.raises(BuildError, match=r"--stack 'NAME=row no\.\.x'"):
        shop.build(text, target="row no..x")


@pytest.mark.parametrize(
    ("typed", "hint"),
    [
        ("--reason", "See --help"),
        ("--horizont", "--horizon?"),
        ("--batch-size", "See --help"),
        ("--stream", "See --help"),
        ("--lables", "--label?"),
        ("--labelss", "--label?"),
        ("--num_shards=3", "--num-shards?"),
        ("--runer", "--runner?"),
        ("--num-workers", "--num_workers?"),
    ],
)
def test_a_suggestion_is_close_and_prefers_our_own_flags(typed, hint):
    beams = ["--region", "--labels", "--runner", "--num_workers", "--streaming"]
    assert hint in str(unknown_flag(typed, beams))


def test_dedupe_compares_decimals_before_they_are_rounded(shop):
    rows = [(f"{50000 + n / 1000:.3f}", 0.5, 0.5, 1) for n in range(1000)]
    rows += [(1, "0.100000001", 0.5, 1), (1, "0.100000002", 0.5, 1), (1, "0.1000000020", 0.5, 1)]
    rows += [(2, 0.5, "0.100000001", 1), (2, 0.5, "0.100000002", 1)]
    built = shop.build_whole([("t", "x", "a", "b"), *rows], dedupe=True, stack="s=a,b")
    assert Counter(map(int, built.column("t"))) == {50000: 1000, 1: 2, 2: 2}
    dtypes = {name: feature["dtype"] for name, feature in built.features.items()}
    assert dtypes == {"t": "float64", "x": "float32", "s": "float32"}
    assert sorted(set(built.column("x"))) == pytest.approx([0.1, 0.5])


def test_a_stray_comma_does_not_turn_decimals_into_thousands(shop):
    text = 'id,p\n1,40.125\n2,55.125\n3,"2,5"\n'
    with pytest.raises(BuildError, match=r"(?s)line 4.*is ambiguous.*--thousands '\.'"):
        shop.build_whole(text)
    assert sorted(shop.build_whole(text, thousands=".").column("p")) == [2.5, 40125, 55125]
    assert "1.234 as 1234" in shop.build_whole('id,p\n1,40.125\n3,"2,5"\n').warnings


def test_the_joined_table_has_its_warnings(shop):
    join = {"join": shop.file("k,y\n1,1\n2,1.0\n"), "join_on": "k", "label": "y"}
    assert "1.0" in shop.build_whole("k,x\n1,5\n2,6\n", **join).warnings


def test_long_decimal_labels_stay_apart(shop):
    names = ["0", "1.5", "10", "12345678901234567.01", "12345678901234567.02"]
    labels = pa.array(names).cast(pa.decimal128(38, 18))
    parquet.write_table(pa.table({"x": range(5), "y": labels}), path := shop.folder / "a.parquet")
    assert shop.build_whole(input=path, label="y").manifest["label"]["classes"] == names


def test_minus_100_is_no_class_of_a_step(shop):
    path = shop.file('{"ids": [7, 8, 9], "tags": [-100, 1, 0]}\n', "a.jsonl")
    built = shop.build_whole(input=path, source="ids", step_labels="tags")
    assert built.manifest["label"]["classes"] == ["0", "1"]
    assert built.column("target") == [[-100, 1, 0]]
