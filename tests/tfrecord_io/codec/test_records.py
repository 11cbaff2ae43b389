import io
from itertools import pairwise

import pytest
import tensorflow as tf

from tfrecord_io.codec.records import DamagedRecords, read_records

RECORDS = [b"first", b"", b"x" * 40, b"\0"]
ENDS = [21, 37, 93, 110]


@pytest.fixture
def framed(tmp_path):
    with tf.io.TFRecordWriter(str(tmp_path / "f")) as writer:
        for record in RECORDS:
            writer.write(record)
    return (tmp_path / "f").read_bytes()


def read(data, block_size=1000):
    blocks = read_records(io.BytesIO(data).read, block_size)
    return [
        b.data[start + 12 : end - 4].tobytes() for b in blocks for start, end in pairwise(b.offsets)
    ]


def test_reads_what_tensorflow_wrote_in_blocks_of_any_size(framed):
    for block_size in range(1, len(framed) + 2):
        assert read(framed, block_size) == RECORDS


@pytest.mark.parametrize("block_size", [5, 1000])
def test_any_flipped_bit_or_cut_names_its_record(framed, block_size):
    for at in range(len(framed)):
        number = 1 + sum(end <= at for end in ENDS)
        with pytest.raises(DamagedRecords, match=f"checksum in record {number}"):
            read(framed[:at] + bytes([framed[at] ^ 4]) + framed[at + 1 :], block_size)
        if at not in [0, *ENDS]:
            with pytest.raises(DamagedRecords, match=f"truncated in record {number}"):
                read(framed[:at], block_size)
