"""A build keeps nothing in the temporary folder, so a kill at any moment leaves nothing there."""

import os
import subprocess
import sys
import tempfile

import pytest

from beam_jobs.output.folder import BuildFolder
from beam_jobs.output.shards import ShardWriter
from tests.building import Built, labelled
from tests.manual import ROOT

PROGRAM = """
import os, runpy, signal
from beam_jobs.output.folder import BuildFolder
BuildFolder.publish = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
runpy.run_module("beam_jobs.build", run_name="__main__", alter_sys=True)
"""


@pytest.mark.on_beam
def test_a_running_job_has_nothing_there(shop, monkeypatch):
    (folder := shop.folder / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    seen, publish = [], BuildFolder.publish
    monkeypatch.setattr(
        BuildFolder, "publish", lambda *given: (seen.append(os.listdir(folder)), publish(*given))
    )
    shop.build(labelled({"a": 3}))
    assert seen == [[]]


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--normalize=x", "--preprocessing-fn=tests.kinds:scaled"])
def test_a_killed_command_leaves_none_of_tensorflows_files_there(shop, flag):
    (folder := shop.folder / "tmp").mkdir()
    rows = shop.file([("id", "x"), *((n, n / 2) for n in range(9))])
    command = [sys.executable, "-c", PROGRAM, "--input", rows, "--output", shop.folder / "o", flag]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | {"TMPDIR": str(folder)})
    assert done.returncode == -9 and not os.listdir(folder)


@pytest.mark.slow
def test_a_function_is_fitted_in_an_output_that_looks_like_a_pattern(shop):
    rows, out = shop.file([("id", "x"), (0, 1.0), (1, 3.0)]), shop.folder / "run [1]*"
    flags = ["--input", rows, "--output", out, "--splits=train=1"]
    command = [sys.executable, "-m", "beam_jobs.build", "--preprocessing-fn=tests.kinds:scaled"]
    subprocess.run([*command, *flags], cwd=ROOT, check=True)
    assert sorted(Built(out).column("x")) == [0, 1]


@pytest.mark.parametrize("flags", [{}, {"normalize": "x"}])
def test_scratch_empties_as_the_shards_are_written(shop, monkeypatch, flags):
    rows = [("unit", "x"), *((n // 500, n / 7) for n in range(2000))]
    sizes, write = [], ShardWriter.write

    def measured(*given):
        sizes.append(sum(each.stat().st_size for each in shop.folder.glob("**/.work/*")))
        return write(*given)

    monkeypatch.setattr(ShardWriter, "write", measured)
    built = shop.build_whole(rows, sequence_id="unit", window=200, stride=1, **flags)
    assert 0 < sizes[-1] < 0.3 * sum(map(os.path.getsize, built.paths()))
