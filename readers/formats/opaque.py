"""Files stored whole, such as images and audio: one row each, with one column, `bytes`."""

import numpy as np
import pyarrow as pa

from readers.errors import BuildError
from readers.formats import FilePart, Format, ParsedRows, each_part
from readers.options import ReadOptions


def parse(part: FilePart, options: ReadOptions) -> ParsedRows:
    with part.open() as file:
        content = file.read()
    if not content:
        raise BuildError(f"{part.path} is empty. Remove it, or leave it out of --input.")
    table = pa.table({"bytes": pa.array([content], pa.large_binary())})
    return ParsedRows(table, np.ones(1, np.int64))


FORMAT = Format(each_part(parse), samples=lambda options: True, unit="record")
