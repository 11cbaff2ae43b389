"""Exit statuses and messages, as `python -m beam_jobs.build` gives them."""

import os
import re
import shlex
from pathlib import Path

import pytest

import tfrecord_io
from beam_jobs import UsageError, build_dataset
from beam_jobs.build import main
from beam_jobs.options.flags import FLAGS
from tests.building import Built, labelled


@pytest.fixture
def command(shop, monkeypatch, capfd):
    monkeypatch.chdir(shop.folder)
    shop.file(labelled({"cat": 20, "dog": 10}), "pets.csv")
    shop.file("x,y\n1,a\n2\n3,b\n", "short.csv")

    def run(line):
        return main(shlex.split(line)), *capfd.readouterr()

    return run


def test_a_build_ends_with_its_labels_and_the_line_that_loads_it(command):
    status, out, err = command(
        "--input pets.csv --label y --output 'my data' --runner=DirectRunner"
    )
    assert (status, err) == (0, "")
    assert any(line.split()[:2] == ["cat", "16"] for line in out.splitlines())
    assert len(eval(out.splitlines()[-1], {"tfrecord_io": tfrecord_io})) == 1


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--input nowhere.csv", 1, "nowhere.csv"),
        ("--input 'raw/*.csv'", 1, "raw/*.csv"),
        ("--input pets.csv --label colour", 1, '"colour"'),
        ("--input short.csv", 1, "short.csv line 3"),
        ("--input pets.csv --lable y", 2, "Did you mean --label?"),
        ("--input pets.csv --labels y", 2, "Did you mean --label?"),
        ("--input pets.csv --direct_num_worker=2", 2, "Did you mean --direct_num_workers?"),
        ("--input pets.csv short.csv", 2, "Put quotes around a pattern"),
        ("--input pets.csv --splits train=0.8,test=0.1", 2, "sums to 0.9"),
        ("--input pets.csv --num-shards 0", 2, "1 or more"),
        ("--input pets.csv --balance both", 2, "none, undersample, oversample"),
        ("--input pets.csv --label y --label id", 2, "takes one value"),
        ("--input pets.csv --group-by y --split-by-time id", 2, "can't be combined"),
        ("--input pets.csv --stride 2", 2, "--stride needs --window"),
        ("--input pets.csv --where 'y > 3'", 2, "y holds text"),
        ("--input pets.csv --config nowhere.toml", 2, "nowhere.toml"),
        ("--input pets.csv --runner=DaskRunner", 2, "DaskRunner"),
        ("--label y", 2, "--input"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing(command, flags, status, message):
    found, out, err = command(f"{flags} --output out")
    assert (found, out) == (status, "")
    assert err.startswith("error: ") and err.count("error: ") == 1 and "Traceback" not in err
    assert message in err
    assert sorted(os.listdir()) == ["pets.csv", "short.csv"]


def test_an_existing_dataset_is_replaced_only_when_asked(command):
    line = "--input pets.csv --label y --output out --splits train=1 --quiet"
    assert command(line) == (0, "", "")
    status, _, err = command(f"{line} --per-label 1")
    assert status == 2 and "--overwrite" in err
    assert Built("out").accounting["written"] == 30
    assert command(f"{line} --per-label 1 --overwrite")[0] == 0
    assert Built("out").accounting["written"] == 2
    assert len(list(Path("out").glob("shards-*"))) == 1


@pytest.mark.parametrize("output", ["", "--output out"])
def test_a_plan_shows_the_counts_and_writes_nothing(command, output):
    status, out, _ = command(
        f"--input pets.csv --label y --balance oversample --plan-only {output}"
    )
    assert status == 0 and "int64" in out
    assert any("dog" in line and "16" in line for line in out.splitlines())
    assert sorted(os.listdir()) == ["pets.csv", "short.csv"]


def test_flags_keywords_and_a_config_file_agree(command, shop):
    config = """
        input = ["pets.csv"]
        label = "y"
        label-map = { cat = "feline" }
        splits = { train = 0.7, test = 0.3 }
        num_shards = 2
        seed = 1
        direct_num_workers = 1
    """
    shop.file(config, "build.toml")
    command("--config build.toml --seed 5 --output a")
    command(
        "--input pets.csv --label y --label-map cat feline --splits train=70,test=30 "
        "--num-shards 2 --seed 5 --output b"
    )
    manifest = build_dataset(
        input=Path("pets.csv"),
        output="c",
        label="y",
        label_map={"cat": "feline"},
        splits={"train": 0.7, "test": 0.3},
        num_shards=2,
        seed=5,
    )
    assert Built("a").content() == Built("b").content() == Built("c").content()
    assert manifest.splits["test"].label_counts == {"dog": 3, "feline": 6}


def test_an_unknown_keyword_suggests_the_nearest_flag():
    with pytest.raises(UsageError, match="Did you mean --num-shards"):
        build_dataset(input="a.csv", output="out", num_shard=2)


def test_with_no_input_and_no_output_it_builds_the_example(command):
    status, out, _ = command("")
    assert status == 0 and "evenshard-example/dataset" in out
    before = Built("evenshard-example/dataset").counts("test")
    assert before["healthy"] > 20 * before["failing"] > 0


def test_data_cannot_steer_the_terminal(command, shop):
    shop.file("x,y\n1,\x1b[2J[bold]a\n", "odd.csv")
    _, out, err = command("--input odd.csv --label y --output out")
    assert "\x1b" not in out + err and "[bold]a" in out


def test_help_leads_with_ten_flags_and_names_each_once(command, capfd):
    with pytest.raises(SystemExit, match="0"):
        command("--help")
    shown = capfd.readouterr().out
    sections = [re.findall(r"^  (--[\w-]+)", part, re.M) for part in shown.split("\n\n")]
    first, *others = filter(None, sections)
    assert len(first) == 10 and first[:3] == ["--input", "--output", "--label"]
    assert sorted(sum(others, first)) == sorted(flag.name for flag in FLAGS.values())
