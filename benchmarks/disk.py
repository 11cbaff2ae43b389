"""What a build writes to scratch, and the most disk space that it takes at one time. Linux only."""

import shutil
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from benchmarks import data
from benchmarks.harness import Bench, python

_STEPS, _SENSORS = 500_000, 8
_WINDOWS = ("--sequence-id=unit", "--label=state", "--window=64", "--stride=1")


def run(bench: Bench) -> None:
    table = data.table(bench, bench.size(data.TABLE_ROWS))
    written, peak, size = _build(bench, "--input", table, "--label=label")
    scratch = (written - size) / table.stat().st_size
    bench.report("Table", "bytes written to scratch, against the input", scratch, 1.1, at_most=True)
    bench.report("Table", "peak disk, against the output", peak / size)

    steps = bench.size(_STEPS)
    sensors = bench.data(f"sensors-{steps}.csv", lambda path: _write_sensors(path, steps))
    for flags in ((), ("--normalize=sequence",)):
        _, peak, size = _build(bench, "--input", sensors, *_WINDOWS, *flags)
        work = " ".join(("Windows with --stride 1", *flags))
        bench.report(work, "peak disk, against the output", peak / size, 2, at_most=True)


def _write_sensors(path: Path, steps: int) -> None:
    units, values = (
        np.arange(steps) // 1000,
        np.random.default_rng(0).normal(size=(_SENSORS, steps)),
    )
    sensors = {f"s{number}": each.round(4) for number, each in enumerate(values)}
    csv.write_csv(pa.table({"unit": units, "state": units % 3, **sensors}), path)


def _build(bench: Bench, *flags: object) -> tuple[int, int, int]:
    """Returns the bytes that the build wrote, its peak use of the disk, and the dataset's size."""
    output = bench.output()
    written, used = _bytes_written(), [shutil.disk_usage(output).used]
    with ThreadPoolExecutor(1) as thread:
        build = thread.submit(python, "-m", "beam_jobs.build", *flags, "--output", output)
        while wait([build], timeout=0.01).not_done:
            used.append(shutil.disk_usage(output).used)
    build.result()
    size = sum(each.stat().st_size for each in output.rglob("*") if each.is_file())
    return _bytes_written() - written, max(used) - used[0], size


def _bytes_written() -> int:
    """Counts all that this process, and the descendants that have ended, gave to `write`."""
    words = Path("/proc/self/io").read_text().split()
    return int(words[words.index("wchar:") + 1])
