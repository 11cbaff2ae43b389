"""The build: raw files to label-balanced TFRecord shards, as an Apache Beam job.

Only the names in `__all__`, and the flags of `python -m beam_jobs.build`, are public.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from beam_jobs.api import build_dataset
    from beam_jobs.sink.write_dataset import WriteDataset
    from readers.errors import BuildError, UsageError

__all__ = ["BuildError", "UsageError", "WriteDataset", "build_dataset"]
_MODULES = {"WriteDataset": "beam_jobs.sink.write_dataset", "build_dataset": "beam_jobs.api"}


def __getattr__(name: str) -> Any:
    """Imports each name on first use. Beam takes seconds to import, and Arrow a part of one."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES.get(name, "readers.errors")), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
