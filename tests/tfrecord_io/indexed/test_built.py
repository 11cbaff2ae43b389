"""The indexed loader on real builds, whose index the shard writer makes."""

import json
import random
import struct
import zlib

import numpy as np
import pytest

import tfrecord_io
from tests.building import Workshop
from tests.tfrecord_io.loading import flat
from tfrecord_io.__main__ import main


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    """Examples with several labels, in each layout."""
    shop, rng = Workshop(tmp_path_factory.mktemp("built")), random.Random(0)
    rows = [
        {"id": n, "tokens": [n] * (n % 5), "tags": "|".join(rng.choices("abbcccc", k=n % 3 + 1))}
        for n in range(90)
    ]
    options = {"input": shop.file("".join(json.dumps(row) + "\n" for row in rows), "rows.jsonl")}
    options |= {"label": "tags", "multi_label": "|", "num_shards": 3}
    return [
        shop.build(**options),
        shop.build(**options, shard_layout="by-label", compression="gzip", balance="oversample"),
    ]


def test_examples_are_what_protobuf_reads_and_verify_agrees(builds, tmp_path):
    for built in builds:
        assert main(["verify", str(built.folder)]) == 0
        found = [
            {
                "id": e["id"],
                "tokens": e["tokens"].tolist(),
                "tags": [*np.extract(e["tags"], [*"abc"])],
            }
            for e in tfrecord_io.examples(built.folder, cache=tmp_path)
        ]
        assert found == built.rows("train")


@pytest.mark.parametrize("label", "abc")
def test_a_multi_label_example_is_chosen_under_its_rarest_label(builds, tmp_path, label):
    for built in builds:
        chosen = tfrecord_io.batches(built.folder, features="id", labels=label, cache=tmp_path)
        wanted = [row["id"] for row in built.rows("train") if min(row["tags"]) == label]
        assert sorted(flat(x.tolist() for x, _ in chosen)) == sorted(wanted)


def test_an_index_is_laid_out_as_the_manual_says(builds):
    built = builds[0]
    shard, rows = built.manifest["splits"]["train"]["shards"][0], built.shards("train")[0]
    data = (built.folder / shard["index"]).read_bytes()
    magic, checksum, size = struct.unpack_from("<8sII", data)
    header, at, arrays = json.loads(data[16 : 16 + size]), 16 + size, {}
    assert (magic, checksum) == (b"EVENSIDX", zlib.crc32(data[12:]))
    assert header["shard_crc32c"] == shard["crc32c"]
    for name, dtype, count in header["arrays"]:
        values = np.frombuffer(data, dtype, count, at := at + -at % 8)
        arrays[name], at = values.tolist(), at + values.nbytes
    records, offsets = (built.folder / shard["path"]).read_bytes(), [0]
    while offsets[-1] < len(records):
        offsets.append(offsets[-1] + 16 + struct.unpack_from("<Q", records, offsets[-1])[0])
    assert arrays == {
        "offsets": offsets,
        "labels": ["abc".index(tag) for row in rows for tag in row["tags"]],
        "label_bounds": np.cumsum([0, *(len(row["tags"]) for row in rows)]).tolist(),
        "lengths/tokens": [len(row["tokens"]) for row in rows],
    }
