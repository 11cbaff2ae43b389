"""docs/packing.md."""

import re

import pytest

import tfrecord_io
from tests import manual
from tests.stock import feature, write_dataset

pytestmark = pytest.mark.slow
PAGE = "docs/packing.md"


def test_rows_are_packed_and_batches_keep_to_the_budget(shop):
    for name in ("ids.en", "ids.de"):
        shop.file("".join(f"{n + 2} " * (n % 17) + "2\n" for n in range(1, 200)), name)
    _, packed, _, budgeted = manual.follow(PAGE)
    assert packed["cross_attention"].shape == (8, 48, 64)
    assert (packed["cross_attention"].any(axis=2) == packed["weights"]).all()
    arrays = [each for (source, _), y, _ in budgeted["train"] for each in (source, y)]
    assert arrays and all(each.size <= 256 and each.shape[1] % 8 == 0 for each in arrays)


def test_the_table_of_a_packed_row_is_true(tmp_path):
    features = {name: feature("int64", [None], name) for name in ("source", "target")}
    rows = [{"source": [3], "target": target} for target in ([5, 6, 7], [8, 9])]
    two = write_dataset(tmp_path, features, {"train": rows})
    forced = {"teacher_forcing": True, "start_id": 1, "sample_weight": True}
    ((x, y, weights),) = tfrecord_io.batches(two, pack=6, **forced)
    table = re.findall(r"^\| `(.+)` \| `([\d ]+)`", (manual.ROOT / PAGE).read_text(), re.M)
    assert len(table) == 5
    for array, row in table:
        found = eval(array, {"x": x, "y": y, "weights": weights})
        assert found.tolist() == [list(map(int, row.split()))]
