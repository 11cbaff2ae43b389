"""An operation that is defined elsewhere needs only its flag and a place in the list."""

import json
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pytest

from beam_jobs import BuildError
from beam_jobs.options.flags import FLAGS
from beam_jobs.transform import artifacts, binding, warnings
from beam_jobs.transform.analysis import Summary
from beam_jobs.transform.operations import OPERATIONS
from beam_jobs.transform.operations.base import NumberOperation
from beam_jobs.transform.plan import Channels
from beam_jobs.transform.statistics import Statistic
from readers.scratch import Scratch
from tests.beam_jobs.transform.planning import planned
from tfrecord_io.schema import Feature

SERIES = Feature("float32", (None, 2), "source", ("a", "b"))


@dataclass(frozen=True)
class Peak(Statistic):
    peak: np.ndarray

    @classmethod
    def of(cls, values):
        return cls(np.fmax.reduce(values))

    def __add__(self, other):
        return Peak(np.fmax(self.peak, other.peak))

    @staticmethod
    def drift(new, fitted):
        return [(index, "it is higher") for index in np.flatnonzero(new["peak"] > fitted["peak"])]


class ToPeak(NumberOperation):
    key = "to_peak"
    statistics = (Peak,)

    def apply(self, values, fitted):
        return values / fitted["peak"]

    apply_in_tensorflow = apply


class Square(NumberOperation):
    key = "square"

    def apply(self, values, fitted):
        return values * values

    apply_in_tensorflow = apply


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """With both operations after --fill-missing."""
    for kind in (Square, ToPeak):
        monkeypatch.setitem(FLAGS, kind.key, replace(FLAGS["normalize"], key=kind.key))
    monkeypatch.setattr(binding, "OPERATIONS", (OPERATIONS[0], Square, ToPeak, *OPERATIONS[1:]))
    return Scratch(str(tmp_path))


def lists(**columns):
    return pa.table({n: pa.array([c], pa.large_list(pa.float32())) for n, c in columns.items()})


def summary(plan, scratch, *batches):
    """Of these series, and of a batch that has no training example."""
    rows = [(lists(source=each), np.arange(1)) for each in batches]
    rows.append((lists(source=[99, 99]), np.arange(0)))
    return Summary.merged([Summary.of(*each, plan.transforms, scratch) for each in rows], scratch)


def test_its_own_statistic_is_merged_saved_restored_and_compared(scratch, tmp_path):
    plan = planned({"source": SERIES}, to_peak=["b"])
    target = Feature("float32", (None, 1), "target", ("b",))
    plan = plan.with_follower("target", target, Channels("source", (1,)), is_filled=True)
    fitted = summary(plan, scratch, [1, 8, 3, None], [2, 4]).fitted(plan, scratch)
    saved = artifacts.plain_files(fitted, {}, {})["statistics.json"]
    assert json.loads(saved) == {"source": {"peak": [3, 8]}, "target": {"peak": [8]}}
    (tmp_path / "statistics.json").write_bytes(saved)
    restored = artifacts.restored(plan, str(tmp_path), scratch)
    found = restored.apply(lists(source=[6, 2, 1, None], target=[4]), scratch)
    assert found.to_pylist() == [{"source": [6, 0.25, 1, None], "target": [0.5]}]
    assert list(warnings.of_drift(summary(plan, scratch, [1, 9]), restored, scratch)) == [
        '"b" is far from its fitted statistics: it is higher.'
    ]


def test_statistics_are_of_the_values_that_reach_their_operation(scratch):
    flags = {"fill_missing": {"a": "mean"}, "square": ["a"], "normalize": ["a"]}
    plan = planned({"source": SERIES}, **flags)
    fitted = summary(plan, scratch, [1, 7, None, 7], [3, 7]).fitted(plan, scratch)
    found = fitted.statistics["source"]
    assert (found["mean_before_square"], found["mean"]) == ([2, 7], [5, 7])
    stored = fitted.apply(lists(source=[None, 7, 3, 7]), scratch)
    assert stored.to_pylist() == [{"source": [(2**2 - 5) / 4, 7, 1, 7]}]


def test_two_fitted_operations_cannot_rescale_one_channel(scratch):
    assert planned({"source": SERIES}, to_peak=["a"], normalize=["b"]).names == {"source"}
    with pytest.raises(BuildError, match='--to-peak and --normalize both name "source"'):
        planned({"source": SERIES}, to_peak=["a"], normalize=["source"])
