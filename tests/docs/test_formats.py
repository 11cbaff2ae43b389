"""The pages on input formats and on the stored format."""

import json
import re
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tests import manual
from tests.building import Built
from tfrecord_io import manifest


@pytest.mark.slow
def test_nested_json_and_raw_records_are_read(shop):
    arrays = [np.arange(6 * n).reshape(n, 6) for n in range(1, 21)]
    Path("old").mkdir()
    with tf.io.TFRecordWriter("old/part-0", "GZIP") as writer:
        for steps in arrays:
            example = tf.train.Example()
            example.features.feature["data"].bytes_list.value.append(steps.tobytes())
            example.features.feature["label"].int64_list.value.append(len(steps) % 2)
            writer.write(example.SerializeToString())
    manual.follow("docs/formats.md")
    assert {"status": "paid", "buyer.age": 58, "prices": [4.25]} in Built("orders").rows()
    assert sorted(Built("imported").column("data")) == [steps.tolist() for steps in arrays]


@pytest.mark.slow
def test_stock_tensorflow_reads_every_training_example(shop):
    for number in range(50):
        steps = [(number + 0.5, step, 0) for step in range(2 + number % 5)]
        shop.file([("ax", "ay", "az"), *steps], f"raw/{('run', 'walk')[number % 2]}/{number}.csv")
    (stock,) = manual.follow("docs/format.md")
    numbers = np.concatenate([batch["sequence"][:, 0, 0] for batch in stock["train"]]).astype(int)
    labels = np.concatenate([batch["label"] for batch in stock["train"]])
    assert len(set(numbers)) == 40 and (labels == numbers % 2).all()


def test_every_key_of_the_manifest_is_described(shop):
    page = (manual.ROOT / "docs/format.md").read_text()
    described = set(re.findall(r"(\w+)`", page))
    stored = json.loads(
        (shop.build("x\n1\n", splits="train=1").folder / "manifest.json").read_text()
    )
    parts = "Split Shard Label Accounting Lengths Transform SavedTokenizer JoinedTexts Addition"
    inner = {field.name for name in parts.split() for field in fields(getattr(manifest, name))}
    assert {*stored, *inner} - described == set()
