"""Chooses each column's type from its statistics over the whole input, and from the flags."""

import re
from dataclasses import dataclass, replace

import pyarrow as pa

from readers.errors import BuildError
from readers.faults import drop_flag, shell_flag, type_flag
from readers.formats import format_named
from readers.options import RAW_TYPES, ColumnUse, ReadOptions
from readers.schema import marks
from readers.schema.stats import ColumnStats
from readers.values.numbers import EXACT_INTEGERS
from readers.values.times import TimeFormat
from tfrecord_io.schema import DType, Shape

_SKIPPABLE = 0.05  # with --on-error skip, text up to this share of a column of numbers is rejected
_NOTABLE = 0.1  # numbers past this share of a column of text get a warning
_LIST = re.compile(r"[\[(\s]*[-+]?\.?\d[\d.eE+-]*([\])\[(,\s]+[-+]?\.?\d[\d.eE+-]*)+[\]),\s]*")
_MARKER = re.compile(r"[-?.*/_]{1,3}|#[A-Z/0]+[!?]?")  # what people and Excel write for a gap
_IN_A_ROW = re.compile(r"[#?]|[-+$<>]?\d")  # how a bad value starts, and no unit or name does
#: Good numbers, whose rows must not be offered for skipping: `(1.5)` or `1.5-`.
_FOR_PEOPLE = re.compile(r"\(\W?\d[\d.,]*\)|\d[\d.,]*-")
_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_SPACED = re.compile(r"[-+]?\d{1,3}(?:[ _]\d{3})+")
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
    #: The decimal mark of a column with cells that are not plain numbers, such as 1,234.5.
    mark: str | None = None
    number_text: bool = False  # as in `Column`
    folds_point_zero: bool = False  # among text, 1.0 is stored as 1
    booleans: tuple[str, ...] = ()  # what false and true become, where not as they were given
    unrounded: bool = False  # its float32s come as float64
    #: For its sort key: the format of its times, or the type of its numbers.
    order: TimeFormat | DType | None = None
    times: TimeFormat | None = None  # if it is ordered or compared, and may hold times
    #: If it is ordered, whether --type names it. None in datasets that took 31122019 for a number.
    is_declared: bool | None = None

    @property
    def element_type(self) -> pa.DataType:
        if self.dtype == "string":
            return pa.large_binary() if self.binary else pa.large_string()
        return pa.float64() if self.unrounded else pa.type_for_alias(self.dtype)

    def can_use(self, spilled_as: str) -> bool:
        """Whether values spilled as this type give the same result as their original text."""
        if self.dtype == "string" or self.raw or spilled_as == "nothing":
            return False
        if spilled_as.startswith("list:"):
            return self.parsed and spilled_as == f"list:{self.dtype}"
        if self.mark and spilled_as != "int64":
            return False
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
    proven_marks: frozenset[str],
    rows: int,
) -> tuple[ColumnCast, ColumnStats, list[str]]:
    """Returns the column's cast, its stats under that cast, and warnings.

    `declared` is the column's --type, if it has one. `rows` counts those of the whole input.
    """
    container, _, element = (declared or "").rpartition(":")
    shape = shape or ((None,) if container or stats.is_list else ())
    dialect, mark, warnings = options.dialect, None, list[str | None]()
    may_be_numbers = element != "string" if element else stats.inferred and not use.categorical
    if may_be_numbers and not shape and (stats.formatted or not element):
        mark = marks.decimal_mark(name, stats, proven_marks, dialect)
    if mark:
        warnings.append(marks.assumption(name, mark, stats, dialect))
        stats = marks.read_with(mark, stats, dialect)
    dtype: DType
    if element:
        dtype = RAW_TYPES[element] if container == "raw" else element  # type: ignore[assignment]
    else:
        dtype, warning = _infer(name, stats, use, options, rows)
        warnings = [warning] if dtype == "string" else [*warnings, warning]
    if dtype == "string" and shape and not (element or stats.is_list):
        raise BuildError(
            f'--shape needs to know what the cells of column "{name}" hold.\n'
            f"Add {type_flag(name, 'list:float32')}, or {type_flag(name, 'raw:float32')} for "
            "packed bytes."
        )
    rounds = dtype == "float32" and stats.from_float64 and not element
    cast = ColumnCast(
        dtype=dtype,
        shape=shape,
        binary=stats.binary and dtype == "string",
        raw=element if container == "raw" else None,
        parsed=container == "list" or (bool(element) and not stats.is_list),
        rejects_missing=bool(element) and dtype == "int64",
        required=use.required,
        mark=mark if dtype != "string" else None,
        unrounded=rounds and options.columns.unrounded,
    )
    if stats.inferred and not element:
        cast = _with_spellings(name, cast, stats, warnings)
    return cast, stats, list(filter(None, warnings))


def _with_spellings(
    name: str, cast: ColumnCast, stats: ColumnStats, warnings: list[str | None]
) -> ColumnCast:
    """Returns the cast, adjusted to how the column's numbers are written. Adds to `warnings`."""
    spellings, is_text = stats.spellings, cast.dtype == "string"
    all_numbers = not (stats.texts or stats.formatted)
    merges = spellings.mixes_point_zero and (all_numbers or cast.required == "label")
    merges &= not (is_text and cast.shape)
    if merges:
        remedy = f"To keep them apart, use {type_flag(name, 'string')}."
        warnings.append(f'column "{name}": {spellings.merged_warning()} {remedy}')
    if is_text and spellings.unusual and (problem := spellings.apart_warning()):
        remedy = f"If they are the same, use {type_flag(name, 'float64')}."
        warnings.append(f'column "{name}": {problem} {remedy}')
    number_text = is_text and all_numbers and stats.decimals > 0
    return replace(cast, number_text=number_text, folds_point_zero=is_text and merges)


def _infer(
    name: str, stats: ColumnStats, use: ColumnUse, options: ReadOptions, rows: int
) -> tuple[DType, str | None]:
    if stats.binary and stats.inferred:
        raise BuildError(
            f'Column "{name}" holds bytes in some records and numbers in others.\n'
            f"Give it one type everywhere, or leave it out with {drop_flag(name)}."
        )
    if stats.binary:
        return "string", None
    if stats.from_text and not stats.inferred:
        return "string", None if use.categorical else _quoted_numbers(name, stats, rows)
    if not (stats.texts or stats.formatted):
        if stats.numbers:
            return _number_type(stats, use), _padding_warning(name, stats, use)
        return "string" if use.categorical else "float32", None  # nothing but gaps
    if use.categorical or (_are_codes(stats) and stats.lettered == stats.texts):
        return "string", None
    if stats.first_text and _are_ids(stats):
        return "string", stats.first_text.describe(
            name,
            "looks like a code, so the column is stored as text. If it holds numbers, skip such "
            f"rows with {_numbers_flag(name, stats, rows)} --on-error skip.",
        )
    if stats.numbers and _may_skip_text(stats, options):
        return _number_type(stats, use), None
    is_mixed = stats.numbers + stats.formatted >= stats.texts
    if is_mixed and not (_are_times(stats) or _are_codes(stats)):
        raise BuildError(_mixed_types_message(name, stats, options, rows))
    return "string", _text_warning(name, stats)


def _number_type(stats: ColumnStats, use: ColumnUse) -> DType:
    is_rounded = stats.from_text and stats.decimals and stats.largest >= EXACT_INTEGERS
    if stats.padded or (use.categorical and (stats.spellings.unusual or is_rounded)):
        return "string"
    if not stats.decimals:
        return "string" if stats.codes else "int64"
    return "float64" if stats.needs_float64 or use.categorical else "float32"


def _padding_warning(name: str, stats: ColumnStats, use: ColumnUse) -> str | None:
    if not (stats.padded and stats.decimals) or use.categorical:
        return None
    return (
        f'column "{name}" has leading zeros, as codes do, so it is stored as text. For numbers, '
        f"use {type_flag(name, 'float32')}."
    )


def _are_codes(stats: ColumnStats) -> bool:
    """Whether the column's numbers are codes such as 007, which are stored as text."""
    return bool(stats.codes) and not (stats.decimals or stats.formatted)


def _are_ids(stats: ColumnStats) -> bool:
    """Whether the text in a column that is mostly numbers shows that they are all codes."""
    has_point = stats.first_text and "." in stats.first_text.text  # as V45.81 has
    is_measured = stats.formatted or (stats.decimals and not (stats.padded or has_point))
    return not is_measured and stats.numbers >= stats.texts and 2 * stats.lettered > stats.texts


def _may_skip_text(stats: ColumnStats, options: ReadOptions) -> bool:
    """Whether the text among numbers is rare enough for --on-error skip to reject its rows."""
    most = max(_SKIPPABLE * stats.numbers, stats.numbers > 1)
    is_code = stats.padded or _are_codes(stats)
    return options.skip_errors and not (stats.formatted or is_code) and stats.texts <= most


def _are_times(stats: ColumnStats) -> bool:
    return stats.times.has("no number") and (stats.times.only_times or not stats.numbers)


def _numbers_flag(name: str, stats: ColumnStats, rows: int) -> str:
    """Returns the --type flag that keeps the column's numbers, and any missing values."""
    if stats.decimals or stats.formatted or stats.numbers + stats.texts < rows:
        return type_flag(name, "float64" if stats.needs_float64 else "float32")
    return type_flag(name, "int64")


def _mixed_types_message(name: str, stats: ColumnStats, options: ReadOptions, rows: int) -> str:
    cell = stats.first_text
    assert cell
    text, as_text = cell.text.strip(" \t"), type_flag(name, "string")
    remedy = (
        f"Store the column as text with {as_text}, or read that cell as missing with "
        f"{shell_flag('--na-values', text) if _MARKER.fullmatch(text) else '--na-values'}. Or skip "
        f"such rows with {_numbers_flag(name, stats, rows)} --on-error skip."
    )
    is_second = cell.line == options.dialect.skip_rows + 2
    if _COMMA.fullmatch(text) and options.dialect.point == ".":
        remedy = (
            "The column mixes decimal commas and points. Fix the file, or store it as text with "
            f"{as_text}."
        )
        if not stats.points:
            remedy = "If the comma is a decimal mark, use --decimal ','."
    elif _POINT.fullmatch(text):
        remedy = "If the point is a decimal mark, use --decimal '.'."
    elif _SPACED.fullmatch(text):
        flag = "--thousands space" if " " in text else "--thousands _"
        remedy = f"If it is one number, use {flag}. Or store the column as text with {as_text}."
    elif text == name:
        remedy = f"If this row repeats the header, remove it. {remedy}"
    elif stats.formatted > stats.numbers or stats.padded or _FOR_PEOPLE.fullmatch(text):
        remedy = f"Save the column as plain numbers, like -1.5, or store it as text with {as_text}."
    elif is_second and format_named(cell.file.format).has_header and not _IN_A_ROW.match(text):
        remedy += (
            f" If this row holds units, use --skip-rows {cell.line} and --column-names. If the "
            "header is here or further down, skip the lines above it with --skip-rows."
        )
    problem = f"is not a number, in a column that seems to hold numbers.\n{remedy}"
    return cell.describe(name, problem)


def _quoted_numbers(name: str, stats: ColumnStats, rows: int) -> str | None:
    if not stats.numbers or stats.codes or stats.padded or stats.texts or stats.formatted:
        return None
    return (
        f'column "{name}" has its numbers as strings, so it is stored as text. For numbers, use '
        f"{_numbers_flag(name, stats, rows)}."
    )


def _text_warning(name: str, stats: ColumnStats) -> str | None:
    cell = stats.first_text
    if not cell or stats.times.has("no number"):
        return None
    is_notable = stats.numbers > max(_NOTABLE * (stats.numbers + stats.texts), 1)
    if is_notable or (stats.numbers and _MARKER.fullmatch(cell.text)):
        problem = (
            f"and other such cells make the column text, though it has {stats.numbers:,} numbers. "
            "If those cells mean a missing value, list them in --na-values."
        )
    elif _LIST.fullmatch(cell.text) and not stats.is_list:
        problem = (
            f"is stored as text. For a list of numbers, use {type_flag(name, 'list:float32')}."
        )
        if not re.search(r"[.eE]", cell.text):
            problem += f" If all are integers, use {type_flag(name, 'list:int64')}."
    else:
        return None
    return cell.describe(name, problem)
