"""What a build may delete, and which of two builds publishes."""

import os
import shutil
from pathlib import Path

import pytest

from beam_jobs import UsageError
from beam_jobs.output.folder import BuildFolder
from beam_jobs.output.sweeping import sweep
from tfrecord_io.manifest import Manifest

RELEASED = Path(__file__).parents[2] / "format_1/samples"
(OLD,) = (path.name for path in RELEASED.glob("shards-*"))


def write(folder):
    """Writes a build's files, and returns its manifest."""
    text = (RELEASED / "manifest.json").read_text().replace(OLD, f"shards-{folder.build}")
    manifest = Manifest.from_json(text, "manifest.json")
    for path in manifest.paths():
        for suffix in ("", ".index"):
            Path(folder.output, path + suffix).touch()
    folder.record(manifest)
    return manifest


def build(output, publishes=True, overwrite=False, plan_only=False, sweeps=True):
    folder = BuildFolder.new(str(output), None, True, overwrite, plan_only)
    sweep(folder)
    with folder.claimed():
        manifest = write(folder)
        if publishes:
            folder.publish(manifest)
    if sweeps:
        sweep(folder)
    return f"shards-{folder.build}"


def folders(output):
    return {path.name for path in output.glob("shards-*") if any(path.glob("*.tfrecord*"))}


@pytest.mark.parametrize("is_released", [False, True])
def test_published_shards_go_only_when_overwrite_publishes_others(tmp_path, is_released):
    if is_released:  # with the only marks that it left
        shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
        (tmp_path / OLD / ".build").write_text('{"scratch_root": null, "is_locked": true}')
        shutil.copy(RELEASED / "manifest.json", tmp_path / OLD / ".manifest")
    first = OLD if is_released else build(tmp_path)
    (tmp_path / "manifest.json").unlink()
    build(tmp_path, publishes=False, plan_only=True, overwrite=True)
    build(tmp_path, publishes=False, overwrite=True)
    assert folders(tmp_path) == {first}
    second = build(tmp_path)
    assert folders(tmp_path) == {first, second}
    last = build(tmp_path, overwrite=True)
    assert {path.name for path in tmp_path.iterdir()} == {last, "manifest.json"}


def test_a_dead_builds_shards_are_cleared_but_not_by_a_plan(tmp_path):
    dead = build(tmp_path, publishes=False, sweeps=False)
    build(tmp_path, publishes=False, plan_only=True)
    assert folders(tmp_path) == {dead}
    build(tmp_path, publishes=False)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("has_links", [True, False])
def test_of_two_builds_at_once_the_second_to_publish_fails(tmp_path, monkeypatch, has_links):
    def refuse(*_):
        raise PermissionError

    if not has_links:
        monkeypatch.setattr(os, "link", refuse)
    slow = BuildFolder.new(str(tmp_path), None, True, overwrite=False)
    with slow.claimed():
        manifest = write(slow)
        quick = build(tmp_path)
        with pytest.raises(UsageError, match="another build published"):
            slow.publish(manifest)
    sweep(slow)
    assert folders(tmp_path) == {quick} and quick in (tmp_path / "manifest.json").read_text()
