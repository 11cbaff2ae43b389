"""The build's options: a small frozen class for each concern, which refuses bad values."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from beam_jobs.options.roles import SPLIT_BY_TIME, ColumnRole, RoleColumns
from readers.errors import UsageError
from readers.options import ROWS, ReadOptions
from readers.schema.settled import SettledColumns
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
class JoinSource:
    """A table that --join names, and the key's column in the input (`on`) and in the table."""

    table: ReadOptions
    on: str
    key: str


@dataclass(frozen=True)
class MapSource:
    """The function of --map. The launcher pickles it, and fills in where it has saved it."""

    name: str  # MODULE:NAME, FILE.py:NAME, or `<function NAME>` beside `function`
    function: Callable[[Any], Any] | None = None
    path: str = ""


@dataclass(frozen=True)
class SettledTypes:
    """How an earlier build read each of its tables. All fields are empty in a first build."""

    input: SettledColumns | None = None
    joined: tuple[SettledColumns, ...] = ()
    before_map: SettledColumns | None = None  # set where `input` has what --map returned


@dataclass(frozen=True)
class Splitting:
    """How examples are split. `shares` divides the examples that come without a split."""

    shares: dict[str, Fraction] = field(default_factory=dict)
    whole: tuple[str, ...] = ()  # the splits that --split-input names
    by: ColumnRole | None = None  # --like keeps the roles of columns that no longer divide
    folds: int = 0  # the first so many shares are the parts that take turns as validation
    in_order: bool = False  # one split, neither stratified nor shuffled

    def __post_init__(self) -> None:
        for name in (*self.shares, *self.whole):
            if not SPLIT_NAME.fullmatch(name):
                raise UsageError(f"{name!r} is not a valid split name. Use {SPLIT_NAME_RULE}.")


@dataclass(frozen=True)
class Balancing:
    """How many examples of each label the training split keeps."""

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
        if self.get("max_categories") == 1:
            raise UsageError(
                "--max-categories 1 leaves only the channel for all other values. Give 2 or more."
            )
        if self.preprocessing_fn and not re.fullmatch(r".+:\w+", self.preprocessing_fn):
            raise UsageError(
                f"--preprocessing-fn {self.preprocessing_fn} should be MODULE:NAME or FILE.py:NAME."
            )

    @property
    def preprocessing_fn(self) -> str | None:
        return self.get("preprocessing_fn")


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

    def __post_init__(self) -> None:
        if not self.output and not self.plan_only:
            raise UsageError("say where the dataset goes with --output FOLDER.")


@dataclass(frozen=True)
class Spec:
    """Every option of one build. It goes to every worker, so it holds no credential."""

    reading: ReadOptions
    joins: tuple[JoinSource, ...]
    roles: RoleColumns
    splitting: Splitting
    balancing: Balancing
    sharding: Sharding
    fitting: Fitting
    tokenizers: dict[str, TokenizerSource]  # by the name that --tokenize gives a column
    destination: Destination
    seed: int
    map: MapSource | None
    settings: dict[str, Any]  # by flag, for the steps; without the input and the function
    recorded: dict[str, Any]  # the settings, as the manifest shows them
    given: frozenset[str]  # the settings that were not inherited
    is_settled: bool  # an earlier build has decided the types and fitted the transform

    @property
    def traced_function(self) -> str | None:
        """The --preprocessing-fn to import, or None if an earlier build saved it as a graph."""
        return None if self.is_settled else self.fitting.preprocessing_fn

    @property
    def padding(self) -> tuple[str, ...]:
        """The values that --trim-padding drops, in addition to missing values."""
        return (*self.reading.dialect.na_values, *self.settings.get("pad_value", ()))

    @property
    def may_have_periods(self) -> bool:
        """Whether --split-by-time may cut through sequences. The input decides if it does."""
        is_by_time = self.splitting.by == SPLIT_BY_TIME or len(self.splitting.shares) < 2
        return bool("window" in self.settings and self.roles[SPLIT_BY_TIME] and is_by_time)

    def paths(self) -> list[tuple[str, str]]:
        """Returns every path or pattern that the user gave, with its flag."""
        inputs = [each for each in self.reading.inputs if not each.frame and each.pattern != ROWS]
        fetched = () if self.is_settled else self.tokenizers.values()
        named = [
            *(("--split-input" if each.split else "--input", each.pattern) for each in inputs),
            *(("--target-input", each.aligned) for each in inputs),
            *(("--join", each.table.inputs[0].pattern) for each in self.joins),
            # A tokenizer's local file needs no sharing: only the launcher reads it.
            *(("--tokenize", each.name) for each in fetched if is_url(each.name)),
            ("--like", self.settings.get("like")),
            ("--output", self.destination.output),
            ("--scratch", self.destination.scratch),
        ]
        return [(flag, path) for flag, path in named if path]
