"""The earlier dataset that --like or --append builds on, and what it recorded for them.

A build decides the columns' types, the classes, the transform and the split rule. --like and
--append reuse those decisions. The manifest has the classes and the transform, and a folder has the
rest:

settled/
    columns.json        how each column of the input, and of each joined table, was read
    carried.json        the split rule, and the counts that an addition goes on from
    inputs.arrow        this build's input files, each with a digest of its rows
    rows.arrow          a sample of its rows' hashes
    held-out.arrow      a sample of its held-out examples, and
    training.arrow      the hashes of its training inputs, for `also_in_training`
    sequences.arrow     the ids of its sequences, where --sequence-id gathers rows
    groups.arrow        its groups under --group-by, each with any split that --split-input gave it
    last-steps.arrow    the last rows of each series, where --split-by-time cuts through series
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import pyarrow as pa

from beam_jobs.dtypes import EXACT_IN
from beam_jobs.options.spec import SettledTypes
from beam_jobs.output.folder import absolute, outrun
from beam_jobs.partitioning.split_methods import Carried
from readers.errors import BuildError, UsageError
from readers.rows import Column
from readers.schema.settled import SettledColumns
from tfrecord_io import storage
from tfrecord_io.dataset_files import check_files
from tfrecord_io.errors import DatasetError
from tfrecord_io.manifest import MANIFEST_NAME, Manifest, Split
from tfrecord_io.schema import DType, Feature
from tfrecord_io.storage import FileStatus

COLUMNS_NAME, CARRIED_NAME = "columns.json", "carried.json"
GROUPS_NAME, LAST_STEPS_NAME = "groups.arrow", "last-steps.arrow"
INPUTS_NAME, ROWS_NAME, SEQUENCES_NAME = "inputs.arrow", "rows.arrow", "sequences.arrow"


@dataclass(frozen=True)
class EarlierDataset:
    """A published dataset, with a manifest that omits shards and counts, to send to workers."""

    folder: str
    flag: str  # that names it, for messages
    manifest: Manifest
    status: FileStatus  # of the manifest, as it was read
    raw: dict[str, Feature]  # the features that the transform took; without the label
    types: SettledTypes

    @classmethod
    def open(cls, path: str, flag: str, advice: str = "") -> Self:
        """Opens a dataset and checks its files. Raises UsageError if `path` holds no dataset."""
        folder = absolute(os.path.expanduser(path))
        if not (status := storage.status(f"{folder}/{MANIFEST_NAME}")):
            if storage.status(f"{folder}/fold-0/{MANIFEST_NAME}"):
                advice = f" It holds folds, such as {folder}/fold-0."
            raise UsageError(f"{flag} needs a dataset, and {path} has no {MANIFEST_NAME}.{advice}")
        try:
            manifest = Manifest.from_json(storage.read_bytes(status.path), status.path)
        except DatasetError as error:
            raise UsageError(f"{flag}: {error}") from None
        try:
            check_files(folder, manifest, *manifest.checksums)
        except DatasetError as error:
            raise BuildError(f"{error} Copy it again, or rebuild the dataset.") from None
        raw, renamed = _before_transform(folder, manifest)
        if manifest.settled_folders:
            with read_json(f"{folder}/{manifest.settled_folders[-1]}/{COLUMNS_NAME}") as found:
                floats = _float_columns(raw, renamed, manifest)
                read = partial(SettledColumns.from_json, floats=floats)
                joined = filter(None, [found["joined"], *found.get("more_joined", ())])
                before_map = found["before_map"] and read(found["before_map"])
                types = SettledTypes(read(found["input"]), tuple(map(read, joined)), before_map)
        else:
            types = SettledTypes(columns := _pieced_together(raw, renamed, manifest), (columns,))
        light = replace(manifest, splits=dict.fromkeys(manifest.splits, Split(0, ())))
        return cls(folder, flag, light, status, raw, types)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.manifest.label.classes if self.manifest.label else ()

    @property
    def transform_folder(self) -> str:
        if not self.manifest.transform:
            raise BuildError(f"{self.status.path} lists fitted flags but no saved transform.")
        return f"{self.folder}/{self.manifest.transform.path}"

    def settled(self, name: str) -> list[str]:
        """Returns this file's path in each earlier build's `settled/` folder, oldest first."""
        return [f"{self.folder}/{each}/{name}" for each in self.manifest.settled_folders]

    def settled_tables(self, name: str, is_optional: bool = False) -> Iterator[pa.Table]:
        """Yields this file's tables from each earlier build, one record batch at a time."""
        paths = self.settled(name)
        for path in filter(storage.status, paths) if is_optional else paths:
            with reading_part(path), storage.open(path) as file:
                yield from (pa.table(batch) for batch in pa.ipc.open_stream(file))

    def carried(self) -> Carried:
        if not (paths := self.settled(CARRIED_NAME)):  # all that --like needs is in the manifest
            filled = self.manifest.features if "fill_missing" in self.manifest.options else ()
            return Carried(gaps=[*self.manifest.missing, *filled])
        with read_json(paths[-1]) as found:
            return Carried(**{key: found[key] for key in Carried.__annotations__ if key in found})

    def whole_manifest(self) -> Manifest:
        """Reads the manifest with its shards and counts. Raises BuildError if it has changed."""
        text = storage.status(self.status.path) and storage.read_bytes(self.status.path)
        if not text or storage.status(self.status.path) != self.status:
            raise outrun(self.folder)
        return Manifest.from_json(text, self.status.path)


@contextmanager
def read_json(path: str) -> Iterator[Any]:
    with reading_part(path):
        yield json.loads(storage.read_bytes(path))


@contextmanager
def reading_part(path: str) -> Iterator[None]:
    """Turns an error while reading this file of a dataset into a BuildError that names it."""
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise BuildError(f"{path}, a part of the dataset, can't be read: {error!r}.") from None


def raw_features(signature: dict[str, Any]) -> dict[str, Feature]:
    """Returns the features that a transform takes, from its signature.json."""
    return {
        name: Feature(each["dtype"], tuple(each["shape"]), each["role"], tuple(each["channels"]))
        for name, each in signature["inputs"].items()
    }


def _before_transform(folder: str, manifest: Manifest) -> tuple[dict[str, Feature], dict[str, str]]:
    """Returns the features before any transform, and the columns that became source and target."""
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


def _float_columns(
    raw: dict[str, Feature], renamed: dict[str, str], manifest: Manifest
) -> dict[str, DType]:
    """Returns the float type of each column whose feature is stored as floats."""
    return {
        column: feature.dtype
        for name, feature in raw.items()
        if feature.dtype in EXACT_IN and manifest.features.get(name, feature).dtype != "int64"
        for column in (renamed.get(name, name), *feature.channels)
    }


def _pieced_together(
    raw: dict[str, Feature], renamed: dict[str, str], manifest: Manifest
) -> SettledColumns:
    """Infers the columns' types from the features, for a dataset that has no `settled/`."""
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
