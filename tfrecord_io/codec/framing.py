"""TFRecord frames: a record's length (8 bytes), a checksum of that (4), the record, and a checksum
of the record (4), all little-endian.
"""

import numpy as np

from tfrecord_io.codec.crc32c import crc_at, crc_of_word, mask
from tfrecord_io.codec.jit import kernel
from tfrecord_io.codec.memory import address_of, load32, load64, store32, store64

FRAME_HEAD, FRAME_TAIL = 12, 4
FRAME_OVERHEAD = FRAME_HEAD + FRAME_TAIL


@kernel
def seal(data: np.ndarray, offsets: np.ndarray) -> None:
    """Fills in the frames between `offsets`, around records that are already in place."""
    for number in range(len(offsets) - 1):
        at = address_of(data) + offsets[number]
        size = offsets[number + 1] - offsets[number] - FRAME_OVERHEAD
        store64(at, size)
        store32(at + 8, mask(crc_of_word(size)))
        store32(at + FRAME_HEAD + size, mask(crc_at(at + FRAME_HEAD, size)))


@kernel
def find_frames(start: int, size: int, offsets: np.ndarray) -> tuple[int, int]:
    """Checks the frames in the bytes at an address, and notes where each starts and the last ends.

    Returns the number of sound frames, and the length of the record after them: 0 if the bytes end
    before it is told, and -1 if a checksum is wrong. `offsets` needs `size // 16 + 1` places.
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
