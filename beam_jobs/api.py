"""`build_dataset`: the build as a Python function."""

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
    """Builds a dataset of split, balanced and shuffled TFRecord shards, and returns its manifest.

        build_dataset(input="data.csv", output="out", label="y", splits={"train": 0.9, "test": 0.1})

    Every flag of `python -m beam_jobs.build` is a keyword, with underscores for dashes. A value is
    the flag's text, or a number, bool, list or dict. The most common keywords are below, and
    docs/flags.md lists them all. Other keywords, such as `runner`, are passed on to Beam.

    Args:
        input: A file, folder or glob pattern, a data frame (pandas, Polars, Arrow or DuckDB), or a
            list of these.
        output: The folder to write the dataset to.
        label: The column that holds each example's class.
        splits: The share of each split. By default: train 0.8, validation 0.1 and test 0.1.
        group_by: Examples with the same values in these columns stay in the same split.
        balance: "oversample" or "undersample" gives every class as many training examples.
        drop: Columns that are not stored.
        stack: Columns to store together as one vector, such as `{"x": "age..income"}`.
        normalize: Columns or vectors to scale to mean 0 and standard deviation 1.
        map: A function that adds or changes columns. It takes a `pyarrow.Table`, and returns a
            table or data frame with the same rows.
        like: An existing dataset whose types, classes and transforms are applied to the input.
        overwrite: Whether to replace a dataset that is already in `output`.

    Returns:
        The manifest, with the features, classes and counts. With `folds`, it is the first fold's.
        It is None only if Beam's options ask for a dry run, or not to wait for the job.

    Raises:
        UsageError: An option is invalid, or two options can't be combined.
        BuildError: The data is bad, or the job failed.
    """
    return run(options, ())


# For help() and notebooks, which don't read the annotations above.
build_dataset.__signature__ = Signature(  # type: ignore[attr-defined]
    [Parameter(key, Parameter.KEYWORD_ONLY, default=None) for key in FLAGS]
    + [Parameter("beam_options", Parameter.VAR_KEYWORD)]
)


def run(options: Mapping[str, Any], beam_arguments: Sequence[str]) -> Manifest | None:
    """Runs one build, for the command line or `build_dataset`, and prints its summary."""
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
