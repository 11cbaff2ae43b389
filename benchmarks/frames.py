"""The table's first 2M rows as a frame, and through a --map that changes nothing: against its CSV.

Each contender is one call of `build_dataset`, in a process that has its libraries and frame loaded.
"""

import sys
import time
from typing import Any

from beam_jobs import build_dataset
from beam_jobs.runners.template import KEEPER
from benchmarks import data
from benchmarks.harness import Bench, Trial, python

_FRAMES = ("pandas", "Polars")


def run(bench: Bench) -> None:
    from benchmarks.digest import TABLE, digest  # with TensorFlow, which a contender must not load

    table = data.table(bench, rows := bench.size(data.TABLE_ROWS // 5))

    def build(contender: str) -> Trial:
        output = bench.output()
        process = python("-m", __name__, contender, table, output)
        return Trial(float(process.output), *digest(output, TABLE), process.peak)

    work, names = f"{rows:,} rows from Python, imports excluded", ("CSV", "--map", *_FRAMES)
    trials = bench.race(work, {name: lambda name=name: build(name) for name in names})
    for name in _FRAMES:
        ratio = trials[name].seconds / trials["CSV"].seconds
        bench.report(work, f"time of the CSV, for a {name} frame", ratio, 1, at_most=True)
    ratio = trials["--map"].seconds / trials["CSV"].seconds
    bench.report(work, "time without it, for an identity --map", ratio, 1.1, at_most=True)


def _options(contender: str, path: str) -> dict[str, Any]:
    if contender == "pandas":
        import pandas

        return {"input": pandas.read_csv(path, engine="pyarrow")}
    if contender == "Polars":
        import polars

        return {"input": polars.read_csv(path)}
    return {"input": path, "map": (lambda rows: rows) if contender == "--map" else None}


def _seconds(contender: str, path: str, output: str) -> float:
    template = KEEPER.borrow()
    import beam_jobs.launch
    import beam_jobs.stages.graph  # noqa: F401

    options = _options(contender, path)
    template.call(int)  # it answers once its imports are done
    start = time.perf_counter()
    build_dataset(**options, label="label", output=output, quiet=True)
    seconds = time.perf_counter() - start
    KEEPER.give_back()
    return seconds


if __name__ == "__main__":
    print(_seconds(*sys.argv[1:]))
