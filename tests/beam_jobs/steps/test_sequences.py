"""Files, rows and cells as sequences; windows; pairs."""

import math
import random

import numpy as np
import pytest

from beam_jobs import BuildError, UsageError
from beam_jobs.steps import length


def sequences(built, key):
    return {row[key]: row["sequence"] for row in built.rows()}


def test_headerless_files_in_label_folders_need_only_per_file(shop):
    rng = np.random.default_rng(0)
    samples = [
        (str(index % 2), rng.normal(size=(rng.integers(4, 10), 3)).astype(np.float32).tolist())
        for index in range(100)
    ]
    for index, (label, steps) in enumerate(samples):
        shop.file(
            [[str(np.float32(v)) for v in step] for step in steps], f"raw/{label}/{index}.csv"
        )
    built = shop.build(input=shop.folder / "raw", per_file=True)
    assert sorted((row["label"], row["sequence"]) for row in built.rows()) == sorted(samples)
    assert built.features["sequence"]["shape"] == [None, 3]


def test_path_fields_context_and_order_are_never_channels(shop):
    shop.file("t,a,age,b,note\n10:05,1,30,2,x\n7:24,3,30,4,y\n", "raw/walk/s1.csv")
    built = shop.build_whole(
        input=f"{shop.folder}/raw/{{label}}/s{{subject}}.csv",
        per_file=True,
        order_by="t",
        context="age",
    )
    assert built.rows() == [
        {"sequence": [[3, 4], [1, 2]], "age": 30, "subject": 1, "label": "walk"}
    ]
    assert built.features["sequence"]["channels"] == ["a", "b"]
    assert built.features["sequence"]["dtype"] == "int64"
    assert '"note" will not be stored' in built.warnings


def test_a_channel_that_counts_rows_gets_a_warning(shop):
    built = shop.build_whole("row,x\n0,5\n1,7\n2,8\n", per_file=True)
    assert '"row" looks like a row number' in built.warnings and '"x"' not in built.warnings


def test_a_sequence_with_a_timestamp_comes_back_exactly(shop):
    built = shop.build_whole("t,x\n1700000001.5,0.1\n1700000002.25,\n", per_file=True)
    (first, second), *_ = built.column("sequence")
    assert first == [1700000001.5, 0.1]
    assert second[0] == 1700000002.25 and math.isnan(second[1])


@pytest.mark.parametrize(("text", "cause"), [("", "no rows"), ("1,2,3,4\n", "4 columns")])
def test_a_bad_sample_is_named_or_left_out(shop, text, cause):
    for name in "abc":
        shop.file("1,2,3.5\n4,5,6\n", f"raw/x/{name}.csv")
    shop.file(text, "raw/x/odd.csv")
    with pytest.raises(BuildError, match=rf"odd\.csv.*{cause}"):
        shop.build(input=shop.folder / "raw", per_file=True)
    built = shop.build(input=shop.folder / "raw", per_file=True, on_error="skip")
    assert [built.accounting[key] for key in ("read", "rejected", "written")] == [4, 1, 3]


def test_the_rows_of_an_id_may_lie_anywhere(shop):
    rng = random.Random(0)
    rows = [(f"run{rng.randrange(9)}", rng.randrange(5), n) for n in range(120)]
    for number in range(3):
        shop.file([("run", "t", "x"), *rows[40 * number :][:40]], f"raw/{number}.csv")
    built = shop.build(input=shop.folder / "raw", sequence_id="run", order_by="t", chunk_size=90)
    in_order = sorted(rows, key=lambda row: row[1])  # stable, so ties keep file order
    assert sequences(built, "run") == {
        run: [[x] for its, _, x in in_order if its == run] for run, _, _ in rows
    }
    assert built.accounting["read"] == 9


def test_official_splits_may_number_their_sequences_alike(shop):
    splits = {"train": shop.file("id,x\n1,5\n1,7\n"), "test": shop.file("id,x\n1,9\n")}
    built = shop.build(split_input=splits, sequence_id="id")
    assert built.column("sequence") == [[[5], [7]], [[9]]]


def test_a_label_that_varies_needs_a_rule(shop):
    options = {
        "input": shop.file("id,x,y\n1,5,a\n1,3,a\n1,8,b\n"),
        "sequence_id": "id",
        "label": "y",
    }
    with pytest.raises(BuildError, match=r"line 2.*--sequence-label"):
        shop.build(**options)
    assert shop.build(**options, sequence_label="last").column("y") == ["b"]
    assert shop.build(**options, sequence_label="majority").column("y") == ["a"]


def test_context_that_varies_is_an_error(shop):
    with pytest.raises(BuildError, match='"age" changes within'):
        shop.build("id,x,age\n1,5,30\n1,3,31\n", sequence_id="id", context="age")


def test_like_keeps_the_conditions_that_took_steps_out_of_sequences(shop):
    rows = "id,t,x,town\n1,1,5,Ely\n1,2,3,Ely\n1,3,6,Ely\n2,1,7,Rye\n"
    where = "x > 4 and t < 3 and town == 'Ely'"
    first = shop.build_whole(rows, sequence_id="id", order_by="t", where=where)
    scored = shop.build("id,t,x\n3,8,9\n", like=first.folder)
    again = shop.build(rows, like=scored.folder)
    assert again.column("sequence") == [[[5], [6]], [[7]]]
    assert shop.build(rows, like=first.folder, where="x < 4").column("sequence") == [[[3]]]


def test_where_chooses_steps_and_then_examples(shop):
    rows = "id,x\n1,5\n1,3\n1,6\n2,1\n2,2\n3,7\n3,0\n"
    built = shop.build_whole(rows, sequence_id="id", where="x > 4 and len(sequence) > 1")
    assert built.rows() == [{"id": 1, "sequence": [[5], [6]]}]
    # Two steps, the sequence that lost all of its own, and the one that became too short
    assert built.manifest["filtered_by"] == {"--where": 4}
    with pytest.raises(UsageError, match="two conditions joined by `and`"):
        shop.build(rows, sequence_id="id", where="x > 4 or len(sequence) > 1")


def test_windows_are_whole_and_take_their_own_label(shop):
    table = [("id", "x", "y"), *((1, 10 * n, "ab"[n > 3]) for n in range(8)), (2, 0, "a")]
    built = shop.build_whole(
        table, sequence_id="id", label="y", window=3, stride=2, sequence_label="majority"
    )
    assert sorted((row["sequence"], row["y"]) for row in built.rows()) == [
        ([[0], [10], [20]], "a"),
        ([[20], [30], [40]], "a"),
        ([[40], [50], [60]], "b"),
    ]
    assert built.manifest["filtered_by"] == {"--window": 1}


def test_the_windows_of_a_sequence_share_its_split(shop):
    table = [("id", "x"), *((n // 10, n * n) for n in range(200))]
    built = shop.build(table, sequence_id="id", window=4, stride=1)
    ids = [set(built.column("id", split)) for split in built.splits]
    assert [len(each) for each in ids] == [16, 2, 2] and len(set.union(*ids)) == 20


def test_cells_as_lists_filtered_by_length(shop):
    text = 'ids\n1\n1 2\n"[3, 4, 5]"\n1 2 3 4\n'
    built = shop.build_whole(text, type="ids=list:int64", min_length=2, max_length=3)
    assert sorted(built.column("ids")) == [[1, 2], [3, 4, 5]]
    assert built.manifest["filtered_by"] == {"--max-length": 1, "--min-length": 1}
    assert [built.manifest["lengths"]["ids"][key] for key in ("least", "most")] == [2, 3]


def test_stacked_columns_lose_only_their_trailing_gaps(shop):
    built = shop.build_whole("a,b,c,y\n1,,,p\n1,,3,q\n", stack="v=a..c", trim_padding=True)
    vectors = {row["y"]: str(row["v"]) for row in built.rows()}
    assert vectors == {"p": "[1.0]", "q": "[1.0, nan, 3.0]"}


def test_source_and_target_keep_their_own_lengths(shop):
    built = shop.build_whole(
        "q,a\n1 2 3,9\n", source="q", target="a", type=["q=list:int64", "a=list:int64"]
    )
    assert built.rows() == [{"source": [1, 2, 3], "target": [9]}]


def test_an_array_of_pairs_is_split_offline(shop):
    pairs = np.arange(24).reshape(3, 2, 4)
    np.save(shop.folder / "pairs.npy", pairs)
    built = shop.build_whole(input=shop.folder / "pairs.npy", pair_array=True)
    assert sorted([row["source"], row["target"]] for row in built.rows()) == pairs.tolist()


def test_aligned_files_must_have_equally_many_lines(shop):
    sources, targets = shop.file("a\n" * 10, "en.txt"), shop.file("b\n" * 9, "de.txt")
    with pytest.raises(BuildError, match=r"en\.txt.*10.*de\.txt.*9"):
        shop.build(input=sources, target_input=targets)


def test_an_example_past_the_limit_is_refused_by_name(shop, monkeypatch):
    monkeypatch.setattr(length, "EXAMPLE_LIMIT", 100)
    with pytest.raises(BuildError, match=r"line 3: .*above the limit"):
        shop.build([("id", "x"), (1, 0.5), *[(2, 0.5)] * 30], sequence_id="id")
