"""Every kind of example with every flag that names a column, against pandas.

A case adds the column `c` to a small table, gives its flag, and says what each example then holds.
A pair that the manual lists as having no meaning must be refused.
"""

import json
import re
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tfrecord_io
from beam_jobs import BuildError
from beam_jobs.options.flags import FLAGS
from tests.building import Workshop

WINDOW, HORIZON, STRIDE = 3, 2, 2
_ORDERED = {"sequence_id": "key", "order_by": "t"}
_WINDOWS = _ORDERED | {"window": WINDOW, "stride": STRIDE}
KINDS = {
    "row": {},
    "file": {"per_file": True},
    "sequence": _ORDERED,
    "window": _WINDOWS,
    "forecast": _WINDOWS | {"horizon": HORIZON, "target": "x"},
    "pair": {"source": "a", "target": "b"},
    "tagged text": {"step_labels": "tags", "tokenize": {"words": "whitespace"}},
}
NAMING = [key for key, flag in FLAGS.items() if "COL" in flag.takes] + ["where", "join_on"]


@dataclass
class Trial:
    """One kind of example. A case changes the table, the options and the expected values."""

    kind: str
    shop: Workshop
    options: dict = field(default_factory=dict)

    def __post_init__(self):
        self.options, self.rng = KINDS[self.kind] | {"splits": "train=1"}, np.random.default_rng(0)
        steps = [(key, t) for key in range(6) for t in range(7 + key % 3)]
        self.table = pd.DataFrame(steps, columns=["key", "t"]).assign(x=np.arange(len(steps)) / 2)
        self.has_steps = self.kind in ("file", "sequence", "window", "forecast")
        if self.kind == "pair":
            self.add(a=self.lists([1, 2, 3]), b=self.lists([4, 5, 6], 1))
        if self.kind == "tagged text":
            self.add(words=self.texts(["to", "be", "or"]), tags=self.texts(["N", "V"]))

    def add(self, **columns):
        self.table = self.table.assign(**columns)

    def drawn(self, values):
        return [values[at] for at in self.rng.integers(len(values), size=len(self.table))]

    def for_each_sequence(self, values):
        return [values[key % len(values)] for key in self.table.key]

    def lists(self, values, longer=0):
        return [self.rng.choice(values, 1 + longer + t % 3).tolist() for t in self.table.t]

    def texts(self, words):
        return [" ".join(each) for each in self.lists(words)]

    def examples(self, table=None):
        """Returns the rows of each example, and those that a forecast is about."""
        table = self.table if table is None else table
        if not self.has_steps:
            return [(table[at : at + 1], None) for at in range(len(table))]
        sequences = [rows for _, rows in table.groupby("key")]
        if "window" not in self.options:
            return [(rows, None) for rows in sequences]
        size = WINDOW + self.options.get("horizon", 0)
        cut = (s[at : at + size] for s in sequences for at in range(0, len(s) - size + 1, STRIDE))
        return [(rows[:WINDOW], rows[WINDOW:]) for rows in cut]

    def each(self, values):
        """Returns a column of an example's rows, as it is stored with no further flag."""
        return list(values) if self.has_steps else last(values)

    def fitted_on(self):
        return pd.concat(rows.c for rows, _ in self.examples())

    def expected(self, change, table=None, without=()):
        """Returns the examples. `change` gives the values that the flag adds or replaces."""
        found = []
        for rows, ahead in self.examples(table):
            example = {"x": self.each(rows.x)}
            if self.has_steps:
                example["key"] = last(rows.key)
            if self.kind == "forecast":
                example |= {"t": ahead.t.iloc[0], "target.x": list(ahead.x)}
            if self.kind == "pair":
                example |= {"source": last(rows.a), "target": last(rows.b)}
            if self.kind == "tagged text":
                example |= {"words": last(rows.words).split()} | tagged(last(rows.tags).split())
            example |= change(rows, ahead)
            found.append({name: example[name] for name in example if name not in without})
        return found

    def build(self, **options):
        table = self.table.drop(columns=self.unused(options))
        if self.kind == "file":
            for key, rows in table.groupby("key"):
                self.shop.file(rows.drop(columns="key").to_csv(index=False), f"in/{key}.csv")
            options["input"] = self.shop.folder / "in/{key}.csv"
        else:  # the flags, and not the file, must put the steps in order
            shuffled = table.sample(frac=1, random_state=0) if self.has_steps else table
            options["input"] = self.shop.file(shuffled.to_csv(index=False))
        if self.kind == "pair":
            options["type"] = {"a": "list:int64", "b": "list:int64"} | options.get("type", {})
        self.built = self.shop.build(**self.options | options, chunk_size=400)
        return self.built

    def unused(self, options):
        used = {(self.options | options).get(key) for key in ("sequence_id", "order_by")}
        used |= {"key"} if self.has_steps else set()
        return [name for name in ("key", "t") if name not in used]

    def stored(self, split=None):
        """Returns the examples with a key for each channel, and with tokens and class names."""
        about, found = tfrecord_io.info(self.built.folder), []
        for row in self.built.rows(split):
            found.append(example := {})
            for name, value in row.items():
                names = about.vocabularies.get(name)
                if name == "target" and "target_classes" in row:
                    names = about.classes
                if channels := self.built.features[name]["channels"]:
                    prefix = f"{name}." if name in ("target", "future") else ""
                    columns = np.moveaxis(np.array(value), -1, 0).tolist()
                    example |= {prefix + n: each for n, each in zip(channels, columns, strict=True)}
                else:
                    example[name] = np.array(list(names))[value].tolist() if names else value
        return found

    def check(self, change, table=None, without=(), split=None):
        assert (found := comparable(self.stored(split)))
        assert found == comparable(self.expected(change, table, without))

    def role(self, name):
        return self.built.features[name]["role"]

    def by_split(self, name):
        return {s: {each[name] for each in self.stored(s)} for s in self.built.splits}


def last(values):
    return list(values)[-1]


def tagged(tags):
    return {"target": tags, "target_classes": sorted(set(tags))}


def comparable(examples):
    def plain(value):
        array = np.array(value)
        return (array.astype(float).round(4) + 0.0 if array.dtype.kind in "iuf" else array).tolist()

    return sorted(json.dumps({n: plain(e[n]) for n in sorted(e)}) for e in examples)


def select(trial):
    trial.add(c=trial.drawn([1.5, 2.5]), d=7)
    own = {"tagged text": ",words"}.get(trial.kind, "")
    trial.build(select="x,c" + own + ",key" * trial.has_steps)
    trial.check(lambda rows, _: {"c": trial.each(rows.c)})


def drop(trial):
    trial.add(c=trial.drawn([1.5, 2.5]), d=7)
    trial.build(drop="d")
    trial.check(lambda rows, _: {"c": trial.each(rows.c)})


def type_(trial):
    trial.add(c=trial.drawn([1, 2]))
    built = trial.build(type={"c": "float64"})
    assert "float64" in {each["dtype"] for each in built.features.values()}
    trial.check(lambda rows, _: {"c": trial.each(rows.c)})


def shape(trial):
    trial.add(c=[[n, 1, 2, 3] for n in range(len(trial.table))])
    source = {"stack": "v=x", "source": "v"} if trial.kind == "forecast" else {}
    trial.build(type={"c": "list:int64"}, shape="c=2,2", **source)
    trial.check(lambda rows, _: {"c": trial.each(np.reshape(list(rows.c), (-1, 2, 2)))})


def stack(trial):
    trial.add(c=trial.drawn([1, 2]))
    built = trial.build(stack="v=c,x")
    assert built.features["source" if trial.kind == "forecast" else "v"]["channels"] == ["c", "x"]
    trial.check(lambda rows, _: {"c": trial.each(rows.c)})


def sequence_id(trial):
    trial.add(c=trial.table.key * 10)
    trial.build(sequence_id="key,c" if trial.has_steps else "c")
    trial.has_steps = True
    trial.check(lambda rows, _: {"c": last(rows.c)}, without=["key"] * (trial.kind == "row"))
    assert trial.role("c") == "id"


def order_by(trial):
    trial.add(c=-trial.table.t)
    trial.build(order_by="c")
    time = (
        (lambda _, ahead: {"c": ahead.c.iloc[0]}) if trial.kind == "forecast" else (lambda *_: {})
    )
    trial.check(time, trial.table.sort_values(["key", "c"]), without=["t"])


def context(trial):
    trial.add(c=trial.for_each_sequence(["north", "south"]))
    trial.build(context="c")
    trial.check(lambda rows, _: {"c": last(rows.c)})


def future(trial):
    trial.add(c=trial.drawn([1.5, 2.5]))
    trial.build(
        future="c", target=None if trial.kind == "forecast" else trial.options.get("target")
    )
    trial.check(lambda rows, ahead: {"c": list(rows.c), "future.c": list(ahead.c)})
    assert trial.role("future") == "source"


def source(trial):
    if trial.kind == "tagged text":
        trial.build(source="words")
        return trial.check(lambda rows, _: {"source": last(rows.words).split()}, without=["words"])
    trial.add(c=trial.drawn([1.5, 2.5]))
    trial.build(
        source="c", **{"forecast": {"target": "c"}, "pair": {"drop": "a"}}.get(trial.kind, {})
    )

    def change(rows, ahead):
        target = {"target": list(ahead.c)} if trial.kind == "forecast" else {}
        return {"source": trial.each(rows.c)} | target

    return trial.check(change, without=["target.x"])


def target(trial):
    trial.add(c=trial.drawn([1.5, 2.5]))
    if trial.kind == "forecast":
        trial.build(target="c")
        change = lambda rows, ahead: {"c": list(rows.c), "target.c": list(ahead.c)}  # noqa: E731
        return trial.check(change, without=["target.x"])
    trial.build(target="c", **picking(trial), **({"drop": "b"} if trial.kind == "pair" else {}))
    return trial.check(lambda rows, _: {"target": last(rows.c)})


def picking(trial):
    return {"sequence_label": "last"} if trial.has_steps else {}


def label(trial):
    trial.add(c=trial.drawn(["cat", "dog"]))
    trial.build(label="c", **picking(trial))
    trial.check(lambda rows, _: {"c": last(rows.c)})
    assert trial.role("c") == "label"


def step_labels(trial):
    trial.add(c=trial.drawn(["up", "down"]) if trial.has_steps else trial.texts(["up", "down"]))
    trial.build(step_labels="c", **({"drop": "tags"} if trial.kind == "tagged text" else {}))
    trial.check(lambda rows, _: tagged(list(rows.c) if trial.has_steps else last(rows.c).split()))


def id_(trial):
    trial.add(c=[f"row {n}" for n in range(len(trial.table))])
    trial.build(id="c")
    trial.check(lambda rows, _: {"c": last(rows.c)})
    assert trial.role("c") == "id"


def weight(trial):
    trial.add(c=trial.drawn([0, 1, 3]))
    trial.build(weight="c", **picking(trial))
    trial.check(lambda rows, _: {"c": last(rows.c)})
    assert (trial.role("c"), trial.built.features["c"]["dtype"]) == ("weight", "float32")


def group_by(trial, flag="group_by"):
    trial.add(c=trial.for_each_sequence(["ann", "bob", "cy", "di"]))
    trial.build(**{flag: "c"}, splits="train=0.5,test=0.5")
    trial.check(lambda rows, _: {"c": last(rows.c)})
    train, test = trial.by_split("c").values()
    assert train and test and not train & test


def split_by_hash(trial):
    group_by(trial, "split_by_hash")


def split_column(trial):
    trial.add(c=trial.for_each_sequence(["train", "train", "test"]))
    trial.build(split_column="c", splits=None)
    trial.check(lambda rows, _: {"c": last(rows.c)})
    assert trial.by_split("c") == {"train": {"train"}, "test": {"test"}}


def split_by_time(trial):
    trial.add(c=trial.table.key * 10 + trial.table.t)
    trial.build(split_by_time="c", splits="train=0.5,test=0.5")
    is_forecast = trial.kind == "forecast"
    if trial.has_steps and not is_forecast:  # a sequence has the time of its earliest row
        trial.add(c=trial.table.groupby("key").c.transform("min"))
    trial.check(
        lambda rows, ahead: {"c": (ahead if is_forecast else rows).c.iloc[0]}, without=["t"]
    )
    train, test = trial.by_split("c").values()
    assert max(train) < min(test)


def normalize(trial):
    trial.add(c=trial.drawn([1.5, 2.5, 9.0]))
    trial.build(normalize="c")
    mean, deviation = trial.fitted_on().mean(), trial.fitted_on().std(ddof=0)
    trial.check(lambda rows, _: {"c": trial.each((rows.c - mean) / deviation)})


def log(trial):
    trial.add(c=trial.drawn([-20, 0, 3000]))
    trial.build(log="c")
    trial.check(lambda rows, _: {"c": trial.each(np.sign(rows.c) * np.log(1 + rows.c.abs()))})


def fill_missing(trial):
    trial.add(c=trial.drawn([1.5, 2.5, 9.0, np.nan]))
    trial.build(fill_missing="c=mean")
    trial.check(lambda rows, _: {"c": trial.each(rows.c.fillna(trial.fitted_on().mean()))})


def one_hot(trial):
    trial.add(c=trial.drawn(["NE", "NW", "calm"]))
    trial.build(one_hot="c")
    hot = pd.get_dummies(trial.table.c, prefix="c", prefix_sep="=", dtype=float)
    trial.check(lambda rows, _: {name: trial.each(hot[name][rows.index]) for name in hot})


def vocabulary(trial):
    trial.add(c=trial.drawn([101, 205, 999]))
    built = trial.build(vocabulary="c")
    trial.check(lambda rows, _: {"c": trial.each(rows.c.astype(str))})
    assert built.features["c"]["shape"] == [None] * trial.has_steps
    assert trial.role("c") == ("source" if trial.kind == "forecast" else "feature")


def tokenize(trial):
    trial.add(c=trial.for_each_sequence(["one", "two"]))
    more = {"context": "c"} if trial.has_steps else {}
    more |= {"source": "words"} if trial.kind == "tagged text" else {}
    trial.build(tokenize=trial.options.get("tokenize", {}) | {"c": "chars"}, **more)

    def change(rows, _):
        words = {"source": last(rows.words).split()} if "words" in rows else {}
        return {"c": list(last(rows.c))} | words

    trial.check(change, without=["words"])


def where(trial):
    trial.add(c=trial.drawn([1.5, 2.5, 2.5, 2.5, 9.0]))
    trial.build(where="c > 2", max_gap="none" if "window" in trial.options else None)
    trial.check(lambda rows, _: {"c": trial.each(rows.c)}, trial.table.query("c > 2"))


def join_on(trial):
    trial.add(c=trial.drawn(["p", "q"]), d=trial.drawn([1, 2]))
    tables = [
        pd.DataFrame({"c": ["p", "q"], "u": [0.5, 1.5]}),
        pd.DataFrame({"n": [1, 2], "v": [7, 8]}),
    ]
    paths = [trial.shop.file(each.to_csv(index=False)) for each in tables]
    own = {"tagged text": ",words"}.get(trial.kind, "") + ",key" * trial.has_steps
    trial.build(join=paths, join_on=["c", "d=n"], select="x,u,v" + own)
    joined = trial.table.merge(tables[0], "left").merge(
        tables[1], "left", left_on="d", right_on="n"
    )
    trial.check(lambda rows, _: {"u": trial.each(rows.u), "v": trial.each(rows.v)}, joined)


def meaningless():
    """Returns the pairs in the manual's table."""
    manual = (Path(__file__).parents[2] / "docs/build.md").read_text()
    section = manual.split("## Combinations that have no meaning")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (`--.*?) \| (.*?) \|", section, re.MULTILINE)
    return {
        (kind, flag.replace("-", "_"))
        for flags, kinds in rows
        for flag, kind in product(re.findall(r"--([\w-]+)", flags), kinds.lower().split(", "))
    }


def crossed():
    """Every pair. The default run takes those of forecasts that are not fitted, and a few more."""
    quick = {("window", "one_hot"), ("window", "id"), ("sequence", "vocabulary"), ("row", "weight")}
    slow = ("normalize", "log", "fill_missing", "tokenize", "vocabulary")
    for kind, key in product(KINDS, NAMING):
        is_quick = (kind, key) in quick or (kind == "forecast" and key not in slow)
        yield pytest.param(kind, key, marks=() if is_quick else pytest.mark.slow)


@pytest.mark.parametrize(("kind", "key"), list(crossed()))
def test_each_flag_works_for_each_kind_of_example(tmp_path, kind, key):
    case, trial = globals().get(f"{key}_") or globals()[key], Trial(kind, Workshop(tmp_path))
    if (kind, key) in meaningless():
        with pytest.raises(BuildError):
            case(trial)
    else:
        case(trial)


def test_the_manual_lists_only_real_pairs():
    assert meaningless() and meaningless() <= set(product(KINDS, NAMING))
