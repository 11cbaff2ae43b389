import gzip
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pyarrow as pa

from beam_jobs.output.shards import gzip_member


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
