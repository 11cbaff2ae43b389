"""Counts the rows and examples that were read, kept, filtered out or rejected."""

import operator
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from beam_jobs.counting.name_counts import NameCounts
from beam_jobs.counting.spillable import Spillable
from beam_jobs.encoding.sizes import stored_sizes
from readers import arrays
from readers.errors import BuildError
from readers.files.listing import unit_of
from readers.rows import FILE, LINE, PATH, REJECTS
from readers.scratch import Scratch
from tfrecord_io.schema import Feature

LABEL_LIMIT = 1_000_000
SPLIT_LIMIT = 100
SKIP_ADVICE = "skip such examples with --on-error skip."
#: The kinds of table that are set aside: rejects, the key of every sequence, and the steps of the
#: training period, which the transform is fitted on in place of their overlapping windows.
REJECTED, SEQUENCE_KEYS, TRAINING_STEPS = "rejected", "sequence keys", "training steps"
#: Two more, by which an --append recognises the input: each file's digest, and a sample of rows.
FILE_DIGESTS, ROW_SAMPLE = "file digests", "row sample"
GROUP_KEYS = "group keys"  # and the groups of --group-by, which no two inputs may share
LAST_STEPS = "last steps"  # of each series, from which an --append continues
#: These go into `settled/`.
RECORDED = (SEQUENCE_KEYS, GROUP_KEYS, LAST_STEPS, FILE_DIGESTS, ROW_SAMPLE)

_IN_FILE_ORDER = [("file", "ascending"), ("line", "ascending")]

Order = tuple[int, int]
Values: TypeAlias = pa.Array | pa.ChunkedArray
#: One text for every bad row, or a function from their mask to a text for each.
Message = str | Callable[[np.ndarray], list[str]]


class Remark(NamedTuple):
    """A message about a place in the input. Remarks sort in the input's order."""

    file: int
    line: int
    message: str


@dataclass
class Counters(Spillable):
    """One task's row counts. Steps must drop rows with `filter` or `reject`, which count them.

    Every field adds up, so the total does not depend on how the input was cut.
    """

    read: int = 0
    kept: int = 0
    size: int = 0  # of the kept examples, in stored bytes
    bad_rows: int = 0  # rejected before they could become steps of a sequence
    labels: NameCounts = field(default_factory=NameCounts)  # of the kept examples
    seen: Counter[str] = field(default_factory=Counter)  # labels before --keep-labels
    splits: Counter[str] = field(default_factory=Counter)  # examples that came with their split
    missing: Counter[str] = field(default_factory=Counter)
    filled: Counter[tuple[str, str]] = field(default_factory=Counter)  # by feature and channel
    zeros: Counter[str] = field(default_factory=Counter)  # in sequences of single integers
    filtered: Counter[str] = field(default_factory=Counter)
    rejected: Counter[str] = field(default_factory=Counter)
    #: What a step counts for its own `report`, under keys of its choice.
    tally: Counter[Hashable] = field(default_factory=Counter)
    firsts: dict[Hashable, Remark] = field(default_factory=dict)  # the earliest of each kind
    tables: list[tuple[str, Order, pa.Table]] = field(default_factory=list)  # until `spill`
    files: list[tuple[str, Order, str]] = field(default_factory=list)  # their paths after it

    def keep(
        self,
        examples: pa.Table,
        features: Mapping[str, Feature],
        classes: Values | None = None,
        growth: np.ndarray | int = 0,  # the bytes that each gains as it is written
    ) -> None:
        """Counts finished examples. `classes` has the class name, or names, of each."""
        sizes = stored_sizes(examples, features) + growth
        self.kept += len(examples)
        self.size += int(sizes.sum())
        for name, feature in features.items():
            values = arrays.flat(examples[name])
            if values.null_count:
                self.missing[name] += values.null_count
            if feature.dtype == "int64" and feature.shape == (None,):
                self.zeros[name] += len(values) - int(np.count_nonzero(arrays.numbers(values)))
        if classes is not None:
            if arrays.is_list(classes):
                sizes = np.repeat(sizes, np.diff(arrays.bounds(classes)))
            self.labels += NameCounts.of(arrays.flat(classes), None, sizes)

    def filter(self, table: pa.Table, keep: np.ndarray, flag: str) -> pa.Table:
        """Returns the rows to keep, and counts the rest as filtered out by this flag."""
        if keep.all():
            return table
        self.filtered[flag] += len(table) - int(keep.sum())
        return table.filter(keep)

    def reject(self, table: pa.Table, bad: np.ndarray, reason: str, message: Message) -> pa.Table:
        """Rejects the `bad` rows with `message`, and returns the remaining rows."""
        if not bad.any():
            return table
        rows = table.select([FILE, PATH, LINE]).filter(bad)
        paths, lines = rows[PATH].to_pylist(), rows[LINE].to_pylist()
        texts = [message] * len(rows) if isinstance(message, str) else message(bad)
        places = zip(paths, lines, texts, strict=True)
        columns = {
            "file": rows[FILE],
            "path": paths,
            "line": lines,
            "reason": [reason] * len(rows),
            "message": [f"{path} {unit_of(path)} {line}: {text}" for path, line, text in places],
            "text": [None] * len(rows),
        }
        self.record(pa.table(columns, REJECTS))
        return table.filter(~bad)

    def record(self, rejects: pa.Table) -> None:
        """Counts and stores rejected rows, given as a table with the REJECTS schema."""
        if len(rejects):
            first = rejects.sort_by(_IN_FILE_ORDER).slice(0, 1).to_pylist()[0]
            self.remark(REJECTED, Remark(first["file"], first["line"] or 0, first["message"]))
            self.rejected.update(count_values(arrays.whole(rejects["reason"])))
            self.set_aside(REJECTED, rejects)

    def regrouped(self, before: int, after: int) -> None:
        """Notes that `before` rows or sequences have become `after` examples."""
        self.read += after - before

    def remark(self, kind: Hashable, remark: Remark) -> None:
        """Keeps the remark if it is the first of its kind in the input."""
        self.firsts[kind] = min(remark, self.firsts.get(kind, remark))

    def set_aside(self, kind: str, table: pa.Table, order: Order = (0, 0)) -> None:
        """Saves a table for a later stage, which finds it with `paths(kind)`."""
        self.tables.append((kind, order, table))

    def paths(self, kind: str) -> tuple[str, ...]:
        return tuple(path for its_kind, _, path in sorted(self.files) if its_kind == kind)

    def spill(self, scratch: Scratch, task: Order, keeps_rejects: bool) -> None:
        """Moves the tables to scratch, so that the counters are small to send."""
        tables = [each for each in self.tables if each[0] != REJECTED]
        if keeps_rejects and (rejects := [t for kind, _, t in self.tables if kind == REJECTED]):
            tables.append((REJECTED, task, pa.concat_tables(rejects).sort_by(_IN_FILE_ORDER)))
        self.files += [(kind, order, scratch.spill(table)) for kind, order, table in tables]
        self.tables = []

    def add(self, other: "Counters") -> None:
        """Adds the counts of `other`. Raises BuildError for too many labels or splits."""
        for name in (each.name for each in fields(self) if each.name != "firsts"):
            mine, theirs = getattr(self, name), getattr(other, name)
            if isinstance(mine, Counter):
                mine.update(theirs)
            else:
                setattr(self, name, operator.iadd(mine, theirs))
        for kind, remark in other.firsts.items():
            self.remark(kind, remark)
        if max(len(self.labels), len(self.seen)) > LABEL_LIMIT:
            raise BuildError(
                f"the label has more than {LABEL_LIMIT:,} different values, which is the limit. To "
                "predict a number, use --target in place of --label."
            )
        if len(self.splits) > SPLIT_LIMIT:
            raise BuildError(
                f"the data names more than {SPLIT_LIMIT} splits, which is the limit. To keep rows "
                "with the same value in one split, use --group-by in place of --split-column."
            )


def add_up(several: Iterable[Counters]) -> Counters:
    """Returns the total, which is the same in any order and grouping."""
    total = Counters()
    for counters in several:
        total.add(counters)
    return total


def count_values(values: pa.Array) -> Counter[str]:
    found = values.drop_null().value_counts()
    names, counts = found.field("values").to_pylist(), found.field("counts").to_pylist()
    return Counter(dict(zip(names, counts, strict=True)))
