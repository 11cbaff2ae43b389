"""The columns that an earlier build settled on, so that new input is read in the same way."""

from dataclasses import dataclass, replace
from typing import Any, Self

from readers.errors import BuildError
from readers.names import quote_names
from readers.options import ColumnUse, ReadOptions
from readers.rows import Column
from readers.schema.inference import ColumnCast, infer_order
from readers.schema.stats import ColumnStats
from readers.values.times import TimeFormat
from tfrecord_io.schema import Shape


@dataclass(frozen=True)
class SettledColumns:
    """A column that has no cast here is read as if --type gave it its dtype."""

    columns: dict[str, Column]
    casts: dict[str, ColumnCast]
    width: int = 0  # as in InputSchema
    header: bool | None = None  # whether the delimited files had one
    is_whole: bool = True  # or it was pieced together from a dataset's features, in no order
    untyped: tuple[str, ...] = ()  # more columns, whose types are not known

    def to_json(self) -> dict[str, Any]:
        return {
            "columns": {name: _stated(each) for name, each in self.columns.items()},
            "casts": {name: _stated(each) for name, each in self.casts.items()},
            "width": self.width,
            "header": self.header,
        }

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        columns = {name: Column(**_tuples(each)) for name, each in fields["columns"].items()}
        casts = {name: ColumnCast(**_tuples(each)) for name, each in fields["casts"].items()}
        for name, cast in casts.items():
            if isinstance(cast.order, dict):
                casts[name] = replace(cast, order=TimeFormat(**cast.order))
        return cls(columns, casts, fields["width"], fields["header"])

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.columns, *self.casts, *self.untyped)))

    def dtype(self, name: str) -> str | None:
        return self.columns[name].dtype if name in self.columns else None

    def cast(
        self,
        name: str,
        stats: ColumnStats,
        use: ColumnUse,
        shape: Shape | None,
        channels: tuple[str, ...],
        options: ReadOptions,
    ) -> tuple[ColumnCast, list[str]]:
        """How to convert a column that now has these stats, shape and channels; and warnings."""
        cast = self.casts[name]
        if not stats.is_empty:
            _check_layout(name, cast, stats, shape)
        named = self.columns[name].channels if name in self.columns else ()
        if named and channels and named != channels:
            raise BuildError(
                f'Column "{name}" has the channels {quote_names(channels)}, and the dataset has '
                f"{quote_names(named)}."
            )
        order = None
        if use.ordered and not cast.shape:
            order = cast.order or infer_order(name, stats, cast.dtype)
        mark = cast.mark
        if options.dialect.mark and cast.dtype != "string" and not cast.shape:
            mark = options.dialect.mark if stats.formatted else None
        warnings = []
        if cast.dtype == "float32" and stats.needs_float64 and not self._was_rounded(name):
            warnings.append(
                f'column "{name}" is float32 in the dataset, which rounds some of the new values.'
            )
        return replace(cast, required=use.required, order=order, mark=mark), warnings

    def _was_rounded(self, name: str) -> bool:
        """Whether the earlier values were past float32's whole numbers too, as --type allows."""
        return name in self.columns and self.columns[name].largest > 2**24


def _check_layout(name: str, cast: ColumnCast, stats: ColumnStats, shape: Shape | None) -> None:
    """Raises for what no single value would show: lists, another shape, or bytes for text."""
    problem = None
    if stats.is_list and not cast.shape:
        problem = "holds lists, and in the dataset single values"
    elif shape and shape[1:] and cast.shape[1:] != shape[1:]:
        problem = f"has the shape {shape}, and in the dataset {cast.shape}"
    elif stats.binary and cast.dtype == "string" and not cast.binary:
        problem = "holds bytes, and in the dataset text"
    if problem:
        raise BuildError(f'Column "{name}" {problem}.')


def _stated(entry: Column | ColumnCast) -> dict[str, Any]:
    """The fields that don't have their defaults, since a table may have 100,000 columns."""
    found = {key: v for key, v in vars(entry).items() if v != getattr(type(entry), key, None)}
    return {key: vars(v) if isinstance(v, TimeFormat) else v for key, v in found.items()}


def _tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if type(value) is list else value for key, value in fields.items()}
