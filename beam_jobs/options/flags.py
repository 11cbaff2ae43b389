"""Every flag of the build, declared once, and those that can't be combined."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from beam_jobs.options import values as v
from readers.options import FORMATS


@dataclass(frozen=True)
class Flag:
    """An option. Its keyword in Python and its key in a config file are `key`."""

    name: str
    takes: str  # shown in --help; empty for a switch
    help: str
    convert: Callable[[Any], Any] = v.text
    choices: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        return self.name.removeprefix("--").replace("-", "_")


def _switch(name: str, help: str) -> Flag:
    return Flag(name, "", help, v.switch)


def _choice(name: str, choices: tuple[str, ...], help: str) -> Flag:
    return Flag(name, "|".join(choices), help, choices=choices)


# fmt: off
GROUPS: dict[str, tuple[Flag, ...]] = {
    "reading": (
        Flag("--input", "PATTERN", "file, folder or glob; repeatable. Each {name} in it becomes a "
             "column; {label} is the label and {split} the split", v.texts),
        Flag("--split-input", "NAME=PATTERN", "files that go whole into that split; repeatable",
             v.patterns_by_name),
        _choice("--format", FORMATS, "default: by file name, otherwise csv"),
        Flag("--delimiter", "CHAR", "one character, tab or space (default: found in the file)"),
        Flag("--decimal", "CHAR", "the decimal mark (default: .)"),
        Flag("--encoding", "NAME", "the text encoding (default: utf-8)"),
        Flag("--comment", "TEXT", "pass over lines that start with this"),
        Flag("--skip-rows", "N", "pass over the first N lines of each file", v.whole),
        Flag("--na-values", "LIST", "more cells that mean a missing value", v.names),
        _switch("--no-quoting", "quotes are ordinary characters"),
        _switch("--header", "the first row names the columns"),
        _switch("--no-header", "the first row is data; columns are c0, c1, ..."),
        Flag("--column-names", "NAMES", "name the columns; implies --no-header", v.names),
        Flag("--select", "COLS", "store only these columns", v.names),
        Flag("--drop", "COLS", "don't store these columns", v.names),
        Flag("--type", "COL=TYPE", "int64, float32, float64, string, list:TYPE or raw:TYPE; "
             "repeatable", v.text_by_name),
        Flag("--shape", "COL=-1,6", "the shape of a list or raw column; repeatable", v.shapes),
        Flag("--join", "FILE", "a small table that holds the label, or other columns that a flag "
             "names"),
        Flag("--join-on", "LEFT=RIGHT", "the key's column in the input and in that table"),
    ),
    "what one example is (default: a row)": (
        _switch("--per-file", "one file"),
        Flag("--sequence-id", "COLS", "the rows that share these values", v.names),
        Flag("--order-by", "COL", "order a sequence's rows by this number or time"),
        Flag("--context", "COLS", "store these once for each sequence", v.names),
        Flag("--window", "N", "cut sequences into windows of N steps", v.count),
        Flag("--stride", "M", "start a window every M steps (default: N)", v.count),
        Flag("--stack", "NAME=COLS", "store these columns as one vector; repeatable",
             v.names_by_name),
        _switch("--trim-padding", "drop the missing values at the end of each vector"),
        Flag("--source", "COL", "store this column as source"),
        Flag("--target", "COL", "store this column as target; alone, a regression target"),
        _switch("--pair-array", "the input array is (n, 2, length): source, then target"),
        Flag("--target-input", "PATTERN", "lines of targets, aligned with those of --input; "
             "one for each --input", v.texts),
        Flag("--label", "COL", "the column that holds the class"),
        Flag("--multi-label", "SEP", "the label is a list, or text with SEP between classes"),
        Flag("--label-map", "OLD NEW", "rename a class; repeatable", v.text_by_name),
        _choice("--sequence-label", ("constant", "last", "majority"),
                "where the label or target varies along a sequence (default: constant, which "
                "fails if it does)"),
    ),
    "choosing and splitting": (
        Flag("--where", "EXPR", "keep examples for which this holds, as in \"age > 30 and "
             "col('home town') is not None\""),
        Flag("--keep-labels", "LIST", "keep only these classes", v.names),
        Flag("--min-length", "N", "leave out shorter sequences", v.whole),
        Flag("--max-length", "N", "leave out longer sequences", v.count),
        _switch("--dedupe", "keep one of each set of equal examples"),
        Flag("--splits", "NAME=SHARE,...", "default: train=0.8,validation=0.1,test=0.1", v.shares),
        Flag("--group-by", "COLS", "no group is divided between splits", v.names),
        Flag("--split-by-time", "COL", "the earliest examples go to the first split"),
        Flag("--split-by-hash", "COLS", "an example keeps its split as the data grows", v.names),
        Flag("--split-column", "COL", "the data names the split"),
        _choice("--balance", ("none", "undersample", "oversample"),
                "equalise labels in the training split (default: none)"),
        Flag("--per-label", "N", "at most N of each label in the training split; exactly N with "
             "oversample", v.count),
    ),
    "fitted on the training split": (
        Flag("--normalize", "COLS", "z-scores, for each channel", v.names),
        Flag("--fill-missing", "COLS=mean|VALUE", "replace missing values; repeatable",
             v.text_by_name),
        Flag("--vocabulary", "COLS", "store ids; 0 to 3 are padding, unknown, start and end",
             v.names),
        Flag("--vocabulary-size", "N", "at most N ids in each vocabulary", v.count),
        Flag("--tokenize", "COL=whitespace|chars", "cut text into tokens; implies a vocabulary; "
             "repeatable", v.text_by_name),
        _switch("--bos-eos", "put the start and end ids around each sequence of tokens"),
        Flag("--preprocessing-fn", "MODULE:NAME", "your own tensorflow-transform function"),
    ),
    "writing": (
        Flag("--output", "FOLDER", "where the dataset goes"),
        Flag("--num-shards", "N", "shards in every split", v.count),
        Flag("--shard-size", "SIZE", "about this much in a shard, unpacked (default: 128MB)",
             v.size),
        _choice("--shard-layout", ("mixed", "by-label"),
                "by-label gives each label its own shards (default: mixed)"),
        _choice("--on-error", ("fail", "skip"),
                "skip lists bad rows in rejects.jsonl and goes on (default: fail)"),
        _choice("--compression", ("none", "gzip"), "default: none"),
        Flag("--seed", "N", "decides splits and order (default: 0)", v.whole),
        _switch("--overwrite", "replace the dataset in the output folder"),
        _switch("--plan-only", "print the schema and counts; write no dataset"),
        _switch("--quiet", "print only warnings and errors"),
    ),
    "running": (
        Flag("--config", "FILE", "options from a TOML file; the command line outranks them"),
        Flag("--scratch", "FOLDER", "for working files (default: inside the output)"),
        Flag("--chunk-size", "SIZE", "input that a worker holds at a time (default: 16MiB)",
             v.size),
    ),
}
# fmt: on

FLAGS = {flag.key: flag for group in GROUPS.values() for flag in group}

#: At most one flag of each row may be given.
EXCLUSIVE = (
    ("header", "no_header"),
    ("header", "column_names"),
    ("per_file", "sequence_id", "pair_array", "target_input"),
    ("source", "pair_array", "target_input"),
    ("target", "pair_array", "target_input"),
    ("group_by", "split_by_time", "split_by_hash", "split_column"),
    ("splits", "split_column"),
    ("num_shards", "shard_size"),
)

#: A flag, and the flags of which it needs one.
NEEDS = {
    "join": ("join_on",),
    "join_on": ("join",),
    "order_by": ("per_file", "sequence_id"),
    "context": ("per_file", "sequence_id"),
    "sequence_label": ("per_file", "sequence_id"),
    "stride": ("window",),
    "splits": ("input",),
    "vocabulary_size": ("vocabulary", "tokenize"),
    "bos_eos": ("vocabulary", "tokenize"),
}
