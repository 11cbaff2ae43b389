"""Fingerprints of the input, by which a later --append recognises the files and rows it holds."""

from collections.abc import Mapping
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
#: What a sampled hash is of, by its last two bits. A step is a series' ids and time.
STRETCH, ROW, STEP = 0, 1, 2
_GLANCE = 1024  # rows from which the chance of a coincidence is estimated


def sampled_share(rows: int) -> float:
    return min(SAMPLE_ROWS / max(rows, 1), 1.0)


def is_sampled(hashes: np.ndarray, rows: int) -> np.ndarray:
    """Returns a mask of the hashes that belong to the sample of an input with this many rows."""
    return hashes <= np.uint64(int(sampled_share(rows) * 2**64) - 1)


@dataclass(frozen=True)
class Fingerprint(Step):
    """Records a digest of each file's rows, and a sample of the rows' hashes.

    It hashes typed values, so a file's name, compression and line endings don't matter.
    """

    label: Columns
    split_column: Columns
    #: For a series, its ids and its time. A step is known by those, even if its values are revised.
    step_key: Columns

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        columns, files = self._content(table, schema), arrays.numbers(table[FILE])
        hashes = row_hashes(columns, len(table))
        digests = _digests(hashes, files, arrays.numbers(table[LINE]))
        chance = coincidence(columns, hashes) * arrays.numbers(digests["rows"])
        counters.set_aside(FILE_DIGESTS, arrays.put(digests, "chance", chance))
        found = {ROW: (hashes, files), STRETCH: _stretches(hashes, files)}
        if self.step_key and all(map(schema.input.has, self.step_key)):
            key = [schema.fields[name].time_key or name for name in schema.find(self.step_key)]
            values = {name: arrays.whole(table[name]) for name in (*key, SPLIT)}
            found[STEP] = row_hashes(values, len(table)), files
        samples = (_sample(kind, *each, schema.input.rows) for kind, each in found.items())
        counters.set_aside(ROW_SAMPLE, pa.concat_tables(samples))
        return table

    def _content(self, table: pa.Table, schema: Schema) -> dict[str, pa.Array]:
        """Returns the columns to hash, omitting any that a re-export of the rows could change."""
        label, split = (schema.find(filter(schema.has, n)) for n in (self.label, self.split_column))
        columns = {}
        for name, field in schema.fields.items():
            if not (field.from_path or field.is_index or field.names_splits or name in split):
                column = arrays.whole(table[name])
                may_become_text = name in label and field.dtype != "string" and not field.shape
                columns[name] = _as_text(column) if may_become_text else column
        return columns


def coincidence(columns: Mapping[str, pa.Array], hashes: np.ndarray) -> float:
    """Returns the chance that two different rows are equal, if their columns are independent.

    It is 0 where some column, such as an id, tells the distinct rows apart.
    """
    rows = np.random.default_rng(0).choice(len(hashes), min(len(hashes), _GLANCE), replace=False)
    rows, chance = rows[np.unique(hashes[rows], return_index=True)[1]], 1.0
    for column in columns.values():
        counts = np.unique(row_hashes({"": column.take(rows)}, len(rows)), return_counts=True)[1]
        if (chance := chance * int(counts @ (counts - 1)) / len(rows) ** 2) < 2**-64:
            return 0.0
    return chance


def _as_text(numbers: pa.Array) -> pa.Array:
    coded = numbers.dictionary_encode()
    return pa.DictionaryArray.from_arrays(coded.indices, keys.as_text(coded.dictionary), safe=False)


def _digests(hashes: np.ndarray, files: np.ndarray, lines: np.ndarray) -> pa.Table:
    """Returns a partial digest for each file. The parts from all its chunks sum to its digest."""
    offsets = arrays.run_bounds(files)
    digests = np.add.reduceat(paired(hashes, lines), offsets[:-1])  # so that order counts
    return pa.table({"file": files[offsets[:-1]], "digest": digests, "rows": np.diff(offsets)})


def _stretches(hashes: np.ndarray, files: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the hashes and files of some runs of consecutive rows, sampled by content."""
    length = 1
    while length < _STRETCH:
        hashes, length = paired(hashes[:-length], hashes[length:]), 2 * length
    starts = np.flatnonzero(hashes & np.uint64(_STRETCH - 1) == 0)  # so that few of them overlap
    starts = starts[files[starts] == files[starts + _STRETCH - 1]]
    return hashes[starts], files[starts]


def _sample(kind: int, hashes: np.ndarray, files: np.ndarray, rows: int) -> pa.Table:
    """Returns the sampled hashes and their files. Each pair is kept at most MOST_REPEATS times."""
    kept = np.flatnonzero(is_sampled(hashes, rows))
    order = np.argsort(pairs := paired(hashes[kept], files[kept]))
    kept = kept[order[is_among_first(pairs[order])]]
    return pa.table({"file": files[kept], "hash": hashes[kept] // 4 * 4 + kind})


def is_among_first(ordered: np.ndarray) -> np.ndarray:
    """Returns a mask of the first MOST_REPEATS of each run of equal values."""
    keep = np.ones(len(ordered), bool)
    keep[MOST_REPEATS:] = ordered[MOST_REPEATS:] != ordered[:-MOST_REPEATS]
    return keep
