"""`batches` on sequences, against Hugging Face datasets, Grain with ArrayRecord, and LitData.

They need PyTorch, so they have an environment of their own:

    rivals=~/.cache/evenshard/rivals
    micromamba create -y -p $rivals -c conda-forge python=3.12 pip pytorch-cpu torchvision
    $rivals/bin/pip install datasets grain litdata
"""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np

import tfrecord_io
from benchmarks import readers
from benchmarks.harness import CORES, RIVALS_PYTHON, Bench, Trial, python

_RIVALS = {
    "Hugging Face datasets": "datasets",
    "Grain + ArrayRecord": "grain",
    "LitData": "litdata",
}


def run(bench: Bench) -> None:
    if not RIVALS_PYTHON.exists():
        print(f"The rival loaders are not installed, and were not run. {__doc__}", file=sys.stderr)
        return
    folder, work = readers.sequences(bench), "Sequences, shuffled and pre-padded, in NumPy"
    arrays = bench.data(f"arrays-{folder.name}", partial(_save_arrays, folder))
    batches = tfrecord_io.batches(folder, batch_size=readers.BATCH, padding="pre", repeat=True)
    contenders = {"batches": readers.iterating(batches, 30 * len(batches))}
    for name, library in _RIVALS.items():
        stored = bench.data(f"{library}-{folder.name}", partial(_call, library, "write", arrays))
        for workers in (0, CORES):
            contenders[f"{name}, {workers} workers"] = partial(_read, library, stored, workers)
    trials = bench.race(work, contenders)
    readers.same_examples(*trials.values())
    ours = trials.pop("batches")
    best = max(trials, key=lambda name: trials[name].rate)
    bench.report(work, f"{best}, the best of {len(trials)}", ours.rate / trials[best].rate, 12)


def _save_arrays(folder: Path, path: Path) -> None:
    """The dataset in a form that every rival can be given."""
    examples = list(tfrecord_io.examples(folder))
    path.mkdir()
    np.save(path / "steps.npy", np.concatenate([each["sequence"] for each in examples]))
    np.save(path / "bounds.npy", np.cumsum([0, *(len(each["sequence"]) for each in examples)]))
    np.save(path / "labels.npy", [each["label"] for each in examples])


def _call(*arguments: object) -> str:
    script = ("-m", "benchmarks.baselines.loaders")
    return python(*script, *arguments, offline=True, executable=str(RIVALS_PYTHON)).output


def _read(library: str, stored: Path, workers: int) -> Trial:
    seconds, examples, digest = json.loads(_call(library, "read", stored, workers).splitlines()[-1])
    return Trial(seconds, examples, tuple(digest))
