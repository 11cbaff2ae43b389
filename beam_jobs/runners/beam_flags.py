"""Checks Beam's flags, and returns the runner that they choose."""

import argparse
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions, TestOptions

from beam_jobs.options.settings import unknown_flag
from beam_jobs.options.spec import Spec
from beam_jobs.runners.beam_internals import add_beam_flags
from beam_jobs.runners.cluster import ClusterRunner, check_paths, is_loopback
from beam_jobs.runners.local import LocalRunner
from readers.errors import UsageError

_DIRECT = ("direct", "fnapi", "switchingdirect", "bundlebaseddirect")
_NOT_ONCE = "makes a job to run later or repeatedly, but a build's job must run once, immediately"
_REFUSED = {
    "streaming": "is for unbounded input, but a build needs all of its input",
    "template_location": _NOT_ONCE,
    "output_executable_path": _NOT_ONCE,
}


def checked_runner(arguments: Sequence[str], spec: Spec) -> LocalRunner | ClusterRunner:
    given = _check_flags(arguments)
    options = PipelineOptions(list(arguments))
    name = options.view_as(StandardOptions).runner or "DirectRunner"
    kind = _checked_kind(name, given)
    if given.get("dry_run") and kind != "dataflow":
        raise UsageError(f"{name} would ignore --dry_run and run the build. Use --plan-only.")
    if kind != "dataflow" and any("=" not in tag for tag in given.get("labels") or ()):
        raise UsageError(
            "--labels is Beam's flag for tagging a Dataflow job. Did you mean --label?"
        )
    if kind not in _DIRECT:
        return ClusterRunner(options, kind, spec)
    has_count = any(flag.startswith("--direct_num_workers") for flag in arguments)  # Beam's is 1
    count = given["direct_num_workers"] if has_count else None
    return LocalRunner(arguments, count, given["direct_running_mode"])


class UsersRunner:
    """The runner of a user's own pipeline that ends in `WriteDataset`.

    Raises UsageError if the pipeline can't run a build. Never changes the pipeline's options.
    """

    workers, tries_once = 0, False

    def __init__(self, rows: Any, spec: Spec) -> None:
        options, name = rows.pipeline.options, type(rows.pipeline.runner).__name__
        kind = _checked_kind(name, options.get_all_options(drop_default=True))
        if not rows.is_bounded:
            raise UsageError(
                "WriteDataset needs all of its input, but this PCollection is unbounded."
            )
        self.runs_here = kind in _DIRECT or is_loopback(options, kind)
        self.may_be_running = not self.runs_here
        self.shuffles_rows = kind == "dataflow"
        self.is_dry_run = kind == "dataflow" and bool(options.view_as(TestOptions).dry_run)
        if not self.runs_here:
            check_paths(spec)


def _checked_kind(name: str, given: Mapping[str, Any]) -> str:
    """Returns the runner's short, lowercase name. Refuses runners and flags that can't build."""
    kind = name.rsplit(".", 1)[-1].lower().removesuffix("runner")
    if kind == "dask":
        raise UsageError("DaskRunner can report success with wrong results. Use DirectRunner.")
    for flag, reason in _REFUSED.items():
        if given.get(flag):
            raise UsageError(f"--{flag} {reason}.")
    return kind


class _BeamFlagParser(argparse.ArgumentParser):
    def add_value_provider_argument(self, *names: str, **options: Any) -> None:
        self.add_argument(*names, **options)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}.")


def _check_flags(arguments: Sequence[str]) -> dict[str, Any]:
    """Returns the flags' values. Refuses unknown or shortened flags, which Beam would accept."""
    parser = _BeamFlagParser(add_help=False, allow_abbrev=False, conflict_handler="resolve")
    names = add_beam_flags(parser)
    known, unknown = parser.parse_known_args(arguments)
    if unknown:
        raise unknown_flag(unknown[0], names)
    return vars(known)
