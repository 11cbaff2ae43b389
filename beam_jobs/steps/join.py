"""--join: columns that are looked up, by a key, in a second table."""

import re
import threading
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import readers
from beam_jobs.examples import keys
from beam_jobs.examples.counters import Counters, Message
from beam_jobs.examples.schema import INTERNAL, Schema, fields_of
from beam_jobs.examples.step import Idle, Report, Step
from beam_jobs.examples.tables import with_columns, without_columns
from beam_jobs.options.roles import JOIN_ON
from beam_jobs.options.spec import JoinSource
from readers import arrays
from readers.errors import BuildError
from readers.faults import quote_cell
from readers.files.listing import unit_of
from readers.options import Columns
from readers.rows import FILE, LINE, PATH, SPLIT
from readers.schema.settled import SettledColumns
from readers.scratch import Scratch
from tfrecord_io.storage import is_url

_KEY = INTERNAL + "join_key"
#: A uint64 for each row, ascending: the hash of a key, above the number of the row that has it.
_INDEX = INTERNAL + "join_index"
_ROW = np.uint64(2**32 - 1)
_OFFER = r"\s(Or l|L)eave such \w+ out with --on-error skip\.$"  # which holds only for the input

_downloading = threading.Lock()
_downloaded = lru_cache(1)(Scratch.load)


@dataclass(frozen=True)
class JoinTable:
    """The columns of the second table that flags name, in scratch with an index of its keys."""

    origin: str  # the file, for messages
    schema: readers.InputSchema
    scratch: Scratch
    path: str

    @classmethod
    def read(cls, join: JoinSource, scratch: Scratch, settled: SettledColumns | None) -> Self:
        """Raises BuildError for any bad row, since none may be skipped, or a repeated key."""
        try:
            schema, rows = readers.read_all(join.table, scratch, settled)
            if len(rows.rejects):
                raise BuildError(rows.rejects["message"][0].as_py())
        except BuildError as error:
            raise BuildError(re.sub(_OFFER, "", str(error))) from None
        origin, table = join.table.inputs[0].pattern, rows.table
        if not schema.has(join.key):
            raise _no_key(join, scratch)
        column = table[schema.resolve((join.key,))[0]]
        if arrays.is_list(column):
            raise BuildError(f'column "{join.key}" of {origin} holds lists, and one key is needed.')
        key = keys.as_text(column)
        index = np.sort(_hashes(key) | np.arange(len(key), dtype=np.uint64))
        if (again := _first_repeat(key, index)) is not None:
            path, line = (table[name][again].as_py() for name in (PATH, LINE))
            raise BuildError(
                f'{path} {unit_of(path)} {line}: the key "{key[again]}" stands there twice. '
                "--join needs one row for each key."
            )
        table = without_columns(table, (FILE, LINE, PATH, SPLIT)).combine_chunks()
        table = with_columns(table, {_KEY: key, _INDEX: pa.array(index)})
        return cls(origin, schema, scratch, scratch.spill(table))

    def look_up(
        self, key: pa.ChunkedArray, names: Iterable[str]
    ) -> tuple[dict[str, pa.Array], np.ndarray]:
        """Returns these columns for each key, and a mask of the keys that the table lacks."""
        table, coded = self._load(), arrays.whole(key).dictionary_encode()
        found = _look_up(table, keys.as_text(coded.dictionary)).take(coded.indices)
        columns = {name: arrays.whole(table[name]).take(found) for name in names}
        return columns, arrays.numbers(found.is_null())

    def _load(self) -> pa.Table:
        """Maps the table from a disk, or downloads it from a store once in each process."""
        if not is_url(self.path):
            return self.scratch.load(self.path)
        with _downloading:
            return _downloaded(self.scratch, self.path)


@dataclass(frozen=True)
class Join(Step):
    """Adds the columns of the second table, and rejects the rows that it has no row for."""

    table: JoinTable
    columns: readers.InputSchema | None  # the table's, as an earlier build may have settled them
    on: Columns
    groups: Columns  # of --group-by, in which a joined value may not be missing
    per_file: bool

    needs = JOIN_ON

    def bind(self, schema: Schema) -> Schema:
        fields = fields_of(self.columns) if self.columns else {}
        offered = {name: each for name, each in fields.items() if name not in schema.fields}
        schema = replace(
            schema,
            joined=self.columns,
            offered=offered,
            warnings=schema.warnings + self.table.schema.warnings,
        )
        try:
            return schema.with_role(JOIN_ON, schema.input.resolve(self.on))
        except BuildError as error:
            field = "{" + (self.on[0] if self.on[0].isidentifier() else "key") + "}"
            raise BuildError(
                f"--join-on needs its key in the input. {error}\nName the input's column as LEFT "
                "in --join-on LEFT=RIGHT. To join by each file's name, make that a column with a "
                f"field in the pattern: --input 'FOLDER/{field}.EXT', or --input 'FOLDER/{field}' "
                "if the keys have the extension."
            ) from None

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        (on,), origin = schema.roles[JOIN_ON], self.table.origin
        names = [name for name in schema.offered if name in self.table.schema.columns]
        time_keys = filter(None, (schema.offered[name].time_key for name in names))
        columns, lacks = self.table.look_up(table[on], (*names, *time_keys))
        table = with_columns(table, columns)

        def about_key(problem: str) -> Message:
            return lambda bad: [
                f'its "{on}" is {quote_cell(key)}, which {problem}. Add it there, or leave such '
                "rows out with --on-error skip."
                for key in keys.as_text(table[on].filter(bad)).to_pylist()
            ]

        message = about_key(f"is not in {origin}")
        table = self._reject(table, lacks, "no row to join", message, counters)
        for name in filter(columns.__contains__, schema.find(filter(schema.has, self.groups))):
            message = about_key(f'has no group in column "{name}" of {origin}')
            lacks = arrays.numbers(table[name].is_null())
            table = self._reject(table, lacks, "empty group", message, counters)
        return table

    def report(self, schema: Schema, counters: Counters) -> Report:
        if not (schema.offered.keys() & schema.fields.keys() or counters.rejected):
            yield Idle("join", "no flag names a column of its table. Name them in --select")

    def _reject(
        self, rows: pa.Table, bad: np.ndarray, reason: str, message: Message, counters: Counters
    ) -> pa.Table:
        """Rejects rows as the readers do: under --per-file, each takes its whole file with it."""
        counters.bad_rows += int(bad.sum())
        if not (self.per_file and bad.any()):
            return counters.reject(rows, bad, reason, message)
        files, is_first = arrays.numbers(rows[FILE]), np.zeros(len(rows), bool)
        is_first[np.flatnonzero(bad)[np.unique(files[bad], return_index=True)[1]]] = True
        counters.reject(rows, is_first, reason, message)
        is_lost = np.isin(files, files[bad])
        counters.regrouped(int(is_lost.sum()), int(is_first.sum()))
        return rows.filter(~is_lost)


def _no_key(join: JoinSource, scratch: Scratch) -> BuildError:
    """Returns the error for a table that lacks its key. Only a strict reading lists all columns."""
    problem, flags = f'There is no column "{join.key}".', join.table.columns
    try:
        readers.read_all(replace(join.table, columns=replace(flags, lenient=False)), scratch)
    except BuildError as error:
        problem = str(error)
    return BuildError(
        f"--join-on needs its key in {join.table.inputs[0].pattern}. {problem}\nName that table's "
        "column as RIGHT in --join-on LEFT=RIGHT."
    )


def _hashes(texts: pa.Array) -> np.ndarray:
    return arrays.checksums(texts).astype(np.uint64) << np.uint64(32)


def _first_repeat(key: pa.Array, index: np.ndarray) -> int | None:
    """Returns the first row that repeats a key. Only keys that share a hash are compared."""
    pairs = np.flatnonzero((index[1:] ^ index[:-1]) <= _ROW)
    rows = np.unique(index[np.append(pairs, pairs + 1)] & _ROW)
    suspects = key.take(rows)
    repeats = rows[arrays.numbers(pc.index_in(suspects, suspects)) != np.arange(len(rows))]
    return int(repeats[0]) if len(repeats) else None


def _look_up(table: pa.Table, wanted: pa.Array) -> pa.Array:
    """Returns the row of each key, or null where the table lacks it."""
    index, key, hashes = arrays.numbers(table[_INDEX]), arrays.whole(table[_KEY]), _hashes(wanted)
    rows = np.full(len(wanted), -1)
    waiting = np.argsort(hashes)  # in order, the searches share their way through memory
    places = np.searchsorted(index, hashes[waiting])
    while len(waiting):  # once more for each other key of the same hash
        entries = index[np.minimum(places, len(index) - 1)]
        has_hash = (places < len(index)) & ((entries ^ hashes[waiting]) <= _ROW)
        waiting, places, tried = waiting[has_hash], places[has_hash], entries[has_hash] & _ROW
        is_equal = arrays.numbers(pc.equal(key.take(tried), wanted.take(waiting)))
        rows[waiting[is_equal]] = tried[is_equal]
        waiting, places = waiting[~is_equal], places[~is_equal] + 1
    return pa.array(rows, mask=rows < 0)
