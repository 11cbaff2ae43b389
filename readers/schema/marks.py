"""Decides whether a column's commas and points are decimal marks or thousands separators."""

from collections.abc import Iterable
from dataclasses import replace

from readers.errors import BuildError
from readers.faults import type_flag
from readers.options import Dialect
from readers.schema.stats import ColumnStats, merge_stats
from readers.values.numbers import Points


def proven_marks(columns: Iterable[ColumnStats]) -> frozenset[str]:
    """Returns the decimal marks that some column leaves no doubt about."""
    possible = (_possible_marks(stats) for stats in columns if stats.inferred)
    return frozenset(marks[0] for marks in possible if len(marks) == 1)


def decimal_mark(
    name: str, stats: ColumnStats, proven: frozenset[str], dialect: Dialect
) -> str | None:
    """Returns the decimal mark of a column with formatted numbers, or None if it has none.

    Raises if both marks fit, unless `proven`, the marks that other columns use, settles it.
    """
    marks = _possible_marks(stats)
    if not stats.formatted:
        if len(marks) == 2 and stats.points and "," in proven and dialect.mark is None:
            raise BuildError(
                f'Column "{name}" has numbers such as 1.234, but other columns have decimal '
                "commas.\nIf its points separate thousands, use --thousands '.'. If they are "
                f"decimal marks, use {type_flag(name, 'float32')}."
            )
        return None
    if len(marks) == 2 and stats.readings["."] == stats.readings[","] and not stats.points:
        return "."  # as in 1'234
    if len(marks) == 2 and len(proven) != 1:
        ways = "If commas separate thousands, use --thousands ','. If they are decimal marks, use "
        raise _ambiguous(name, stats, f"{ways}--decimal ','.")
    mark = min(proven) if len(marks) == 2 else next(iter(marks), None)
    # A few stray commas must not multiply all the other cells by 1,000, nor any a bare JSON number.
    is_typed = stats.first_text and stats.first_text.file.format != "csv"
    is_doubtful = stats.points and (stats.decimals > stats.formatted or is_typed)
    if mark == "," and dialect.mark is None and is_doubtful:
        ways = (
            "Other numbers in the column look like 1.234. If such points separate thousands, use "
        )
        raise _ambiguous(name, stats, f"{ways}--thousands '.'. If not, fix this cell.")
    return mark


def settled_mark(
    name: str, stats: ColumnStats, had: str | None, proven: frozenset[str], dialect: Dialect
) -> str | None:
    """Like `decimal_mark`, but the dataset's own mark, `had`, settles any doubt."""
    if stats.formatted:
        return decimal_mark(name, stats, proven.union(filter(None, [had])), dialect)
    if had != "," or stats.points != Points.EITHER or dialect.mark or proven == {"."}:
        return None
    if proven == {","}:
        return had
    raise BuildError(
        f'Column "{name}" has numbers such as 1.234, but had decimal commas before.\nIf its points '
        "separate thousands, use --thousands '.'. If they are decimal marks, use --decimal '.'."
    )


def read_with(mark: str, stats: ColumnStats, dialect: Dialect) -> ColumnStats:
    """Returns the column's stats once its formatted numbers are read with this decimal mark."""
    plain = replace(stats, formatted=0, first_text=None, readings={})
    if mark != dialect.point and stats.points:  # 1.234 was counted as a decimal
        plain = replace(plain, integers=plain.integers + plain.decimals, decimals=0)
    return merge_stats([plain, stats.readings[mark]])


def assumption(name: str, mark: str, stats: ColumnStats, dialect: Dialect) -> str | None:
    """Returns a warning about how formatted numbers are read, unless a flag confirms it."""
    cell = stats.first_text
    if dialect.thousands or not cell:
        return None
    problem = "is read as a number, with "
    if mark == dialect.point:
        text = cell.text.replace("\u2019", "'")
        used = next((f'"{each}"' for each in ".,'" if each != mark and each in text), "space")
        problem += f"thousands separators. To confirm that, give --thousands {used}."
    else:
        points = ", and 1.234 as 1234" if stats.points else ""
        problem += f"any comma as the decimal mark{points}. "
        problem += "To confirm that, and read it faster, give --decimal ','."
    return cell.describe(name, problem)


def _ambiguous(name: str, stats: ColumnStats, ways: str) -> BuildError:
    assert stats.first_text
    problem = f"is ambiguous.\n{ways} Or store the column as text with {type_flag(name, 'string')}."
    return BuildError(stats.first_text.describe(name, problem))


def _possible_marks(stats: ColumnStats) -> list[str]:
    """Returns the decimal marks that fit the most formatted cells, if that is over half."""
    if stats.texts > stats.numbers + stats.formatted or stats.is_list:
        return []
    unfit = {mark: reading.formatted for mark, reading in stats.readings.items()}
    unfit = unfit or {".": 0, ",": 0}
    if stats.points == Points.DECIMAL and len(unfit) == 2:
        del unfit[","]
    fewest = min(unfit.values())
    return [mark for mark, n in unfit.items() if n == fewest and 2 * n < max(stats.formatted, 1)]
