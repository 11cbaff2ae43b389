"""Read and check the frames that `framing` describes, from any stream and without TensorFlow."""

import struct
from collections.abc import Callable, Iterator

import google_crc32c
import numpy as np

from tfrecord_io.codec.framing import FRAME_OVERHEAD, mask

_HEADER = struct.Struct("<QI")


class DamagedRecords(Exception):
    """The bytes are not whole TFRecords. The message continues a sentence about the file."""


def read_records(read: Callable[[int], bytes], block_size: int = 4 << 20) -> Iterator[list[bytes]]:
    """The records, about `block_size` bytes at a time. `read` gives uncompressed bytes."""
    rest, lacking, done = b"", 0, 0
    while more := read(max(block_size, lacking)):
        data = rest + more
        starts = _frame_starts(data)
        records = _checked(data, starts, done)
        done += len(records)
        rest, lacking = data[starts[-1] :], 0
        if len(rest) >= _HEADER.size:
            # A length is trusted only once checked, or a flipped bit could ask for terabytes.
            length, checksum = _HEADER.unpack_from(rest)
            if _masked([rest[:8]])[0] != checksum:
                raise DamagedRecords(f"has a wrong checksum in record {done + 1:,}")
            lacking = length + FRAME_OVERHEAD - len(rest)
        if records:
            yield records
    if rest:
        raise DamagedRecords(f"is cut short in record {done + 1:,}")


def _frame_starts(data: bytes) -> list[int]:
    """Where each whole frame starts, and then where the last one ends."""
    starts, size = [0], len(data)
    while (at := starts[-1]) + FRAME_OVERHEAD <= size:
        end = at + _HEADER.unpack_from(data, at)[0] + FRAME_OVERHEAD
        if end > size:
            break
        starts.append(end)
    return starts


def _checked(data: bytes, starts: list[int], done: int) -> list[bytes]:
    if len(starts) == 1:
        return []
    bounds = np.array(starts)
    firsts, ends = bounds[:-1] + _HEADER.size, bounds[1:] - 4
    records = list(map(data.__getitem__, map(slice, firsts.tolist(), ends.tolist())))
    lengths, which = np.unique(ends - firsts, return_inverse=True)
    of_lengths = _masked([struct.pack("<Q", length) for length in lengths.tolist()])[which]
    words = np.ndarray(len(data) - 3, "<u4", data, strides=(1,))  # one starting at every byte
    wrong = (words[firsts - 4] != of_lengths) | (words[ends] != _masked(records))
    if wrong.any():
        raise DamagedRecords(f"has a wrong checksum in record {done + wrong.argmax() + 1:,}")
    return records


def _masked(pieces: list[bytes]) -> np.ndarray:
    return mask(np.fromiter(map(google_crc32c.value, pieces), np.uint32, len(pieces)))
