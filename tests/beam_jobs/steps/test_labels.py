"""Labels stay as they are written, and flags find them."""

import json
import shlex

import pytest

from beam_jobs.examples.labels import ClassNames
from beam_jobs.options.settings import check

CODES = ["250", "250.0", "250.1", "250.10"]


def test_labels_that_are_text_are_never_rewritten(shop):
    typed = shop.build_whole([("id", "y"), *enumerate(CODES)], label="y", type="y=string")
    lines = "".join(json.dumps({"id": n, "y": code}) + "\n" for n, code in enumerate(CODES))
    quoted = shop.build_whole(input=shop.file(lines, "a.jsonl"), label="y")
    for built in (typed, quoted):
        assert {row["id"]: row["y"] for row in built.rows()} == dict(enumerate(CODES))
    for folder in ("1.1", "1.10"):
        shop.file("1,2\n3,5\n", f"raw/{folder}/a.csv")
    built = shop.build_whole(input=shop.folder / "raw", per_file=True)
    assert built.counts() == {"1.1": 1, "1.10": 1}


def test_ids_and_join_keys_that_spell_one_number_stay_apart(shop):
    options = {"join": shop.file("k,y\n1.1,a\n1.10,b\n"), "join_on": "k", "label": "y"}
    built = shop.build_whole("k,x\n1.10,5\n1.1,7\n1.10,9\n", sequence_id="k", **options)
    assert {row["y"]: row["sequence"] for row in built.rows()} == {"a": [[7]], "b": [[5], [9]]}
    assert shop.build_whole("k,x\n1.10,5\n", **options).column("y") == ["b"]
    assert shop.build_whole("k,x\n1.1,5\n", **options).column("y") == ["a"]


def test_labels_and_groups_that_spell_one_number_stay_apart_with_a_warning(shop):
    rows = [("1E2", "250.1"), ("10E1", "250.10")] * 5
    built = shop.build([("g", "y"), *rows], label="y", group_by="g", splits="a=50,b=50")
    assert sorted(built.counts(split).most_common() for split in "ab") == [
        [("250.1", 5)],
        [("250.10", 5)],
    ]
    assert all(f'"{text}"' in built.warnings for text in ("1E2", "10E1", "250.1", "250.10"))


@pytest.mark.parametrize(
    ("present", "flags", "renames", "keep"),
    [
        (CODES, {"keep_labels": "250.1"}, {}, {"250.1"}),
        (CODES, {"label_map": {"250.10": "250.1"}}, {"250.10": "250.1"}, set()),
        (["1.0", "2.50", "2.500"], {"keep_labels": "1,2.5"}, {}, {"1.0", "2.50", "2.500"}),
        (["1.0", "2.0"], {"label_map": {"1": "2"}, "keep_labels": "2"}, {"1.0": "2.0"}, {"2.0"}),
        (["1.10"], {"label_map": {"1.10": "1.1"}, "keep_labels": "1.1"}, {"1.10": "1.1"}, {"1.1"}),
        (["007", "1E2"], {"keep_labels": "7,100"}, {}, {"7", "1E2"}),
    ],
)
def test_a_flag_means_its_own_spelling_or_else_its_number(present, flags, renames, keep):
    found = ClassNames.of(check(flags)[0], present)
    assert (found.renames, set(found.keep)) == (renames, keep)


def test_flags_find_labels_in_any_chunk(shop):
    table = [("id", "y"), *enumerate(["250.10", "3.0", "4.50", "250.1"])]
    options = {"keep_labels": "250.1,3,x", "label_map": {"4.5": "x"}, "chunk_size": 10}
    built = shop.build_whole(table, label="y", type="y=string", header=True, **options)
    assert {row["id"]: row["y"] for row in built.rows()} == {1: "3.0", 2: "x", 3: "250.1"}


def test_a_hash_of_a_number_does_not_follow_its_spelling(shop):
    def splits(spelling):
        rows = [(spelling % number, number) for number in range(40)]
        built = shop.build([("k", "n"), *rows], split_by_hash="k", splits="a=50,b=50")
        return [set(built.column("n", split)) for split in "ab"]

    assert splits("%d.5") == splits("%03d.50")


def test_each_class_knows_the_size_of_its_examples(shop):
    rows = [("x" * 2000, "big")] * 20 + [("x", "small")] * 200
    built = shop.build_whole(
        [("text", "y"), *rows], label="y", shard_layout="by-label", shard_size=10_000
    )
    assert max(path.stat().st_size for path in built.paths()) < 12_000


@pytest.mark.parametrize("other", ["cafe\u0301", "\uff43af\xe9", "caf\xe9\u200b"])
def test_labels_in_two_unicode_forms_look_alike_and_the_advice_joins_them(shop, other):
    rows = [("x", "y"), (1, "caf\xe9"), (2, other), (3, "cafe")]
    warnings = shop.build_whole(rows, label="y").warnings
    assert "look alike" in warnings and '"cafe"' not in warnings
    old, new = shlex.split(warnings.rpartition("--label-map ")[2].rstrip("."))
    assert shop.build_whole(rows, label="y", label_map={old: new}).counts() == {new: 2, "cafe": 1}
