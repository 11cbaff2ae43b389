"""What a build shows: progress, warnings, and at the end what it made and how to load it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from beam_jobs import notebook
from beam_jobs.messages import escaped, tell
from beam_jobs.options.spec import Spec
from beam_jobs.options.splitting import of_fold
from tfrecord_io.manifest import Manifest


@contextmanager
def progress(is_quiet: bool) -> Iterator[Callable[[str, int, int], None] | None]:
    """In a terminal or notebook, yields a function that updates a bar for each stage."""
    if not is_quiet and notebook.is_active():
        with notebook.progress() as update_cell:
            yield update_cell
        return
    if is_quiet or not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    columns = (*Progress.get_default_columns()[:-1], TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bars:
        tasks = {"Building": bars.add_task("Building", total=None)}

        def update(stage: str, done: int, expected: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage)
            bars.update(tasks[stage], completed=done, total=expected)

        yield update


def report(manifest: Manifest | None, spec: Spec, is_quiet: bool) -> None:
    """Prints the summary, warnings and how to load the dataset, or fold 0 if it has folds."""
    destination, folds = spec.destination, spec.splitting.folds
    if folds:
        destination = of_fold(spec, 0).destination
    shown = escaped(str(destination.output))
    if not manifest:
        if not is_quiet:
            print(f"The dataset in {shown} already holds all of these files. Nothing changed.")
        return
    if not is_quiet and notebook.is_active():
        notebook.show_summary(manifest)
    elif not is_quiet:
        from rich.console import Console

        from tfrecord_io.inspect.summary import print_summary

        print_summary(manifest, Console())
    for warning in manifest.warnings:
        tell("warning", warning)
    if manifest.rejects:
        place = f"{str(destination.output).rstrip('/')}/{manifest.rejects}"
        tell("warning", f"{manifest.accounting.rejected:,} rejected; each is listed in {place}")
    if is_quiet:
        return
    if destination.plan_only:
        print("This is a plan. Nothing was written.")
    else:
        which = f"This is the first of {folds} folds. It" if folds else "The dataset"
        print(f"{which} is in {shown}. Load it with")
        # Keras needs weights to keep padding out of the loss. PyTorch's losses ignore -100.
        more = ", sample_weight=True" if manifest.label and manifest.label.steps else ""
        if more and manifest.tokenizers:  # special tokens and a word's later ones have no class
            more += ", ignore_value=-100"
        arguments = f"{destination.output!r}, {manifest.training_split!r}"
        print(f"  tfrecord_io.load({arguments}{more})  # for TensorFlow")
        print(f"  tfrecord_io.batches({arguments})  # for PyTorch or JAX; needs no TensorFlow")
