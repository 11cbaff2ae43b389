"""NumPy's .npy files. Only the header and raw values are read, so nothing is unpickled."""

import io
import math
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from tokenize import TokenError
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from readers.errors import BuildError
from readers.faults import too_many_columns
from readers.formats import FilePart, FileRange, Format, ParsedRows, each_part
from readers.formats.nested import plain
from readers.options import MAX_COLUMNS, ReadOptions
from tfrecord_io.schema import Shape

_ZIP = b"PK\x03\x04"
_SURROGATES = 0xD800 >> 11  # the bits that all of them share
_LONGEST_HEADER = 64 * MAX_COLUMNS  # NumPy's own limit allows only some hundreds of fields
#: A unit of time such as [s/0] or [0s], with which NumPy divides by zero and ends the process.
_ZERO_UNIT = re.compile(rb"[mM]8\[(0+\D|\w+/)")
#: What NumPy raises for a header that it did not write.
_BAD_HEADER = (
    ValueError,
    TypeError,
    LookupError,
    SyntaxError,
    TokenError,
    RecursionError,
    MemoryError,
)


@dataclass(frozen=True)
class _NpyHeader:
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype
    size: int  # the values start here

    @property
    def row_values(self) -> int:
        return math.prod(self.shape[1:])


def divide(part: FilePart, options: ReadOptions) -> Iterator[FileRange]:
    """Yields ranges of rows, of about a chunk's size each."""
    with part.open() as file:
        header = _read_header(file, part.path)
    rows, row_size = header.shape[0], header.row_values * header.dtype.itemsize
    step = max(options.chunk_size // row_size, 1)
    for start in range(0, rows, step):
        stop = min(start + step, rows)
        yield FileRange(start, stop, (stop - start) * row_size)


def parse(part: FilePart, options: ReadOptions) -> ParsedRows:
    with part.open() as file:
        header = _read_header(file, part.path)
        array = _read_rows(file, header, part.start, part.stop or header.shape[0])
    _check_texts(array, part.path)
    if options.pair_array:
        return _pairs(array, header, part.path)
    if array.dtype.names:
        if options.per_file and len(array) > 1:
            raise BuildError(
                f"{part.path} has {len(array):,} records with named fields, but --per-file takes "
                "one.\nFor steps of a sequence, use a pattern such as '{id}.npy' with "
                "--sequence-id id; for one example per record, leave --per-file out."
            )
        return _columns({name: array[name] for name in array.dtype.names})
    if options.per_file:
        steps = array.reshape(-1, 1) if array.ndim == 1 else array  # [time, channels, ...]
        channels = _names(options, steps.shape[1], part.path) if steps.ndim == 2 else ()
        return _columns({"sequence": steps[None]}, varying=True, channels=channels)
    if array.ndim > 2:
        return _columns({"tensor": array})
    table = array.reshape(len(array), -1)
    return _columns(dict(zip(_names(options, table.shape[1], part.path), table.T, strict=True)))


def _check_texts(array: np.ndarray, path: str) -> None:
    for values in [array[name] for name in array.dtype.names] if array.dtype.names else [array]:
        if values.dtype.kind == "U" and values.itemsize:
            codes = np.frombuffer(values.tobytes(), f"{values.dtype.byteorder}u4")
            if ((codes > sys.maxunicode) | (codes >> 11 == _SURROGATES)).any():
                raise BuildError(f"{path} holds text that is not Unicode. Save it as bytes.")


def _pairs(array: np.ndarray, header: _NpyHeader, path: str) -> ParsedRows:
    if array.ndim < 3 or array.shape[1] != 2 or array.dtype.names:
        raise BuildError(
            f"{path} has shape {header.shape}, but --pair-array needs (n, 2, length).\nSave it in "
            "that shape, or leave the flag out."
        )
    return _columns({"source": array[:, 0], "target": array[:, 1]}, varying=True)


def _names(options: ReadOptions, count: int, path: str) -> tuple[str, ...]:
    names = options.dialect.column_names
    if count > MAX_COLUMNS and not options.per_file:
        raise too_many_columns(path, "Save it with a third axis, as array[..., None].")
    if names and len(names) != count:
        raise BuildError(
            f"{path} has {count} columns, but --column-names gives {len(names)}. Name every column."
        )
    return names or tuple(f"c{index}" for index in range(count))


def _columns(
    arrays: dict[str, np.ndarray], varying: bool = False, channels: tuple[str, ...] = ()
) -> ParsedRows:
    """Makes a column of each array. With `varying`, axis 1 may differ between files."""
    columns = {}
    shapes: dict[str, Shape] = {}
    for name, array in arrays.items():
        columns[name] = _arrow(array.ravel())
        if array.ndim > 1:
            offsets = np.arange(len(array) + 1) * array[0].size
            columns[name] = pa.LargeListArray.from_arrays(offsets, columns[name])
            shapes[name] = (None if varying else array.shape[1], *array.shape[2:])
    named = {"sequence": channels} if channels else {}
    table = pa.table(columns)
    return ParsedRows(table, np.arange(len(table)) + 1, shapes=shapes, channels=named)


def _arrow(values: np.ndarray) -> pa.Array:
    if values.dtype.kind in "SU":
        return pa.array(values.astype(object))  # Arrow would cut each at its first zero byte
    if values.dtype.kind == "M":
        texts = np.datetime_as_string(values)
        return pa.array(texts, mask=np.isnat(values))
    if values.dtype.kind == "m":
        return pa.array(values / np.timedelta64(1, "s"))
    return plain(pa.array(values.astype(values.dtype.newbyteorder("="), copy=False)))


def _read_header(file: BinaryIO, path: str) -> _NpyHeader:
    if file.read(len(_ZIP)) == _ZIP:
        raise BuildError(f"{path} is an .npz archive. Unzip it, and give the .npy files inside.")
    file.seek(0)
    formats = np.lib.format
    try:
        major, minor = formats.read_magic(file)
        if major not in (1, 2, 3) or minor:
            raise ValueError(f"its version is {major}.{minor}")
        start, length = file.tell(), int.from_bytes(file.read(2 if major == 1 else 4), "little")
        if _ZERO_UNIT.search(file.read(min(length, _LONGEST_HEADER))):
            raise ValueError("its unit of time is not valid")
        file.seek(start)
        read = formats.read_array_header_1_0 if major == 1 else formats.read_array_header_2_0
        shape, fortran_order, dtype = read(file, max_header_size=_LONGEST_HEADER)
        if any(isinstance(size, bool) for size in shape) or dtype.shape:
            raise ValueError("its shape is not valid")
        if major == 3 and dtype.names:  # the same header as version 2, but its names are UTF-8
            dtype.names = tuple(name.encode("latin-1").decode() for name in dtype.names)
        "".join(dtype.names or ()).encode()  # Arrow takes no name that has a lone surrogate
    except _BAD_HEADER as error:
        reason = str(error).partition("\n")[0][:100]
        raise BuildError(
            f"{path} is not a .npy file ({reason}). Save it with numpy.save, or give its --format."
        ) from None
    header = _NpyHeader(shape, fortran_order, dtype, file.tell())
    _check(header, file.seek(0, io.SEEK_END), path)
    return header


def _check(header: _NpyHeader, file_size: int, path: str) -> None:
    dtype = header.dtype
    if dtype.hasobject:
        raise BuildError(
            f"{path} holds pickled Python objects, which are never loaded. Save an array of "
            "numbers. For sequences of different lengths, save one file each and read them with "
            "--per-file."
        )
    for kind in [dtype[name].base for name in dtype.names] if dtype.names else [dtype]:
        is_too_fine = kind.itemsize > 8 if kind.kind == "f" else re.search(r"m8\[\d*as", kind.str)
        if kind.kind not in "biufSUMm" or is_too_fine:
            raise BuildError(f"{path} holds {kind}, which can't be stored. Save it as floats.")
        unit = np.datetime_data(kind)[0] if kind.kind in "Mm" else None
        if unit == "generic":
            raise BuildError(
                f"{path} holds {kind} with no unit. Give it one, as in {kind.name}[s]."
            )
        if kind.kind == "m" and unit in ("Y", "M"):
            raise BuildError(
                f"{path} holds {kind}. Durations are stored as seconds, and months and years have "
                "no fixed length.\nSave them as counts, with array.astype('int64')."
            )
    if min(header.shape, default=0) <= 0 or not dtype.itemsize:
        raise BuildError(f"{path} has no rows: its shape is {header.shape}. Remove it.")
    expected = header.size + math.prod(header.shape) * dtype.itemsize
    if file_size != expected:
        fault = "is truncated" if file_size < expected else "holds more than one array"
        raise BuildError(
            f"{path} {fault}: it has {file_size:,} bytes, but its shape {header.shape} takes "
            f"{expected:,}. Save it again, with one numpy.save call for each file."
        )


def _read_rows(file: BinaryIO, header: _NpyHeader, start: int, stop: int) -> np.ndarray:
    def read(first: int, count: int) -> bytes:
        file.seek(header.size + first * header.dtype.itemsize)
        return file.read(count * header.dtype.itemsize)

    rows, count, width = header.shape[0], stop - start, header.row_values
    if header.fortran_order and count < rows:  # each column lies apart
        data = b"".join(read(column * rows + start, count) for column in range(width))
    else:
        data = read(start * width, count * width)
    values = np.frombuffer(data, header.dtype)
    return values.reshape((count, *header.shape[1:]), order="F" if header.fortran_order else "C")


FORMAT = Format(
    each_part(parse), divide=divide, samples=lambda options: options.per_file, unit="row"
)
