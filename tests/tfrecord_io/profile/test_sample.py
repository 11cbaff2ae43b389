"""A dataset in a store gives the same profile as its local copy."""

import pytest

from tests.stock import feature, write_dataset
from tests.tfrecord_io.profiles import profile
from tests.tfrecord_io.storage.mock_store import MockStore, Stored
from tests.tfrecord_io.storage.test_object_store import endpoint, url  # noqa: F401
from tfrecord_io.profile import sample


@pytest.mark.slow
@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_a_sample_is_read_from_a_store(tmp_path, monkeypatch, url, compression):  # noqa: F811
    monkeypatch.setattr(sample, "MOST_EXAMPLES", 100)
    splits = {"train": [{"n": n} for n in range(9000)], "test": [{"n": 1}]}
    write_dataset(tmp_path, {"n": feature("int64")}, splits, shards=2, compression=compression)
    for file in (path for path in tmp_path.rglob("*") if path.is_file()):
        MockStore.objects[f"out/{file.relative_to(tmp_path)}"] = Stored(file.read_bytes())
    found = profile(f"{url}/out")
    assert found == profile(tmp_path) and found["splits"]["train"]["read"] == 100
