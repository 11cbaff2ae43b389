"""Deletes what finished or dead builds have left in an output folder.

`folder.py` describes the hidden files by which a build shows that it is alive, or was published.
"""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace

from beam_jobs.output import folder as layout
from beam_jobs.output.folder import BuildFolder, clearing
from tfrecord_io import storage
from tfrecord_io.errors import DatasetError
from tfrecord_io.folds import RECORD_NAME
from tfrecord_io.storage import is_url
from tfrecord_io.storage.local import lock

#: The files of a build's folder other than its shards, in the order in which they are cleared.
_OTHER_FILES = (layout.REJECTS_NAME, RECORD_NAME, ".draft", ".finished", ".build")
_ABANDONED_AFTER = 7 * 24 * 3600  # seconds in which a build with no lock wrote nothing


def clear_up(whole: BuildFolder, datasets: Iterable[BuildFolder]) -> None:
    """Marks the build as finished, and deletes its leftovers and those of dead builds."""
    for folder in dict.fromkeys([*datasets, whole]):
        folder.finish()
    sweep(whole)


def sweep(own: BuildFolder) -> None:
    """Deletes the leftovers of finished or dead builds, in the output and in its folds.

    With `plan_only` it clears only its own folder. Shards that were ever published stay, unless
    this build has replaced them by `overwrite`.
    """
    with clearing(own.output):
        for each in _builds(own.output):
            if own.plan_only and each.build != own.build:
                continue
            with clearing(each.path()), suppress(DatasetError), ExitStack() as stack:
                if over := _if_over(each, stack):
                    _clear(over, by=own)
            if each.output != own.output:
                _remove_if_empty(each.output)


def _builds(output: str) -> Iterator[BuildFolder]:
    """Yields the folder of each build, in the output and in its folds."""
    for name in layout.subfolders(output):
        if layout.FOLD.fullmatch(name):
            yield from _builds(f"{output}/{name}")
        elif found := layout.BUILD_FOLDER.fullmatch(name):
            yield BuildFolder(output, found[1])


def _if_over(folder: BuildFolder, stack: ExitStack) -> BuildFolder | None:
    """Returns the folder with its saved settings, or None if its build may still be running."""
    if not storage.status(marker := folder.path(".build")):
        _remove_if_empty(folder.path())
        return None
    is_free = True
    if not is_url(marker):
        try:
            is_free = lock(stack.enter_context(open(marker, "r+b")), wait=False)  # noqa: SIM115
        except (BlockingIOError, PermissionError):
            return None
    folder = folder.as_marked()
    if (folder.is_locked and is_free) or folder.is_finished():
        return folder
    last = max(map(storage.last_written, (folder.path(), folder.scratch.folder)))
    return folder if time.time() - last > _ABANDONED_AFTER else None


def _clear(folder: BuildFolder, by: BuildFolder) -> None:
    """Deletes a build's working files, and its other files too unless a dataset needs them."""
    storage.remove_tree(folder.scratch.folder)
    storage.remove_tree(folder.path(".work"))
    # Read only now: a build that is over can't become the dataset afterwards.
    is_kept = folder.is_named_by(folder.dataset())
    if is_kept or (folder.was_published() and not _has_replaced(by, folder)):
        if is_url(folder.scratch_root or ""):  # the dataset may outlast that bucket
            storage.write_bytes(folder.path(".build"), replace(folder, scratch_root=None).marker())
        return
    for name in (layout.TRANSFORM_NAME, layout.TOKENIZERS_NAME, layout.SETTLED_NAME):
        storage.remove_tree(folder.path(name))
    paths = (found.path for found in storage.walk(folder.path(), 1))
    storage.remove(*(path for path in paths if layout.SHARD_FILE.fullmatch(os.path.basename(path))))
    for name in _OTHER_FILES:
        storage.remove(folder.path(name))
    _remove_if_empty(folder.path())


def _has_replaced(own: BuildFolder, other: BuildFolder) -> bool:
    """Returns whether this build may delete the other's published shards.

    A build whose own dataset was replaced while it still ran clears that itself.
    """
    for place in (own, own.of_fold(0)) if own.overwrite else ():
        current = place.dataset()
        if current and (own.is_named_by(current) or own.build == other.build):
            storage.sync([place.output, own.output])  # or a power cut could lose both
            return True
    return False


def _remove_if_empty(folder: str) -> None:
    with suppress(OSError):
        os.rmdir(folder)
