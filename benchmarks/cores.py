"""The table on 1, 2, 4, ... workers, imports excluded. It needs no TensorFlow."""

import os
from functools import partial

from benchmarks import data
from benchmarks.harness import Bench, Trial, python
from tfrecord_io import info


def run(bench: Bench) -> None:
    table = data.table(bench, bench.size(data.TABLE_ROWS))

    def build(workers: int) -> Trial:
        output = bench.output()
        flags = ("--input", table, "--label", "label", f"--direct_num_workers={workers}")
        process = python("-m", "benchmarks.timed_build", *flags, "--output", output)
        manifest = info(output).manifest
        crcs = tuple(shard.crc32c for split in manifest.splits.values() for shard in split.shards)
        return Trial(float(process.output), manifest.accounting.written, crcs, process.peak)

    work = "Table, imports excluded"
    counts = [1 << power for power in range((os.cpu_count() or 1).bit_length())]
    one, *more = bench.race(work, {f"workers: {n}": partial(build, n) for n in counts}).values()
    for workers, trial in zip(counts[1:], more, strict=True):
        target = 1.7 if workers == 2 else None
        bench.report(f"{work}, {workers} workers", "1 worker", trial.rate / one.rate, target)
