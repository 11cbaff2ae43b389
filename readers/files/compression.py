"""The supported compressions: their file extensions, and how to decompress each."""

import lzma
from collections.abc import Callable
from functools import partial
from typing import Any, BinaryIO

import pyarrow as pa
from backports import zstd
from isal import igzip, isal_zlib

#: What unpacking a damaged file raises.
DAMAGE = (OSError, EOFError, isal_zlib.error, lzma.LZMAError, zstd.ZstdError, pa.ArrowException)

_ENDINGS = {
    **dict.fromkeys(("gz", "gzip"), "gzip"),
    **dict.fromkeys(("zlib", "deflate"), "zlib"),
    **dict.fromkeys(("zst", "zstd"), "zstd"),
    "bz2": "bz2",
    "xz": "xz",
}
_UNPACKERS: dict[str, Callable[..., Any]] = {
    "gzip": igzip.open,  # ISA-L is about three times as fast as zlib
    "zlib": partial(pa.CompressedInputStream, compression="gzip"),  # which takes either header
    "zstd": partial(zstd.open, options={zstd.DecompressionParameter.window_log_max: 31}),
    "bz2": partial(pa.CompressedInputStream, compression="bz2"),
    "xz": lzma.open,
}


def compression_of(path: str) -> str | None:
    """Returns the compression that a file's extension implies, or None."""
    return _ENDINGS.get(path.rpartition(".")[2].lower())


def unpacked(file: BinaryIO, compression: str | None) -> BinaryIO:
    return _UNPACKERS[compression](file) if compression else file
