"""Read and check the frames that `framing` describes, from any stream and without TensorFlow."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tfrecord_io.codec.framing import FRAME_HEAD, FRAME_OVERHEAD, FRAME_TAIL, find_frames
from tfrecord_io.codec.memory import address

#: The most that is read at once because a frame asks for it, which may be for terabytes.
_LONGEST_READ = 1 << 30


class DamagedRecords(Exception):
    """The bytes are not whole TFRecords. The message continues a sentence about the file."""


@dataclass(frozen=True)
class Frames:
    """Consecutive frames with sound checksums. Iterating gives their records."""

    data: np.ndarray  # uint8
    offsets: np.ndarray  # frame i is `data[offsets[i] : offsets[i + 1]]`

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[bytes]:
        for start, end in pairwise(self.offsets.tolist()):
            yield self.data[start + FRAME_HEAD : end - FRAME_TAIL].tobytes()


def joined(blocks: Sequence[Frames]) -> Frames:
    """The blocks' frames as one block."""
    if len(blocks) == 1:
        return blocks[0]
    sizes = np.concatenate([[0], *(np.diff(block.offsets) for block in blocks)])
    data = np.concatenate([np.zeros(0, np.uint8), *(block.data for block in blocks)])
    return Frames(data, np.cumsum(sizes))


def read_records(read: Callable[[int], bytes], block_size: int = 4 << 20) -> Iterator[Frames]:
    """The records, about `block_size` bytes at a time. `read` gives uncompressed bytes."""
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
        raise DamagedRecords(f"is cut short in record {done + 1:,}")
