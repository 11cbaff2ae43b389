"""Temporary changes to this process: its environment variables, and what it can import."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def environment(**variables: str) -> Iterator[None]:
    """Sets the variables for a `with` block, then restores the whole environment."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def hidden(*modules: str) -> Iterator[None]:
    """Makes it seem to this thread that these modules are not installed, unless already loaded."""
    thread = threading.current_thread()

    class Finder:
        @staticmethod
        def find_spec(name: str, path: object = None, target: object = None, /) -> None:
            if name in modules and threading.current_thread() is thread:
                raise ModuleNotFoundError(name)

    sys.meta_path.insert(0, Finder)
    try:
        yield
    finally:
        sys.meta_path.remove(Finder)
