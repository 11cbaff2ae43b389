"""Kernels on any processor, in any install, and from a cache that is stale or damaged."""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
import tensorflow as tf

import tfrecord_io
from tests.building import Built

ROOT = Path(tfrecord_io.__file__).parents[1]
PROGRAM = """
import json, sys
import beam_jobs, tfrecord_io
from tfrecord_io.codec import crc32c

options, output = json.loads(sys.argv[1]), sys.argv[2]
beam_jobs.build_dataset(**options, output=output, direct_num_workers=1, quiet=True)
print(sum(int(x["ids"].sum()) for x, _ in tfrecord_io.batches(output, "train", batch_size=8)))
print(crc32c.extend(0, b"123456789"), crc32c.__file__)
assembly = "".join(crc32c._extend.compiled.inspect_asm().values())
print(sum(line.split()[0].startswith("crc32") for line in assembly.splitlines() if line.strip()))
"""
MODULE = """
from tfrecord_io.codec.jit import inline, kernel

@inline
def step(value: int) -> int:
    return value + {}

@kernel
def run(value: int) -> int:
    return step(value)
"""


def read_only_install(folder):
    """Permissions don't bind root, so a file stands wherever a cache's folder could be made."""
    for package in ("beam_jobs", "readers", "tfrecord_io"):
        shutil.copytree(ROOT / package, folder / package, ignore=lambda *_: ["__pycache__"])
    for module in list(folder.rglob("__init__.py")):
        module.with_name("__pycache__").touch()
    (home := folder / "home").touch()
    return {name: str(home / "folder") for name in ("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR")}


@pytest.mark.slow
def test_a_generic_processor_and_a_read_only_install_give_the_same_bytes(tmp_path, shop):
    rng, source = np.random.default_rng(0), str(tmp_path / "in.tfrecord")
    with tf.io.TFRecordWriter(source) as writer:
        for row in range(60):
            example = tf.train.Example()
            ids = " ".join(map(str, rng.integers(0, 10**6, 9000 if row == 7 else row + 1)))
            example.features.feature["ids"].bytes_list.value.append(ids.encode())
            example.features.feature["x"].float_list.value.append(row / 7)
            example.features.feature["y"].int64_list.value.append(row % 2)
            writer.write(example.SerializeToString())
    install = tmp_path / "install"
    variables = read_only_install(install) | {"NUMBA_CPU_NAME": "generic", "PYTHONPATH": ""}
    before = set(install.rglob("*"))

    options = {"input": source, "label": "y", "type": {"ids": "list:int64"}}
    command = [sys.executable, "-c", PROGRAM, json.dumps(options), tmp_path / "generic"]
    printed = subprocess.check_output(command, cwd=install, env=os.environ | variables, text=True)
    total, crc, module, crc_instructions = printed.split()

    here = shop.build(**options)
    assert Built(tmp_path / "generic").content() == here.content()
    assert int(total) == sum(map(sum, here.column("ids", "train")))
    assert (int(crc), crc_instructions) == (0xE3069283, "0")  # the standard's check value
    assert Path(module).is_relative_to(install)
    assert set(install.rglob("*")) == before


def test_the_cache_is_used_unless_it_is_damaged_or_a_called_function_has_changed(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("numba.config.CACHE_DIR", "")

    def run(step):
        """The kernel's result, and whether it was compiled for that."""
        (tmp_path / "loops.py").write_text(MODULE.format(step))
        spec = spec_from_file_location("loops", tmp_path / "loops.py")
        monkeypatch.setitem(sys.modules, "loops", module := module_from_spec(spec))
        exec(spec.loader.source_to_code(MODULE.format(step), spec.origin), vars(module))
        return module.run(10), not module.run.compiled.stats.cache_hits

    assert [run(1), run(1), run(2), run(1)] == [(11, True), (11, False), (12, True), (11, False)]
    for path in tmp_path.rglob("*.nbc"):
        path.write_bytes(path.read_bytes()[:-1])
    assert [run(1), run(1)] == [(11, True), (11, False)]


def test_cached_code_is_not_used_once_a_called_function_has_moved(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    (source := tmp_path / "loops.py").write_text(MODULE.format(1))

    def was_compiled(home):
        monkeypatch.setitem(sys.modules, home, ModuleType(home))
        monkeypatch.setitem(sys.modules, "loops", module := ModuleType("loops"))
        exec(compile(source.read_text(), source, "exec"), vars(module))
        module.step.function.__module__ = home
        assert module.run(10) == 11
        return not module.run.compiled.stats.cache_hits

    assert [was_compiled(home) for home in ("old", "old", "new")] == [True, False, True]
