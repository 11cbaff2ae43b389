"""A dataset that the project's environment builds, and that a light host only reads."""

import json
import os
import random
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

os.environ["JAX_NUM_CPU_DEVICES"] = "2"


def pytest_terminal_summary(terminalreporter):
    assert "skipped" not in terminalreporter.stats, "A host must have all that its tests need."


@pytest.fixture(scope="session")
def rows():
    """203 examples by id. Those of class 0 have tokens below 10, and the others from 10 to 19."""
    rng = random.Random(0)
    labels = [int(number % 3 == 0) for number in range(203)]
    tokens = [[rng.randint(1, 9) + 10 * y for _ in range(rng.randint(1, 8))] for y in labels]
    return [{"id": n, "tokens": tokens[n], "y": y} for n, y in enumerate(labels)]


@pytest.fixture(scope="session")
def folder(rows, tmp_path_factory):
    raw = tmp_path_factory.mktemp("data") / "rows.jsonl"
    raw.write_text("".join(json.dumps(row) + "\n" for row in rows))
    flags = ["--label=y", "--splits=train=1", "--num-shards=3", "--quiet"]
    build = [ROOT / ".venv/bin/python", "-m", "beam_jobs.build", *flags]
    subprocess.run([*build, "--input", raw, "--output", raw.parent / "out"], check=True, cwd=ROOT)
    return str(raw.parent / "out")


@pytest.fixture(scope="session")
def released():
    """Datasets in the first format, with no index."""
    return ROOT / "tests/format_1"
