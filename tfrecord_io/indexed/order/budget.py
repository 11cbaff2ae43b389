"""Groups examples of similar length into batches, for `max_tokens`.

The histogram's cells are laid along a path, which is cut wherever a batch is full. The path snakes
through strips of the grid, so that neighbours are alike in both sequences. Narrow strips suit many
examples and wide ones few, so several widths are tried.
"""

from dataclasses import replace

import numpy as np

from tfrecord_io.codec.jit import kernel
from tfrecord_io.codec.offsets import ranges
from tfrecord_io.indexed.order.histogram import Groups, Histogram

#: A strip's longest length is at most 1 + 1/n times its shortest, for each of these n.
_FINENESS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 24, 32, 64, 256, 1 << 30)
#: In percent. Too few examples to fill batches of similar lengths get smaller batches.
_MOST_PADDING = 9


def fill_batches(histogram: Histogram) -> Groups:
    """Plans batches that hold every example once, with rows x longest within the limit.

    Examples with no step of the first sequence share batches with examples that have some.
    """
    down, across = histogram.sizes
    empty = int(histogram.starts[len(across)]) if down[0] == 0 and len(down) > 1 else 0
    if not empty:
        return _by_length(histogram)
    histogram = replace(histogram, sizes=(np.maximum(down, down[1]), across))
    last = _around_empty(histogram, empty)
    if len(last.slots) == len(histogram.members):
        return last
    rest = _by_length(replace(histogram, starts=np.maximum(histogram.starts, len(last.slots))))
    bounds = np.append(rest.bounds, rest.bounds[-1] + last.bounds[1:])
    return Groups(np.append(rest.slots, last.slots), bounds)


def _around_empty(histogram: Histogram, empty: int) -> Groups:
    """Batches the first `empty` slots, which have length 0, with one longer example each.

    A batch of empty examples alone would have a mean loss of 0 / 0. Returns no batches if the
    other examples are too few.
    """
    widths = np.repeat(histogram.cell_sizes().max(axis=0), np.diff(histogram.starts))
    room = histogram.limits[0] // np.maximum.accumulate(widths)[empty:] - 1
    is_enough = room * np.arange(1, len(room) + 1) >= empty
    if not is_enough.any():
        return Groups(np.zeros(0, np.uint32), np.zeros(1, np.int64))
    batches = np.arange(is_enough.argmax() + 2)
    cuts = batches * empty // batches[-1]
    slots = np.insert(np.arange(empty, dtype=np.uint32), cuts[:-1], empty + batches[:-1])
    return Groups(slots, cuts + batches)


def _by_length(histogram: Histogram) -> Groups:
    counts = np.diff(histogram.starts)
    used, examples = np.flatnonzero(counts), int(counts.sum())
    sizes, bounds = histogram.cell_sizes()[:, used], np.zeros(examples + 1, np.int64)

    paths = [_snake(sizes[axis], sizes[1 - axis], n) for axis in (0, 1) for n in _FINENESS]
    real, limit = int(sizes.sum(axis=0) @ counts[used]), histogram.limits[0]

    def cut(path: np.ndarray) -> tuple[int, int]:
        return _cut(np.ascontiguousarray(sizes[:, path]), counts[used[path]], limit, bounds)

    while True:
        steps, batches = cut(path := min(paths, key=cut))
        if (steps - real) * 100 <= steps * _MOST_PADDING:
            break
        limit = min(limit, steps) * 15 // 16
    cells = used[path]
    slots = ranges(histogram.starts[cells], counts[cells])
    return Groups(slots.astype(np.uint32), bounds[: batches + 1].copy())


def _snake(down: np.ndarray, across: np.ndarray, fineness: int) -> np.ndarray:
    """Orders the cells from long to short, in strips of `down` that alternate in direction."""
    lengths, edges = np.unique(down), [int(down.max())]
    while (shorter := lengths.searchsorted(edges[-1] - edges[-1] // (fineness + 1))) > 0:
        edges.append(int(lengths[shorter - 1]))
    strips = len(edges) - np.searchsorted(edges[::-1], down)
    return np.lexsort((-down, np.where(strips % 2, -across, across), strips))


@kernel
def _cut(sizes: np.ndarray, counts: np.ndarray, limit: int, bounds: np.ndarray) -> tuple[int, int]:
    """Fills in the batches' `bounds`. Returns the total padded steps and the batch count."""
    batches = rows = width = other_width = steps = 0
    for cell in range(len(counts)):
        left = counts[cell]
        while left:
            wider, other_wider = max(width, sizes[0, cell]), max(other_width, sizes[1, cell])
            more = min(left, max(limit // max(wider, other_wider, 1), 1) - rows)
            if more > 0:
                rows, left, width, other_width = rows + more, left - more, wider, other_wider
            if left or cell == len(counts) - 1:
                bounds[batches + 1], batches = bounds[batches] + rows, batches + 1
                steps += rows * (width + other_width)
                rows = width = other_width = 0
    return steps, batches
