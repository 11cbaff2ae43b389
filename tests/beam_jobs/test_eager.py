"""Beam and its worker processes give the datasets that `tests/eager.py` gives.

Most tests build eagerly. Between them, these cases and `test_promises.py` run every stage on Beam.
"""

import os

import pytest

from tests import kinds
from tests.building import Built, sampled
from tests.kinds import KINDS

_EAGER = [name for name in KINDS if name != "function"]  # which needs Beam to be traced
_COMPARED = ("features", "label", "accounting", "missing", "lengths", "warnings")


def assert_same(one, other):
    assert one.rows() and one.content() == other.content()
    assert one.also_in_training == other.also_in_training
    for key in _COMPARED:
        assert one.manifest[key] == other.manifest[key]


@pytest.fixture
def both(shop):
    """Returns a function that builds in both ways, compares the datasets, and returns one."""

    def build(make):
        shop.on_beam = True
        on_beam = make(shop)
        shop.on_beam = False
        assert_same(on_beam, make(shop))
        return on_beam

    return build


def test_only_an_eager_build_runs_its_tasks_in_this_process(shop):
    def with_process(rows):
        return rows.append_column("process", [[os.getpid()] * len(rows)])

    for on_beam in (False, True):
        shop.on_beam = on_beam
        (process,) = shop.build_whole("x\n1\n", map=with_process).column("process")
        assert (process == os.getpid()) != on_beam


@pytest.mark.parametrize("name", sampled(_EAGER, "forecast", "pretrained"))
def test_every_kind_of_example(both, name):
    both(lambda shop: KINDS[name].build(shop, range(40)))


@pytest.mark.parametrize(
    "name", sampled(["vector", "joined", "windows", "function"], "joined", "windows")
)
def test_like(both, shop, name):
    kind, more = KINDS[name], {"dedupe": name == "vector"}
    options = {"like": kind.build(shop, range(40)).folder, "input": kind.file(shop, range(40, 60))}
    both(lambda shop: shop.build(**options, **more))


@pytest.mark.parametrize("name", sampled(["table", "vector", "forecast"], "table"))
def test_append(both, name):
    def grow(shop):
        folder = KINDS[name].build(shop, range(40)).folder
        return shop.build(input=KINDS[name].file(shop, range(40, 60)), output=folder, append=True)

    both(grow)


def test_folds(both, monkeypatch):
    monkeypatch.setattr("tests.building.Built", lambda folder: Built(folder / "fold-1"))
    both(lambda shop: shop.build(kinds.table(range(40)), folds=2, normalize="count"))


def test_a_kept_label_that_is_spelled_as_another_number(both):
    both(lambda shop: shop.build_whole("x,y\n1,1.0\n2,a\n3,1.0\n", label="y", keep_labels="1"))
