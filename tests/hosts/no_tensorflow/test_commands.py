"""`inspect`, `profile`, `head` and `verify` with no TensorFlow, Beam or Arrow."""

import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest

import tfrecord_io


@pytest.fixture
def run(tmp_path):
    def command(*arguments):
        words = [sys.executable, "-m", "tfrecord_io", *arguments]
        return subprocess.run(words, capture_output=True, text=True, cwd=tmp_path)

    return command


def test_this_host_has_the_wheel_and_nothing_heavy():
    assert tfrecord_io.__file__.startswith(sys.prefix)
    assert not any(map(find_spec, ["apache_beam", "pyarrow", "tensorflow"]))


def test_inspect_and_head_show_the_dataset(run, folder):
    summary, first = run("inspect", folder), run("head", folder, "-n", "1")
    assert summary.returncode == first.returncode == 0
    assert "203" in summary.stdout and "tokens" in summary.stdout
    assert str(tfrecord_io.examples(folder)[0]["id"]) in first.stdout.split()


def test_verify_passes_a_sound_dataset_and_names_a_damaged_shard(run, folder, released, tmp_path):
    assert run("verify", folder).stdout == "OK: 203 examples in 3 shards.\n"
    assert run("verify", released / "samples").returncode == 0
    shard = next(shutil.copytree(folder, tmp_path / "copy").rglob("*.tfrecord"))
    shard.write_bytes(shard.read_bytes().replace(b"tokens", b"broken", 1))
    done = run("verify", tmp_path / "copy")
    assert done.returncode == 1 and shard.name in done.stderr


def test_a_missing_library_is_named(folder):
    with pytest.raises(ModuleNotFoundError, match="pip install tensorflow"):
        tfrecord_io.load(folder)


def test_profile_writes_its_page(run, folder, tmp_path):
    assert run("profile", folder, "--html", "report.html").returncode == 0
    assert "tokens" in (tmp_path / "report.html").read_text()
