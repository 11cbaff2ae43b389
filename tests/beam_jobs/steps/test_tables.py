"""Rows as examples: types, labels and filters."""

import json
import math

import pytest

from beam_jobs import BuildError, UsageError
from tests.building import labelled


def by_id(built):
    return sorted(built.rows(), key=lambda row: row["id"])


def test_values_come_back_as_they_were_written(shop):
    text = "id,code,when,big,x\n0,12,1700000001.5,16777217.0,0.25\n1,007,2,3,-1e3\n"
    assert by_id(shop.build_whole(text)) == [
        {"id": 0, "code": "12", "when": 1700000001.5, "big": 16777217.0, "x": 0.25},
        {"id": 1, "code": "007", "when": 2.0, "big": 3.0, "x": -1000.0},
    ]


def test_a_missing_value_is_never_a_zero(shop):
    built = shop.build_whole("id,n,big,s\n0,,16777217,\n1,3,,b\n")
    first, second = by_id(built)
    assert math.isnan(first["n"]) and math.isnan(second["big"])
    assert (second["n"], first["big"], first["s"]) == (3, 16777217, "")
    assert built.manifest["missing"] == {"n": 1, "big": 1, "s": 1}


def test_bad_rows_stop_the_build_or_are_listed(shop):
    path = shop.file("v,y\n1.5,a\n,a\n2.5,\noops,b\n")
    options = {"input": path, "label": "y", "type": "v=float32"}
    with pytest.raises(BuildError, match=r"input0\.csv line 4.*label"):
        shop.build_whole(**options)
    built = shop.build_whole(**options, on_error="skip")
    assert sorted(map(str, built.column("v"))) == ["1.5", "nan"]
    listed = (built.folder / built.manifest["rejects"]).read_text().splitlines()
    assert [(r["path"], r["line"], r["text"]) for r in map(json.loads, listed)] == [
        (path, 4, "2.5,"),
        (path, 5, "oops,b"),
    ]
    assert built.accounting["read"] == 4


def test_rejecting_everything_is_an_error(shop):
    with pytest.raises(BuildError, match=r"no examples are left.*2 rejected"):
        shop.build("v,y\nx,a\nz,b\n", label="y", type="v=float32", on_error="skip")


@pytest.mark.parametrize(
    ("written", "classes"),
    [
        (["10", "9", "-1"], ["-1", "9", "10"]),
        (["1", "1.0", "2.50"], ["1", "2.50"]),
        (["1", "1.0", "x"], ["1", "x"]),
        (["b", "10", "9"], ["10", "9", "b"]),
        (["../x", "a/b", "<script>"], ["../x", "<script>", "a/b"]),
    ],
)
def test_classes_are_sorted_names(shop, written, classes):
    built = shop.build_whole([("id", "y"), *enumerate(written)], label="y", shard_layout="by-label")
    assert built.manifest["label"]["classes"] == classes
    assert {path.parent.parent for path in built.paths()} == {built.folder}


def test_labels_that_look_alike_are_kept_apart_until_mapped(shop):
    table = labelled({"Yes": 1, "yes": 2, "yes.": 3})
    built = shop.build_whole(table, label="y")
    assert len(built.counts()) == 3
    assert '"Yes", "yes", "yes."' in built.warnings and "--label-map" in built.warnings
    mapped = shop.build_whole(table, label="y", label_map={"Yes": "yes", "yes.": "yes", "x": "y"})
    assert mapped.counts() == {"yes": 6}
    assert '--label-map names "x"' in mapped.warnings


def test_a_label_that_is_nearly_unique_gets_a_warning(shop):
    assert "probably a mistake" in shop.build_whole(labelled({"a": 30}), label="id").warnings


def test_a_target_alone_is_kept_as_it_is(shop):
    built = shop.build_whole("id,price\n0,2.5\n1,100\n", target="price")
    assert by_id(built) == [{"id": 0, "target": 2.5}, {"id": 1, "target": 100}]
    assert built.manifest["label"] is None


def test_filters_run_before_splitting_and_are_counted(shop):
    table = [("id", "flag", "y"), *((n % 50, n % 2, "abcde"[n % 5]) for n in range(100))]
    built = shop.build(
        table, label="y", where="flag == 1", drop="flag", keep_labels="a,b", dedupe=True
    )
    assert sorted(built.column("id")) == [n for n in range(50) if n % 2 and n % 5 < 2]
    assert built.manifest["filtered_by"] == {"--where": 50, "--keep-labels": 30, "--dedupe": 10}
    assert len(built.rows("train")) == 8
    assert "flag" not in built.features


def test_dedupe_tells_a_gap_from_a_zero_and_one_label_from_another(shop):
    built = shop.build_whole("n,y\n0,a\n,a\n0,b\n0,a\n,a\n", label="y", dedupe=True)
    assert built.accounting["written"] == 3


def test_dedupe_ignores_ids(shop):
    built = shop.build_whole("key,x\nA,1\nB,1\nC,2\n", id="key", dedupe=True)
    assert sorted(built.column("key")) == ["A", "C"]


def test_dedupe_leaves_the_official_test_set_its_examples(shop):
    test = shop.file("x,y\n2,a\n")
    built = shop.build_whole("x,y\n1,a\n2,a\n", split_input={"test": test}, dedupe=True)
    assert (built.column("x", "train"), built.column("x", "test")) == ([1], [2])


def test_a_label_that_does_not_occur_is_an_error_that_lists_those_that_do(shop):
    with pytest.raises(BuildError, match=r'names "z".*The labels are "a", "b"'):
        shop.build(labelled({"a": 2, "b": 2}), label="y", keep_labels="a,z")


def test_a_label_short_of_per_label_gets_a_warning_with_both_numbers(shop):
    built = shop.build_whole(labelled({"a": 9, "b": 3}), label="y", per_label=5)
    assert built.counts() == {"a": 5, "b": 3}
    assert 'asks for 5, but in the training split "b" has 3' in built.warnings


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'id,y\n0,"p, q"\n1,q\n2,"r,q,q"\n3,r\n'),
        (
            "a.jsonl",
            '{"id":0,"y":["p","q"]}\n{"id":1,"y":["q"]}\n{"id":2,"y":["r","q","q"]}\n'
            '{"id":3,"y":["r"]}\n',
        ),
    ],
)
def test_several_labels_come_from_text_or_a_list(shop, name, text):
    options = {"input": shop.file(text, name), "label": "y", "multi_label": ","}
    labels = [row["y"] for row in by_id(shop.build_whole(**options))]
    assert labels == [["p", "q"], ["q"], ["q", "r"], ["r"]]
    kept = shop.build_whole(**options, keep_labels="p,r")
    assert [(row["id"], row["y"]) for row in by_id(kept)] == [(0, ["p"]), (2, ["r"]), (3, ["r"])]


def test_an_example_with_several_labels_is_balanced_under_its_rarest(shop):
    table = labelled({"common": 6, "common|rare": 2})
    built = shop.build_whole(table, label="y", multi_label="|", balance="oversample")
    assert built.manifest["splits"]["train"]["label_counts"] == {"common": 12, "rare": 6}


def test_a_joined_table_supplies_the_label(shop):
    people = shop.file("key,sick,town,unused\n2,no,x,0\n1,yes,z,0\n")
    options = {"join": people, "join_on": "who=key", "label": "sick"}
    built = shop.build_whole("id,who\n0,1\n1,2\n2,1\n", **options, where="town == 'z'")
    assert by_id(built) == [{"id": 0, "who": 1, "sick": "yes"}, {"id": 2, "who": 1, "sick": "yes"}]
    with pytest.raises(BuildError, match=r'line 3: its "who" is "9", which is not in'):
        shop.build("id,who\n0,1\n1,9\n", **options)
    with pytest.raises(BuildError, match=r'line 3: the key "1" appears twice'):
        shop.build("id,who\n0,1\n", **options | {"join": shop.file("key,sick\n1,a\n1,b\n")})


@pytest.mark.parametrize("option", [{"balance": "oversample"}, {"window": 3}, {"min_length": 2}])
def test_a_flag_with_nothing_to_work_on_is_refused(shop, option):
    with pytest.raises(UsageError, match="needs"):
        shop.build("x,y\n1,2\n", **option)


def test_integers_of_every_width_meet_in_one_shard(shop):
    numbers = [1, 300, 70_000, 2**32 - 1, 2**32, -1, 2**63 - 1]
    table = [("n", "ns"), *((n, f"{n} 5") for n in numbers)]
    built = shop.build_whole(table, type="ns=list:int64", header=True, chunk_size=8)
    assert sorted((r["n"], r["ns"]) for r in built.rows()) == [(n, [n, 5]) for n in sorted(numbers)]
