"""Runs contenders in turn, checks that they agree, and keeps their medians.

A suite is a module with `run(bench: Bench) -> None`, listed in `benchmarks/__main__.py`.
"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from beam_jobs.runners.limits import default_workers

ROOT = Path(__file__).parent.parent

CORES = default_workers()

_CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
#: Of the environment that rival_loaders.py describes.
RIVALS_PYTHON = Path(os.environ.get("EVENSHARD_TOOLS", _CACHE / "evenshard")) / "rivals/bin/python"

_OFFLINE = ("unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")


@dataclass(frozen=True)
class Trial:
    """One run of one contender, or the medians of several."""

    seconds: float
    examples: int
    digest: Hashable = None  # of the examples that it wrote or read; None where it kept none
    peak: int | None = None  # bytes, for a process of its own with all that it starts
    cpu: float | None = None  # seconds, of the same processes

    @property
    def rate(self) -> float:
        return self.examples / self.seconds


@dataclass(frozen=True)
class Figure:
    """One line of the final table."""

    work: str
    against: str
    value: float
    target: float | None = None
    at_most: bool = False

    @property
    def is_met(self) -> bool:
        if self.target is None:
            return True
        return self.value <= self.target if self.at_most else self.value >= self.target


@dataclass(frozen=True)
class Process:
    """A finished process, with all that it started. `measure.py` says how each figure is found."""

    seconds: float
    peak: int
    output: str
    cpu: float


@dataclass
class Bench:
    folder: Path  # for data and outputs
    repeats: int = 3
    scale: float = 1.0
    trials: dict[tuple[str, str], Trial] = field(default_factory=dict)  # by work and contender
    figures: list[Figure] = field(default_factory=list)

    def size(self, usual: int) -> int:
        return max(round(usual * self.scale), 1)

    def data(self, name: str, make: Callable[[Path], object]) -> Path:
        """A file or folder that `make` writes once. Put its size in its name.

        It is read once, or only the first contender would find it outside the page cache.
        """
        path = self.folder / name
        if not (made := self.folder / f"{name}.made").exists():
            shutil.rmtree(path, ignore_errors=True)
            make(path)
            made.touch()
        for each in filter(Path.is_file, (path, *path.rglob("*"))):
            with each.open("rb", buffering=0) as file:
                while file.read(1 << 20):
                    pass
        return path

    def output(self) -> Path:
        """An empty folder, in place of the last one."""
        shutil.rmtree(path := self.folder / "output", ignore_errors=True)
        path.mkdir()
        return path

    def race(self, work: str, contenders: Mapping[str, Callable[[], Trial]]) -> dict[str, Trial]:
        """Each contender's median time and highest peak. Turns alternate, so noise hits all alike.

        Contenders with equally many examples must have the same digest.
        """
        runs: dict[str, list[Trial]] = {name: [] for name in contenders}
        digests: dict[int, tuple[str, Hashable]] = {}
        for _ in range(self.repeats):
            for name, contender in contenders.items():
                runs[name].append(trial := contender())
                print(f"{work}, {name}: {trial.seconds:.2f} s", file=sys.stderr)
                if trial.digest is not None:
                    first, digest = digests.setdefault(trial.examples, (name, trial.digest))
                    if digest != trial.digest:
                        raise RuntimeError(f"{work}: {name} and {first} have different examples.")
        for name, trials in runs.items():
            peaks = [trial.peak for trial in trials if trial.peak]
            seconds, last = median(trial.seconds for trial in trials), trials[-1]
            cpus = [trial.cpu for trial in trials if trial.cpu]
            self.trials[work, name] = Trial(
                seconds,
                last.examples,
                last.digest,
                max(peaks, default=None),
                median(cpus) if cpus else None,
            )
        return {name: self.trials[work, name] for name in contenders}

    def report(
        self,
        work: str,
        against: str,
        value: float,
        target: float | None = None,
        *,
        at_most: bool = False,
    ) -> None:
        self.figures.append(Figure(work, against, value, target, at_most))


def python(
    *arguments: object, offline: bool = False, memory_cap: int = 0, executable: str = sys.executable
) -> Process:
    """Runs Python as a whole process, from the project's root; if `offline`, on loopback alone.

    It fails if all its processes together are seen to hold more than `memory_cap` bytes.
    """
    command = [*(_OFFLINE if offline else ()), executable, *map(str, arguments)]
    environment = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "2"}
    measured = [
        sys.executable,
        "-IS",
        str(ROOT / "benchmarks/measure.py"),
        str(memory_cap),
        *command,
    ]
    done = subprocess.run(measured, capture_output=True, text=True, cwd=ROOT, env=environment)
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr[-4000:]}")
    output, _, figures = done.stdout.rstrip().rpartition("\n")
    seconds, peak, cpu = json.loads(figures)
    return Process(seconds, peak, output.strip(), cpu)
