"""Decides which build a fold belongs to, so that folds of two builds are never mixed.

Several manifests can't be replaced in one step. So fold 0's manifest decides for all of them, and
a build replaces that only when every fold has its new manifest waiting in its own folder.
"""

import re
from collections.abc import Callable

from tfrecord_io.errors import DatasetError
from tfrecord_io.manifest import MANIFEST_NAME, Manifest

#: A build's own copy of its manifest, in its folder.
RECORD_NAME = ".manifest"


def fold_build(manifest: Manifest | None) -> str | None:
    """Returns the name of the build's folder, or None unless --folds made this dataset."""
    paths = manifest.paths() if manifest and "folds" in manifest.options else []
    return paths[0].partition("/")[0] if paths else None


def current_manifest(folder: str, read: Callable[[str], Manifest | None]) -> Manifest | None:
    """Returns the manifest of the dataset in `folder`. `read` gives None for a missing file."""
    own = read(f"{folder}/{MANIFEST_NAME}")
    later_fold = re.fullmatch(r"(.*/fold-)[1-9]\d*", folder, re.DOTALL)
    if not later_fold or (own and not fold_build(own)):
        return own
    first = f"{later_fold[1]}0"
    try:
        build = fold_build(read(f"{first}/{MANIFEST_NAME}"))
    except DatasetError:  # a fold is whole without the others
        return own
    if not build or build == fold_build(own):
        return own
    if not (waiting := read(f"{folder}/{build}/{RECORD_NAME}")) and own:
        raise DatasetError(
            f"{folder} and {first} are folds of two different builds, so their examples may "
            "overlap. Copy the folds again, or rebuild them with --overwrite."
        )
    return waiting
