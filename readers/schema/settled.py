"""The column types that an earlier build chose, so that new input is read the same way."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from readers.errors import BuildError
from readers.faults import quote_cell, type_flag
from readers.names import quote_names
from readers.options import ColumnUse, ReadOptions
from readers.rows import Column
from readers.schema import marks
from readers.schema.inference import ColumnCast
from readers.schema.stats import ColumnStats
from readers.values.forms import BOOLEANS
from readers.values.times import TimeFormat
from tfrecord_io.schema import DType, Shape


@dataclass(frozen=True)
class SettledColumns:
    """An earlier build's columns. One with no cast is read as if --type had given its dtype."""

    columns: dict[str, Column]
    casts: dict[str, ColumnCast]
    width: int = 0  # as in InputSchema
    header: bool | None = None  # whether the delimited files had one
    is_whole: bool = True  # or it was pieced together from a dataset's features, in no order
    untyped: tuple[str, ...] = ()  # more columns, whose types are not known
    #: The columns that the dataset takes as floats, with that type, even if they held integers.
    floats: dict[str, DType] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        return {
            "columns": {name: _stated(each) for name, each in self.columns.items()},
            "casts": {name: _stated(each) for name, each in self.casts.items()},
            "width": self.width,
            "header": self.header,
        }

    @classmethod
    def from_json(cls, fields: dict[str, Any], floats: dict[str, DType] | None = None) -> Self:
        columns = {name: Column(**_restored(each)) for name, each in fields["columns"].items()}
        casts = {name: ColumnCast(**_restored(each)) for name, each in fields["casts"].items()}
        return cls(columns, casts, fields["width"], fields["header"], floats=floats or {})

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.columns, *self.casts, *self.untyped)))

    def dtype(self, name: str) -> str | None:
        return self.columns[name].dtype if name in self.columns else None

    def check_layout(
        self, name: str, stats: ColumnStats, shape: Shape | None, channels: tuple[str, ...]
    ) -> None:
        """Raises if the column's lists, shape, bytes or channels differ from the dataset's."""
        if not (cast := self.casts.get(name)):
            return
        named = self.columns[name].channels if name in self.columns else ()
        if stats.is_list and not cast.shape:
            problem = "holds lists, but has single values in the dataset"
        elif not stats.is_empty and shape and shape[1:] and cast.shape[1:] != shape[1:]:
            problem = f"has the shape {shape}, but the dataset has {cast.shape}"
        elif stats.binary and cast.dtype == "string" and not cast.binary:
            problem = "holds bytes, but is text in the dataset"
        elif named and channels and named != channels:
            now, before = quote_names(channels), quote_names(named)
            problem = f"has the channels {now}, but the dataset has {before}"
        else:
            return
        raise BuildError(f'Column "{name}" {problem}.')

    def check_keys(self, name: str, stats: ColumnStats, use: ColumnUse) -> None:
        """Raises if reading a key as a number, as the dataset does, would lose its spelling."""
        is_number = self.dtype(name) not in (None, "string")
        if is_number and use.required != "label" and (unusual := stats.spellings.unusual):
            raise BuildError(
                f'Column "{name}" holds numbers in the dataset, so {quote_cell(unusual)} would be '
                "merged with other ways to write that number.\nWrite it as a plain number, or "
                f"rebuild the dataset with {type_flag(name, 'string')}."
            )

    def cast(
        self,
        name: str,
        stats: ColumnStats,
        use: ColumnUse,
        options: ReadOptions,
        proven_marks: frozenset[str],
        is_declared: bool,
    ) -> tuple[ColumnCast, list[str]]:
        """Returns the dataset's cast of a column, adapted to the new stats, and warnings."""
        cast, warnings = self.casts[name], list[str]()
        cast = replace(cast, required=use.required, booleans=self._booleans(name, stats))
        is_worded = stats.texts or stats.formatted or stats.codes or stats.spellings.unusual
        if use.required == "label" and is_worded and not (is_declared or cast.booleans):
            # A class is a name, so one that is no plain number needs no other stored type.
            folds = cast.folds_point_zero or cast.dtype != "string"
            cast = replace(cast, dtype="string", folds_point_zero=folds)
        is_plain = not (is_declared or use.categorical or use.ordered)
        has_fractions = any(each.fractional for each in (stats, *stats.readings.values()))
        if cast.dtype == "int64" and name in self.floats and has_fractions and is_plain:
            cast = replace(cast, dtype=self.floats[name])
        mark = None
        if cast.dtype != "string" and not cast.shape:
            mark = marks.settled_mark(name, stats, cast.mark, proven_marks, options.dialect)
        if mark and mark != cast.mark:
            warnings += filter(None, [marks.assumption(name, mark, stats, options.dialect)])
        if cast.dtype == "float32" and stats.needs_float64 and not self._was_rounded(name):
            warnings.append(
                f'column "{name}" is float32 in the dataset, which rounds some of the new values.'
            )
        return replace(cast, mark=mark), warnings

    def _booleans(self, name: str, stats: ColumnStats) -> tuple[str, ...]:
        """Returns the dataset's words for false and true, if the new input has other words."""
        cast, had = self.casts[name], self.columns[name].form if name in self.columns else ""
        if cast.shape or stats.form == had:
            return ()
        if cast.dtype != "string":
            return ("0", "1") if stats.form in BOOLEANS else ()
        is_typed = stats.integers and stats.largest <= 1 and not stats.from_text
        return BOOLEANS.get(had, ()) if is_typed or stats.form in BOOLEANS else ()

    def _was_rounded(self, name: str) -> bool:
        """Whether the earlier dataset also had values too large for float32 to hold exactly."""
        return name in self.columns and self.columns[name].largest > 2**24


def _stated(entry: Column | ColumnCast) -> dict[str, Any]:
    """Returns only the non-default fields, since a table may have 100,000 columns."""
    found = {key: v for key, v in vars(entry).items() if v != getattr(type(entry), key, None)}
    return {key: vars(v) if isinstance(v, TimeFormat) else v for key, v in found.items()}


def _restored(fields: dict[str, Any]) -> dict[str, Any]:
    """Returns the fields that `_stated` gave, from their JSON."""
    found = {key: tuple(value) if type(value) is list else value for key, value in fields.items()}
    return {key: TimeFormat(**_restored(v)) if type(v) is dict else v for key, v in found.items()}
