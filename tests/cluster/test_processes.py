import numpy as np
import pytest

from tests.building import Built
from tests.cluster.cases import CASES, build, shards

pytestmark = pytest.mark.cluster  # this mode listens on every interface

PROCESSES = ("--direct_running_mode=multi_processing", "--direct_num_workers=2")


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_worker_processes_give_the_same_bytes(case, inputs, expected, tmp_path):
    build(*case.arguments(inputs, tmp_path), *PROCESSES)
    assert shards(tmp_path) == expected(case)


def test_worker_processes_fit_a_transform(inputs, tmp_path):
    build("--input", inputs / "table.csv", "--normalize=x", "--output", tmp_path, *PROCESSES)
    scores = Built(tmp_path).column("x", "train")
    assert (np.mean(scores), np.std(scores)) == pytest.approx((0, 1), abs=1e-5)


def test_bad_data_in_a_worker_process_gets_its_message(shop, tmp_path):
    path = shop.file("x,y\n1,2\n3\n")
    log = build("--input", path, "--output", tmp_path / "out", *PROCESSES, status=1)
    assert f"\nerror: {path} line 3" in log
    assert not (tmp_path / "out").exists()
