"""Fingerprints of the input, by which a later --append recognises the files and rows it holds."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from beam_jobs.examples import keys
from beam_jobs.examples.counters import FILE_DIGESTS, ROW_SAMPLE, Counters
from beam_jobs.examples.hashes import paired, row_hashes
from beam_jobs.examples.schema import Schema
from beam_jobs.examples.step import Step
from readers import arrays
from readers.options import Columns
from readers.rows import FILE, LINE, SPLIT

#: Of more rows than this, about this many are sampled: those with the smallest hashes. Equal rows
#: have equal hashes, so a sample has all of them or none.
SAMPLE_ROWS = 500_000
#: How often a sample keeps one row. That is enough to tell a rare row from a common one.
MOST_REPEATS = 4
#: Stretches of this many consecutive rows are sampled too, since they are rare even where rows are
#: common. It is a power of two.
_STRETCH = 32


def sampled_share(rows: int) -> float:
    return min(SAMPLE_ROWS / max(rows, 1), 1.0)


def is_sampled(hashes: np.ndarray, rows: int) -> np.ndarray:
    """Returns a mask of the hashes that belong to the sample of an input with this many rows."""
    return hashes <= np.uint64(int(sampled_share(rows) * 2**64) - 1)


@dataclass(frozen=True)
class Fingerprint(Step):
    """Sets aside a digest of each file's rows, and a sample of the rows' hashes.

    It hashes typed values, so a file's name, compression and line ends play no part.
    """

    label: Columns
    #: For a series, its ids and its time. A step is known by those, even if its values are revised.
    step_key: Columns

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        names = (name for name, field in schema.fields.items() if not field.from_path)
        columns = {name: arrays.whole(table[name]) for name in names}
        for name in columns.keys() & schema.find(filter(schema.has, self.label)):
            if schema.fields[name].dtype != "string" and not schema.fields[name].shape:
                columns[name] = _as_text(columns[name])  # a later class may make it text
        hashes, files = row_hashes(columns, len(table)), arrays.numbers(table[FILE])
        counters.set_aside(FILE_DIGESTS, _digests(hashes, files, arrays.numbers(table[LINE])))
        if key := self._step_key(schema):
            hashes = row_hashes({name: arrays.whole(table[name]) for name in key}, len(table))
        samples = (_sample(*each, schema.input.rows) for each in _rows_and_stretches(hashes, files))
        counters.set_aside(ROW_SAMPLE, pa.concat_tables(samples))
        return table

    def _step_key(self, schema: Schema) -> Columns:
        """Returns the columns that identify a step, unless a path or a later step gives one."""
        if not (self.step_key and all(map(schema.input.has, self.step_key))):
            return ()
        fields = {name: schema.fields[name] for name in schema.find(self.step_key)}
        if any(field.from_path for field in fields.values()):
            return ()
        return (*(field.time_key or name for name, field in fields.items()), SPLIT)


def _as_text(numbers: pa.Array) -> pa.Array:
    coded = numbers.dictionary_encode()
    return pa.DictionaryArray.from_arrays(coded.indices, keys.as_text(coded.dictionary), safe=False)


def _digests(hashes: np.ndarray, files: np.ndarray, lines: np.ndarray) -> pa.Table:
    """Returns each file's share of its digest. The shares of a file's chunks add up to it."""
    offsets = arrays.run_bounds(files)
    digests = np.add.reduceat(paired(hashes, lines), offsets[:-1])  # so that order counts
    return pa.table({"file": files[offsets[:-1]], "digest": digests, "rows": np.diff(offsets)})


def _rows_and_stretches(
    hashes: np.ndarray, files: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields the rows' hashes, made odd, and even ones of some stretches. Each has its file."""
    yield hashes | np.uint64(1), files
    length = 1
    while length < _STRETCH:
        hashes, length = paired(hashes[:-length], hashes[length:]), 2 * length
    starts = np.flatnonzero(hashes & np.uint64(_STRETCH - 1) == 0)  # so that few of them overlap
    starts = starts[files[starts] == files[starts + _STRETCH - 1]]
    yield hashes[starts], files[starts]


def _sample(hashes: np.ndarray, files: np.ndarray, rows: int) -> pa.Table:
    """Returns the sampled hashes and their files. Each pair is kept at most MOST_REPEATS times."""
    kept = np.flatnonzero(is_sampled(hashes, rows))
    order = np.argsort(pairs := paired(hashes[kept], files[kept]))
    kept = kept[order[is_among_first(pairs[order])]]
    return pa.table({"file": files[kept], "hash": hashes[kept]})


def is_among_first(ordered: np.ndarray) -> np.ndarray:
    """Returns a mask of the first MOST_REPEATS of each run of equal values."""
    keep = np.ones(len(ordered), bool)
    keep[MOST_REPEATS:] = ordered[MOST_REPEATS:] != ordered[:-MOST_REPEATS]
    return keep
