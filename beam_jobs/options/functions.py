"""Imports the function that a flag names, and words the errors of a user's own code."""

import os
import pkgutil
import runpy
import traceback
from collections.abc import Callable, Iterable
from typing import Any

from readers.errors import BuildError, UsageError


def find_function(flag: str, name: str) -> Callable[..., Any]:
    """Imports MODULE:NAME or FILE.py:NAME. A file's function is later pickled by value."""
    module, _, attribute = name.rpartition(":")
    is_file = module.endswith(".py")
    if is_file and not os.path.isfile(module):
        raise UsageError(f"{flag} {name}: there is no file {module}.")
    try:
        names = runpy.run_path(module) if is_file else vars(pkgutil.resolve_name(f"{module}:"))
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            raise UsageError(
                f"{flag} {name}: there is no module {module}. Give one that Python can import, or "
                "the path of a .py file."
            ) from None
        raise users_error(f"{flag} {name} failed.", error, __file__) from None
    if not callable(names.get(attribute)):
        raise UsageError(f"{flag} {name}: {module} has no function {attribute}.")
    return names[attribute]


def users_error(heading: str, error: BaseException, caller: str) -> BuildError:
    """Returns an error with the part of the traceback that follows the file `caller`."""
    frames = users_frames(traceback.extract_tb(error.__traceback__), caller)
    last = "".join(traceback.format_exception_only(error)).rstrip()
    return BuildError(f"{heading}\nTraceback (most recent call last):\n{frames}{last}")


def users_frames(frames: Iterable[Any], caller: str) -> str:
    """Formats the frames that follow the last one in the file `caller`."""
    theirs: list[tuple[str, int, str, None]] = []
    for frame in frames:
        if frame.filename == caller:
            theirs = []
        elif not frame.filename.startswith(("<frozen", pkgutil.__file__)):
            theirs.append((frame.filename, frame.lineno, frame.name, None))
    return "".join(traceback.format_list(theirs))
