"""What one element, side input or single-worker step holds at 1 TB. docs/cluster.md has figures.

Sizes are those of real values for one chunk, times the counts that the planner gives.
"""

import math
import os
import pickle
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv

from beam_jobs.examples.batch import ExampleBatch
from beam_jobs.options.resolve import resolve
from beam_jobs.options.settings import check
from beam_jobs.output.folder import BuildFolder
from beam_jobs.output.shards import WrittenShard
from beam_jobs.partitioning import shuffle
from beam_jobs.partitioning.partitioner import Partitioner
from beam_jobs.partitioning.split_methods import choose_split_method
from beam_jobs.stages.combine import LEVELS
from beam_jobs.tasks import examples, partition, scan
from beam_jobs.tasks.job import Job, Tagged
from readers import ScannedChunk
from readers.scratch import Scratch
from tests.building import Workshop
from tests.cluster.servers import serving
from tests.manual import ROOT
from tests.tfrecord_io.storage.mock_store import MockStore
from tfrecord_io import storage

TERABYTE, CHUNK, SHARD, MB = 10**12, 16 << 20, 128e6, 1e6
CHUNKS = math.ceil(TERABYTE / CHUNK)


def size(value):
    return len(pickle.dumps(value))


def one_chunk(folder, columns, labels):
    """What the tasks make of a chunk that has every label."""
    rows = np.arange(max(labels, 100))
    table = {f"pixel{number}": rows % 256 for number in range(columns)}
    names = [f"label-{number:06}" for number in rows % labels]
    csv.write_csv(pa.table(table | {"y": names}), folder / "in.csv")
    spec = resolve(check({"input": folder / "in.csv", "label": "y", "output": folder / "out"})[0])
    job = Job(spec, BuildFolder.new(spec.destination.output, None, runs_here=True))
    (files,) = scan.list_files(job, b"")
    _, chunk = scan.split_into_chunks(job, files)
    scanned = next(each for each in scan.scan(job, chunk) if isinstance(each, ScannedChunk))
    _, scanned = scan.align_boundaries(job, b"", [scanned])
    (stats,) = scan.load_stats(job, scanned)
    (plan,) = scan.plan_examples(job, stats)
    made = list(examples.read(job, scanned, plan))
    batch = next(each for each in made if isinstance(each, ExampleBatch))
    counters = next(each.value for each in made if isinstance(each, Tagged))
    (metadata,) = examples.describe(job, plan, counters)
    return job, scanned, stats, plan, batch, counters, metadata


@pytest.mark.parametrize(("columns", "labels", "row_bytes"), [(784, 10, 2000), (10, 100_000, 200)])
def test_nothing_is_much_larger_than_a_shard(tmp_path, columns, labels, row_bytes):
    job, scanned, stats, plan, batch, counters, metadata = one_chunk(tmp_path, columns, labels)
    method = choose_split_method(job.spec)
    ((_, counted),) = partition.count_cells(job, batch, metadata, method)
    weights = 1 / np.arange(1, labels + 1)
    found = np.zeros((4, labels), np.int64)
    found[0] = weights / weights.sum() * TERABYTE / row_bytes
    metadata = replace(metadata, example_size=row_bytes, class_sizes=())
    partitioner = Partitioner.of(found, metadata, method, job.spec)
    shards = partitioner.plan
    writers = np.add.reduceat(shards.shard_bytes, shards.writer_bounds[:-1])

    rng, (groups, relays) = np.random.default_rng(0), shuffle.relay_grid(len(writers))
    senders = np.bincount(rng.integers(relays, size=CHUNKS)).max()
    fan_in = max(np.bincount(rng.integers(LEVELS[0], size=CHUNKS)).max(), LEVELS[-1])
    sections = math.ceil(CHUNKS / partition._SECTION)
    elements = {
        "writer": writers.max(),
        "relay": senders * TERABYTE / CHUNKS / groups,
        "combiner": fan_in * max(size(stats), size(counters)),
        "section": partition._SECTION * size(counted),
    }
    side_inputs = {"example plan": size(plan), "partitioner": size(partitioner)}
    gathered = {
        "align": CHUNKS * size(scanned),
        "plan": sections * size((0, counted[1])) + found.nbytes,
        "publish": len(shards.shard_bytes) * size(WrittenShard(10**4, 10**6, 10**8, 2**32)),
    }
    print(
        {
            name: round(float(value) / MB, 2)
            for name, value in (elements | side_inputs | gathered).items()
        }
    )
    assert max(elements.values()) < 1.5 * SHARD, elements
    assert max(side_inputs.values()) < 20 * MB, side_inputs
    assert max(gathered.values()) < 100 * MB, gathered


@pytest.mark.slow
def test_a_table_of_numbers_takes_the_space_that_the_manual_says(tmp_path, monkeypatch):
    """With scratch in a store and no relays there are three copies: rows, examples and blocks."""
    rng, rows = np.random.default_rng(0), 20_000
    table = {f"x{n}": rng.normal(0, 10, rows).round(5) for n in range(12)}
    table |= {f"n{n}": rng.integers(10**n, size=rows) for n in range(1, 5)}
    csv.write_csv(pa.table(table), path := tmp_path / "in.csv")
    MockStore.reset()
    with serving(MockStore) as port:
        keys = {"ACCESS_KEY_ID": "key", "SECRET_ACCESS_KEY": "secret", "CONFIG_FILE": os.devnull}
        for name, value in (keys | {"ENDPOINT_URL": f"http://127.0.0.1:{port}"}).items():
            monkeypatch.setenv(f"AWS_{name}", value)
        monkeypatch.setattr(storage, "_connections", {})  # a client keeps its first endpoint
        Workshop(tmp_path).build(input=path, label="n1", scratch="s3://b/scratch")
    puts = (headers for method, _, headers in MockStore.requests if method == "PUT")
    one_copy = sum(int(each["Content-Length"]) for each in puts) / 3 / path.stat().st_size
    assert one_copy == pytest.approx(0.5, abs=0.1)
    for name in ("Scratch", "Shuffled rows"):  # each is two copies, at the sizes in the table
        row = f"| {name}, for a table of numbers | 100 GB | 1 TB |"
        assert row in (ROOT / "docs/cluster.md").read_text()


def test_no_relay_gets_more_than_a_destination_even_from_sorted_input(tmp_path):
    exchange, destinations, rows = shuffle.Shuffle(Scratch(str(tmp_path)), True), 900, {}
    for sender in range(8 * destinations // 4):  # eight senders fill four destinations
        sent = np.arange(4) + sender // 8 * 4
        for block in exchange.send(pa.table({"x": sent}), sent, destinations):
            rows[block.key] = rows.get(block.key, 0) + len(exchange.open(block))
    assert sum(rows.values()) == 8 * destinations
    assert np.mean(list(rows.values())) < 8 * 0.6 and max(rows.values()) <= 8 * 3
