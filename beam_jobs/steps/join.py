"""--join: columns that are looked up, by a key, in another table."""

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
from beam_jobs.examples.schema import INTERNAL, Joined, Schema, fields_of
from beam_jobs.examples.step import Idle, Report, Step
from beam_jobs.examples.tables import with_columns, without_columns
from beam_jobs.options.flags import FLAGS
from beam_jobs.options.roles import JOIN_ON
from beam_jobs.options.spec import JoinSource
from beam_jobs.steps.sequences.collect import reject_rows
from readers import Names, arrays
from readers.errors import BuildError, UsageError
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
#: The flags that a reader's message may advise, and that a joined table is not read with.
_INPUT_ONLY = ["--format", "--on-error"]
_INPUT_ONLY += [flag.name for flag in FLAGS.values() if flag.formats and not flag.holds_for_join]
_PLAIN = (
    "A --join table needs no flags if it is a plain UTF-8 CSV with no bad rows, or has the format "
    "that its extension says."
)

_downloading = threading.Lock()
_downloaded = lru_cache(8)(Scratch.load)


@dataclass(frozen=True)
class JoinTable:
    """A --join table in scratch: the columns that flags name, and an index of its keys."""

    origin: str  # the file, for messages
    on: str  # the key's name in the input
    schema: readers.InputSchema
    scratch: Scratch
    path: str

    @classmethod
    def read(cls, join: JoinSource, scratch: Scratch, settled: SettledColumns | None) -> Self:
        """Reads and indexes the table. Raises BuildError for a bad row or a duplicate key."""
        try:
            schema, rows = readers.read_all(join.table, scratch, settled)
            if len(rows.rejects):
                raise BuildError(rows.rejects["message"][0].as_py())
        except BuildError as error:
            raise _table_error(str(error)) from None
        schema = replace(schema, warnings=tuple(map(_without_input_advice, schema.warnings)))
        origin, table = join.table.inputs[0].pattern, rows.table
        if not schema.has(join.key):
            raise _no_key(join, scratch)
        column = table[schema.resolve((join.key,))[0]]
        if arrays.is_list(column):
            raise BuildError(
                f'column "{join.key}" of {origin} holds lists, but a join key must be a single '
                "value."
            )
        key = keys.as_text(column)
        index = np.sort(_hashes(key) | np.arange(len(key), dtype=np.uint64))
        if (again := _first_repeat(key, index)) is not None:
            path, line = (table[name][again].as_py() for name in (PATH, LINE))
            raise BuildError(
                f'{path} {unit_of(path)} {line}: the key "{key[again]}" appears twice. --join '
                "needs one row for each key."
            )
        table = without_columns(table, (FILE, LINE, PATH, SPLIT)).combine_chunks()
        table = with_columns(table, {_KEY: key, _INDEX: pa.array(index)})
        return cls(origin, join.on, schema, scratch, scratch.spill(table))

    def look_up(
        self, key: pa.ChunkedArray, names: Iterable[str]
    ) -> tuple[dict[str, pa.Array], np.ndarray]:
        """Returns these columns' values for each key, and a mask of the keys not found."""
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
    """Adds the columns of one table, and rejects the input rows whose key is not in it."""

    table: JoinTable
    columns: readers.InputSchema  # the table's, as an earlier build may have settled them
    wanted: Columns  # the names by which flags ask for columns to be stored
    keys: Columns  # of all the joins, which several tables may have
    groups: Columns  # of --group-by, in which a joined value may not be missing

    def bind(self, schema: Schema) -> Schema:
        on, fields = self._on(schema), fields_of(self.columns)
        own_keys = Names(list(fields)).resolve(self.keys, lenient=True)
        for name in (name for name in fields if name in schema.offered and name not in own_keys):
            raise UsageError(
                f'a flag names "{name}", which {self.table.origin} and an earlier --join both '
                "have. Rename it in one of the tables."
            )
        wanted = Names(list(fields)).resolve(self.wanted, lenient=True)
        offered = {
            name: replace(each, selected=name in wanted)
            for name, each in fields.items()
            if name not in schema.fields and name not in schema.offered
        }
        schema = replace(
            schema.using([on]),
            joins=(*schema.joins, Joined(self.columns, on, tuple(offered))),
            offered=schema.offered | offered,
            warnings=schema.warnings + self.table.schema.warnings,
        )
        return schema.with_role(JOIN_ON, (*schema.roles[JOIN_ON], on))

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        (_, on, offers), origin = schema.joins[-1], self.table.origin
        if on not in schema.fields or (offers and schema.offered.keys().isdisjoint(offers)):
            return table  # under --like, the input needs nothing of this table
        names = [n for n in offers if n in schema.offered and n in self.table.schema.columns]
        time_keys = filter(None, (schema.offered[name].time_key for name in names))
        columns, lacks = self.table.look_up(table[on], (*names, *time_keys))
        table = with_columns(table, columns)

        def about_key(problem: str) -> Message:
            return lambda bad: [
                f'its "{on}" is {quote_cell(key or "")}, which {problem}. Add it there, or skip '
                "such rows with --on-error skip."
                for key in keys.as_text(table[on].filter(bad)).to_pylist()
            ]

        message = about_key(f"is not in {origin}")
        table = reject_rows(table, lacks, "no row to join", message, schema, counters)
        for name in filter(columns.__contains__, schema.find(filter(schema.has, self.groups))):
            message = about_key(f'has no group in column "{name}" of {origin}')
            lacks = arrays.numbers(table[name].is_null())
            table = reject_rows(table, lacks, "empty group", message, schema, counters)
        return table

    def report(self, schema: Schema, counters: Counters) -> Report:
        used = schema.offered.keys() & schema.fields.keys()
        if used.isdisjoint(self.columns.columns) and not (counters.rejected or schema.earlier):
            yield Idle(
                "join",
                f"no flag names a column of {self.table.origin}. Name the columns to keep in "
                "--select",
            )

    def _on(self, schema: Schema) -> str:
        """Returns the key's column in the input, or in an earlier table."""
        try:
            return schema.find([on := self.table.on])[0]
        except BuildError as error:
            field = "{" + (on if on.isidentifier() else "key") + "}"
            raise BuildError(
                f"the input lacks the key column of --join-on. {error}\nName the input's column as "
                "LEFT in --join-on LEFT=RIGHT. To join by each file's name, make that a column "
                f"with a field in the pattern: --input 'FOLDER/{field}.EXT', or --input "
                f"'FOLDER/{field}' if the keys have the extension."
            ) from None


def _without_input_advice(message: str) -> str:
    """Returns a reader's message without advice about flags that don't apply to --join."""
    sentences = re.split(r"(?<=\.)(?=\s+[A-Z-])", message)
    return "".join(each for each in sentences if not any(flag in each for flag in _INPUT_ONLY))


def _table_error(message: str) -> BuildError:
    """Returns a reader's error with the advice that holds for a joined table."""
    kept = _without_input_advice(message)
    if shared := [f.name for f in FLAGS.values() if f.holds_for_join and f.name in kept]:
        kept += f" The input is read with {' and '.join(shared)} too."
    return BuildError(message if kept == message else f"{kept}\n{_PLAIN}")


def _no_key(join: JoinSource, scratch: Scratch) -> BuildError:
    """Returns the error for a table with no key column, rereading it to list its columns."""
    problem, flags = f'There is no column "{join.key}".', join.table.columns
    try:
        readers.read_all(replace(join.table, columns=replace(flags, lenient=False)), scratch)
    except BuildError as error:
        problem = _without_input_advice(str(error))
    return BuildError(
        f"the key column of --join-on is missing from {join.table.inputs[0].pattern}. "
        f"{problem}\nName that table's column as RIGHT in --join-on LEFT=RIGHT."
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
