"""TFRecord framing, for a column of records at a time. The loader does not import this.

A frame is the record's length (8 bytes), a checksum of the length (4), the record, and a checksum
of the record (4), all little-endian.
"""

import struct
from collections.abc import Callable
from functools import lru_cache
from itertools import chain

import google_crc32c
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfrecord_io.codec import arrays

FRAME_OVERHEAD = 16

#: Records that are Python objects at once. With more, Python maps fresh memory for every run.
_RUN = 1024
#: To try every size in a range this narrow is quicker than to find those that occur.
_NARROW = 64


def frame(records: pa.Array) -> pa.Array:
    """Adds the length and checksums to each record of a large_binary column."""
    heads = by_size(_head, pc.binary_length(records).to_numpy())
    return join(heads, records, fixed_width(mask(checksums(records))))


def checksums(records: pa.Array) -> np.ndarray:
    """The CRC-32C of each record. `map` keeps the loop out of the interpreter."""
    runs = (records.slice(start, _RUN) for start in range(0, len(records), _RUN))
    objects = chain.from_iterable(run.to_numpy(zero_copy_only=False) for run in runs)
    return np.fromiter(map(google_crc32c.value, objects), np.uint32, len(records))


def join(*pieces: pa.Array) -> pa.Array:
    """Concatenates large_binary columns, row by row."""
    return pc.binary_join_element_wise(*pieces, pa.scalar(b"", pa.large_binary()))


def by_size(make: Callable[[int], bytes], sizes: np.ndarray) -> pa.Array:
    """`make(size)` for each size, with one call for each distinct size."""
    least, most = (int(sizes.min()), int(sizes.max())) if len(sizes) else (0, 0)
    if most - least < _NARROW:
        made = pa.array(map(make, range(least, most + 1)), pa.large_binary())
        return made.take(sizes - least)
    coded = pa.array(sizes).dictionary_encode()
    made = pa.array(map(make, coded.dictionary.to_pylist()), pa.large_binary())
    return made.take(coded.indices)


def fixed_width(rows: np.ndarray) -> pa.Array:
    """A large_binary column that holds the bytes of each row of a contiguous array."""
    width = rows.nbytes // max(len(rows), 1)
    return arrays.binary(np.arange(len(rows) + 1, dtype=np.int64) * width, rows)


def mask(crcs: np.ndarray) -> np.ndarray:
    """CRC-32Cs as a frame stores them."""
    return ((crcs >> 15) | (crcs << 17)) + np.uint32(0xA282EAD8)


@lru_cache(maxsize=1 << 14)
def _head(size: int) -> bytes:
    length = struct.pack("<Q", size)
    return length + mask(np.array([google_crc32c.value(length)], np.uint32)).tobytes()
