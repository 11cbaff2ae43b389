"""Provokes a message, and follows each piece of its advice to a build that works.

A test module lists its cases by name in `CASES`, where `test_completeness.py` finds them:

    CASES = {
        "not a number": Case(
            "Store the column as text with",
            {"a.csv": "amount\\n1\\n12 kg\\n"},
            "--input a.csv --type amount=int64",
            Remedy("--type amount=string", without="--type", gives={"amount": ["1", "12 kg"]}),
            Remedy("--on-error skip", gives=1),
        ),
    }
    test_the_advice_works = following(CASES, "not a number")
"""

import io
import re
import shlex
import shutil
from collections.abc import Callable
from contextlib import chdir, nullcontext, redirect_stderr
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path

import pytest

from beam_jobs.build import main
from beam_jobs.options.flags import FLAGS
from tests.building import Built, sampled
from tests.eager import eagerly
from tfrecord_io import DatasetError

_REPEATABLE = {flag.name for flag in FLAGS.values() if "repeatable" in flag.help}
_NEED_BEAM = {"--preprocessing-fn", "--direct_num_workers"}
_OWN_VALUE = re.compile(r" <.*>$")


@dataclass(frozen=True)
class Remedy:
    """One thing that a message advises.

    `flags` are pasted from the message, so they must stand in it letter for letter, with their
    quotes. A value that the message leaves to the user is in angle brackets: `--group-by <unit>`.
    With such a value, a flag of the command may be changed even if the message doesn't name it.
    Each replaces the same flag in the command, unless that flag is repeatable.
    """

    flags: str = ""
    _: KW_ONLY
    without: str = ""  # flags of the command to leave out, as in "--label --balance"
    files: dict = field(default_factory=dict)  # that the user mends or adds; None removes a file
    before: tuple = ()  # builds or functions that the message advises to run first
    command: str = ""  # in place of the case's, such as that of a dataset's first build
    use: Callable | None = None  # in place of the case's
    #: The number of examples; or the values of some features, in any order; or a function that
    #: takes the `Built` dataset and returns whether it is right.
    gives: int | dict | Callable | None = None


def facts(*pieces):
    """Returns entries of `EXEMPT` for messages that advise no flag."""
    return dict.fromkeys(pieces, "It only states a fact.")


class Case:
    """A message, the files and command line that provoke it, and its remedies.

    `says` is a piece of a string in the source that no other message has, with `{}` for whatever
    is filled in. A message that is put together from several strings takes a tuple of such pieces.
    A file is text, bytes, or a function that writes to the path that it is given. The command runs
    in the files' folder, and its output is `out` unless it names one.
    A remedy may be just its flags.

    `before` has builds to run first, and functions to call. `patch` returns a context to build in,
    to lower a limit, say. For a message of a loader, `use` takes a dataset's folder and raises it.
    It is called in place of the command, and again after each remedy's build.
    """

    def __init__(
        self, says, files, command, *remedies, before=(), warns=False, patch=nullcontext, use=None
    ):
        self.use = use
        self.says = (says,) if isinstance(says, str) else says
        self.files, self.command, self.warns, self.patch = files, command, warns, patch
        self.remedies = [Remedy(each) if isinstance(each, str) else each for each in remedies]
        self.before = (before,) if isinstance(before, str) else before

    def is_in(self, printed):
        """Returns whether a build that printed this gave the message."""
        patterns = (".*".join(map(re.escape, piece.split("{}"))) for piece in self.says)
        return all(re.search(pattern, printed) for pattern in patterns)


def following(cases, *quick):
    """Returns a test of each case. The default run takes only the `quick` ones."""
    assert set(quick) <= set(cases)

    @pytest.mark.parametrize("name", sampled(cases, *quick))
    def test(name, tmp_path):
        with cases[name].patch():
            follow(cases[name], tmp_path)

    return test


def follow(case, folder):
    """Checks that the case gives its message, and that each remedy, by itself, ends that."""
    assert case.remedies
    work, start = folder / "work", folder / "start"
    work.mkdir()
    with chdir(work):
        _prepare(case.files, case.before)
        shutil.copytree(work, start, symlinks=True)
        given = shlex.split(case.command)
        status, message = _used(case.use, given) if case.use else build(given)
    message = message.replace(f"{work.resolve()}/", "")
    assert case.is_in(message), f"the build printed: {message}"
    assert (status == 0) == case.warns, message
    for remedy in case.remedies:
        shutil.rmtree(work)
        shutil.copytree(start, work, symlinks=True)
        with chdir(work):
            _prepare(remedy.files, remedy.before)
            arguments = _mended(remedy.command or case.command, remedy, message)
            status, printed = build(arguments)
            if case.use and status == 0:
                status, printed = _used(remedy.use or case.use, arguments)
            story = f"after: {message}\nran: {shlex.join(arguments)}\nwhich printed: {printed}"
            assert status == 0, story
            # Under --on-error skip, a warning quotes the first row that was left out.
            assert not case.is_in(printed) or "--on-error skip" in remedy.flags, story
            if remedy.gives is not None:
                _check(Built(_output(arguments)), remedy.gives)


def build(arguments):
    """Runs the command line eagerly, and returns its exit status, errors and warnings."""
    if "--output" not in arguments:
        arguments = [*arguments, "--output", _output(arguments)]
    runner = eagerly() if _NEED_BEAM.isdisjoint(arguments) else nullcontext()
    with runner, redirect_stderr(io.StringIO()) as printed:
        status = main([*arguments, "--quiet"])
    return status, printed.getvalue()


def _used(use, arguments):
    try:
        use(_output(arguments))
    except (DatasetError, ValueError) as error:
        return 1, str(error)
    return 0, ""


def _output(arguments):
    return arguments[arguments.index("--output") + 1] if "--output" in arguments else "out"


def _prepare(files, commands):
    for name, content in files.items():
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.unlink()
        elif callable(content):
            content(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    for command in commands:
        if callable(command):
            command()
        else:
            status, printed = build(shlex.split(command))
            assert status == 0, printed


def _mended(command, remedy, message):
    """Returns the command's arguments as they are after the remedy."""
    given, added = shlex.split(command), []
    for flag in filter(None, re.split(r" (?=--[a-z])", remedy.flags)):
        pasted = _OWN_VALUE.sub("", flag)
        is_advised = re.search(rf"{re.escape(pasted)}(?=[.,;:?)]?(\s|$))", message)
        assert is_advised or (pasted != flag and pasted in given), f"no {flag} in: {message}"
        added += shlex.split(_OWN_VALUE.sub(lambda value: f" {value[0][2:-1]}", flag))
    removed = set(remedy.without.split())
    assert removed <= set(given)
    removed |= {word for word in added if word.startswith("--")} - _REPEATABLE
    kept, flag = [], None
    for word in given:
        flag = word if word.startswith("--") else flag
        if flag not in removed:
            kept.append(word)
    return kept + added


def _check(built, expected):
    if callable(expected):
        assert expected(built), built.rows()
    elif isinstance(expected, int):
        assert len(built.rows()) == expected
    else:
        for name, values in expected.items():
            assert sorted(map(repr, built.column(name))) == sorted(map(repr, values))
