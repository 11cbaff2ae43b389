"""Every flag of the build, and those that can't be combined.

Each is declared once, as a typed keyword, from which the command line and --help are made too.
"""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Protocol, TypedDict, get_type_hints

from beam_jobs.options import values as v
from readers.options import FORMATS

Text = str | os.PathLike[str]
Texts = Text | Sequence[Text | float]
ByName = str | Sequence[Any] | Mapping[Any, Any]  # NAME=VALUE, several of those, or a mapping


class Frame(Protocol):
    """Rows in this process, with Arrow's stream interface."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


@dataclass(frozen=True)
class Flag:
    """How one option is written and checked."""

    takes: str  # shown in --help; empty for a switch
    help: str
    convert: Callable[[Any], Any] = v.text
    choices: tuple[str, ...] = ()
    key: str = ""  # its keyword in Python, and its key in a config file

    @property
    def name(self) -> str:
        return "--" + self.key.replace("_", "-")


def _switch(help: str) -> Flag:
    return Flag("", help, v.switch)


def _choice(choices: Collection[str], help: str) -> Flag:
    return Flag("|".join(choices), help, choices=tuple(choices))


# fmt: off
class ReadingFlags(TypedDict, total=False):
    input: Annotated[Texts | Frame | Sequence[Text | Frame], Flag("PATTERN",
        "file, folder or glob; repeatable. Each {name} in it becomes a column; {label}"
        " is the label and {split} the split", v.sources)]
    split_input: Annotated[ByName, Flag("NAME=PATTERN",
        "files that go whole into that split; repeatable", v.patterns_by_name)]
    format: Annotated[str, _choice(FORMATS, "default: by file name, otherwise csv")]
    delimiter: Annotated[str, Flag("CHAR",
        "one character, tab or space (default: found in the file)")]
    decimal: Annotated[str, Flag("CHAR", "the decimal mark (default: found in the file)")]
    thousands: Annotated[str, Flag("CHAR", "the mark between groups of digits, as in 1,000")]
    escape: Annotated[str, Flag("CHAR", "what stands before a quote within quotes, such as \\")]
    encoding: Annotated[str, Flag("NAME", "the text encoding (default: utf-8)")]
    comment: Annotated[str, Flag("TEXT", "pass over lines that start with this")]
    skip_rows: Annotated[int, Flag("N", "pass over the first N lines of each file", v.whole)]
    na_values: Annotated[Texts, Flag("LIST", "more cells that mean a missing value", v.names)]
    no_quoting: Annotated[bool, _switch("quotes are ordinary characters")]
    header: Annotated[bool, _switch("the first row names the columns")]
    no_header: Annotated[bool, _switch("the first row is data; columns are c0, c1, ...")]
    column_names: Annotated[Texts, Flag("NAMES", "name the columns; implies --no-header", v.names)]
    map: Annotated[str | Callable[[Any], Any], Flag("MODULE:NAME",
        "your function from a pyarrow.Table of rows to a table of as many; other flags may name "
        "the columns that it adds. Also FILE.py:NAME", v.function)]
    select: Annotated[Texts, Flag("COLS", "store only these columns", v.names)]
    drop: Annotated[Texts, Flag("COLS", "don't store these columns", v.names)]
    type: Annotated[ByName, Flag("COL=TYPE",
        "int64, float32, float64, string, list:TYPE or raw:TYPE; repeatable", v.text_by_name)]
    shape: Annotated[ByName, Flag("COL=-1,6",
        "the shape of a list or raw column; repeatable", v.shapes)]
    join: Annotated[Text, Flag("FILE",
        "a small table that holds the label, or other columns that a flag names")]
    join_on: Annotated[str, Flag("LEFT=RIGHT", "the key's column in the input and in that table")]


class ExampleFlags(TypedDict, total=False):
    per_file: Annotated[bool, _switch("one file")]
    sequence_id: Annotated[Texts, Flag("COLS", "the rows that share these values", v.names)]
    order_by: Annotated[str, Flag("COL", "order a sequence's rows by this number or time")]
    context: Annotated[Texts, Flag("COLS", "store these once for each sequence", v.names)]
    window: Annotated[int, Flag("N", "cut sequences into windows of N steps", v.count)]
    stride: Annotated[int, Flag("M", "start a window every M steps (default: N)", v.count)]
    horizon: Annotated[int, Flag("H",
        "forecast: the window is source, and the H steps after it are target", v.count)]
    stack: Annotated[ByName, Flag("NAME=COLS",
        "store these columns as one vector; repeatable", v.names_by_name)]
    trim_padding: Annotated[bool, _switch("drop the missing values that end a vector or sequence")]
    pad_value: Annotated[Texts, Flag("LIST", "values that are padding too, at the end", v.names)]
    source: Annotated[str, Flag("COL", "store this column as source")]
    target: Annotated[Texts, Flag("COL",
        "store this column as target; alone, a regression target. With --horizon, the channels to "
        "forecast (default: all)", v.name_or_names)]
    pair_array: Annotated[bool, _switch("the input array is (n, 2, length): source, then target")]
    target_input: Annotated[Texts, Flag("PATTERN",
        "lines of targets, aligned with those of --input; one for each --input", v.texts)]
    label: Annotated[str, Flag("COL", "the column that holds the class")]
    id: Annotated[Texts, Flag("COLS",
        "stored to join predictions back, and not a model's input", v.names)]
    step_labels: Annotated[str, Flag("COL",
        "the column that holds a class for each step or token, stored as target")]
    multi_label: Annotated[str, Flag("SEP",
        "the label is a list, or text with SEP between classes")]
    label_map: Annotated[ByName, Flag("OLD NEW", "rename a class; repeatable", v.text_by_name)]
    sequence_label: Annotated[str, _choice(("constant", "last", "majority"),
        "where the label or target varies along a sequence (default: constant, which fails if "
        "it does)")]


class SplittingFlags(TypedDict, total=False):
    where: Annotated[str, Flag("EXPR",
        "keep examples for which this holds, as in \"age > 30 and col('home town') is not "
        "None\"")]
    keep_labels: Annotated[Texts, Flag("LIST", "keep only these classes", v.names)]
    min_length: Annotated[int, Flag("N", "leave out shorter sequences", v.whole)]
    max_length: Annotated[int, Flag("N", "leave out longer sequences", v.count)]
    dedupe: Annotated[bool, _switch("keep one of each set of equal examples")]
    splits: Annotated[ByName, Flag("NAME=SHARE,...",
        "default: train=0.8,validation=0.1,test=0.1", v.shares)]
    group_by: Annotated[Texts, Flag("COLS", "no group is divided between splits", v.names)]
    split_by_time: Annotated[str, Flag("COL",
        "the earliest examples go to the first split; of a series, the earliest steps")]
    split_by_hash: Annotated[Texts, Flag("COLS",
        "an example keeps its split as the data grows", v.names)]
    split_column: Annotated[str, Flag("COL", "the data names the split")]
    folds: Annotated[int, Flag("K",
        "for cross-validation: K datasets, OUT/fold-0 and so on, from one read", v.count)]
    balance: Annotated[str, _choice(("none", "undersample", "oversample"),
        "equalise labels in the training split (default: none)")]
    per_label: Annotated[int, Flag("N",
        "at most N of each label in the training split; exactly N with oversample", v.count)]


class FittingFlags(TypedDict, total=False):
    normalize: Annotated[Texts, Flag("COLS", "z-scores, for each channel", v.names)]
    fill_missing: Annotated[ByName, Flag("COLS=mean|median|VALUE",
        "replace missing values; repeatable", v.text_by_name)]
    one_hot: Annotated[Texts, Flag("COLS",
        "a channel of 0 or 1 for each category; such columns may be in a --stack", v.names)]
    vocabulary: Annotated[Texts, Flag("COLS",
        "store ids; 0 to 3 are padding, unknown, start and end", v.names)]
    vocabulary_size: Annotated[int, Flag("N", "at most N ids in each vocabulary", v.count)]
    shared_vocabulary: Annotated[bool, _switch("one vocabulary for the source and the target")]
    tokenize: Annotated[ByName, Flag("COL=whitespace|chars|FILE.json|hub:NAME",
        "cut text into tokens, with a fitted vocabulary or by a pretrained tokenizer, which also "
        "joins two columns given as A+B; repeatable",
        v.text_by_name)]
    bos_eos: Annotated[bool, _switch(
        "put start and end ids around each sequence of tokens; with a pretrained tokenizer, add "
        "its end token if it adds none")]
    preprocessing_fn: Annotated[str, Flag("MODULE:NAME", "your own tensorflow-transform function")]


class WritingFlags(TypedDict, total=False):
    output: Annotated[Text, Flag("FOLDER", "where the dataset goes")]
    num_shards: Annotated[int, Flag("N", "shards in every split", v.count)]
    shard_size: Annotated[int | str, Flag("SIZE",
        "about this much in a shard, unpacked (default: 128MB)", v.size)]
    shard_layout: Annotated[str, _choice(("mixed", "by-label"),
        "by-label gives each label its own shards (default: mixed)")]
    on_error: Annotated[str, _choice(("fail", "skip"),
        "skip lists bad rows in rejects.jsonl and goes on (default: fail)")]
    compression: Annotated[str, _choice(("none", "gzip"), "default: none")]
    seed: Annotated[int, Flag("N", "decides splits and order (default: 0)", v.whole)]
    overwrite: Annotated[bool, _switch("replace the dataset in the output folder")]
    plan_only: Annotated[bool, _switch("print the schema and counts; write no dataset")]
    quiet: Annotated[bool, _switch("print only warnings and errors")]


class BasisFlags(TypedDict, total=False):
    like: Annotated[Text, Flag("DATASET",
        "read, shape and transform the input as that dataset's was; the label may be absent")]
    append: Annotated[bool, _switch("add new files to the dataset in the output folder")]


class RunningFlags(TypedDict, total=False):
    config: Annotated[Text, Flag("FILE",
        "options from a TOML file; the command line outranks them")]
    scratch: Annotated[Text, Flag("FOLDER", "for working files (default: inside the output)")]
    chunk_size: Annotated[int | str, Flag("SIZE",
        "input that a worker holds at a time (default: 16MiB)", v.size)]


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

SPLIT_METHODS = ("group_by", "split_by_time", "split_by_hash", "split_column")

#: At most one flag of each row may be given.
EXCLUSIVE = (
    ("header", "no_header"),
    ("header", "column_names"),
    ("per_file", "sequence_id", "pair_array", "target_input"),
    ("source", "pair_array", "target_input"),
    ("target", "pair_array", "target_input"),
    *(("step_labels", key) for key in ("label", "target", "multi_label", "sequence_label")),
    ("step_labels", "bos_eos"),  # whose two tokens would have no class
    ("horizon", "step_labels"),
    ("horizon", "pair_array", "target_input"),
    SPLIT_METHODS,
    ("splits", "split_column"),
    ("num_shards", "shard_size"),
    *(("append", key) for key in ("like", "overwrite", "folds")),
    ("folds", "split_by_time", "split_column"),
)

#: A flag, and the flags of which it needs one.
NEEDS = {
    "join": ("join_on",),
    "join_on": ("join",),
    "order_by": ("per_file", "sequence_id", "window"),
    "context": ("per_file", "sequence_id", "window"),
    "sequence_label": ("per_file", "sequence_id", "window"),
    "stride": ("window",),
    "horizon": ("window",),
    "pad_value": ("trim_padding",),
    "splits": ("input",),
    "folds": ("input",),
    "vocabulary_size": ("vocabulary", "tokenize"),
    "shared_vocabulary": ("vocabulary", "tokenize"),
    "bos_eos": ("vocabulary", "tokenize"),
}
