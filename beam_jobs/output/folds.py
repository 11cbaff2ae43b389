"""Publishes all folds atomically, and lets folds and a plain dataset replace each other.

Fold 0's manifest decides which build the folds are of (`tfrecord_io/folds.py`). The other
manifests are only made to agree with it, which any build may do, so no lock is needed.
"""

from collections.abc import Sequence
from contextlib import suppress

from beam_jobs.options.splitting import fold_path
from beam_jobs.output.folder import BuildFolder, clearing, fold_folders, read_manifest
from readers.errors import BuildError
from tfrecord_io import storage
from tfrecord_io.errors import DatasetError
from tfrecord_io.folds import RECORD_NAME, fold_build
from tfrecord_io.manifest import MANIFEST_NAME
from tfrecord_io.storage import FileStatus


def publish(whole: BuildFolder, datasets: Sequence[BuildFolder]) -> None:
    """Publishes a build's dataset or folds, replacing whatever the output holds."""
    first, has_folds = datasets[0], datasets[0] != whole
    if not (manifest := first.recorded()):
        raise BuildError(f"the job left no manifest in {first.path()}.")
    if whole.overwrite or whole.extends:  # a first build puts no earlier dataset at risk
        for each in datasets:
            each.sync()
    # Of the other kind, only what was there beforehand goes, or two builds could undo each other.
    other = whole.output if has_folds else fold_path(whole.output, 0)
    replaced = whole.overwrite and _status(other)
    try:
        if has_folds and whole.overwrite:  # a program that reads the files itself never sees a mix
            for folder in set(fold_folders(whole.output)) - {first.output}:
                _withdraw(folder)
        first.publish(manifest)
    finally:
        if has_folds:
            _follow_first_fold(whole, datasets)
    if whole.overwrite:
        with clearing(other):
            if replaced and (has_folds or _build_in(other)):
                storage.sync([first.output, whole.output])
                if _status(other) == replaced:
                    _withdraw(other)
                if not _status(first.output):  # a build of the other kind withdrew it just then
                    publish(whole, datasets)
            if not has_folds:
                _follow_first_fold(whole, datasets)


def _follow_first_fold(whole: BuildFolder, datasets: Sequence[BuildFolder]) -> None:
    """Makes every fold match fold 0's build, and withdraws folds that it didn't make."""
    first, own = fold_path(whole.output, 0), {each.output: each for each in datasets}
    while True:
        build = _build_in(first)
        for folder in (each for each in fold_folders(whole.output) if each != first):
            held = _build_in(folder)
            if build and (manifest := read_manifest(f"{folder}/{build}/{RECORD_NAME}")):
                with clearing(folder):
                    storage.remove(f"{folder}/{build}/.draft")
                if held != build:
                    own.get(folder, whole).replace_manifest(folder, manifest)
            elif held:
                _withdraw(folder)
        if _build_in(first) == build:  # or another build has published meanwhile
            return


def _build_in(folder: str) -> str | None:
    with suppress(DatasetError, FileNotFoundError):
        return fold_build(read_manifest(f"{folder}/{MANIFEST_NAME}"))
    return None


def _status(folder: str) -> FileStatus | None:
    return storage.status(f"{folder}/{MANIFEST_NAME}")


def _withdraw(folder: str) -> None:
    with clearing(folder):
        storage.remove(f"{folder}/{MANIFEST_NAME}")
