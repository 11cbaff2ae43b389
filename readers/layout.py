"""Between the two passes: what the whole input holds, and each chunk's place in it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from readers import agreement, faults
from readers.agreement import Member
from readers.chunks import Chunk
from readers.errors import BuildError
from readers.evidence import Evidence, total
from readers.formats import Fault, format_named
from readers.inference import Asked, Recipe, decide
from readers.listing import InputFile
from readers.names import Names
from readers.options import ColumnOptions, Columns, ReadOptions
from readers.rows import FILE, LINE, PATH, SPLIT, Column
from readers.scratch import Scratch
from readers.seams import Placed, mend
from readers.surveys import ChunkSummary

_IMPLIED = ("label", "target")  # what a format or a folder's name supplies needs no flag


@dataclass(frozen=True)
class InputSchema:
    """The columns that every piece delivers. Nothing in it depends on the chunk size."""

    columns: dict[str, Column]
    recipes: dict[str, Recipe]
    samples: bool  # each row is already a whole sample
    files: int
    size: int  # in bytes, unpacked
    warnings: tuple[str, ...]

    def resolve(self, names: Columns) -> tuple[str, ...]:
        """The columns that these names and ranges mean. Raises if one means none."""
        return self._names.resolve(names)

    def has(self, name: str) -> bool:
        return bool(self._names.resolve((name,), lenient=True))

    @cached_property
    def _names(self) -> Names:
        return Names(list(self.columns))


@dataclass(frozen=True)
class ScannedChunk:
    """One chunk, ready to be read. Pieces in the order of `index` are the whole input."""

    index: int
    chunk: Chunk
    above: int  # lines of its file before it
    batches: tuple[str, ...] | None  # in scratch; None where only the chunk's text will do
    faults: str | None  # in scratch
    left_out: tuple[tuple[int, Fault], ...]  # whole files, by their place in the chunk


def unify_schemas(
    surveys: Iterable[ChunkSummary], options: ReadOptions, scratch: Scratch
) -> tuple[InputSchema, list[ScannedChunk]]:
    """Raises where the input has no one meaning. A bad row is left for `read` to reject."""
    chunks = mend(surveys, options, scratch)
    members = agreement.members_of(chunks)
    if not members:
        raise BuildError(faults.message(*_first_fault(chunks), options.per_file))
    samples = all(format_named(member.file.format).samples(options) for member in members)
    names, fields = _names(members)
    delivered, _ = _choose(names, fields, samples, options.columns)
    agreement.mark_odd_columns(members, set(delivered))
    declared = Names(delivered).spread(options.columns.shapes, lenient=True)
    listed = {n for one in members for n, found in one.batch.evidence.items() if found.listed}
    shapes = {
        name: agreement.agreed_shape(members, name)
        for name in delivered
        if name in listed and name not in declared
    }
    for member in members:
        if member.fault and not options.per_file:
            raise BuildError(faults.describe(member.file, member.fault))

    kept = [member for member in members if not member.fault]
    names, fields = _names(kept)
    delivered, selected = _choose(names, fields, samples, options.columns)
    asked = _asked(names, options.columns)
    columns, recipes, warnings = {}, {}, _notes(chunks)
    for name in delivered:
        found, flags = _evidence(kept, name, name in fields), asked.get(name, Asked())
        flags = replace(flags, shape=flags.shape or shapes.get(name))
        flags = replace(
            flags, categorical=flags.categorical or name in fields or (samples and name == "label")
        )
        recipe, warning = decide(name, found, flags, options)
        channels = next(
            (one.batch.channels[name] for one in kept if name in one.batch.channels), ()
        )
        recipes[name] = recipe
        columns[name] = Column(
            recipe.dtype,
            recipe.shape,
            _largest(found, recipe),
            from_path=name in fields,
            selected=name in selected,
            channels=() if name in declared else channels,
        )
        warnings += [warning] if warning else []
    files = chunks[-1].run.index + len(chunks[-1].run.paths)
    size = sum(chunk.size for chunk in chunks)
    layout = InputSchema(columns, recipes, samples, files, size, tuple(warnings))
    return layout, _pieces(chunks, members, recipes)


def _first_fault(chunks: list[Placed]) -> tuple[InputFile, Fault]:
    chunk = next(one for one in chunks if one.empty or one.survey.first_fault)
    found = [(place, faults.EMPTY) for place in chunk.empty[:1]]
    found += [chunk.survey.first_fault] if chunk.survey.first_fault else []
    return chunk.located(min(found, key=faults.order))


def _names(members: list[Member]) -> tuple[list[str], set[str]]:
    """Every column and then every path field, and which are the fields."""
    names, fields = agreement.every_name(members), dict[str, None]()
    taken = set(names)
    if reserved := sorted(taken & {FILE, LINE, PATH, SPLIT}):
        raise BuildError(f'The column name "{reserved[0]}" is reserved. Rename that column.')
    for member in members:
        for name in member.batch.fields:
            if name not in taken:
                fields[name] = None
            elif not member.chunk.run.folder_label:
                raise BuildError(
                    f'"{name}" is both a column of {member.file.path} and a field of its '
                    "pattern.\nGive the field another name."
                )
    return [*names, *fields], set(fields)


def _choose(
    names: list[str], fields: set[str], samples: bool, wanted: ColumnOptions
) -> tuple[list[str], set[str]]:
    """The columns to deliver, in order, and those of them that are to be stored."""
    known = Names(names)
    dropped = set(known.resolve(wanted.drop))
    selected = set(known.resolve(wanted.select, wanted.lenient) if wanted.select else names)
    selected -= dropped
    flagged = (*wanted.needed, *wanted.required, *wanted.ordered)
    implied = {name for name in _IMPLIED if samples or name in fields} - dropped
    delivered = selected.union(known.resolve(flagged, wanted.lenient), implied)
    return [name for name in names if name in delivered], selected


def _asked(names: list[str], wanted: ColumnOptions) -> dict[str, Asked]:
    known = Names(names)
    types = known.spread(wanted.types, wanted.lenient)
    shapes = known.spread(wanted.shapes, wanted.lenient)
    required = known.spread(wanted.required, wanted.lenient)
    categorical = set(known.resolve(wanted.categorical, wanted.lenient))
    ordered = set(known.resolve(wanted.ordered, wanted.lenient))
    return {
        n: Asked(types.get(n), shapes.get(n), n in categorical, required.get(n), n in ordered)
        for n in {*types, *shapes, *required, *categorical, *ordered}
    }


def _evidence(members: list[Member], name: str, is_field: bool) -> Evidence:
    sources = ((one, one.batch.fields if is_field else one.batch.evidence) for one in members)
    return total([found[name].moved(one.chunk.above) for one, found in sources if name in found])


def _largest(found: Evidence, recipe: Recipe) -> float:
    if recipe.dtype == "string":
        return 0
    return int(found.largest) if recipe.dtype == "int64" else float(found.largest)


def _notes(chunks: list[Placed]) -> list[str]:
    """The first of each kind."""
    firsts: dict[str, str] = {}
    for chunk in chunks:
        for entry in chunk.survey.notes:
            firsts.setdefault(entry[1].reason, faults.describe(*chunk.located(entry)))
    return [firsts[reason] for reason in sorted(firsts)]


def _pieces(
    chunks: list[Placed], members: list[Member], recipes: dict[str, Recipe]
) -> list[ScannedChunk]:
    pieces, waiting = [], iter(members)
    for index, chunk in enumerate(chunks):
        own = [next(waiting) for _ in chunk.survey.batches]
        kept = [one.batch for one in own if not one.fault]
        left_out = [(place, one.fault) for one in own if one.fault for place in one.batch.places]
        left_out += [(place, faults.EMPTY) for place in chunk.empty]
        forms = [(form, recipes.get(name)) for batch in kept for name, form in batch.forms.items()]
        will_do = all(recipe.can_use(form) for form, recipe in forms if recipe)
        paths = tuple(batch.path for batch in kept) if will_do else None
        survey = chunk.survey
        pieces.append(
            ScannedChunk(index, survey.chunk, chunk.above, paths, survey.faults, tuple(left_out))
        )
    return pieces
