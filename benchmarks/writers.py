"""Contenders that write TFRecords as a process of their own."""

from collections.abc import Callable, Mapping
from pathlib import Path

from benchmarks.digest import digest
from benchmarks.harness import Bench, Process, Trial, python

Contender = Callable[[], Trial]


def build(
    bench: Bench, dtypes: Mapping[str, str], *flags: object, imports: bool = True
) -> Contender:
    """evenshard with these flags, and otherwise its defaults."""
    start = ("-m", "beam_jobs.build") if imports else ("-m", "benchmarks.timed_build")

    def run() -> Trial:
        output = bench.output()
        return _trial(python(*start, *flags, "--output", output), output, dtypes, imports)

    return run


def baseline(
    bench: Bench,
    dtypes: Mapping[str, str],
    script: str,
    source: Path,
    *more: str,
    imports: bool = True,
    offline: bool = False,
) -> Contender:
    """A script of `benchmarks/baselines`. Unless `imports`, its last line gives its seconds."""

    def run() -> Trial:
        output = bench.output()
        process = python(
            "-m", f"benchmarks.baselines.{script}", source, output, *more, offline=offline
        )
        return _trial(process, output, dtypes, imports)

    return run


def _trial(process: Process, output: Path, dtypes: Mapping[str, str], imports: bool) -> Trial:
    seconds = process.seconds if imports else float(process.output.splitlines()[-1])
    return Trial(seconds, *digest(output, dtypes), process.peak)
