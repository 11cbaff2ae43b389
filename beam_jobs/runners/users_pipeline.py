"""The runner of a pipeline that the user makes and runs, and that ends in `WriteDataset`."""

from typing import Any

from apache_beam.options.pipeline_options import TestOptions

from beam_jobs.options.spec import Spec
from beam_jobs.runners import beam_flags, cluster
from readers.errors import UsageError


class UsersRunner:
    """Refuses a pipeline that could not hold a build. It changes none of its options."""

    workers = 0

    def __init__(self, rows: Any, spec: Spec) -> None:
        options, name = rows.pipeline.options, type(rows.pipeline.runner).__name__
        kind = beam_flags.checked_kind(name, options.get_all_options(drop_default=True))
        if not rows.is_bounded:
            raise UsageError("WriteDataset needs all of its input, and this one never ends.")
        #: Whether the workers are this process or its children, so that the job ends with it.
        self.runs_here = kind in beam_flags.DIRECT or cluster.is_loopback(options, kind)
        self.may_be_running = not self.runs_here
        self.shuffles_rows = kind == "dataflow"
        self.is_dry_run = kind == "dataflow" and bool(options.view_as(TestOptions).dry_run)
        if not self.runs_here:
            cluster.check_paths(spec)
