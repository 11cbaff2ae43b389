"""The page and the terminal, for every kind of dataset."""

import re
import shutil
from html.parser import HTMLParser
from pathlib import Path

import pytest

from tests.building import sampled
from tests.kinds import KINDS
from tests.stock import feature, shard_paths, write_dataset
from tests.tfrecord_io.manifests import AWKWARD
from tests.tfrecord_io.profiles import printed, profile
from tfrecord_io.__main__ import main
from tfrecord_io.profile import progress

RELEASED = Path(__file__).parents[2] / "format_1"


class Page(HTMLParser):
    def __init__(self, folder, file):
        super().__init__()
        self.tags, self.texts, self.links, self.ids = set(), [], set(), set()
        printed(folder, "--html", file)
        self.feed(file.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links |= {value for name, value in attributes if name.endswith(("href", "src"))}
        self.ids |= {f"#{value}" for name, value in attributes if name == "id"}

    def handle_data(self, text):
        self.texts.append(text.strip())


def assert_shows_everything(folder, tmp_path):
    found, page, text = profile(folder), Page(folder, tmp_path / "page.html"), printed(folder)
    assert all(split["read"] == split["examples"] for split in found["splits"].values())
    assert found["features"].keys() <= set(page.texts)
    assert all(name in text for name in found["features"])
    assert page.links <= page.ids
    return found


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", sampled(KINDS, "step labels"))
def test_every_kind_of_example(shop, tmp_path, name):
    built = KINDS[name].build(shop, range(40))
    found = assert_shows_everything(built.folder, tmp_path)
    assert {each["feature"] for each in found["features"].values()} <= built.features.keys()


@pytest.mark.slow
def test_folds_and_a_dataset_for_scoring(shop, tmp_path):
    kind = KINDS["vector"]
    folds = tmp_path / "folds"
    with pytest.raises(FileNotFoundError):  # the folder has folds, and no manifest of its own
        kind.build(shop, range(40), folds=2, output=folds)
    assert_shows_everything(folds / "fold-1", tmp_path)
    built = shop.build(input=kind.unlabelled(shop, range(40, 60)), like=folds / "fold-1")
    found = assert_shows_everything(built.folder, tmp_path)
    (numbers,) = found["features"]["count"]["numbers"].values()
    assert (numbers["least"], numbers["most"], found["findings"]) == (0, 6, [])


@pytest.mark.parametrize("name", sorted(each.name for each in RELEASED.iterdir() if each.is_dir()))
def test_datasets_of_earlier_releases(tmp_path, name):
    assert_shows_everything(RELEASED / name, tmp_path)


def test_names_and_values_stay_text(tmp_path):
    features = {name: feature("string") for name in AWKWARD} | {"text": feature("string")}
    features["y"] = feature("int64", role="label")
    rows = [
        {name: name for name in AWKWARD} | {"text": f"{text} a b c", "y": n}
        for n, text in enumerate(AWKWARD)
    ]
    write_dataset(tmp_path, features, {"<i>": rows, "train": rows}, classes=AWKWARD)
    page, text = Page(tmp_path, tmp_path / "page.html"), printed(tmp_path)
    spelled = [each.replace("\x1b", r"\x1b") for each in AWKWARD]
    assert {*spelled, *(f"{each} a b c" for each in spelled), "<i>"} <= set(page.texts)
    assert not page.tags & {"script", "b", "link", "img"} and page.links <= page.ids
    assert "\x1b" not in text and all(f'"{each}" is "{each}"' in text for each in spelled)
    headings = [each for each in page.texts if each in ("Findings", "Splits", "Values")]
    assert headings == ["Findings", "Splits", "Values"]


def test_every_channel_of_a_wide_table_is_in_the_page(tmp_path):
    channels = [f"channel {n}" for n in range(160)]
    features = {"x": feature("float32", [160]) | {"channels": channels}}
    write_dataset(tmp_path, features, {"train": [{"x": [n] * 160} for n in range(3)]})
    assert set(channels) <= set(Page(tmp_path, tmp_path / "page.html").texts)


def test_examples_of_each_label_are_given_as_tokens_and_steps(tmp_path):
    found = profile(RELEASED / "forecast")["examples"]
    assert [sorted(each["series"]) for each in found] == [["source", "target"]] * 3
    features = {"x": feature("float32", [None]), "y": feature("int64", role="label")}
    rows = [{"x": [n, 0.1, float("nan")], "y": int(n == 5)} for n in range(6)]
    write_dataset(tmp_path, features, {"train": rows}, classes=["a", "b"])
    shown = [(each["label"], each["series"]["x"]["x"]) for each in profile(tmp_path)["examples"]]
    assert shown == [(y, [n, 0.1, None]) for y, n in zip("aaab", (0, 1, 2, 5), strict=True)]


def test_damage_gets_the_usual_error(tmp_path, capsys):
    def error_of(folder):
        assert main(["profile", str(folder)]) == 1
        return capsys.readouterr().err

    folder = write_dataset(tmp_path / "a", {"x": feature("int64")}, {"train": [{"x": 1}] * 3})
    (shard,) = shard_paths(folder)
    sound = shard.read_bytes()
    shard.write_bytes(sound[:-5] + b"\2" + sound[-4:])
    assert f"{shard} has a wrong checksum in record 3" in error_of(folder)
    shard.write_bytes(sound[:-1])
    assert "and should have" in error_of(folder)
    shard.unlink()
    assert f"{shard} is missing" in error_of(folder)
    folder = shutil.copytree(RELEASED / "pairs", tmp_path / "b")
    next(folder.rglob("signature.json")).write_text("[]")
    assert "transform does not describe the dataset" in error_of(folder)


def test_a_long_run_shows_its_progress_apart_from_its_output(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_IN_A_LOG", 0)
    assert profile(RELEASED / "table")["features"]
    assert re.search(
        r"Reading shards: 0%\n.*Describing features: \d+%", capsys.readouterr().err, re.S
    )
