"""Merges the manifest of an addition into the manifest of the dataset that it extends."""

import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import astuple, replace

from beam_jobs.output import also_in_training
from beam_jobs.output.manifest import split_warnings
from readers.errors import BuildError
from tfrecord_io.manifest import Accounting, Addition, Lengths, Manifest, Split


def extended(old: Manifest, new: Manifest, lengths: Mapping[str, Lengths]) -> Manifest:
    """Returns the two manifests merged. `lengths` already covers the old and new examples."""
    if new.features != old.features:
        name = min(
            n for n in old.features | new.features if old.features.get(n) != new.features.get(n)
        )
        raise BuildError(
            f'"{name}" is {old.features.get(name)} in the dataset, and the new files give '
            f"{new.features.get(name)}. Nothing was added."
        )
    classes, known = (each.label.classes if each.label else () for each in (new, old))
    splits = {
        name: _together(old.splits.get(name, Split(0, ())), split, classes == known)
        for name, split in new.splits.items()
    }
    files = new.inputs["files"] - old.inputs.get("files", 0)  # they are numbered on
    partial = set(split_warnings(new.splits, new.in_input_order))  # of the addition alone
    addition = Addition(
        settled=new.settled or ".",
        time=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        inputs=new.inputs | {"files": files},
        examples={name: split.examples for name, split in new.splits.items()},
        new_classes=classes[len(known) :],
        warnings=(*(text for text in new.warnings if text not in partial), *_split_notes(old, new)),
    )
    outdated = {*split_warnings(old.splits, old.in_input_order), *also_in_training.warnings(old)}
    warnings = (
        # A dataset may have stored a warning without the advice that now ends it.
        *(text for text in old.warnings if not any(each.startswith(text) for each in outdated)),
        *split_warnings(splits, old.in_input_order),
    )
    return replace(
        old,
        splits=splits,
        accounting=Accounting(
            *map(sum, zip(astuple(old.accounting), astuple(new.accounting), strict=True))
        ),
        label=new.label,
        lengths=dict(lengths),
        missing=_added(old.missing, new.missing),
        filled={
            name: _added(old.filled.get(name, {}), new.filled.get(name, {}))
            for name in old.filled | new.filled
        },
        filtered_by=_added(old.filtered_by, new.filtered_by),
        rejected_by=_added(old.rejected_by, new.rejected_by),
        rejects=new.rejects or old.rejects,
        warnings=warnings,
        inputs=new.inputs | {"bytes": old.inputs.get("bytes", 0) + new.inputs["bytes"]},
        additions=(*old.additions, addition),
    )


def _together(old: Split, new: Split, has_same_classes: bool) -> Split:
    """Merges two parts of a split. Keeps `round_size` only if both have the same labels."""
    round_size = None
    if not (old.examples and new.examples):
        round_size = old.round_size or new.round_size
    elif (
        has_same_classes
        and (+Counter(old.label_counts)).keys() == (+Counter(new.label_counts)).keys()
    ):
        round_size = old.round_size and new.round_size
    return Split(
        examples=old.examples + new.examples,
        shards=old.shards + new.shards,
        label_counts=_added(old.label_counts, new.label_counts),
        label_counts_before_balancing=_added(
            old.label_counts_before_balancing, new.label_counts_before_balancing
        ),
        round_size=round_size,
        step_counts=_added(old.step_counts, new.step_counts),
    )


def _added(old: Mapping[str, int], new: Mapping[str, int]) -> dict[str, int]:
    return {key: old.get(key, 0) + new.get(key, 0) for key in (*old, *new)}


def _split_notes(old: Manifest, new: Manifest) -> list[str]:
    training = new.splits[old.training_split]
    if "split_by_time" in old.options and new.accounting.written and not training.examples:
        return [
            f'"{old.training_split}" gets no new examples, because the times at which the splits '
            "change stay fixed. To move those times, rebuild the dataset."
        ]
    lacking = [name for name, count in training.label_counts.items() if not count]
    if old.options.get("balance", "none") != "none" and training.examples and lacking:
        return [
            "the new files are balanced separately and have no training example of "
            f'"{lacking[0]}", so "{old.training_split}" now has fewer examples of that label than '
            "of the others."
        ]
    if old.options.get("balance", "none") != "none" and new.label != old.label:
        return [
            f'the new files are balanced separately, so "{old.training_split}" has fewer examples '
            "of a new class than of the other classes."
        ]
    return []
