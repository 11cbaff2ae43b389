"""Imports run one way, and the heavy ones happen only where they are needed."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

from tests.building import labelled

ROOT = Path(__file__).parent.parent


def modules_after(code):
    script = f"{code}\nimport sys\nprint(*{{name.split('.')[0] for name in sys.modules}})"
    output = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    return set(output.splitlines()[-1].split())


@pytest.mark.parametrize(
    ("package", "forbidden"),
    [
        ("readers", {"beam_jobs", "apache_beam"}),
        ("tfrecord_io", {"beam_jobs", "apache_beam", "readers", "tensorflow_transform"}),
    ],
)
def test_imports_run_one_way(package, forbidden):
    trees = [ast.parse(path.read_text()) for path in (ROOT / package).rglob("*.py")]
    nodes = [node for tree in trees for node in ast.walk(tree)]
    names = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    names += [each.name for node in nodes if isinstance(node, ast.Import) for each in node.names]
    imported = {name.split(".")[0] for name in names}
    assert "numpy" in imported and not imported & forbidden


def test_a_build_needs_no_tensorflow_and_no_network(shop):
    code = f"""
import sys
def refuse(event, _):
    assert event not in ("socket.bind", "socket.connect", "subprocess.Popen"), event
import beam_jobs, apache_beam
sys.addaudithook(refuse)
beam_jobs.build_dataset(input={shop.file(labelled({"a": 9}))!r}, output={f"{shop.folder}/out"!r})
"""
    assert not modules_after(code) & {"tensorflow", "tensorflow_transform", "keras"}


def test_loading_needs_only_tensorflow_and_numpy(shop):
    folder = str(shop.build(labelled({"a": 9}), label="y").folder)
    code = f"""
import sys
for name in "apache_beam pyarrow google_crc32c isal matplotlib pandas tensorflow_transform".split():
    sys.modules[name] = None
import tfrecord_io
assert "tensorflow" not in sys.modules
assert sum(len(y) for _, y in tfrecord_io.load({folder!r}, "train")) == 7
"""
    assert not modules_after(code) & {"beam_jobs", "readers"}


def test_help_is_answered_without_beam():
    code = """
import contextlib, beam_jobs.build
with contextlib.suppress(SystemExit):
    beam_jobs.build.main(["--help"])
"""
    assert not modules_after(code) & {"apache_beam", "tensorflow"}
