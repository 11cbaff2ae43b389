"""A forecast of many series, with a category and a known future: built, and continued by a week."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Bench, Trial, python
from tfrecord_io import info

_SHOPS, _DAYS = 1000, 1000
_FLAGS = (
    *("--sequence-id=shop", "--split-by-time=year,month,day", "--target=sold"),
    *("--window=28", "--horizon=7", "--stride=1", "--one-hot=weather", "--future=price"),
)


def _write(path: Path, shops: int, days: range) -> None:
    rng, dates = np.random.default_rng(days.start), pd.Timestamp("2020-01-01")
    dates = (dates + pd.to_timedelta(days, "D")).repeat(shops)
    rows = {"shop": np.tile(np.arange(shops), len(days))}
    rows |= {"year": dates.year, "month": dates.month, "day": dates.day}
    rows |= {name: rng.gamma(2, 9, len(dates)).round(2) for name in ("sold", "price")}
    rows["weather"] = rng.choice(["sun", "rain", "snow"], len(dates))
    pd.DataFrame(rows).to_csv(path, index=False)


def run(bench: Bench) -> None:
    shops = bench.size(_SHOPS)
    old, new = (
        bench.data(f"series-{shops}-{days.start}.csv", partial(_write, shops=shops, days=days))
        for days in (range(_DAYS), range(_DAYS, _DAYS + 7))
    )

    def timed(output: Path, *flags: object) -> Trial:
        process = python("-m", "benchmarks.timed_build", *flags, "--output", output)
        windows = info(output).manifest.accounting.read
        return Trial(float(process.output.splitlines()[-1]), windows, peak=process.peak)

    def append() -> Trial:
        timed(output := bench.output(), "--input", old, *_FLAGS)
        return timed(output, "--input", new, "--append")

    def rebuild(*more: str) -> Trial:
        return timed(bench.output(), "--input", old, "--input", new, *_FLAGS, *more)

    work = "A forecast of 1,000 series, imports excluded"
    contenders = {"--append": append, "a rebuild": rebuild}
    contenders["no check of gaps"] = partial(rebuild, "--max-gap=none")
    added, rebuilt, unchecked = bench.race(work, contenders).values()
    if added.examples != rebuilt.examples:
        raise RuntimeError(f"{work}: the append and the rebuild have different windows.")
    bench.report(work, "a week's --append, against a rebuild", added.seconds / rebuilt.seconds)
    bench.report(work, "the build, against --max-gap none", rebuilt.seconds / unchecked.seconds)
