"""Finds --group-by groups that appear both in a --split-input and in another input.

Groups are compared by their values, in buckets of bounded size. A hash only chooses the bucket.
"""

from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.examples import keys
from beam_jobs.messages import listed
from readers.errors import BuildError

_BETWEEN = "\x1f"  # the values of a group's columns
_SHOWN = 5


class Shared(NamedTuple):
    """The shared groups of one bucket: their number, and the first few with their splits."""

    groups: int
    first: list[tuple[str, list[str]]]


def distinct_groups(values: pa.Table, splits: pa.ChunkedArray) -> pa.Table:
    """Returns each distinct `group` with its `split`, which is "" where shares will decide it."""
    between = pa.scalar(_BETWEEN, pa.large_string())
    groups = pc.binary_join_element_wise(*map(keys.as_text, values.columns), between)
    table = pa.table({"group": groups, "split": keys.as_text(splits).fill_null("")})
    return table.group_by(table.column_names, use_threads=False).aggregate([])


def shared_among(bucket: pa.Table) -> Shared:
    """Returns the groups that are in two splits and have a row with `is_new` set."""
    wanted = [("split", "count_distinct"), ("is_new", "any")]
    found = bucket.group_by("group", use_threads=False).aggregate(wanted)
    shared = found["group"].filter(
        pc.and_(pc.greater(found["split_count_distinct"], 1), found["is_new_any"])
    )
    first = shared.sort()[:_SHOWN].to_pylist()
    splits = (bucket["split"].filter(pc.equal(bucket["group"], each)).unique() for each in first)
    return Shared(
        len(shared), [(g, sorted(its.to_pylist())) for g, its in zip(first, splits, strict=True)]
    )


def refuse_shared(buckets: Iterable[Shared], columns: tuple[str, ...]) -> None:
    """Raises BuildError if any bucket has a shared group."""
    found = list(buckets)
    if not (first := sorted(group for each in found for group in each.first)[:_SHOWN]):
        return
    names = [group.replace(_BETWEEN, ", ") for group, _ in first]
    one, other, *_ = (f"--split-input {split}" if split else "--input" for split in first[0][1])
    raise BuildError(
        f"--group-by {','.join(columns)} keeps each group in one split, but the inputs share "
        f'{sum(each.groups for each in found):,} groups, such as {listed(names)}. "{names[0]}" is '
        f"in both {one} and {other}.\nRemove those groups from one input, or give all the files "
        "with --input to split them again. If each input has its own numbering, so that these are "
        "different groups, add --separate-groups."
    )
