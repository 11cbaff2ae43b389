"""--append: a dataset grows, and nothing that it holds moves."""

import json
import os
import shutil
import signal
import tempfile
from collections import Counter
from fractions import Fraction
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfrecord_io
from beam_jobs import BuildError, UsageError
from beam_jobs.build import main as build
from tests import kinds, sabotage
from tests.building import Built, Workshop, labelled, sampled
from tests.kinds import KINDS
from tfrecord_io.__main__ import main

FORMAT_1 = Path(kinds.__file__).parent / "format_1"


def append(shop, built, content=None, **options):
    return shop.build(content, output=built.folder, append=True, **options)


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def numbered(ids, labels="ab"):
    return [("id", "y"), *((n, labels[n % len(labels)]) for n in ids)]


@pytest.mark.parametrize("name", sampled(KINDS, "vector", "forecast"))
def test_new_examples_are_made_as_the_old_were(shop, name):
    kind = KINDS[name]
    first = kind.build(shop, range(40))
    before = {path: path.read_bytes() for path in first.paths()}
    kind.file(shop, range(40, 60))
    expected = shop.build(input=shop.folder / "in", like=first.folder, **kind.again).rows()
    grown = append(shop, first, input=shop.folder / "in", **kind.again)
    between_periods = first.manifest["filtered_by"].get("--split-by-time", 0)
    assert kind.by_key(grown.rows()).items() <= kind.by_key(expected).items()
    assert len(grown.rows()) == len(expected) - between_periods
    assert before.items() <= {path: path.read_bytes() for path in grown.paths()}.items()
    assert main(["verify", str(grown.folder)]) == 0


@pytest.mark.slow
@settings(max_examples=12)
@given(
    batches=st.lists(
        st.lists(st.tuples(st.sampled_from("dcba"), st.integers(0, 11)), min_size=1, max_size=25),
        min_size=2,
        max_size=5,
    ),
    shares=st.sampled_from([(8, 1, 1), (1, 1, 1), (3, 4), (5, 2, 6)]),
    options=st.sampled_from(
        [{}, {}, {"balance": "oversample"}, {"group_by": "g"}, {"split_by_hash": "g"}]
    ),
)
def test_over_any_series_of_additions(batches, shares, options):
    names = ("train", "validation", "test")
    shares = {name: Fraction(n, sum(shares)) for name, n in zip(names, shares, strict=False)}
    with tempfile.TemporaryDirectory() as folder:
        shop, seen, placed, classes = Workshop(folder), [], {}, []
        given = {"label": "y", "splits": {k: str(v) for k, v in shares.items()}, **options}
        for number, batch in enumerate(batches):
            rows = [(len(seen) + n, *row) for n, row in enumerate(batch)]
            seen += rows
            shop.file([("id", "y", "g"), *rows], f"in/{number}.csv")
            more = {"append": True} if number else {"input": shop.folder / "in", **given}
            built = shop.build(output=shop.folder / "out", **more)

            now = {(row["id"], split) for split in built.splits for row in built.rows(split)}
            assert sorted(n for n, _ in now) == list(range(len(seen)))  # each in one split
            assert placed.items() <= now
            assert built.manifest["label"]["classes"][: len(classes)] == classes
            placed, classes = dict(now), built.manifest["label"]["classes"]
            assert {(row["id"], row["y"], row["g"]) for row in built.rows()} == set(seen)
            counts = built.accounting
            assert counts["read"] == len(seen) == counts["written"] - counts["repeated"]
            assert main(["verify", str(built.folder)]) == 0
            if options.keys() & {"group_by", "split_by_hash"}:
                assert len({(g, placed[n]) for n, _, g in seen}) == len({g for *_, g in seen})
                continue
            found = Counter((y, placed[n]) for n, y, _ in seen)
            for y, total in Counter(y for _, y, _ in seen).items():
                assert all(abs(found[y, s] - total * share) <= 1 for s, share in shares.items())


def test_the_times_at_which_splits_change_stay(shop):
    first = shop.build(numbered(range(0, 200, 2)), label="y", split_by_time="id")
    grown = append(shop, first, numbered([1, 171, 500]))
    odd = {
        split: [n for n in grown.column("id", split) if n not in range(0, 200, 2)]
        for split in grown.splits
    }
    assert odd == {"train": [1], "validation": [171], "test": [500]}
    later = append(shop, first, numbered([600]))
    assert '"train" gets no new example' in later.manifest["additions"][-1]["warnings"][0]


def test_named_splits_take_their_own_files(shop):
    first = shop.build(
        numbered(range(20)), label="y", split_input={"test": shop.file(numbered([50]))}
    )
    grown = append(shop, first, split_input={"test": shop.file(numbered([51]))})
    assert grown.column("id", "test") == [50, 51] and grown.rows("train") == first.rows("train")
    first = shop.build("id,s\n1,train\n2,test\n", split_column="s")
    grown = append(shop, first, "id,s\n3,test\n4,extra\n")
    assert [grown.column("id", split) for split in grown.splits] == [[1], [2, 3], [4]]


def test_no_new_file_is_no_change(shop, capsys):
    path = shop.file(numbered(range(20)), "in/a.csv")
    first = shop.build(input=shop.folder / "in", label="y")
    before = files(first.folder)
    os.utime(path, (5, 5))  # as a new checkout does
    assert build(["--append", "--output", str(first.folder)]) == 0
    assert "Nothing changed" in capsys.readouterr().out
    shutil.copytree(shop.folder / "in", shop.folder / "moved")
    append(shop, first, input=shop.folder / "moved")
    assert "is a copy" in capsys.readouterr().err and files(first.folder) == before


def test_a_frame_is_added_once(shop):
    first = shop.build_whole(input=pa.table({"id": [1, 2]}))
    for ids in ([3], [3], [1, 2], [4]):
        grown = append(shop, first, input=pa.table({"id": ids}))
    assert sorted(grown.column("id")) == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a", numbered(range(21)), "a.csv has changed"),
        ("b", "y\na\n", 'no column "id"'),
        ("b", "id\n1\n", 'no column "y"|"y"'),
        ("b", "id,y\nsoon,a\n", "b.csv line 2.*soon"),
    ],
)
def test_bad_input_changes_nothing(shop, name, content, message):
    shop.file(numbered(range(20)), "in/a.csv")
    first = shop.build(input=shop.folder / "in", label="y")
    before = files(first.folder)
    shop.file(content, f"in/{name}.csv")
    with pytest.raises(BuildError, match=message):
        append(shop, first)
    assert files(first.folder) == before


@pytest.mark.parametrize(
    ("own", "given", "message"),
    [
        ({"dedupe": True}, {}, "built with --dedupe"),
        ({"per_label": 3}, {}, "built with --per-label"),
        ({}, {"seed": 4}, "--seed"),
        ({}, {"splits": "train=1"}, "--splits"),
        ({}, {"overwrite": True}, "--overwrite"),
    ],
)
def test_a_flag_that_can_not_be_kept_is_refused_by_name(shop, own, given, message):
    first = shop.build(numbered(range(20)), label="y", **own)
    with pytest.raises(UsageError, match=message):
        append(shop, first, numbered([30]), **given)


def test_a_sequence_can_not_grow(shop):
    kind = KINDS["sequences"]
    first = kind.build(shop, range(20))
    append(shop, first, kind.content(range(20, 22)))
    with pytest.raises(BuildError, match=r'already holds the sequence whose "id" is .*21'):
        append(shop, first, kind.content(range(21, 24)))
    grown = append(shop, first, kind.content(range(21, 24)), on_error="skip")
    assert sorted(grown.column("id")) == list(range(24))
    lengths = sorted(map(len, grown.column("sequence")))
    found = grown.manifest["lengths"]["sequence"]
    assert (found["median"], sum(found["counts"])) == (lengths[11], 24)


@pytest.mark.parametrize("has_advice", [True, False])
def test_a_warning_about_a_split_goes_once_the_split_has_the_class(shop, has_advice):
    first = shop.build(labelled({"a": 20, "b": 1}), label="y", splits="train=0.5,test=0.5")
    (warning,) = first.manifest["warnings"]
    assert 'has no example of "b". If' in warning
    if not has_advice:
        edited = first.manifest | {"warnings": [warning.partition(" If")[0]]}
        del edited["checksum"]
        (first.folder / "manifest.json").write_text(json.dumps(edited))
    assert append(shop, first, "id,y\n50,b\n51,b\n52,b\n").manifest["warnings"] == []


def test_inspect_lists_the_additions_and_their_warnings(shop, capsys):
    first = shop.build_whole("x,y\n0.5,b\n1,b\n2\n", label="y", on_error="skip")
    plan = append(shop, first, "x,y\n,a\n1,a\n3\n", plan_only=True)
    assert plan.manifest == first.manifest
    capsys.readouterr()
    grown = append(shop, first, "x,y\n,a\n1,a\n3\n")
    assert 'the new classes "a" get indices starting at 1' in capsys.readouterr().err
    assert grown.manifest["label"]["classes"] == ["b", "a"]
    rejects = (grown.folder / grown.manifest["rejects"]).read_text().splitlines()
    assert [json.loads(line)["text"] for line in rejects] == ["2", "3"]
    assert main(["inspect", str(grown.folder)]) == 0
    printed = capsys.readouterr()
    assert "Additions" in printed.out and '"x" has 1 missing value' in printed.err
    assert "Additions" in tfrecord_io.info(grown.folder)._repr_html_()


@pytest.mark.parametrize("layout", sampled(["mixed", "by-label"], "mixed"))
@pytest.mark.parametrize("labels", sampled(["aaab", "aabc"], "aaab"))
@pytest.mark.parametrize("load", [tfrecord_io.load, tfrecord_io.batches])
def test_the_loaders_keep_their_promises(shop, load, labels, layout):
    options = {"label": "y", "num_shards": 3, "shard_layout": layout, "balance": "undersample"}
    first = shop.build_whole(numbered(range(200), "aaab"), **options)

    def epoch(**more):
        return [(np.array(x), np.array(y)) for x, y in load(first.folder, batch_size=12, **more)]

    reading = iter(load(first.folder, batch_size=10))
    begun = [next(reading)]
    grown = append(shop, first, numbered(range(200, 228), labels))
    assert sorted(n for x, _ in [*begun, *reading] for n in np.array(x)) == sorted(
        first.column("id")
    )

    ids = [n for x, _ in epoch(seed=1) for n in x]
    assert sorted(ids) == sorted(grown.column("id"))
    assert (
        ids == [n for x, _ in epoch(seed=1) for n in x] != [n for x, _ in epoch(seed=2) for n in x]
    )
    hosts = [epoch(num_hosts=2, host_index=host) for host in range(2)]
    shared = [n for batches in hosts for x, _ in batches for n in x]
    assert len(set(shared)) == len(shared) == len(ids) // 24 * 24
    resumed, _ = next(iter(load(first.folder, batch_size=12, seed=1, repeat=True, start_step=3)))
    assert list(np.array(resumed)) == ids[36:48]
    mixes = [epoch()] if labels == "aaab" else []  # both parts are balanced over the same labels
    if layout == "by-label" or load is tfrecord_io.batches:
        mixes.append(epoch(labels=["a", "b"], label_mix="equal"))
    for batches in mixes:
        assert all(Counter(y) == {0: 6, 1: 6} for _, y in batches[:-1]) and batches[1:]


@pytest.fixture
def start(shop):
    """Starts to append a file to `out`, which holds the ids 0 to 4."""
    shop.build_whole(labelled({"a": 5}), label="y", output=shop.folder / "out")

    def start(ids, *fault):
        flags = ["--input", shop.file(numbered(ids), f"{ids[0]}.csv"), "--append", "--num-shards=2"]
        flags += ["--output", shop.folder / "out", "--chunk-size=400"]
        return sabotage.Build(shop.folder, flags, *fault)

    return start


@pytest.mark.parametrize("step", sampled(sabotage.STEPS, "write", "publish"))
def test_a_kill_leaves_the_earlier_dataset_whole(shop, start, step):
    assert start(range(5, 200), step, sabotage.kill).end()[0] == -signal.SIGKILL
    left = Built(shop.folder / "out")
    assert sorted(left.column("id")) == list(range(200 if step == "clear" else 5))
    assert main(["verify", str(left.folder)]) == 0
    grown = append(shop, left, input=shop.folder / "5.csv")
    assert sorted(grown.column("id")) == list(range(200))
    assert len(list(grown.folder.glob("shards-*"))) == 2 and not list(grown.folder.rglob(".work"))


@pytest.mark.parametrize("step", ["write", "publish"])
def test_of_two_at_once_one_fails_and_neither_loses_the_others_data(shop, start, step):
    flag, out = shop.folder / "paused", Built(shop.folder / "out")
    slow = start(range(5, 200), step, sabotage.pause, flag)
    sabotage.wait_until(flag.exists)
    append(shop, out, numbered([200]))
    flag.unlink()
    status, printed = slow.end()
    assert status == 1 and "nothing was added. Run it again" in printed
    assert sorted(Built(out.folder).column("id")) == [*range(5), 200]
    assert sorted(append(shop, out, input=shop.folder / "5.csv").column("id")) == list(range(201))


def test_overwrite_clears_every_addition(shop):
    first = shop.build_whole(numbered(range(4)))
    append(shop, first, numbered([5]))
    shop.build_whole(numbered([6]), output=first.folder, overwrite=True)
    assert len(list(first.folder.glob("shards-*"))) == 1


def test_a_dataset_of_the_release(shop):
    first = Built(shutil.copytree(FORMAT_1 / "appended", shop.folder / "old"))
    grown = append(shop, first, "id,size,y\n5,3.5,yes\n")
    assert {"id": 5, "size": 2, "y": "yes"} in grown.rows() and len(grown.rows()) == 5
    assert main(["verify", str(grown.folder)]) == 0


def test_a_damaged_record_is_named(shop, capsys):
    first = shop.build(numbered(range(20)), label="y")
    (first.folder / first.manifest["settled"] / "carried.json").write_text('{"counts": [')
    with pytest.raises(BuildError, match=r"carried.json is damaged"):
        append(shop, first, numbered([30]))
    assert main(["verify", str(first.folder)]) == 1
    assert "carried.json is not a whole JSON object" in "".join(capsys.readouterr())


def test_a_damaged_manifest_gets_no_new_checksum(shop):
    first = shop.build(numbered(range(20)), label="y")
    first.manifest["options"]["seed"] = 1
    (first.folder / "manifest.json").write_text(json.dumps(first.manifest))
    with pytest.raises(BuildError, match="has changed since it was built"):
        append(shop, first, numbered([30]))


def test_a_label_of_numbers_gains_classes_that_are_written_otherwise(shop):
    first = shop.build_whole(numbered(range(4), ["250.1", "3"]), label="y")
    append(shop, first, numbered(range(4, 7), ["250.10", "other", "3.0"]))
    grown = append(shop, first, numbered([7, 8], ["3.0", "250.1"]))
    assert grown.counts() == {"250.1": 3, "3": 4, "250.10": 1, "other": 1}


def test_a_day_is_one_group_in_any_unit_and_one_key_only_in_its_own(shop):
    days = np.datetime64("2020-01-01") + np.arange(10)
    frames = [pa.table({"d": days.astype(f"datetime64[{unit}]")}) for unit in ("ns", "us", "D")]
    options = {"input": frames[0], "splits": "train=0.5,test=0.5"}
    first = shop.build(group_by="d", **options)
    grown = append(shop, first, input=frames[1:])
    for split in grown.splits:
        assert list(Counter(day[:10] for day in grown.column("d", split)).values()) == [3] * 5
    with pytest.raises(BuildError, match="times in the form"):
        append(shop, shop.build(split_by_hash="d", **options), input=frames[1])


def test_an_order_of_dates_that_the_dataset_never_settled_is_not_guessed(shop):
    days = [("t",), *((f"2020-01-{day}",) for day in range(10, 20))]
    first = shop.build(days, split_by_time="t")
    with pytest.raises(BuildError, match="ambiguous"):
        append(shop, first, "t\n01/02/2020\n")
    grown = append(shop, first, "t\n01/02/2020\n01/25/2020\n")
    assert "01/02/2020" in grown.column("t", "train") and "01/25/2020" in grown.column("t", "test")


def test_equal_files_are_no_copies_where_their_paths_say_more(shop):
    for name in ("in/a/r.csv", "in/c/r.csv", "also/a/r.csv"):
        shop.file("x\n1\n", name)
    first = shop.build_whole(input=shop.folder / "in/{label}/r.csv")
    shop.file("x\n1\n", "new/d/r.csv")
    assert append(shop, first, input=shop.folder / "new/{label}/r.csv").counts()["d"] == 1
    first = shop.build_whole(input=shop.folder / "in/*/r.csv")
    shop.file("x\n1\n", "in/e/r.csv")
    assert append(shop, first).accounting["written"] == 2


def test_the_datasets_own_input_must_be_at_hand(shop, monkeypatch):
    for name in ("one/in/a.csv", "two/in/z.csv"):
        shop.file(numbered([len(name), ord(name[-5])]), name)
    monkeypatch.chdir(shop.folder / "one")
    first = shop.build_whole(input="in/*.csv")
    os.remove("in/a.csv")  # as from an inbox
    shop.file(numbered([0]), "one/in/b.csv")
    assert append(shop, first).accounting["written"] == 3
    monkeypatch.chdir(shop.folder / "two")
    with pytest.raises(BuildError, match="points somewhere else from the current folder"):
        append(shop, first)
    with pytest.raises(UsageError, match="say what to add with --input"):
        append(shop, shop.build_whole(input=pa.table({"x": [1]})))


def test_the_file_that_lacks_a_column_is_the_one_blamed(shop):
    first = shop.build_whole("x\n1\n")
    with pytest.raises(BuildError, match=r"^\S*b\.csv.*It lacks .x."):
        append(shop, first, input=[shop.file("z\n1\n", "b.csv"), shop.file("x\n2\n", "c.csv")])
