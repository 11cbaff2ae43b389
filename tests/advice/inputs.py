"""Small inputs that several modules' cases share."""

import json
from pathlib import Path

import numpy as np

from tests.tokenizer_files import word_piece


def table(header, row, count, start=0):
    """Returns a CSV whose rows are `row(n)`."""
    rows = (",".join(map(str, row(n))) for n in range(start, start + count))
    return "\n".join([header, *rows, ""])


def rows(count=20, start=0):
    """Returns a CSV of a number, a number with decimals, a text and a label."""
    return table("n,x,town,y", lambda n: (n, n + 0.5, f"t{n % 4}", "ab"[n % 2]), count, start)


def writing(name, text):
    """Returns a function for `before` that writes or replaces a file."""
    return lambda: Path(name).write_text(text)


def stores(*names):
    """Returns a check for `gives` that the dataset has exactly these features."""
    return lambda built: set(built.features) == set(names)


def has_splits(**sizes):
    """Returns a check for `gives` that these splits have so many examples."""
    return lambda built: {name: len(built.rows(name)) for name in sizes} == sizes


def lines(*records):
    """Returns JSON lines."""
    return "".join(json.dumps(record) + "\n" for record in records)


def has_shape(name, *shape):
    """Returns a check for `gives` that each value of a feature has this shape. None is any size."""
    return lambda built: all(
        size in (None, found)
        for value in built.column(name)
        for size, found in zip(shape, np.shape(value), strict=True)
    )


ROWS = {"a.csv": rows()}
TEXTS = {"a.csv": "q,r,y\na cat,cats sat,p\nnew york,a cat sat,n\n", "t.json": word_piece()}
