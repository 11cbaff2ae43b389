"""The earlier dataset that --like or --append builds on, and what it recorded for them.

A build decides the columns' types, the classes, the transform and the split rule. One with a basis
takes those decisions over. The manifest has the classes and the transform, and a folder the rest:

settled/
    columns.json        how each column of the input, and of a joined table, was read
    carried.json        the split rule, and the counts that an addition goes on from
    inputs.arrow        this build's input files
    sequences.arrow     the ids of its sequences, where --sequence-id gathers rows
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self

from readers.errors import BuildError, UsageError
from readers.rows import Column
from readers.schema.settled import SettledColumns
from tfrecord_io import storage
from tfrecord_io.errors import DatasetError
from tfrecord_io.manifest import MANIFEST_NAME, Manifest, Split
from tfrecord_io.schema import Feature
from tfrecord_io.storage import FileStatus

SETTLED_NAME = "settled"
COLUMNS_NAME, CARRIED_NAME = "columns.json", "carried.json"
INPUTS_NAME, SEQUENCES_NAME = "inputs.arrow", "sequences.arrow"


@dataclass(frozen=True)
class Carried:
    """What an addition goes on from. Splits and classes are in the manifest's order."""

    counts: list[list[int]] = field(default_factory=list)  # [splits, strata], that the rule placed
    bins: list[list[int]] = field(default_factory=list)  # of groups, for each split with a share
    ends: list[int] = field(default_factory=list)  # the last time of each split but the last
    periods: list[int] | None = None  # the same, where times cut through sequences
    lengths: dict[str, list[list[int]]] = field(default_factory=dict)  # each one, and its count
    gaps: list[str] = field(default_factory=list)  # features that had some, before any transform


@dataclass(frozen=True)
class Basis:
    """It goes to every worker, so its manifest is without shards and counts."""

    folder: str
    is_extended: bool  # by --append
    manifest: Manifest
    status: FileStatus  # of the manifest, as it was read
    raw: dict[str, Feature]  # the features that the transform took; without the label
    input: SettledColumns
    joined: SettledColumns | None
    before_map: SettledColumns | None  # set where `input` has the columns that --map returned
    given: frozenset[str] = frozenset()  # the settings that were not inherited

    @classmethod
    def open(cls, path: str, is_extended: bool) -> Self:
        """Raises UsageError where there is no dataset. Only JSON is read."""
        flag = "--append" if is_extended else "--like"
        folder = absolute(os.path.expanduser(path))
        if not (status := storage.status(f"{folder}/{MANIFEST_NAME}")):
            advice = " Build it first, without --append." if is_extended else ""
            if storage.status(f"{folder}/fold-0/{MANIFEST_NAME}"):
                advice = f" It holds folds, such as {folder}/fold-0."
            raise UsageError(f"{flag} needs a dataset, and {path} has no {MANIFEST_NAME}.{advice}")
        try:
            manifest = Manifest.from_json(storage.read_bytes(status.path), status.path)
        except DatasetError as error:
            raise UsageError(f"{flag}: {error}") from None
        raw, renamed = _before_transform(folder, manifest)
        if manifest.settled_folders:
            with read_json(f"{folder}/{manifest.settled_folders[-1]}/{COLUMNS_NAME}") as found:
                columns = SettledColumns.from_json(found["input"])
                joined, before_map = (
                    found[key] and SettledColumns.from_json(found[key])
                    for key in ("joined", "before_map")
                )
        else:
            before_map = None
            columns = joined = _pieced_together(raw, renamed, manifest)
        light = replace(manifest, splits=dict.fromkeys(manifest.splits, Split(0, ())))
        return cls(folder, is_extended, light, status, raw, columns, joined, before_map)

    @property
    def flag(self) -> str:
        return "--append" if self.is_extended else "--like"

    @property
    def classes(self) -> tuple[str, ...]:
        return self.manifest.label.classes if self.manifest.label else ()

    @property
    def transform_folder(self) -> str:
        if not self.manifest.transform:
            raise BuildError(f"{self.status.path} names fitted flags, and no transform.")
        return f"{self.folder}/{self.manifest.transform.path}"

    def settled(self, name: str) -> list[str]:
        """Where each of its builds, oldest first, would have a file of this name."""
        return [f"{self.folder}/{each}/{name}" for each in self.manifest.settled_folders]

    def carried(self) -> Carried:
        if not (paths := self.settled(CARRIED_NAME)):
            return _carried_by(self.whole_manifest())
        with read_json(paths[-1]) as found:
            return Carried(**{key: found[key] for key in Carried.__annotations__})

    def whole_manifest(self) -> Manifest:
        """With its shards and counts. Raises BuildError if it has been replaced meanwhile."""
        text = storage.status(self.status.path) and storage.read_bytes(self.status.path)
        if not text or storage.status(self.status.path) != self.status:
            raise outrun(self.folder)
        return Manifest.from_json(text, self.status.path)


def outrun(folder: str) -> BuildError:
    return BuildError(
        f"another build changed the dataset in {folder} while this one ran, so this one has added "
        "nothing. Run it again."
    )


def absolute(path: str) -> str:
    return path.rstrip("/") if storage.is_url(path) else os.path.abspath(path)


@contextmanager
def read_json(path: str) -> Iterator[Any]:
    with reading_part(path):
        yield json.loads(storage.read_bytes(path))


@contextmanager
def reading_part(path: str) -> Iterator[None]:
    """If this part of a dataset is missing, or the block finds it malformed, the error names it."""
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise BuildError(f"{path}, a part of the dataset, can't be read: {error!r}.") from None


def raw_features(signature: dict[str, Any]) -> dict[str, Feature]:
    """All that a transform takes, from its signature.json."""
    return {
        name: Feature(each["dtype"], tuple(each["shape"]), each["role"], tuple(each["channels"]))
        for name, each in signature["inputs"].items()
    }


def _before_transform(folder: str, manifest: Manifest) -> tuple[dict[str, Feature], dict[str, str]]:
    """The features before any transform, and the columns that became source and target."""
    raw, options = manifest.features, manifest.options
    renamed: dict[str, str] = {
        side: options[side] for side in ("source", "target") if side in options
    }
    if manifest.transform:
        with read_json(f"{folder}/{manifest.transform.path}/signature.json") as signature:
            needed = {name for out in raw for name in signature["needs"].get(out, [out])}
            taken = {
                name: feature
                for name, feature in raw_features(signature).items()
                if name in needed or "preprocessing_fn" in options
            }
            # What the transform never saw, such as an --id beside --like, is stored as it is.
            raw = taken | {name: raw[name] for name in raw if name not in signature["needs"]}
            renamed = signature["columns"]
    return {name: each for name, each in raw.items() if each.role != "label"}, renamed


def _pieced_together(
    raw: dict[str, Feature], renamed: dict[str, str], manifest: Manifest
) -> SettledColumns:
    """For a dataset that recorded no columns: the types that its features show."""
    options, columns = manifest.options, dict[str, Column]()
    stacks = options.get("stack", {})
    are_steps = "sequence_id" in options or "per_file" in options
    for name, feature in raw.items():
        origin, dtype = renamed.get(name, name), feature.dtype
        if dtype == "float64" and manifest.features.get(name, feature).dtype == "int64":
            dtype = "int64"  # a transform takes integers as floats
        if origin in stacks or (are_steps and origin == "sequence" and feature.channels):
            columns |= dict.fromkeys(feature.channels, Column(dtype))
        else:
            columns[origin] = Column(dtype, from_path=feature.role == "path")
    label = [manifest.label.feature] if manifest.label and not manifest.label.steps else []
    untyped = (name for name in (*label, options.get("step_labels")) if name and name not in stacks)
    return SettledColumns(columns, {}, is_whole=False, untyped=tuple(untyped))


def _carried_by(manifest: Manifest) -> Carried:
    """For a dataset that has only its manifest. A length counts as the least of its bar."""
    label, splits = manifest.label, manifest.splits.values()
    counts = [[split.examples] for split in splits]
    if label and manifest.features[label.feature].is_sequence:
        counts = []  # which label each example counted under is not known
    elif label:
        before = [split.label_counts_before_balancing for split in splits]
        counts = [[each.get(name, 0) for name in label.classes] for each in before]
    lengths = {
        n: [list(each.edges[:-1]), list(each.counts)] for n, each in manifest.lengths.items()
    }
    filled = manifest.features if "fill_missing" in manifest.options else ()
    return Carried(counts, lengths=lengths, gaps=[*manifest.missing, *filled])
