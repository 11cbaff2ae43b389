"""--folds: several ordinary datasets from one read."""

import shutil
import signal
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

import tfrecord_io
from beam_jobs import BuildError, UsageError, build_dataset
from tests import kinds, sabotage
from tests.building import Built, labelled, sampled
from tests.kinds import KINDS
from tests.manual import ROOT
from tfrecord_io.__main__ import main


@pytest.fixture
def folds(shop, monkeypatch):
    """As `shop.build`, which then gives a list."""

    def each_fold(folder):
        return [Built(path) for path in sorted(folder.glob("fold-*"))]

    monkeypatch.setattr("tests.building.Built", each_fold)
    return shop.build


@pytest.mark.parametrize(
    "name", sampled([name for name in KINDS if name != "forecast"], "pretrained")
)
def test_each_example_validates_in_one_fold_and_trains_in_the_others(shop, folds, name):
    built = KINDS[name].build(shop, range(30), folds=3)
    assert sorted(n for fold in built for n in set(fold.column("id", "validation"))) == [*range(30)]
    for fold in built:
        train, validation = (set(fold.column("id", split)) for split in fold.splits)
        assert train == set(range(30)) - validation
    for path in [path for path in built[0].folder.parent.iterdir() if path != built[1].folder]:
        assert path.name.startswith("fold-")
        shutil.rmtree(path)
    assert main(["verify", str(built[1].folder)]) == 0


def test_a_loader_that_is_given_the_parent_folder_names_a_fold(folds):
    first, _ = folds(labelled({"a": 4, "b": 4}), label="y", folds=2)
    with pytest.raises(tfrecord_io.DatasetError, match="holds folds") as raised:
        tfrecord_io.info(first.folder.parent)
    assert tfrecord_io.info(str(raised.value).split()[-1].rstrip(".")).classes == ["a", "b"]


def test_they_are_stratified_balanced_apart_and_share_the_test_split(folds):
    rows = labelled({"a": 103, "b": 26, "c": 7})
    built = folds(rows, label="y", folds=4, splits="train=0.8,test=0.2", balance="oversample")
    assert len({tuple(sorted(fold.column("id", "test"))) for fold in built}) == 1
    for fold in built:
        for y, total in {"a": 103, "b": 26, "c": 7}.items():
            assert abs(fold.counts("validation")[y] - total / 5) < 1
        assert len(set(fold.counts("train").values())) == 1
        assert sum(len(set(fold.column("id", split))) for split in fold.splits) == 136


def test_groups_stay_whole_and_named_files_stay_apart(shop, folds):
    test = {"test": shop.file(kinds.table([500, 501]))}
    flags = {"group_by": "count", "separate_groups": True, "split_input": test}
    built = folds(kinds.table(range(140)), label="y", folds=3, **flags)
    groups = Counter(n for fold in built for n in set(fold.column("count", "validation")))
    assert groups == dict.fromkeys(range(7), 1)
    for fold in built:
        assert set(fold.column("count", "train")).isdisjoint(fold.column("count", "validation"))
        assert sorted(fold.column("id", "test")) == [500, 501]


@pytest.mark.parametrize(
    "how", sampled(["--normalize=x", "--preprocessing-fn=tests.kinds:scaled"], "--normalize=x")
)
def test_each_is_fitted_on_its_own_training_split(shop, how):
    path = shop.file([("id", "x"), *((n, n * n / 2) for n in range(12))])
    flags = ["--input", path, "--output", shop.folder / "out", "--folds=3", how]
    command = [sys.executable, "-m", "beam_jobs.build", *flags]  # which has no TensorFlow yet
    assert "first of 3 folds" in subprocess.check_output(command, text=True, cwd=ROOT)
    for number in range(3):
        fold = Built(shop.folder / f"out/fold-{number}")
        own, raw = (np.square(fold.column("id", split)) / 2 for split in ("train", None))
        centre, scale = (own.mean(), own.std()) if "norm" in how else (own.min(), np.ptp(own))
        assert fold.column("x") == pytest.approx((raw - centre) / scale, abs=1e-6)
        served = tfrecord_io.load_transform(fold.folder)({"x": raw})["x"].numpy()
        assert served.tolist() == fold.column("x")


def test_the_bytes_do_not_depend_on_the_chunks(folds):
    one, other = (
        folds(kinds.table(range(200)), label="y", folds=2, num_shards=2, chunk_size=size)
        for size in (500, None)
    )
    assert [fold.content() for fold in one] == [fold.content() for fold in other]


def test_what_is_refused(shop, folds):
    out, rows = shop.folder / "out", labelled({"a": 4})
    with pytest.raises(BuildError, match="fewer examples or groups than --folds 5"):
        folds(rows, folds=5, output=out)
    assert not out.exists()
    plan = build_dataset(input=shop.file(rows), folds=2, plan_only=True, quiet=True)
    assert plan.splits["validation"].examples == 2
    folds(rows, folds=3, output=out)
    for options, message in [
        ({"folds": 3}, "fold-0 already holds a dataset"),
        ({"folds": 1}, "from 2 to"),
        ({"folds": 2, "split_by_time": "id"}, "--split-by-time"),
        ({"append": True}, "It holds folds"),
        ({"append": True, "output": out / "fold-0"}, "built with --folds"),
    ]:
        with pytest.raises(UsageError, match=message):
            folds(rows, **{"output": out} | options)
    assert len(folds(rows, folds=4, output=out, overwrite=True)) == 4
    assert len(list(out.rglob("shards-*"))) == 4


def test_none_is_published_until_all_are_written(shop, folds):
    path, out = shop.file(labelled({"a": 40})), shop.folder / "out"
    flags = ["--input", path, "--output", out, "--folds=3"]
    assert sabotage.Build(shop.folder, flags, "publish", sabotage.kill).end()[0] == -signal.SIGKILL
    assert len(list(out.rglob(".manifest"))) == 3 and not list(out.rglob("manifest.json"))
    folds(input=path, folds=3, output=out)
    assert len(list(out.rglob("shards-*"))) == 3
