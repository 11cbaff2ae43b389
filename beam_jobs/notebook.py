"""A build's progress and summary in a notebook's cell, as HTML that needs no widgets."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from tfrecord_io.manifest import Manifest

_PAUSE = 0.2  # seconds between two updates; Jupyter drops those of a cell that sends too many


def is_active() -> bool:
    """Whether this process is a notebook's kernel. IPython in a terminal has none."""
    shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
    return hasattr(shell, "kernel")


@contextmanager
def progress() -> Iterator[Callable[[str, int, int], None]]:
    """Yields a function that updates a progress bar for each stage, until the block ends."""
    bars = {"Building": "<progress></progress>"}
    handle, shown = _display(_table(bars), display_id=True), time.monotonic()

    def update(stage: str, done: int, expected: int) -> None:
        nonlocal shown
        is_due = stage not in bars or done >= expected or time.monotonic() > shown + _PAUSE
        share = min(done / max(expected, 1), 1)
        bars[stage] = f'<progress value="{share:.3f}"></progress> {share:.0%}'
        if is_due:
            handle.update(_bundle(_table(bars)), raw=True)
            shown = time.monotonic()

    try:
        yield update
    finally:
        handle.update(_bundle(""), raw=True)


def show_summary(manifest: Manifest) -> None:
    """Shows the summary collapsed, since the cell may also display the returned manifest."""
    _display(f"<details><summary>Summary</summary>{manifest._repr_html_()}</details>")


def _table(bars: dict[str, str]) -> str:
    rows = (f'<tr><td>{name}<td style="text-align: left">{bar}' for name, bar in bars.items())
    return f"<table>{''.join(rows)}</table>"


def _bundle(html: str) -> dict[str, str]:
    return {"text/html": html, "text/plain": ""}


def _display(html: str, **options: Any) -> Any:
    return import_module("IPython.display").display(_bundle(html), raw=True, **options)
