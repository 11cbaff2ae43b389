"""4 GB of CSV into more than 256 shards: on a Flink cluster with heaps of 1 GB, and locally.

It needs what `.ci/cluster` installs, and runs in a network that has only loopback.
"""

import hashlib
import os
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import data
from benchmarks.harness import Bench, Trial, python
from tests.cluster import cases, flink
from tfrecord_io import info

_ROWS = 29_000_000
_SHARD_SIZE = 32_000_000
_TOOLS = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "evenshard")


def run(bench: Bench) -> None:
    os.environ.setdefault("EVENSHARD_TOOLS", str(_TOOLS))
    table = data.table(bench, bench.size(_ROWS))
    flags = (
        "--input",
        table,
        "--label=label",
        f"--shard-size={bench.size(_SHARD_SIZE)}",
        "--quiet",
    )

    def build(module: str) -> Trial:
        output = bench.output()
        process = python("-m", module, *flags, "--output", output, offline=True)
        splits = info(output).splits.values()
        shards = [output / shard.path for split in splits for shard in split.shards]
        if len(shards) <= 256:
            raise RuntimeError(f"There are only {len(shards)} shards, which need no relay.")
        seconds = float(process.output.splitlines()[-1]) if process.output else process.seconds
        return Trial(seconds, sum(split.examples for split in splits), tuple(map(_sha256, shards)))

    work = f"Table of {table.stat().st_size / 1e9:.1f} GB"
    contenders = {"local": lambda: build("beam_jobs.build"), "Flink": lambda: build(__name__)}
    local, there = bench.race(work, contenders).values()
    bench.report(f"{work}, on Flink", "the local build", there.rate / local.rate)


def _sha256(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


if __name__ == "__main__":  # builds on a new cluster, and prints the seconds from submission on
    with tempfile.TemporaryDirectory() as folder, flink.cluster(Path(folder)):
        start = time.perf_counter()
        cases.build(*sys.argv[1:], *flink.flags(), "--environment_type=LOOPBACK", timeout=1700)
        print(time.perf_counter() - start)
