"""A dataset's input files: the table that each build records, and which files are new to it.

A file is known by its path, and has changed if its size or version has. Small inputs are the ones
that get copied, checked out and downloaded again, so those have checksums too.
"""

import os
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.basis.dataset import INPUTS_NAME, EarlierDataset
from beam_jobs.output.folder import absolute
from readers import FileGroup, arrays
from readers.errors import BuildError
from readers.files.compression import compression_of
from readers.files.listing import format_of, printable
from readers.files.patterns import expand
from readers.options import FRAME
from tfrecord_io import storage
from tfrecord_io.storage import FileStatus, is_url

#: A local input of at most this many files and bytes has checksums. They then cost under 0.1 s.
_FEW_FILES, _FEW_BYTES = 1000, 64 << 20
#: A file and its aligned file of targets are one row, with a line break between their paths.
_SCHEMA = pa.schema(
    {
        "path": pa.string(),
        "size": pa.int64(),
        "version": pa.string(),
        "crc32": pa.int64(),
        "fields": pa.string(),  # what its path says of its rows, and its split
    }
)
_LEAVE_OUT = "Leave it out of --input, or build the dataset anew with --overwrite."


@dataclass(frozen=True)
class NewFiles:
    """The files that a dataset doesn't hold, numbered on from those that it does."""

    groups: list[FileGroup]
    warnings: list[str]


def table_of(groups: Sequence[FileGroup]) -> pa.Table:
    """Returns the table to record, with a row for each file."""
    table = _listed(groups)
    is_small = len(table) <= _FEW_FILES and pc.sum(table["size"]).as_py() <= _FEW_BYTES
    if not is_small:
        return table
    checksums = [_checksum(sides) for group in groups for sides in _sides(group)]
    return table.set_column(3, "crc32", pa.array(checksums, pa.int64()))


def write(table: pa.Table, path: str) -> None:
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with storage.create(path) as file, pa.ipc.new_stream(file, _SCHEMA, options=options) as stream:
        stream.write_table(table)


def new_files(groups: Sequence[FileGroup], dataset: EarlierDataset, is_named: bool) -> NewFiles:
    """Returns the files to add. `is_named` says whether this build was given its own patterns.

    Raises BuildError for a file that has changed, or that may or may not be new.
    """
    found, held = _listed(groups), _held(dataset)
    sides = _Sides(groups)
    places = pc.index_in(found["path"], held["path"].combine_chunks())
    is_new = arrays.numbers(places.is_null()).copy()
    had = held.take(places)
    differs = pc.or_(*(pc.not_equal(found[key], had[key]) for key in ("size", "version")))
    for row in np.flatnonzero(arrays.numbers(differs.fill_null(False))).tolist():
        if not _has_content(had.slice(row, 1).to_pylist()[0], sides[row]):
            raise BuildError(
                f"{sides[row][0].path} has changed since the dataset took it in, and --append "
                f"adds only whole new files.\nPut new rows in a file of their own. {_LEAVE_OUT}"
            )
    copies = list(_copies(found, np.flatnonzero(is_new), held, sides))
    is_new[[row for row, _ in copies]] = False
    if not dataset.manifest.settled:
        is_new &= ~_unrecorded(found, dataset)
    if is_new.all() and not is_named:
        _check_working_folder(held, dataset)
    warnings = []
    if copies:
        more = f", as are {len(copies) - 1:,} more" if copies[1:] else ""
        warnings.append(
            f"{sides.name(copies[0][0])} is a copy of an input that the dataset holds{more}, and "
            "is left out."
        )
    kept, index, start = [], dataset.manifest.inputs.get("files", 0), 0
    for group in groups:
        positions = np.flatnonzero(is_new[start : start + len(group.paths)]).tolist()
        kept += [group.only(positions, index)] if positions else []
        index, start = index + len(positions), start + len(group.paths)
    if kept:
        about_folders = (text for group in groups for text in group.warnings)
        kept[0] = replace(kept[0], warnings=(*about_folders, *warnings))
    return NewFiles(kept, warnings)


class _Sides:
    """The status of each listed file, and of its aligned file, by its row."""

    def __init__(self, groups: Sequence[FileGroup]) -> None:
        self._groups = groups
        self._bounds = arrays.bounds_of(np.array([len(group.paths) for group in groups]))

    def __getitem__(self, row: int) -> list[FileStatus]:
        group, position = self._place(row)
        return [group.status(position), *group.targets[position : position + 1]]

    def name(self, row: int) -> str:
        group, position = self._place(row)
        return group.paths[position]

    def _place(self, row: int) -> tuple[FileGroup, int]:
        number = int(np.searchsorted(self._bounds, row, "right")) - 1
        return self._groups[number], row - int(self._bounds[number])


def _sides(group: FileGroup) -> Iterator[list[FileStatus]]:
    return (list(filter(None, pair)) for pair in zip_longest(group.each_status(), group.targets))


def _listed(groups: Sequence[FileGroup]) -> pa.Table:
    tables = []
    for group in groups:
        columns = _columns(*group.statuses)
        if group.is_frame:  # each has a folder of its own and one name, so a copy is recognised
            columns[0] = pa.array([f"{os.path.basename(group.first.path)}/{FRAME}"])
        if group.targets:
            paths, sizes, versions = _columns(*zip(*group.targets, strict=True))
            join = pc.binary_join_element_wise
            columns = [
                join(columns[0], paths, "\n"),
                pc.add(columns[1], sizes),
                join(columns[2], versions, "\n"),
            ]
        count = len(group.paths)
        said = [pa.array(group.fields[name], pa.string()) for name in sorted(group.fields)]
        fields = pc.binary_join_element_wise(pa.repeat(group.split or "", count), *said, "/")
        tables.append(pa.table([*columns, pa.nulls(count, pa.int64()), fields], _SCHEMA))
    return pa.concat_tables(tables).combine_chunks()


def _columns(
    paths: Sequence[str], sizes: Sequence[int], versions: Sequence[object]
) -> list[pa.Array]:
    """Returns columns of absolute paths, sizes and versions. The paths share one pattern."""
    shared = os.path.commonprefix([min(paths), max(paths)])  # noqa: RUF071
    root = shared[: shared.rfind("/") + 1]
    whole = root if is_url(root) else os.path.join(os.path.realpath(root), "")
    names = pc.utf8_slice_codeunits(pa.array(map(printable, paths)), len(printable(root)))
    paths = pc.binary_join_element_wise(printable(whole), names, "")
    return [paths, pa.array(sizes, pa.int64()), pa.array(versions).cast(pa.string())]


def _held(dataset: EarlierDataset) -> pa.Table:
    tables = [_SCHEMA.empty_table()]
    for path in dataset.settled(INPUTS_NAME):
        try:
            tables.append(pa.ipc.open_stream(storage.read_bytes(path)).read_all().cast(_SCHEMA))
        except (OSError, ValueError) as error:
            raise BuildError(f"{path}, the list of input files, can't be read: {error}") from None
    return pa.concat_tables(tables).combine_chunks()


def _checksum(sides: Sequence[FileStatus]) -> int | None:
    crc = 0
    for side in sides:
        if is_url(side.path):
            return None
        try:
            crc = zlib.crc32(storage.read_bytes(side.path), crc)
        except OSError:  # reading it will say why
            return None
    return crc


def _has_content(had: dict[str, object], sides: Sequence[FileStatus]) -> bool:
    is_as_large = had["size"] == sum(side.size for side in sides)
    return is_as_large and had["crc32"] is not None and had["crc32"] == _checksum(sides)


def _copies(
    found: pa.Table, rows: np.ndarray, held: pa.Table, sides: _Sides
) -> Iterator[tuple[int, str]]:
    """Yields each of these rows that is a held file in another folder, with its earlier path."""

    def named(table: pa.Table) -> pa.Table:
        last = pc.replace_substring_regex(table["path"], r"(?s).*/", "")
        return table.append_column("name", pc.binary_join_element_wise(table["fields"], last, "/"))

    # A file that is still among the input has not moved, so a file like it is a new one.
    held = held.filter(pc.invert(pc.is_in(held["path"], found["path"].combine_chunks())))
    new = named(found.take(rows)).select(["name", "size", "version"])
    new = new.rename_columns(["name", "size", "now"]).append_column("row", pa.array(rows))
    alike = new.join(named(held), ["name", "size"], join_type="inner", use_threads=False)
    alike = alike.filter(
        pc.or_(alike["crc32"].is_valid(), pc.equal(alike["now"], alike["version"]))
    )
    seen = set()
    for had in alike.sort_by([("row", "ascending"), ("path", "ascending")]).to_pylist():
        if had["row"] not in seen and _has_content(had, sides[had["row"]]):
            seen.add(had["row"])
            yield had["row"], had["path"]
        elif had["crc32"] is None and not storage.status(had["path"].partition("\n")[0]):
            raise BuildError(
                f"{sides[had['row']][0].path} seems to be {had['path']}, which the dataset holds, "
                f"in a new place.\n{_LEAVE_OUT} If it is another file, rename it."
            )


def _patterns(dataset: EarlierDataset) -> list[str]:
    options = dataset.manifest.options
    return [*options.get("input", ()), *(pattern for _, pattern in options.get("split_input", ()))]


def _check_working_folder(held: pa.Table, dataset: EarlierDataset) -> None:
    """Raises if the dataset's relative patterns lead somewhere that it never took a file from."""
    patterns = [each for each in _patterns(dataset) if not (is_url(each) or each[0] in "/~")]
    roots = (os.path.realpath(re.sub(r"(?s)[^/]*[*?\[{].*", "", each)) for each in patterns)
    is_known = (pc.any(pc.starts_with(held["path"], printable(root))).as_py() for root in roots)
    if patterns and dataset.manifest.settled and not any(is_known):
        raise BuildError(
            f"The dataset's own pattern, {patterns[0]}, leads elsewhere from this folder: it holds "
            f"{held['path'][0]}.\nRun from the folder of its first build, or give --input."
        )


def _unrecorded(found: pa.Table, dataset: EarlierDataset) -> np.ndarray:
    """Marks the files that a first build read, where it recorded only patterns and a count."""
    manifest, patterns = dataset.manifest, _patterns(dataset)
    first = {
        key: manifest.inputs.get(key, 0) - sum(each.inputs[key] for each in manifest.additions)
        for key in ("files", "bytes")
    }
    added = set(_held(dataset)["path"].to_pylist())
    matched: dict[str, FileStatus] = {}
    paths = [path.partition("\n")[0] for path in found["path"].to_pylist()]
    for pattern in patterns:
        try:
            files = expand(
                pattern, lambda path: absolute(path).startswith(f"{dataset.folder}/")
            ).files
        except BuildError:  # they are gone, or the pattern started from another folder
            tail = "/" + os.path.normpath(pattern).lstrip("./")
            files = list(filter(None, (storage.status(p) for p in paths if p.endswith(tail))))
        whole = (_columns([f.path], [f.size], [f.version])[0][0].as_py() for f in files)
        matched |= {
            path: file for path, file in zip(whole, files, strict=True) if path not in added
        }
    is_matched = np.array([path in matched for path in paths])
    is_plain = "target_input" not in manifest.options and not any(
        compression_of(path) or format_of(path) not in ("csv", "jsonl") for path in matched
    )
    has_changed = is_plain and sum(file.size for file in matched.values()) != first["bytes"]
    if is_matched.any() and (len(matched) != first["files"] or has_changed):
        raise BuildError(
            f"--append needs the list of the dataset's input files, which the release that built "
            f"it did not record. It read {first['files']:,} of {first['bytes']:,} bytes from "
            f"{', '.join(patterns)}, and what is there now differs, so it is not known whether it "
            f"holds {paths[int(is_matched.argmax())]}.\nGive --input only new files, in another "
            "place, or build the dataset anew with --overwrite."
        )
    return is_matched
