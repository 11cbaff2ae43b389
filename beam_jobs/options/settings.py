"""Parses and checks the settings from the command line, keywords or a config file."""

import argparse
import difflib
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn

from beam_jobs.options import values
from beam_jobs.options.flags import FLAGS, GROUPS, Flag
from readers.errors import UsageError

Settings = dict[str, Any]

_SINGLE = (
    values.text,
    values.whole,
    values.count,
    values.size,
    values.shares,
    values.function,
    values.gap,
)
#: How alike a mistyped flag and a real one must be. Beam has hundreds, so one is always near.
_CLOSE, _VERY_CLOSE = 0.72, 0.9

#: What --help leads with. The other flags follow in their groups.
_COMMON = (
    *("input", "output", "label", "balance", "splits"),
    *("group_by", "drop", "stack", "normalize", "overwrite"),
)

_DESCRIPTION = """\
Build a dataset of split, balanced and shuffled TFRecord shards from tables,
sequences, texts or per-sample files.

COLS is a comma-separated list of columns, in which a..b means all columns from
a to b. Beam's own options, such as --runner and --direct_num_workers, are
passed on to Beam.

With no input and no output, the command builds a small example. Exit status:
0 for success, 1 for bad data or a failed job, and 2 for wrong flags."""

_EXAMPLES = """\
examples:
  a table, with the classes balanced in the training split:
    %(prog)s --input data.csv --label y --balance oversample --output out/
  one file for each sample, in a folder that is named after its label:
    %(prog)s --input 'raw/{label}/{id}.csv' --per-file --output out/
  one row for each time step, cut into windows, with each subject in one split:
    %(prog)s --input log.csv --sequence-id run --order-by time \\
        --label activity --window 128 --group-by subject --output out/
  pairs of sentences, stored as token ids:
    %(prog)s --input en.txt --target-input de.txt \\
        --tokenize source=whitespace --tokenize target=whitespace --output out/"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See --help.")


def parse_command_line(argv: Sequence[str]) -> tuple[Settings, list[str]]:
    """Returns the build's flags as they were typed, and the arguments that are left for Beam."""
    parser = _Parser(
        prog="python -m beam_jobs.build",
        usage="%(prog)s --input PATTERN --output FOLDER [options]",
        description=_DESCRIPTION,
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
        add_help=False,  # it would come first
    )
    sections = {"the most common flags": [FLAGS[key] for key in _COMMON]} | {
        title: [flag for flag in flags if flag.key not in _COMMON]
        for title, flags in GROUPS.items()
    }
    for title, flags in sections.items():
        group = parser.add_argument_group(title)
        for flag in flags:
            group.add_argument(flag.name, help=flag.help, **_argparse_options(flag))
    group.add_argument("-h", "--help", action="help", help="show this help and exit")
    ours, rest = parser.parse_known_args(argv)
    return {key: _once_or_repeated(FLAGS[key], given) for key, given in vars(ours).items()}, rest


def _argparse_options(flag: Flag) -> dict[str, Any]:
    if not flag.takes:
        return {"action": "store_true"}
    words = tuple(flag.takes.split())
    if len(words) > 1:
        return {"action": "append", "nargs": len(words), "metavar": words}
    return {"action": "append", "metavar": flag.takes}


def _once_or_repeated(flag: Flag, given: Any) -> Any:
    if not flag.takes:
        return given
    # Before Python 3.13, argparse gives [] for the value in --na-values=--.
    given = ["--" if value == [] else value for value in given]
    if flag.convert not in _SINGLE:
        return values.Repeated(given)
    if len(set(given)) > 1:
        raise UsageError(f"{flag.name} takes one value, and got {given[0]!r} and {given[-1]!r}.")
    return given[0]


def check(given: Mapping[str, Any]) -> tuple[Settings, list[str]]:
    """Returns the settings, converted and checked, and all other keys as flags for Beam."""
    merged = _with_config({key: value for key, value in given.items() if value is not None})
    settings = converted(merged)
    for flag in (flag for key, flag in FLAGS.items() if key in settings):
        for other in filter(settings.__contains__, flag.excludes):
            raise UsageError(f"{flag.name} and {FLAGS[other].name} can't be combined.")
    if not settings.keys() & {"like", "append"}:  # whose dataset may have the other flag
        check_needs(settings)
    others = {key: value for key, value in merged.items() if key not in FLAGS}
    return settings, [argument for key in others for argument in _beam_flags(key, others[key])]


def converted(given: Mapping[str, Any]) -> Settings:
    """Converts each setting to its own type, and drops those that are off or empty."""
    found = {key: _convert(FLAGS[key], value) for key, value in given.items() if key in FLAGS}
    return {key: v for key, v in found.items() if v is not False and v not in ((), {})}


def check_needs(settings: Settings) -> None:
    for flag in (flag for key, flag in FLAGS.items() if key in settings):
        if flag.needs and settings.keys().isdisjoint(flag.needs):
            raise UsageError(f"{flag.name} needs {' or '.join(FLAGS[k].name for k in flag.needs)}.")


def unknown_flag(argument: str, others: Iterable[str]) -> UsageError:
    """Returns the error for an unknown argument. `others` has Beam's flags."""
    if not argument.startswith("-"):
        return UsageError(
            f"{argument!r} belongs to no flag. Put quotes around a pattern, so that the shell "
            "leaves it whole, and write a list with commas."
        )
    name = argument.split("=")[0]
    ours = [flag.name for flag in FLAGS.values()]
    nearest = _nearest(name, ours, _CLOSE) or _nearest(name, others, _VERY_CLOSE)
    hint = f"Did you mean {nearest}?" if nearest else "See --help."
    return UsageError(f"there is no flag {name}. {hint}")


def _nearest(name: str, flags: Iterable[str], cutoff: float) -> str | None:
    def bare(flag: str) -> str:
        return flag.lstrip("-").replace("_", "-").lower()

    known = {bare(flag): flag for flag in flags}
    return next((known[f] for f in difflib.get_close_matches(bare(name), known, 1, cutoff)), None)


def _with_config(given: Settings) -> Settings:
    if "config" not in given:
        return given
    try:
        with open(given["config"], encoding="utf-8-sig") as file:
            config = tomllib.loads(file.read())
    except (OSError, ValueError) as error:
        raise UsageError(f"--config {given['config']} can't be read: {error}") from None
    return {key.replace("-", "_"): value for key, value in config.items()} | given


def _convert(flag: Flag, given: Any) -> Any:
    try:
        value = flag.convert(given)
    except ValueError as error:
        shown = given[-1] if isinstance(given, values.Repeated) and len(given) == 1 else given
        raise UsageError(f"{flag.name} {shown!r} {error}.") from None
    if flag.choices and value not in flag.choices:
        raise UsageError(f"{flag.name} {value!r} should be one of {', '.join(flag.choices)}.")
    entry = given[0] if isinstance(given, list) and len(given) == 1 else given
    is_empty = isinstance(entry, str) and not entry  # a frame can't be compared with text
    if value == "" or (is_empty and flag.key not in ("drop", "na_values")):
        raise UsageError(f"{flag.name} is empty.")
    # Python stands for a byte of a file's name that is not UTF-8 by a surrogate.
    is_path = re.search("PATTERN|FILE|FOLDER|DATASET|MODULE", flag.takes or "")
    try:
        _encode_texts(value, "surrogateescape" if is_path else "strict")
    except UnicodeEncodeError as error:
        raise UsageError(f"{flag.name} has {error.object!a}, which is not Unicode.") from None
    return value


def _encode_texts(value: Any, errors: str) -> None:
    if isinstance(value, str):
        value.encode(errors=errors)
    elif isinstance(value, tuple | list | dict):
        for each in value.items() if isinstance(value, dict) else value:
            _encode_texts(each, errors)


def _beam_flags(key: str, value: Any) -> list[str]:
    if isinstance(value, bool):
        return [f"--{key}"] if value else []
    return [f"--{key}={entry}" for entry in (value if isinstance(value, list | tuple) else [value])]
