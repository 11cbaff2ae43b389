"""Publishing, where the disk or the store fails, the power is cut, or a build stops half way."""

import errno
import fcntl
import json
import os
import shutil
import time
from contextlib import ExitStack, contextmanager
from itertools import count, cycle, repeat
from pathlib import Path
from unittest import mock

import pytest

import beam_jobs
import tfrecord_io
from beam_jobs.output import folds
from beam_jobs.output.folder import BuildFolder
from beam_jobs.output.sweeping import clear_up, sweep
from tests.building import Built, labelled, sampled
from tests.cluster.servers import serving
from tests.eager import eagerly
from tests.tfrecord_io.storage.mock_store import MockStore
from tfrecord_io import DatasetError, Manifest, storage
from tfrecord_io.dataset_files import read_manifest
from tfrecord_io.manifest import Accounting, Shard, Split
from tfrecord_io.schema import Feature
from tfrecord_io.storage.local import LocalDisk
from tfrecord_io.storage.object_store import ObjectStore

SHARD = "train-00000-of-00001.tfrecord"


def failing(code):
    def fail(*_, **__):
        raise OSError(code, os.strerror(code))

    return fail


@pytest.fixture(scope="module")
def endpoint():
    with serving(MockStore) as port, pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        patch.setenv("AWS_ACCESS_KEY_ID", "key")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
        storage.configure({"s3_region_name": "us-east-1"})  # which makes a new client
        yield
        storage.configure({"s3_region_name": None})


@pytest.fixture
def bucket(endpoint, monkeypatch):
    MockStore.reset()
    monkeypatch.setattr(time, "sleep", lambda _: None)
    monkeypatch.setattr(time, "time", lambda: 1_577_836_800)  # when the mock dates every object
    return "s3://b/out"


@pytest.fixture(params=["disk", pytest.param("store", marks=pytest.mark.slow)])
def output(request, tmp_path):
    return str(tmp_path / "out") if request.param == "disk" else request.getfixturevalue("bucket")


@contextmanager
def written(output, parts=0, overwrite=True):
    """A build of one empty shard for each fold. Yields its id, and what publishes it."""
    whole = BuildFolder.new(output, None, False, overwrite)
    datasets = list(map(whole.of_fold, range(parts))) or [whole]
    with ExitStack() as stack:
        for each in dict.fromkeys([whole, *datasets]):
            stack.enter_context(each.claimed())
        for each in datasets:
            storage.write_bytes(each.path(SHARD), b"")
            splits = {"train": Split(1, (Shard(each.relative(SHARD), 1, 0, 0),))}
            counts, options = Accounting(1, 0, 0, 0, 0, 1), {"folds": parts} if parts else {}
            each.record(Manifest({"x": Feature("int64")}, splits, "train", counts, options=options))

        def publish():
            folds.publish(whole, datasets)
            clear_up(whole, datasets)

        try:
            yield whole.build, publish
        finally:  # as the end of its process would, by its lock
            for each in (whole, *datasets):
                each.finish()


def build(output, parts=0, overwrite=True):
    with written(output, parts, overwrite) as (name, publish):
        publish()
    return name


def loaded(output):
    """The build that a loader finds in the output ("") and in each fold. Its shard is there."""
    found = {}
    for name in ("", "fold-0", "fold-1", "fold-2"):
        try:
            (path,) = read_manifest(f"{output}/{name}", client=True).paths()
        except DatasetError as error:
            assert "no dataset" in str(error) or "has TFRecords" in str(error)
            continue
        assert storage.status(os.path.join(output, name, path))
        found[name] = path.split("/")[0].removeprefix("shards-")
    return found


def whole(name, parts):
    return dict.fromkeys([f"fold-{number}" for number in range(parts)] or [""], name)


def strays(output, name):
    paths = (each.path for each in storage.walk(output))
    return [path for path in paths if name not in path and not path.endswith("manifest.json")]


class Killed(BaseException):
    pass


@contextmanager
def before_change(number, event):
    """Calls `event` before that change to a manifest.json. If it raises, so do all later ones."""
    calls, state = count(), {"came": False, "dead": False}

    def watched(function):
        def call(*arguments):
            if "manifest.json" in str(arguments) and next(calls) == number:
                state.update(came=True, dead=event is kill)
                event()
            if state["dead"]:
                raise Killed
            return function(*arguments)

        return call

    changers = [(os, "replace"), (os, "link"), (LocalDisk, "remove")]
    changers += [(ObjectStore, name) for name in ("create", "write_over", "remove")]
    with ExitStack() as stack:
        for owner, name in changers:
            stack.enter_context(mock.patch.object(owner, name, watched(getattr(owner, name))))
        try:
            yield state
        except Killed:
            assert state["dead"]


def changes(quick):
    """Pairs of numbers of folds, where 0 is a plain dataset. The default run takes one pair."""
    pairs = [(2, 2), (3, 2), (2, 3), (0, 2), (3, 0)]
    return [pytest.param(*each, marks=() if each == quick else pytest.mark.slow) for each in pairs]


def kill():
    """Stands for the end of the process, after which it changes nothing."""


@pytest.mark.parametrize(("before", "after"), changes((3, 2)))
def test_after_a_kill_at_any_point_the_folds_are_of_one_build(output, before, after):
    for number in count():
        old = build(output, before)
        assert loaded(output) == whole(old, before) and not strays(output, old)
        with written(output, after) as (new, publish), before_change(number, kill) as state:
            publish()
        sweep(BuildFolder.new(output, None, False))  # as any later build does first
        found = loaded(output)
        assert whole(old, before) == found or whole(new, after).items() <= found.items()
        assert len({name for place, name in found.items() if place}) <= 1
        stored = (e.path for e in storage.walk(output) if "/fold-" in e.path and "json" in e.path)
        assert len({old in storage.read_bytes(path).decode() for path in stored}) <= 1
        if not state["came"]:
            break
    assert number > 1 and found == whole(new, after) and not strays(output, new)


@pytest.mark.parametrize(("slow", "quick"), changes((2, 2)))
def test_a_build_that_pauses_anywhere_mixes_nothing_with_another(output, slow, quick, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", failing(errno.ENOSYS))  # or the quick one would wait
    for number in count():
        build(output, 3)
        others = []
        with (
            written(output, slow) as (name, publish),
            before_change(number, lambda found=others: found.append(build(output, quick))),
        ):
            publish()
        if not others:
            break
        found, results = loaded(output), [whole(name, slow), whole(others[0], quick)]
        assert found in results or (not (slow and quick) and found == results[0] | results[1])
        for place, held in found.items():
            assert held in storage.read_bytes(os.path.join(output, place, "manifest.json")).decode()
    assert number > 1


def test_of_two_first_builds_of_folds_the_later_fails_and_leaves_nothing(output):
    with written(output, 3, overwrite=False) as (_, publish):
        quick = build(output, 2, overwrite=False)
        with pytest.raises(beam_jobs.UsageError, match="another build published"):
            publish()
    sweep(BuildFolder.new(output, None, False))
    assert loaded(output) == whole(quick, 2) and not strays(output, quick)


def test_folds_that_were_copied_from_two_builds_are_refused(tmp_path):
    for name in "ab":
        build(str(tmp_path / name), 2)
    shutil.rmtree(tmp_path / "a/fold-1")
    shutil.copytree(tmp_path / "b/fold-1", tmp_path / "a/fold-1")
    with pytest.raises(DatasetError, match="folds of two different builds"):
        tfrecord_io.info(tmp_path / "a/fold-1")
    assert tfrecord_io.info((tmp_path / "a/fold-1").rename(tmp_path / "a/alone"))


def test_a_plain_overwrite_keeps_datasets_that_are_only_named_like_folds(tmp_path):
    own = [build(str(tmp_path / f"fold-{number}")) for number in range(2)]
    plain = build(str(tmp_path))
    assert loaded(str(tmp_path)) == {"": plain, "fold-0": own[0], "fold-1": own[1]}


@pytest.mark.slow
def test_whole_builds_replace_each_other_and_leave_no_old_folder(shop):
    out, rows = shop.folder / "out", shop.file(labelled({"a": 6}))
    for parts, names in [(3, 3), (2, 2), (None, 0), (2, 2)]:
        with eagerly():
            beam_jobs.build_dataset(input=rows, output=out, folds=parts, overwrite=True, quiet=True)
        assert len(list(out.glob("fold-*"))) == names
        assert len(list(out.iterdir())) == (names or 2)


def test_an_error_for_one_key_of_a_delete_is_tried_again(bucket, capsys):
    MockStore.delete_errors = cycle(["InternalError", "SlowDown", None])
    build(bucket)
    name = build(bucket)
    assert loaded(bucket) == {"": name} and not strays(bucket, name)
    assert not capsys.readouterr().err


@pytest.mark.parametrize("code", sampled(["InternalError", "AccessDenied"], "AccessDenied"))
def test_a_store_that_deletes_nothing_fails_no_build(shop, bucket, capsys, code):
    build(bucket)
    MockStore.delete_errors, rows = repeat(code), shop.file(labelled({"a": 3}))
    with eagerly():
        beam_jobs.build_dataset(input=rows, output=bucket, overwrite=True, quiet=True)
    assert "could not be cleaned up" in capsys.readouterr().err
    paths = read_manifest(bucket, client=True).paths()
    assert all(storage.status(f"{bucket}/{path}") for path in paths if "." in path)
    MockStore.delete_errors = iter(())
    assert not strays(bucket, build(bucket))


def test_a_disk_that_deletes_nothing_fails_no_build(shop, monkeypatch, capsys):
    out = shop.build_whole(labelled({"a": 5})).folder
    monkeypatch.setattr(LocalDisk, "remove", failing(errno.EIO))
    built = shop.build_whole(labelled({"a": 3}), output=out, overwrite=True)
    assert sorted(built.column("id")) == [0, 1, 2]
    assert "could not be cleaned up" in capsys.readouterr().err


@pytest.fixture
def events(monkeypatch):
    """Each sync, with the inode that it was for, and each replacement and removal."""
    found = []

    def watch(name, describe):
        function = getattr(os, name)
        monkeypatch.setattr(os, name, lambda *a: (found.append(describe(*a)), function(*a))[1])

    watch("fsync", lambda descriptor: ("sync", os.fstat(descriptor).st_ino))
    watch("replace", lambda _, path: ("replace", str(path)))
    watch("remove", lambda path: ("remove", str(path)))
    return found


@pytest.mark.parametrize("how", sampled(["overwrite", "append"], "overwrite"))
def test_new_files_are_synced_before_a_manifest_is_replaced(shop, events, how):
    first = shop.build_whole([("x",), (1,), (2,)])
    out, old = first.folder, first.paths()[0]
    assert ("sync", old.stat().st_ino) not in events
    events.clear()
    flags = {"normalize": "x"} if how == "overwrite" else {}
    new = shop.build([("x",), (3,), (5,)], output=out, **flags, **{how: True}).paths()
    (folder,) = {path.parent for path in new} - {old.parent}
    replaced = events.index(("replace", str(out / "manifest.json")))
    for path in (out, out / "manifest.json", folder, *folder.rglob("*")):
        is_empty_folder = path.is_dir() and not any(path.iterdir())
        assert ("sync", path.stat().st_ino) in events[:replaced] or is_empty_folder, path
    end = events.index(("remove", str(old))) if how == "overwrite" else None
    assert ("sync", out.stat().st_ino) in events[replaced:end]


def test_a_failed_sync_keeps_the_earlier_dataset(shop, monkeypatch):
    out = shop.build_whole(labelled({"a": 5})).folder
    monkeypatch.setattr(os, "fsync", failing(errno.EIO))
    with pytest.raises(beam_jobs.BuildError, match="Input/output error"):
        shop.build_whole(labelled({"a": 3}), output=out, overwrite=True)
    assert len(Built(out).rows()) == 5 and len(list(out.iterdir())) == 2


@pytest.mark.parametrize("code", sampled([errno.ENOSYS, errno.ENOLCK], errno.ENOSYS))
def test_a_disk_with_no_locks_builds_appends_and_overwrites(shop, monkeypatch, code):
    monkeypatch.setattr(fcntl, "flock", failing(code))
    monkeypatch.setattr(os, "fsync", failing(errno.EINVAL))
    out = shop.build_whole([("x",), (1,)]).folder
    assert shop.build([("x",), (2,)], output=out, append=True).column("x") == [1, 2]
    live = BuildFolder.new(str(out), None, True)
    with live.claimed():
        storage.write_bytes(live.path(SHARD), b"")
        built = shop.build_whole([("x",), (3,)], output=out, overwrite=True)
        assert json.loads(Path(live.path(".build")).read_text())["is_locked"] is False
    assert built.column("x") == [3] and not list(out.rglob(".work"))
    assert set(out.glob("shards-*")) == {built.paths()[0].parent, Path(live.path())}
