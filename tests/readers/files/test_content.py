"""Compressions and encodings, and files that are not what they were taken for."""

import gzip
import io
import lzma
import zipfile
import zlib

import pytest
from backports import zstd

from readers.errors import BuildError

TEXT = "n\tname\r\n1\tZoë 🙂\r\n2\t上\r\n"  # 上 has the byte of a line feed in UTF-16
VALUES = {"n": [1, 2], "name": ["Zoë 🙂", "上"]}


def long_zstd(data):
    """As `zstd --long=31` writes from a pipe."""
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    return packer.compress(data) + packer.flush()


@pytest.mark.parametrize(
    ("ending", "pack"), [("zst", long_zstd), ("xz", lzma.compress), ("deflate", zlib.compress)]
)
def test_other_compressions_are_read_whole_or_named_as_damaged(table, ending, pack):
    packed, name = pack(TEXT.encode()), f"a.csv.{ending}"
    assert table(packed, name).values == VALUES
    for size in (3, len(packed) // 2, len(packed) - 1):
        with pytest.raises(BuildError, match=f"{name} is damaged or truncated"):
            table(packed[:size], name)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-8"])
@pytest.mark.parametrize("flags", [{}, {"encoding": "cp1252"}])
def test_a_byte_order_mark_settles_the_encoding(either, encoding, flags):
    assert either(f"\ufeff{TEXT}".encode(encoding), **flags).values == VALUES


def test_the_mark_counts_in_a_packed_file_and_in_any_text_format(table):
    packed = gzip.compress('{"a": "é"}\n{"a": "上"}\n'.encode("utf-16"))
    assert table(packed, "a.jsonl.gz").values == {"a": ["é", "上"]}


def test_utf_32_is_not_misread_as_utf_16(table):
    with pytest.raises(BuildError, match="--encoding"):
        table(TEXT.encode("utf-32"))
    assert table(TEXT.encode("utf-32"), encoding="utf-32").values == VALUES


def zipped(name):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr(name, "1,2\n")
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "what"),
    [
        ("a.xlsx", zipped("[Content_Types].xml"), "workbook"),
        ("a.xlsx", zipped("docProps/app.xml"), "workbook"),
        ("a.csv", zipped("xl/workbook.xml"), "workbook"),
        ("a.xls", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0\0", "workbook"),
        ("a.zip", zipped("a.csv"), "zip archive"),
        ("000000_0", b"PAR1\x15\0\x15\xff", "--format parquet"),
        ("a.csv", gzip.compress(b"1,2\n"), "Add .gz"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_not_text_is_named_as_what_it_is(table, name, content, what):
    with pytest.raises(BuildError, match=f"(?s)^{name}: .*{what}"):
        table(content, name, chunk_sizes=[40, 1000])
