"""Runs the code blocks of the manual's pages in the current folder, and checks what they print.

What `follow` does with a block depends on its opening fence:

    ```sh                       runs each command
    ```python                   runs the snippet, with the variables of the snippets before it
    ```python title="life.py"   writes this file; any language may have a title
    ```text                     is all that the `sh` or `python` block before it prints
    ```text approximate         the same, but numbers with a decimal point may differ
    ```csv, ```json, ...        nothing

In a `text` block `...` stands for any text, and spacing and line breaks don't count. A command's
output includes stderr, and a snippet's doesn't. A command must fail if its output shows "error:".
With MANUAL_UPDATE=1, a `text` block that is wrong or empty is replaced by the real output.

Each block that has run is noted in the file that MANUAL_LOG names. `.ci/run` ends with
`python -m tests.manual`, which lists the blocks that no test ran.

The tests in tests/hosts `import manual`, so this module's own imports are all standard.
"""

import io
import os
import re
import shlex
import subprocess
import sys
from contextlib import nullcontext, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).resolve().parent.parent
PAGES = sorted(str(p.relative_to(ROOT)) for p in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])

_MAINS = {"beam_jobs.build": "beam_jobs.build", "tfrecord_io": "tfrecord_io.__main__"}
_NEEDS_BEAM = re.compile(r"preprocessing.fn|direct_num_workers")
_HEADING_OR_BLOCK = re.compile(r"^(#+) ([^\n]+)$|^( *)```([^\n]*)\n(.*?)^\3```$", re.M | re.S)


@dataclass
class Block:
    """A fenced block. `sections` are the headings above it, and `output` is what it prints."""

    page: str
    line: int
    fence: str
    text: str
    sections: tuple[str, ...]
    output: "Block | None" = None

    @property
    def language(self):
        return self.fence.partition(" ")[0]

    @property
    def title(self):
        found = re.search(r'title="(.+?)"', self.fence)
        return found and found[1]

    @property
    def is_code(self):
        return self.language in ("sh", "python") and not self.title

    @property
    def is_output(self):
        return self.language == "text" and not self.title

    def __str__(self):
        return f"{self.page}:{self.line}"


def parse(page):
    """Returns every fenced block of a page."""
    content, found, above = (ROOT / page).read_text(), [], {}
    for match in _HEADING_OR_BLOCK.finditer(content):
        marks, heading, indent, fence, text = match.groups()
        if marks:
            above = {n: name for n, name in above.items() if n < len(marks)} | {len(marks): heading}
            continue
        line = content.count("\n", 0, match.start()) + 1
        text = re.sub(f"(?m)^{indent}", "", text)
        block = Block(page, line, fence, text, tuple(above.values()))
        if block.is_output and found and found[-1].is_code and found[-1].sections == block.sections:
            found[-1].output = block
        found.append(block)
    return found


def blocks(page):
    """Returns the language and text of each `sh` and `python` block, for tests that read them."""
    return [(block.language, block.text) for block in parse(page) if block.is_code]


def commands(text):
    """Returns the words of each command of an `sh` block."""
    lines = text.replace("\\\n", " ").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


class CommandFailed(AssertionError):
    pass


def run(command):
    """Runs one command: the project's own in this process, and any other as a child."""
    assert "pip" not in command[:3], "a test must give `follow` a `shell` that handles this"
    main = _MAINS.get(command[2]) if command[:2] == ["python", "-m"] else None
    if main == "beam_jobs.build" and not find_spec("apache_beam"):  # on a training host
        main, command = None, [ROOT / ".venv/bin/python", *command[1:]]
    if main:
        status = import_module(main).main(command[3:])
    else:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        child = subprocess.run(command, env=os.environ | {"PATH": path}, **pipes)
        print(child.stdout, end="")
        status = child.returncode
    if status:
        raise CommandFailed(f"status {status} from {command}")


def follow(page, *sections, variables=None, shell=run, only="", skip=(), eager=True):
    """Runs a page from top to bottom, and returns a copy of the variables after each snippet.

    Args:
        page: A path such as "docs/build.md".
        sections: Headings, without their `#`. Only the blocks below them run, subsections included.
        variables: What the snippets take for granted. They add their own variables to this dict.
        shell: Is called with the words of each command, and prints the command's output.
        only: Blocks that don't contain this text are left out.
        skip: Blocks that contain any of these texts are left out, for another test to run.
        eager: Builds run without Beam's runner, unless their options need it.
    """
    every = parse(page)
    unknown = set(sections) - {heading for block in every for heading in block.sections}
    assert not unknown, f"{page} has no blocks below {unknown}"
    chosen = [
        block
        for block in every
        if (block.is_code or block.title)
        and (not sections or set(sections) & set(block.sections))
        and only in block.text
        and not any(text in block.text for text in skip)
    ]
    assert chosen, f"no block of {page} was chosen"
    variables = {} if variables is None else variables
    variables.setdefault("tfrecord_io", import_module("tfrecord_io"))
    after = []
    for block in chosen:
        if block.title:
            Path(block.title).parent.mkdir(parents=True, exist_ok=True)
            Path(block.title).write_text(block.text)
        else:
            with _runner(eager and not _NEEDS_BEAM.search(block.text)):
                printed = _execute(block, variables, shell)
            if block.output:
                _compare(block, printed)
            if block.language == "python":
                after.append(dict(variables))
        if log := os.environ.get("MANUAL_LOG"):
            with open(log, "a") as file:
                print(block, file=file)
    return after


def _runner(eager):
    if eager and find_spec("apache_beam"):
        return import_module("tests.eager").eagerly()
    return nullcontext()


def _execute(block, variables, shell):
    """Runs a block of code, and returns what it printed."""
    printed, has_failed = io.StringIO(), False
    must_fail = bool(block.output and re.search("^error:", block.output.text, re.M))
    try:
        with mock.patch.dict(os.environ, COLUMNS="100"), redirect_stdout(printed):
            if block.language == "python":
                # The blank lines make a traceback show the page's own lines.
                code = compile("\n" * block.line + block.text, str(ROOT / block.page), "exec")
                exec(code, variables)
                return printed.getvalue()
            with redirect_stderr(printed):
                for command in commands(block.text):
                    shell(command)
    except CommandFailed:
        has_failed = True
    finally:
        print(printed.getvalue(), end="")
    assert has_failed == must_fail, f"{block} {has_failed=}, and printed:\n{printed.getvalue()}"
    return printed.getvalue()


def shows(shown, printed, approximate=False):
    """Returns whether the text of an output block agrees with what was really printed."""

    def plain(text):
        text = re.sub(r"\s+", " ", re.sub("─+", "─", text)).strip()
        return re.sub(r"-?\d+\.\d+(e[-+]\d+)?", "0.0", text) if approximate else text

    pattern = ".*".join(re.escape(part.strip()) for part in plain(shown).split("..."))
    return bool(re.fullmatch(pattern, plain(printed)))


def _compare(block, printed):
    if shows(block.output.text, printed, "approximate" in block.output.fence):
        return
    real = "".join(f"{line.rstrip()}\n" for line in printed.strip("\n").splitlines())
    assert os.environ.get("MANUAL_UPDATE"), f"{block.output} is not what was printed:\n{real}"
    # Earlier updates may have moved the block, so it is found again by the code before it.
    now = next(
        each.output
        for each in parse(block.page)
        if each.output and (each.text, each.sections) == (block.text, block.sections)
    )
    lines = (ROOT / block.page).read_text().splitlines(keepends=True)
    lines[now.line : now.line + now.text.count("\n")] = [real]
    (ROOT / block.page).write_text("".join(lines))


def not_run(log):
    """Returns the commands, snippets and files of the manual that are not in this log."""
    ran = set(Path(log).read_text().split())
    wanted = (block for page in PAGES for block in parse(page) if block.is_code or block.title)
    return [block for block in wanted if str(block) not in ran]


if __name__ == "__main__":
    missed = [f"{block}: no test ran this block" for block in not_run(os.environ["MANUAL_LOG"])]
    sys.exit("\n".join(missed) or None)
