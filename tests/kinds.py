"""An input and its options for every kind of example. Any range of ids makes one more file."""

import json
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tests.tokenizer_files import word_piece

WORDS = ("a", "cat", "cats", "sat", "new", "york")


def scaled(inputs):
    import tensorflow_transform as tft

    return inputs | {"x": tft.scale_to_0_1(inputs["x"])}


def with_ratio(rows):
    return rows.append_column("ratio", pc.divide(rows["x"], pa.scalar(3.0)))


def text(n, length=None):
    return " ".join(WORDS[(n + k * k) % 6] for k in range(length or 1 + n % 4))


def label(n):
    return "abbc"[n % 4]


def table(ids):
    rows = [(n, "" if n % 5 == 1 else n / 4, n % 7, text(n, 1), label(n)) for n in ids]
    return [("id", "x", "count", "town", "y"), *rows]


def steps(ids):
    """Time after time, so that the rows of a sequence lie far apart."""
    rows = [(n, t, n + t / 4, t % 3, label(n)) for t in range(9) for n in ids if t < 5 + n % 5]
    return [("id", "t", "x", "z", "y"), *rows]


def tagged_steps(ids):
    return [(*row[:-1], label(row[0] + row[1]) if n else "y") for n, row in enumerate(steps(ids))]


def shops(ids):
    """Hours of each shop, of which some are missing."""
    hours = [(n, t) for t in (0, 1, 2, 3, 4, 5, 20, 21, 22, 23) for n in ids]
    rows = [(n, "2020-01-01", t, n + t / 4, text(n + t, 1), t % 3, 1 + t % 2) for n, t in hours]
    return [("id", "date", "hour", "x", "wind", "item", "w"), *rows]


def series(ids):
    return [("t", "x", "z"), *((t, t / 4, t % 3) for n in ids for t in range(3 * n, 3 * n + 3))]


def texts(ids):
    rows = [(n, text(n), text(n + 1), f"{label(n)}|{label(n // 4)}") for n in ids]
    return [("id", "en", "de", "y"), *rows]


def sentences(ids):
    rows = ({"id": n, "words": text(n).split()} for n in ids)
    return "".join(
        json.dumps(row | {"y": [label(len(word)) for word in row["words"]]}) + "\n" for row in rows
    )


@dataclass(frozen=True)
class Kind:
    """`key` has the features that tell one example from another."""

    content: object
    options: dict
    answers: tuple = ("y",)  # the features that a file without the column y lacks
    ending: str = "csv"
    key: tuple = ("id",)
    again: dict = field(default_factory=dict)  # what has to be given to every build

    def file(self, shop, ids, name=None):
        return shop.file(self.content(ids), f"{name or f'in/{ids[0]:04}'}.{self.ending}")

    def unlabelled(self, shop, ids):
        content = self.content(ids)
        if self.ending == "jsonl":
            rows = map(json.loads, content.splitlines())
            content = "".join(json.dumps({"id": r["id"], "words": r["words"]}) + "\n" for r in rows)
        else:
            content = [row[:-1] for row in content]
        return shop.file(content, f"unlabelled.{self.ending}")

    def build(self, shop, ids, **more):
        options = self.options | self.again | more
        if "tokenize" in options:
            path = shop.file(word_piece(), "tokenizer.json")
            options["tokenize"] = {k: v or path for k, v in options["tokenize"].items()}
        if "join" in options:
            options["join"] = shop.file([("id", "y"), *((n, label(n)) for n in range(99))], "y.csv")
        return shop.build(input=self.file(shop, ids), **options)

    def by_key(self, rows):
        found = {tuple(map(repr, map(row.get, self.key))): comparable(row) for row in rows}
        assert len(found) == len(rows)
        return found


def comparable(row):
    return {name: repr(np.array(value).tolist()) for name, value in row.items()}  # NaN too


_TABLE, _SEQUENCES = {"label": "y", "id": "id"}, {"sequence_id": "id", "order_by": "t"}
_FITTED = {"normalize": "x,count", "fill_missing": "x=median", "one_hot": "town"}
KINDS = {
    "table": Kind(table, _TABLE),
    "vector": Kind(table, _TABLE | _FITTED | {"stack": {"v": "x,count,town"}}),
    "regression": Kind(
        lambda ids: [(*row[:2], row[2] if n else "y") for n, row in enumerate(table(ids))],
        {"target": "y", "id": "id", "normalize": "y"},
        ("target",),
    ),
    "joined": Kind(
        lambda ids: [row[:-1] for row in table(ids)], _TABLE | {"join": "", "join_on": "id"}, ()
    ),
    "mapped": Kind(table, _TABLE | {"normalize": "ratio"}, again={"map": with_ratio}),
    "function": Kind(
        table, _TABLE | {"fill_missing": "x=mean", "preprocessing_fn": f"{__name__}:scaled"}
    ),
    "sequences": Kind(steps, _SEQUENCES | {"label": "y", "normalize": "sequence"}),
    "windows": Kind(steps, _SEQUENCES | {"label": "y", "window": 2}, key=("id", "sequence")),
    "step labels": Kind(
        tagged_steps, _SEQUENCES | {"step_labels": "y"}, ("target", "target_classes")
    ),
    "forecast": Kind(
        series,
        {"split_by_time": "t", "window": 3, "stride": 1, "horizon": 2, "normalize": "x,z"},
        (),
        key=("t",),
    ),
    "known future": Kind(
        shops,
        {"sequence_id": "id", "order_by": "date,hour", "window": 2, "stride": 1, "horizon": 1}
        | {"one_hot": "wind", "max_categories": 4, "vocabulary": "item", "future": "wind"}
        | {"log": "x", "weight": "w", "sequence_label": "last", "max_gap": "1h"},
        (),
        key=("id", "hour"),
    ),
    "pairs": Kind(
        texts,
        _TABLE
        | {"source": "en", "target": "de", "multi_label": "|", "bos_eos": True}
        | {"tokenize": {"en": "whitespace", "de": "chars"}},
    ),
    "pretrained": Kind(
        sentences,
        {"id": "id", "source": "words", "step_labels": "y", "tokenize": {"words": None}},
        ("target", "target_classes"),
        "jsonl",
    ),
}
