"""Reads a file through the readers' core, and checks that no way of cutting it shows."""

import tempfile
from dataclasses import dataclass

import readers
from readers.errors import BuildError
from readers.options import Input, ReadOptions
from readers.rows import LINE
from readers.storage import Storage


@dataclass
class Found:
    columns: dict
    values: dict
    lines: list
    rejects: list  # (line, reason)


def read(pattern, chunk_sizes=(1, 1 << 20), **options):
    first, *others = (_read_once(pattern, chunk_size=size, **options) for size in chunk_sizes)
    for other in others:
        assert (other, list(other.values)) == (first, list(first.values)), f"{other} != {first}"
    return first


def _read_once(pattern, **options):
    with tempfile.TemporaryDirectory() as scratch:
        reading = ReadOptions((Input(str(pattern)),), **options)
        layout, rows = readers.read_all(reading, Storage(scratch))
        if len(rows.rejects) and not reading.skip_errors:  # as the build does
            raise BuildError(rows.rejects["message"][0].as_py())
        return Found(
            layout.columns,
            rows.table.select(list(layout.columns)).to_pydict(),
            rows.table[LINE].to_pylist(),
            [(reject["line"], reject["reason"]) for reject in rows.rejects.to_pylist()],
        )
