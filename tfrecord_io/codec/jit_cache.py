"""Caches compiled kernels on disk, in Numba's cache folder. Importing this imports Numba.

Numba's own cache misses a change to a function that a kernel calls in another file. Its index can
also name the wrong code after two processes have written to it at once. So there is no index here:
each file is named by a hash of all that its code depends on, and appears whole or not at all.
"""

import hashlib
import pickle
import sys
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps


def use_cache(dispatcher: Any, definition: str) -> None:
    """Caches a kernel's code under a hash of its definition, if there is a folder to write in."""
    with suppress(RuntimeError):
        folder = Path(FunctionCache(dispatcher.py_func).cache_path)
        dispatcher._cache = _Cache(folder, dispatcher.py_func, definition)


class _Cache(NullCache):
    def __init__(self, folder: Path, function: Any, definition: str) -> None:
        self._folder, self._definition = folder, definition
        self._name = f"{function.__module__}.{function.__qualname__}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            stored = self._path(sig, target_context).read_bytes()
        except OSError:
            return None
        if hashlib.sha256(stored[32:]).digest() != stored[:32]:
            return None
        # Numba would load its whole compiler here, which takes longer than importing it does.
        rtsys.initialize(target_context)
        return CompileResult._rebuild(target_context, *pickle.loads(stored[32:]))

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:  # addresses that hold only in this process
            return
        path, code = self._path(sig, cres.target_context), dumps(cres._reduce())
        partial = path.with_suffix(f".{uuid.uuid4().hex}")
        with suppress(OSError):
            partial.write_bytes(hashlib.sha256(code).digest() + code)
            partial.replace(path)

    def _path(self, sig: Any, context: Any) -> Path:
        key = self._definition, sig, context.codegen().magic_tuple(), numba.__version__, sys.version
        digest = hashlib.sha256(repr(key).encode()).hexdigest()
        return self._folder / f"{self._name}-{digest[:24]}.nbc"
