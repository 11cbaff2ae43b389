"""Rows to sequences, and a label that varies along them to one."""

import numpy as np
import pyarrow as pa

from beam_jobs.examples.columns import shown, with_columns, without_columns
from beam_jobs.examples.counters import Counters
from beam_jobs.examples.sequences.plan import SequencePlan
from readers import arrays
from readers.rows import sort_key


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
    examples = with_columns(without_columns(rows, how.stepwise).take(offsets[:-1]), steps)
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
