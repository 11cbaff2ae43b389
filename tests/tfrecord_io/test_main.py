import json
import re
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest

from tests.stock import feature, shard_paths, write_dataset
from tests.tfrecord_io.manifests import AWKWARD, manifest_of
from tfrecord_io.__main__ import main

FEATURES = {
    "steps": feature("float32", [None, 2]),
    "note": feature("string"),
    "time": feature("float64", role="time"),
    "y": feature("int64", role="label"),
}


def dataset(folder, **options):
    rows = [
        {"steps": [[n, 0.1]] * n, "note": note, "time": 1700000001.5, "y": n % 2}
        for n, note in enumerate([b"\xff\xd8\0", "[red]猫\x1b", "c", "d", "e", "f"])
    ]
    splits = {"train": rows, "test": rows[2:3], "empty": []}
    return write_dataset(folder, FEATURES, splits, classes=["no", "yes"], shards=3, **options)


@pytest.fixture
def run(capsys):
    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return status, " ".join(out.split()), err

    return run


def test_inspect_needs_only_the_manifest_and_no_heavy_library(tmp_path):
    (tmp_path / "manifest.json").write_text(manifest_of({"no": 12, "猫": 4}).to_json())
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "tfrecord_io", "inspect", tmp_path],
        capture_output=True,
        text=True,
        check=True,
        cwd=Path(__file__).parents[2],
        env={"PYTHONIOENCODING": "ascii"},
    )
    assert r"\u732b 4 12 7 0" in " ".join(done.stdout.replace("|", "").split())
    assert "warning: Label <b>x</b> is rare." in done.stderr
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "rich" in imported
    assert not imported & {"tensorflow", "matplotlib", "numpy"}


def test_a_light_host_runs_each_command_or_is_told_what_to_install(tmp_path):
    code = f"""
import sys
absent = "tensorflow keras apache_beam pyarrow google google_crc32c isal matplotlib rich numba"
sys.modules.update(dict.fromkeys(absent.split()))
import tfrecord_io
from tfrecord_io.__main__ import main
folder = {str(dataset(tmp_path, compression="gzip"))!r}
for use in ("load(folder)", "batches(folder, cache=folder)", "examples(folder, cache=folder)"):
    try:
        eval("tfrecord_io." + use)
    except ModuleNotFoundError as error:
        print(error, file=sys.stderr)
assert main(["inspect", folder, "--json"]) == 0 and main(["verify", folder]) == 1
assert main(["profile", folder, "--json"]) == 1
del sys.modules["numba"]
assert main(["verify", folder]) == 0 and main(["inspect", folder]) == 1
assert main(["profile", folder, "--json"]) == 0
del sys.modules["rich"]
assert main(["inspect", folder]) == main(["head", folder]) == 0
for command in ("inspect", "profile"):
    assert main([command, folder, "--html", folder + "/report.html"]) == 0
"""
    root = Path(__file__).parents[2]
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=root)
    assert done.returncode == 0, done.stderr
    told = re.findall(r"Install it with `pip install (\w+)`", done.stderr)
    assert told == ["tensorflow", "numba", "numba", "numba", "numba", "rich"]


def test_inspect_prints_json(tmp_path, run):
    _, out, _ = run("inspect", dataset(tmp_path), "--json")
    assert json.loads(out)["splits"]["train"]["label_counts"] == {"no": 3, "yes": 3}


class Page(HTMLParser):
    def __init__(self, folder, counts):
        super().__init__()
        self.tags, self.texts, self.links = [], {}, []
        (folder / "manifest.json").write_text(manifest_of(counts).to_json())
        assert main(["inspect", str(folder), "--html", str(folder / "report.html")]) == 0
        self.feed((folder / "report.html").read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.setdefault(self.lasttag, set()).add(data)


@pytest.mark.filterwarnings("error")
def test_the_report_is_self_contained_and_keeps_labels_as_text(tmp_path):
    page = Page(tmp_path, dict.fromkeys(AWKWARD, 3))
    labels = {label.replace("\x1b", r"\x1b") for label in AWKWARD}
    assert labels <= page.texts["td"]
    assert "Lengths of sequence" in page.texts["p"]
    assert not labels & page.texts.get("span", set())  # equal bars would say nothing
    assert labels <= Page(tmp_path, dict.fromkeys(AWKWARD, 3) | {"more": 9}).texts["span"]
    assert not {"script", "b"} & set(page.tags)
    assert all(link.startswith("#") for link in page.links)


def test_a_report_of_many_labels_lists_them_all_and_charts_them_by_rank(tmp_path):
    counts = {f"c{n}": n + 1 for n in range(1000)}
    page = Page(tmp_path, counts)
    assert set(counts) <= page.texts["td"]
    assert "Counts by rank, on a log scale" in page.texts["p"]


def test_head_decodes_examples_and_names_their_classes(tmp_path, run):
    rows = [
        {"steps": [], "note": b"\xff\xd8\0", "time": 0.0, "y": 0},
        {"steps": [[1, 0.1]], "note": "[red]猫\x1b", "time": 1700000001.5, "y": 1},
        {"steps": [], "note": "", "time": 0.0, "y": 1},
    ]
    write_dataset(tmp_path, FEATURES, {"train": rows[2:], "test": rows}, classes=["no", "yes"])
    assert run("head", tmp_path, "--split", "test", "-n", 2)[:2] == (
        0,
        "test, example 1 steps [0, 2] [] note <3 bytes> time 0.0 y no (0) "
        r"test, example 2 steps [1, 2] [[1.0, 0.1]] note '[red]猫\x1b' time 1700000001.5 y yes (1)",
    )


def test_head_names_every_label_of_an_example(tmp_path, run):
    features = {"y": feature("int64", [None], "label")}
    write_dataset(tmp_path, features, {"train": [{"y": [0, 2]}]}, classes=["a", "b", "c"])
    assert run("head", tmp_path)[1] == "train, example 1 y [2] a (0), c (2)"


def test_head_spells_out_the_ids_of_a_vocabulary(tmp_path, run):
    transform = {"path": "transform", "vocabularies": {"text": "text.json"}}
    features, rows = {"text": feature("int64", [None])}, [{"text": [5, 1, -1, 6]}]
    write_dataset(tmp_path, features, {"train": rows}, transform=transform)
    (tmp_path / "text.json").write_text(json.dumps(["", "?", "<", ">", "cat", "the"]))
    shown = "train, example 1 text [4] [5, 1, -1, 6] ['the', '?', -, -]"
    assert run("head", tmp_path)[1] == shown
    (tmp_path / "text.json").write_text("[0]")
    assert "text.json is not a whole JSON list of tokens" in run("head", tmp_path)[2]


@pytest.mark.parametrize("command", ["inspect", "profile", "head", "verify"])
def test_a_manifest_cannot_point_outside_its_folder(tmp_path, run, command):
    file = dataset(tmp_path / "out") / "manifest.json"
    sound = file.read_text()
    (tmp_path / "out/shards-0").rename(tmp_path / "moved")
    for place in (
        "../moved",
        "shards-0/../../moved",
        tmp_path / "moved",
        f"file://{tmp_path}/moved",
    ):
        file.write_text(sound.replace("shards-0", str(place)))
        status, out, err = run(command, file.parent)
        assert (status, out, "points outside its folder" in err) == (1, "", True)


def test_mistakes_get_a_message_and_a_status(tmp_path, run):
    status, _, err = run("inspect", tmp_path)
    assert (status, "manifest.json is missing" in err) == (1, True)
    status, _, err = run("head", dataset(tmp_path), "--split", "val")
    assert (status, "train, test, empty" in err) == (2, True)
    status, _, err = run("inspect", tmp_path, "--html", tmp_path / "no" / "report.html")
    assert (status, "report.html can't be written" in err) == (1, True)
    shard = shard_paths(tmp_path)[0]
    shard.write_bytes(bytes(shard.stat().st_size))
    status, _, err = run("head", tmp_path)
    assert (status, f"{shard} has a wrong checksum in record 1" in err) == (1, True)
    with pytest.raises(SystemExit, match="2"):
        run("head", tmp_path, "-n", "0")


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_verify_names_every_damaged_shard_and_no_other(tmp_path, run, compression):
    folder = dataset(tmp_path, compression=compression)
    assert run("verify", folder) == (0, "OK: 7 examples in 4 shards.", "")
    cut, flipped, deleted = shard_paths(folder)
    cut.write_bytes(cut.read_bytes()[:-9])
    data = bytearray(flipped.read_bytes())
    data[30] ^= 1
    flipped.write_bytes(data)
    deleted.unlink()
    status, _, err = run("verify", folder)
    assert status == 1
    assert all(shard.name in err for shard in (cut, flipped, deleted))
    assert "test-00000" not in err


def test_verify_finds_sound_records_that_are_not_the_ones_written(tmp_path, run):
    shard = shard_paths(dataset(tmp_path))[0]
    data = shard.read_bytes()
    first = int.from_bytes(data[:8], "little") + 16
    shard.write_bytes(data[first:] + data[:first])
    assert f"{shard.name} has checksum" in run("verify", tmp_path)[2]
    shard.write_bytes(data[:first])
    assert f"{shard.name} has 1 records, and should have 2" in run("verify", tmp_path)[2]


def test_verify_checks_the_other_files_and_the_manifest_itself(tmp_path, run):
    transform = {"path": "transform", "vocabularies": {"y": "note.json"}}
    dataset(tmp_path, rejects="rejects.jsonl", rejected_by={"bad": 2}, transform=transform)
    (tmp_path / "rejects.jsonl").write_text("{}\n")
    (tmp_path / "note.json").write_text('["a", ')
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    del manifest["splits"]["train"]["shards"][0]
    manifest["accounting"]["read"] = 9
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    err = run("verify", tmp_path)[2]
    for fault in ("leaves 9", "shards hold 4", "lists 1 rej", "transform is missing", "note.json"):
        assert fault in err
