"""Protobuf's wire format, read for many messages at once.

Each NumPy step takes the next field of every message, so the steps follow the number of fields in
the longest message and not the number of messages.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tfrecord_io.codec import arrays

VARINT, DELIMITED, FIXED32 = 0, 2, 5
_LONGEST_VARINT = 10


@dataclass(frozen=True)
class Spans:
    """Byte ranges of the joined records, in order. Each is a message or a field's value."""

    starts: np.ndarray
    ends: np.ndarray
    parents: np.ndarray  # the index of the message that each lies in
    tags: np.ndarray

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, which: np.ndarray) -> "Spans":
        return Spans(self.starts[which], self.ends[which], self.parents[which], self.tags[which])

    def tagged(self, *tags: int) -> "Spans":
        return self[np.isin(self.tags, tags)]


def tag(number: int, wire_type: int = DELIMITED) -> int:
    return number << 3 | wire_type


class Wire:
    """Reads fields of `records`, and notes which records are malformed instead of raising."""

    def __init__(self, records: list[bytes]) -> None:
        # Padded, so that a varint that runs off the end can be read before it is refused.
        self._bytes = b"".join([*records, bytes(2 * _LONGEST_VARINT)])
        self._data = np.frombuffer(self._bytes, np.uint8)
        bounds = np.cumsum([0, *map(len, records)])
        self.records = Spans(bounds[:-1], bounds[1:], np.arange(len(records)), bounds[1:] * 0)
        self.malformed = np.zeros(len(records), bool)

    def refuse(self, places: np.ndarray) -> None:
        """Marks as malformed the records that hold these byte offsets."""
        self.malformed[np.searchsorted(self.records.ends, places, "right")] = True

    def fields(self, messages: Spans, *tags: int) -> Spans:
        """Every field of every message. A tag that is not one of `tags` is malformed."""
        parents = np.flatnonzero(messages.starts < messages.ends)
        at, limits = messages.starts[parents], messages.ends[parents]
        known = np.isin(np.arange(256), tags)
        found = [np.zeros((4, 0), np.int64)]
        while len(at):
            these = self._data[at]
            value, after = self._varints(at + 1)
            delimited = these & 7 == DELIMITED
            starts = np.where(delimited, after, at + 1)
            ends = np.where(delimited, after + value, np.where(these & 7 == VARINT, after, at + 5))
            sound = known[these] & (starts <= ends) & (ends <= limits)
            step = np.stack([starts, ends, parents, these])
            if not sound.all():
                self.refuse(at[~sound])
                step = step[:, sound]
            found.append(step)
            more = sound & (ends < limits)
            at, limits, parents = ends[more], limits[more], parents[more]
        fields = np.concatenate(found, axis=1)
        return Spans(*(fields[:, np.argsort(fields[2], kind="stable")] if found[2:] else fields))

    def strings(self, spans: Spans) -> pa.Array:
        """The spans' bytes, as large_binary."""
        edges = np.append(np.column_stack([spans.starts, spans.ends]), len(self._bytes))
        with_gaps = arrays.binary(np.ascontiguousarray(edges, np.int64), self._bytes)
        return with_gaps.take(np.arange(len(spans)) * 2)

    def floats(self, spans: Spans) -> tuple[pa.Array, np.ndarray]:
        """The float32s in the spans, and how many each has."""
        counts, extra = np.divmod(spans.ends - spans.starts, 4)
        self.refuse(spans.starts[extra > 0])
        return pa.array(self._joined(spans[extra == 0]).view("<f4")), counts * (extra == 0)

    def integers(self, spans: Spans) -> tuple[pa.Array, np.ndarray]:
        """The varints in the spans, and how many each has."""
        sizes = spans.ends - spans.starts
        unfinished = (sizes > 0) & (self._data[spans.ends - 1] >= 0x80)
        self.refuse(spans.starts[unfinished])
        data = self._joined(spans[~unfinished])
        ends = np.flatnonzero(data < 0x80) + 1
        counts = np.diff(np.searchsorted(ends, np.cumsum(sizes * ~unfinished), "right"), prepend=0)
        return pa.array(self._varints(np.append(0, ends)[:-1], data)[0]), counts

    def _joined(self, spans: Spans) -> np.ndarray:
        size = int((spans.ends - spans.starts).sum())
        return np.frombuffer(self.strings(spans).buffers()[2] or b"", np.uint8, size)

    def _varints(
        self, at: np.ndarray, data: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The varint at each byte offset, and the offset of the byte after it."""
        data = self._data if data is None else data
        first = data[at]
        values, after = (first & 0x7F).astype(np.int64), at + 1
        longer = np.flatnonzero(first >= 0x80)
        for shift in range(7, 7 * _LONGEST_VARINT, 7):
            if not len(longer):
                break
            following = data[after[longer]]
            values[longer] |= (following & 0x7F).astype(np.int64) << shift
            after[longer] += 1
            longer = longer[following >= 0x80]
        return values, after
