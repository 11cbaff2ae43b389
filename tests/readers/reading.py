"""Reads files through the readers alone, and checks that no way of cutting them shows."""

import tempfile
from dataclasses import dataclass, fields

import readers
from readers.errors import BuildError
from readers.options import ColumnOptions, ColumnUse, Dialect, Input, ReadOptions
from readers.rows import LINE, PATH, sort_key
from readers.scratch import Scratch

WHOLE = 1 << 24  # a chunk size that cuts nothing here


@dataclass
class Found:
    columns: dict
    values: dict
    keys: dict  # of the ordered columns
    paths: list
    lines: list
    rejected: list  # rows of the rejects table
    warnings: str

    @property
    def rejects(self):
        return [(reject["line"], reject["reason"]) for reject in self.rejected]

    @property
    def rows(self):
        return [list(row) for row in zip(*self.values.values(), strict=True)]

    @property
    def dtypes(self):
        return {name: column.dtype for name, column in self.columns.items()}


def options_for(pattern, aligned=None, **flags):
    """`flags` are fields of ReadOptions, Dialect or ColumnOptions."""
    uses = {
        ColumnUse(**{trait: True}): flags.pop(trait, ()) for trait in ("categorical", "ordered")
    }
    uses |= {ColumnUse(required=what): (name,) for name, what in flags.pop("required", {}).items()}
    flags |= {} if "columns" in flags else {"uses": uses | {ColumnUse(): flags.pop("needed", ())}}
    for name, kind in (("dialect", Dialect), ("columns", ColumnOptions)):
        own = {field.name: flags.pop(field.name) for field in fields(kind) if field.name in flags}
        flags.setdefault(name, kind(**own))
    patterns = pattern if isinstance(pattern, list) else [pattern]
    inputs = tuple(Input(str(one), aligned=aligned and str(aligned)) for one in patterns)
    return ReadOptions(inputs, **flags)


def read(pattern, chunk_sizes=(1, WHOLE), **flags):
    """The rows, or the error, which every chunk size must give alike."""
    first, *others = (_outcome(options_for(pattern, chunk_size=n, **flags)) for n in chunk_sizes)
    for other in others:
        assert repr(other) == repr(first)
    if isinstance(first, BuildError):
        raise first
    return first


def _outcome(options):
    with tempfile.TemporaryDirectory() as scratch:
        try:
            schema, rows = readers.read_all(options, Scratch(scratch))
        except BuildError as error:
            return error
        if len(rows.rejects) and not options.skip_errors:  # as the build does
            return BuildError(rows.rejects["message"][0].as_py())
        table = rows.table.to_pydict()
        return Found(
            schema.columns,
            {name: table[name] for name in schema.columns},
            {name: table[sort_key(name)] for name in schema.columns if sort_key(name) in table},
            table[PATH],
            table[LINE],
            rows.rejects.to_pylist(),
            "\n".join(schema.warnings),
        )
