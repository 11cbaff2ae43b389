"""Writes `settled/`, which lets later builds go on from this one."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from beam_jobs.basis.dataset import CARRIED_NAME, COLUMNS_NAME, INPUTS_NAME, SEQUENCES_NAME
from beam_jobs.counting.sparse_counts import SparseCounts, total
from beam_jobs.options.spec import SettledTypes
from beam_jobs.output.folder import SETTLED_NAME, BuildFolder
from beam_jobs.partitioning.partitioner import Partitioner
from beam_jobs.partitioning.split_methods import Carried
from readers import InputSchema
from readers.schema.settled import SettledColumns
from readers.scratch import Scratch
from tfrecord_io import storage


def waiting(name: str, scratch: Scratch) -> str:
    """Returns the path in scratch at which a file of `settled/` waits for its dataset."""
    return f"{scratch.folder}/{name}"


def save_columns(
    own: InputSchema, joined: InputSchema | None, earlier: SettledTypes, scratch: Scratch
) -> None:
    """Records how each table is read. The schemas include the columns that this input lacks."""
    schemas = {"input": own, "joined": joined, "before_map": own.before_map}
    content = {key: each and _settled(each, getattr(earlier, key)) for key, each in schemas.items()}
    storage.write_bytes(waiting(COLUMNS_NAME, scratch), json.dumps(content).encode())


def carried_on(
    partitioner: Partitioner, lengths: Mapping[str, SparseCounts], before: Carried
) -> Carried:
    """Returns the split rule and the counts from which the next addition continues."""
    metadata, counted = partitioner.metadata, dict(before.lengths)
    for name, found in lengths.items():
        both = total([found, SparseCounts(*np.array(counted.get(name, [[], []]), np.int64))])
        counted[name] = [both.keys[both.counts > 0].tolist(), both.counts[both.counts > 0].tolist()]
    return replace(
        partitioner.method.carried(partitioner.plan),
        periods=None if metadata.periods is None else list(metadata.periods),
        lengths=counted,
        gaps=list(dict.fromkeys([*before.gaps, *metadata.gaps])),
    )


def write_settled(
    carried: Carried, sequence_files: Sequence[str], folder: BuildFolder, scratch: Scratch
) -> None:
    def path(name: str) -> str:
        return folder.path(f"{SETTLED_NAME}/{name}")

    files = {n: storage.read_bytes(waiting(n, scratch)) for n in (COLUMNS_NAME, INPUTS_NAME)}
    for name, content in (files | {CARRIED_NAME: json.dumps(vars(carried)).encode()}).items():
        storage.write_bytes(path(name), content)
    if sequence_files:
        schema = pa.schema({"key": pa.large_binary()})
        options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
        with (
            storage.create(path(SEQUENCES_NAME)) as file,
            pa.ipc.new_stream(file, schema, options=options) as stream,
        ):
            for table in map(scratch.load, sequence_files):
                stream.write_table(table)


def _settled(schema: InputSchema, earlier: SettledColumns | None) -> dict[str, object]:
    casts = schema.casts | (earlier.casts if earlier else {})
    files = schema.before_map or schema
    header = not files.width if files.formats == {"csv"} else None
    found = SettledColumns(schema.columns, casts, files.width, header)
    if earlier and earlier.is_whole:
        found = replace(found, width=earlier.width, header=earlier.header)
    return found.to_json()
