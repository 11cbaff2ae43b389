"""Settings to a spec: the defaults that depend on other flags, and what readers must deliver."""

import json
import re
from dataclasses import fields, replace
from fractions import Fraction
from typing import Any, TypeVar

from beam_jobs.options.settings import Settings
from beam_jobs.options.spec import (
    Balancing,
    Destination,
    Filters,
    Fitting,
    Join,
    Shaping,
    Sharding,
    Spec,
    Splitting,
)
from beam_jobs.shaping import where
from readers.errors import UsageError
from readers.options import Dialect, Input, ReadOptions, ColumnOptions

T = TypeVar("T")

_DEFAULT_SHARES = {"train": Fraction(8, 10), "validation": Fraction(1, 10), "test": Fraction(1, 10)}
_DIVIDING = ("splits", "group_by", "split_by_time", "split_by_hash", "split_column")


def resolve(given: Settings) -> Spec:
    inputs = _inputs(given)
    settings = _implied(given, inputs) | given
    shaping, filters = _pick(Shaping, settings), _pick(Filters, settings)
    whole = tuple(dict.fromkeys(each.split for each in inputs if each.split))
    splitting = _pick(Splitting, settings, shares=_shares(settings, whole), whole=whole)
    header = True if "header" in settings else None
    if "no_header" in settings or "column_names" in settings:
        header = False
    reading = _pick(
        ReadOptions,
        settings,
        inputs=inputs,
        dialect=_pick(Dialect, settings, header=header, quoting="no_quoting" not in settings),
        columns=_wanted(settings, shaping, filters, splitting),
        skip_errors=settings.get("on_error") == "skip",
    )
    return Spec(
        reading=reading,
        join=_join(settings, reading),
        shaping=shaping,
        filters=filters,
        splitting=splitting,
        balancing=_pick(Balancing, settings),
        sharding=_pick(Sharding, settings),
        fitting=_pick(Fitting, settings),
        destination=_pick(Destination, settings),
        seed=settings.get("seed", 0),
        recorded=json.loads(json.dumps(given, default=float)),
    )


def _pick(kind: type[T], settings: Settings, **others: Any) -> T:
    """A dataclass from the settings that have its fields' names."""
    keys = [field.name for field in fields(kind)]  # type: ignore[arg-type]
    return kind(**{key: settings[key] for key in keys if key in settings} | others)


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
    for path in paths + [settings.get(key) for key in ("output", "scratch", "join")]:
        if re.match(r"\w+://[^/]*@", path or ""):
            raise UsageError("a URL can't hold credentials. Give them in the environment.")
    return inputs


def _implied(settings: Settings, inputs: tuple[Input, ...]) -> Settings:
    """What patterns and other flags say, for the flags that were not given."""
    implied: Settings = {}
    if any("{label}" in each.pattern for each in inputs):
        implied["label"] = "label"
    if not any(key in settings for key in _DIVIDING) and any(
        "{split}" in pattern for pattern in settings.get("input", ())
    ):
        implied["split_column"] = "split"
    if "target_input" in settings:
        implied["format"] = "lines"
    if "target_input" in settings or "pair_array" in settings:
        implied |= {"source": "source", "target": "target"}
    return implied


def _shares(settings: Settings, whole: tuple[str, ...]) -> dict[str, Fraction]:
    if "splits" in settings:
        return dict(settings["splits"])
    if "input" not in settings or "split_column" in settings:
        return {}
    # An official test set stays as it is: its share of --input goes to training.
    others = {name: share for name, share in _DEFAULT_SHARES.items() if name not in whole}
    others.pop("train", None)
    return {"train": 1 - sum(others.values(), Fraction())} | others


def _wanted(settings: Settings, shaping: Shaping, filters: Filters, splitting: Splitting) -> ColumnOptions:
    keys = {
        "sequence id": shaping.sequence_id,
        "group": splitting.group_by,
        "join key": _join_columns(settings)[:1],
        "split": _one(splitting.split_column) if not splitting.whole else (),
        "label": _one(shaping.label),
    }
    ordered = _one(shaping.order_by) + _one(splitting.split_by_time)
    categorical = sum(keys.values(), splitting.split_by_hash + _one(splitting.split_column))
    others = (
        *shaping.context,
        *_one(shaping.source),
        *_one(shaping.target),
        *(name for names in shaping.stack.values() for name in names),
        *(where.columns(filters.where) if filters.where else ()),
    )
    return ColumnOptions(
        select=tuple(name for name in settings.get("select", ()) if name not in shaping.stack),
        drop=settings.get("drop", ()),
        types=settings.get("type", {}),
        shapes=settings.get("shape", {}),
        needed=tuple(name for name in categorical + ordered + others if name not in shaping.stack),
        categorical=categorical,
        required={name: what for what, names in keys.items() for name in names},
        ordered=ordered,
        lenient="join" in settings,
    )


def _join(settings: Settings, reading: ReadOptions) -> Join | None:
    if "join" not in settings:
        return None
    left, right = _join_columns(settings)
    dialect, wanted = reading.dialect, reading.columns
    table = ReadOptions(
        inputs=(Input(settings["join"]),),
        dialect=Dialect(
            decimal=dialect.decimal, encoding=dialect.encoding, na_values=dialect.na_values
        ),
        columns=replace(
            wanted,
            select=(right,),
            drop=(),
            needed=(*wanted.needed, *wanted.select),
            categorical=(*wanted.categorical, right),
            required={right: "join key"},
        ),
    )
    return Join(table, left, right)


def _join_columns(settings: Settings) -> tuple[str, ...]:
    if "join_on" not in settings:
        return ()
    left, _, right = settings["join_on"].partition("=")
    return left, right or left


def _one(name: str | None) -> tuple[str, ...]:
    return () if name is None else (name,)
