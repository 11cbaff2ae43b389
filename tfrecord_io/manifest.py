"""`manifest.json`: the one file that says what a dataset is. It needs only the standard library."""

import io
import json
import math
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import MISSING, dataclass, field, fields, is_dataclass, replace
from pathlib import PurePosixPath
from typing import Any, ClassVar, Literal, get_args, get_origin

from tfrecord_io.errors import DatasetError
from tfrecord_io.schema import Feature

#: The newest format. Format 2 adds only the role "weight", so other datasets are written as 1.
FORMAT_VERSION = 2
MANIFEST_NAME = "manifest.json"

_MOST_AXES = 30  # NumPy 1 allows 32, and a batch adds one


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
    step_counts: dict[str, int] = field(default_factory=dict)  # by class, where steps have classes
    #: The held-out examples whose model input also occurs in the training split. It is 0 in the
    #: training split itself, and None where it is not known.
    also_in_training: int | None = None
    also_in_training_is_estimate: bool = False


@dataclass(frozen=True)
class Label:
    """The feature that holds indices into `classes`. It is a sequence when multi-label."""

    feature: str
    classes: tuple[str, ...]
    steps: str | None = None  # the feature with a class for each step, which `feature` then lists


@dataclass(frozen=True)
class Accounting:
    """The count of examples: read - rejected - filtered - dropped + repeated = written."""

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
class JoinedTexts:
    """The layout of ids that `--tokenize A+B` made of two texts.

    The ids are: special tokens, the first text, special tokens, the second text, special tokens.
    `before`, `between` and `after` hold the type id of each special token in those three places.
    """

    columns: tuple[str, ...]  # the input's names for the two texts
    second_start: str  # the int64 feature with the position of the second text's first token
    before: tuple[int, ...] = ()
    between: tuple[int, ...] = ()
    after: tuple[int, ...] = ()
    first_type: int = 0
    second_type: int = 0


@dataclass(frozen=True)
class SavedTokenizer:
    """The pretrained tokenizer that made a feature's ids, and how its input was prepared."""

    path: str  # a tokenizer.json
    vocabulary: str  # a JSON list of its tokens, indexed by id
    size: int  # of that list
    pad_id: int | None = None
    column: str = ""
    takes: Literal["text", "words", "words in a text"] = "text"
    trims: bool = False  # the reader dropped the blanks around every text
    na_values: tuple[str, ...] = ()  # the texts that it took for empty ones
    joined: JoinedTexts | None = None
    space_first: bool = False  # a sentence's first word is tokenised as after a space, too


@dataclass(frozen=True)
class Addition:
    """What one --append added. The manifest's other counts include it."""

    settled: str  # as `Manifest.settled`, from this addition on
    time: str  # UTC, in ISO 8601
    inputs: dict[str, Any]
    examples: dict[str, int]  # by split
    new_classes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Manifest:
    """The contents of a dataset's `manifest.json`. Paths are relative to the dataset's folder.

    Attributes:
        features: The type, shape and role of each stored feature, by name.
        splits: The shards and counts of each split, by name.
        training_split: The name of the split that the loaders read by default.
        accounting: How many examples were read, rejected, filtered, dropped, repeated and written.
        label: The label's feature and class names, if the dataset has a label.
        compression, shard_layout: How the shards are stored.
        lengths: The distribution of lengths of each sequence feature.
        missing: The number of missing values in each feature, before balancing.
        filled: The number of values that --fill-missing filled, by feature and channel.
        filtered_by: The number of examples that each flag filtered out.
        rejected_by: The number of rejected rows or files, by reason.
        rejects: The path of `rejects.jsonl`, if there is one.
        transform: The fitted transform's files, if anything was fitted.
        tokenizers: The pretrained tokenizer of each feature that has one.
        warnings: The build's warnings.
        inputs, options: What the build read, and its flags.
        settled: The folder in which the first build recorded its decisions, for later builds.
        additions: What each --append added.
        in_input_order: Whether the input's order was kept for scoring. The loaders then don't
            shuffle by default.
        checksums: The CRC-32 of each file other than a shard or an index.
        is_edited: Whether the file fails its own checksum. This attribute is not stored.
    """

    features: dict[str, Feature]
    splits: dict[str, Split]
    training_split: str
    accounting: Accounting
    label: Label | None = None
    compression: Literal["none", "gzip"] = "none"
    shard_layout: Literal["mixed", "by-label"] = "mixed"
    lengths: dict[str, Lengths] = field(default_factory=dict)
    missing: dict[str, int] = field(default_factory=dict)
    filled: dict[str, dict[str, int]] = field(default_factory=dict)
    filtered_by: dict[str, int] = field(default_factory=dict)
    rejected_by: dict[str, int] = field(default_factory=dict)
    rejects: str | None = None
    transform: Transform | None = None
    tokenizers: dict[str, SavedTokenizer] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    inputs: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    settled: str | None = None
    additions: tuple[Addition, ...] = ()
    in_input_order: bool = False
    checksums: dict[str, int] = field(default_factory=dict)
    is_edited: bool = field(default=False, compare=False)

    #: What a notebook shows. The package's `__init__` sets it, since the report imports this class.
    _repr_html_: ClassVar[Callable[["Manifest"], str | None]]

    def to_json(self) -> str:
        """Returns the text of `manifest.json`, with its checksum."""
        content = {"format_version": 2 if self.weight else 1, **_members(self)}
        del content["is_edited"]
        # `dumps` would hold all its pieces at once, which is 1 GB for a million labels.
        text = io.StringIO()
        json.dump(content | {"checksum": _checksum(content)}, text, indent=1, default=_members)
        text.write("\n")
        return text.getvalue()

    @classmethod
    def from_json(cls, text: str | bytes, origin: str = MANIFEST_NAME) -> "Manifest":
        """Returns the manifest in `text`, or raises a DatasetError that names the file `origin`."""
        try:
            found = _typed(dict[str, Any], json.loads(text), "it")
            version = _typed(int, found.get("format_version"), "format_version")
            if not version:
                raise ValueError("format_version can't be 0")
            if version > FORMAT_VERSION:
                raise DatasetError(
                    f"{origin} has format_version {version}, but this evenshard reads up to "
                    f"{FORMAT_VERSION}. Upgrade evenshard."
                )
            manifest: Manifest = _typed(cls, found, "")
            manifest._check_names()
            stated = found.pop("checksum", None)
            manifest = replace(manifest, is_edited=stated not in (None, _checksum(found)))
        except (ValueError, RecursionError) as error:
            raise DatasetError(f"{origin} is not an evenshard manifest: {error}.") from None
        outside = [path for path in manifest.paths() if not _stays_inside(path)]
        if outside:
            raise DatasetError(f"{origin} points outside its folder, to {outside[0]!r}.")
        return manifest

    def paths(self) -> list[str]:
        """Returns every file and folder that the manifest names."""
        shards = [shard for split in self.splits.values() for shard in split.shards]
        paths = [shard.path for shard in shards] + [s.index for s in shards if s.index is not None]
        if self.rejects:
            paths.append(self.rejects)
        paths += [*self.settled_folders, *self.checksums]
        if self.transform:
            paths += [self.transform.path, *self.transform.vocabularies.values()]
        return paths + [
            p for each in self.tokenizers.values() for p in (each.path, each.vocabulary)
        ]

    @property
    def has_single_labels(self) -> bool:
        """Whether each example has exactly one label."""
        return bool(self.label and not self.features[self.label.feature].is_sequence)

    @property
    def weight(self) -> str | None:
        """The name of the feature that holds each example's weight, if there is one."""
        return next((name for name, each in self.features.items() if each.role == "weight"), None)

    @property
    def window_lengths(self) -> dict[str, int]:
        """The length of each sequence feature that --window has cut to a fixed length."""
        lengths = self.lengths if self.options.get("window") else {}
        return {name: each.most for name, each in lengths.items() if 0 < each.least == each.most}

    @property
    def settled_folders(self) -> list[str]:
        """The `settled` folders of the first build and of each addition, oldest first."""
        return [*filter(None, [self.settled]), *(each.settled for each in self.additions)]

    @property
    def vocabularies(self) -> dict[str, str]:
        """The path of the token file of each feature of ids, whether fitted or pretrained."""
        files = {name: each.vocabulary for name, each in self._stored_tokenizers.items()}
        return files | (self.transform.vocabularies if self.transform else {})

    @property
    def pad_ids(self) -> dict[str, int]:
        """The default pad value of each feature whose tokenizer has one."""
        found = self._stored_tokenizers.items()
        return {name: each.pad_id for name, each in found if each.pad_id is not None}

    @property
    def _stored_tokenizers(self) -> dict[str, SavedTokenizer]:
        """The tokenizers whose ids are stored. A --preprocessing-fn may have dropped some."""
        ids = {name for name, feature in self.features.items() if feature.dtype == "int64"}
        return {name: each for name, each in self.tokenizers.items() if name in ids}

    def miscounts(self) -> Iterator[str]:
        """Yields each contradiction between counts, as the end of a sentence about the manifest."""
        counts = self.accounting
        left = counts.read - counts.rejected - counts.filtered - counts.dropped + counts.repeated
        stored = sum(split.examples for split in self.splits.values())
        if not left == counts.written == stored:
            yield (
                f"says that {counts.written:,} examples were written, but its accounting leaves "
                f"{left:,} and its splits hold {stored:,}"
            )
        for name, split in self.splits.items():
            sums = {"shards": sum(shard.examples for shard in split.shards)}
            if self.has_single_labels:
                sums["labels"] = sum(split.label_counts.values())
            for part, total in sums.items():
                if total != split.examples:
                    examples = f"{split.examples:,} examples"
                    yield f'gives "{name}" {examples}, but its {part} hold {total:,}'
            if self.has_single_labels:
                yield from self._label_miscounts(name, split)

    def _label_miscounts(self, name: str, split: Split) -> Iterator[str]:
        labels = +Counter(split.label_counts)
        is_even = len(set(labels.values())) == 1
        if split.round_size and not (is_even and split.round_size == len(labels)):
            yield f'gives "{name}" a round_size that doesn\'t match its label counts'
        in_shards: Counter[str | None] = Counter()
        for shard in split.shards:
            in_shards[shard.label] += shard.examples
        if self.shard_layout == "by-label" and +in_shards != labels:
            yield f'gives "{name}" label counts that don\'t match its shards'

    def _check_names(self) -> None:
        """Raises ValueError if the manifest names a feature, class or split that it lacks."""

        def require(holds: object, fault: str) -> None:
            if not holds:
                raise ValueError(fault)

        require(self.training_split in self.splits, "training_split is not among its splits")
        require(self.features, "it has no features")
        for name, feature in self.features.items():
            require(
                None not in feature.shape[1:],
                f'"{name}" varies in length along an axis other than the first',
            )
            values = math.prod(size or 1 for size in feature.shape)
            is_small = values < 2**31 and len(feature.shape) <= _MOST_AXES
            require(is_small, f'"{name}" has too large a shape')
            require(feature.width or not feature.is_sequence, f'"{name}" has steps of no values')
        classes = set(self.label.classes if self.label else ())
        if self.label:
            label = self.features.get(self.label.feature)
            is_indices = label and label.dtype == "int64" and label.shape in ((), (None,))
            require(is_indices, "label.feature is not a feature of class indices")
            require(len(classes) == len(self.label.classes), "label.classes has a name twice")
            require(self.label.steps in (None, *self.features), "label.steps is not a feature")
        for name, feature in self.features.items():
            is_label = self.label is not None and name == self.label.feature
            require(is_label or feature.role != "label", f'"{name}" is a label with no classes')
            if feature.role == "weight":
                require(name == self.weight, f'"{name}" is a second weight')
                is_number = feature.dtype != "string" and not feature.shape
                require(is_number, f'the weight "{name}" is not one number')
        shard_labels = classes if self.shard_layout == "by-label" else {None}
        for name, split in self.splits.items():
            counted = split.label_counts.keys() | split.label_counts_before_balancing.keys()
            counted |= split.step_counts.keys()
            require(all(s.examples for s in split.shards), f'a shard of "{name}" has no examples')
            require(counted <= classes, f'"{name}" counts a label that is not in label.classes')
            suits = all(shard.label in shard_labels for shard in split.shards)
            require(suits, f'a shard of "{name}" has a label that doesn\'t suit shard_layout')
        for name, lengths in self.lengths.items():
            require(name in self.features, f'lengths names "{name}", which is not a feature')
            has_bars = len(lengths.edges) == len(lengths.counts) + 1 > 1
            require(has_bars, f'the lengths of "{name}" have edges that don\'t match their counts')
        for name, each in self.tokenizers.items():
            if joined := each.joined:
                ids, start = self.features.get(name), self.features.get(joined.second_start)
                require(len(joined.columns) == 2, f'"{name}" does not join exactly two texts')
                is_ids = ids and (ids.dtype, ids.shape) == ("int64", (None,))
                require(is_ids, f'"{name}" joins two texts, but is not a sequence of ids')
                is_position = start and (start.dtype, start.shape) == ("int64", ())
                require(
                    is_position, f'the second_start of "{name}" is not a feature of one integer'
                )
        shards = [shard.path for split in self.splits.values() for shard in split.shards]
        require(len(set(shards)) == len(shards), "it lists a shard twice")
        require(all(path and "\0" not in path for path in self.paths()), "it has a malformed path")
        for name in (*self.features, *self.paths()):
            require(name.encode(errors="replace").decode() == name, f"{name!a} is not Unicode")


def _members(entry: Any) -> dict[str, Any]:
    """Returns a dataclass's fields by name. Unlike `asdict`, it copies none of them."""
    return {each.name: getattr(entry, each.name) for each in fields(entry)}


def _checksum(content: dict[str, Any]) -> int:
    """Returns the CRC-32 of a manifest's content, whatever its file's encoding and indentation."""
    return zlib.crc32(json.dumps(content, default=_members).encode())


def _stays_inside(path: str) -> bool:
    parsed, is_url = PurePosixPath(path), ":" in path.partition("/")[0]
    return not (parsed.is_absolute() or ".." in parsed.parts or "\\" in path or is_url)


def _typed(kind: Any, value: Any, key: str) -> Any:
    """Converts a JSON value to the annotated type `kind`. Raises ValueError, naming `key`.

    Unknown keys are ignored, so a format can gain optional ones.
    """
    if kind is Any or (kind in (str, bool, float) and type(value) is kind):
        return value
    if kind is int and type(value) is int and 0 <= value < 2**63:
        return value
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Literal and value in parts:
        return value
    if type(None) in parts:
        return None if value is None else _typed(parts[0], value, key)
    if origin is tuple and type(value) is list:
        return tuple(_typed(parts[0], item, f"{key}[{n}]") for n, item in enumerate(value))
    if origin is dict and type(value) is dict:
        if parts[1] is int and all(type(n) is int and 0 <= n < 2**63 for n in value.values()):
            return value  # the counts of labels, which are too many to copy
        return {name: _typed(parts[1], item, f"{key}.{name}") for name, item in value.items()}
    if isinstance(kind, type) and is_dataclass(kind) and type(value) is dict:
        given = {}
        for entry in fields(kind):
            inner = f"{key}.{entry.name}".lstrip(".")
            if entry.name in value:
                given[entry.name] = _typed(entry.type, value[entry.name], inner)
            elif entry.default is MISSING and entry.default_factory is MISSING:
                raise ValueError(f"{inner} is missing")
        return kind(**given)
    raise ValueError(f"{key} can't be {json.dumps(value)[:60]}")
