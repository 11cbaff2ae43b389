"""`pack` and `max_tokens`: their padding and rate against Grain's first-fit, and planning time.

The pairs are the English and German words of NTREX-128 (Federmann, Kocmi and Xin, 2022), where
EVENSHARD_TEST_DATA has a folder ntrex; otherwise they are random. Grain runs in the environment
that rival_loaders.py describes.
"""

import json
import os
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import tfrecord_io
from benchmarks import data
from benchmarks.harness import CORES, RIVALS_PYTHON, Bench, Trial, python
from tfrecord_io.indexed.order.planned import PlannedSteps
from tfrecord_io.indexed.order.sampler import Strata
from tfrecord_io.indexed.progress import Place
from tfrecord_io.loading.options import group_arguments
from tfrecord_io.loading.selection import Selection

_SIDES = ("source", "target")
_NTREX = ("newstest2019-src.eng.txt", "newstest2019-ref.deu.txt")
_LENGTH, _MAX_TOKENS = 128, 4096
_COPIES = 50  # of the pairs, or an epoch would be too short to time
_PLANNED = 10_000_000
#: Rows that Grain keeps open. Few are quicker, and many leave less padding.
_BINS = (32, 128, 1024)


def run(bench: Bench) -> None:
    few, many = _pairs(bench, 1), _pairs(bench, bench.size(_COPIES))
    if not RIVALS_PYTHON.exists():
        print("Grain is not installed, and was not run. See rival_loaders.py.", file=sys.stderr)
    for text in dict.fromkeys([few, many]):
        _padding(bench, text)
    if RIVALS_PYTHON.exists():
        _rate(bench, many)
    _planning(bench)


def _padding(bench: Bench, text: Path) -> None:
    folder, work = _built(bench, text), f"Padding, {text.name}"
    rows, steps, real = _steps(folder, _SIDES, pack=_LENGTH)
    ours, bound = 100 * (1 - real / steps), None
    if RIVALS_PYTHON.exists():
        _, theirs, *_ = _grain(text, _BINS[-1], 0)
        bound = 100 * (1 - real / (steps // rows * theirs))
        bench.report(work, f"% with Grain's first-fit, {_BINS[-1]} bins", bound)
    bench.report(work, f"% with pack={_LENGTH}", ours, bound, at_most=True)
    for sides, plan, target in (
        (_SIDES[:1], {"pack": _LENGTH}, 2),
        (_SIDES, {"max_tokens": _MAX_TOKENS}, 10),
        (_SIDES, {"batch_size": 128}, None),
    ):
        rows, steps, real = _steps(folder, sides, **plan)
        how = "% with {}={}, ".format(*next(iter(plan.items()))) + " and ".join(sides)
        bench.report(work, how, 100 * (1 - real / steps), target, at_most=True)


def _rate(bench: Bench, text: Path) -> None:
    folder, work = _built(bench, text), f"An epoch of packed pairs, {text.name}"
    examples = tfrecord_io.info(folder).manifest.splits["train"].examples

    def ours() -> Trial:
        """From the shards, with opening and planning."""
        start, cpu = time.perf_counter(), time.process_time()
        batches = tfrecord_io.batches(folder, pack=_LENGTH, supervised=False)
        total = sum(int(batch[side].sum()) for batch in batches for side in _SIDES)
        return Trial(time.perf_counter() - start, examples, total, cpu=time.process_time() - cpu)

    def theirs(bins: int, workers: int) -> Trial:
        seconds, _, total, cpu = _grain(text, bins, workers)
        return Trial(seconds, examples, total, cpu=None if workers else cpu)

    rivals = {
        f"Grain from memory, {bins} bins, {workers} workers": partial(theirs, bins, workers)
        for bins in _BINS[:-1]
        for workers in (0, CORES)
    }
    trials = bench.race(work, {"pack": ours} | rivals)
    best = max(rivals, key=lambda name: trials[name].rate)
    against = f"{best}, the best of {len(rivals)}"
    bench.report(work, against, trials["pack"].rate / trials[best].rate, 20)
    least = min(cpu for name in rivals if (cpu := trials[name].cpu))
    bench.report(work, "Grain with no workers, by CPU seconds", least / trials["pack"].cpu)


def _planning(bench: Bench) -> None:
    """From the lengths, as an index has them, to the examples of the first step."""
    count, rng = bench.size(_PLANNED), np.random.default_rng(0)
    manifest = tfrecord_io.info(_built(bench, _pairs(bench, 1))).manifest
    for median, longest in ((20, 128), (300, 2048)):
        drawn = rng.lognormal(np.log(median), 0.7, (2, count)).clip(1, longest).astype(np.uint16)
        for option, value in (("pack", longest), ("max_tokens", 32 * longest)):
            contents, order = group_arguments({option: value, "shuffle": True})
            given = dict(zip(_SIDES, drawn, strict=True)), Strata.single(count)
            start = time.perf_counter()
            selection = Selection(manifest, contents, order)
            PlannedSteps(*given, selection, order).take(Place(0), 0, 1, 0)
            work, seconds = f"Planning {count:,} pairs", time.perf_counter() - start
            against = f"seconds with {option}={value}, median length {median}"
            bench.report(work, against, seconds, 5, at_most=True)


def _steps(folder: Path, sides: tuple[str, ...], **arguments: Any) -> tuple[int, int, int]:
    """An epoch's rows, its steps, and those of them that are not padding."""
    rows = steps = real = 0
    for batch in tfrecord_io.batches(folder, features=sides, supervised=False, **arguments):
        rows += len(batch["source"])
        steps += sum(batch[side].size for side in sides)
        real += sum(np.count_nonzero(batch[side]) for side in sides)
    return rows, steps, real


def _grain(text: Path, bins: int, workers: int) -> tuple[float, int, int, float]:
    script = ("-m", "benchmarks.baselines.first_fit", text, _LENGTH, bins, workers)
    output = python(*script, offline=True, executable=str(RIVALS_PYTHON)).output
    return tuple(json.loads(output.splitlines()[-1]))


def _pairs(bench: Bench, copies: int) -> Path:
    """A folder with source.txt and target.txt: lines of token ids from 1."""
    ntrex = Path(os.environ.get("EVENSHARD_TEST_DATA", bench.folder)) / "ntrex"
    if not ntrex.exists():
        return data.pairs(bench, 2000 * copies)

    def make(path: Path) -> None:
        path.mkdir()
        ids: dict[bytes, int] = {}
        for side, name in zip(_SIDES, _NTREX, strict=True):
            sentences = [line.split() for line in (ntrex / name).read_bytes().splitlines()]
            numbered = [[ids.setdefault(word, len(ids) + 1) for word in s] for s in sentences]
            lines = "".join(" ".join(map(str, sentence)) + "\n" for sentence in numbered)
            (path / f"{side}.txt").write_text(lines * copies)

    return bench.data(f"ntrex-x{copies}", make)


def _built(bench: Bench, text: Path) -> Path:
    flags = (
        *("--input", text / "source.txt", "--target-input", text / "target.txt"),
        *("--type", "source=list:int64", "--type", "target=list:int64", "--splits", "train=1"),
    )
    return bench.data(
        f"built-{text.name}", lambda path: python("-m", "beam_jobs.build", *flags, "--output", path)
    )
