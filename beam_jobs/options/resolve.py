"""Checked settings to a `Spec`, with the defaults that depend on other flags."""

import json
import re
from collections.abc import Iterable
from dataclasses import fields, replace
from typing import Any, TypeVar

from beam_jobs.options import inheritance, values, where_syntax
from beam_jobs.options.basis import Basis
from beam_jobs.options.flags import FLAGS, SPLIT_METHODS, FittingFlags
from beam_jobs.options.roles import JOIN_ON, LABEL, ROLES, SPLIT_COLUMN, RoleColumns
from beam_jobs.options.settings import Settings
from beam_jobs.options.spec import (
    JOINED,
    TOKEN_UNITS,
    Balancing,
    Destination,
    ExampleOptions,
    Filters,
    Fitting,
    Join,
    MapSource,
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

T = TypeVar("T")

#: How values are written. These hold for a joined table too, whose layout is found anew.
SHARED_DIALECT = ("decimal", "thousands", "escape", "encoding", "na_values")
#: The features that have a name of their own, and the flags that make each.
_MADE_FEATURES = {
    "source": {"source", "horizon"},
    "target": {"target", "step_labels", "horizon"},
    "sequence": {"per_file", "sequence_id"},
}


def resolve(given: Settings) -> Spec:
    """With --like or --append, this opens that dataset."""
    if not given.keys() & {"like", "append"}:
        return _resolve(given)
    if not (path := given.get("like") or given.get("output")):
        raise UsageError("say which dataset to add to with --output FOLDER.")
    _refuse_credentials([path])
    basis = replace(Basis.open(path, "append" in given), given=frozenset(given))
    own = inheritance.own_settings(basis)
    implied = _implied(own, _inputs(own))
    if basis.is_extended:
        spec = _resolve(inheritance.for_append(given, implied | own, basis), basis)
        first = plan_splitting(implied | own, _inputs(own))
        is_shared = list(first.shares) == list(basis.manifest.splits)[: len(first.shares)]
        shares, whole = first.shares if is_shared else {}, first.whole + spec.splitting.whole
        splitting = replace(first, shares=shares, whole=tuple(dict.fromkeys(whole)))
        reading = replace(spec.reading, folder_splits=has_folder_splits(own))
        return replace(spec, splitting=splitting, reading=reading)
    given = _pick_keys(_implied(given, _inputs(given)), "split_column") | given
    return _resolve(inheritance.for_like(given, implied | own, basis), basis)


def _resolve(given: Settings, basis: Basis | None = None) -> Spec:
    inputs = _inputs(given)
    settings = _with_forecast(given if basis else _implied(given, inputs) | given)
    roles, filters = _roles(settings), _pick(Filters, settings)
    splitting = plan_splitting(settings, inputs)
    header = True if "header" in settings else basis.input.header if basis else None
    if "no_header" in settings or "column_names" in settings:
        header = False
    reading = _pick(
        ReadOptions,
        settings,
        inputs=inputs,
        dialect=_pick(Dialect, settings, header=header, quoting="no_quoting" not in settings),
        columns=_column_options(settings, roles, splitting, basis),
        skip_errors=settings.get("on_error") == "skip",
        folder_splits=has_folder_splits(settings),
    )
    fitting, tokenizers = _tokenizing(settings)
    return Spec(
        reading=reading,
        join=_join(settings, reading, basis),
        roles=roles,
        examples=_pick(ExampleOptions, settings),
        filters=filters,
        splitting=splitting,
        balancing=_pick(Balancing, settings),
        sharding=_pick(Sharding, settings),
        fitting=fitting,
        tokenizers=tokenizers,
        destination=_pick(Destination, settings),
        seed=settings.get("seed", 0),
        recorded=json.loads(json.dumps(given, default=float)),
        map=_map(settings),
        basis=basis,
    )


def _pick(kind: type[T], settings: Settings, **others: Any) -> T:
    """A dataclass from the settings that have its fields' names."""
    keys = [field.name for field in fields(kind)]  # type: ignore[arg-type]
    return kind(**{key: settings[key] for key in keys if key in settings} | others)


def _pick_keys(settings: Settings, *keys: str) -> Settings:
    return {key: settings[key] for key in keys if key in settings}


def _map(settings: Settings) -> MapSource | None:
    given = settings.get("map")
    return MapSource(str(given), getattr(given, "value", None)) if given else None


def _tokenizing(settings: Settings) -> tuple[Fitting, dict[str, TokenizerSource]]:
    """What is fitted, and the pretrained tokenizers. --tokenize and --bos-eos are for both."""
    given, ends = settings.get("tokenize", {}), "bos_eos" in settings
    units = {column: how for column, how in given.items() if how in TOKEN_UNITS}
    tokenizers = {n: TokenizerSource(how, ends) for n, how in given.items() if n not in units}
    has_vocabulary = bool(units or "vocabulary" in settings)
    for key in ("vocabulary_size", "shared_vocabulary"):
        if key in settings and not has_vocabulary:
            raise UsageError(
                f"{FLAGS[key].name} is for a fitted vocabulary, and a pretrained tokenizer has its "
                "own tokens, the special ones too. Leave it out."
            )
    fitted = {key: settings.get(key) for key in FittingFlags.__annotations__}
    fitted |= {"tokenize": units or None, "bos_eos": (ends and has_vocabulary) or None}
    return Fitting(**{key: value for key, value in fitted.items() if value is not None}), tokenizers


def _inputs(settings: Settings) -> tuple[Input, ...]:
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
    paths += settings.get("tokenize", {}).values()
    _refuse_credentials(paths + [settings.get(key) for key in ("output", "scratch", "join")])
    return _with_frames(inputs, settings)


def _refuse_credentials(paths: Iterable[str | None]) -> None:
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
            "--target-input is for files. Name a frame's columns in --source, --target."
        )
    if "format" in settings and all(each.frame for each in named):
        raise UsageError("--format is for files, and the input is a frame.")
    return tuple(named)


def _implied(settings: Settings, inputs: tuple[Input, ...]) -> Settings:
    """What patterns and other flags say, for the flags that were not given."""
    implied: Settings = {}
    if "step_labels" in settings:
        implied["label"] = settings["step_labels"]
    elif any("{label}" in each.pattern for each in inputs):
        implied["label"] = "label"
    if has_folder_splits(settings) and any("{split}" in p for p in settings.get("input", ())):
        implied["split_column"] = "split"
    if "target_input" in settings:
        implied["format"] = "lines"
    if "target_input" in settings or "pair_array" in settings:
        label = (implied | settings).get("label", "").casefold()
        implied |= {side: side for side in ("source", "target") if side != label}
    return implied


def _with_forecast(settings: Settings) -> Settings:
    """Beside --horizon, --target chooses among the channels, and gives no column a role."""
    if "horizon" in settings:
        others = {key: value for key, value in settings.items() if key != "target"}
        return others | {"forecast": values.names(settings.get("target", ()))}
    if not isinstance(settings.get("target", ""), str):
        raise UsageError("--target takes one column, or several with --horizon. See --stack.")
    return settings


def _roles(settings: Settings) -> RoleColumns:
    given = settings | {"join_on": _join_columns(settings)[:1]}
    names = ((role, given.get(role.option)) for role in ROLES)
    return RoleColumns({role: (n,) if isinstance(n, str) else n for role, n in names if n})


def _column_options(
    settings: Settings, roles: RoleColumns, splitting: Splitting, basis: Basis | None
) -> ColumnOptions:
    """What the readers must deliver. A stack is made later, from its members."""
    stacks = settings.get("stack", {})
    uses: dict[ColumnUse, Columns] = {}
    others = [name for members in stacks.values() for name in members]
    others += [name for name in settings.get("forecast", ()) if name != "sequence"]
    others += _tested(settings) if "where" in settings else ()
    for role in sorted(roles, key=lambda role: role == LABEL):  # the last words a shared fault
        is_idle = role.option in SPLIT_METHODS and role != splitting.by
        # The files of --split-input need no value for their split.
        if is_idle or (role == SPLIT_COLUMN and "split_input" in settings):
            uses[replace(role, required=None)] = roles[role]
        elif role == LABEL and settings.get("step_labels") in stacks:
            uses[replace(role, required=None)] = stacks[settings["step_labels"]]
        elif role.categorical or role.ordered:
            uses[role] = roles[role]
        else:
            others += roles[role]
    selected = settings.get("select", ())
    known = basis.input.names if basis else ()
    members = tuple(member for name in selected for member in stacks.get(name, ()))
    return ColumnOptions(
        select=tuple(name for name in selected if name not in stacks) or members,
        drop=settings.get("drop", ()),
        types=settings.get("type", {}),
        shapes=settings.get("shape", {}),
        uses=uses | {ColumnUse(): (*(name for name in others if name not in stacks), *known)},
        lenient="join" in settings,
        unrounded="dedupe" in settings,
    )


def _tested(settings: Settings) -> list[str]:
    """The columns that --where needs. In `len` it may also name a feature that the flags make."""
    made = [name for name, keys in _MADE_FEATURES.items() if settings.keys() & keys]
    made += [JOINED] if any("+" in key for key in settings.get("tokenize", ())) else []
    measured = (name for name in where_syntax.measured(settings["where"]) if name not in made)
    return [*where_syntax.columns(settings["where"]), *measured]


def _join(settings: Settings, reading: ReadOptions, basis: Basis | None) -> Join | None:
    if "join" not in settings:
        return None
    key, columns = _join_columns(settings)[1], reading.columns
    # Only the input's rows must have a value for each role.
    uses = {replace(use, required=None): names for use, names in columns.uses.items()}
    uses[ColumnUse()] += columns.select + (basis.joined.names if basis and basis.joined else ())
    uses[ColumnUse(categorical=True, required=JOIN_ON.required)] = (key,)
    table = ReadOptions(
        inputs=(Input(settings["join"]),),
        dialect=_pick(Dialect, _pick_keys(settings, *SHARED_DIALECT)),
        columns=replace(columns, select=(key,), drop=(), uses=uses),
    )
    return Join(table, key)


def _join_columns(settings: Settings) -> tuple[str, ...]:
    if "join_on" not in settings:
        return ()
    left, _, right = settings["join_on"].partition("=")
    return left, right or left
