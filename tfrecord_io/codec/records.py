"""Reads and checks TFRecord frames from any stream, without TensorFlow.

A frame is a record's length (8 bytes), a checksum of the length (4), the record, and a checksum of
the record (4), all little-endian.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tfrecord_io.codec.crc32c import crc_at, crc_of_word, mask
from tfrecord_io.codec.jit import kernel
from tfrecord_io.codec.memory import address, load32, load64

FRAME_HEAD, FRAME_TAIL = 12, 4
FRAME_OVERHEAD = FRAME_HEAD + FRAME_TAIL
#: The most that is read at once because a frame asks for it, which may be for terabytes.
_LONGEST_READ = 1 << 30


class DamagedRecords(Exception):
    """The bytes are not whole TFRecords. The message continues a sentence about the file."""


@dataclass(frozen=True)
class Frames:
    """Consecutive frames with valid checksums."""

    data: np.ndarray  # uint8
    offsets: np.ndarray  # frame i is `data[offsets[i] : offsets[i + 1]]`

    def __len__(self) -> int:
        return len(self.offsets) - 1


def joined(blocks: Sequence[Frames]) -> Frames:
    """Returns the blocks' frames as one block."""
    if len(blocks) == 1:
        return blocks[0]
    sizes = np.concatenate([[0], *(np.diff(block.offsets) for block in blocks)])
    data = np.concatenate([np.zeros(0, np.uint8), *(block.data for block in blocks)])
    return Frames(data, np.cumsum(sizes))


def read_records(read: Callable[[int], bytes], block_size: int = 4 << 20) -> Iterator[Frames]:
    """Yields checked frames, about `block_size` bytes at a time, from uncompressed `read`s."""
    rest, lacking, done = b"", 0, 0
    while more := read(max(block_size, min(lacking, _LONGEST_READ))):
        data = np.frombuffer(rest + more, np.uint8)
        offsets = np.empty(len(data) // FRAME_OVERHEAD + 1, np.int64)
        count, next_length = find_frames(address(data), len(data), offsets)
        done += count
        if next_length < 0:
            raise DamagedRecords(f"has a wrong checksum in record {done + 1:,}")
        rest = data[offsets[count] :].tobytes()
        lacking = next_length + FRAME_OVERHEAD - len(rest)
        if count:
            yield Frames(data[: offsets[count]], offsets[: count + 1].copy())
    if rest:
        raise DamagedRecords(f"is truncated in record {done + 1:,}")


@kernel
def find_frames(start: int, size: int, offsets: np.ndarray) -> tuple[int, int]:
    """Checks the frames at an address, and writes their boundaries to `offsets`.

    Returns the number of valid frames, and the next record's length: 0 if the bytes end before that
    length, or -1 if a checksum is wrong. `offsets` needs `size // 16 + 1` entries.
    """
    count = at = offsets[0] = 0
    while size - at >= FRAME_HEAD:
        length = load64(start + at)
        if length < 0 or load32(start + at + 8) != mask(crc_of_word(length)):
            return count, -1
        if length > size - at - FRAME_OVERHEAD:
            return count, length
        record = start + at + FRAME_HEAD
        if load32(record + length) != mask(crc_at(record, length)):
            return count, -1
        count, at = count + 1, at + length + FRAME_OVERHEAD
        offsets[count] = at
    return count, 0
