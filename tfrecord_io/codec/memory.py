"""Reading and writing at addresses, for compiled code. Words are little-endian and unaligned.

With addresses, one compiled loop serves buffers of any type and number. Whoever takes an address
must keep its array alive for as long as the address is used.
"""

from typing import Any

import numpy as np

from tfrecord_io.codec.jit import instruction


def address(array: np.ndarray) -> int:
    """Where a contiguous array starts. This one is for Python."""
    assert array.flags.c_contiguous
    return array.ctypes.data


def _pointer(builder: Any, at: Any, bits: int) -> Any:
    return builder.inttoptr(at, type(at.type)(bits).as_pointer())


def _load(bits: int) -> Any:
    def load(context: Any, builder: Any, at: Any) -> Any:
        word = builder.load(_pointer(builder, at, bits), align=1, typ=type(at.type)(bits))
        return builder.zext(word, at.type)

    return instruction(load)


def _store(bits: int) -> Any:
    def store(context: Any, builder: Any, at: Any, value: Any) -> None:
        word = builder.trunc(value, type(at.type)(bits))
        builder.store(word, _pointer(builder, at, bits), align=1)

    return instruction(store)


#: `load16(at)` is the unsigned integer there; only `load64` can be negative.
load8, load16, load32, load64 = map(_load, (8, 16, 32, 64))
#: `store16(at, value)` writes the value's low bits.
store8, store16, store32, store64 = map(_store, (8, 16, 32, 64))


@instruction
def copy(context: Any, builder: Any, to: Any, source: Any, size: Any) -> None:
    """Copies `size` bytes between ranges that don't overlap."""
    from numba.core.cgutils import raw_memcpy

    raw_memcpy(builder, _pointer(builder, to, 8), _pointer(builder, source, 8), size, 1)


@instruction
def leading_zeros(context: Any, builder: Any, word: Any) -> Any:
    return builder.ctlz(word, type(word.type)(1)(0))


@instruction
def trailing_zeros(context: Any, builder: Any, word: Any) -> Any:
    return builder.cttz(word, type(word.type)(1)(0))


@instruction
def shift_right(context: Any, builder: Any, word: Any, bits: Any) -> Any:
    """`word >> bits`, filling with zeros whatever the sign."""
    return builder.lshr(word, bits)


@instruction
def wrapping_product(context: Any, builder: Any, left: Any, right: Any) -> Any:
    """The low 64 bits of a product. Numba's `*` takes it that int64s never overflow."""
    return builder.mul(left, right)
