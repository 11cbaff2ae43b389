"""Heavy imports happen only where they are needed. import-linter holds the layers."""

import ast
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.building import labelled
from tests.tokenizer_files import word_piece

ROOT = Path(__file__).parent.parent
PACKAGES = ("beam_jobs", "readers", "tfrecord_io")


def modules_after(code):
    # Collecting garbage, during the imports and at exit, would take seconds.
    script = f"""
import gc, sys
gc.disable()
{code}
print(*{{name.split(".")[0] for name in sys.modules}})
gc.freeze()
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    return set(output.splitlines()[-1].split())


def test_a_build_needs_no_tensorflow_and_no_network(shop):
    flags = {"input": shop.file(labelled({"a": 9})), "output": f"{shop.folder}/out"}
    flags["tokenize"] = f"y={shop.file(word_piece(), 'tokenizer.json')}"
    code = f"""
import sys
def refuse(event, given):
    assert event not in ("socket.bind", "socket.connect"), event
    assert event != "subprocess.Popen" or "processes.serve" in given[1][3], given
import beam_jobs, apache_beam, tests.patching
tests.patching.in_workers(lambda: sys.addaudithook(refuse))
sys.addaudithook(refuse)
beam_jobs.build_dataset(**{flags!r})
"""
    assert not modules_after(code) & {"tensorflow", "tensorflow_transform", "keras"}


def test_loading_needs_only_tensorflow_and_numpy(shop):
    folder = str(shop.build(labelled({"a": 9}), label="y").folder)
    code = f"""
import sys
lacking = "apache_beam pyarrow google_crc32c isal matplotlib numba pandas tensorflow_transform"
for name in lacking.split():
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


def test_no_folder_has_more_than_14_modules_and_no_class_name_two_meanings():
    paths = [path for name in PACKAGES for path in (ROOT / name).rglob("*.py")]
    assert max(Counter(path.parent for path in paths).values()) <= 14
    nodes = (node for path in paths for node in ast.parse(path.read_text()).body)
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


@pytest.mark.slow
def test_a_local_command_imports_no_optional_client_and_prints_nothing_about_that(shop):
    flags = ["--input", shop.file(labelled({"a": 9})), "--output", f"{shop.folder}/out", "--quiet"]
    command = [sys.executable, "-X", "importtime", "-m", "beam_jobs.build", *flags]
    printed = subprocess.run(command, cwd=ROOT, text=True, capture_output=True, check=True).stderr
    assert all(line.startswith("import time:") for line in printed.splitlines())
    loaded = {line.rpartition("|")[2].strip() for line in printed.splitlines()}
    assert "apache_beam.pipeline" in loaded
    assert not loaded & {"numba.core", "pandas.core", "botocore", "google.cloud.storage"}
