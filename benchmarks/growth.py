"""Inputs whose cost could grow faster than they do: each at one size and at ten times that."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from benchmarks.harness import Bench, Trial, python
from tfrecord_io import info

_MEMORY_CAP = 3 << 30
_SHARD_SIZE = 16_000_000


def packed_files(folder: Path, size: int) -> list[object]:
    """Five small gzip files, which unpack to `size` rows of 100 bytes each."""
    rows = b"".join(b"%d,%s,%s\n" % (n, b"x" * 93, b"ab"[n % 2 :][:1]) for n in range(1000))
    for number in range(5):
        with pa.output_stream(folder / f"{number}.csv.gz") as file:
            file.write(b"n,text,y\n")
            for _ in range(-(-size // 1000)):
                file.write(rows)
    return ["--input", folder / "*.csv.gz", "--label=y"]


def coded_parquet(folder: Path, size: int) -> list[object]:
    """Texts of 2 KB with 100 distinct values, which Parquet stores once."""
    codes = np.random.default_rng(0).integers(100, size=size, dtype=np.int32)
    texts = pa.DictionaryArray.from_arrays(codes, [f"{n:04}" * 500 for n in range(100)])
    table = pa.table({"text": texts, "y": codes % 2})
    parquet.write_table(table, folder / "texts.parquet", store_schema=False)
    return ["--input", folder / "texts.parquet", "--label=y"]


def unlike_labels(folder: Path, size: int) -> list[object]:
    """One label with `size` examples of 20 KB, and one with a hundred times as many tiny ones."""
    hundred = b"x" * 20_000 + b",large\n" + b"x,tiny\n" * 100
    (folder / "unlike.csv").write_bytes(b"text,y\n" + hundred * size)
    layout = ["--shard-layout=by-label", f"--shard-size={_SHARD_SIZE}"]
    return ["--input", folder / "unlike.csv", "--label=y", *layout]


def joined(folder: Path, size: int) -> list[object]:
    rng = np.random.default_rng(0)
    keys = pc.binary_join_element_wise("key", pa.array(rng.permutation(size)).cast(pa.string()), "")
    csv.write_csv(pa.table({"id": keys, "x": rng.random(size).round(5)}), folder / "rows.csv")
    labels = pa.table({"id": keys.take(rng.permutation(size)), "y": rng.integers(4, size=size)})
    csv.write_csv(labels, folder / "labels.csv")
    join = ["--join", folder / "labels.csv", "--join-on=id"]
    return ["--input", folder / "rows.csv", *join, "--label=y"]


def wide(folder: Path, size: int) -> list[object]:
    values = np.random.default_rng(0).random((50, size))
    header = ",".join(f"x{number}" for number in range(size))
    np.savetxt(folder / "wide.csv", values, "%.4f", ",", header=header, comments="")
    return ["--input", folder / "wide.csv"]


def many_labels(folder: Path, size: int) -> list[object]:
    rows = np.arange(20 * size)
    csv.write_csv(pa.table({"x": rows, "y": rows % size}), folder / "labels.csv")
    return ["--input", folder / "labels.csv", "--label=y", "--shard-layout=by-label"]


#: What writes the input and gives its flags, and its smaller size.
_CASES: dict[str, tuple[Callable[[Path, int], list[object]], int]] = {
    "5 gzip files of 20 MB unpacked": (packed_files, 200_000),
    "Parquet, 100,000 coded texts of 2 KB": (coded_parquet, 100_000),
    "by-label, examples of unlike size": (unlike_labels, 3000),
    "--join, 1M rows in both tables": (joined, 1_000_000),
    "2,000 columns": (wide, 2000),
    "by-label, 1,000 labels": (many_labels, 1000),
}


def run(bench: Bench) -> None:
    for name, (make, size) in _CASES.items():
        builds = {
            f"{times}x": partial(_build, bench, _flags(bench, make, times * bench.size(size)))
            for times in (1, 10)
        }
        work = f"Ten times: {name}"
        small, large = bench.race(work, builds).values()
        growth = (large.cpu or 0) / (small.cpu or 1)
        bench.report(work, "CPU time, imports excluded", growth, 12, at_most=True)
        most = None if make is joined else 1.5  # the second table is held whole
        bench.report(work, "memory", (large.peak or 0) / (small.peak or 1), most, at_most=True)
        if make is unlike_labels:
            splits = info(bench.folder / "output").splits.values()
            largest = max(shard.bytes for split in splits for shard in split.shards)
            bench.report(
                work, "--shard-size, largest shard", largest / _SHARD_SIZE, 1.1, at_most=True
            )


def _flags(bench: Bench, make: Callable[[Path, int], list[object]], size: int) -> list[str]:
    def write(folder: Path) -> None:
        folder.mkdir()
        (folder / "flags").write_text("\n".join(map(str, make(folder, size))))

    return (bench.data(f"{make.__name__}-{size}", write) / "flags").read_text().splitlines()


def _build(bench: Bench, flags: list[str]) -> Trial:
    output = bench.output()
    process = python(
        "-m", "benchmarks.timed_build", *flags, "--output", output, memory_cap=_MEMORY_CAP
    )
    examples = info(output).manifest.accounting.written
    launchers, workers, seconds = map(float, process.output.split()[-3:])
    return Trial(seconds, examples, peak=process.peak, cpu=launchers + workers)
