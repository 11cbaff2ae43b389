"""Chooses each column's type from its statistics over the whole input, and from the flags."""

import re
from dataclasses import dataclass

import pyarrow as pa

from readers.errors import BuildError
from readers.faults import Fault, quote_cell
from readers.formats import format_named
from readers.options import RAW_TYPES, ColumnUse, ReadOptions
from readers.schema.stats import ColumnStats
from readers.values import times
from tfrecord_io.schema import DType, Shape

_SKIPPABLE = 0.05  # with --on-error skip, text up to this share of a column of numbers is rejected
_NOTABLE = 0.1  # numbers past this share of a column of text get a warning
_LIST = re.compile(r"[\[(\s]*[-+]?\.?\d[\d.eE+-]*([\])\[(,\s]+[-+]?\.?\d[\d.eE+-]*)+[\]),\s]*")
_MARKER = re.compile(r"[-?.*/_]{1,3}|#[A-Z/0]+[!?]?")  # what people and Excel write for a gap
_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_POINT = re.compile(r"[-+]?\d*\.\d+([eE][-+]?\d+)?")


@dataclass(frozen=True)
class ColumnCast:
    """How to turn a column, as parsed, into its type in the InputSchema."""

    dtype: DType
    shape: Shape = ()
    binary: bool = False
    raw: str | None = None  # the type that its bytes are packed as
    parsed: bool = False  # a cell of text holds a whole list
    rejects_missing: bool = False  # a missing value rejects its row
    required: str | None = None
    #: For its sort key: the format of its times, or the type of its numbers.
    order: times.TimeFormat | DType | None = None

    @property
    def element_type(self) -> pa.DataType:
        if self.dtype == "string":
            return pa.large_binary() if self.binary else pa.large_string()
        return pa.type_for_alias(self.dtype)

    def can_use(self, spilled_as: str) -> bool:
        """Whether values that were spilled as this type give what their text would."""
        if self.dtype == "string" or self.raw or spilled_as == "nothing":
            return False
        if spilled_as.startswith("list:"):
            return self.parsed and spilled_as == f"list:{self.dtype}"
        if spilled_as == "float32":
            return self.dtype == "float32" and not self.order
        return spilled_as != "float64" or self.dtype != "int64"


def infer_cast(
    name: str,
    stats: ColumnStats,
    use: ColumnUse,
    declared: str | None,
    shape: Shape | None,
    options: ReadOptions,
) -> tuple[ColumnCast, str | None]:
    """How to convert the column, and perhaps a warning. `declared` is its --type, if any."""
    container, _, element = (declared or "").rpartition(":")
    shape = shape or ((None,) if container or stats.is_list else ())
    dtype: DType
    warning = None
    if element:
        dtype = RAW_TYPES[element] if container == "raw" else element  # type: ignore[assignment]
    else:
        dtype, warning = _infer(name, stats, use, options)
    if dtype == "string" and shape and not (element or stats.is_list):
        raise BuildError(
            f'--shape needs to know what the cells of column "{name}" hold.\n'
            f"Add --type {name}=list:float32, or --type {name}=raw:float32 for packed bytes."
        )
    cast = ColumnCast(
        dtype=dtype,
        shape=shape,
        binary=stats.binary and dtype == "string",
        raw=element if container == "raw" else None,
        parsed=container == "list" or (bool(element) and not stats.is_list),
        rejects_missing=bool(element) and dtype == "int64",
        required=use.required,
        order=_order(name, stats, dtype) if use.ordered and not shape else None,
    )
    return cast, warning


def _infer(
    name: str, stats: ColumnStats, use: ColumnUse, options: ReadOptions
) -> tuple[DType, str | None]:
    if stats.binary and stats.inferred:
        raise BuildError(
            f'Column "{name}" holds bytes in some records and numbers in others.\n'
            f"Give it one type everywhere, or leave it out with --drop {name}."
        )
    if stats.binary:
        return "string", None
    if stats.from_text and not stats.inferred:
        return "string", None if use.categorical else _quoted_numbers(name, stats)
    if not (stats.texts or stats.formatted):
        if stats.numbers:
            return _number_type(stats, use), None
        return "string" if use.categorical else "float32", None  # nothing but gaps
    if use.categorical:
        return "string", None
    if stats.numbers and _may_skip_text(stats, options):
        return _number_type(stats, use), None
    if stats.numbers + stats.formatted >= stats.texts and not _are_times(stats):
        raise BuildError(_mixed_types_message(name, stats, options))
    return "string", _text_warning(name, stats)


def _number_type(stats: ColumnStats, use: ColumnUse) -> DType:
    if not stats.decimals:
        return "string" if stats.codes else "int64"
    return "float64" if stats.needs_float64 or use.categorical else "float32"


def _may_skip_text(stats: ColumnStats, options: ReadOptions) -> bool:
    """Whether the text among numbers is rare enough for --on-error skip to reject its rows."""
    most = max(_SKIPPABLE * stats.numbers, stats.numbers > 1)
    is_code = stats.codes and not stats.decimals
    return options.skip_errors and not (stats.formatted or is_code) and stats.texts <= most


def _are_times(stats: ColumnStats) -> bool:
    return bool(stats.times.examples) and not stats.numbers


def _order(name: str, stats: ColumnStats, dtype: DType) -> times.TimeFormat | DType:
    if dtype != "string":
        return "int64" if dtype == "int64" else "float64"
    if stats.numbers > stats.texts + stats.formatted:  # such as frame 007
        return "float64" if stats.decimals else "int64"
    return times.infer_time_format(name, stats.times)


def _mixed_types_message(name: str, stats: ColumnStats, options: ReadOptions) -> str:
    cell = stats.first_text
    assert cell
    text = cell.text.strip(" \t")
    dtype = "float32" if stats.decimals or stats.formatted else "int64"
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
    elif stats.formatted > stats.numbers:
        remedy = f"Save the column as plain numbers, or store it as text with --type {name}=string."
    elif cell.line == options.dialect.skip_rows + 2 and format_named(cell.file.format).has_header:
        remedy += (
            f" If this row holds units, use --skip-rows {cell.line} and --column-names. If the "
            "header is here or further down, pass over the lines above it with --skip-rows."
        )
    problem = f"{quote_cell(text)} is not a number, in a column that seems to hold numbers."
    return cell.file.describe(Fault(cell.line, "not a number", f"{problem}\n{remedy}", column=name))


def _quoted_numbers(name: str, stats: ColumnStats) -> str | None:
    if not stats.numbers or stats.codes or stats.texts or stats.formatted:
        return None
    dtype = _number_type(stats, ColumnUse())
    return (
        f'column "{name}" has its numbers as strings, and is stored as text. For numbers, use '
        f"--type {name}={dtype}."
    )


def _text_warning(name: str, stats: ColumnStats) -> str | None:
    cell = stats.first_text
    if not cell or stats.times.examples:
        return None
    is_notable = stats.numbers > max(_NOTABLE * (stats.numbers + stats.texts), 1)
    if is_notable or (stats.numbers and _MARKER.fullmatch(cell.text)):
        problem = (
            f"the column has {stats.numbers:,} numbers, but is stored as text because of cells "
            f"such as {quote_cell(cell.text)}. If those are gaps, name them in --na-values."
        )
    elif _LIST.fullmatch(cell.text) and not stats.is_list:
        dtype = "float32" if re.search(r"[.eE]", cell.text) else "int64"
        problem = (
            f"{quote_cell(cell.text)} is stored as text. For a list of numbers, use "
            f"--type {name}=list:{dtype}."
        )
    else:
        return None
    return cell.file.describe(Fault(cell.line, "text", problem, column=name))
