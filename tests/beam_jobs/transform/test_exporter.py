"""The process that saves the transform, as a build from the command line uses it."""

import os
import subprocess
import sys

import tfrecord_io
from tests.building import Built

BUILD = """
import sys
from beam_jobs.build import main
assert main(sys.argv[1:]) == 0 and "tensorflow" not in sys.modules
"""


def test_a_quiet_build_says_nothing_and_leaves_tensorflow_to_another_process(shop):
    output, path = shop.folder / "out", shop.file("x,town\n1.5,Oslo\n3.5,Lima\n")
    flags = ["--input", path, "--output", output, "--splits=train=1", "--quiet"]
    command = [sys.executable, "-c", BUILD, *flags, "--normalize=x", "--vocabulary=town"]
    plain = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    done = subprocess.run(command, capture_output=True, text=True, env=plain)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert sorted(Built(output).column("x")) == [-1, 1]
    served = tfrecord_io.load_transform(output)({"x": [4.5], "town": ["Oslo"]})
    assert (served["x"].numpy().tolist(), served["town"].numpy().tolist()) == ([2], [5])
