"""Protobuf's wire format, for compiled code that reads records within their frames."""

from tfrecord_io.codec.jit import inline, subroutine
from tfrecord_io.codec.memory import load8
from tfrecord_io.codec.varints import read_varint

#: The low three bits of a tag say how its value is written. The rest are the field's number.
VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5
#: The tags of fields 1, 2 and 3, when a length follows.
FIRST, SECOND, THIRD = 0x0A, 0x12, 0x1A
#: A `Feature` message holds one of these, by tensorflow/core/example/feature.proto.
BYTES, FLOATS, INTEGERS = FIRST, SECOND, THIRD
#: The one that stores each dtype.
KINDS = {"string": BYTES, "float32": FLOATS, "float64": INTEGERS, "int64": INTEGERS}

_LONGEST_TAG = _LONGEST_LENGTH = 5


@inline
def next_field(at: int, end: int) -> tuple[int, int, int]:
    """The tag of the field at an address, and the start and stop of its value.

    Unless a whole field lies before `end`, the tag is 0 and both addresses are `end`. So it is for
    a group, which no message in the syntax of `tf.train.Example` can have.
    """
    if end - at >= 2:
        tag, size = load8(at), load8(at + 1)
        if tag & 0x87 == DELIMITED and tag >= 8 and size < 0x80 and at + 2 + size <= end:
            return tag, at + 2, at + 2 + size
    return _any_field(at, end)


@subroutine
def _any_field(at: int, end: int) -> tuple[int, int, int]:
    tag, start = read_varint(at, end)
    if start >= end or start - at > _LONGEST_TAG or not 8 <= tag < 2**32:
        return 0, end, end
    form, stop = tag & 7, end + 1
    value, after = read_varint(start, end)
    if form == VARINT:
        stop = after
    elif form == DELIMITED and after - start <= _LONGEST_LENGTH:
        start, stop = after, after + value
    elif form in (FIXED32, FIXED64):
        stop = start + (4 if form == FIXED32 else 8)
    return (tag, start, stop) if stop <= end else (0, end, end)
