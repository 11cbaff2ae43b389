"""--join: columns that are looked up, by a key, in a second table."""

import re
import threading
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import readers
from beam_jobs.examples import keys
from beam_jobs.examples.columns import with_columns
from beam_jobs.options.spec import Join
from readers import arrays
from readers.errors import BuildError
from readers.files.listing import unit_of
from readers.rows import LINE, PATH, Rows, sort_key
from readers.schema.settled import SettledColumns
from readers.scratch import Scratch
from tfrecord_io.storage import is_url

_KEY = "__evenshard:join_key"
#: A uint64 for each row, ascending: the hash of a key, above the number of the row that has it.
_INDEX = "__evenshard:join_index"
_ROW = np.uint64(2**32 - 1)
_OFFER = r"\s(Or l|L)eave such \w+ out with --on-error skip\.$"  # which holds only for the input

_downloading = threading.Lock()
_downloaded = lru_cache(1)(Scratch.load)


@dataclass(frozen=True)
class JoinTable:
    """The columns of the second table that flags ask for, in scratch with an index of its keys."""

    origin: str  # the file, for messages
    path: str
    columns: tuple[str, ...]

    def join(self, rows: pa.Table, on: str, scratch: Scratch) -> tuple[pa.Table, np.ndarray]:
        """The rows with their looked-up columns, and which have a key that the table lacks."""
        table = self._load(scratch)
        coded = arrays.whole(rows[on]).dictionary_encode()
        found = _look_up(table, keys.as_text(coded.dictionary)).take(coded.indices)
        columns = {name: arrays.whole(table[name]).take(found) for name in self.columns}
        return with_columns(rows, columns), arrays.numbers(found.is_null())

    def _load(self, scratch: Scratch) -> pa.Table:
        """Mapped from a disk, which reads only what is used; from a store, once in a process."""
        if not is_url(self.path):
            return scratch.load(self.path)
        with _downloading:
            return _downloaded(scratch, self.path)


def read_join_table(
    join: Join, scratch: Scratch, settled: SettledColumns | None = None
) -> tuple[readers.InputSchema, Rows]:
    """The whole table. Raises BuildError for any bad row, since none may be skipped."""
    try:
        schema, rows = readers.read_all(join.table, scratch, settled)
        if len(rows.rejects):
            raise BuildError(rows.rejects["message"][0].as_py())
    except BuildError as error:
        raise BuildError(re.sub(_OFFER, "", str(error))) from None
    return schema, rows


def spill_join_table(
    join: Join, schema: readers.InputSchema, rows: Rows, names: list[str], scratch: Scratch
) -> JoinTable:
    """Keeps the columns `names`. Raises BuildError for a key that stands twice."""
    origin, table = join.table.inputs[0].pattern, rows.table
    if not schema.has(join.key):
        raise BuildError(f'{origin} has no column "{join.key}" for --join-on.')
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
    present = set(table.column_names)
    names = names + [sort_key(name) for name in names if sort_key(name) in present]
    columns = {name: arrays.whole(table[name]) for name in names} | {_KEY: key, _INDEX: index}
    return JoinTable(origin, scratch.spill(pa.table(columns)), tuple(names))


def _hashes(texts: pa.Array) -> np.ndarray:
    return arrays.checksums(texts).astype(np.uint64) << np.uint64(32)


def _first_repeat(key: pa.Array, index: np.ndarray) -> int | None:
    """The first row whose key an earlier row has. Only those that share a hash are compared."""
    pairs = np.flatnonzero((index[1:] ^ index[:-1]) <= _ROW)
    rows = np.unique(index[np.append(pairs, pairs + 1)] & _ROW)
    suspects = key.take(rows)
    repeats = rows[arrays.numbers(pc.index_in(suspects, suspects)) != np.arange(len(rows))]
    return int(repeats[0]) if len(repeats) else None


def _look_up(table: pa.Table, wanted: pa.Array) -> pa.Array:
    """The row of each key, or null."""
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
