"""The list of steps, and what a step of one's own gets from the rest of the build."""

import re
from dataclasses import dataclass
from pathlib import Path

import pyarrow.compute as pc
import pytest

from beam_jobs import BuildError, wiring
from beam_jobs.basis.interface import Basis
from beam_jobs.examples.schema import Field
from beam_jobs.examples.step import Step
from beam_jobs.options.flags import FLAGS, Flag
from beam_jobs.options.settings import check
from readers import arrays

ARCHITECTURE = Path(__file__).parents[2] / "docs/architecture.md"
EVERY_BUILD = [
    "Fingerprint",
    "NameRoles",
    "Store",
    "RequireFeatures",
    "LabelExamples",
    "LimitSize",
    "SplitMethod",
]


def names(**flags):
    spec = Basis().spec(check({"input": "in.csv", "output": "out", **flags})[0])
    return [type(step).__name__ for step in wiring.steps(spec, Basis(), wiring.Findings())]


def test_a_step_that_is_not_asked_for_is_not_in_the_list():
    assert names() == EVERY_BUILD
    assert set(names(where="x > 0")) - set(EVERY_BUILD) == {"FindMentions", "Where"}


def test_the_architecture_lists_every_step_in_its_order():
    section = ARCHITECTURE.read_text().split("## The steps")[1].split("## ")[0]
    rows = re.findall(r"^\|[^|]*\|([^|]*)\|", section, re.MULTILINE)
    listed = re.findall(r"`(\w+)`", "".join(rows))
    wired = {name for name, kind in vars(wiring).items() if Step in getattr(kind, "__mro__", ())}
    assert set(listed) == wired - {"Step", "ShufflingStep"}
    shared = {"sequence_id": "id", "window": 2, "where": "x > 0", "min_length": 1, "dedupe": True}
    shared |= {"stack": "v=a,b", "trim_padding": True, "tokenize": "t=t.json", "keep_labels": "a"}
    for flags in ({"step_labels": "y"}, {"horizon": 1, "normalize": "x"}):
        found = [name for name in names(**shared, **flags) if name != "BySequence"]
        assert found == sorted(found, key=listed.index)


def test_each_declaration_names_flags_that_exist():
    assert {key for flag in FLAGS.values() for key in flag.needs + flag.excludes} <= FLAGS.keys()


@dataclass(frozen=True)
class Doubled(Step):
    column: str

    def bind(self, schema):
        return schema.with_fields({"twice": Field("float32", made_of=schema.find([self.column]))})

    def apply(self, table, schema, counters):
        (column,) = schema.fields["twice"].made_of
        return arrays.put(table, "twice", pc.multiply(table[column], 2.0))


@pytest.fixture
def doubling(monkeypatch):
    """Adds the flag --double COL, with its declaration and its line of wiring."""

    def with_doubled(spec, *more, steps=wiring.steps):
        return [Doubled(spec.settings["double"]), *steps(spec, *more)]

    flag = Flag("COL", "", reads=lambda name: [name], makes=lambda _: ["twice"], key="double")
    monkeypatch.setitem(FLAGS, "double", flag)
    monkeypatch.setattr(wiring, "steps", with_doubled)


def test_a_new_column_is_a_channel_that_is_scaled_and_scored_as_any_other(shop, doubling):
    rows = [("id", "x", "y"), *((0, x, "a") for x in (0.5, 1.5))]
    first = shop.build_whole(rows, double="x", sequence_id="id", label="y", normalize="twice")
    assert first.column("sequence") == [[[0.5, -1], [1.5, 1]]]
    assert shop.build("id,x\n7,2.5\n", like=first.folder).column("sequence") == [[[2.5, 3]]]
    with pytest.raises(BuildError, match='There is no column "x", which the dataset'):
        shop.build("id,y\n7,a\n", like=first.folder)


def test_other_flags_can_name_a_new_column_whose_source_is_dropped(shop, doubling):
    flags = {"drop": "x", "where": "twice > 1", "stack": "v=twice,z", "label": "twice"}
    built = shop.build_whole("x,z\n0.5,7\n1.5,8\n", double="x", **flags)
    assert built.rows() == [{"v": [3, 8], "twice": "3"}]
