"""The columns that flags can name: the input's, the joined table's, and stacks of those."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import readers
from tfrecord_io.codec import arrays
from beam_jobs.options.spec import Join
from beam_jobs.shaping import keys
from beam_jobs.shaping.census import Ledger
from readers.errors import BuildError
from readers.options import Columns
from readers.rows import LINE, Column, sort_key
from readers.storage import Storage
from tfrecord_io.schema import DType

EXACT_IN_FLOAT32 = 2**24
EXACT_IN_FLOAT64 = 2**53

_STACK = "__stack:"  # so that a stack may take the name of one of its own columns
_JOIN_KEY = "__evenshard:join_key"
_OFFER = r"\s(Or l|L)eave such \w+ out with --on-error skip\.$"  # which holds only for the input


@dataclass(frozen=True)
class Lookup:
    """The columns that come from the joined table, which waits in scratch."""

    origin: str
    parked: str
    left: str
    columns: tuple[str, ...]


class Catalog:
    """Resolves names as users wrote them, and remembers what it takes to deliver them."""

    def __init__(self, layout: readers.InputSchema, join: Join | None, storage: Storage) -> None:
        self.columns: dict[str, Column] = dict(layout.columns)
        self.stacks: dict[str, tuple[str, ...]] = {}
        self._layout, self._join, self._storage = layout, join, storage
        self._joined = readers.read_all(join.table, storage) if join else None
        self.join_key = layout.resolve((join.left,))[0] if join else None

    def find(self, names: Columns) -> tuple[str, ...]:
        return tuple(dict.fromkeys(found for name in names for found in self._find(name)))

    def find_one(self, flag: str, name: str | None) -> str | None:
        if name is None:
            return None
        found = self._find(name)
        if len(found) != 1:
            raise BuildError(f"{flag} takes one column. Join several with --stack NAME={name}.")
        return found[0]

    def is_joined(self, name: str) -> bool:
        return name not in self._layout.columns and name not in self.stacks

    def stack(self, name: str, members: tuple[str, ...], is_trimmed: bool = False) -> str:
        """Adds a vector of these columns, and returns the name that it has in tables."""
        parts = {member: self.columns[member] for member in members}
        odd = [member for member, part in parts.items() if part.shape or part.dtype == "string"]
        if odd and (len(odd) < len(parts) or any(part.shape for part in parts.values())):
            raise BuildError(
                f'--stack {name} needs columns that are all numbers or all text, and "{odd[0]}" '
                "is not like the rest. Change it with --type, or leave it out."
            )
        largest = max(part.largest for part in parts.values())
        shape, channels = ((None,), ()) if is_trimmed else ((len(members),), members)
        self.columns[_STACK + name] = Column(_common_type(parts), shape, largest, channels=channels)
        self.stacks[_STACK + name] = members
        return _STACK + name

    def lookup(self) -> Lookup | None:
        """Parks the joined columns that have been asked for."""
        if not (self._join and self._joined and self.join_key):
            return None
        layout, table, rejects = self._joined[0], self._joined[1].table, self._joined[1].rejects
        origin = self._join.table.inputs[0].pattern
        if len(rejects):
            raise BuildError(re.sub(_OFFER, "", rejects["message"][0].as_py()))
        if not layout.has(self._join.right):
            raise BuildError(f'{origin} has no column "{self._join.right}" for --join-on.')
        key = keys.as_text(table[layout.resolve((self._join.right,))[0]])
        if len(again := np.flatnonzero(arrays.numbers(pc.index_in(key, key)) != range(len(key)))):
            raise BuildError(
                f'{origin} line {table[LINE][again[0]]}: the key "{key[again[0]]}" stands there '
                "twice. --join needs one row for each key."
            )
        names = [name for name in self.columns if self.is_joined(name)]
        names += [sort_key(name) for name in names if sort_key(name) in table.column_names]
        parked = self._storage.park(table.select(names).append_column(_JOIN_KEY, key))
        return Lookup(origin, parked, self.join_key, tuple(names))

    def _find(self, name: str) -> tuple[str, ...]:
        if _STACK + name in self.stacks:
            return (_STACK + name,)
        if self._joined and not self._layout.has(name) and self._joined[0].has(name):
            (found,) = self._joined[0].resolve((name,))
            self.columns[found] = replace(self._joined[0].columns[found], selected=True)
            return (found,)
        return self._layout.resolve((name,))


def shown(name: str) -> str:
    """A column's name as users know it."""
    return name.removeprefix(_STACK)


def float_for(name: str, largest: float) -> DType:
    """The narrowest float that holds a column of integers exactly."""
    if largest > EXACT_IN_FLOAT64:
        raise BuildError(
            f'column "{name}" would have to be stored as floats, and has integers too large for '
            f"that. Keep it apart as text with --type {name}=string."
        )
    return "float32" if largest <= EXACT_IN_FLOAT32 else "float64"


def join(rows: pa.Table, lookup: Lookup, storage: Storage, ledger: Ledger) -> pa.Table:
    """The rows with their looked-up columns. One whose key is not in the table is rejected."""
    table = storage.fetch(lookup.parked)
    found = pc.index_in(keys.as_text(rows[lookup.left]), arrays.whole(table[_JOIN_KEY]))
    for name in lookup.columns:
        rows = arrays.put(rows, name, table[name].take(found))
    message = (
        f'its "{lookup.left}" is not in {lookup.origin}. Add it there, or leave such rows out '
        "with --on-error skip."
    )
    return ledger.reject(rows, arrays.numbers(found.is_null()), "no row to join", message)


def _common_type(parts: dict[str, Column]) -> DType:
    dtypes = {part.dtype for part in parts.values()}
    if len(dtypes) == 1:
        return dtypes.pop()
    dtypes |= {float_for(name, p.largest) for name, p in parts.items() if p.dtype == "int64"}
    return "float64" if "float64" in dtypes else "float32"
