"""The options of `WriteDataset`: the build's, less those that have no meaning for a PCollection."""

from collections.abc import Iterable, Mapping
from typing import Any

from beam_jobs.basis.interface import Basis
from beam_jobs.options.flags import FittingFlags
from beam_jobs.options.roles import ORDER_BY, SEQUENCE_ID
from beam_jobs.options.settings import Settings, check, unknown_flag
from beam_jobs.options.spec import TOKEN_UNITS, Spec
from readers.errors import UsageError
from readers.options import NO_ORDER, ROWS

_FOR_FILES = "it is for files, and the input is the PCollection"
_FITTED = (
    "it is fitted. Fit it with build_dataset, as on a sample of the rows, and give that dataset "
    "as like="
)
_REFUSED = {
    **dict.fromkeys(("input", "target_input", "format", "per_file", "pair_array"), _FOR_FILES),
    **dict.fromkeys(FittingFlags.__annotations__.keys() - {"tokenize", "bos_eos"}, _FITTED),
    "append": "it goes by which files are new, and a PCollection has none",
    "folds": "it makes several datasets. Write the rows to Parquet, and use build_dataset",
}


def sink_settings(options: Mapping[str, Any]) -> Settings:
    """Checks the options of `WriteDataset`, and returns them with `ROWS` as the input."""
    _refuse(key for key, value in options.items() if value is not None and value is not False)
    settings, others = check({**options, "input": ROWS})
    _refuse(settings.keys() - {"input"})  # a config file's
    if others:
        from_beam = "Beam's own flags go in the pipeline's options."
        raise UsageError(f"{unknown_flag(others[0], ())} {from_beam}")
    if units := [how for how in settings.get("tokenize", {}).values() if how in TOKEN_UNITS]:
        raise UsageError(f"WriteDataset can't tokenize by {units[0]}: {_FITTED}.")
    return settings


def sink_spec(settings: Settings, basis: Basis) -> Spec:
    """Returns the options. Those that `like` inherits may not suit a PCollection either."""
    spec = basis.spec(settings)
    _refuse(key for key in ("per_file", "pair_array") if getattr(spec.reading, key))
    if spec.roles[SEQUENCE_ID] and not spec.roles[ORDER_BY]:
        raise UsageError(NO_ORDER)
    return spec


def _refuse(keys: Iterable[str]) -> None:
    if refused := sorted(_REFUSED.keys() & set(keys)):
        raise UsageError(f"WriteDataset can't take {refused[0]}=: {_REFUSED[refused[0]]}.")
