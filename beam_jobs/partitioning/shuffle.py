"""Moving rows between workers by an integer key, in blocks.

Beam's local runner keeps all that it shuffles in memory, so locally a block waits in scratch and
Beam shuffles a pointer. On a cluster the block itself goes through Beam's shuffle, since so many
small reads would swamp an object store.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from beam_jobs.partitioning.sparse_counts import stable_order
from readers.scratch import Scratch
from tfrecord_io import storage
from tfrecord_io.codec import arrays

#: With more destinations than this, a chunk's blocks would hold a few rows each. They then go to
#: a relay, which pools the rows of many chunks for a few destinations.
FAN_OUT = 256
_RELAY_POOL = 64 << 20
_DESTINATION = "__evenshard:destination"


@dataclass(frozen=True)
class Block:
    """Rows for one destination or one relay: an Arrow stream, or where in scratch it lies."""

    key: int
    is_for_relay: bool
    content: bytes | tuple[str, int, int]


Blocks = tuple[int, Iterable[Block]]  # a key, and all the blocks that have it


@dataclass(frozen=True)
class Shuffle:
    """Packs rows into blocks for Beam to group by key, and unpacks them again."""

    scratch: Scratch
    is_inline: bool

    def send(
        self, table: pa.Table, destinations: np.ndarray, of: int, by: np.ndarray | None = None
    ) -> list[Block]:
        """Blocks that take each row to its destination, one of `range(of)`.

        Each is sorted `by` this key. A receiver that sorts by it then reads memory in order.
        """
        if of <= FAN_OUT:
            return self._blocks(table, destinations, False, by)
        addressed = arrays.put(table, _DESTINATION, destinations)
        return self._blocks(addressed, destinations % math.isqrt(of), True, by)

    def relay(self, blocks: Iterable[Block]) -> Iterator[Block]:
        for table in self._pools(blocks):
            destinations = arrays.numbers(table[_DESTINATION])
            yield from self._blocks(table.drop_columns(_DESTINATION), destinations, False)

    def receive(self, blocks: Iterable[Block]) -> pa.Table:
        """All the rows, in no particular order."""
        return _joined(map(self._open, blocks)).combine_chunks()

    def _blocks(
        self, table: pa.Table, keys: np.ndarray, is_for_relay: bool, by: np.ndarray | None = None
    ) -> list[Block]:
        order = np.arange(len(keys)) if by is None else np.argsort(by)
        order = order[stable_order(keys[order])]
        table, keys = arrays.take(table, order), keys[order]
        runs = arrays.run_bounds(keys).tolist()
        streams = {
            int(keys[start]): _stream(table.slice(start, end - start))
            for start, end in pairwise(runs)
        }
        if self.is_inline:
            return [Block(key, is_for_relay, data.to_pybytes()) for key, data in streams.items()]
        path, blocks, start = self.scratch.new_path(), [], 0
        with storage.create(path) as file:
            for key, data in streams.items():
                file.write(data)
                blocks.append(Block(key, is_for_relay, (path, start, data.size)))
                start += data.size
        return blocks

    def _open(self, block: Block) -> pa.Table:
        if isinstance(block.content, bytes):
            return pa.ipc.open_stream(block.content).read_all()
        path, start, size = block.content
        return pa.ipc.open_stream(storage.read_range(path, start, size)).read_all()

    def _pools(self, blocks: Iterable[Block]) -> Iterator[pa.Table]:
        pool, size = [], 0
        for table in map(self._open, blocks):
            pool.append(table)
            size += table.get_total_buffer_size()
            if size >= _RELAY_POOL:
                yield _joined(pool)
                pool, size = [], 0
        if pool:
            yield _joined(pool)


def _joined(tables: Iterable[pa.Table]) -> pa.Table:
    """Each sender may have narrowed its integers differently."""
    return pa.concat_tables(tables, promote_options="permissive")


def _stream(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return sink.getvalue()
