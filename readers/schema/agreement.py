"""Which columns the input has, and which files don't have them. The majority of files decides."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

from readers.faults import Fault, InputFile
from readers.formats import format_named
from readers.names import quote_names
from readers.schema.summary import BatchSummary, ChunkSummary
from tfrecord_io.schema import Shape


@dataclass
class InputBatch:
    """A batch, its chunk, and the result of comparing it with the other batches."""

    scan: ChunkSummary
    summary: BatchSummary
    names: tuple[str, ...] = ()  # without those that are only stray separators
    fault: Fault | None = None  # set if its files are not like the rest

    @property
    def file(self) -> InputFile:
        return self.scan.chunk.group.file(self.summary.positions[0])

    @property
    def is_sparse(self) -> bool:
        return format_named(self.file.format).sparse


def input_batches(summaries: Iterable[ChunkSummary]) -> list[InputBatch]:
    """Every batch, with its column names. Unnamed columns that no file fills are dropped."""
    batches = [InputBatch(summary, batch) for summary in summaries for batch in summary.batches]
    for alike in _ranked(batches, lambda one: (tuple(one.summary.stats), one.summary.unnamed)):
        unnamed = alike[0].summary.unnamed
        void = {n for n in unnamed if all(one.summary.stats[n].is_empty for one in alike)}
        names = tuple(name for name in alike[0].summary.stats if name not in void)
        for batch in alike:
            batch.names = names
    return batches


def column_names(batches: list[InputBatch]) -> list[str]:
    """All column names: in the order that most files have, then in order of first appearance."""
    usual = _ranked([one for one in batches if not one.is_sparse], lambda one: one.names)[:1]
    in_order = [*(alike[0] for alike in usual), *batches]
    return list(dict.fromkeys(name for one in in_order for name in one.names))


def mark_odd_columns(batches: list[InputBatch], to_read: set[str]) -> None:
    """Gives a fault to each batch whose columns differ from the majority's.

    Files that name their columns may differ in their order, and in those that are not read.
    """

    def kind(batch: InputBatch) -> frozenset[str]:
        names = frozenset(batch.names)
        return names if batch.summary.positional else names & to_read

    kinds = _ranked([one for one in batches if not one.is_sparse], kind)
    for batch in (batch for alike in kinds[1:] for batch in alike):
        batch.fault = _other_columns(batch, kinds[0][0])


def agreed_shape(batches: list[InputBatch], name: str) -> Shape | None:
    """The shape that the format gives a column of lists. Marks the files that have another."""

    def shape(batch: InputBatch) -> Shape:
        return batch.summary.shapes.get(name, (None,))

    lists = [one for one in batches if not one.fault and name in one.names]
    shapes = _ranked([one for one in lists if one.summary.stats[name].is_list], shape)
    for batch in (batch for alike in shapes[1:] for batch in alike):
        usual = shapes[0][0]
        problem = (
            f"its shape is {_shape_text(shape(batch))}, but in {usual.file.path} it is "
            f"{_shape_text(shape(usual))}.\nTo store the values flat, use --shape {name}=-1."
        )
        batch.fault = Fault(None, "other shape", problem, column=name, fatal=True)
    return shape(shapes[0][0]) if shapes else None


def _ranked(
    batches: list[InputBatch], key: Callable[[InputBatch], Hashable]
) -> list[list[InputBatch]]:
    """Batches grouped by key, the one with the most files first. The earlier one wins a tie."""
    groups = defaultdict(list)
    for batch in batches:
        groups[key(batch)].append(batch)

    def files(group: list[InputBatch]) -> int:
        return len({b.scan.chunk.group.index + at for b in group for at in b.summary.positions})

    found = list(groups.values())
    return sorted(found, key=files, reverse=True) if len(found) > 1 else found


def _other_columns(batch: InputBatch, usual: InputBatch) -> Fault:
    count = "1 column" if len(batch.names) == 1 else f"{len(batch.names)} columns"
    problem = f"it has {count}, but {usual.file.path} has {len(usual.names)}."
    if len(batch.names) == len(usual.names):
        problem = f"its columns are not those of {usual.file.path}."
    remedy = "Give every file the same columns."
    if batch.summary.positional != usual.summary.positional:
        problem += " Only one of them seems to have a header."
        remedy = "If both have one, use --header; if neither has, --no-header."
    elif not batch.summary.positional:
        for verb, one, other in (("lacks", usual, batch), ("adds", batch, usual)):
            others = set(other.names)
            if only := [name for name in one.names if name not in others]:
                problem += f" It {verb} {quote_names(only)}."
        remedy = "Give every file the same columns, or --select those that they share."
    return Fault(None, "other columns", f"{problem}\n{remedy}", fatal=True)


def _shape_text(shape: Shape) -> str:
    return f"({', '.join('any' if size is None else str(size) for size in shape)})"
