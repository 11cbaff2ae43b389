"""CRC-32C, by the processor's instruction on x86 and Arm, and by tables elsewhere.

`extend` and `of_each` are for Python, and the other functions are for compiled code.
"""

from typing import Any

import numpy as np

from tfrecord_io.codec.jit import inline, instruction, kernel
from tfrecord_io.codec.memory import address, load8, load64

_POLYNOMIAL = 0x82F63B78  # as in every CRC here, the highest bit stands for x^0
_ONES = 0xFFFFFFFF
#: The instruction takes three cycles and can start in each, so long inputs run in three lanes.
_LANE = 256


def extend(crc: int, data: Any) -> int:
    """Continues `crc`, the CRC of earlier bytes, over the buffer `data`. Start from 0."""
    view = np.frombuffer(data, np.uint8)
    return _extend(crc, address(view), len(view))


@kernel
def of_each(start: int, offsets: np.ndarray, crcs: np.ndarray) -> None:
    """Fills `crcs` with the CRCs of the bytes between `offsets` from an address."""
    for index in range(len(crcs)):
        crcs[index] = crc_at(start + offsets[index], offsets[index + 1] - offsets[index])


@inline
def crc_at(at: int, size: int) -> int:
    """Returns the CRC of the bytes at an address."""
    if size >= 3 * _LANE:
        return _extend(0, at, size)
    return _add_bytes(_ONES, at, size) ^ _ONES


@inline
def crc_of_word(word: int) -> int:
    """Returns the CRC of an integer's eight bytes."""
    return _add_word(_ONES, word) ^ _ONES


@inline
def mask(crc: int) -> int:
    """Returns a CRC as a TFRecord frame stores it."""
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & _ONES


@kernel
def _extend(crc: int, at: int, size: int) -> int:
    state, end = crc ^ _ONES, at + size
    while end - at >= 3 * _LANE:
        first = second = third = 0  # so that no lane waits for the lanes before
        for word in range(at, at + _LANE, 8):
            first = _add_word(first, load64(word))
            second = _add_word(second, load64(word + _LANE))
            third = _add_word(third, load64(word + 2 * _LANE))
        state = _past_lane(_past_lane(_past_lane(state) ^ first) ^ second) ^ third
        at += 3 * _LANE
    return _add_bytes(state, at, end - at) ^ _ONES


@inline
def _past_lane(state: int) -> int:
    """Returns the state after a lane of zeros."""
    moved = 0
    for place in range(4):
        moved ^= _LANE_TABLES[3 - place, state >> 8 * place & 0xFF]
    return moved


@inline
def _add_bytes(state: int, at: int, size: int) -> int:
    odd, head = size & 7, 0
    if size >= 8:
        head = load64(at)
    else:
        for place in range(size):
            head |= load8(at + place) << 8 * place
    # The odd bytes go first, as one word that starts with zeros, which leave a state of 0 as it is.
    state = _add_word(0, (head ^ state) << 63 - 8 * odd << 1) ^ state >> 8 * odd
    at, end = at + odd, at + size
    while at < end:
        state = _add_word(state, load64(at))
        at += 8
    return state


@inline
def _add_word(state: int, word: int) -> int:
    by_instruction = _crc_instruction(state, word)
    if by_instruction >= 0:  # settled when compiling
        return by_instruction
    word, state = word ^ state, 0
    for place in range(8):
        state ^= _TABLES[7 - place, word >> 8 * place & 0xFF]
    return state


@instruction
def _crc_instruction(context: Any, builder: Any, state: Any, word: Any) -> Any:
    """Returns the state after eight more bytes, or -1 on a processor with no instruction for it."""
    from llvmlite import ir
    from numba.core.cgutils import get_or_insert_function

    triple, _, features = context.codegen().magic_tuple()
    i32, i64 = ir.IntType(32), ir.IntType(64)
    if triple.startswith("x86_64") and "+crc32" in features.split(","):
        name, kind = "llvm.x86.sse42.crc32.64.64", i64
    elif triple.startswith(("aarch64", "arm64")) and "+crc" in features.split(","):
        name, kind = "llvm.aarch64.crc32cx", i32
    else:
        return i64(-1)
    function = get_or_insert_function(builder.module, ir.FunctionType(kind, [kind, i64]), name)
    result = builder.call(function, [builder.trunc(state, kind), word])
    return builder.zext(builder.trunc(result, i32), i64)


def _tables(count: int) -> np.ndarray:
    """Returns the lookup tables: `[n, byte]` is the CRC state after `byte` and n zero bytes."""
    states = np.arange(256, dtype=np.uint32)
    for _ in range(8):
        states = states >> 1 ^ (states & 1) * np.uint32(_POLYNOMIAL)
    tables = [states]
    while len(tables) < count:
        tables.append(tables[-1] >> 8 ^ states[tables[-1] & 0xFF])
    return np.stack(tables)


_TABLES, _LANE_TABLES = _tables(8), _tables(_LANE)[-4:]
