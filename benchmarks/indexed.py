"""Both loaders with a warm and a cold page cache, and the private memory of the indexed one."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import tfrecord_io
from benchmarks import data, readers
from benchmarks.harness import Bench, Trial, python
from benchmarks.readers import BATCH, cold, iterating, reading

BATCH_PARSING = "shuffle + batch + parse_example"
_ARGUMENTS = {"batch_size": BATCH, "padding": "pre"}

# A process can neither share its anonymous memory and page tables, nor give them to the page cache.
_PEAK_PRIVATE = """
import re, sys, threading, time, tfrecord_io
peak = 0
def watch():
    global peak
    while True:
        sizes = re.findall(r"(?:RssAnon|VmPTE):\\s*(\\d+)", open("/proc/self/status").read())
        peak = max(peak, sum(map(int, sizes)))
        time.sleep(0.002)
threading.Thread(target=watch, daemon=True).start()
examples = sum(len(y) for _, y in tfrecord_io.batches(sys.argv[1], batch_size=256))
print(examples, peak * 1024)
"""


def run(bench: Bench) -> None:
    _sequences(bench)
    folder = readers.table(bench, rows=data.TABLE_ROWS)
    _table(bench, folder)
    examples, peak = map(int, python("-c", _PEAK_PRIVATE, folder).output.split())
    work = f"An epoch of `batches` over {examples:,} rows"
    bench.report(work, "peak private memory in MB", peak / 1e6, 300, at_most=True)


def _sequences(bench: Bench) -> None:
    folder, work = readers.sequences(bench), "Sequences, shuffled and padded"
    batches = tfrecord_io.batches(folder, repeat=True, **_ARGUMENTS)
    load = partial(tfrecord_io.load, folder, **_ARGUMENTS)
    usual = readers.batch_parsed_sequences(folder)
    # The quick ones make more passes, or they would take too little time to measure.
    contenders = {
        "batches": iterating(batches, 20 * len(batches)),
        "load(indexed=True)": reading(load(indexed=True), 15),
        "load": reading(load(), 4),
        BATCH_PARSING: reading(usual, 3),
    }
    trials = bench.race(work, contenders)
    readers.same_examples(*trials.values())
    for name, target in (("batches", 9), ("load(indexed=True)", 5), ("load", 2)):
        ratio = trials[name].rate / trials[BATCH_PARSING].rate
        bench.report(f"{work}: `{name}`", BATCH_PARSING, ratio, target)
    one_pass = {
        "batches": iterating(batches, len(batches), checked=False),
        "load(indexed=True)": reading(load(indexed=True), checked=False),
        "load": reading(load(), checked=False),
        BATCH_PARSING: reading(usual, checked=False),
    }
    _cold_race(bench, work, folder, one_pass)


def _table(bench: Bench, folder: Path) -> None:
    """The loaders are timed on part of an epoch, and compared on a small table, read whole."""
    small, work = readers.table(bench, rows=data.TABLE_ROWS // 100), "The table, shuffled"
    loaders = tfrecord_io.batches, tfrecord_io.load
    if len({readers.digest(loader(small, **_ARGUMENTS)) for loader in loaders}) > 1:
        raise RuntimeError("The two loaders give different examples.")
    batches, streamed = (loader(folder, repeat=True, **_ARGUMENTS) for loader in loaders)
    steps = len(batches) // 5 + 2
    contenders = {
        "batches": iterating(batches, steps, checked=False),
        "load": reading(streamed.take(steps // 4 + 2), checked=False),
    }
    contenders["batches"]()  # which brings the shards into the page cache
    ours, theirs = bench.race(work, contenders).values()
    bench.report(f"{work}: `batches`", "load", ours.rate / theirs.rate, 3)
    _cold_race(bench, work, folder, contenders)


def _cold_race(
    bench: Bench, work: str, folder: Path, contenders: dict[str, Callable[[], Trial]]
) -> None:
    """Reports each other contender against the last."""
    work = f"{work}, from a cold page cache"
    trials = bench.race(work, {name: cold(folder, run) for name, run in contenders.items()})
    *others, last = trials
    for name in others:
        bench.report(f"{work}: `{name}`", last, trials[name].rate / trials[last].rate)
