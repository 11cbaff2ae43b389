"""Every flag of the build, each declared once.

A declaration is a typed keyword. The command line, --help, docs/flags.md, the checks between
flags, and what --like and --append inherit are all generated from the declarations.
"""

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import chain
from typing import Annotated, Any, Literal, NamedTuple, Protocol, TypedDict, get_type_hints

from beam_jobs.options import values as v
from readers.options import FORMATS

Text = str | os.PathLike[str]
Texts = Text | Sequence[Text | float]
ByName = str | Sequence[Any] | Mapping[Any, Any]  # NAME=VALUE, several of those, or a mapping


class Frame(Protocol):
    """A data frame in memory: any object with Arrow's stream interface."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class Inherited(NamedTuple):
    """What becomes of a dataset's setting in a build with --like, and in one with --append.

    A `fixed` setting is inherited and can't be changed. A `default` setting is inherited unless the
    flag is given again. A `dropped` setting is not inherited.
    """

    like: Literal["fixed", "default", "dropped"]
    append: Literal["fixed", "default", "dropped"]


FIXED = Inherited("fixed", "fixed")  # what an example is, and how it is transformed
OF_FILES = Inherited("default", "default")  # new files may be written in another way
OF_ROLES = Inherited("default", "fixed")  # under --like, the columns keep their roles
OF_DATASET = Inherited("dropped", "fixed")
OF_BUILD = Inherited("dropped", "default")
OF_RUN = Inherited("dropped", "dropped")


@dataclass(frozen=True)
class Flag:
    """How one option is written, checked and inherited."""

    takes: str  # shown in --help; empty for a switch
    help: str
    convert: Callable[[Any], Any] = v.text
    inherited: Inherited = FIXED
    _: KW_ONLY
    choices: tuple[str, ...] = ()
    default: object = None  # set where giving this value is the same as leaving the flag out
    #: From its value, the columns that its step needs even if --select or --drop omits them.
    reads: Callable[[Any], Iterable[str]] = lambda _: ()
    #: From its value, the columns that its step adds, which other flags may then name.
    makes: Callable[[Any], Iterable[str]] = lambda _: ()
    needs: tuple[str, ...] = ()  # at least one of these flags must be given too
    needs_label: bool = False  # which the input may have without any flag
    excludes: tuple[str, ...] = ()  # of two flags that can't be combined, one names the other
    formats: tuple[str, ...] = ()  # the input formats that use the flag; empty means all
    holds_for_join: bool = False  # the joined table is read with it too
    bars_append: str = ""  # why a dataset that was built with it can't be added to
    key: str = ""  # its keyword in Python, and its key in a config file

    @property
    def name(self) -> str:
        return "--" + self.key.replace("_", "-")


def _switch(help: str, inherited: Inherited = FIXED, **more: Any) -> Flag:
    return Flag("", help, v.switch, inherited, **more)


def _choice(choices: Collection[str], help: str, inherited: Inherited = FIXED, **more: Any) -> Flag:
    return Flag("|".join(choices), help, v.text, inherited, choices=tuple(choices), **more)


def _dialect(takes: str, help: str, convert: Any = v.text, **more: Any) -> Flag:
    return Flag(takes, help, convert, OF_FILES, **more)


_TABLES, _NUMBERS = ("csv", "conll"), ("csv", "jsonl", "ts")
_PAIRS, _SEQUENCES = ("pair_array", "target_input"), ("per_file", "sequence_id", "window")
_TOKENS = ("vocabulary", "tokenize")
SPLIT_METHODS = ("group_by", "split_by_time", "split_by_hash", "split_column")


# fmt: off
class ReadingFlags(TypedDict, total=False):
    input: Annotated[Texts | Frame | Sequence[Text | Frame], Flag("PATTERN",
        "the file, folder or glob pattern to read; repeatable. A {name} in the pattern becomes a "
        "column: {label} is the label, and {split} is the split", v.sources, OF_BUILD)]
    split_input: Annotated[ByName, Flag("NAME=PATTERN",
        "put all examples of these files into the split NAME; repeatable",
        v.patterns_by_name, OF_BUILD)]
    format: Annotated[str, _choice(FORMATS,
        "the format of the input files (default: from the file name, or else csv)", OF_FILES)]
    delimiter: Annotated[str, _dialect("CHAR",
        "the column separator: one character, or the word tab or space (default: detected)",
        formats=_TABLES)]
    decimal: Annotated[str, _dialect("CHAR",
        "the decimal separator, such as the comma in 2,5 (default: detected)",
        formats=_NUMBERS, holds_for_join=True)]
    thousands: Annotated[str, _dialect("CHAR",
        "the thousands separator, such as the comma in 1,000 (default: detected)",
        formats=_NUMBERS, holds_for_join=True)]
    escape: Annotated[str, _dialect("CHAR",
        "the character that escapes a quote inside a quoted cell, such as a backslash",
        formats=("csv",), holds_for_join=True)]
    encoding: Annotated[str, _dialect("NAME",
        "the text encoding, such as cp1252 (default: utf-8)",
        formats=("csv", "conll", "jsonl", "lines", "ts"), holds_for_join=True)]
    comment: Annotated[str, _dialect("TEXT",
        "skip lines that start with this text", formats=_TABLES)]
    skip_rows: Annotated[int, _dialect("N",
        "skip the first N lines of each file", v.whole, formats=_TABLES)]
    na_values: Annotated[Texts, _dialect("LIST",
        "also treat these values as missing, such as -999", v.names, holds_for_join=True)]
    no_quoting: Annotated[bool, _switch(
        "treat quotes as ordinary characters", OF_FILES, formats=("csv",), excludes=("escape",))]
    totals: Annotated[str, _choice(("skip", "keep"),
        "skip rows that look like totals, or keep them as data (default: stop with an error)",
        OF_FILES, formats=("csv",), holds_for_join=True)]
    header: Annotated[bool, _switch(
        "the first row holds the column names (default: detected)",
        OF_FILES, formats=_TABLES, excludes=("no_header", "column_names"))]
    no_header: Annotated[bool, _switch(
        "the first row is data, and the columns are named c0, c1 and so on",
        OF_FILES, formats=_TABLES)]
    column_names: Annotated[Texts, _dialect("NAMES",
        "the names of the columns, for files with no header row",
        v.names, formats=(*_TABLES, "npy"))]
    map: Annotated[str | Callable[[Any], Any], Flag("MODULE:NAME",
        "add or change columns with your own function, given as MODULE:NAME or FILE.py:NAME. It "
        "takes a pyarrow.Table and returns a table with as many rows. Other flags can use the new "
        "columns", v.function, OF_RUN)]
    select: Annotated[Texts, Flag("COLS",
        "store only these columns, plus the label and any --id columns", v.names)]
    drop: Annotated[Texts, Flag("COLS", "don't store these columns", v.names)]
    type: Annotated[ByName, Flag("COL=TYPE",
        "set a column's type to int64, float32, float64, string, list:TYPE or raw:TYPE; "
        "repeatable (default: inferred from all rows)", v.types)]
    shape: Annotated[ByName, Flag("COL=-1,6",
        "set the shape of a list or raw column, where -1 is a length that varies; repeatable",
        v.shapes)]
    join: Annotated[Texts, Flag("FILE",
        "look up the label, and other columns that a flag names, in this second table; repeatable",
        v.texts, OF_FILES, needs=("join_on",))]
    join_on: Annotated[Texts, Flag("LEFT=RIGHT",
        "the key column in the input (LEFT) and in the joined table (RIGHT). Give it once for "
        "each --join", v.texts, needs=("join",))]


class ExampleFlags(TypedDict, total=False):
    per_file: Annotated[bool, _switch(
        "make one example from each file", excludes=("sequence_id", *_PAIRS))]
    sequence_id: Annotated[Texts, Flag("COLS",
        "make one sequence from the rows that have the same values in these columns",
        v.names, excludes=_PAIRS)]
    order_by: Annotated[Texts, Flag("COLS",
        "sort the rows of each sequence by this number or time. A time can span several columns, "
        "as in Date,Time", v.comma_list, needs=_SEQUENCES)]
    context: Annotated[Texts, Flag("COLS",
        "store these columns once for each sequence, and not at every step",
        v.names, needs=_SEQUENCES)]
    window: Annotated[int, Flag("N",
        "cut each sequence into windows of N steps. Each window is one example", v.count)]
    stride: Annotated[int, Flag("M",
        "start a new window every M steps (default: the window's length)",
        v.count, needs=("window",))]
    horizon: Annotated[int, Flag("H",
        "make forecasting examples: store each window as source, and the H steps after it as "
        "target", v.count, needs=("window",), excludes=("step_labels", *_PAIRS))]
    future: Annotated[Texts, Flag("COLS",
        "columns that are known in advance, such as holidays. Their values over the horizon are "
        "stored as the feature future", v.names, reads=tuple, needs=("horizon",))]
    max_gap: Annotated[str | float, Flag("TIME|none",
        "skip windows that span a longer gap in time than this, such as 2h (default: one window "
        "with its horizon if the steps are evenly spaced, or else no limit)",
        v.gap, OF_FILES, needs=("window",))]
    stack: Annotated[ByName, Flag("NAME=COLS",
        "store these columns together as one vector called NAME; repeatable",
        v.names_by_name, reads=lambda stacks: chain(*stacks.values()), makes=tuple)]
    trim_padding: Annotated[bool, _switch(
        "remove missing values from the end of each vector or sequence")]
    pad_value: Annotated[Texts, Flag("LIST",
        "other values that --trim-padding removes from the end, such as 0",
        v.names, needs=("trim_padding",))]
    source: Annotated[str, Flag("COL",
        "store this column as source, the model's input in a source and target pair",
        excludes=_PAIRS)]
    target: Annotated[Texts, Flag("COL",
        "the column to predict, stored as target: a number for regression, or a sequence. With "
        "--horizon, give the columns to forecast; the default is all that are not in --future",
        v.name_or_names, excludes=_PAIRS)]
    pair_array: Annotated[bool, _switch(
        "read source and target pairs from a NumPy array of shape (n, 2, length)",
        excludes=("target_input",))]
    target_input: Annotated[Texts, Flag("PATTERN",
        "read the targets from these text files, line for line with --input. Give it once for "
        "each --input", v.texts, OF_BUILD)]
    label: Annotated[str, Flag("COL", "the column that holds each example's class")]
    id: Annotated[Texts, Flag("COLS",
        "store these columns to match predictions to rows. They are not model inputs",
        v.names, OF_ROLES)]
    weight: Annotated[str, Flag("COL",
        "the column that holds each example's sample weight, which the loaders pass to the loss")]
    step_labels: Annotated[str, Flag("COL",  # the two tokens of --bos-eos would have no class
        "the column that holds a class for each step or token, as in tagging. It is stored as "
        "target", excludes=("label", "target", "multi_label", "bos_eos"))]
    multi_label: Annotated[str, Flag("SEP",
        "allow several classes for each example. The label is a list, or text with the separator "
        "SEP between classes", needs_label=True)]
    label_map: Annotated[ByName, Flag("OLD NEW",
        "rename the class OLD to NEW, or merge it into NEW; repeatable",
        v.text_by_name, OF_FILES, needs_label=True)]
    sequence_label: Annotated[str, _choice(("constant", "last", "majority"),
        "which value to use if the label, target or weight changes within a sequence or window. "
        "With constant, a change is an error (default: constant)", needs=_SEQUENCES)]


class SplittingFlags(TypedDict, total=False):
    where: Annotated[str, Flag("EXPR",
        "keep only the rows that meet this condition, such as \"age > 30 and col('home town') is "
        "not None\". In a sequence made of rows, it filters the steps", v.text, OF_DATASET)]
    keep_labels: Annotated[Texts, Flag("LIST",
        "keep only the examples of these classes", v.names, OF_DATASET, needs_label=True)]
    min_length: Annotated[int, Flag("N",
        "skip sequences with fewer than N steps or tokens", v.whole, OF_DATASET)]
    max_length: Annotated[int, Flag("N",
        "skip sequences with more than N steps or tokens", v.count, OF_DATASET)]
    dedupe: Annotated[bool, _switch(
        "remove duplicate examples, and keep one copy of each. --id columns are not compared",
        OF_DATASET, bars_append="a new example may repeat one that it holds")]
    splits: Annotated[ByName, Flag("NAME=SHARE,...",
        "the name and share of each split (default: train=0.8,validation=0.1,test=0.1)",
        v.shares, OF_DATASET, needs=("input",), excludes=("split_column",))]
    group_by: Annotated[Texts, Flag("COLS",
        "keep all examples with the same values in these columns, such as a user id, in the same "
        "split", v.names, OF_ROLES, excludes=SPLIT_METHODS[1:])]
    separate_groups: Annotated[bool, _switch(
        "treat equal --group-by values in different inputs as different groups. Use it if each "
        "--split-input numbers its own groups", OF_BUILD, needs=("group_by",))]
    split_by_time: Annotated[Texts, Flag("COLS",
        "split by the time in these columns, with the earliest data in the first split",
        v.comma_list, OF_ROLES, excludes=SPLIT_METHODS[2:])]
    split_by_hash: Annotated[Texts, Flag("COLS",
        "split by a hash of these columns, so that an example stays in its split when the data "
        "grows", v.names, OF_ROLES, excludes=SPLIT_METHODS[3:])]
    split_column: Annotated[str, Flag("COL",
        "the column that names each example's split", v.text, OF_ROLES)]
    folds: Annotated[int, Flag("K",
        "write K datasets for cross-validation, as fold-0, fold-1 and so on in the output folder",
        v.count, OF_DATASET, needs=("input",), excludes=("split_by_time", "split_column"),
        bars_append="it is one of several folds, which must hold the same examples")]
    balance: Annotated[str, _choice(("none", "undersample", "oversample"),
        "give every class the same number of training examples, by dropping examples "
        "(undersample) or repeating them (oversample) (default: none)",
        OF_DATASET, default="none", needs_label=True)]
    per_label: Annotated[int, Flag("N",
        "keep at most N training examples of each class, or exactly N with --balance oversample",
        v.count, OF_DATASET, needs_label=True,
        bars_append="its training split would grow past that many of each label")]


class FittingFlags(TypedDict, total=False):
    normalize: Annotated[Texts, Flag("COLS",
        "scale each of these columns or channels to mean 0 and standard deviation 1", v.names)]
    log: Annotated[Texts, Flag("COLS",
        "compress skewed values with sign(x) * log(1 + abs(x)), before --normalize", v.names)]
    fill_missing: Annotated[ByName, Flag("COLS=mean|median|VALUE",
        "replace missing values with the mean, the median or a constant; repeatable",
        v.text_by_name)]
    one_hot: Annotated[Texts, Flag("COLS",
        "one-hot encode these columns, with a 0 or 1 for each category. They can be part of a "
        "--stack", v.names)]
    max_categories: Annotated[int, Flag("N",
        "keep the N - 1 most common categories of each --one-hot column, and merge the rest into "
        "one", v.count, needs=("one_hot",))]
    vocabulary: Annotated[Texts, Flag("COLS",
        "replace each value of these columns with an integer id. Ids 0 to 3 are reserved for "
        "padding, unknown, start and end", v.names)]
    vocabulary_size: Annotated[int, Flag("N",
        "limit each vocabulary to N ids, including the four reserved ids", v.count, needs=_TOKENS)]
    shared_vocabulary: Annotated[bool, _switch(
        "use the same vocabulary for the source and the target", needs=_TOKENS)]
    tokenize: Annotated[ByName, Flag("COL=whitespace|chars|FILE.json|hub:NAME",
        "store a text column as token ids; repeatable. whitespace and chars fit a vocabulary. "
        "FILE.json and hub:NAME load a pretrained tokenizer, which can also join two columns "
        "written as A+B", v.text_by_name)]
    bos_eos: Annotated[bool, _switch(
        "add start and end ids to each token sequence. With a pretrained tokenizer, add only the "
        "end token, and only if the tokenizer doesn't add it", needs=_TOKENS)]
    preprocessing_fn: Annotated[str, Flag("MODULE:NAME",
        "apply your own tensorflow-transform function, given as MODULE:NAME or FILE.py:NAME")]


class WritingFlags(TypedDict, total=False):
    output: Annotated[Text, Flag("FOLDER", "the folder to write the dataset to", v.text, OF_RUN)]
    num_shards: Annotated[int, Flag("N",
        "write N shards for each split (default: as many as --shard-size needs)",
        v.count, OF_BUILD, excludes=("shard_size",))]
    shard_size: Annotated[int | str, Flag("SIZE",
        "the approximate size of each shard before compression (default: 128MB)", v.size, OF_BUILD)]
    shard_layout: Annotated[str, _choice(("mixed", "by-label"),
        "mix the classes in every shard, or give each class its own shards (default: mixed)",
        OF_DATASET, default="mixed", needs_label=True)]
    on_error: Annotated[str, _choice(("fail", "skip"),
        "stop at the first bad row, or skip bad rows and list them in rejects.jsonl (default: "
        "fail)", OF_BUILD)]
    compression: Annotated[str, _choice(("none", "gzip"),
        "how to compress the shards (default: none)", OF_DATASET, default="none")]
    seed: Annotated[int, Flag("N",
        "the random seed for splitting, balancing and shuffling (default: 0)",
        v.whole, OF_DATASET, default=0)]
    overwrite: Annotated[bool, _switch(
        "replace the dataset that is already in the output folder", OF_RUN)]
    plan_only: Annotated[bool, _switch(
        "do a dry run: read the input and print the summary, but write no dataset", OF_RUN)]
    quiet: Annotated[bool, _switch("print only warnings and errors", OF_RUN)]


class BasisFlags(TypedDict, total=False):
    like: Annotated[Text, Flag("DATASET",
        "prepare new data for scoring, with the types, classes and transforms of this existing "
        "dataset. The input needs no label", v.text, OF_RUN)]
    append: Annotated[bool, _switch(
        "add new files to the dataset in the output folder",
        OF_RUN, excludes=("like", "overwrite", "folds"))]
    allow_repeats: Annotated[bool, _switch(
        "let --append add rows that are equal to rows already in the dataset",
        OF_RUN, needs=("append",))]


class RunningFlags(TypedDict, total=False):
    config: Annotated[Text, Flag("FILE",
        "read flags from this TOML file. Flags on the command line override it", v.text, OF_RUN)]
    scratch: Annotated[Text, Flag("FOLDER",
        "the folder for temporary files (default: inside the output folder)", v.text, OF_RUN)]
    chunk_size: Annotated[int | str, Flag("SIZE",
        "how much input each worker holds in memory at a time (default: 16MiB)", v.size, OF_RUN)]


class Keywords(ReadingFlags, ExampleFlags, SplittingFlags, FittingFlags, WritingFlags,
               BasisFlags, RunningFlags):
    """The keywords of `build_dataset` and `WriteDataset`, apart from Beam's own options."""
# fmt: on


def _declared(group: type) -> tuple[Flag, ...]:
    hints = get_type_hints(group, include_extras=True)
    return tuple(replace(hint.__metadata__[0], key=key) for key, hint in hints.items())


#: The sections of --help and of docs/flags.md.
GROUPS = {
    "reading the input": _declared(ReadingFlags),
    "making examples (by default, each row is one example)": _declared(ExampleFlags),
    "filtering, splitting and balancing": _declared(SplittingFlags),
    "transforms (fitted on the training split)": _declared(FittingFlags),
    "writing the dataset": _declared(WritingFlags),
    "new data for an existing dataset": _declared(BasisFlags),
    "running the build": _declared(RunningFlags),
}
FLAGS = {flag.key: flag for group in GROUPS.values() for flag in group}


def needing_label(settings: Mapping[str, Any]) -> tuple[str, ...]:
    """Returns the names of the flags among these settings that need a label."""
    given = (flag for key, flag in FLAGS.items() if settings.get(key, flag.default) != flag.default)
    return tuple(flag.name for flag in given if flag.needs_label)
