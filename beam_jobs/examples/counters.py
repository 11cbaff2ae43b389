"""What became of every row and example, counted where it happens and added up at the end."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields

import numpy as np
import pyarrow as pa

from readers.errors import BuildError
from readers.rows import FILE, LINE, PATH, REJECTS
from readers.scratch import Scratch
from tfrecord_io.codec import arrays
from tfrecord_io.codec.encode import stored_size
from tfrecord_io.schema import Feature

LABEL_LIMIT = 1_000_000
SPLIT_LIMIT = 100

_IN_FILE_ORDER = [("file", "ascending"), ("line", "ascending")]


@dataclass
class Counters:
    """What became of the rows of one task. A row leaves a table only by `filter` or `reject`.

    Every field adds up, so the total does not depend on how the input was cut.
    """

    read: int = 0
    kept: int = 0
    size: int = 0  # of the kept examples, in stored bytes
    steps: int = 0  # from one row of a sequence to the next
    holes: int = 0  # rows that were rejected before their sequence was known
    counting: Counter[str] = field(default_factory=Counter)  # steps that add 1, by channel
    labels: Counter[str] = field(default_factory=Counter)  # of the kept examples
    seen: Counter[str] = field(default_factory=Counter)  # labels before --keep-labels
    mapped: Counter[str] = field(default_factory=Counter)  # the used entries of --label-map
    splits: Counter[str] = field(default_factory=Counter)  # examples that came with their split
    missing: Counter[str] = field(default_factory=Counter)
    zeros: Counter[str] = field(default_factory=Counter)  # in sequences of single integers
    filtered: Counter[str] = field(default_factory=Counter)
    rejected: Counter[str] = field(default_factory=Counter)
    first_rejects: list[tuple[int, int, str]] = field(default_factory=list)  # file, line, message
    reject_files: list[tuple[tuple[int, int], str]] = field(default_factory=list)  # order, path
    rejects: list[pa.Table] = field(default_factory=list)  # until `spill_rejects`

    def keep(self, examples: pa.Table, features: Mapping[str, Feature]) -> None:
        """Counts finished examples."""
        self.kept += len(examples)
        self.size += stored_size(examples, features)
        for name, feature in features.items():
            values = arrays.flat(examples[name])
            self.missing[name] += values.null_count
            if feature.dtype == "int64" and feature.shape == (None,):
                self.zeros[name] += len(values) - int(np.count_nonzero(arrays.numbers(values)))

    def filter(self, table: pa.Table, keep: np.ndarray, flag: str) -> pa.Table:
        if keep.all():
            return table
        self.filtered[flag] += len(table) - int(keep.sum())
        return table.filter(keep)

    def reject(self, table: pa.Table, bad: np.ndarray, reason: str, message: str) -> pa.Table:
        """`message` follows the place of each bad row, and says what is wrong and what to do."""
        if not bad.any():
            return table
        rows = table.select([FILE, PATH, LINE]).filter(bad)
        paths, lines = rows[PATH].to_pylist(), rows[LINE].to_pylist()
        places = zip(paths, lines, strict=True)
        columns = {
            "file": rows[FILE],
            "path": paths,
            "line": lines,
            "reason": [reason] * len(rows),
            "message": [f"{path} line {line}: {message}" for path, line in places],
            "text": [None] * len(rows),
        }
        self.record(pa.table(columns, REJECTS))
        return table.filter(~bad)

    def record(self, rejects: pa.Table) -> None:
        """Counts and keeps a table of the REJECTS schema."""
        if len(rejects):
            rejects = rejects.sort_by(_IN_FILE_ORDER)
            first = rejects.slice(0, 1).to_pylist()[0]
            self.first_rejects.append((first["file"], first["line"] or 0, first["message"]))
            self.rejected.update(count_values(arrays.whole(rejects["reason"])))
            self.rejects.append(rejects)

    def regrouped(self, before: int, after: int) -> None:
        """Notes that `before` rows or sequences have become `after` examples."""
        self.read += after - before

    def spill_rejects(self, order: tuple[int, int], scratch: Scratch | None) -> None:
        """Moves the rejects to scratch, or drops them, so that the counters are small to send."""
        if self.rejects and scratch:
            rejects = pa.concat_tables(self.rejects).sort_by(_IN_FILE_ORDER)
            self.reject_files.append((order, scratch.spill(rejects)))
        self.rejects = []


def add_up(several: Iterable[Counters]) -> Counters:
    """The total. Raises BuildError as soon as it has too many labels or splits."""
    total = Counters()
    for counters in several:
        for name in (each.name for each in fields(Counters)):
            if isinstance(mine := getattr(total, name), Counter):
                mine.update(getattr(counters, name))
            else:
                setattr(total, name, mine + getattr(counters, name))
        total.first_rejects = sorted(total.first_rejects)[:1]
        if max(len(total.labels), len(total.seen)) > LABEL_LIMIT:
            raise BuildError(
                f"the label has more than the limit of {LABEL_LIMIT:,} different values. For a "
                "number to predict, use --target in place of --label."
            )
        if len(total.splits) > SPLIT_LIMIT:
            raise BuildError(
                f"the data names more than the limit of {SPLIT_LIMIT} splits. To keep a column's "
                "values together, use --group-by in place of --split-column."
            )
    return total


def count_values(values: pa.Array) -> Counter[str]:
    found = values.drop_null().value_counts()
    names, counts = found.field("values").to_pylist(), found.field("counts").to_pylist()
    return Counter(dict(zip(names, counts, strict=True)))
