"""The table on 1, 2, 4, ... workers, imports excluded. It needs no TensorFlow."""

from collections import defaultdict
from functools import partial
from statistics import median

from benchmarks import data
from benchmarks.harness import CORES, Bench, Trial, python
from tfrecord_io import info

_TARGETS = {2: 1.9, 16: 10}  # times the rate of one worker


def run(bench: Bench) -> None:
    table = data.table(bench, bench.size(data.TABLE_ROWS))
    launchers_shares = defaultdict(list)

    def build(workers: int) -> Trial:
        output = bench.output()
        flags = ("--input", table, "--label", "label", f"--direct_num_workers={workers}")
        process = python("-m", "benchmarks.timed_build", *flags, "--output", output)
        launchers, others, seconds = map(float, process.output.split())
        launchers_shares[workers].append(launchers / (launchers + others))
        manifest = info(output).manifest
        crcs = tuple(shard.crc32c for split in manifest.splits.values() for shard in split.shards)
        return Trial(seconds, manifest.accounting.written, crcs, process.peak, launchers + others)

    work = "Table, imports excluded"
    counts = [1 << power for power in range(CORES.bit_length())]
    trials = bench.race(work, {f"workers: {n}": partial(build, n) for n in counts})
    for workers, trial in zip(counts, trials.values(), strict=True):
        name, most = f"{work}, workers: {workers}", 0.3 + 0.3 * workers
        if workers > 1:
            bench.report(
                name, "1 worker", trial.rate / trials["workers: 1"].rate, _TARGETS.get(workers)
            )
        share = 100 * median(launchers_shares[workers])
        bench.report(name, "% of CPU time that is the launcher's", share, 3, at_most=True)
        bench.report(name, "peak memory in GB", (trial.peak or 0) / 1e9, most, at_most=True)
