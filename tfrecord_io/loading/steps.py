"""Which steps of each sequence a batch holds, after teacher forcing's shift and truncating.

Both loaders use this arithmetic. `arrays` is the library that computes it: NumPy, or TensorFlow.
"""

from typing import Any, Literal, NamedTuple

import numpy as np

from tfrecord_io.loading.options import Padding

Shift = Literal["without_first", "without_last"] | None

#: The number of the step that `start_id` puts before a sequence's own.
START = -1


class KeptSteps(NamedTuple):
    """Sequence i gives `counts[i]` steps in a row, from its step number `firsts[i]`.

    Where there are `lasts`, its step `lasts[i]` takes the place of the last of those.
    """

    firsts: Any
    counts: Any
    lasts: Any | None


def kept_steps(lengths: Any, options: Padding, shift: Shift, arrays: Any = np) -> KeptSteps:
    """Both shifts of a sequence are cut alike, so that each input stays beside its next step."""
    first = START if shift and options.start_id is not None else 0
    available = arrays.maximum(lengths - first - 1, 0) if shift else lengths
    limit = options.max_length
    counts = available if limit is None else arrays.minimum(available, int(limit))
    skipped = available - counts if options.truncating == "pre" else arrays.zeros_like(counts)
    moves_last = options.keep_last and options.truncating == "post" and shift != "without_last"
    firsts = skipped + (first + (shift == "without_first"))
    return KeptSteps(firsts, counts, lengths - 1 if moves_last else None)


def padded_width(longest: Any, options: Padding, arrays: Any = np) -> Any:
    """The length of a batch's time axis, if its longest sequence keeps `longest` steps."""
    limit, multiple = options.max_length, options.pad_to_multiple_of
    if options.pad_to == "max_length":
        return limit
    if multiple is None:
        return longest
    width = longest + -longest % int(multiple)
    return width if limit is None else arrays.minimum(width, int(limit))
