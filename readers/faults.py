"""Turns faults into messages and rows of the rejects table."""

from collections.abc import Iterable
from dataclasses import replace

import pyarrow as pa

from readers.errors import BuildError
from readers.formats import Fault, format_named
from readers.listing import InputFile
from readers.options import MAX_COLUMNS
from readers.rows import REJECTS

_UNREADABLE = "unreadable file"
_SHOWN = 60  # characters of a cell that a message repeats
_PARKED = ("line", "reason", "problem", "text", "column", "fatal")

EMPTY = Fault(None, "empty file", "the file has no rows of data.\nRemove it from the input.")


def unreadable(error: BuildError) -> Fault:
    """A fault for an error whose message is already whole."""
    return Fault(None, _UNREADABLE, str(error), fatal=True)


def too_many_columns(path: str) -> BuildError:
    return BuildError(
        f"{path} has more than {MAX_COLUMNS:,} columns, which is the limit.\n"
        "Store long rows as a list, such as one cell read with --type COL=list:float32."
    )


def shown(cell: object) -> str:
    """A cell in quotes, short and on one line."""
    text = str(cell).replace("\r", "\\r").replace("\n", "\\n").replace("\xa0", "\\xa0")
    return f'"{text[:_SHOWN]}..."' if len(text) > _SHOWN else f'"{text}"'


def order(entry: tuple[int, Fault]) -> tuple[int, int]:
    """Sorts (place, fault) pairs into file order."""
    return entry[0], entry[1].line or 0


def moved(fault: Fault, lines: int) -> Fault:
    """The fault, with its line counted from the file's start: `lines` lie before its chunk."""
    return replace(fault, line=fault.line + lines) if lines and fault.line else fault


def describe(file: InputFile, fault: Fault) -> str:
    """Where, what, and what to do."""
    if fault.reason == _UNREADABLE:
        return fault.problem
    line = f" {format_named(file.format).unit} {fault.line}" if fault.line else ""
    column = f', column "{fault.column}"' if fault.column is not None else ""
    return f"{file.path}{line}{column}: {fault.problem}"


def message(file: InputFile, fault: Fault, per_file: bool) -> str:
    """The description, with the offer to skip where that would work."""
    text = describe(file, fault)
    if fault.fatal and not per_file:
        return text
    things = "files" if per_file or fault.line is None else "rows"
    offer = " Or leave" if "\n" in text else "\nLeave"
    return f"{text}{offer} such {things} out with --on-error skip."


def rejects_table(entries: Iterable[tuple[InputFile, Fault]], per_file: bool) -> pa.Table:
    rows = [
        (file.index, file.path, f.line, f.reason, message(file, f, per_file), f.text)
        for file, f in entries
    ]
    if not rows:
        return REJECTS.empty_table()
    return pa.table([list(column) for column in zip(*rows, strict=True)], schema=REJECTS)


def to_table(entries: list[tuple[int, Fault]]) -> pa.Table:
    """For parking: a chunk may have a fault on every line, and a survey must stay small."""
    columns = {name: [getattr(fault, name) for _, fault in entries] for name in _PARKED}
    return pa.table({"place": [place for place, _ in entries], **columns})


def from_table(table: pa.Table) -> list[tuple[int, Fault]]:
    return [(row.pop("place"), Fault(**row)) for row in table.to_pylist()]
