"""The build's options: a small frozen class for each concern, which refuses bad values."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from beam_jobs.options.basis import Basis
from beam_jobs.options.roles import SEQUENCE_ID, SPLIT_BY_TIME, ColumnRole, RoleColumns
from readers.errors import UsageError
from readers.options import ROWS, Columns, ReadOptions
from tfrecord_io.manifest import SavedTokenizer
from tfrecord_io.storage import is_url

#: A split's name is part of its shards' file names.
SPLIT_NAME = re.compile(r"\w[\w. -]{0,63}")
SPLIT_NAME_RULE = "up to 64 letters, digits, spaces, dots, dashes and underscores"

#: What ids 0 to 3 of every vocabulary stand for: padding, unknown, start and end.
RESERVED_TOKENS = (b"<pad>", b"<unk>", b"<s>", b"</s>")
#: What --tokenize cuts a text into for a fitted vocabulary, and how it names a hub's model.
TOKEN_UNITS, HUB = ("whitespace", "chars"), "hub:"
#: The feature that --tokenize A+B makes.
JOINED = "text"


@dataclass(frozen=True)
class Join:
    """The table that --join names, and the key's column in it."""

    table: ReadOptions
    key: str


@dataclass(frozen=True)
class MapSource:
    """The function of --map. The launcher pickles it, and fills in where it has saved it."""

    name: str  # MODULE:NAME, FILE.py:NAME, or `<function NAME>` beside `function`
    function: Callable[[Any], Any] | None = None
    path: str = ""


@dataclass(frozen=True)
class ExampleOptions:
    """What one example is, beside the roles of its columns."""

    per_file: bool = False
    window: int | None = None
    stride: int | None = None
    horizon: int = 0
    forecast: Columns = ()  # what --target names beside --horizon
    stack: dict[str, Columns] = field(default_factory=dict)
    trim_padding: bool = False
    pad_value: tuple[str, ...] = ()
    multi_label: str | None = None
    label_map: dict[str, str] = field(default_factory=dict)
    sequence_label: str = "constant"
    step_labels: str | None = None  # the column, which then has the label's role

    @property
    def has_label_lists(self) -> bool:
        """Whether an example may have several classes."""
        return bool(self.multi_label or self.step_labels)


@dataclass(frozen=True)
class Filters:
    """Which examples are kept."""

    where: str | None = None
    keep_labels: tuple[str, ...] = ()
    min_length: int | None = None
    max_length: int | None = None
    dedupe: bool = False

    def __post_init__(self) -> None:
        if self.max_length and (self.min_length or 0) > self.max_length:
            raise UsageError(
                f"--min-length {self.min_length} is above --max-length {self.max_length}."
            )


@dataclass(frozen=True)
class Splitting:
    """How examples are divided. `shares` divides those whose split is not named for them."""

    shares: dict[str, Fraction] = field(default_factory=dict)
    whole: tuple[str, ...] = ()  # the splits that --split-input names
    by: ColumnRole | None = None  # --like keeps the roles of columns that no longer divide
    folds: int = 0  # the first so many shares are the parts that take turns as validation
    in_order: bool = False  # one split, neither stratified nor shuffled

    def __post_init__(self) -> None:
        for name in (*self.shares, *self.whole):
            if not SPLIT_NAME.fullmatch(name):
                raise UsageError(f"{name!r} can't name a split. Use {SPLIT_NAME_RULE}.")


@dataclass(frozen=True)
class Balancing:
    """How many of each label the training split keeps."""

    balance: str = "none"
    per_label: int | None = None


@dataclass(frozen=True)
class Sharding:
    """How a split is cut into files."""

    num_shards: int | None = None
    shard_size: int = 128_000_000
    shard_layout: str = "mixed"
    compression: str = "none"


class Fitting(dict[str, Any]):
    """The settings of the flags in `FittingFlags`, by key. It is empty if nothing is fitted."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(settings)
        if (size := self.get("vocabulary_size")) and size <= len(RESERVED_TOKENS):
            raise UsageError(
                f"--vocabulary-size {size} leaves no room for a token: ids 0 to 3 are padding, "
                "unknown, start and end."
            )
        if self.preprocessing_fn and not re.fullmatch(r".+:\w+", self.preprocessing_fn):
            raise UsageError(
                f"--preprocessing-fn {self.preprocessing_fn} should be MODULE:NAME or FILE.py:NAME."
            )

    @property
    def preprocessing_fn(self) -> str | None:
        return self.get("preprocessing_fn")

    @property
    def one_hot(self) -> Columns:
        """The columns that --one-hot names. A stack keeps them apart until they are encoded."""
        return self.get("one_hot", ())


@dataclass(frozen=True)
class TokenizerSource:
    """A pretrained tokenizer. The launcher fetches it, and fills in where it has saved it."""

    name: str  # FILE.json or hub:NAME
    adds_end: bool = False  # --bos-eos
    path: str = ""
    saved: SavedTokenizer | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(rf"{HUB}.+|.+\.(?i:json)", self.name):
            raise UsageError(
                f"--tokenize can't use {self.name!r}. Give whitespace, chars, the path of a "
                f"tokenizer.json, or {HUB}NAME, as in {HUB}google-t5/t5-small."
            )


@dataclass(frozen=True)
class Destination:
    """Where the dataset and the working files go."""

    output: str | None = None
    scratch: str | None = None
    overwrite: bool = False
    plan_only: bool = False
    append: bool = False

    def __post_init__(self) -> None:
        if not self.output and not self.plan_only:
            raise UsageError("say where the dataset goes with --output FOLDER.")


@dataclass(frozen=True)
class Spec:
    """Every option of one build. It goes to every worker, so it holds no credential."""

    reading: ReadOptions
    join: Join | None
    roles: RoleColumns
    examples: ExampleOptions
    filters: Filters
    splitting: Splitting
    balancing: Balancing
    sharding: Sharding
    fitting: Fitting
    tokenizers: dict[str, TokenizerSource]  # by the name that --tokenize gives a column
    destination: Destination
    seed: int
    recorded: dict[str, Any]  # the settings, as the manifest shows them
    map: MapSource | None = None
    basis: Basis | None = None

    @property
    def extended(self) -> Basis | None:
        """The dataset that --append adds to."""
        return self.basis if self.basis and self.basis.is_extended else None

    @property
    def is_like(self) -> bool:
        """Whether --like names its basis."""
        return bool(self.basis and not self.basis.is_extended)

    @property
    def traced_function(self) -> str | None:
        """The --preprocessing-fn to import. A basis has saved its own as a graph."""
        return None if self.basis else self.fitting.preprocessing_fn

    def is_given(self, key: str) -> bool:
        """Whether the user gave this setting to this very build."""
        return key in (self.basis.given if self.basis else self.recorded)

    @property
    def may_have_periods(self) -> bool:
        """Whether --split-by-time may cut through sequences. The input decides if it does."""
        is_by_time = self.splitting.by == SPLIT_BY_TIME or len(self.splitting.shares) < 2
        return bool(self.examples.window and self.roles[SPLIT_BY_TIME] and is_by_time)

    @property
    def may_be_one_series(self) -> bool:
        """Whether a plain table's rows make one sequence, since no flag says which make one."""
        options = self.examples
        is_told = options.per_file or self.roles[SEQUENCE_ID] or options.stack
        has_times = options.window and self.roles[SPLIT_BY_TIME]
        return bool(options.horizon or has_times) and not is_told

    def paths(self) -> list[tuple[str, str]]:
        """Every path or pattern that the user gave, with its flag."""
        inputs = [each for each in self.reading.inputs if not each.frame and each.pattern != ROWS]
        fetched = () if self.basis else self.tokenizers.values()
        named = [
            *(("--split-input" if each.split else "--input", each.pattern) for each in inputs),
            *(("--target-input", each.aligned) for each in inputs),
            ("--join", self.join.table.inputs[0].pattern if self.join else None),
            # A tokenizer's local file needs no sharing: only the launcher reads it.
            *(("--tokenize", each.name) for each in fetched if is_url(each.name)),
            ("--like", self.basis.folder if self.basis and not self.extended else None),
            ("--output", self.destination.output),
            ("--scratch", self.destination.scratch),
        ]
        return [(flag, path) for flag, path in named if path]
