"""--like: new files are read, shaped and transformed as an earlier dataset's were."""

import json
import shutil
from pathlib import Path

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest

import tfrecord_io
from beam_jobs import BuildError, UsageError, WriteDataset, wiring
from beam_jobs.tasks import input_order
from tests import kinds
from tests.building import Built, labelled, sampled
from tests.kinds import KINDS
from tfrecord_io.__main__ import main

FORMAT_1 = Path(kinds.__file__).parent / "format_1"


@pytest.mark.parametrize("name", sampled(KINDS, "vector", "function", "windows", "pretrained"))
def test_its_own_input_gives_the_stored_values_with_or_without_the_label(shop, name):
    kind = KINDS[name]
    first = kind.build(shop, range(40))
    again = shop.build(input=kind.file(shop, range(40)), like=first.folder, **kind.again)
    stored, found = kind.by_key(first.rows()), kind.by_key(again.rows())
    assert again.splits == ["all"] and again.features == first.features and not again.warnings
    assert {key: found[key] for key in stored} == stored
    assert len(found) == len(stored) or "horizon" in kind.options  # where a window spans a cut
    if kind.answers:
        scored = shop.build(input=kind.unlabelled(shop, range(40)), like=first.folder, **kind.again)
        assert first.features.keys() - scored.features.keys() == set(kind.answers)
        rows = [{name: row[name] for name in scored.features} for row in again.rows()]
        assert list(map(kinds.comparable, scored.rows())) == list(map(kinds.comparable, rows))
        shutil.rmtree(first.folder)
        assert main(["verify", str(scored.folder)]) == 0
        third = shop.build(input=kind.unlabelled(shop, range(40)), like=scored.folder, **kind.again)
        assert third.content() == scored.content()


def test_both_loaders_give_the_input_in_its_order(shop):
    first, ids = KINDS["table"].build(shop, range(40)), list(range(700, 100, -1))
    scored = shop.build(kinds.table(ids), like=first.folder, num_shards=7, chunk_size=900)
    options = {"supervised": False, "batch_size": 64}
    for load in (tfrecord_io.load, tfrecord_io.batches):
        assert [n for batch in load(scored.folder, **options) for n in np.array(batch["id"])] == ids
        assert "id" not in next(iter(load(scored.folder)))[0]


@pytest.mark.parametrize(("name", "more"), [("windows", {}), ("table", {"dedupe": True})])
def test_the_order_survives_a_shuffle(shop, monkeypatch, name, more):
    kind, ids = KINDS[name], list(range(90, 10, -1))
    first = kind.build(shop, range(20))
    options = {"input": kind.file(shop, ids), "like": first.folder, **more}
    whole = shop.build(**options)
    assert list(dict.fromkeys(whole.column("id"))) == ids
    monkeypatch.setattr(wiring, "BUCKET_SIZE", 300)
    monkeypatch.setattr(input_order, "_RANGE_SIZE", 900)
    assert shop.build(**options, chunk_size=500).content() == whole.content()


def test_files_and_their_folders(shop):
    for number in range(8):
        shop.file(
            [("x", "z"), *[(number, 0.5)] * (1 + number)], f"raw/{'ab'[number % 2]}/{number}.csv"
        )
    first = shop.build_whole(input=shop.folder / "raw/{label}/{name}.csv", per_file=True)
    shop.file("z,x\n1,2\n", "new/007.csv")
    scored = shop.build(input=shop.folder / "new/{name}.csv", like=first.folder)
    assert [row["sequence"] for row in scored.rows()] == [[[2, 1]]]


def test_types_are_the_datasets_and_not_what_the_new_values_suggest(shop):
    first = shop.build_whole("code;price;day;y\nA1;1,5;x;1\n007;1.200,25;y;02\n", label="y")
    scored = shop.build("day;y;extra;code;price\n3;02;q;007;1,500\n", like=first.folder)
    assert scored.rows() == [{"code": "007", "price": 1.5, "day": "3", "y": "02"}]
    assert scored.manifest["label"] == first.manifest["label"]


def test_a_file_with_no_header_stays_one(shop):
    first = shop.build_whole("1,u,a\n2,v,b\n", label="c2", no_header=True)
    assert shop.build("3,w\n", like=first.folder).rows() == [{"c0": 3, "c1": "w"}]
    first = shop.build_whole("a,1,2\nb,3,4\n", label="c0", no_header=True)
    with pytest.raises(BuildError, match="can't be matched by position"):
        shop.build("5,6\n", like=first.folder)


def test_a_label_column_that_is_left_empty_counts_as_absent(shop):
    first = shop.build_whole(labelled({"a": 2, "b": 2}), label="y")
    scored = shop.build("id,y\n7,\n8,\n", like=first.folder)
    assert scored.rows() == [{"id": 7}, {"id": 8}] and "has no label" in scored.warnings


def test_rows_that_the_table_of_labels_does_not_know_have_none(shop):
    kind = KINDS["joined"]
    first = kind.build(shop, range(20))
    scored = shop.build(input=kind.file(shop, range(200, 205)), like=first.folder)
    assert scored.column("id") == list(range(200, 205)) and not scored.manifest["label"]
    with pytest.raises(BuildError, match=r'"id" is .*99.*is not in'):
        shop.build(input=kind.file(shop, range(95, 105)), like=first.folder)


def test_a_column_is_absent_even_if_the_joined_table_has_one_of_its_name(shop):
    table = shop.file("id,x,y\n1,0,a\n2,0,b\n")
    first = shop.build_whole("id,x\n1,5\n2,6\n", join=table, join_on="id", id="id", label="y")
    assert shop.build("x\n7\n", like=first.folder).rows() == [{"x": 7}]
    with pytest.raises(BuildError, match='no column "x", which the dataset'):
        shop.build("id\n1\n", like=first.folder)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,y\n1,a\n", 'no column "count"'),
        ("x,count,y\n1,2,a\nsoon,3,a\n", 'line 3.*"x".*soon'),
        ("x,count,y\n1,2.5,a\n", 'line 2.*"count".*2.5'),
        ("x,count,y\n1,2,a\n1,,a\n", 'line 3: a value of "count" is missing'),
        ("x,count,y\n1,2,a\n1,2,z\n", "line 3: the label .z. is not among"),
    ],
)
def test_what_does_not_fit_gets_its_message_and_writes_nothing(shop, content, message):
    first = shop.build_whole("x,count,y\n0.5,1,a\n1,2,b\n", label="y")
    with pytest.raises(BuildError, match=message):
        shop.build(content, like=first.folder, output=shop.folder / "new")
    assert not (shop.folder / "new").exists()
    if "line 3" in message:
        skipped = shop.build(content, like=first.folder, on_error="skip")
        assert (skipped.accounting["rejected"], skipped.accounting["written"]) == (1, 1)


def test_filters_splits_and_balancing_apply_only_if_given_again(shop):
    rows = labelled({"a": 60, "b": 20, "c": 20})
    own = {"label": "y", "where": "id > 9", "balance": "undersample", "group_by": "id"}
    first = shop.build(rows, **own)
    assert shop.build(rows, like=first.folder).counts() == {"a": 60, "b": 20, "c": 20}
    given = {"keep_labels": "b,c", "splits": "train=0.5,test=0.5", "where": "id < 90"}
    again = shop.build(rows, like=first.folder, balance="oversample", **given)
    assert (again.counts("train"), again.counts("test")) == ({"b": 10, "c": 10}, {"b": 10, "c": 5})
    assert again.manifest["label"] == first.manifest["label"] and again.features == first.features


def test_other_flags_may_only_repeat_the_datasets(shop):
    first = shop.build_whole("x,z,y\n1,2,a\n3,4,b\n", label="y", normalize="x")
    assert shop.build("x,z\n5,6\n", like=first.folder, normalize="x").column("x") == [3]
    with pytest.raises(UsageError, match=r"--like reuses .* with --normalize"):
        shop.build("x,z\n5,6\n", like=first.folder, normalize="z")
    with pytest.raises(UsageError, match="--like needs a dataset"):
        shop.build("x,z\n5,6\n", like=shop.folder)


def test_an_id_can_be_added_for_scoring(shop):
    first = shop.build_whole("name,x,y\nu,1,a\nv,3,b\n", label="y", drop="name", normalize="x")
    scored = shop.build("name,x\n007,5\n", like=first.folder, id="name")
    assert scored.rows() == [{"name": "007", "x": 3}] and scored.features["name"]["role"] == "id"


def test_drift_is_reported(shop):
    rows = [(n % 10, n % 3, "a cat", "uv"[n % 2], "a") for n in range(100)]
    fitted = {"normalize": "x,z", "tokenize": "text=whitespace", "one_hot": "town"}
    first = shop.build_whole([("x", "z", "text", "town", "y"), *rows], label="y", **fitted)
    rows = [(n + 50, n % 3 if n else "", "a dog a cat", "uuuw"[n % 4]) for n in range(40)]
    found = shop.build([("x", "z", "text", "town"), *rows], like=first.folder).warnings
    assert '25% of the tokens of "text" (40 of 160) are unknown' in found
    assert '25% of the values of "town" (10 of 40) are unknown' in found
    assert '"z" has 1 missing value, but had none' in found
    assert '"x" is far from its fitted statistics: its mean is 69.5' in found
    assert '"z" is far' not in found


def test_load_transform_gives_the_same_vector(shop):
    first = KINDS["vector"].build(shop, range(40))
    raw = {"x": [2.5, np.nan], "count": [3, 90], "town": ["cat", "Oslo"]}
    scored = shop.build("id,x,count,town\n1,2.5,3,cat\n2,,90,Oslo\n", like=first.folder)
    for folder in (first.folder, scored.folder):
        assert tfrecord_io.load_transform(folder)(raw)["v"].numpy().tolist() == scored.column("v")


def test_code_that_a_manifest_names_is_not_imported(shop):
    source = "def f(x):\n    return x\n"
    name = f"{shop.file(source, 'code.py')}:f"
    mapped = shop.build_whole("x\n1\n", map=name)
    traced = shop.build_whole("x\n1\n", preprocessing_fn=name)
    shop.file("raise SystemExit", "code.py")
    assert shop.build("x\n2\n", like=traced.folder).column("x") == [2]
    with pytest.raises(UsageError, match="give --map again"):
        shop.build("x\n2\n", like=mapped.folder)


def test_a_pipeline_can_end_like_a_dataset(shop):
    first = KINDS["vector"].build(shop, range(40))
    names, *rows = kinds.table(range(40))
    rows = [{n: None if v == "" else v for n, v in zip(names, r, strict=True)} for r in rows]
    with beam.Pipeline("FnApiRunner") as pipeline:
        sink = WriteDataset(like=first.folder, output=shop.folder / "out", quiet=True)
        _ = pipeline | beam.Create(rows) | sink
    by_key = KINDS["vector"].by_key
    assert by_key(Built(shop.folder / "out").rows()) == by_key(first.rows())


def test_datasets_of_format_1(shop):
    pairs = shop.build("en,zh,size\na c,你,4\n", like=FORMAT_1 / "pairs")
    assert pairs.rows() == [{"source": [2, 4, 1, 3], "target": [2, 5, 3], "size": 2}]
    shop.file("x,z\n1,2\n", "raw/walk/d.csv")
    samples = shop.build(input=shop.folder / "raw/{label}/{name}.csv", like=FORMAT_1 / "samples")
    assert samples.rows() == [{"name": "d", "sequence": [[1, 2]], "label": "walk"}]
    row = {"id": 9, "count": 1, "price": 2, "stamp": 3, "name": "4", "words": ["5"], "y": "yes"}
    path = shop.file(json.dumps(row | {"box": [1, 2, 3, 4]}), "new.jsonl")
    table = shop.build(input=path, like=FORMAT_1 / "table")
    assert table.rows() == [row | {"box": [[1, 2], [3, 4]]}]
    assert table.features == Built(FORMAT_1 / "table").features


def test_overwrite_warns_where_numbers_change(shop):
    options = {"label": "y", "vocabulary": "town", "output": shop.folder / "out", "overwrite": True}
    shop.build_whole("town,y\nu,b\nu,b\nv,c\n", **options)
    assert not shop.build_whole("town,y\nu,b\nu,c\nv,d\n", **options).warnings
    found = shop.build_whole("town,y\nv,a\nv,b\nu,c\n", **options).warnings
    assert '3 class indices of "y" differ' in found and '2 token ids of "town" differ' in found
    assert "--like" in found and "--append" in found
    kept = shop.build_whole("town,y\nu,b\nu,b\nv,c\n", like=options["output"], **options)
    assert "differ" not in kept.warnings and main(["verify", str(kept.folder)]) == 0


@pytest.mark.parametrize("role", ["id", "sequence_id", "group_by"])
def test_keys_that_would_merge_as_numbers_are_refused(shop, role):
    first = shop.build_whole("k,x\n1,0.5\n2,1\n", **{role: "k"})
    assert shop.build("k,x\n7.0,1\n", like=first.folder).column("k") == [7]
    with pytest.raises(BuildError, match=r"007. would be merged"):
        shop.build("k,x\n7,1\n007,2\n", like=first.folder)


def test_a_decimal_mark_settles_only_what_the_cells_leave_open(shop):
    like = shop.build_whole("x;z\n1,5;1,5\n2,5;2,5\n").folder
    for content, expected in [
        ("1,500;1", 1.5),
        ("1.5;1", 1.5),
        ("1.500;1,5", 1500),
        ("1.500;1.5", 1.5),
    ]:
        assert shop.build(f"x;z\n{content}\n", like=like).column("x") == [expected]
    for content, message in [("1.500;1", "had decimal commas"), ("1,500;1.5", "ambiguous")]:
        with pytest.raises(BuildError, match=message):
            shop.build(f"x;z\n{content}\n", like=like)
    assert shop.build("x;z\n1.500;1\n", like=like, decimal=".").column("x") == [1.5]


def test_booleans_are_the_same_from_a_file_and_a_frame(shop):
    frame = pa.table({"x": [True, None, False], "y": [False, True, True]})
    inputs = [frame, shop.file("x,y\nTrue,False\n,True\nFalse,True\n")]
    inputs.append(shop.file("x,y\ntrue,false\n,true\nfalse,true\n"))
    for own in inputs[:2]:
        first = shop.build_whole(input=own, label="y", fill_missing="x=0")
        found = [shop.build(input=each, like=first.folder).rows() for each in inputs]
        assert found[0] == found[1] == found[2] and all(row in first.rows() for row in found[0])


def test_every_line_of_sources_is_scored(shop):
    path = shop.file("a\n\nb\n", "a.en")
    first = shop.build_whole(input=path, target_input=shop.file("x\ny\nz\n", "a.de"))
    assert shop.build(input=path, like=first.folder).column("source") == ["a", "", "b"]


def test_how_values_are_written_adds_to_the_datasets_own_ways(shop):
    own = {"na_values": "-999", "label_map": {"A": "a"}, "skip_rows": 1, "format": "csv"}
    like = shop.build_whole("title\nx,y\n0.5,A\n-999,a\n", label="y", **own).folder
    given = {"na_values": "?", "label_map": {"a.": "a"}}
    scored = shop.build("title\nx,y\n?,A\n-999,a.\n", like=like, **given)
    assert np.isnan(scored.column("x")).all() and scored.counts() == {"a": 2}
    assert shop.build(input=pa.table({"x": [2]}), like=like).rows() == [{"x": 2}]
    with pytest.raises(BuildError, match="--skip-rows 0"):
        shop.build('{"x": 1}\n{"x": 2}\n', like=like, format="jsonl")


def test_a_forecast_past_the_end_of_its_series(shop):
    first = KINDS["forecast"].build(shop, range(40))
    scored = shop.build("t,x,z\n7,1.75,1\n8,2,2\n9,2.25,0\n10,,\n11,,\n", like=first.folder)
    (stored,) = (row["source"] for row in first.rows() if row["t"] == 10)
    assert scored.column("source") == [stored]


def test_splitting_anew_warns_that_groups_are_divided(shop):
    like = shop.build(kinds.table(range(40)), group_by="count").folder
    options = {"like": like, "splits": "train=0.5,test=0.5"}
    assert "give --group-by again" in shop.build(kinds.table(range(40)), **options).warnings
    assert not shop.build(kinds.table(range(40)), group_by="count", **options).warnings
