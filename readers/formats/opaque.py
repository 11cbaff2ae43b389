"""Files stored whole, such as images and audio: one row each, with one column, `bytes`."""

import pyarrow as pa

from readers.errors import BuildError
from readers.formats import Format, Parsed, Part
from readers.options import ReadOptions


def parse(part: Part, options: ReadOptions) -> Parsed:
    with part.open() as file:
        content = file.read()
    if not content:
        raise BuildError(f"{part.path} is empty. Remove it, or leave it out of --input.")
    return Parsed(pa.table({"bytes": pa.array([content], pa.large_binary())}))


FORMAT = Format(parse, samples=lambda options: True, unit="record")
