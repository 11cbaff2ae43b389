"""Random and damaged records, against protobuf. Set EVENSHARD_FUZZ_ROUNDS for a longer run."""

import os
import random
import struct

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet
from tensorflow.core.example import example_pb2, feature_pb2

from readers.decoding.decode import TooManyFeatures, decode
from tfrecord_io.codec.records import Frames

ROUNDS = int(os.environ.get("EVENSHARD_FUZZ_ROUNDS", 2))
NAMES = [b"", b"a", b"a\0", b"12345678", b"a_long_name_of_mine", b"b_long_name_of_mine", b"n" * 130]
GROUP = 3


def sequence_example_class():
    """TensorFlow's message with its maps as lists of entries, which are the same on the wire.

    Protobuf's C++ parser keeps an entry that has an unknown field, and Python's would drop it.
    """
    files = [
        descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        for module in (feature_pb2, example_pb2)
    ]
    for message in files[0].message_type:
        for entry in message.nested_type:
            entry.options.map_entry = False
            entry.field[0].type = entry.field[0].TYPE_BYTES
    return message_factory.GetMessages(files)["tensorflow.SequenceExample"]


SequenceExample = sequence_example_class()


def has_group(message):
    inner = [value for about, value in message.ListFields() if about.message_type]
    inner = [one for value in inner for one in (value if hasattr(value, "add") else [value])]
    is_here = any(field.wire_type == GROUP for field in UnknownFieldSet(message))
    return is_here or any(map(has_group, inner))


def by_protobuf(record):
    """Each feature's values and each feature list's steps, or None for a record to refuse."""

    def values(feature):
        kind = feature.WhichOneof("kind")
        return list(getattr(feature, kind).value) if kind else []

    try:
        message = SequenceExample.FromString(record)
        context, lists = message.context.feature, message.feature_lists.feature_list
        row = {(0, entry.key.decode()): values(entry.value) for entry in context}
        row |= {(1, entry.key.decode()): list(map(values, entry.value.feature)) for entry in lists}
    except (DecodeError, UnicodeDecodeError):
        return None
    return None if has_group(message) or (record and not message.ListFields()) else row


def expected_column(cells, is_list):
    features = [one for cell in cells if cell for one in (cell if is_list else [cell])]
    kinds = {type(value) for feature in features for value in feature}
    is_scalar = all(len(feature) <= 1 for feature in features)

    def shown(feature):
        if bytes in kinds:
            feature = [str(np.float32(v)) if isinstance(v, float) else v for v in feature]
            feature = [v if isinstance(v, bytes) else str(v).encode() for v in feature]
        elif float in kinds:
            feature = list(map(float, feature))
        return (feature or [None])[0] if is_scalar else feature

    if is_list:
        return [None if cell is None or not features else list(map(shown, cell)) for cell in cells]
    return [None if cell is None else shown(cell) for cell in cells]


def expected_columns(rows):
    columns = {}
    for key in sorted({key for row in rows for key in row}):
        name = f"feature_lists.{key[1]}" if key[1] in columns else key[1]
        columns[name] = expected_column([row.get(key) for row in rows], key[0])
    return columns


def as_bytes(value):
    if isinstance(value, list):
        return list(map(as_bytes, value))
    return value.encode() if isinstance(value, str) else value


def framed(records):
    """With bytes in place of lengths and checksums that would show in any value read from them."""
    frames = [b"\xfe" * 12 + record + b"\x01" * 4 for record in records]
    return Frames(np.frombuffer(b"".join(frames), np.uint8), np.cumsum([0, *map(len, frames)]))


def check(records):
    rows = list(map(by_protobuf, records))
    expected = expected_columns([row for row in rows if row is not None])
    columns, malformed, _ = decode(framed(records), 1000)
    for record, row, is_refused in zip(records, rows, malformed, strict=True):
        assert is_refused == (row is None), record
    assert columns.keys() == expected.keys()
    for name, column in columns.items():
        column.validate(full=True)
        assert repr(as_bytes(column.to_pylist())) == repr(expected[name]), name


def varint(value, padding=0):
    value &= 2**64 - 1
    size = min(max(-(-value.bit_length() // 7), 1) + padding, 10)
    return bytes(value >> 7 * at & 0x7F | (at < size - 1) << 7 for at in range(size))


def field(number, content):
    return varint(number << 3 | 2) + varint(len(content)) + content


class Writer:
    """Writes records in every way that the wire format allows."""

    def __init__(self, seed, oddness):
        self.rng, self.oddness = random.Random(seed), oddness
        self.kinds = {name: self.rng.choice([[1], [2], [3], [2, 3], [1, 2, 3]]) for name in NAMES}
        self.counts = {name: self.rng.choice([[1], [0, 1], [2], [0, 1, 3, 40]]) for name in NAMES}

    def is_odd(self):
        return self.rng.random() < self.oddness

    def varint(self, value):
        return varint(value, self.rng.randint(1, 3) if self.is_odd() else 0)

    def message(self, number, fields):
        if self.is_odd():
            form, value = self.rng.choice(
                [(0, varint(-1)), (1, bytes(8)), (2, b"\1z"), (5, b"abcd")]
            )
            unknown = self.rng.choice([7, 300] if form == 2 else [1, 2, 7, 300])
            fields = [*fields, varint(unknown << 3 | form) + value]
        if self.is_odd():
            fields = self.rng.sample(fields, len(fields))
        content = b"".join(fields)
        return self.varint(number << 3 | 2) + self.varint(len(content)) + content

    def some(self, make):
        return [make() for _ in range(self.rng.choice([0, 2]) if self.is_odd() else 1)]

    def values(self, name):
        rng, kind = self.rng, self.rng.choice(self.kinds[name])
        count = range(rng.choice(self.counts[name]))
        if kind == 1:
            return self.message(1, [field(1, rng.choice([*NAMES, b"\xff"])) for _ in count])
        if kind == 2:
            tag, values = b"\x0d", [struct.pack("<f", rng.gauss(0, 9)) for _ in count]
        else:
            numbers = [rng.randint(-(2**61), 2**63 - 1) >> rng.randrange(64) for _ in count]
            tag, values = b"\x08", list(map(self.varint, numbers))
        packed = [field(1, b"".join(values))]
        return self.message(kind, [tag + value for value in values] if self.is_odd() else packed)

    def feature(self, number, name):
        return self.message(number, self.some(lambda: self.values(name)))

    def steps(self, name):
        return self.message(2, [self.feature(1, name) for _ in range(self.rng.randrange(3))])

    def entry(self, half, name):
        values = self.some(lambda: self.feature(2, name) if half == 1 else self.steps(name))
        return self.message(1, [field(1, name), *values])

    def record(self):
        halves = self.rng.choice([[1], [1], [1, 2], [2, 1, 2, 1]])
        names = [self.rng.choices(NAMES, k=self.rng.randrange(5)) for _ in halves]
        return b"".join(
            self.message(half, [self.entry(half, name) for name in its])
            for half, its in zip(halves, names, strict=True)
        )

    def damaged(self):
        record = bytearray(self.record())
        at = self.rng.randrange(len(record))
        noise = self.rng.choice([[record[at] ^ 1 << self.rng.randrange(8)], [0xFF] * 9, [0], []])
        record[at : self.rng.choice([at, at + 1, at + 1, at + 1, len(record)])] = noise
        return bytes(record)


@pytest.mark.parametrize("oddness", [0, 0.2])
def test_records_read_as_protobuf_reads_them(oddness):
    for seed in range(ROUNDS):
        writer = Writer(seed, oddness)
        records = [writer.record() for _ in range(700 if seed % 8 == 0 else 20)]
        assert None not in map(by_protobuf, records)
        check(records)


def test_damaged_records_are_refused_or_read_as_protobuf_reads_them():
    for seed in range(40 * ROUNDS):
        writer = Writer(seed, seed % 2 / 10)
        check([writer.damaged() for _ in range(6)])


def integers(name, values):
    packed = field(3, field(1, b"".join(map(varint, values))))
    return field(1, field(1, field(1, name) + field(2, packed)))


def test_late_records_may_be_larger_than_the_first_and_have_other_names():
    check([integers(b"a", [1])] * 600 + [integers(b"a", range(9000)) + integers(b"b", [5])])


def test_many_names_are_told_apart_up_to_a_limit():
    records = [b"".join(integers(b"%d_with_the_same_end" % n, [n]) for n in range(300))]
    check(records)
    assert len(decode(framed(records), 300)[0]) == 300
    with pytest.raises(TooManyFeatures):
        decode(framed(records), 299)
