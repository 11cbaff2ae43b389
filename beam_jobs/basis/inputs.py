"""Records a dataset's input files, and finds the files that are new to it.

A file is identified by the digest of its rows. A file that still has its recorded path, size and
version is not read again.
"""

import os
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.basis.dataset import INPUTS_NAME, EarlierDataset
from readers import FileGroup, arrays
from readers.errors import BuildError
from readers.faults import shell_flag
from readers.files.compression import DAMAGE, compression_of, unpacked
from readers.files.listing import printable
from readers.files.splits import is_held_out, spelled_as, split_in
from readers.options import FRAME
from tfrecord_io import storage
from tfrecord_io.storage import FileStatus, is_url

#: A file and its aligned file of targets are one row, with a line break between their paths.
_LISTED = pa.schema(
    {
        "file": pa.int64(),  # its index among all inputs
        "path": pa.string(),
        "size": pa.int64(),
        "version": pa.string(),
        "fields": pa.string(),  # what its path says of its rows, and its split
    }
)
#: What is added up over a file's chunks. A file that added no rows, such as a copy, has zeros.
_SUMS = pa.schema(
    {
        "digest": pa.uint64(),
        "rows": pa.int64(),
        "chance": pa.float64(),  # that two rows are equal by coincidence, times the rows
    }
)
#: Commit c36f7cf recorded none of those, but a CRC-32 of each file of a small input.
_HELD = pa.schema([*_LISTED, *_SUMS, ("crc32", pa.int64())])
_CRC_BYTES = 64 << 20  # the largest file that has one


def table_of(groups: Sequence[FileGroup]) -> pa.Table:
    """Returns a row for each listed file."""
    tables, real = [_LISTED.empty_table()], _RealPaths()
    for group in groups:
        paths, sizes, versions = _columns(real, *group.statuses)
        if group.is_frame:  # each has a folder of its own
            paths = pa.array([f"{os.path.basename(group.first.path)}/{FRAME}"])
        if group.targets:
            others = _columns(real, *zip(*group.targets, strict=True))
            paths = pc.binary_join_element_wise(paths, others[0], "\n")
            sizes = pc.add(sizes, others[1])
            versions = pc.binary_join_element_wise(versions, others[2], "\n")
        count = len(group.paths)
        said = [pa.array(group.fields[name], pa.string()) for name in sorted(group.fields)]
        fields = pc.binary_join_element_wise(pa.repeat(group.split or "", count), *said, "/")
        numbers = np.arange(group.index, group.index + count)
        tables.append(pa.table([numbers, paths, sizes, versions, fields], _LISTED))
    return pa.concat_tables(tables).combine_chunks()


def with_digests(files: pa.Table, shares: pa.Table) -> pa.Table:
    """Adds each file's digest and other totals, from the partial sums made by `Fingerprint`."""
    rows = np.searchsorted(arrays.numbers(files["file"]), arrays.numbers(shares["file"]))
    for name in _SUMS.names:
        totals = np.zeros(len(files), (values := arrays.numbers(shares[name])).dtype)
        np.add.at(totals, rows, values)
        files = arrays.put(files, name, totals)
    return files


def held_files(dataset: EarlierDataset) -> pa.Table:
    """Returns the files of all the dataset's builds, oldest first."""
    tables = [_HELD.empty_table(), *dataset.settled_tables(INPUTS_NAME)]
    held, real = pa.concat_tables(tables, promote_options="default"), _RealPaths()
    paths = ("\n".join(map(real, path.split("\n"))) for path in held["path"].to_pylist())
    return arrays.put(held, "path", pa.array(paths, pa.string())).combine_chunks()


def files_to_read(
    groups: Sequence[FileGroup], held: pa.Table, first: int
) -> tuple[list[FileGroup], list[str]]:
    """Returns the files that may be new, numbered from `first`, and the names of known copies."""
    is_new = ~_among(table_of(groups), held, "path", "size", "version")
    old = held.filter(held["crc32"].is_valid())
    recorded = set(zip(old["size"].to_pylist(), old["crc32"].to_pylist(), strict=True))
    sizes, kept, copies, start = {size for size, _ in recorded}, [], dict[str, None](), 0
    for group in groups:
        positions = np.flatnonzero(is_new[start : start + len(group.paths)]).tolist()
        for at in positions if recorded else ():
            sides = [group.status(at), *group.targets[at : at + 1]]
            if not recorded.isdisjoint(_checksums(sides, sizes)):
                copies[group.paths[at]] = None
        positions = [at for at in positions if group.paths[at] not in copies]
        kept += [group.only(positions, first)] if positions else []
        first, start = first + len(positions), start + len(group.paths)
    if kept:
        kept[0] = replace(kept[0], warnings=tuple(w for group in groups for w in group.warnings))
    return kept, list(copies)


def copies_among(found: pa.Table, held: pa.Table, are_samples: bool) -> np.ndarray:
    """Returns a mask of the files that duplicate a file in the dataset or an earlier new file.

    Small tables can be equal by chance. So a file with different path fields counts as a copy only
    if the original has moved, or if each file is one sample. Raises BuildError if a file in the
    dataset has changed.
    """
    held = held.filter(pc.not_equal(held["digest"], pa.scalar(0, pa.uint64())).fill_null(True))
    identity = ("digest",) if are_samples else ("digest", "fields")
    is_copy, codes = np.ones(len(found), bool), _keys(found, *identity).dictionary_encode().indices
    is_copy[np.unique(arrays.numbers(codes), return_index=True)[1]] = False
    is_copy |= _among(found, held, *identity)
    alike = held.filter(_among(held, found.filter(~is_copy), "digest"))
    is_moved = np.array([not storage.status(path) for path in names(alike)], bool)
    is_copy |= _among(found, alike.filter(is_moved), "digest")
    is_copy &= arrays.numbers(found["rows"]) > 0
    latest = held.take(np.arange(len(held))[::-1])
    had = latest.take(pc.index_in(found["path"].filter(~is_copy), latest["path"]).drop_null())
    for name in names(had.filter(~_among(had, found, "digest"))):
        raise BuildError(
            f"{name} has changed since it was added to the dataset, and --append adds only whole "
            "new files.\nPut new rows in a file of their own. Leave the changed file out of "
            "--input, or rebuild the dataset with --overwrite."
        )
    return is_copy


def check_working_folder(held: pa.Table, dataset: EarlierDataset) -> None:
    """Raises if the dataset's relative patterns now point to none of its original folders."""
    options = dataset.manifest.options
    given = [*options.get("input", ()), *(each for _, each in options.get("split_input", ()))]
    patterns = [each for each in given if not (is_url(each) or each[0] in "/~")]
    roots = (os.path.realpath(re.sub(r"(?s)[^/]*[*?\[{].*", "", each)) for each in patterns)
    is_known = (pc.any(pc.starts_with(held["path"], printable(root))).as_py() for root in roots)
    if patterns and not any(is_known):
        raise BuildError(
            f"The dataset's input pattern, {patterns[0]}, points somewhere else from the current "
            f"folder. The dataset was built from files such as {held['path'][0]}.\nRun from the "
            "folder of its first build, or give --input."
        )


def check_none_held_out(
    groups: Sequence[FileGroup], held: pa.Table, per_file: bool, splits: Iterable[str]
) -> None:
    """Raises BuildError if a new `test.csv` or `test/` would be divided and trained on."""

    def held_out(paths: Iterable[str]) -> dict[tuple[int, str], str]:
        """Maps each held-out name in the paths, and its depth above the file, to a path."""
        parts = {
            (depth, name): path
            for path in paths
            for depth, name in enumerate(reversed(path.split("/")))
            if depth or not per_file  # a sample's own name may be anything
        }
        return {part: path for part, path in parts.items() if is_held_out(split_in(part[1]))}

    pooled = held_out(names(held.filter(pc.match_substring_regex(held["fields"], "^(/|$)"))))
    new = held_out(names(table_of([group for group in groups if not group.split])))
    known = {name for _, name in pooled}
    if FRAME in names(held):  # it has no path, so it counts as a file in the working folder
        known.update(os.getcwd().split("/"))
    shared = {name for _, name in new} & known  # such as /home/test/
    depths = {depth for depth, name in pooled if name not in shared}
    for (depth, name), path in new.items():
        if depth not in depths and name not in shared:
            flag = shell_flag("--split-input", f"{spelled_as(split_in(name), splits)}={path}")
            raise BuildError(
                f"{path} is named as a held-out split, but the dataset divides its input by "
                f"shares, so most of those rows would be trained on.\nPass the file with {flag} in "
                "place of --input, or rename it if its rows should be divided among the splits."
            )


def names(files: pa.Table) -> list[str]:
    """Returns the name to show for each file."""
    paths = files["path"].to_pylist()
    return [FRAME if path.endswith(FRAME) else path.partition("\n")[0] for path in paths]


def copies_warning(copies: Sequence[str]) -> str:
    more = f", as are {len(copies) - 1:,} more files" if copies[1:] else ""
    return f"{copies[0]} is a copy of an input that was already read, so it is skipped{more}."


class _RealPaths:
    """Resolves a file's absolute path, following any symbolic links among its folders."""

    def __init__(self) -> None:
        self._folder = cache(lambda folder: os.path.join(os.path.realpath(folder), ""))

    def __call__(self, path: str) -> str:
        start = path.rfind("/") + 1
        return printable(path if is_url(path) else self._folder(path[:start]) + path[start:])


def _columns(
    real: _RealPaths, paths: Sequence[str], sizes: Sequence[int], versions: Sequence[object]
) -> list[pa.Array]:
    return [pa.array(map(real, paths)), pa.array(sizes), pa.array(versions).cast(pa.string())]


def _keys(table: pa.Table, *columns: str) -> pa.Array:
    texts = (arrays.whole(table[name]).cast(pa.string()) for name in columns)
    return pc.binary_join_element_wise(*texts, "\0")


def _among(table: pa.Table, others: pa.Table, *columns: str) -> np.ndarray:
    """Returns a mask of the rows that match a row of `others` in these columns."""
    found = pc.is_in(_keys(table, *columns), _keys(others, *columns), skip_nulls=True)
    return arrays.numbers(found)


def _checksums(files: Sequence[FileStatus], sizes: set[int]) -> Iterator[tuple[int, int]]:
    """Yields the size and CRC-32 of a file concatenated with its aligned file.

    Reads the stored bytes if their size is in `sizes`, and the decompressed bytes if either file is
    compressed.
    """
    readings: list[list[str | None]] = []  # each has a compression for each file
    if sum(file.size for file in files) in sizes:
        readings.append([None] * len(files))
    if any(named := [compression_of(file.path) for file in files]):
        readings.append(named)
    for compressions in readings:
        data = b""
        with suppress(*DAMAGE):  # type: ignore[arg-type]  # the scan will report it
            for file, compression in zip(files, compressions, strict=True):
                with storage.open(file.path) as packed:
                    data += unpacked(packed, compression).read(_CRC_BYTES + 1)
            yield len(data), zlib.crc32(data)
