"""Which columns the input has, and which files don't have them. The majority of files decides."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

from readers.formats import Fault, format_named
from readers.listing import InputFile
from readers.names import listed
from readers.seams import Placed
from readers.surveys import Parked
from tfrecord_io.schema import Shape


@dataclass
class Member:
    """One batch of the input."""

    chunk: Placed
    batch: Parked
    names: tuple[str, ...] = ()  # without those that are only stray separators
    fault: Fault | None = None  # set if its files are not like the rest

    @property
    def file(self) -> InputFile:
        return self.chunk.file(self.batch.places[0])

    @property
    def is_sparse(self) -> bool:
        return format_named(self.file.format).sparse


def members_of(chunks: Iterable[Placed]) -> list[Member]:
    members = [Member(chunk, batch) for chunk in chunks for batch in chunk.survey.batches]
    for alike in _ranked(members, lambda one: (tuple(one.batch.evidence), one.batch.spare)):
        spare = alike[0].batch.spare
        void = {n for n in spare if all(one.batch.evidence[n].is_empty for one in alike)}
        names = tuple(name for name in alike[0].batch.evidence if name not in void)
        for member in alike:
            member.names = names
    return members


def every_name(members: list[Member]) -> list[str]:
    """In the order that most files have them, and then in order of first appearance."""
    usual = _ranked([one for one in members if not one.is_sparse], lambda one: one.names)[:1]
    in_order = [*(alike[0] for alike in usual), *members]
    return list(dict.fromkeys(name for one in in_order for name in one.names))


def mark_odd_columns(members: list[Member], delivered: set[str]) -> None:
    """Files that name their columns may differ in their order, and in those that nobody wants."""

    def kind(member: Member) -> frozenset[str]:
        names = frozenset(member.names)
        return names if member.batch.positional else names & delivered

    kinds = _ranked([one for one in members if not one.is_sparse], kind)
    for member in (member for alike in kinds[1:] for member in alike):
        member.fault = _other_columns(member, kinds[0][0])


def agreed_shape(members: list[Member], name: str) -> Shape | None:
    """The shape that the format gives a column of lists. Marks the files that have another."""

    def shape(member: Member) -> Shape:
        return member.batch.shapes.get(name, (None,))

    lists = [one for one in members if not one.fault and name in one.names]
    shapes = _ranked([one for one in lists if one.batch.evidence[name].listed], shape)
    for member in (member for alike in shapes[1:] for member in alike):
        usual = shapes[0][0]
        problem = (
            f"its shape is {_spelled(shape(member))}, but in {usual.file.path} it is "
            f"{_spelled(shape(usual))}.\nTo store the values flat, use --shape {name}=-1."
        )
        member.fault = Fault(None, "other shape", problem, column=name, fatal=True)
    return shape(shapes[0][0]) if shapes else None


def _ranked(members: list[Member], key: Callable[[Member], Hashable]) -> list[list[Member]]:
    """Groups of members, the one with the most files first. The earlier one wins a tie."""
    groups = defaultdict(list)
    for member in members:
        groups[key(member)].append(member)

    def files(group: list[Member]) -> int:
        return len({one.chunk.run.index + place for one in group for place in one.batch.places})

    found = list(groups.values())
    return sorted(found, key=files, reverse=True) if len(found) > 1 else found


def _other_columns(member: Member, usual: Member) -> Fault:
    count = "1 column" if len(member.names) == 1 else f"{len(member.names)} columns"
    problem = f"it has {count}, but {usual.file.path} has {len(usual.names)}."
    if len(member.names) == len(usual.names):
        problem = f"its columns are not those of {usual.file.path}."
    remedy = "Give every file the same columns."
    if member.batch.positional != usual.batch.positional:
        problem += " Only one of them seems to have a header."
        remedy = "If both have one, use --header; if neither has, --no-header."
    elif not member.batch.positional:
        for verb, one, other in (("lacks", usual, member), ("adds", member, usual)):
            others = set(other.names)
            if only := [name for name in one.names if name not in others]:
                problem += f" It {verb} {listed(only)}."
        remedy = "Give every file the same columns, or --select those that they share."
    return Fault(None, "other columns", f"{problem}\n{remedy}", fatal=True)


def _spelled(shape: Shape) -> str:
    return f"({', '.join('any' if size is None else str(size) for size in shape)})"
