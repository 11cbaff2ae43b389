"""From the evidence of the whole input and the flags, to how each column is read."""

import re
from dataclasses import dataclass

from readers import times
from readers.cells import RAW_TYPES
from readers.errors import BuildError
from readers.evidence import Evidence
from readers.faults import describe, shown
from readers.formats import Fault
from readers.options import ReadOptions
from tfrecord_io.schema import DType, Shape

_STRAYS = 0.05  # with --on-error skip, text up to this share of a column of numbers is rejected
_NOTABLE = 0.1  # numbers past this share of a column of text get a warning
_LIST = re.compile(r"[\[(\s]*[-+]?\.?\d[\d.eE+-]*([\])\[(,\s]+[-+]?\.?\d[\d.eE+-]*)+[\]),\s]*")
_MARKER = re.compile(r"[-?.*/_]{1,3}|#[A-Z/0]+[!?]?")  # what people and Excel write for a gap
_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_POINT = re.compile(r"[-+]?\d*\.\d+([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Asked:
    """What the flags say of one column."""

    declared: str | None = None  # by --type
    shape: Shape | None = None
    categorical: bool = False
    required: str | None = None
    ordered: bool = False


@dataclass(frozen=True)
class Recipe:
    """How to turn a column, as parsed, into its settled type."""

    dtype: DType
    shape: Shape = ()
    binary: bool = False
    raw: str | None = None  # the type that its bytes are packed as
    parsed: bool = False  # a cell of text holds a whole list
    gapless: bool = False  # a missing value rejects its row
    required: str | None = None
    #: For its sort key: the form of its times, or the type of its numbers.
    order: times.TimeFormat | DType | None = None

    def can_use(self, form: str) -> bool:
        """Whether values that were parked in this form give what their text would."""
        if self.dtype == "string" or self.raw or form == "nothing":
            return False
        if form.startswith("list:"):
            return self.parsed and form == f"list:{self.dtype}"
        if form == "float32":
            return self.dtype == "float32" and not self.order
        return form != "float64" or self.dtype != "int64"


def decide(
    name: str, found: Evidence, asked: Asked, options: ReadOptions
) -> tuple[Recipe, str | None]:
    """The recipe, and perhaps a warning."""
    container, _, element = (asked.declared or "").rpartition(":")
    shape = asked.shape or ((None,) if container or found.listed else ())
    dtype: DType
    warning = None
    if element:
        dtype = RAW_TYPES[element] if container == "raw" else element  # type: ignore[assignment]
    else:
        dtype, warning = _infer(name, found, asked, options)
    if dtype == "string" and shape and not (element or found.listed):
        raise BuildError(
            f'--shape needs to know what the cells of column "{name}" hold.\n'
            f"Add --type {name}=list:float32, or --type {name}=raw:float32 for packed bytes."
        )
    recipe = Recipe(
        dtype=dtype,
        shape=shape,
        binary=found.binary and dtype == "string",
        raw=element if container == "raw" else None,
        parsed=container == "list" or (bool(element) and not found.listed),
        gapless=bool(element) and dtype == "int64",
        required=asked.required,
        order=_order(name, found, dtype) if asked.ordered and not shape else None,
    )
    return recipe, warning


def _infer(
    name: str, found: Evidence, asked: Asked, options: ReadOptions
) -> tuple[DType, str | None]:
    if found.binary and found.inferred:
        raise BuildError(
            f'Column "{name}" holds bytes in some records and numbers in others.\n'
            f"Give it one type everywhere, or leave it out with --drop {name}."
        )
    if found.binary:
        return "string", None
    if found.spelled and not found.inferred:
        return "string", None if asked.categorical else _quoted_numbers(name, found)
    if not (found.texts or found.dressed):
        if found.numbers:
            return _number_type(found, asked), None
        return "string" if asked.categorical else "float32", None  # nothing but gaps
    if asked.categorical:
        return "string", None
    if found.numbers and _are_strays(found, options):
        return _number_type(found, asked), None
    if found.numbers + found.dressed >= found.texts and not _are_times(found):
        raise BuildError(_mixed(name, found, options))
    return "string", _doubt(name, found)


def _number_type(found: Evidence, asked: Asked) -> DType:
    if not found.decimals:
        return "string" if found.codes else "int64"
    return "float64" if found.wide or asked.categorical else "float32"


def _are_strays(found: Evidence, options: ReadOptions) -> bool:
    """A few cells that are no numbers, in rows that the user has allowed to be left out."""
    most = max(_STRAYS * found.numbers, found.numbers > 1)
    is_code = found.codes and not found.decimals
    return options.skip_errors and not (found.dressed or is_code) and found.texts <= most


def _are_times(found: Evidence) -> bool:
    return bool(found.times.examples) and not found.numbers


def _order(name: str, found: Evidence, dtype: DType) -> times.TimeFormat | DType:
    if dtype != "string":
        return "int64" if dtype == "int64" else "float64"
    if found.numbers > found.texts + found.dressed:  # such as frame 007
        return "float64" if found.decimals else "int64"
    return times.settle(name, found.times)


def _mixed(name: str, found: Evidence, options: ReadOptions) -> str:
    cell = found.first_text
    assert cell
    text, dtype = cell.text.strip(" \t"), "float32" if found.decimals or found.dressed else "int64"
    remedy = (
        f"Store the column as text with --type {name}=string, read that cell as missing with "
        f"--na-values, or leave such rows out with --type {name}={dtype} --on-error skip."
    )
    if _COMMA.fullmatch(text) and options.dialect.decimal == ".":
        remedy = (
            "If the comma is a decimal mark, use --decimal ','. If it parts thousands, save the "
            f"file without it. Or store the column as text with --type {name}=string."
        )
    elif _POINT.fullmatch(text):
        remedy = "If the point is a decimal mark, leave --decimal out."
    elif text == name:
        remedy = f"If this row repeats the header, remove it. {remedy}"
    elif found.dressed > found.numbers:
        remedy = f"Save the column as plain numbers, or store it as text with --type {name}=string."
    elif cell.line == options.dialect.skip_rows + 2 and cell.file.format == "csv":
        remedy += (
            f" If this row holds units, use --skip-rows {cell.line} and --column-names. If the "
            "header is here or further down, pass over the lines above it with --skip-rows."
        )
    problem = f"{shown(text)} is not a number, in a column that seems to hold numbers.\n{remedy}"
    return describe(cell.file, Fault(cell.line, "not a number", problem, column=name))


def _quoted_numbers(name: str, found: Evidence) -> str | None:
    if not found.numbers or found.codes or found.texts or found.dressed:
        return None
    dtype = _number_type(found, Asked())
    return (
        f'column "{name}" has its numbers as strings, and is stored as text. For numbers, use '
        f"--type {name}={dtype}."
    )


def _doubt(name: str, found: Evidence) -> str | None:
    cell = found.first_text
    if not cell or found.times.examples:
        return None
    is_notable = found.numbers > max(_NOTABLE * (found.numbers + found.texts), 1)
    if is_notable or (found.numbers and _MARKER.fullmatch(cell.text)):
        problem = (
            f"the column has {found.numbers:,} numbers, but is stored as text because of cells "
            f"such as {shown(cell.text)}. If those are gaps, name them in --na-values."
        )
    elif _LIST.fullmatch(cell.text) and not found.listed:
        dtype = "float32" if re.search(r"[.eE]", cell.text) else "int64"
        problem = (
            f"{shown(cell.text)} is stored as text. For a list of numbers, use "
            f"--type {name}=list:{dtype}."
        )
    else:
        return None
    return describe(cell.file, Fault(cell.line, "text", problem, column=name))
