"""`manifest.json`: the one file that says what a dataset is. It needs only the standard library."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import PurePosixPath
from typing import Any, Literal

from tfrecord_io.errors import DatasetError
from tfrecord_io.schema import Feature

FORMAT_VERSION = 1
MANIFEST_NAME = "manifest.json"


@dataclass(frozen=True)
class Shard:
    """One TFRecord file. `bytes` and `crc32c` are those of the file as stored."""

    path: str
    examples: int
    bytes: int
    crc32c: int
    label: str | None = None  # the class of every example in it, in the by-label layout
    index: str | None = None  # the path of its index, where it has one


@dataclass(frozen=True)
class Split:
    """A split's shards and counts. One that got no example has no shards.

    A multi-label example counts under each of its labels.

    `round_size` is set where a mixed split holds equally many examples of each of its labels, and
    is the number of those labels. Every shard is then a run of rounds. A round has one example of
    each label, in an order that is the same throughout the split. A shard's last round may be
    partial; the partial rounds of all shards together hold equally many of each label.
    """

    examples: int
    shards: tuple[Shard, ...]
    label_counts: dict[str, int] = field(default_factory=dict)
    label_counts_before_balancing: dict[str, int] = field(default_factory=dict)
    round_size: int | None = None


@dataclass(frozen=True)
class Label:
    """The feature that holds indices into `classes`. It is a sequence when multi-label."""

    feature: str
    classes: tuple[str, ...]


@dataclass(frozen=True)
class Accounting:
    """read - rejected - filtered - dropped + repeated = written."""

    read: int
    rejected: int
    filtered: int
    dropped: int
    repeated: int
    written: int


@dataclass(frozen=True)
class Lengths:
    """The lengths of a sequence feature over all stored examples.

    `counts[i]` examples have a length from `edges[i]` up to, not including, `edges[i + 1]`.
    """

    least: int
    median: int
    p95: int
    most: int
    edges: tuple[int, ...]
    counts: tuple[int, ...]


@dataclass(frozen=True)
class Transform:
    """The fitted transform's folder, and for each feature of ids its file of tokens."""

    path: str
    vocabularies: dict[str, str] = field(default_factory=dict)  # each a JSON list, indexed by id


@dataclass(frozen=True)
class Manifest:
    """Everything known about a dataset. Paths are relative to its folder, and stay inside it."""

    features: dict[str, Feature]
    splits: dict[str, Split]
    training_split: str
    accounting: Accounting
    label: Label | None = None
    compression: Literal["none", "gzip"] = "none"
    shard_layout: Literal["mixed", "by-label"] = "mixed"
    lengths: dict[str, Lengths] = field(default_factory=dict)
    missing: dict[str, int] = field(default_factory=dict)  # values, by feature, before balancing
    filtered_by: dict[str, int] = field(default_factory=dict)  # examples, by flag
    rejected_by: dict[str, int] = field(default_factory=dict)  # rows or files, by reason
    rejects: str | None = None  # the path of rejects.jsonl
    transform: Transform | None = None
    warnings: tuple[str, ...] = ()
    inputs: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}, indent=1) + "\n"

    @classmethod
    def from_json(cls, text: str | bytes, origin: str = MANIFEST_NAME) -> "Manifest":
        """Raises DatasetError, naming `origin`, unless `text` is a manifest of a known format."""
        try:
            fields = json.loads(text)
            version = fields.pop("format_version")
            if version > FORMAT_VERSION:
                raise DatasetError(
                    f"{origin} has format_version {version}, and this evenshard reads up to "
                    f"{FORMAT_VERSION}. Upgrade evenshard."
                )
            manifest = _manifest(fields)
            outside = [path for path in manifest.paths() if not _stays_inside(path)]
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise DatasetError(f"{origin} is not an evenshard manifest: {error!r}") from None
        if outside:
            raise DatasetError(f"{origin} points outside its folder, to {outside[0]!r}.")
        return manifest

    def paths(self) -> list[str]:
        """Every file and folder that the manifest names."""
        shards = [shard for split in self.splits.values() for shard in split.shards]
        paths = [shard.path for shard in shards] + [s.index for s in shards if s.index is not None]
        if self.rejects:
            paths.append(self.rejects)
        if self.transform:
            paths += [self.transform.path, *self.transform.vocabularies.values()]
        return paths


def _stays_inside(path: str) -> bool:
    parsed = PurePosixPath(path)
    return not (parsed.is_absolute() or ".." in parsed.parts or "\\" in path or ":" in path)


def _manifest(fields: dict[str, Any]) -> Manifest:
    def split(entry: dict[str, Any]) -> Split:
        return _record(Split, entry | {"shards": [_record(Shard, s) for s in entry["shards"]]})

    label, transform = fields.get("label"), fields.get("transform")
    nested = {
        "features": {name: _record(Feature, f) for name, f in fields["features"].items()},
        "splits": {name: split(entry) for name, entry in fields["splits"].items()},
        "accounting": _record(Accounting, fields["accounting"]),
        "label": label and _record(Label, label),
        "lengths": {name: _record(Lengths, f) for name, f in fields.get("lengths", {}).items()},
        "transform": transform and _record(Transform, transform),
    }
    return _record(Manifest, fields | nested)


def _record(kind: Any, fields: dict[str, Any]) -> Any:
    """A dataclass from JSON. Unknown keys are passed over, so a format can gain optional ones."""
    known = {key: value for key, value in fields.items() if key in kind.__dataclass_fields__}
    return kind(**{k: tuple(v) if isinstance(v, list) else v for k, v in known.items()})
