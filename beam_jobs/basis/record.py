"""Writes `settled/`, the records that --like and --append need from this build."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from typing import Any

import numpy as np
import pyarrow as pa

from beam_jobs.basis import inputs
from beam_jobs.basis.dataset import (
    CARRIED_NAME,
    COLUMNS_NAME,
    GROUPS_NAME,
    INPUTS_NAME,
    LAST_STEPS_NAME,
    ROWS_NAME,
    SEQUENCES_NAME,
)
from beam_jobs.counting.sparse_counts import SparseCounts, total
from beam_jobs.examples.counters import (
    FILE_DIGESTS,
    GROUP_KEYS,
    LAST_STEPS,
    ROW_SAMPLE,
    SEQUENCE_KEYS,
)
from beam_jobs.options.spec import SettledTypes
from beam_jobs.output.folder import SETTLED_NAME, BuildFolder
from beam_jobs.partitioning.partitioner import Partitioner
from beam_jobs.partitioning.split_methods import Carried
from beam_jobs.steps.fingerprint import is_among_first
from readers import FileGroup, InputSchema, arrays
from readers.schema.settled import SettledColumns
from readers.scratch import Scratch
from tfrecord_io import storage

#: A file in scratch that is there if the results of --map depend on the other rows of a series.
MAP_SPANS_ROWS = "map-spans-rows"


def waiting(name: str, scratch: Scratch) -> str:
    """Returns the scratch path that holds a file of `settled/` until the dataset is written."""
    return f"{scratch.folder}/{name}"


def save_columns(
    own: InputSchema, joined: Sequence[InputSchema], earlier: SettledTypes, scratch: Scratch
) -> None:
    """Records how each table is read. The schemas include the columns that this input lacks."""
    tables = [_settled(*pair) for pair in zip_longest(joined, earlier.joined[: len(joined)])]
    content = {
        "input": _settled(own, earlier.input),
        "joined": tables[0] if tables else None,
        "more_joined": tables[1:],
        "before_map": own.before_map and _settled(own.before_map, earlier.before_map),
    }
    storage.write_bytes(waiting(COLUMNS_NAME, scratch), json.dumps(content).encode())


def carried_on(
    partitioner: Partitioner, lengths: Mapping[str, SparseCounts], before: Carried, scratch: Scratch
) -> Carried:
    """Returns the split rule and the counts from which the next addition continues."""
    metadata, counted = partitioner.metadata, dict(before.lengths)
    for name, found in lengths.items():
        both = total([found, SparseCounts(*np.array(counted.get(name, [[], []]), np.int64))])
        counted[name] = [both.keys[both.counts > 0].tolist(), both.counts[both.counts > 0].tolist()]
    return replace(
        partitioner.method.carried(partitioner.plan),
        periods=None if metadata.periods is None else list(metadata.periods),
        map_spans_rows=before.map_spans_rows
        or bool(storage.status(waiting(MAP_SPANS_ROWS, scratch))),
        step_conditions=metadata.step_conditions,
        spacing=metadata.spacing,
        lengths=counted,
        gaps=list(dict.fromkeys([*before.gaps, *metadata.gaps])),
    )


def write_settled(
    carried: Carried, tables: Mapping[str, Sequence[str]], folder: BuildFolder, scratch: Scratch
) -> None:
    """Writes `settled/`. `tables` has the paths of the steps' saved tables, by kind."""

    def path(name: str) -> str:
        return folder.path(f"{SETTLED_NAME}/{name}")

    storage.write_bytes(path(COLUMNS_NAME), storage.read_bytes(waiting(COLUMNS_NAME, scratch)))
    storage.write_bytes(path(CARRIED_NAME), json.dumps(vars(carried)).encode())
    files, sample = fingerprints(tables, scratch)
    hashes = np.sort(arrays.numbers(sample["hash"]))
    _write([files], path(INPUTS_NAME))
    _write([pa.table({"hash": hashes[is_among_first(hashes)]})], path(ROWS_NAME), packs=False)
    for kind, name in ((SEQUENCE_KEYS, SEQUENCES_NAME), (GROUP_KEYS, GROUPS_NAME)):
        if tables[kind]:
            _write(map(scratch.load, tables[kind]), path(name))
    if last := tables[LAST_STEPS]:  # in the file format, from which single batches can be read
        _write(map(scratch.load, last), path(LAST_STEPS_NAME), writer=pa.ipc.new_file)


def save_files(groups: Sequence[FileGroup], scratch: Scratch) -> None:
    _write([inputs.table_of(groups)], waiting(INPUTS_NAME, scratch), packs=False)


def fingerprints(
    tables: Mapping[str, Sequence[str]], scratch: Scratch
) -> tuple[pa.Table, pa.Table]:
    """Returns the input's files with their digests, and the sample of its rows."""
    shares, sample = (
        pa.concat_tables(storage.read_each(scratch.load, tables[kind], scratch.folder))
        for kind in (FILE_DIGESTS, ROW_SAMPLE)
    )
    return inputs.with_digests(scratch.load(waiting(INPUTS_NAME, scratch)), shares), sample


def _write(
    tables: Iterable[pa.Table], path: str, packs: bool = True, writer: Any = pa.ipc.new_stream
) -> None:
    """Writes one or more tables as an Arrow stream or file."""
    options = pa.ipc.IpcWriteOptions(compression="zstd" if packs else None, use_threads=False)
    first = next(rest := iter(tables))
    with (
        storage.create(path) as file,
        writer(file, first.schema, options=options) as out,
    ):
        for table in chain([first], rest):
            out.write_table(table)


def _settled(schema: InputSchema, earlier: SettledColumns | None) -> dict[str, object]:
    casts = schema.casts | (earlier.casts if earlier else {})
    files = schema.before_map or schema
    header = not files.width if files.formats == {"csv"} else None
    found = SettledColumns(schema.columns, casts, files.width, header)
    if earlier and earlier.is_whole:
        found = replace(found, width=earlier.width, header=earlier.header)
    return found.to_json()
