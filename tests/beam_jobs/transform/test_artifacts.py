"""What was fitted can be read back from a dataset, and applied with no fitting."""

from pathlib import Path

import numpy as np
import pyarrow as pa

import tfrecord_io
from beam_jobs.transform import artifacts
from beam_jobs.transform.analysis import Summary
from beam_jobs.transform.operations.one_hot import expanded
from readers.scratch import Scratch
from tests.beam_jobs.transform.planning import planned
from tfrecord_io.schema import Feature


def test_a_stack_is_restored_with_its_medians_and_categories(tmp_path):
    scratch = Scratch(str(tmp_path))
    number, town = (
        Feature("float32", (1,), channels=("n",)),
        Feature("string", (1,), channels=("t",)),
    )
    flags = {"normalize": ("n",), "fill_missing": {"n": "median"}, "one_hot": ("t",)}
    plan = planned({"n": number, "t": town}, {"x": ["n", "t"]}, **flags)

    def table(numbers, towns):
        return pa.table(
            {
                "n": pa.array([[n] for n in numbers], pa.large_list(pa.float32())),
                "t": pa.array([[t] for t in towns], pa.large_list(pa.large_binary())),
            }
        )

    summary = Summary.of(table([1, 5], [b"\xff", b"a"]), np.arange(2), plan.transforms, scratch)
    fitted = summary.fitted(plan, scratch).with_medians([4])
    for name, content in artifacts.plain_files(fitted, fitted.tokens(scratch), {}).items():
        (tmp_path / name).write_bytes(content)
    restored = artifacts.restored(plan, str(tmp_path), scratch)
    assert restored.results({}) == fitted.results({})
    found = restored.apply(table([None, 7], [b"\xff", b"b"]), scratch)
    assert expanded(found, restored.expansions()).to_pydict() == {"x": [[0.5, 0, 1], [2, 0, 0]]}


def test_a_dataset_of_format_1_is_restored(tmp_path):
    dataset, scratch = Path(__file__).parents[2] / "format_1/pairs", Scratch(str(tmp_path))
    features = {"source": Feature("string"), "target": Feature("string"), "size": Feature("int64")}
    units = {"source": "whitespace", "target": "chars"}
    plan = planned(features, tokenize=units, bos_eos=True, normalize=("size",))
    folder = dataset / tfrecord_io.info(dataset).manifest.transform.path
    raw = pa.table({"source": ["a c"], "target": ["你好"], "size": [4]})
    found = artifacts.restored(plan, str(folder), scratch).apply(raw, scratch)
    assert found.to_pylist() == [{"source": [2, 4, 1, 3], "target": [2, 5, 4, 3], "size": 2}]
