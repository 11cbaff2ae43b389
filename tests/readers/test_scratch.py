import os

import numpy as np
import pyarrow as pa

from readers.scratch import LinkingScratch, Scratch


def test_only_columns_that_changed_are_written_again(tmp_path):
    values = np.arange(100_000)
    first = Scratch(str(tmp_path)).spill(pa.table({"a": values, "b": -values}))
    scratch = LinkingScratch(str(tmp_path))
    loaded = scratch.load(first)
    moved = pa.table({"new": values.astype(np.uint8), "renamed": loaded["b"], "b": loaded["a"]})
    second, shifted = scratch.spill(moved), scratch.spill(loaded.slice(1))
    assert os.path.getsize(second) < os.path.getsize(first) / 10
    assert Scratch(str(tmp_path)).load(second) == moved
    assert scratch.load(shifted) == loaded.slice(1)
    assert scratch.load(scratch.spill(loaded)) == loaded


def test_lists_of_integers_are_linked_to_equal_ones(tmp_path):
    def lists(values):
        return pa.LargeListArray.from_arrays(np.arange(0, 100_001, 10), values.astype(np.uint32))

    values = np.arange(100_000)
    scratch = LinkingScratch(str(tmp_path))
    scratch.load(first := Scratch(str(tmp_path)).spill(pa.table({"a": lists(values)})))
    same, other = pa.table({"b": lists(values)}), pa.table({"a": lists(values % 99_999)})
    assert os.path.getsize(second := scratch.spill(same)) < os.path.getsize(first) / 10
    assert (scratch.load(second), scratch.load(scratch.spill(other))) == (same, other)
