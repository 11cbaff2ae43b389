"""The process that saves the transform, as a build from the command line uses it."""

import os
import subprocess
import sys
from functools import partial

import pytest

import tfrecord_io
from beam_jobs import BuildError
from beam_jobs.transform import exporter
from tests.building import Built
from tests.manual import ROOT

BUILD = """
import os, sys
from beam_jobs.build import main
os.chdir("/")  # as in a notebook, after the package was found in the current folder
assert main(sys.argv[1:]) == 0 and "tensorflow" not in sys.modules
"""


@pytest.mark.slow
def test_a_quiet_build_says_nothing_and_leaves_tensorflow_to_another_process(shop):
    output, path = shop.folder / "out", shop.file("x,town\n1.5,Oslo\n3.5,Lima\n")
    flags = ["--input", path, "--output", output, "--splits=train=1", "--quiet"]
    command = [sys.executable, "-c", BUILD, *flags, "--normalize=x", "--vocabulary=town"]
    plain = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    plain.pop("PYTHONPATH", None)
    done = subprocess.run(command, capture_output=True, text=True, env=plain, cwd=ROOT)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert sorted(Built(output).column("x")) == [-1, 1]
    served = tfrecord_io.load_transform(output)({"x": [4.5], "town": ["Oslo"]})
    assert (served["x"].numpy().tolist(), served["town"].numpy().tolist()) == ([2], [5])


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("os.kill(os.getpid(), 9)", "-9.*run out of memory"),
        ("1 / 0", "1.*ZeroDivisionError"),
        ("import sys; sys.modules['tensorflow'] = None", "1.*ModuleNotFoundError"),
    ],
)
def test_a_process_that_ends_early_is_one_message(ending, message, monkeypatch):
    program = f"import os; os.write(2, b'no GPU\\n'); {ending}"
    monkeypatch.setattr(exporter, "_import_tensorflow", partial(exec, program))
    monkeypatch.delitem(sys.modules, "tensorflow")
    with exporter.started("build"), pytest.raises(BuildError, match=f"status {message}"):
        exporter.export("build", None, {})
