"""Checked settings to a `Spec`, with the defaults that depend on other flags."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, replace
from typing import Any, TypeVar

from beam_jobs.options import values, where_syntax
from beam_jobs.options.flags import FLAGS, SPLIT_METHODS, FittingFlags
from beam_jobs.options.roles import JOIN_ON, LABEL, ROLES, SPLIT_COLUMN, RoleColumns
from beam_jobs.options.settings import Settings
from beam_jobs.options.spec import (
    JOINED,
    TOKEN_UNITS,
    Balancing,
    Destination,
    Fitting,
    JoinSource,
    MapSource,
    SettledTypes,
    Sharding,
    Spec,
    Splitting,
    TokenizerSource,
)
from beam_jobs.options.splitting import has_folder_splits, plan_splitting
from readers.errors import UsageError
from readers.options import (
    FRAME,
    ColumnOptions,
    Columns,
    ColumnUse,
    Dialect,
    FrameSource,
    Input,
    ReadOptions,
)
from readers.schema.settled import SettledColumns

T = TypeVar("T")

_UNSETTLED = SettledTypes()
#: The features that have a name of their own, and the flags that make each.
_MADE_FEATURES = {
    "source": {"source", "horizon"},
    "target": {"target", "step_labels", "horizon"},
    "sequence": {"per_file", "sequence_id"},
}


def resolve(given: Settings, types: SettledTypes = _UNSETTLED) -> Spec:
    """Returns a build's `Spec`. With `types`, `given` already includes the inherited settings."""
    inputs = inputs_of(given)
    settings = _with_forecast(given if types.input else implied(given) | given)
    roles, splitting = _roles(settings), plan_splitting(settings, inputs)
    if (least := settings.get("min_length", 0)) > (most := settings.get("max_length", least)):
        raise UsageError(f"--min-length {least} is above --max-length {most}.")
    header = True if "header" in settings else types.input.header if types.input else None
    if "no_header" in settings or "column_names" in settings:
        header = False
    reading = _pick(
        ReadOptions,
        settings,
        inputs=inputs,
        dialect=_pick(Dialect, settings, header=header, quoting="no_quoting" not in settings),
        columns=_column_options(settings, roles, splitting, types.input),
        skip_errors=settings.get("on_error") == "skip",
        rows_are_steps=_rows_are_steps(settings),
        step_keys=(*settings.get("sequence_id", ()), *roles.having("ordered")),
        folder_splits=has_folder_splits(settings),
    )
    fitting, tokenizers = _tokenizing(settings)
    return Spec(
        reading=reading,
        joins=tuple(_joins(settings, reading, types.joined)),
        roles=roles,
        splitting=splitting,
        balancing=_pick(Balancing, settings),
        sharding=_pick(Sharding, settings),
        fitting=fitting,
        tokenizers=tokenizers,
        destination=_pick(Destination, settings),
        seed=settings.get("seed", 0),
        recorded=json.loads(json.dumps(given, default=float)),
        map=_map(settings),
        settings={key: settings[key] for key in settings.keys() - {"input", "split_input", "map"}},
        given=frozenset(given),
        is_settled=bool(types.input),
    )


def _pick(kind: type[T], settings: Settings, **others: Any) -> T:
    """Builds a dataclass from the settings that match its field names."""
    keys = [field.name for field in fields(kind)]  # type: ignore[arg-type]
    return kind(**{key: settings[key] for key in keys if key in settings} | others)


def _rows_are_steps(settings: Settings) -> bool:
    """Whether the flags make each row a step of a sequence, unless the input holds sequences."""
    has_lists = "stack" in settings or any(":" in k for k in settings.get("type", {}).values())
    is_series = "horizon" in settings or settings.keys() >= {"window", "split_by_time"}
    return bool(settings.keys() & {"per_file", "sequence_id"}) or (is_series and not has_lists)


def _map(settings: Settings) -> MapSource | None:
    given = settings.get("map")
    return MapSource(str(given), getattr(given, "value", None)) if given else None


def _tokenizing(settings: Settings) -> tuple[Fitting, dict[str, TokenizerSource]]:
    """Divides --tokenize and --bos-eos between what is fitted and the pretrained tokenizers."""
    given, ends = settings.get("tokenize", {}), "bos_eos" in settings
    units = {column: how for column, how in given.items() if how in TOKEN_UNITS}
    tokenizers = {n: TokenizerSource(how, ends) for n, how in given.items() if n not in units}
    has_vocabulary = bool(units or "vocabulary" in settings)
    for key in ("vocabulary_size", "shared_vocabulary"):
        if key in settings and not has_vocabulary:
            raise UsageError(
                f"{FLAGS[key].name} applies only to a fitted vocabulary. A pretrained tokenizer "
                "has its own tokens, including special tokens, so remove the flag."
            )
    fitted = {key: settings.get(key) for key in FittingFlags.__annotations__}
    fitted |= {"tokenize": units or None, "bos_eos": (ends and has_vocabulary) or None}
    return Fitting(**{key: value for key, value in fitted.items() if value is not None}), tokenizers


def inputs_of(settings: Settings) -> tuple[Input, ...]:
    patterns = settings.get("input", ())
    aligned = settings.get("target_input", (None,) * len(patterns))
    if len(aligned) != len(patterns) or ("target_input" in settings and "split_input" in settings):
        raise UsageError(
            "give one --target-input for each --input, and no --split-input. To keep given "
            "splits, put {split} in both patterns."
        )
    inputs = (
        *(Input(pattern, aligned=other) for pattern, other in zip(patterns, aligned, strict=True)),
        *(Input(pattern, split) for split, pattern in settings.get("split_input", ())),
    )
    if not inputs:
        raise UsageError("say what to read with --input PATTERN.")
    paths = [path for each in inputs for path in (each.pattern, each.aligned)]
    paths += [*settings.get("tokenize", {}).values(), *settings.get("join", ())]
    refuse_credentials(paths + [settings.get(key) for key in ("output", "scratch")])
    return _with_frames(inputs, settings)


def refuse_credentials(paths: Iterable[str | None]) -> None:
    if any(re.match(r"\w+://[^/]*@", path or "") for path in paths):
        raise UsageError("a URL can't hold credentials. Give them in the environment.")


def _with_frames(inputs: tuple[Input, ...], settings: Settings) -> tuple[Input, ...]:
    """Gives each frame a name for messages: its place among the inputs, if there are several."""
    named = list(inputs)
    for at, each in enumerate(inputs):
        if isinstance(each.pattern, values.InMemory):
            name = f"<frame {at + 1}>" if inputs[1:] else FRAME
            named[at] = replace(each, pattern=name, frame=FrameSource(each.pattern.value))
    if "target_input" in settings and any(each.frame for each in named):
        raise UsageError(
            "--target-input is for files. For a frame, name the columns with --source and --target."
        )
    if "format" in settings and all(each.frame for each in named):
        raise UsageError("--format is for files, and the input is a frame.")
    return tuple(named)


def implied(settings: Settings) -> Settings:
    """Returns the settings that patterns and other flags imply."""
    found: Settings = {}
    if "step_labels" in settings:
        found["label"] = settings["step_labels"]
    elif any("{label}" in each.pattern for each in inputs_of(settings)):
        found["label"] = "label"
    if has_folder_splits(settings) and any("{split}" in p for p in settings.get("input", ())):
        found["split_column"] = "split"
    if "target_input" in settings:
        found["format"] = "lines"
    if "target_input" in settings or "pair_array" in settings:
        label = (found | settings).get("label", "").casefold()
        found |= {side: side for side in ("source", "target") if side != label}
    return found


def _with_forecast(settings: Settings) -> Settings:
    """Renames the setting `target` to `forecast` under --horizon, where it picks channels."""
    if "horizon" in settings:
        others = {key: value for key, value in settings.items() if key != "target"}
        return others | {"forecast": values.names(settings.get("target", ()))}
    if not isinstance(settings.get("target", ""), str):
        raise UsageError("--target takes one column, or several with --horizon. See --stack.")
    return settings


def _roles(settings: Settings) -> RoleColumns:
    given = settings | {"join_on": tuple(on for on, _ in _join_keys(settings))}
    names = ((role, given.get(role.option)) for role in ROLES)
    return RoleColumns({role: (n,) if isinstance(n, str) else n for role, n in names if n})


def _column_options(
    settings: Settings, roles: RoleColumns, splitting: Splitting, settled: SettledColumns | None
) -> ColumnOptions:
    """Returns which columns to read, and how. Columns that steps create are not read."""
    stacks, made, others = settings.get("stack", {}), set[str](), list[str]()
    uses: dict[ColumnUse, Columns] = {}
    for flag in (flag for key, flag in FLAGS.items() if key in settings):
        others += (read := list(flag.reads(settings[flag.key])))
        made |= set(flag.makes(settings[flag.key])).difference(read)
    others += [name for name in settings.get("forecast", ()) if name != "sequence"]
    others += _tested(settings) if "where" in settings else ()
    for role in sorted(roles, key=lambda role: role == LABEL):  # the last words a shared fault
        is_idle = role.option in SPLIT_METHODS and role != splitting.by
        # The files of --split-input need no value for their split.
        if is_idle or (role == SPLIT_COLUMN and "split_input" in settings):
            uses[replace(role, required=None)] = tuple(n for n in roles[role] if n not in made)
        elif role == LABEL and settings.get("step_labels") in stacks:
            uses[replace(role, required=None)] = stacks[settings["step_labels"]]
        elif role.categorical or role.ordered:
            uses[role] = tuple(name for name in roles[role] if role.ordered or name not in made)
        else:
            others += roles[role]
    get, selected = settings.get, settings.get("select", ())
    known = settled.names if settled else ()
    members = tuple(member for name in selected for member in stacks.get(name, ()))
    compared = where_syntax.compared(settings["where"]) if "where" in settings else ()
    return ColumnOptions(
        select=tuple(name for name in selected if name not in stacks) or members,
        drop=settings.get("drop", ()),
        types=settings.get("type", {}),
        shapes=settings.get("shape", {}),
        uses=uses | {ColumnUse(): (*(name for name in others if name not in made), *known)},
        lenient="join" in settings,
        unrounded="dedupe" in settings or "normalize" in settings,
        categories=_read_as(settings, (*get("one_hot", ()), *get("vocabulary", ()))),
        texts=_read_as(settings, _tokenized(settings)),
        compared=(*compared, *times_in_parts(roles)),
    )


def times_in_parts(roles: RoleColumns) -> Columns:
    """Returns the time flags' values that may name several columns, such as `date,hour`."""
    return tuple(name for name in roles.having("ordered") if "," in name or ".." in name)


def _read_as(settings: Settings, named: Iterable[str]) -> Columns:
    """Resolves the names in a fitted flag, which may be feature names, to input columns."""
    columns = (settings.get(n, n) if n in ("source", "target") else n for n in named)
    return tuple(member for n in columns for member in settings.get("stack", {}).get(n, (n,)))


def _tokenized(settings: Settings) -> Iterator[str]:
    """Yields each name that --tokenize may mean: a key, or a part of its comma list or its A+B."""
    for key in settings.get("tokenize", ()):
        yield from (key, *map(str.strip, re.split("[,+]", key)))


def made_features(settings: Settings) -> tuple[str, ...]:
    """Returns the features that flags create, such as `source`, which --where can measure."""
    made = [name for name, keys in _MADE_FEATURES.items() if settings.keys() & keys]
    return (*made, *([JOINED] if any("+" in key for key in settings.get("tokenize", ())) else []))


def _tested(settings: Settings) -> list[str]:
    """Returns the columns that --where needs."""
    made, where = made_features(settings), settings["where"]
    return [
        *where_syntax.columns(where),
        *(n for n in where_syntax.measured(where) if n not in made),
    ]


def wanted_columns(settings: Settings) -> Columns:
    """Returns the column names that flags ask to store. Only those joined columns are stored."""
    keys = ("select", "forecast", "future", *FittingFlags.__annotations__)
    named = (settings[key] for key in keys if isinstance(settings.get(key), tuple | dict))
    return tuple(name for names in named for name in names)


def filled_names(settings: Settings) -> Columns:
    """Returns each name that --fill-missing may mean: a key, or a part of its comma list."""
    return tuple(n for key in settings.get("fill_missing", ()) for n in (key, *values.names(key)))


def _joins(
    settings: Settings, reading: ReadOptions, settled: Sequence[SettledColumns]
) -> Iterator[JoinSource]:
    paths, keys, columns = settings.get("join", ()), _join_keys(settings), reading.columns
    if len(paths) != len(keys):
        raise UsageError(
            f"give one --join-on for each --join, in the same order. There are {len(paths)} "
            f"tables and {len(keys)} keys."
        )
    shared = (key for key, flag in FLAGS.items() if flag.holds_for_join and key in settings)
    dialect = _pick(Dialect, {key: settings[key] for key in shared})
    for number, (path, (on, key)) in enumerate(zip(paths, keys, strict=True)):
        # Only the input's rows must have a value for each role.
        uses = {replace(use, required=None): names for use, names in columns.uses.items()}
        uses[ColumnUse()] += wanted_columns(settings) + (settled[number].names if settled else ())
        uses[ColumnUse(categorical=True, required=JOIN_ON.required)] = (key,)
        table = ReadOptions(
            inputs=(Input(path),),
            dialect=dialect,
            columns=replace(columns, select=(key,), drop=(), uses=uses),
            folder_splits=reading.folder_splits,
        )
        yield JoinSource(table, on, key)


def _join_keys(settings: Settings) -> list[tuple[str, str]]:
    """Returns each key's column in the input, and in its table."""
    sides = (each.partition("=") for each in settings.get("join_on", ()))
    return [(left, right or left) for left, _, right in sides]
