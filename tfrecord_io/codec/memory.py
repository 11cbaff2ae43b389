"""Reads and writes memory by address, for compiled code. Words are little-endian, unaligned.

With addresses, one compiled loop serves buffers of any type and number. Whoever takes an address
must keep its array alive for as long as the address is used.
"""

from typing import Any

import numpy as np

from tfrecord_io.codec.jit import inline, instruction


def address(array: np.ndarray) -> int:
    """Returns the address of a contiguous array. For use from Python."""
    assert array.flags.c_contiguous
    return array.ctypes.data


@inline
def address_of(array: np.ndarray) -> int:
    """Returns the address of a contiguous array. For use from compiled code."""
    return np.int64(array.ctypes.data)  # type: ignore[return-value]


def _pointer(builder: Any, at: Any, bits: int) -> Any:
    return builder.inttoptr(at, type(at.type)(bits).as_pointer())


def _load(bits: int) -> Any:
    def generate(context: Any, builder: Any, at: Any) -> Any:
        word = builder.load(_pointer(builder, at, bits), align=1, typ=type(at.type)(bits))
        return builder.zext(word, at.type)

    return instruction(generate)


def _store(bits: int) -> Any:
    def generate(context: Any, builder: Any, at: Any, value: Any) -> None:
        word = builder.trunc(value, type(at.type)(bits))
        builder.store(word, _pointer(builder, at, bits), align=1)

    return instruction(generate)


#: `load16(at)` is the unsigned integer there; only `load64` can be negative.
load8, load16, load32, load64 = map(_load, (8, 16, 32, 64))
#: `store16(at, value)` writes the value's low bits.
store8, store16, store32, store64 = map(_store, (8, 16, 32, 64))


@inline
def load(at: int, width: int) -> int:
    """Returns the integer of 1, 2, 4 or 8 bytes at an address."""
    if width >= 4:
        return load32(at) if width == 4 else load64(at)
    return load16(at) if width == 2 else load8(at)


@instruction
def copy(context: Any, builder: Any, to: Any, source: Any, size: Any) -> None:
    """Copies `size` bytes. The ranges may overlap."""
    from numba.core.cgutils import raw_memmove

    raw_memmove(builder, _pointer(builder, to, 8), _pointer(builder, source, 8), size, 1)


@instruction
def prefetch(context: Any, builder: Any, at: Any) -> None:
    """Asks for the bytes at an address to be brought into the cache. Any address is safe."""
    from llvmlite import ir
    from numba.core.cgutils import get_or_insert_function, int32_t

    pointer = _pointer(builder, at, 8)
    kind = ir.FunctionType(ir.VoidType(), [pointer.type, int32_t, int32_t, int32_t])
    function = get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [pointer, int32_t(0), int32_t(3), int32_t(1)])  # data, to read and keep


@instruction
def leading_zeros(context: Any, builder: Any, word: Any) -> Any:
    return builder.ctlz(word, type(word.type)(1)(0))


@instruction
def trailing_zeros(context: Any, builder: Any, word: Any) -> Any:
    return builder.cttz(word, type(word.type)(1)(0))


@instruction
def without_lowest_bit(context: Any, builder: Any, word: Any) -> Any:
    return builder.and_(word, builder.sub(word, word.type(1)))


@instruction
def shift_right(context: Any, builder: Any, word: Any, bits: Any) -> Any:
    """Returns `word >> bits`, filling with zeros whatever the sign."""
    return builder.lshr(word, bits)


@instruction
def wrapping_product(context: Any, builder: Any, left: Any, right: Any) -> Any:
    """Returns the low 64 bits of a product. Numba's `*` assumes that int64s never overflow."""
    return builder.mul(left, right)


@instruction
def wrapping_sum(context: Any, builder: Any, left: Any, right: Any) -> Any:
    """Returns the low 64 bits of a sum."""
    return builder.add(left, right)


@instruction
def bytes_between(context: Any, builder: Any, at: Any, least: Any, most: Any) -> Any:
    """Returns a bit for each of the 64 bytes at an address, set if `least <= byte <= most`."""
    from llvmlite import ir

    byte = ir.IntType(8)
    vector, first = ir.VectorType(byte, 64), ir.VectorType(ir.IntType(32), 64)([0] * 64)

    def repeated(value: Any) -> Any:
        one = builder.insert_element(vector(None), builder.trunc(value, byte), at.type(0))
        return builder.shuffle_vector(one, one, first)

    block = builder.load(builder.inttoptr(at, vector.as_pointer()), align=1, typ=vector)
    above, span = builder.sub(block, repeated(least)), repeated(builder.sub(most, least))
    return builder.bitcast(builder.icmp_unsigned("<=", above, span), at.type)
