"""Expands a path, a folder or a glob with `{fields}` into files."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import compress
from operator import attrgetter

from readers.errors import BuildError, UsageError
from readers.values.dates import MONTHS
from tfrecord_io import storage
from tfrecord_io.storage import FileStatus

_WILDCARD = re.compile(r"(\*\*/?|\*|\?|\[!?[^\]/!][^\]/]*\]|\{[^\W\d]\w*\}|\{[^{}/]*,[^{}/]*\})")
# What systems, and jobs such as Spark's, leave beside people's files.
_SYSTEM_FILES = re.compile(
    r"/(__MACOSX|_spark_metadata|_impala_insert_staging)/|_\$folder\$$|/(Thumbs\.db|desktop\.ini"
    r"|_SUCCESS|_(common_)?metadata|_(started|committed)_(vacuum)?\d+)$"
    r"|\.tfrecord(\.gz)?\.index$"
)
# Where Hadoop, Spark and Beam write a file until it is whole.
_UNFINISHED = re.compile(r"/_temporary/|/beam-temp-[^/]+-[0-9a-f]{32}/|\._COPYING_$")

_DECIMAL = r"(?<![0-9]\.)[0-9]++\.([0-9]++)(?!\.[0-9])"  # not a part of 2020.01.02
_MONTH = "|".join((*MONTHS, "febr", "sept", *(name[:3] for name in MONTHS)))
# Dates that don't sort by time: those that name a month, or end in the year.
_DATE = re.compile(
    rf"(?i)(?<![a-z])(?:{_MONTH})(?![a-z])"
    r"|(?<![a-z\d])(?:\d\d?[-._]\d\d?[-._]|[01]\d[-._]|[0-3]\d[0-3]\d)(?:19|20)\d\d(?![-.]?\d)"
)

Skips = Callable[[str], bool]  # whether a path is to be treated as if it were not there


@dataclass(frozen=True)
class MatchedFiles:
    """Files in the natural order of their paths, with the text that each field matched."""

    files: list[FileStatus]
    fields: dict[str, list[str]]  # by name, a text for each file
    root: str  # the folder that the pattern starts in, with its slash
    is_folder: bool = False  # the pattern is just that
    unfinished: list[str] = field(default_factory=list)  # paths that were skipped
    others: list[str] = field(default_factory=list)  # paths that were listed, and are no input

    def without(self, unfinished: Collection[str]) -> "MatchedFiles":
        """Returns the matches without these paths, which are recorded as unfinished."""
        kept = [status.path not in unfinished for status in self.files]
        return replace(
            self,
            files=list(compress(self.files, kept)),
            fields={name: list(compress(texts, kept)) for name, texts in self.fields.items()},
            unfinished=self.unfinished + sorted(unfinished),
        )


def expand(pattern: str, skips: Skips) -> MatchedFiles:
    """Returns the matching files, or raises if none. An existing path is never a glob."""
    pattern = os.path.expanduser(pattern)
    if found := storage.status(pattern):
        return MatchedFiles([found], {}, pattern[: pattern.rfind("/") + 1])
    try:
        root, glob = _split(pattern, skips)
        matches = _matching(root, glob or "**", skips)
        if not glob:
            matches = replace(matches, is_folder=True)
        elif not matches.files:  # a glob that matches only folders stands for the files in them
            matches = _matching(root, f"{glob}/**", skips)
    except OSError as error:
        raise BuildError(f"{error.filename or pattern} can't be read: {error.strerror}.") from None
    if not matches.files:
        problem = "matches no file" if glob else "is neither a file nor a folder with files in it"
        advice = "Check the path. Hidden files, and those in _temporary, are skipped."
        raise BuildError(f"{pattern} {problem}.\n{advice}")
    return matches


def check_order_of_steps(matches: MatchedFiles) -> None:
    """Raises BuildError if files that make one series are named by dates that don't sort."""
    dates = _DATE.findall("\0".join(file.path[len(matches.root) :] for file in matches.files))
    places = zip(*(re.split("[-._]", date) for date in dates), strict=False)
    changing = sum(len(set(place)) > 1 for place in places)
    if changing > (1 if all(re.search("[-._]", date) for date in dates) else 0):
        raise BuildError(
            f"files such as {matches.files[0].path} are named by dates that don't sort by "
            "time.\nIf the dates have their year, put {date} in the pattern and use --order-by "
            "date. Or list the files in order, each with its own --input."
        )


def _split(pattern: str, skips: Skips) -> tuple[str, str]:
    """Returns the folder that the pattern starts in, with its slash, and the rest."""
    root, segments = "", pattern.rstrip("/").split("/")
    for index, segment in enumerate(segments):
        # `run [2]` is a common name for a folder. One with a star in it is not worth a look.
        if _WILDCARD.search(segment) and ("*" in segment or not any(_walk(skips, root + segment))):
            return root, "/".join(segments[index:])
        root += f"{segment}/"
    return root, ""


def _matching(root: str, glob: str, skips: Skips) -> MatchedFiles:
    expression = _compile(glob)
    depth = None if "**" in glob else glob.count("/") + 1
    if depth and depth > 1 and storage.is_url(root):
        depth += 1  # a store lists all levels at once, and a table's log lies one below its files
    wants_hidden = "/." in f"/{glob}"
    found = MatchedFiles([], {name: [] for name in expression.groupindex}, root)
    for status in _in_natural_order(_walk(skips, root.rstrip("/") or root, depth), len(root)):
        below = f"/{status.path[len(root) :].lstrip('/')}"
        match = expression.fullmatch(below, 1)
        if not match or ("/." in below and not wants_hidden) or _SYSTEM_FILES.search(below):
            found.others.append(status.path)
        elif _UNFINISHED.search(below) and not _UNFINISHED.search(f"/{root}{glob}"):
            found.unfinished.append(status.path)
        else:
            found.files.append(status)
            for name, texts in found.fields.items():
                texts.append(match[name])
    return found


def _in_natural_order(files: Iterable[FileStatus], shared: int) -> list[FileStatus]:
    """Sorts by path, comparing numbers by value. Ignores the first `shared` characters."""
    files = sorted(files, key=attrgetter("path"))  # which settles `01` against `1`
    # All paths are padded as one text, which is several times as fast as one at a time.
    text = "\0".join(status.path[shared:] for status in files)
    counts_on = {"9", "10"} <= set(re.findall(_DECIMAL, text))  # as 2018.9 and 2018.10 do
    parts = re.split("([0-9]+)()" if counts_on else f"({_DECIMAL}|[0-9]+)", text)
    del parts[2::3]
    width, numbers = max(map(len, parts[1::2]), default=0), (n.partition(".") for n in parts[1::2])
    parts[1::2] = [whole.zfill(width) + part.ljust(width, "0") for whole, _, part in numbers]
    keys = "".join(parts).split("\0")
    return [files[at] for at in sorted(range(len(files)), key=keys.__getitem__)]


def _compile(glob: str) -> re.Pattern[str]:
    seen: set[str] = set()
    tokens = _WILDCARD.split(glob)  # literal text and wildcards, in turn
    translated = [_translate(t, seen) if at % 2 else re.escape(t) for at, t in enumerate(tokens)]
    try:
        return re.compile("".join(translated), re.DOTALL)
    except re.error as error:
        raise UsageError(f"{glob} is not a valid pattern: {error.msg}.") from None


def _translate(wildcard: str, seen: set[str]) -> str:
    inner = wildcard[1:-1]
    if wildcard[0] == "[":
        negation = "^/" if inner[0] == "!" else ""
        return f"[{negation}{'-'.join(map(re.escape, inner.removeprefix('!').split('-')))}]"
    if wildcard[0] != "{":
        return {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}[wildcard]
    if "," in inner:
        return f"(?:{'|'.join(map(re.escape, inner.split(',')))})"
    if inner in seen:
        return f"(?P={inner})"
    seen.add(inner)
    return f"(?P<{inner}>[^/]*?)"


def _walk(skips: Skips, folder: str, depth: int | None = None) -> Iterator[FileStatus]:
    return (found for found in storage.walk(folder, depth) if not skips(found.path))
