"""Warns where --overwrite gives a class, a token or a category another number."""

import json
from collections.abc import Iterator, Mapping, Sequence

from tfrecord_io import storage
from tfrecord_io.manifest import Manifest

Numbering = Mapping[tuple[str, str], Sequence[str]]  # the names in order, by feature and kind


def _numbering(manifest: Manifest, output: str) -> Numbering:
    """Returns a dataset's classes, one-hot channels and tokens, as far as they can be read."""
    found: dict[tuple[str, str], Sequence[str]] = {}
    if manifest.label:
        found[manifest.label.feature, "class indices"] = manifest.label.classes
    if "one_hot" in manifest.options:
        found |= {(name, "channels"): each.channels for name, each in manifest.features.items()}
    for name, path in manifest.vocabularies.items():
        try:
            found[name, "token ids"] = json.loads(storage.read_bytes(f"{output}/{path}"))
        except (OSError, ValueError):
            continue  # a damaged dataset may be replaced too
    return found


def warnings(replaced: Manifest, manifest: Manifest, output: str) -> Iterator[str]:
    """Yields a warning for each changed numbering. Both datasets' files are in `output`."""
    old, new = _numbering(replaced, output), _numbering(manifest, output)
    for name, kind in (key for key in old if key in new):
        before, after = old[name, kind], new[name, kind]
        moved = [(a, b, n) for n, (a, b) in enumerate(zip(before, after, strict=False)) if a != b]
        if moved:
            was, now, number = moved[0]
            yield (
                f'{len(moved):,} {kind} of "{name}" differ from those of the dataset that was '
                f'replaced: {number} was "{was}", and is now "{now}". A model that was trained on '
                "the old dataset would misread the new one. To keep the numbers, add files with "
                "--append in place of --overwrite. If no class is new, --like DATASET keeps them "
                "too."
            )
