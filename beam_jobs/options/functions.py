"""Imports the function that a flag names, sends it to the workers, and formats its errors."""

import io
import linecache
import marshal
import os
import pickle
import pkgutil
import runpy
import sys
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from types import CodeType
from typing import Any

from readers.errors import BuildError, UsageError

Function = Callable[..., Any]
_CACHED: Any = type(lru_cache(len))


@dataclass
class _Siblings:
    """An import hook for the modules beside a FILE.py. Installed modules take precedence."""

    flag: str
    folder: str
    found: set[str] = field(default_factory=set)

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        spec = None if path else PathFinder.find_spec(name, [self.folder])
        self.found.update([name] if spec else [])
        return spec

    def install(self) -> None:
        """Installs this hook ahead of earlier ones, and unloads the modules that they imported."""
        hooks: list[Any] = sys.meta_path
        earlier = [each for each in hooks if isinstance(each, _Siblings)]
        found = {name for each in earlier for name in each.found}
        for name in [name for name in list(sys.modules) if name.partition(".")[0] in found]:
            del sys.modules[name]
        others = [each for each in earlier if each.flag != self.flag]
        hooks[:] = [*(each for each in hooks if each not in earlier), self, *others]
        sys.path_importer_cache.pop(self.folder, None)  # its listing may be out of date


def find_function(flag: str, name: str) -> Function:
    """Imports MODULE:NAME or FILE.py:NAME."""
    module, _, attribute = name.rpartition(":")
    if file := _file_of(name):
        if not os.path.isfile(file):
            raise UsageError(f"{flag} {name}: there is no file {module}.")
        _Siblings(flag, os.path.dirname(file)).install()
    try:
        names = runpy.run_path(file) if file else vars(pkgutil.resolve_name(f"{module}:"))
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


def packed(flag: str, name: str, function: Function) -> bytes:
    """Pickles the function for `unpacked`, with its source text for tracebacks to quote.

    A file's function is pickled by value. If that fails, each worker runs the file itself.
    """
    import cloudpickle  # a cluster's workers have it only for a build with a function

    sources: dict[str, list[str]] = {}  # lines, by the name of their file or notebook cell

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, _CACHED) and not _is_importable(value):
                return _with_cache, (value.__wrapped__, value.cache_parameters())
            if not isinstance(value, CodeType):
                return super().reducer_override(value)
            sources[value.co_filename] = linecache.getlines(value.co_filename)
            return marshal.loads, (marshal.dumps(value),)  # cloudpickle would drop the file's name

    file, stream = _file_of(name), io.BytesIO()
    try:
        Pickler(stream).dump(function)
    except Exception as error:
        if file:
            return pickle.dumps((None, file, {}))
        raise UsageError(
            f"{flag} {name} can't be sent to the workers: {error}.\nEverything that it refers to "
            "is pickled with it, so open files and connections inside the function."
        ) from None
    return pickle.dumps((stream.getvalue(), file, sources))


def unpacked(flag: str, name: str, data: bytes) -> Function:
    """Loads a `packed` function on a worker."""
    function, file, sources = pickle.loads(data)
    if not function:
        return find_function(flag, f"{file}:{name.rpartition(':')[2]}")
    if file:
        _Siblings(flag, os.path.dirname(file)).install()
    for path in (path for path in sources if sources[path] and not os.path.isfile(path)):
        linecache.cache[path] = 0, None, sources[path], path
    try:
        return pickle.loads(function)
    except Exception as error:
        heading = (
            f"{flag} {name} can't be loaded on a worker. Each module that it uses must be "
            "installed there."
        )
        raise users_error(heading, error, __file__) from None


def _file_of(name: str) -> str:
    module = name.rpartition(":")[0]
    return os.path.abspath(module) if module.endswith(".py") else ""


def _is_importable(value: Any) -> bool:
    module = value.__module__
    return module != "__main__" and module in sys.modules and "<" not in value.__qualname__


def _with_cache(function: Function, parameters: dict[str, Any]) -> Function:
    """Wraps a function in `lru_cache` again, with an empty cache on each worker."""
    return lru_cache(**parameters)(function)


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
