import gzip
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pyarrow as pa
import pytest

from beam_jobs.output.shards import gzip_member
from tests.building import labelled


def test_every_thread_compresses_to_the_same_bytes():
    # Short, and repeating from its third byte: level 1 packs it otherwise on one thread in 40.
    data, threads = b"01abcd-abcd+defghijklmnopqrstu", 400
    all_alive = Barrier(threads, timeout=60)  # so that each has a stack of its own

    def compress(_):
        all_alive.wait()
        return gzip_member(pa.py_buffer(data))

    with ThreadPoolExecutor(threads) as pool:
        members = set(pool.map(compress, range(threads)))
    assert [gzip.decompress(member) for member in members] == [data]


@pytest.mark.parametrize("options", [{"shard_layout": "by-label"}, {"balance": "oversample"}])
def test_shards_are_sized_by_their_own_labels_examples(shop, options):
    table = [("text", "y"), *[("x" * 2000, "large")] * 20, *[("x", "tiny")] * 400]
    built = shop.build_whole(table, label="y", shard_size=10_000, **options)
    assert 5_000 < max(path.stat().st_size for path in built.paths()) < 11_000


def test_oversampling_to_a_count_warns_of_no_shortfall(shop):
    options = {"label": "y", "per_label": 500}
    table = labelled({"a": 30, "b": 10})
    assert (
        "--per-label asks" not in shop.build_whole(table, balance="oversample", **options).warnings
    )
    assert '"b" has 10' in shop.build_whole(table, **options).warnings
