"""Decides the input's columns by a majority of its files, and marks the files that differ."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

from readers.faults import Fault, shell_flag
from readers.names import KeyOrder, differences
from readers.schema.input_stats import BatchSchema, BatchStats, InputStats, grouped
from tfrecord_io.schema import Shape


@dataclass
class FileKind:
    """The files that have one schema, and the result of comparing them with the others."""

    schema: BatchSchema
    stats: BatchStats
    names: tuple[str, ...] = ()  # without those that are only stray separators
    fault: Fault | None = None  # set if they are not like the rest


def file_kinds(stats: InputStats) -> list[FileKind]:
    """Groups files by schema, in input order. Drops unnamed columns that are always empty."""
    kinds = sorted((FileKind(*item) for item in stats.batches.items()), key=lambda k: k.stats.place)
    for alike in _ranked(kinds, lambda kind: (kind.schema.names, kind.schema.unnamed)):
        unnamed = alike[0].schema.unnamed
        void = {n for n in unnamed if all(k.stats.columns[n].stats.is_empty for k in alike)}
        for kind in alike:
            kind.names = tuple(n for n in kind.schema.names or kind.stats.columns if n not in void)
    return kinds


def column_names(kinds: list[FileKind]) -> list[str]:
    """Returns all column names, in the order of most files and then as records have them."""
    ranked = _ranked(_dense(kinds), lambda kind: kind.names)
    order = KeyOrder()
    order.add(ranked[0][0].names if ranked else ())
    columns = [(name, kind.stats.columns[name]) for kind in kinds for name in kind.names]
    for name, column in sorted(columns, key=lambda pair: pair[1].place):
        if name not in order:
            order.add(column.key_order or (name,))
    return list(filter(dict(columns).__contains__, order.keys()))


def mark_odd_columns(kinds: list[FileKind], to_read: set[str], fullest_wins: bool = False) -> None:
    """Gives a fault to each kind whose columns differ from the majority's.

    Files that name their columns may differ in their order, and in those that are not read.
    """

    def columns(kind: FileKind) -> frozenset[str]:
        names = frozenset(kind.names)
        return names if kind.schema.positional else names & to_read

    ranked = _ranked(_dense(kinds), columns)
    if fullest_wins:  # where it is known which columns there should be
        ranked.sort(key=lambda alike: -len(columns(alike[0]) & to_read))
    for odd in (kind for alike in ranked[1:] for kind in alike):
        odd.fault = _other_columns(odd, ranked[0][0])


def agreed_shapes(kinds: list[FileKind], names: list[str]) -> dict[str, Shape | None]:
    """Returns the usual shape of each column of lists, and gives other files a fault."""
    having = grouped((name, (kind, shape)) for kind in kinds for name, shape in kind.schema.shapes)
    return {name: _agreed_shape(name, having[name]) for name in names if name in having}


def _agreed_shape(name: str, having: list[tuple[FileKind, Shape]]) -> Shape | None:
    shapes = {id(kind): shape for kind, shape in having}
    ranked = _ranked([kind for kind, _ in having if not kind.fault], lambda k: shapes[id(k)])
    for odd in (kind for alike in ranked[1:] for kind in alike):
        usual = ranked[0][0]
        where = "other rows" if usual.stats.file == odd.stats.file else usual.stats.file.path
        problem = (
            f"its shape is {_shape_text(shapes[id(odd)])}, but in {where} it is "
            f"{_shape_text(shapes[id(usual)])}.\nTo store the values flat, use "
            f"{shell_flag('--shape', f'{name}=-1')}."
        )
        odd.fault = Fault(None, "other shape", problem, column=name, fatal=True)
    return shapes[id(ranked[0][0])] if ranked else None


def _dense(kinds: list[FileKind]) -> list[FileKind]:
    return [kind for kind in kinds if kind.schema.names is not None]


def _ranked(kinds: list[FileKind], key: Callable[[FileKind], Hashable]) -> list[list[FileKind]]:
    """Groups the kinds by key, the group with the most files first. The earlier one wins a tie."""
    groups = grouped((key(kind), kind) for kind in kinds)
    return sorted(groups.values(), key=lambda some: -sum(kind.stats.files for kind in some))


def _other_columns(odd: FileKind, usual: FileKind) -> Fault:
    count = "1 column" if len(odd.names) == 1 else f"{len(odd.names)} columns"
    problem = f"it has {count}, but {usual.stats.file.path} has {len(usual.names)}."
    if len(odd.names) == len(usual.names):
        problem = f"its columns are not those of {usual.stats.file.path}."
    remedy = "Give every file the same columns."
    if odd.schema.positional != usual.schema.positional:
        problem += " Only one of them seems to have a header."
        remedy = "If both have one, use --header; if neither has, --no-header."
    elif not odd.schema.positional:
        problem += "".join(f" It {each}." for each in differences(usual.names, odd.names))
        remedy = "Give every file the same columns, or --select those that they share."
    return Fault(None, "other columns", f"{problem}\n{remedy}", fatal=True)


def _shape_text(shape: Shape) -> str:
    return f"({', '.join('any' if size is None else str(size) for size in shape)})"
