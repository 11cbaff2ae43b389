"""Which settings --like and --append take from their dataset, and which may be given anew."""

import json
from fractions import Fraction
from typing import Any

from beam_jobs.options.basis import Basis
from beam_jobs.options.flags import FLAGS, SPLIT_METHODS, SplittingFlags
from beam_jobs.options.settings import Settings, check_needs, converted
from beam_jobs.options.splitting import ALL, IDLE, IN_ORDER
from beam_jobs.options.values import InMemory, texts
from readers.errors import UsageError
from readers.options import FRAME, ROWS

#: What holds for one run, and is never inherited.
_OF_A_RUN = {
    *("output", "overwrite", "plan_only", "quiet", "config", "scratch", "chunk_size"),
    *("like", "append", "map"),
}
_INPUTS = {"input", "split_input", "target_input"}
#: How the files are written and where their table is. New files may differ in that.
_OF_FILES = {
    *("format", "delimiter", "decimal", "thousands", "escape", "encoding", "comment", "skip_rows"),
    *("na_values", "no_quoting", "header", "no_header", "column_names", "join", "on_error"),
    "label_map",
}
_SIZES = {"num_shards", "shard_size"}
#: What --like applies only if it is given again.
_OF_A_DATASET = {*SplittingFlags.__annotations__, *_SIZES, "shard_layout", "compression", "seed"}
#: A flag that is given anew takes the place of these inherited ones.
_RIVALS = {
    "header": {"no_header", "column_names"},
    "no_header": {"header"},
    "column_names": {"no_header"},
    "num_shards": {"shard_size"},
    "shard_size": {"num_shards"},
}
#: The flags whose promise can't be kept across additions.
_NOT_ADDED_TO = {
    "dedupe": "a new example may repeat one that it holds",
    "per_label": "its training split would grow past that many of each label",
    "folds": "it is one of several folds, which must hold the same examples",
}
_DEFAULTS = {"seed": 0, "balance": "none", "compression": "none", "shard_layout": "mixed"}


def own_settings(basis: Basis) -> Settings:
    """The settings that the dataset was built with, but for those of that one run."""
    options = basis.manifest.options
    own = {key: options[key] for key in options if key in FLAGS and key not in _OF_A_RUN}
    try:
        if "shape" in own:
            own["shape"] = {n: [size or -1 for size in shape] for n, shape in own["shape"].items()}
        if "splits" in own:  # they were recorded as floats
            exact = (Fraction(share).limit_denominator(10**9) for share in own["splits"].values())
            own["splits"] = dict(zip(own["splits"], map(str, exact), strict=True))
        settings = converted(own)
    except (UsageError, AttributeError, TypeError, ValueError) as error:
        raise UsageError(f"the options in {basis.status.path} can't be used: {error}") from None
    if not own.keys() & _INPUTS:
        raise UsageError(f"{basis.status.path} doesn't say how its input was read.")
    made = {key: options[key] for key in (IDLE, IN_ORDER) if key in options}
    return settings | made


def for_like(given: Settings, own: Settings, basis: Basis) -> Settings:
    free = _OF_A_RUN | _INPUTS | _OF_FILES | _OF_A_DATASET | {"id"}
    _refuse_changes(given, own, free, basis)
    left = _INPUTS | _OF_A_DATASET - set(SPLIT_METHODS) | {"on_error", IDLE, IN_ORDER}
    settings = _merged(given, {key: value for key, value in own.items() if key not in left})
    ousted = (own[key] for key in SPLIT_METHODS if own.get(key) not in (None, settings.get(key)))
    ids = [*own.get("id", ()), *given.get("id", ()), *(n for each in ousted for n in texts(each))]
    if ids:
        settings["id"] = tuple(dict.fromkeys(ids))
    # The columns that divided the dataset keep their roles, so that none becomes a model's input.
    if idle := [key for key in SPLIT_METHODS if key in own and key not in given]:
        settings[IDLE] = idle
    if "input" in given and not given.keys() & {"splits", "folds", *SPLIT_METHODS}:
        settings["splits"] = {ALL: Fraction(1)}
        is_balanced = given.get("balance", "none") != "none" or "per_label" in given
        if not (is_balanced or "split_input" in given or given.get("shard_layout") == "by-label"):
            settings[IN_ORDER] = True
    return settings


def for_append(given: Settings, own: Settings, basis: Basis) -> Settings:
    for key, reason in _NOT_ADDED_TO.items():
        if key in own:
            raise UsageError(
                f"--append can't add to a dataset that was built with {FLAGS[key].name}: {reason}. "
                "Build it anew from all the files; --like keeps its classes and token ids."
            )
    if not basis.manifest.settled:
        _check_is_enough(own)
    _refuse_changes(given, own, _OF_A_RUN | _INPUTS | _OF_FILES | _SIZES, basis)
    if given.keys() & _INPUTS:
        own = {key: value for key, value in own.items() if key not in _INPUTS}
    elif {FRAME, ROWS} & {*own.get("input", ()), *dict(own.get("split_input", ())).values()}:
        raise UsageError(
            "the dataset was not built from files alone, so say what to add with --input."
        )
    return _merged(given, own)


def _merged(given: Settings, own: Settings) -> Settings:
    replaced = set().union(*(_RIVALS.get(key, ()) for key in given))
    settings = {key: value for key, value in own.items() if key not in replaced} | given
    # These say how values are written, and the earlier ways still hold.
    if "na_values" in own:
        settings["na_values"] = tuple(dict.fromkeys((*own["na_values"], *settings["na_values"])))
    if "label_map" in own:
        settings["label_map"] = own["label_map"] | settings["label_map"]
    if "format" not in given and all(
        isinstance(each, InMemory) for each in given.get("input", [0])
    ):
        settings.pop("format", None)
    check_needs({key: settings[key] for key in settings if key != "splits" or key in given})
    return settings


def _refuse_changes(given: Settings, own: Settings, free: set[str], basis: Basis) -> None:
    named = basis.manifest.options.get("map")
    if named and "map" not in given:
        raise UsageError(
            f"{basis.folder} was built with --map {named}. Code is run only where you name it, so "
            "give --map again."
        )
    for key in sorted(given.keys() - (free if named else free - {"map"})):
        had = own.get(key, _DEFAULTS.get(key))
        if _shown(given[key]) != _shown(had):
            flag = FLAGS[key].name
            was = f"without {flag}" if had is None else f"with {flag} {_shown(had)}"
            raise UsageError(
                f"{basis.flag} keeps to the options of {basis.folder}, which was built {was}. "
                f"Leave {flag} out, or build a new dataset."
            )


def _check_is_enough(own: Settings) -> None:
    """For a dataset that has only its manifest to say how it was divided."""
    for key, lacks in (
        ("group_by", "the split of each group"),
        ("split_by_time", "the times at which its splits change"),
        ("sequence_id", "the ids of its sequences"),
    ):
        if key in own:
            raise UsageError(
                f"--append needs {lacks}, which the release that built this dataset with "
                f"{FLAGS[key].name} did not record. Build it anew, once, with --overwrite."
            )


def _shown(value: Any) -> str:
    return json.dumps(value, default=float, ensure_ascii=False)
