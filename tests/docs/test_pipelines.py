"""The Beam pipelines of the manual. tests/cluster runs the rest of the clusters guide."""

import json

import pytest

import tfrecord_io
from tests import manual

pytestmark = pytest.mark.slow


def test_the_guide_writes_only_the_rows_that_its_pipeline_keeps(shop):
    events = (
        {"type": kind, "amount": n / 4, "kind": "honest" if n % 10 else "fraud"}
        for n in range(1000)
        for kind in ("payment", "refund")
    )
    shop.file("".join(json.dumps(event) + "\n" for event in events), "events.jsonl")
    manual.follow("docs/guides/clusters.md", only="WriteDataset", eager=False)
    manifest = tfrecord_io.info("payments").manifest
    assert set(manifest.features) == {"amount", "kind"} and manifest.accounting.written == 1000


def test_the_reference_balances_only_the_training_split(shop):
    manual.follow("docs/pipelines.md", eager=False)
    splits = tfrecord_io.info("payments").splits
    assert splits["train"].label_counts == {"fraud": 720, "honest": 720}
    assert splits["test"].label_counts == {"fraud": 10, "honest": 90}
