"""The build: raw files to label-balanced TFRecord shards, as an Apache Beam job.

Only the names in `__all__`, and the flags of `python -m beam_jobs.build`, are public.
"""

from typing import TYPE_CHECKING, Any

from beam_jobs.api import build_dataset
from readers.errors import BuildError, UsageError

if TYPE_CHECKING:
    from beam_jobs.sink.write_dataset import WriteDataset

__all__ = ["BuildError", "UsageError", "WriteDataset", "build_dataset"]


def __getattr__(name: str) -> Any:
    """Imports `WriteDataset` on first use, since it imports Beam, which takes seconds."""
    if name != "WriteDataset":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from beam_jobs.sink.write_dataset import WriteDataset

    return WriteDataset


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
