"""Every flag of the build, each declared once.

A declaration is a typed keyword. The command line, --help, the checks between flags, and what
--like and --append inherit are all made from it.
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
    """Rows in this process, with Arrow's stream interface."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class Inherited(NamedTuple):
    """What becomes of a dataset's setting in a build with --like, and in one with --append.

    A `fixed` setting holds and can't be changed. A `default` holds unless the flag is given again.
    A `dropped` one doesn't hold.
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
    needs: tuple[str, ...] = ()  # one of these flags
    needs_label: bool = False  # which the input may have without any flag
    excludes: tuple[str, ...] = ()  # of two flags that can't be combined, one names the other
    formats: tuple[str, ...] = ()  # that use it, if not all do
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
        "file, folder or glob; repeatable. Each {name} in it becomes a column; {label}"
        " is the label and {split} the split", v.sources, OF_BUILD)]
    split_input: Annotated[ByName, Flag("NAME=PATTERN",
        "files that go whole into that split; repeatable", v.patterns_by_name, OF_BUILD)]
    format: Annotated[str, _choice(FORMATS, "default: by file name, otherwise csv", OF_FILES)]
    delimiter: Annotated[str, _dialect("CHAR",
        "one character, tab or space (default: found in the file)", formats=_TABLES)]
    decimal: Annotated[str, _dialect("CHAR", "the decimal mark (default: found in the file)",
        formats=_NUMBERS, holds_for_join=True)]
    thousands: Annotated[str, _dialect("CHAR", "the mark between groups of digits, as in 1,000",
        formats=_NUMBERS, holds_for_join=True)]
    escape: Annotated[str, _dialect("CHAR", "what stands before a quote within quotes, such as \\",
        formats=("csv",), holds_for_join=True)]
    encoding: Annotated[str, _dialect("NAME", "the text encoding (default: utf-8)",
        formats=("csv", "conll", "jsonl", "lines", "ts"), holds_for_join=True)]
    comment: Annotated[str, _dialect("TEXT", "skip lines that start with this", formats=_TABLES)]
    skip_rows: Annotated[int, _dialect("N",
        "skip the first N lines of each file", v.whole, formats=_TABLES)]
    na_values: Annotated[Texts, _dialect("LIST",
        "more cells that mean a missing value", v.names, holds_for_join=True)]
    no_quoting: Annotated[bool, _switch(
        "quotes are ordinary characters", OF_FILES, formats=("csv",), excludes=("escape",))]
    totals: Annotated[str, _choice(("skip", "keep"), "what to do with rows that look like totals",
        OF_FILES, formats=("csv",), holds_for_join=True)]
    header: Annotated[bool, _switch("the first row names the columns", OF_FILES,
        formats=_TABLES, excludes=("no_header", "column_names"))]
    no_header: Annotated[bool, _switch(
        "the first row is data; columns are c0, c1, ...", OF_FILES, formats=_TABLES)]
    column_names: Annotated[Texts, _dialect("NAMES",
        "name the columns; implies --no-header", v.names, formats=(*_TABLES, "npy"))]
    map: Annotated[str | Callable[[Any], Any], Flag("MODULE:NAME",
        "your function from a pyarrow.Table of rows to a table of as many; other flags may name "
        "the columns that it adds. Also FILE.py:NAME", v.function, OF_RUN)]
    select: Annotated[Texts, Flag("COLS", "store only these columns", v.names)]
    drop: Annotated[Texts, Flag("COLS", "don't store these columns", v.names)]
    type: Annotated[ByName, Flag("COL=TYPE",
        "int64, float32, float64, string, list:TYPE or raw:TYPE; repeatable", v.types)]
    shape: Annotated[ByName, Flag("COL=-1,6",
        "the shape of a list or raw column; repeatable", v.shapes)]
    join: Annotated[Texts, Flag("FILE",
        "a small table that holds the label, or other columns that a flag names; repeatable",
        v.texts, OF_FILES, needs=("join_on",))]
    join_on: Annotated[Texts, Flag("LEFT=RIGHT",
        "the key's column in the input and in that table; one for each --join", v.texts,
        needs=("join",))]


class ExampleFlags(TypedDict, total=False):
    per_file: Annotated[bool, _switch("one file", excludes=("sequence_id", *_PAIRS))]
    sequence_id: Annotated[Texts, Flag("COLS",
        "the rows that share these values", v.names, excludes=_PAIRS)]
    order_by: Annotated[Texts, Flag("COLS",
        "order a sequence's rows by this number or time, which may be in several columns",
        v.comma_list, needs=_SEQUENCES)]
    context: Annotated[Texts, Flag("COLS",
        "store these once for each sequence", v.names, needs=_SEQUENCES)]
    window: Annotated[int, Flag("N", "cut sequences into windows of N steps", v.count)]
    stride: Annotated[int, Flag("M",
        "start a window every M steps (default: N)", v.count, needs=("window",))]
    horizon: Annotated[int, Flag("H",
        "forecast: the window is source, and the H steps after it are target", v.count,
        needs=("window",), excludes=("step_labels", *_PAIRS))]
    future: Annotated[Texts, Flag("COLS",
        "channels that are known in advance; their next H steps are stored as future", v.names,
        reads=tuple, needs=("horizon",))]
    max_gap: Annotated[str | float, Flag("TIME|none",
        "no window spans a longer jump in time, such as 2h (default: a window's length, if steps "
        "are equally spaced)", v.gap, OF_FILES, needs=("window",))]
    stack: Annotated[ByName, Flag("NAME=COLS",
        "store these columns as one vector; repeatable", v.names_by_name,
        reads=lambda stacks: chain(*stacks.values()), makes=tuple)]
    trim_padding: Annotated[bool, _switch("drop the missing values that end a vector or sequence")]
    pad_value: Annotated[Texts, Flag("LIST",
        "values that are padding too, at the end", v.names, needs=("trim_padding",))]
    source: Annotated[str, Flag("COL", "store this column as source", excludes=_PAIRS)]
    target: Annotated[Texts, Flag("COL",
        "store this column as target; alone, a regression target. With --horizon, the channels to "
        "forecast (default: all)", v.name_or_names, excludes=_PAIRS)]
    pair_array: Annotated[bool, _switch(
        "the input array is (n, 2, length): source, then target", excludes=("target_input",))]
    target_input: Annotated[Texts, Flag("PATTERN",
        "lines of targets, aligned with those of --input; one for each --input", v.texts, OF_BUILD)]
    label: Annotated[str, Flag("COL", "the column that holds the class")]
    id: Annotated[Texts, Flag("COLS",
        "stored to join predictions back, and not a model's input", v.names, OF_ROLES)]
    weight: Annotated[str, Flag("COL", "each example's weight, which the loaders give to the loss")]
    step_labels: Annotated[str, Flag("COL",  # the two tokens of --bos-eos would have no class
        "the column that holds a class for each step or token, stored as target",
        excludes=("label", "target", "multi_label", "bos_eos"))]
    multi_label: Annotated[str, Flag("SEP",
        "the label is a list, or text with SEP between classes", needs_label=True)]
    label_map: Annotated[ByName, Flag("OLD NEW",
        "rename a class; repeatable", v.text_by_name, OF_FILES, needs_label=True)]
    sequence_label: Annotated[str, _choice(("constant", "last", "majority"),
        "where the label, target or weight varies along a sequence (default: constant, which "
        "fails if it does)", needs=_SEQUENCES)]


class SplittingFlags(TypedDict, total=False):
    where: Annotated[str, Flag("EXPR",
        "keep the examples, or steps, for which this holds, as in \"age > 30 and "
        "col('home town') is not None\"", v.text, OF_DATASET)]
    keep_labels: Annotated[Texts, Flag("LIST",
        "keep only these classes", v.names, OF_DATASET, needs_label=True)]
    min_length: Annotated[int, Flag("N", "leave out shorter sequences", v.whole, OF_DATASET)]
    max_length: Annotated[int, Flag("N", "leave out longer sequences", v.count, OF_DATASET)]
    dedupe: Annotated[bool, _switch("keep one of each set of equal examples", OF_DATASET,
        bars_append="a new example may repeat one that it holds")]
    splits: Annotated[ByName, Flag("NAME=SHARE,...",
        "default: train=0.8,validation=0.1,test=0.1", v.shares, OF_DATASET,
        needs=("input",), excludes=("split_column",))]
    group_by: Annotated[Texts, Flag("COLS",
        "no group is divided between splits", v.names, OF_ROLES, excludes=SPLIT_METHODS[1:])]
    separate_groups: Annotated[bool, _switch(
        "each --split-input numbers its groups by itself, so equal values are different groups",
        OF_BUILD, needs=("group_by",))]
    split_by_time: Annotated[Texts, Flag("COLS",
        "the earliest examples go to the first split; of a series, the earliest steps",
        v.comma_list, OF_ROLES, excludes=SPLIT_METHODS[2:])]
    split_by_hash: Annotated[Texts, Flag("COLS",
        "an example keeps its split as the data grows", v.names, OF_ROLES,
        excludes=SPLIT_METHODS[3:])]
    split_column: Annotated[str, Flag("COL", "the data names the split", v.text, OF_ROLES)]
    folds: Annotated[int, Flag("K",
        "for cross-validation: K datasets, OUT/fold-0 and so on, from one read", v.count,
        OF_DATASET, needs=("input",), excludes=("split_by_time", "split_column"),
        bars_append="it is one of several folds, which must hold the same examples")]
    balance: Annotated[str, _choice(("none", "undersample", "oversample"),
        "equalise labels in the training split (default: none)", OF_DATASET,
        default="none", needs_label=True)]
    per_label: Annotated[int, Flag("N",
        "at most N of each label in the training split; exactly N with oversample", v.count,
        OF_DATASET, needs_label=True,
        bars_append="its training split would grow past that many of each label")]


class FittingFlags(TypedDict, total=False):
    normalize: Annotated[Texts, Flag("COLS", "z-scores, for each channel", v.names)]
    log: Annotated[Texts, Flag("COLS", "sign(x) * log(1 + abs(x)), before scaling", v.names)]
    fill_missing: Annotated[ByName, Flag("COLS=mean|median|VALUE",
        "replace missing values; repeatable", v.text_by_name)]
    one_hot: Annotated[Texts, Flag("COLS",
        "a channel of 0 or 1 for each category; such columns may be in a --stack", v.names)]
    max_categories: Annotated[int, Flag("N",
        "each one-hot column keeps its N - 1 commonest values, and one channel for all others",
        v.count, needs=("one_hot",))]
    vocabulary: Annotated[Texts, Flag("COLS",
        "store ids; 0 to 3 are padding, unknown, start and end", v.names)]
    vocabulary_size: Annotated[int, Flag("N",
        "at most N ids in each vocabulary", v.count, needs=_TOKENS)]
    shared_vocabulary: Annotated[bool, _switch(
        "one vocabulary for the source and the target", needs=_TOKENS)]
    tokenize: Annotated[ByName, Flag("COL=whitespace|chars|FILE.json|hub:NAME",
        "cut text into tokens, with a fitted vocabulary or by a pretrained tokenizer, which also "
        "joins two columns given as A+B; repeatable",
        v.text_by_name)]
    bos_eos: Annotated[bool, _switch(
        "put start and end ids around each sequence of tokens; with a pretrained tokenizer, add "
        "its end token if it adds none", needs=_TOKENS)]
    preprocessing_fn: Annotated[str, Flag("MODULE:NAME", "your own tensorflow-transform function")]


class WritingFlags(TypedDict, total=False):
    output: Annotated[Text, Flag("FOLDER", "where the dataset goes", v.text, OF_RUN)]
    num_shards: Annotated[int, Flag("N",
        "shards in every split", v.count, OF_BUILD, excludes=("shard_size",))]
    shard_size: Annotated[int | str, Flag("SIZE",
        "about this much in a shard, unpacked (default: 128MB)", v.size, OF_BUILD)]
    shard_layout: Annotated[str, _choice(("mixed", "by-label"),
        "by-label gives each label its own shards (default: mixed)", OF_DATASET,
        default="mixed", needs_label=True)]
    on_error: Annotated[str, _choice(("fail", "skip"),
        "skip lists bad rows in rejects.jsonl and goes on (default: fail)", OF_BUILD)]
    compression: Annotated[str, _choice(("none", "gzip"),
        "default: none", OF_DATASET, default="none")]
    seed: Annotated[int, Flag("N",
        "decides splits and order (default: 0)", v.whole, OF_DATASET, default=0)]
    overwrite: Annotated[bool, _switch("replace the dataset in the output folder", OF_RUN)]
    plan_only: Annotated[bool, _switch("print the schema and counts; write no dataset", OF_RUN)]
    quiet: Annotated[bool, _switch("print only warnings and errors", OF_RUN)]


class BasisFlags(TypedDict, total=False):
    like: Annotated[Text, Flag("DATASET",
        "read, shape and transform the input as that dataset's was; the label may be absent",
        v.text, OF_RUN)]
    append: Annotated[bool, _switch("add new files to the dataset in the output folder", OF_RUN,
        excludes=("like", "overwrite", "folds"))]
    allow_repeats: Annotated[bool, _switch(
        "with --append, take rows for new even where they equal rows of the dataset", OF_RUN,
        needs=("append",))]


class RunningFlags(TypedDict, total=False):
    config: Annotated[Text, Flag("FILE",
        "options from a TOML file; the command line outranks them", v.text, OF_RUN)]
    scratch: Annotated[Text, Flag("FOLDER",
        "for working files (default: inside the output)", v.text, OF_RUN)]
    chunk_size: Annotated[int | str, Flag("SIZE",
        "input that a worker holds at a time (default: 16MiB)", v.size, OF_RUN)]


class Keywords(ReadingFlags, ExampleFlags, SplittingFlags, FittingFlags, WritingFlags,
               BasisFlags, RunningFlags):
    """What `build_dataset` takes, beside Beam's own options."""
# fmt: on


def _declared(group: type) -> tuple[Flag, ...]:
    hints = get_type_hints(group, include_extras=True)
    return tuple(replace(hint.__metadata__[0], key=key) for key, hint in hints.items())


#: The sections of --help.
GROUPS = {
    "reading": _declared(ReadingFlags),
    "what one example is (default: a row)": _declared(ExampleFlags),
    "choosing and splitting": _declared(SplittingFlags),
    "fitted on the training split": _declared(FittingFlags),
    "writing": _declared(WritingFlags),
    "after the first build": _declared(BasisFlags),
    "running": _declared(RunningFlags),
}
FLAGS = {flag.key: flag for group in GROUPS.values() for flag in group}


def needing_label(settings: Mapping[str, Any]) -> tuple[str, ...]:
    """Returns the names of the flags among these settings that need a label."""
    given = (flag for key, flag in FLAGS.items() if settings.get(key, flag.default) != flag.default)
    return tuple(flag.name for flag in given if flag.needs_label)
