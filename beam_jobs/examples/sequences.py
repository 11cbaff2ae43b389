"""Rows to sequences, sequences to windows, and a label that varies along them to one."""

from collections.abc import Container, Iterator, Mapping

import numpy as np
import pyarrow as pa

from beam_jobs.examples import vectors
from beam_jobs.examples.columns import shown, with_columns
from beam_jobs.examples.counters import Counters
from beam_jobs.examples.plan import SequencePlan
from readers.rows import sort_key
from tfrecord_io.codec import arrays

#: The step of its sequence at which a window starts.
WINDOW = "__evenshard:window"


def collapse(
    rows: pa.Table, owners: np.ndarray, order_by: str | None, how: SequencePlan, counters: Counters
) -> pa.Table:
    """One example for each owner. `rows` are in file order, which breaks ties in `order_by`."""
    order = None
    if order_by:
        order = np.lexsort((arrays.numbers(rows[sort_key(order_by)]), owners))
    elif (owners[1:] < owners[:-1]).any():
        order = np.argsort(owners, kind="stable")
    if order is not None:
        rows, owners = rows.take(order), owners[order]
    offsets = arrays.run_bounds(owners)
    counters.regrouped(len(rows), len(offsets) - 1)
    _count_steps(rows, owners, how.channels, counters)

    steps = {n: arrays.lists(offsets * w, arrays.flat(rows[n])) for n, w in how.stepwise.items()}
    examples = with_columns(_without(rows, how.stepwise).take(offsets[:-1]), steps)
    if how.earliest:
        times = rows.select([how.earliest, sort_key(how.earliest)])
        times = times.take(np.lexsort((arrays.numbers(times[1]), owners))[offsets[:-1]])
        for name in times.column_names:
            examples = arrays.put(examples, name, times[name])
    left = np.ones(len(examples), bool)
    for name in how.constant:
        bad = varies(arrays.whole(rows[name]), offsets)
        message = (
            f'column "{shown(name)}" changes within the sequence that starts here, and one value '
            "is needed for the whole. To start a new sequence where it does, add it to "
            "--sequence-id. If it is not needed, leave it out with --drop."
        )
        examples = counters.reject(examples, bad[left], "context varies", message)
        left &= ~bad
    return examples


def windows(
    examples: pa.Table,
    widths: Mapping[str, int],
    size: int,
    stride: int,
    most: int,
    counters: Counters,
) -> Iterator[pa.Table]:
    """Every whole window of the columns in `widths`, in tables of about `most` values."""

    def lengths() -> np.ndarray:  # [columns, examples]
        return np.stack([np.diff(arrays.bounds(examples[n])) // w for n, w in widths.items()])

    message = "its sequences differ in length, so --window can't cut them alike."
    examples = counters.reject(examples, np.ptp(lengths(), axis=0) > 0, "unequal lengths", message)
    examples = counters.filter(examples, lengths()[0] >= size, "--window")
    offsets = arrays.bounds_of((lengths()[0] - size) // stride + 1)  # of each example's windows
    counters.regrouped(len(examples), int(offsets[-1]))
    columns = {name: arrays.whole(examples[name]) for name in widths}
    others = _without(examples, widths)
    at_a_time = max(most // (size * sum(widths.values())), 1)
    for first in range(0, offsets[-1], at_a_time):
        owner = arrays.owners(np.clip(offsets, first, first + at_a_time))
        step = (np.arange(first, first + len(owner)) - offsets[owner]) * stride
        cut = {WINDOW: pa.array(step)}
        for name, width in widths.items():
            starts = arrays.bounds(columns[name])[owner] + step * width
            sizes = np.full(len(owner), size * width)
            cut[name] = vectors.slices(columns[name].flatten(), starts, sizes)
        yield with_columns(others.take(owner), cut)


def varies(values: pa.Array, offsets: np.ndarray) -> np.ndarray:
    """For each run of the values, whether they are not all the same."""
    codes = _codes(values)
    changes = arrays.bounds_of(codes[1:] != codes[:-1])
    return changes[offsets[1:] - 1] > changes[offsets[:-1]]


def majority(values: pa.Array, offsets: np.ndarray) -> np.ndarray:
    """For each run, the index of its most common value; of several, the one that comes last."""
    owner = arrays.owners(offsets)
    pairs = owner * len(values) + _codes(values)
    order = np.argsort(pairs, kind="stable")
    runs = arrays.run_bounds(pairs[order])
    last = order[runs[1:] - 1]  # of each value in each run
    ranked = last[np.lexsort((last, np.diff(runs), owner[last]))]
    return ranked[arrays.run_bounds(owner[ranked])[1:] - 1]


def _without(table: pa.Table, names: Container[str]) -> pa.Table:
    return table.select([index for index, n in enumerate(table.column_names) if n not in names])


def _codes(values: pa.Array) -> np.ndarray:
    if arrays.is_list(values):
        items = _codes(values.flatten())
        values = arrays.binary(arrays.bounds(values) * items.itemsize, items)
    return arrays.numbers(values.dictionary_encode(null_encoding="encode").indices)


def _count_steps(
    rows: pa.Table, owners: np.ndarray, channels: tuple[str, ...], counters: Counters
) -> None:
    """Counts the steps at which each channel rises by 1, to warn of one that numbers the rows."""
    within = owners[1:] == owners[:-1]
    counters.steps += int(within.sum())
    for name in channels:
        if pa.types.is_integer(rows[name].type):
            rises = np.diff(arrays.numbers(rows[name])) == 1
            counters.counting[name] += int((rises & within).sum())
