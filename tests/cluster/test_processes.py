import pytest

from tests.cluster.cases import CASES, build, shards

pytestmark = pytest.mark.cluster  # this mode listens on every interface

PROCESSES = ("--direct_running_mode=multi_processing", "--direct_num_workers=2")


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_worker_processes_give_the_same_bytes(case, inputs, expected, tmp_path):
    build(*case.arguments(inputs, tmp_path), *PROCESSES)
    assert shards(tmp_path) == expected(case)


def test_bad_data_in_a_worker_process_gets_its_message(shop, tmp_path):
    path = shop.file("x,y\n1,2\n3\n")
    log = build("--input", path, "--output", tmp_path / "out", *PROCESSES, status=1)
    assert f"\nerror: {path} line 3" in log
    assert not (tmp_path / "out").exists()
