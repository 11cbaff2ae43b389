"""The build: raw files to label-balanced TFRecord shards, as an Apache Beam job.

Only the names in `__all__`, and the flags of `python -m beam_jobs.build`, are public.
"""

from beam_jobs.api import build_dataset
from readers.errors import BuildError, UsageError

__all__ = ["BuildError", "UsageError", "build_dataset"]
