"""Describes bad rows and bad files for the user."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain, groupby
from operator import attrgetter

from readers.errors import BuildError
from readers.options import MAX_COLUMNS, MAX_ROW_BYTES, Dialect

_UNREADABLE = "unreadable file"
_SHOWN = 60  # characters of a cell that a message repeats
_AS_A_LIST = "Store long rows as a list, such as one cell read with --type COL=list:float32."


@dataclass(frozen=True)
class Fault:
    """A record or file that can't be read. It is shown as `PATH line N, column "C": PROBLEM`."""

    line: int | None  # counted from 1 within its chunk; None for the whole file
    reason: str  # one of a few fixed phrases, for counting: "not JSON"
    problem: str  # what is wrong and what to do, in whole sentences; --on-error is added later
    text: str | None = None  # the record as it was written
    column: str | None = None
    fatal: bool = False  # nothing after it can be trusted, so --on-error skip does not help
    position: int = 0  # of its file in the FileGroup
    rows: int = 0  # that a warning says are skipped, in its whole chunk

    def shifted(self, lines: int) -> "Fault":
        """Returns the same fault, `lines` further down its file."""
        return replace(self, line=self.line + lines) if lines and self.line else self


@dataclass(frozen=True)
class InputFile:
    """What a message needs to know about a file."""

    path: str
    index: int  # among all input files
    format: str
    unit: str  # as in `Format`

    def describe(self, fault: Fault) -> str:
        """Returns a message that says where the fault is, what it is, and what to do."""
        if fault.reason == _UNREADABLE:
            return fault.problem
        line = f" {self.unit} {fault.line}" if fault.line else ""
        column = f', column "{fault.column}"' if fault.column is not None else ""
        return f"{self.path}{line}{column}: {fault.problem}"

    def message(self, fault: Fault, per_file: bool) -> str:
        """Returns `describe`'s message, with an offer of --on-error skip if that would work."""
        text = self.describe(fault)
        if fault.fatal and not per_file:
            return text
        things = "files" if per_file or fault.line is None else "rows"
        offer = " Or skip" if "\n" in text else "\nSkip"
        return f"{text}{offer} such {things} with --on-error skip."


def empty_file(position: int) -> Fault:
    problem = "the file has no rows of data.\nRemove it from the input."
    return Fault(None, "empty file", problem, position=position)


def unreadable_file(error: BuildError, position: int) -> Fault:
    """Returns a fault that is shown as the error's own message, which names the file."""
    return Fault(None, _UNREADABLE, str(error), fatal=True, position=position)


def too_many_columns(path: str, remedy: str = _AS_A_LIST) -> BuildError:
    return BuildError(
        f"{path} has more than {MAX_COLUMNS:,} columns, which is the limit.\n{remedy}"
    )


def row_too_long(path: str, remedy: str = "Break it into shorter lines.") -> BuildError:
    return BuildError(
        f"{path} has a row of more than {MAX_ROW_BYTES >> 20} MB, which is the limit.\n{remedy}"
    )


def unusable_column(frame: str, column: str, problem: str, remedy: str) -> BuildError:
    return BuildError(f'{frame}, column "{column}": {problem}.\n{remedy}, or leave it out.')


def unequal_lines(source: str, source_lines: int, target: str, target_lines: int) -> BuildError:
    return BuildError(
        f"{source} has {source_lines} lines, but {target} has {target_lines}.\n"
        "Aligned files need one target line for each source line."
    )


def quote_cell(cell: object) -> str:
    """Returns a cell for a message: quoted, shortened and on one line."""
    text = str(cell).replace("\r", "\\r").replace("\n", "\\n").replace("\xa0", "\\xa0")
    return f'"{text[:_SHOWN]}..."' if len(text) > _SHOWN else f'"{text}"'


def shell_flag(flag: str, value: object) -> str:
    """Returns a flag and value as typed in a shell: `--type 'unit price=string'`."""
    text = str(value)
    return f"{flag}{'=' if text.startswith('-') else ' '}{shlex.quote(text)}"


def type_flag(column: str, kind: str) -> str:
    return shell_flag("--type", f"{column}={kind}")


def drop_flag(column: str) -> str:
    """Returns the --drop flag for one column, quoting a name that has a comma."""
    quoted = '"' + column.replace('"', '""') + '"'
    return shell_flag("--drop", quoted if "," in column else column)


def escape_hint(record: str, dialect: Dialect) -> str:
    """Returns advice to use --escape if the bad record has a backslash before a quote."""
    if '\\"' not in record or dialect.escape or not dialect.quoting:
        return ""
    return "If \\\" stands for a quote within a quoted cell, use --escape '\\'."


def in_order(*faults: Iterable[Fault]) -> list[Fault]:
    """Returns all the faults, sorted by file and line."""
    return sorted(chain(*faults), key=lambda fault: (fault.position, fault.line or 0))


def first_of_each_file(faults: list[Fault]) -> list[Fault]:
    return [next(some) for _, some in groupby(in_order(faults), attrgetter("position"))]
