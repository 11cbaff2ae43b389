"""Moves rows between workers by an integer key, in blocks.

A block waits in scratch, and Beam shuffles a pointer to it. Beam's local runner keeps all that it
shuffles in memory. Its Flink runner keeps a bundle's whole output on the heap, and a bundle is a
slot's share of the input. Only on Dataflow does the block itself go through Beam's shuffle, which
spares the store many small reads.
"""

import math
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from beam_jobs.counting.sparse_counts import stable_order
from readers import arrays, packing
from readers.scratch import Scratch, discard, write_stream
from tfrecord_io import storage

#: With more destinations than this, a chunk's blocks would hold a few rows each. They then go to
#: a relay, which pools the rows of some chunks for some destinations.
FAN_OUT = 256
#: Where a table has this column, each block is sorted by it, so a receiver reads memory in order.
ORDER = "__evenshard:order"
#: Where its reader may remove it, a block of this many bytes gets a file of its own.
_OWN_FILE = 128 << 10
_DESTINATION = "__evenshard:destination"


def relay_grid(destinations: int) -> tuple[int, int]:
    """Returns how many groups the destinations form, and how many relays serve each.

    A sender picks one relay of each group at random. There are twice as many relays as
    destinations, so that even an unlucky one gets no more than a destination does. That matters,
    since Flink hands all of a key's values over as one element.
    """
    groups = math.isqrt(destinations)
    return groups, 2 * -(-destinations // groups)


@dataclass(frozen=True)
class Block:
    """Rows for one destination or relay, as an Arrow stream or as its location in scratch."""

    key: int
    is_for_relay: bool
    content: bytes | str | tuple[str, int, int]  # the stream, a file of it, or a range of a file


Blocks = tuple[int, Iterable[Block]]  # a key, and all the blocks that have it


@dataclass(frozen=True)
class Shuffle:
    """Packs rows into blocks for Beam to group by key, and unpacks them again."""

    scratch: Scratch
    is_inline: bool
    is_read_once: bool = False  # no task is tried again, so a block's reader may remove it

    def send(self, table: pa.Table, destinations: np.ndarray, of: int) -> list[Block]:
        """Returns blocks that take each row to its destination, one of `range(of)`."""
        if of <= FAN_OUT:
            return self._blocks(table, destinations, False)
        groups, relays = relay_grid(of)
        keys = secrets.randbelow(relays) * groups + destinations % groups
        return self._blocks(arrays.put(table, _DESTINATION, destinations), keys, True)

    def relay(self, blocks: Iterable[Block]) -> list[Block]:
        table = self.receive(blocks)
        destinations = arrays.numbers(table[_DESTINATION])
        return self._blocks(table.drop_columns(_DESTINATION), destinations, False)

    def receive(self, blocks: Iterable[Block]) -> pa.Table:
        """Returns the rows of all the blocks, in no particular order."""
        # Each sender may have narrowed its integers, and coded its texts, differently.
        tables = (packing.unpacked_table(each, packing.is_coded) for each in self.tables(blocks))
        return pa.concat_tables(tables, promote_options="permissive").combine_chunks()

    def tables(self, blocks: Iterable[Block]) -> list[pa.Table]:
        """Returns a table for each block."""
        return storage.read_each(self.open, list(blocks), beside=self.scratch.folder)

    def _blocks(self, table: pa.Table, keys: np.ndarray, is_for_relay: bool) -> list[Block]:
        is_ordered = ORDER in table.column_names
        order = np.argsort(arrays.numbers(table[ORDER])) if is_ordered else np.arange(len(keys))
        order = order[stable_order(keys[order])]
        keys = keys[order]
        runs = list(pairwise(arrays.run_bounds(keys).tolist()))

        def is_wasteful(column: pa.Array) -> bool:  # each block has the whole dictionary
            return packing.is_coded(column) and len(column.dictionary) * len(runs) > len(column)

        table = packing.unpacked_table(arrays.take(table, order), is_wasteful)
        streams = ((int(keys[start]), _as_stream(table[start:end])) for start, end in runs)
        if self.is_inline:
            return [Block(key, is_for_relay, bytes(each)) for key, each in streams]
        path, blocks, start = self.scratch.new_path(), [], 0
        with storage.create(path) as file:
            for key, stream in streams:
                if self.is_read_once and len(stream) >= _OWN_FILE:
                    storage.write_bytes(own := self.scratch.new_path(), stream)
                    blocks.append(Block(key, is_for_relay, own))
                    continue
                file.write(stream)
                blocks.append(Block(key, is_for_relay, (path, start, len(stream))))
                start += len(stream)
        return blocks

    def open(self, block: Block) -> pa.Table:
        if isinstance(block.content, bytes):
            return pa.ipc.open_stream(block.content).read_all()
        if isinstance(block.content, str):
            stream = storage.read_bytes(block.content)
            discard(block.content)
            return pa.ipc.open_stream(stream).read_all()
        path, start, size = block.content
        return pa.ipc.open_stream(storage.read_range(path, start, size)).read_all()


def _as_stream(table: pa.Table) -> pa.Buffer:
    write_stream(table, sink := pa.BufferOutputStream())
    return sink.getvalue()
