"""Build a dataset from a few lines of text, and read it back with stock TensorFlow."""

import csv
import json
from collections import Counter
from contextlib import nullcontext
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import beam_jobs
from tests.eager import eagerly


class Built:
    """A dataset as its manifest.json and stock TensorFlow show it."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.manifest = json.loads((self.folder / "manifest.json").read_text())
        self.features = self.manifest["features"]
        self.accounting = self.manifest["accounting"]
        self.splits = list(self.manifest["splits"])
        self.also_in_training = {
            n: s.get("also_in_training") for n, s in self.manifest["splits"].items()
        }
        self.warnings = "\n".join(self.manifest["warnings"])

    def paths(self, split=None):
        splits = [split] if split else self.splits
        entries = [shard for name in splits for shard in self.manifest["splits"][name]["shards"]]
        return [self.folder / shard["path"] for shard in entries]

    def shards(self, split=None):
        """The examples of each shard, as dicts of plain values. A label is its class name."""
        compression = "GZIP" if self.manifest["compression"] == "gzip" else ""
        # This is TFRecordDataset's reader, checksums included, without tf.data's start-up time.
        read = tf.compat.v1.io.tf_record_iterator
        return [list(map(self._decode, read(str(path), compression))) for path in self.paths(split)]

    def rows(self, split=None):
        return [row for shard in self.shards(split) for row in shard]

    def column(self, name, split=None):
        return [row[name] for row in self.rows(split)]

    def counts(self, split=None):
        return Counter(self.column(self.manifest["label"]["feature"], split))

    def content(self):
        """The bytes of each shard, by its name."""
        return {path.name: path.read_bytes() for path in self.paths()}

    def _decode(self, record):
        stored = tf.train.Example.FromString(record).features.feature
        assert set(stored) == set(self.features)
        row = {}
        for name, spec in self.features.items():
            if spec["dtype"] == "string":
                values = np.array([v.decode() for v in stored[name].bytes_list.value], object)
            elif spec["dtype"] == "float32":
                values = np.array(stored[name].float_list.value, np.float32)
            else:
                values = np.array(stored[name].int64_list.value, np.int64).view(spec["dtype"])
            if spec["role"] == "label":
                values = np.array(self.manifest["label"]["classes"], object)[values]
            row[name] = values.reshape([size or -1 for size in spec["shape"]]).tolist()
        return row


class Workshop:
    """A folder in which to write inputs and build them.

    A build runs eagerly, in this process, unless `on_beam` is set or its options need Beam.
    """

    def __init__(self, folder, on_beam=False):
        self.folder, self.on_beam = Path(folder), on_beam
        self._numbers = count()

    def file(self, content, name=None):
        """Writes text, or rows as a CSV, and returns the path."""
        path = self.folder / (name or f"input{next(self._numbers)}.csv")
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", newline="", encoding="utf-8") as file:
            if isinstance(content, str):
                file.write(content)
            else:
                csv.writer(file).writerows(content)
        return str(path)

    def build(self, content=None, **options):
        """Builds `content`, or what the options name, into a new folder."""
        if content is not None:
            options["input"] = self.file(content)
        options.setdefault("output", self.folder / f"output{next(self._numbers)}")
        on_beam = self.on_beam or options.keys() & {"direct_num_workers", "preprocessing_fn"}
        with nullcontext() if on_beam else eagerly():
            beam_jobs.build_dataset(quiet=True, **options)
        return Built(options["output"])

    def build_whole(self, content=None, **options):
        """With every example in the training split."""
        return self.build(content, splits="train=1", **options)


def labelled(counts):
    """A table of `id,y` with this many rows of each label, label after label."""
    labels = [label for label, rows in counts.items() for _ in range(rows)]
    return [("id", "y"), *enumerate(labels)]


def sampled(names, *quick):
    """Cases for `parametrize`, of which the default run takes only the `quick` ones."""
    return [pytest.param(name, marks=() if name in quick else pytest.mark.slow) for name in names]
