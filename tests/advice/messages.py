"""Finds the messages that name a flag, in the source's syntax tree. Run it to list them."""

import ast
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PACKAGES = ("beam_jobs", "readers", "tfrecord_io")
_DECLARATIONS = ROOT / "beam_jobs/options/flags.py"  # whose strings are --help
_FLAG = re.compile(r"(?<![\w-])--+[a-z{]")
_FLAG_IN_CODE = re.compile(r"flag|FLAGS|SKIP_ADVICE")
_WORD = re.compile(r"(?<!\S)[A-Za-z]{2}")  # without which a string only joins others
_ABOUT_A_FLAG = re.compile(r"--(?:(?!--|[.;]\s).)*")


class Message(NamedTuple):
    """A string of the source, with `{}` for whatever is filled in."""

    path: str
    line: int
    text: str
    may_advise: bool  # false for one sentence that starts with its only flag

    def __str__(self):
        return f"{self.path}:{self.line}: {self.text!r}"


@cache
def messages():
    """Returns every string that names a flag and has words too, except docstrings and --help."""
    paths = {path for package in PACKAGES for path in (ROOT / package).rglob("*.py")}
    return [
        Message(str(path.relative_to(ROOT)), line, text, not _ABOUT_A_FLAG.fullmatch(spelled))
        for path in sorted(paths - {_DECLARATIONS})
        if _FLAG.search(source := path.read_text()) or _FLAG_IN_CODE.search(source)
        for line, text, spelled in _strings(ast.parse(source))
        if _FLAG.search(spelled) and _WORD.search(text)
    ]


def _strings(node):
    """Yields each string's line, its text, and its text with `--flag` where one is filled in."""
    match node:
        case ast.Expr(value=ast.Constant()):
            pass
        case ast.Constant(value=str(text)):
            yield node.lineno, text, text
        case ast.JoinedStr(values=parts):
            texts, spelled = zip(*map(_part, parts), strict=True)
            yield node.lineno, "".join(texts), "".join(spelled)
            for part in parts:
                if isinstance(part, ast.FormattedValue):
                    yield from _strings(part.value)
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _strings(child)


def _part(node):
    if isinstance(node, ast.Constant):
        return node.value, node.value
    return "{}", "--flag" if _FLAG_IN_CODE.search(ast.unparse(node.value)) else "{}"


if __name__ == "__main__":
    print(*(message for message in messages() if message.may_advise), sep="\n")
