"""The build as a function."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from inspect import Parameter, Signature
from typing import Any, Unpack, overload

from beam_jobs.messages import tell
from beam_jobs.options.flags import FLAGS, Keywords
from beam_jobs.options.settings import check
from tfrecord_io.manifest import Manifest


@overload
def build_dataset(**options: Unpack[Keywords]) -> Manifest | None: ...
@overload
def build_dataset(**options: Any) -> Manifest | None: ...  # with Beam's options too
def build_dataset(**options: Any) -> Manifest | None:
    """Builds a dataset, and returns what its manifest says.

    Keywords are the flags of `python -m beam_jobs.build` with underscores, Beam's own among them.
    A value is the flag's text, or a number, bool, list or dict where that is more natural:

        build_dataset(input="data.csv", output="out", label="y", splits={"train": 0.9, "test": 0.1})

    `input` may also be a frame (pandas, Polars, Arrow, DuckDB), and `map` a function.
    With `folds` it returns the first fold's.
    It returns None only where Beam's flags ask for a dry run, or not to wait for the job.
    Raises UsageError for bad options, and BuildError for bad data or a failed job.
    """
    return run(options, ())


# For help() and notebooks, which don't read the annotations above.
build_dataset.__signature__ = Signature(  # type: ignore[attr-defined]
    [Parameter(key, Parameter.KEYWORD_ONLY, default=None) for key in FLAGS]
    + [Parameter("beam_options", Parameter.VAR_KEYWORD)]
)


def run(options: Mapping[str, Any], beam_arguments: Sequence[str]) -> Manifest | None:
    # Imports are late, so that --help and mistakes in the flags are answered without Beam.
    from beam_jobs import demo, terminal
    from beam_jobs.basis.choose import earlier_path, open_basis
    from beam_jobs.runners import failures
    from beam_jobs.runners.choose import configure_stores
    from readers.errors import BuildError, NothingNew

    settings, configured = check(options)
    if not settings.keys() & {"input", "split_input", "output", "like", "append"}:
        settings = demo.settings() | settings
    beam_arguments = [*configured, *beam_arguments]
    with failures.unpacked():
        if path := earlier_path(settings):  # which may be in a store
            configure_stores(beam_arguments, path)
        basis = open_basis(settings)
        spec = basis.spec(settings)

    from beam_jobs.launch import launch

    is_quiet = "quiet" in settings
    try:
        with terminal.progress(is_quiet) as listener:
            manifest = launch(spec, basis, beam_arguments, listener)
    except NothingNew as reason:
        if warning := str(reason):
            tell("warning", warning)
        terminal.report(None, spec, is_quiet)
        return basis.unchanged()
    except BuildError as error:
        error.args = (basis.explained(str(error)),)
        raise
    if manifest:
        news = basis.news(manifest)
        warnings = tuple(map(basis.explained, news.warnings))
        terminal.report(replace(news, warnings=warnings), spec, is_quiet)
    return manifest
