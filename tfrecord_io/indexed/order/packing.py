"""Groups examples into rows by their lengths, for `pack`.

A row begins with the longest example that is left, since long ones are the hardest to place. A
short random search then adds and removes others, and tries at each turn to close the row with the
largest that still fits. The fullest row found is used as often as the histogram allows. All of it
is in integers and has no seed, so every host finds the same plan.
"""

from typing import NamedTuple

import numpy as np

from tfrecord_io.codec.jit import inline, kernel, subroutine
from tfrecord_io.indexed.order.histogram import Groups, Histogram

#: The search's tables are rebuilt after this share of the examples that are left,
_ROUND = 32
#: or at least this share of all, and this many.
_LEAST_ROUND, _FEWEST = 1024, 16
#: A row is repeated at most once for each so many examples, so that lengths run out together.
_EXAMPLES_FOR_A_REPEAT = 16_384
_LEAST_DRAWS = 4096
#: Dead ends after which the search settles for the fullest row so far.
_PATIENCE = 64
#: Cells that have run out, after which a row is left unclosed.
_DETOURS = 32
_FULL = 1 << 20  # the worth of all of a row's steps in the sequence that needs the most rows
_CELL_BITS = 20


class _Tables(NamedTuple):
    """The search's lookup tables. Only `left` changes during a round."""

    sizes: np.ndarray  # [2, cells]
    left: np.ndarray  # [cells]: the examples that have no row yet
    worth: np.ndarray  # [cells]
    draws: np.ndarray  # 2**n cells, each about as often as it has examples left
    down: np.ndarray  # by room in the first sequence: the last level that fits, or -1
    across: np.ndarray  # the same for the second
    closers: np.ndarray  # by those levels: the cell of most worth that fits, or -1
    room: tuple[int, int]  # in an empty row
    enough: int  # the worth of a row that can't be bettered


def pack_rows(histogram: Histogram) -> Groups:
    """Plans rows that hold every example once, within each sequence's length limit."""
    limits, examples = histogram.limits, len(histogram.members)
    sizes, left = histogram.cell_sizes(), np.diff(histogram.starts)
    sizes[0, 0] = max(sizes[0, 0], not sizes[1, 0])  # or one row would get all empty examples
    shares = np.maximum(sizes[0] * limits[1], sizes[1] * limits[0])
    longest_first = np.argsort(-shares, kind="stable")
    levels = [
        np.searchsorted(each, np.arange(min(limit, each[-1]) + 1), "right") - 1
        for each, limit in zip(histogram.sizes, limits, strict=True)
    ]
    slots, bounds = np.empty(examples, np.uint32), np.zeros(examples + 1, np.int64)
    trial, best = np.empty((2, min(sum(limits), examples) + 1), np.int64)
    rows, repeats = 0, examples // _EXAMPLES_FOR_A_REPEAT + 1
    while (placed := int(bounds[rows])) < examples:
        stop = placed + max((examples - placed) // _ROUND, examples // _LEAST_ROUND, _FEWEST)
        tables = _tables(histogram, sizes, left, levels)
        rows = _add_rows(
            tables, longest_first, histogram.starts, repeats, stop, trial, best, slots, bounds, rows
        )
    return Groups(slots, bounds[: rows + 1].copy())


def _tables(
    histogram: Histogram, sizes: np.ndarray, left: np.ndarray, levels: list[np.ndarray]
) -> _Tables:
    limits, (down, across) = histogram.limits, levels
    # The sequence that needs the most rows decides how many there are, so its steps count most.
    loads = [int(sizes[0] @ left) * limits[1], int(sizes[1] @ left) * limits[0]]
    weights = [_FULL * load**8 // max(loads) ** 8 for load in loads]
    step = [-(-weight * 16 // limit) for weight, limit in zip(weights, limits, strict=True)]
    worth = sizes[0] * step[0] + sizes[1] * step[1]
    ranked = np.where(left > 0, worth << _CELL_BITS | np.arange(len(left)), -1)
    ranked = ranked.reshape(len(histogram.sizes[0]), -1)
    ranked = np.maximum.accumulate(np.maximum.accumulate(ranked, axis=0), axis=1)
    closers = np.where(ranked < 0, -1, ranked & (1 << _CELL_BITS) - 1)
    ends = np.cumsum(left)
    in_a_row = int(ends[-1]) * limits[0] * limits[1] // max(loads)
    count = 1 << max(_LEAST_DRAWS - 1, 2 * min(in_a_row, int(ends[-1]))).bit_length()
    draws = np.searchsorted(ends, np.arange(count) * ends[-1] // count, "right")
    enough = limits[0] * step[0] + limits[1] * step[1]
    return _Tables(sizes, left, worth, draws, down, across, closers, limits, enough)


@kernel
def _add_rows(
    tables: _Tables,
    longest_first: np.ndarray,
    starts: np.ndarray,
    most_repeats: int,
    stop: int,
    trial: np.ndarray,
    best: np.ndarray,
    slots: np.ndarray,
    bounds: np.ndarray,
    rows: int,
) -> int:
    """Adds rows until they hold `stop` examples, and returns the new number of rows."""
    left = tables.left
    for first in longest_first:
        while left[first] and bounds[rows] < stop:
            row = best[: _fullest_row(tables, first, rows, trial, best)]
            for _ in range(most_repeats):
                if not _take(left, row):
                    break
                _give_back(left, row)
                for place, cell in enumerate(row):
                    slots[bounds[rows] + place] = starts[cell + 1] - left[cell]
                    left[cell] -= 1
                bounds[rows + 1] = bounds[rows] + len(row)
                rows += 1
    return rows


@subroutine
def _fullest_row(
    tables: _Tables, first: int, seed: int, trial: np.ndarray, best: np.ndarray
) -> int:
    """Writes the fullest row found that starts with `first` to `best`. Returns its size."""
    sizes, left, worth, (room, other_room) = tables.sizes, tables.left, tables.worth, tables.room
    cell, count, filled, dead_ends = first, 0, 0, 0
    best_count, best_filled, shared = 0, -1, 0  # `best` and `trial` begin with `shared` alike
    while dead_ends < _PATIENCE and best_filled < tables.enough:
        seed = seed * 6364136223846793005 + 1442695040888963407  # Knuth's generator
        if left[cell] and sizes[0, cell] <= room and sizes[1, cell] <= other_room:
            trial[count], count, filled = cell, count + 1, filled + worth[cell]
            room, other_room = room - sizes[0, cell], other_room - sizes[1, cell]
            left[cell] -= 1
            closer = _closer(tables, room, other_room)
            total = filled + worth[closer] * (closer >= 0)
            if total > best_filled:
                for place in range(shared, count):
                    best[place] = trial[place]
                best[count], best_count = closer, count + (closer >= 0)
                best_filled, shared = total, count
        else:
            dead_ends += 1
            for _ in range(min(1 + (seed >> 62 & 1), count - 1)):
                cell, count = trial[count - 1], count - 1
                room, other_room = room + sizes[0, cell], other_room + sizes[1, cell]
                filled, shared = filled - worth[cell], min(shared, count)
                left[cell] += 1
        cell = _drawn(tables, seed >> 33 & (1 << 28) - 1)
    _give_back(left, trial[:count])
    return best_count


@inline
def _drawn(tables: _Tables, number: int) -> int:
    """Returns the cell that a random number picks, or the next one with examples left."""
    for place in range(number, number + len(tables.draws)):
        cell = tables.draws[place & len(tables.draws) - 1]
        if tables.left[cell]:
            break
    return cell


@inline
def _closer(tables: _Tables, room: int, other_room: int) -> int:
    """Returns the most valuable cell that fits this room, or a nearby one with examples, or -1."""
    down = tables.down[min(room, len(tables.down) - 1)]
    across = tables.across[min(other_room, len(tables.across) - 1)]
    for _ in range(_DETOURS):
        cell = tables.closers[down, across] if min(down, across) >= 0 else -1
        if cell < 0 or tables.sizes[0, cell] > room:
            break
        if tables.left[cell]:
            return cell
        above, before = cell // tables.closers.shape[1] - 1, cell % tables.closers.shape[1] - 1
        if _worth_at(tables, above, across) > _worth_at(tables, down, before):
            down = above
        else:
            across = before
    return -1


@inline
def _worth_at(tables: _Tables, down: int, across: int) -> int:
    cell = tables.closers[down, across] if min(down, across) >= 0 else -1
    return tables.worth[cell] if cell >= 0 else -1


@inline
def _take(left: np.ndarray, row: np.ndarray) -> bool:
    """Takes an example from each of the row's cells, or none if one of them runs out."""
    for place, cell in enumerate(row):
        if not left[cell]:
            _give_back(left, row[:place])
            return False
        left[cell] -= 1
    return True


@inline
def _give_back(left: np.ndarray, row: np.ndarray) -> None:
    for cell in row:
        left[cell] += 1
