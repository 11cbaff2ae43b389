"""What became of every row and example, counted where it happens and added up at the end."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from beam_jobs.encoding.encode import stored_sizes
from readers import arrays
from readers.errors import BuildError
from readers.files.listing import unit_of
from readers.rows import FILE, LINE, PATH, REJECTS
from readers.scratch import Scratch
from tfrecord_io.schema import Feature

LABEL_LIMIT = 1_000_000
SPLIT_LIMIT = 100
SKIP_ADVICE = "leave such examples out with --on-error skip."

_IN_FILE_ORDER = [("file", "ascending"), ("line", "ascending")]

Values: TypeAlias = pa.Array | pa.ChunkedArray
#: One text for every bad row, or a function from their mask to a text for each.
Message = str | Callable[[np.ndarray], list[str]]


class ShortSeries(NamedTuple):
    """A series with too few steps in a split's period for a window, and where it starts."""

    split: str
    file: int
    line: int
    message: str


@dataclass
class Counters:
    """What became of the rows of one task. A row leaves a table only by `filter` or `reject`.

    Every field adds up, so the total does not depend on how the input was cut.
    """

    read: int = 0
    kept: int = 0
    size: int = 0  # of the kept examples, in stored bytes
    steps: int = 0  # from one row of a sequence to the next
    holes: int = 0  # rejected rows whose sequences went on without them
    trimmed: int = 0  # values of padding
    ties: int = 0  # steps of a series that have the time of the one before
    windowed: int = 0  # sequences that were to be cut into windows
    tails: int = 0  # steps after the last window of a sequence that has one
    placed: Counter[str] = field(default_factory=Counter)  # windows, by their period's split
    short: Counter[str] = field(default_factory=Counter)  # series with no window in that period
    first_short: list[ShortSeries] = field(default_factory=list)  # of those, for each split
    step_files: list[tuple[tuple[int, int], str]] = field(default_factory=list)  # order, path
    sequence_files: list[tuple[tuple[int, int], str]] = field(default_factory=list)  # the same
    untokenized: int = 0  # words with a class of their own, of which a tokenizer made no token
    spaced: Counter[str] = field(default_factory=Counter)  # texts with outer blanks, by feature
    items: Counter[str] = field(default_factory=Counter)  # of lists that are tokenised as words
    long_items: Counter[str] = field(default_factory=Counter)  # of those, the ones that are texts
    counting: Counter[str] = field(default_factory=Counter)  # steps that add 1, by channel
    labels: Counter[str] = field(default_factory=Counter)  # of the kept examples
    label_sizes: Counter[str] = field(default_factory=Counter)  # their stored bytes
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

    def keep(
        self, examples: pa.Table, features: Mapping[str, Feature], classes: Values | None = None
    ) -> None:
        """Counts finished examples. `classes` has the class name, or names, of each."""
        sizes = stored_sizes(examples, features)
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
            coded = arrays.flat(classes).dictionary_encode()
            names, codes = coded.dictionary.to_pylist(), arrays.numbers(coded.indices)
            for counter, weights in ((self.labels, None), (self.label_sizes, sizes)):
                sums = np.bincount(codes, weights).astype(np.int64).tolist()
                counter.update(dict(zip(names, sums, strict=True)))

    def filter(self, table: pa.Table, keep: np.ndarray, flag: str) -> pa.Table:
        if keep.all():
            return table
        self.filtered[flag] += len(table) - int(keep.sum())
        return table.filter(keep)

    def reject(self, table: pa.Table, bad: np.ndarray, reason: str, message: Message) -> pa.Table:
        """`message` follows the place of each bad row, and says what is wrong and what to do."""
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

    def add(self, other: "Counters") -> None:
        """Takes time by the size of `other` alone. Raises BuildError past a limit."""
        for name in (each.name for each in fields(self)):
            mine, theirs = getattr(self, name), getattr(other, name)
            if isinstance(mine, Counter):
                mine.update(theirs)
            elif isinstance(mine, list):
                mine.extend(theirs)
            else:
                setattr(self, name, mine + theirs)
        self.first_rejects = sorted(self.first_rejects)[:1]
        latest_first = sorted(self.first_short, reverse=True)
        self.first_short = sorted({each.split: each for each in latest_first}.values())
        if max(len(self.labels), len(self.seen)) > LABEL_LIMIT:
            raise BuildError(
                f"the label has more than the limit of {LABEL_LIMIT:,} different values. For a "
                "number to predict, use --target in place of --label."
            )
        if len(self.splits) > SPLIT_LIMIT:
            raise BuildError(
                f"the data names more than the limit of {SPLIT_LIMIT} splits. To keep a column's "
                "values together, use --group-by in place of --split-column."
            )


def add_up(several: Iterable[Counters]) -> Counters:
    """A new total, which is the same in any order and grouping."""
    total = Counters()
    for counters in several:
        total.add(counters)
    return total


def count_values(values: pa.Array) -> Counter[str]:
    found = values.drop_null().value_counts()
    names, counts = found.field("values").to_pylist(), found.field("counts").to_pylist()
    return Counter(dict(zip(names, counts, strict=True)))
