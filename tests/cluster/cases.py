"""Inputs that take each path through the job, and the command line that builds them."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests import manual

ROOT = Path(__file__).parents[2]
GUIDE = "docs/guides/clusters.md"


@dataclass(frozen=True)
class Case:
    pattern: str
    flags: str

    def arguments(self, inputs, output):
        return ["--input", f"{inputs}/{self.pattern}", "--output", str(output), *self.flags.split()]


_SMALL = "--num-shards 3 --chunk-size 16KB"
CASES = {
    "table": Case("table.csv", f"--label y --balance oversample {_SMALL}"),
    "per-sample": Case("samples/{label}/{id}.csv", f"--per-file --compression gzip {_SMALL}"),
    "grouped": Case("table.csv", f"--label y --sequence-id run --group-by subject {_SMALL}"),
}


def from_guide(section, replacements):
    """The arguments of that section's command, with a test's own addresses. It builds "table"."""
    manual.follow(GUIDE, section, shell=(found := []).append, eager=False)
    ((_, _, _, *arguments),) = found
    for old, new in replacements.items():
        assert any(old in each for each in arguments), old
        arguments = [each.replace(old, str(new)) for each in arguments]
    return [*arguments, *_SMALL.split()]


def write_inputs(folder):
    random = np.random.default_rng(0)
    labels = random.choice(["cat", "dog", "eel"], 600, p=[0.7, 0.2, 0.1])
    rows = (
        f"{run},{run % 40},{random.normal(5, 2):.1f},{labels[run]}\n"
        for run in random.integers(600, size=6000)
    )
    (folder / "table.csv").write_text("run,subject,x,y\n" + "".join(rows))
    for number, label in enumerate(labels[:90]):
        path = folder / "samples" / label / f"{number}.csv"
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(path, random.normal(size=(random.integers(5, 40), 3)), "%.4f", ",")


def command(*arguments):
    return [sys.executable, "-m", "beam_jobs.build", *map(str, arguments)]


def run(command, status=0, **options):
    """All that the command printed. It must end with `status`."""
    options = {"cwd": ROOT, "timeout": 600, "text": True} | options
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)
    assert done.returncode == status, done.stdout
    return done.stdout


def build(*arguments, **options):
    return run(command(*arguments), **options)


def verify(dataset, **options):
    return run([sys.executable, "-m", "tfrecord_io", "verify", str(dataset)], **options)


def shards(dataset):
    """The bytes of each shard and its split's `also_in_training`, by the shard's name."""
    splits = json.loads((dataset / "manifest.json").read_text())["splits"].values()
    counts = {
        dataset / s["path"]: each["also_in_training"] for each in splits for s in each["shards"]
    }
    return {path.name: (path.read_bytes(), count) for path, count in counts.items()}
