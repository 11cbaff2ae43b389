import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# No test may look for cloud credentials.
os.environ["NO_GCE_CHECK"] = "true"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
# `--hypothesis-profile thorough` fuzzes for minutes, with new examples in each run.
settings.register_profile(
    "thorough", settings.get_profile("seeded"), derandomize=False, max_examples=3000
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--on-beam", action="store_true", help="run every `shop` build on Beam")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keeps the garbage collector from walking TensorFlow's and Beam's objects again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(50_000)
        gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "public_data" in item.fixturenames:
            item.add_marker("slow")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public datasets that EVENSHARD_TEST_DATA names."""
    folder = os.environ.get("EVENSHARD_TEST_DATA")
    if not folder:
        pytest.skip("EVENSHARD_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture
def shop(tmp_path, request):
    """A place to write inputs and build them: on Beam if the test has one of these marks."""
    from tests.building import Workshop

    is_marked = any(map(request.node.get_closest_marker, ("on_beam", "slow", "cluster")))
    return Workshop(tmp_path, on_beam=is_marked or request.config.getoption("--on-beam"))


@pytest.fixture
def monkeypatch(monkeypatch):
    """As pytest's own, but a change to code that tasks run is made in worker processes too."""
    from tests.patching import also_in_workers

    return also_in_workers(monkeypatch)
