import numpy as np
import pytest

from tests.building import Built
from tests.cluster.cases import CASES, build, shards
from tests.cluster.servers import new_listeners

pytestmark = pytest.mark.cluster  # these see every socket of their private network

PROCESSES = ("--direct_running_mode=multi_processing", "--direct_num_workers=2")


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_worker_processes_give_the_same_bytes(case, inputs, expected, tmp_path):
    build(*case.arguments(inputs, tmp_path), *PROCESSES)
    assert shards(tmp_path) == expected(case)


@pytest.mark.parametrize("mode", ["multi_processing", "multi_threading"])
def test_beams_own_workers_are_served_only_on_loopback(shop, mode):
    flags = ("--input", shop.file("x,y\n1,2\n"), "--output", shop.folder / "out")
    with new_listeners() as addresses:
        build(*flags, f"--direct_running_mode={mode}", "--direct_num_workers=1")
    assert addresses and all(each.is_loopback for each in addresses), addresses


def test_worker_processes_fit_a_transform(inputs, tmp_path):
    build("--input", inputs / "table.csv", "--normalize=x", "--output", tmp_path, *PROCESSES)
    scores = Built(tmp_path).column("x", "train")
    assert (np.mean(scores), np.std(scores)) == pytest.approx((0, 1), abs=1e-5)


def test_bad_data_in_a_worker_process_gets_its_message(shop, tmp_path):
    path = shop.file("x,y\n1,2\n3\n")
    log = build("--input", path, "--output", tmp_path / "out", *PROCESSES, status=1)
    assert log.startswith(f"error: {path} line 3") and "Traceback" not in log, log
    assert not (tmp_path / "out").exists()


def test_worker_processes_find_the_median_and_the_categories(shop, tmp_path):
    values = np.random.default_rng(0).integers(10**6, size=2000)
    path = shop.file([("n", "c"), ("", "z"), *((n, "ab"[n % 2]) for n in values)])
    flags = ("--stack=x=n,c", "--one-hot=c", "--fill-missing=n=median", "--chunk-size=1KB")
    build("--input", path, "--output", tmp_path / "out", "--splits=train=1", *flags, *PROCESSES)
    assert [np.median(values), 0, 0, 1] in Built(tmp_path / "out").column("x")
