"""Environment variables that hold only for a while, and the search path of child processes."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def environment(**variables: str) -> Iterator[None]:
    """Sets these for the block, and then undoes every change, the block's own too."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


def search_path() -> list[str]:
    """A `sys.path` with which another process finds this package, and the same libraries."""
    # "" stands for the current folder, which may have changed since this package was found.
    home = str(Path(__file__).parents[1])
    return [*(os.fspath(path) or home for path in sys.path), home]
