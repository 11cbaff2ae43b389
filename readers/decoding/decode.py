"""Decodes frames of `tf.train.Example`s or `SequenceExample`s of any schema into Arrow columns."""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from readers import arrays
from readers.decoding.decode_loop import COLUMN, SIZE_SHIFT, join_strings, read_columns
from tfrecord_io.codec.memory import address
from tfrecord_io.codec.records import Frames
from tfrecord_io.codec.wire import BYTES, FLOATS, INTEGERS, SECOND

#: So many records are measured first. Unless the rest need more room, they are read only once.
_SAMPLE = 512
_MARGIN = 1.25
_BUFFERS = ("values", "steps")
_VALUE_TYPES = {BYTES: np.dtype("2i8"), FLOATS: np.dtype("f4"), INTEGERS: np.dtype("i8")}


class TooManyFeatures(Exception):
    """The records have more names than the caller allows."""


class Decoded(NamedTuple):
    columns: dict[str, pa.Array]  # with a row for each sound record
    malformed: np.ndarray  # for each record
    mixed: frozenset[str]  # the columns that hold both strings and numbers, all as strings


@dataclass(frozen=True)
class _StoredColumn:
    """The buffers of one slot, as `decode_loop` describes them."""

    rows: np.ndarray
    values: np.ndarray
    steps: np.ndarray


def decode(frames: Frames, most_features: int, as_text: frozenset[str] = frozenset()) -> Decoded:
    """Decodes records into a column for each feature name in the well-formed ones.

    A feature that never has more than one value is a scalar. A feature list is a list of features,
    called `feature_lists.NAME` if a feature has its name. Integers among floats make float64s.
    Columns come in order of first appearance, then of name, as a map has no order of its own.
    A whole float among strings is `2.0`, which shows its type, but `2` in the columns `as_text`.
    """
    malformed = np.zeros(len(frames), bool)
    table, stored = _read(frames, malformed, most_features)
    found: dict[str, tuple[int, pa.Array]] = {}
    mixed = set()
    for slot in sorted(stored, key=lambda slot: table["half"][slot]):
        column, name = stored[slot], _name(frames, table[slot])
        codes = column.rows[~malformed] if malformed.any() else column.rows
        if name is None or not codes.any():  # only malformed records have it
            continue
        name = f"feature_lists.{name}" if name in found else name
        values, is_text = column.values[: table[slot]["values"]["used"]], name in as_text
        if table[slot]["half"] != SECOND:
            array, kinds = _features(codes, values, frames, is_text)
        elif size := table[slot]["steps"]["used"]:
            steps, kinds = _features(column.steps[:size].view(np.int64), values, frames, is_text)
            array = _lists(codes, (codes >> SIZE_SHIFT) // 8, steps)
        else:  # an empty list says nothing of the shape
            array, kinds = pa.nulls(len(codes)), []
        if BYTES in kinds and len(kinds) > 1:
            mixed.add(name)
        found[name] = int(np.argmax(codes != 0)), array
    names = sorted(found, key=lambda name: (found[name][0], name))
    return Decoded({name: found[name][1] for name in names}, malformed, frozenset(mixed))


def _read(
    frames: Frames, malformed: np.ndarray, most_features: int
) -> tuple[np.ndarray, dict[int, _StoredColumn]]:
    """Repeats the decoding loop until the buffers fit and it finds no new malformed record."""
    table, stored = np.zeros(256, COLUMN), dict[int, _StoredColumn]()
    rows = min(len(frames), _SAMPLE)
    while True:
        known = np.count_nonzero(malformed)
        table["last_row"] = table["values"]["used"] = table["steps"]["used"] = 0
        spare = min(len(table) // 2, most_features) - int(np.count_nonzero(table["half"]))
        records = address(frames.data), frames.offsets, malformed[:rows]
        if not read_columns(*records, address(table), len(table), spare):
            if len(table) // 2 >= most_features:
                raise TooManyFeatures
            table, stored = np.zeros(4 * len(table), COLUMN), {}
            continue
        slots = np.flatnonzero(table["half"]).tolist()
        for slot in stored:
            if _name(frames, table[slot]) is None:
                malformed |= stored[slot].rows != 0
        fitted = all((table[key]["need"] <= table[key]["room"]).all() for key in _BUFFERS)
        is_whole = rows == len(frames) and len(stored) == len(slots)
        if is_whole and fitted and known == np.count_nonzero(malformed):
            return table, stored
        scale = _MARGIN * len(frames.data) / frames.offsets[rows] if rows < len(frames) else 1
        stored = {slot: _allocate(table[slot], len(frames), scale) for slot in slots}
        rows = len(frames)


def _allocate(slot: np.void, rows: int, scale: float) -> _StoredColumn:
    codes, buffers = np.zeros(rows, np.int64), []
    slot["rows"] = address(codes)
    for buffer in (slot[key] for key in _BUFFERS):
        size = int(scale * max(buffer["need"], buffer["room"]))
        buffers.append(np.frombuffer(pa.allocate_buffer(size), np.uint8))
        buffer["start"], buffer["room"] = address(buffers[-1]), size
    return _StoredColumn(codes, *buffers)


def _name(frames: Frames, slot: np.void) -> str | None:
    """Returns a slot's feature name, or None if it is not UTF-8, which protobuf refuses."""
    start = slot["name"] - address(frames.data)
    with suppress(UnicodeDecodeError):
        return frames.data[start : start + slot["name_size"]].tobytes().decode()
    return None


def _features(
    codes: np.ndarray, values: np.ndarray, frames: Frames, is_text: bool
) -> tuple[pa.Array, list[int]]:
    """Returns the column that these `Feature` messages make, and the kinds of value in it.

    The column has a list for each message, or a scalar if none has more than one value.
    """
    if not len(values):
        return pa.nulls(len(codes)), []
    alike = codes[:1] if (codes == codes[0]).all() else codes
    sizes, tags = alike >> SIZE_SHIFT, alike.astype(np.uint8)
    kinds = [kind for kind in _VALUE_TYPES if sizes[tags == kind].any()]
    if len(kinds) > 1:
        counts = sum((tags == kind) * sizes // _VALUE_TYPES[kind].itemsize for kind in kinds)
        of_bytes = np.repeat(tags, sizes)
        parts = [_values(values[of_bytes == kind], kind, frames) for kind in kinds]
        order = np.argsort(np.argsort(np.repeat(tags, counts), kind="stable"))
        flat = _merged(parts, is_text).take(order)
    else:
        counts, flat = sizes // _VALUE_TYPES[kinds[0]].itemsize, _values(values, kinds[0], frames)
    if np.max(counts) > 1:
        return _lists(codes, np.broadcast_to(counts, len(codes)), flat), kinds
    if not np.all(counts):
        flat = flat.take(pa.array(np.cumsum(counts) - 1, mask=counts == 0))
    return flat, kinds


def _lists(codes: np.ndarray, counts: np.ndarray, values: pa.Array) -> pa.Array:
    absent = None if codes.all() else pa.array(codes == 0)
    return pa.LargeListArray.from_arrays(arrays.bounds_of(counts), values, mask=absent)


def _values(data: np.ndarray, kind: int, frames: Frames) -> pa.Array:
    """Returns numbers, or else strings: as text if all are valid UTF-8, and otherwise bytes."""
    typed = data.view(_VALUE_TYPES[kind].base)
    if kind != BYTES:
        return pa.array(typed)
    offsets = arrays.bounds_of(typed[1::2] - typed[::2])
    joined = pa.allocate_buffer(offsets[-1])
    join_strings(address(frames.data), address(typed), offsets, joined.address)
    strings = arrays.binary(offsets, joined)
    with suppress(pa.ArrowInvalid):
        return strings.cast(pa.large_string())
    return strings


def _merged(parts: list[pa.Array], is_text: bool) -> pa.Array:
    """Concatenates values of several kinds, as strings if the first part is, else as floats."""
    first, *numbers = parts
    if pa.types.is_floating(first.type):
        return pa.concat_arrays([part.cast(pa.float64(), safe=False) for part in parts])
    written = (part if is_text else pa.array(part.to_numpy().astype(str)) for part in numbers)
    return pa.concat_arrays(
        [first, *(one.cast(pa.large_string()).cast(first.type) for one in written)]
    )
