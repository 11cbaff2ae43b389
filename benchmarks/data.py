"""Seeded inputs for the benchmarks."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from benchmarks.baselines.columns import CLASSES, DECIMALS, INTEGERS, LABEL, TEXTS
from benchmarks.harness import Bench

TABLE_ROWS = 10_000_000
SAMPLES = 100_000
PAIRS = 4_000_000

_BLOCK = 100_000  # rows made at a time, so a shorter table is the start of a longer one
_PLAIN = csv.WriteOptions(include_header=False, quoting_style="none")
_WORDS = pa.array(["red", "green", "blue", "amber", "violet", "teal", "grey", "black"])


def table(bench: Bench, rows: int, suffix: str = ".csv", seed: int = 0) -> Path:
    """12 decimal, 4 integer and 3 short text columns, and a 70/20/9/1 label."""

    def make(path: Path) -> None:
        with pa.output_stream(path) as file:
            file.write(",".join([*DECIMALS, *INTEGERS, *TEXTS, LABEL]).encode() + b"\n")
            for start in range(0, rows, _BLOCK):
                block = _rows(np.random.default_rng(start + seed))
                csv.write_csv(block[: rows - start], file, _PLAIN)

    return bench.data(f"table-{rows}-{seed}{suffix}" if seed else f"table-{rows}{suffix}", make)


def samples(bench: Bench, files: int) -> Path:
    """A file of 20 to 200 rows x 6 columns for each sample, in a folder for each of 4 labels."""

    def make(path: Path) -> None:
        rng = np.random.default_rng(0)
        for index in range(files):
            steps = rng.normal(size=(6, rng.integers(20, 201))).round(5)
            (folder := path / CLASSES[index % len(CLASSES)]).mkdir(parents=True, exist_ok=True)
            csv.write_csv(pa.table(list(steps), list("abcdef")), folder / f"{index}.csv", _PLAIN)

    return bench.data(f"samples-{files}", make)


def pairs(bench: Bench, count: int) -> Path:
    """A folder with source.txt and target.txt: lines of 5 to 60 token ids below 32,000."""

    def make(path: Path) -> None:
        path.mkdir()
        rng = np.random.default_rng(0)
        for side in ("source", "target"):
            with open(path / f"{side}.txt", "wb") as file:
                for start in range(0, count, _BLOCK):
                    ends = np.append(0, rng.integers(5, 61, min(_BLOCK, count - start)).cumsum())
                    tokens = pa.array(rng.integers(1, 32_000, ends[-1])).cast(pa.string())
                    lines = pc.binary_join(pa.ListArray.from_arrays(ends, tokens), " ")
                    csv.write_csv(pa.table([lines], [side]), file, _PLAIN)

    return bench.data(f"pairs-{count}", make)


def _rows(rng: np.random.Generator) -> pa.Table:
    columns = {name: rng.normal(0, 10, _BLOCK).round(5) for name in DECIMALS}
    columns |= {name: rng.integers(0, 10 ** (2 + n), _BLOCK) for n, name in enumerate(INTEGERS)}
    columns |= {name: _WORDS.take(rng.integers(0, len(_WORDS), _BLOCK)) for name in TEXTS}
    labels = rng.choice(len(CLASSES), _BLOCK, p=[0.70, 0.20, 0.09, 0.01])
    return pa.table(columns | {LABEL: pa.array(CLASSES).take(labels)})
