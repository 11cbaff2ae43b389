"""Finds the messages that name a flag, in the source's syntax tree."""

import ast
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PACKAGES = ("beam_jobs", "readers", "tfrecord_io")
_FLAG = re.compile(r"(?<![\w-])--(?:[a-z]|\{\})")


class Message(NamedTuple):
    """A string of the source, with `{}` for whatever is filled in."""

    path: str
    line: int
    text: str

    def __str__(self):
        return f"{self.path}:{self.line}: {self.text!r}"


@cache
def messages():
    """Returns every string that names a flag and has other words too, apart from docstrings."""
    paths = sorted(path for package in PACKAGES for path in (ROOT / package).rglob("*.py"))
    return [
        Message(str(path.relative_to(ROOT)), line, text)
        for path in paths
        if "--" in (source := path.read_text())
        for line, text in _strings(ast.parse(source))
        if _FLAG.search(text) and " " in text.strip()
    ]


def _strings(node):
    match node:
        case ast.Expr(value=ast.Constant()):
            pass
        case ast.Constant(value=str(text)):
            yield node.lineno, text
        case ast.JoinedStr(values=parts):
            yield node.lineno, "".join(p.value if type(p) is ast.Constant else "{}" for p in parts)
            for part in parts:
                if isinstance(part, ast.FormattedValue):
                    yield from _strings(part.value)
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _strings(child)


if __name__ == "__main__":
    print(*messages(), sep="\n")
