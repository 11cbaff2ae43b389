import os

import numpy as np
import pyarrow as pa
import pytest

from readers import arrays
from readers.scratch import LinkingScratch, Scratch

_VALUES = np.arange(100_000)


def _lists(values, size=10):
    return arrays.lists(np.arange(0, len(values) + 1, size), values)


def test_a_packed_table_is_smaller_and_comes_back_the_same(tmp_path):
    texts = pa.array(["red", None, "blue", ""] * 25_000, pa.large_string())
    table, scratch = pa.table({"a": _VALUES % 99 - 9, "b": texts}), Scratch(str(tmp_path))
    assert os.path.getsize(path := scratch.spill_packed(table)) < 2.2 * len(table)
    assert scratch.load(path) == table


def test_only_columns_that_changed_are_written_again(tmp_path):
    first = Scratch(str(tmp_path)).spill_packed(pa.table({"a": _VALUES, "b": -_VALUES / 2}))
    scratch = LinkingScratch(str(tmp_path))
    loaded = scratch.load(first)
    moved = pa.table({"new": _VALUES % 256, "renamed": loaded["b"], "b": loaded["a"]})
    assert os.path.getsize(second := scratch.spill_packed(moved)) < os.path.getsize(first) / 10
    assert Scratch(str(tmp_path)).load(second) == moved
    shifted = scratch.load(first).slice(1)
    assert scratch.load(scratch.spill_packed(shifted)) == shifted


@pytest.mark.parametrize("size", [10, 20])
def test_lists_are_linked_only_if_they_have_the_same_offsets_too(tmp_path, size):
    scratch = LinkingScratch(str(tmp_path))
    first = scratch.spill_packed(pa.table({"a": _lists(pa.array(_VALUES))}))
    table = pa.table({"b": _lists(arrays.flat(scratch.load(first)["a"]), size)})
    assert (os.path.getsize(second := scratch.spill_packed(table)) < 1000) == (size == 10)
    assert scratch.load(second) == table


@pytest.mark.parametrize("is_last_reader", [True, False])
def test_the_last_readers_remove_each_file_once_nothing_needs_it(tmp_path, is_last_reader):
    first = Scratch(str(tmp_path)).spill_packed(pa.table({"a": _VALUES}))
    scratch = LinkingScratch(str(tmp_path), is_last_reader)
    table = scratch.load(first)
    parts = [scratch.spill_packed(table), scratch.spill_packed(table)]
    scratch.release()
    for part in parts:
        scratch = LinkingScratch(str(tmp_path), is_last_reader)
        assert scratch.load(part) == table
        scratch.release()
    assert len(os.listdir(tmp_path)) == (0 if is_last_reader else 3)
