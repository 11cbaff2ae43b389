"""Finds the messages that name a flag, in the source's syntax tree."""

import ast
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PACKAGES = ("beam_jobs", "readers", "tfrecord_io")
_FLAG = re.compile(r"(?<![\w-])--(?:[a-z]|\{\})")

_FLAG_IN_CODE = re.compile(r"flag|FLAGS|SKIP_ADVICE")
_WORD = re.compile(r"(?<!\S)[A-Za-z]{2}")  # without which a string is only a part of a message
_HELP = "beam_jobs/options/flags.py"


class Message(NamedTuple):
    """A string of the source, with `{}` for whatever is filled in."""

    path: str
    line: int
    text: str

    def __str__(self):
        return f"{self.path}:{self.line}: {self.text!r}"


@cache
def messages():
    """Returns every string that names a flag and has words too, except docstrings and --help."""
    paths = sorted(path for package in PACKAGES for path in (ROOT / package).rglob("*.py"))
    return [
        Message(str(path.relative_to(ROOT)), line, text)
        for path in paths
        if path != ROOT / _HELP
        if _FLAG.search(source := path.read_text()) or _FLAG_IN_CODE.search(source)
        for line, text, filled_in in _strings(ast.parse(source))
        if (_FLAG.search(text) or _FLAG_IN_CODE.search(filled_in)) and _WORD.search(text)
    ]


def _strings(node):
    """Yields each string's line, its text, and the code of what is filled in."""
    match node:
        case ast.Expr(value=ast.Constant()):
            pass
        case ast.Constant(value=str(text)):
            yield node.lineno, text, ""
        case ast.JoinedStr(values=parts):
            text = "".join(p.value if isinstance(p, ast.Constant) else "{}" for p in parts)
            values = [part.value for part in parts if isinstance(part, ast.FormattedValue)]
            yield node.lineno, text, " ".join(map(ast.unparse, values))
            for value in values:
                yield from _strings(value)
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _strings(child)


if __name__ == "__main__":
    print(*messages(), sep="\n")
