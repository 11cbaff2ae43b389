"""Infers the schema of the whole input from its merged statistics, between the two passes."""

from collections.abc import Container
from dataclasses import dataclass, replace
from functools import cached_property

from readers.errors import BuildError
from readers.faults import Fault
from readers.files.splits import are_splits, is_held_out
from readers.names import Names
from readers.options import ColumnOptions, Columns, ColumnUse, ReadOptions
from readers.rows import FILE, LINE, PATH, SPLIT, Column, sort_key
from readers.schema import agreement
from readers.schema.agreement import FileKind
from readers.schema.inference import ColumnCast, infer_cast
from readers.schema.input_stats import BatchSchema, InputStats, merge_columns
from readers.schema.marks import proven_marks
from readers.schema.ordering import with_times
from readers.schema.settled import SettledColumns
from readers.schema.stats import ColumnStats
from readers.values.numbers import group_marks
from tfrecord_io.schema import Shape

_RESERVED = ("__evenshard:", sort_key(""))  # how the names of the build's own columns start
_IMPLIED = ("label", "target")  # what a format or a folder's name supplies needs no flag


@dataclass(frozen=True)
class InputSchema:
    """The columns that `read` gives for every chunk. Nothing in it depends on the chunk size."""

    columns: dict[str, Column]
    casts: dict[str, ColumnCast]
    samples: bool  # each row is already a whole sample
    formats: frozenset[str]  # of the files that have rows
    files: int
    size: int  # in bytes, unpacked
    warnings: tuple[str, ...]
    odd_files: dict[BatchSchema, Fault]  # with --per-file, why files like these are rejected
    rows: int = 0
    width: int = 0  # the number of columns, where the files don't name them
    empty: frozenset[str] = frozenset()  # the columns that have no value
    before_map: "InputSchema | None" = None  # the input's own, where these are a function's columns

    def resolve(self, names: Columns) -> tuple[str, ...]:
        """Returns the columns that these names and ranges mean. Raises for an unknown name."""
        return self._names.resolve(names)

    def has(self, name: str) -> bool:
        return bool(self._names.resolve((name,), lenient=True))

    @cached_property
    def _names(self) -> Names:
        return Names(list(self.columns))


def unify_schemas(
    stats: InputStats, options: ReadOptions, settled: SettledColumns | None = None
) -> InputSchema:
    """Returns every column's type, from `settled` or else from all chunks' statistics.

    Raises if the input is ambiguous or its files disagree. Bad rows are left for `read` to reject.
    """
    kinds = agreement.file_kinds(stats)
    if not kinds:
        assert stats.first_fault
        raise BuildError(stats.first_fault.text)
    if settled:  # its columns are among those needed, and the caller says which may be absent
        options = replace(options, columns=replace(options.columns, select=(), lenient=True))
    shapes = _compare_files(kinds, stats.samples, options, settled)
    kept = [kind for kind in kinds if not kind.fault]
    names, fields = _names(kept)
    to_read, selected = _choose(names, fields, stats.samples, options.columns, settled)
    known, lenient = Names(names), options.columns.lenient
    types = known.spread(options.columns.types, lenient)
    declared_shapes = known.spread(options.columns.shapes, lenient)
    required = known.spread(options.columns.required, lenient)
    times = (known.resolve([entry], lenient) for entry in options.columns.ordered)
    ordered = {each[0] for each in times if len(each) == 1}  # a time's parts have no order alone
    categorical = fields.union(known.resolve(options.columns.categorical, lenient))
    categorical |= {"label"} if stats.samples else set()
    categories = set(known.resolve(options.columns.categories, lenient=True))
    compared = set(known.resolve(options.columns.compared, lenient=True))
    texts = set(known.resolve(options.columns.texts, lenient=True))
    found = merge_columns(kind.stats.fields for kind in kept)
    found |= merge_columns({name: kind.stats.columns[name] for name in kind.names} for kind in kept)
    of_splits = [name for name in names if not settled and are_splits(found[name].stats.splits)]
    to_read += [name for name in of_splits if name not in to_read]
    categorical.update(of_splits)
    unnamed = {name for k in kept if not k.schema.positional for name in k.schema.unnamed}
    channels = dict(pair for kind in reversed(kept) for pair in kind.schema.channels)
    columns, casts = {}, {}
    warnings = [stats.warnings[reason].text for reason in sorted(stats.warnings)]
    delimited = {name for kind in kept if kind.stats.file.format == "csv" for name in kind.names}
    plain = (name for name in to_read if name not in categorical and name not in types)
    marks = proven_marks(found[name].stats for name in plain)
    for name in to_read:
        use = ColumnUse(name in categorical, name in ordered, required.get(name))
        shape = declared_shapes.get(name) or shapes.get(name)
        own = found[name].stats
        if settled:
            settled.check_layout(name, own, shape, channels.get(name, ()))
        if settled and use.categorical and name not in types:
            settled.check_keys(name, own, use)
        if settled and name in settled.casts:
            cast, notes = settled.cast(name, own, use, options, marks, name in types)
        else:
            declared = types.get(name) or (settled.dtype(name) if settled else None)
            declared = declared or ("string" if name in texts else None)
            own = own.as_integers() if name in categories and not declared else own
            cast, own, notes = infer_cast(
                name, own, use, declared, shape, options, marks, stats.rows
            )
            cast = cast if name in types else replace(cast, rejects_missing=False)
        casts[name] = with_times(name, cast, own, use.ordered, name in compared, types.get(name))
        columns[name] = Column(
            cast.dtype,
            cast.shape,
            _largest(own, cast),
            from_path=name in fields,
            number_text=cast.number_text,
            trimmed=name in delimited,
            decimal=cast.mark or options.dialect.point,
            thousands=group_marks(cast.mark, options.dialect) if cast.mark else "",
            form=own.form if cast.dtype == "string" and not cast.shape else "",
            is_index=name in unnamed and cast.dtype == "int64",
            has_held_out=any(map(is_held_out, own.splits)),
            names_splits=name in of_splits,
            selected=name in selected,
            channels=channels.get(name, ()) if name in shapes else (),
            unrounded=cast.unrounded,
        )
        warnings += notes
    odd = {kind.schema: kind.fault for kind in kinds if kind.fault}
    formats = frozenset(kind.stats.file.format for kind in kinds)
    return InputSchema(
        columns,
        casts,
        stats.samples,
        formats,
        stats.files,
        stats.size,
        tuple(warnings),
        odd,
        stats.rows,
        width=max((len(kind.names) for kind in kept if kind.schema.positional), default=0),
        empty=frozenset(name for name in to_read if _is_empty(found[name].stats, casts[name])),
    )


def as_settled(
    schema: InputSchema, settled: SettledColumns, others: Container[str] = ()
) -> InputSchema:
    """Returns the schema with the earlier build's columns, even absent ones, and then new ones.

    A numeric label may have become text, and integers may have become floats. If the earlier build
    did not record each column's table, columns in `others` belong to another table.
    """
    if settled.is_whole:
        new = {n: each for n, each in schema.columns.items() if each.dtype != settled.dtype(n)}
        new = {n: replace(c, selected=settled.columns.get(n, c).selected) for n, c in new.items()}
        return replace(schema, columns=settled.columns | new)
    known = dict.fromkeys(settled.untyped, Column("string")) | settled.columns
    found = {name: replace(each, selected=name in known) for name, each in schema.columns.items()}
    absent = {name: known[name] for name in known if name not in found and name not in others}
    return replace(schema, columns=found | absent)


def _compare_files(
    kinds: list[FileKind], samples: bool, options: ReadOptions, settled: SettledColumns | None
) -> dict[str, Shape | None]:
    """Marks files unlike the majority. Returns the usual shape of columns with no --shape."""
    to_read, _ = _choose(*_names(kinds), samples, options.columns, settled)
    agreement.mark_odd_columns(kinds, set(to_read), fullest_wins=bool(settled))
    declared = Names(to_read).spread(options.columns.shapes, lenient=True)
    shapes = agreement.agreed_shapes(kinds, [name for name in to_read if name not in declared])
    for kind in kinds:
        if kind.fault and not options.per_file:
            raise BuildError(kind.stats.file.describe(kind.fault))
    return shapes


def _names(kinds: list[FileKind]) -> tuple[list[str], set[str]]:
    """Returns the names of all columns and then all path fields, and the set of fields."""
    names = agreement.column_names(kinds)
    taken = set(names)
    for kind in kinds:
        if both := sorted(taken & kind.schema.named_fields):
            raise BuildError(
                f'"{both[0]}" is both a column of {kind.stats.file.path} and a field of its '
                "pattern.\nGive the field another name."
            )
    found = merge_columns(kind.stats.fields for kind in kinds)
    fields = sorted(found.keys() - taken, key=lambda name: found[name].place)
    for name in (*names, *fields):
        if name in (FILE, LINE, PATH, SPLIT) or name.startswith(_RESERVED):
            raise BuildError(f'The column name "{name}" is reserved. Rename that column.')
    return [*names, *fields], set(fields)


def _choose(
    names: list[str],
    fields: set[str],
    samples: bool,
    flags: ColumnOptions,
    settled: SettledColumns | None,
) -> tuple[list[str], set[str]]:
    """Returns the columns to read, in order, and the set of them to store."""
    known = Names(names)
    if settled:
        needed = set(known.resolve(flags.needed, lenient=True))
        return [name for name in names if name in needed], set()
    dropped = set(known.resolve(flags.drop))
    selected = set(known.resolve(flags.select, flags.lenient) if flags.select else names)
    selected -= dropped
    implied = {name for name in _IMPLIED if samples or name in fields} - dropped
    to_read = selected.union(known.resolve(flags.needed, flags.lenient), implied)
    return [name for name in names if name in to_read], selected


def _is_empty(stats: ColumnStats, cast: ColumnCast) -> bool:
    """Whether a column has no values. Words such as NA are missing only among numbers."""
    return (stats if cast.dtype == "string" else replace(stats, missing_words=0)).is_empty


def _largest(stats: ColumnStats, cast: ColumnCast) -> float:
    if cast.dtype == "string":
        return 0
    return int(stats.largest) if cast.dtype == "int64" else float(stats.largest)
