"""What parsing a chunk gives: tables that each hold the rows of consecutive, like files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from readers.formats import Fault, Part
from tfrecord_io.schema import Shape

Numbered = Sequence[tuple[int, Part]]  # parts, each with its place in the chunk


@dataclass(frozen=True)
class Batch:
    """Rows with the same columns, and where each came from."""

    table: pa.Table
    parts: np.ndarray  # [rows] the place of each row's file in the chunk
    lines: np.ndarray  # [rows] from 1 within the chunk's part of that file
    cells: frozenset[str] = frozenset()
    shapes: Mapping[str, Shape] = field(default_factory=dict)
    channels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    positional: bool = False  # the file does not name its columns, so their number must match
    spare: frozenset[str] = frozenset()  # columns that are none at all if they stay empty


@dataclass
class Outcome:
    """All that parsing a chunk gave. Faults and notes are paired with their file's place."""

    batches: list[Batch] = field(default_factory=list)
    faults: list[tuple[int, Fault]] = field(default_factory=list)
    notes: list[tuple[int, Fault]] = field(default_factory=list)  # to be shown as warnings
    size: int = 0
    # The rest matters only for a stretch of a large file.
    start: int = 0
    lines: int = 0
    unread: int = 0  # bytes at its end that belong to a record which goes on in the next one
