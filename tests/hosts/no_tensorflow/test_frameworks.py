"""The ids that each training framework is given, on one process and on two."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
TRAIN, VALIDATION = range(3600), range(3600, 4050)
#: torch.distributed and JAX listen on every interface, so they get a network with only loopback.
ISOLATED = [
    "unshare",
    "--map-root-user",
    "--net",
    "--pid",
    "--fork",
    "--kill-child",
    "--mount-proc",
]
ISOLATED += ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def run_isolated(*command):
    """Returns what the program wrote to stderr."""
    settings = {"GLOO_SOCKET_IFNAME": "lo", "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
    done = subprocess.run(
        [*ISOLATED, sys.executable, *command],
        env=os.environ | settings,
        capture_output=True,
        text=True,
        timeout=1200,
    )
    assert done.returncode == 0, done.stderr[-5000:]
    return done.stderr


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    raw = tmp_path_factory.mktemp("ids") / "ids.csv"
    rows = [f"{n},{n % 2},{'train' if n in TRAIN else 'validation'}\n" for n in range(4050)]
    raw.write_text("id,y,part\n" + "".join(rows))
    flags = ["--input", raw, "--label=y", "--split-column=part", "--output", raw.parent / "out"]
    root = HERE.parents[2]
    subprocess.run(
        [root / ".venv/bin/python", "-m", "beam_jobs.build", *flags], check=True, cwd=root
    )
    return raw.parent / "out"


@pytest.fixture(scope="module", params=[1, 2], ids=["one process", "two processes"])
def ranks(request, dataset, tmp_path_factory):
    """What each process of one job saved. The job runs every case."""
    folder, count = tmp_path_factory.mktemp("job"), request.param
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    run_isolated(*launcher * (count > 1), HERE / "training_cases.py", dataset, folder)
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(count)]


def cases(ranks):
    """Each case's name, and what every rank saved of it."""
    assert len(ranks[0]["runs"]) >= 20
    return [(name, [rank["runs"][name] for rank in ranks]) for name in ranks[0]["runs"]]


def flat(nested):
    return [each for part in nested for each in part]


def test_an_epoch_has_each_example_once_in_a_new_order(ranks):
    for name, runs in cases(ranks):
        size = 3584 if len(ranks) > 1 else 3592 if "mix" in name else 3600
        by_epoch = zip(*(run["unbroken"]["epochs"] for run in runs), strict=True)
        epochs = [flat(flat(shares)) for shares in by_epoch]
        assert [(len(ids), len(set(ids) & set(TRAIN))) for ids in epochs] == [(size, size)] * 3, (
            name
        )
        assert len({frozenset(ids[:32]) for ids in epochs}) == 3, name


def test_every_framework_gets_the_batches_of_a_plain_loop(ranks):
    for name, runs in cases(ranks):
        if "mix" not in name and "examples" not in name:
            plain = [rank["runs"]["plain loop"]["unbroken"]["epochs"] for rank in ranks]
            assert [run["unbroken"]["epochs"] for run in runs] == plain, name


def test_validation_has_each_example_once_in_equally_many_steps(ranks):
    for name, runs in cases(ranks):
        passes = list(zip(*(run["unbroken"]["validations"] for run in runs), strict=True))
        assert len(passes) == (3 if "lightning" in name else 1), name
        for shares in passes:
            assert sorted(flat(flat(shares))) == list(VALIDATION), name
            assert len(set(map(len, shares))) == 1, name


@pytest.mark.parametrize(("checkpoint", "done"), [("middle", 20), ("last step", 0), ("end", 0)])
def test_a_checkpoint_resumes_with_the_batches_of_an_unbroken_run(ranks, checkpoint, done):
    for name, runs in cases(ranks):
        for run in runs:
            _, second, third = run["unbroken"]["epochs"]
            assert run[checkpoint]["epochs"] == [second[done:], third], name


def test_a_setup_that_cannot_be_right_says_what_to_change(ranks):
    wanted = {
        "trainer, batches of batches": "per_device_train_batch_size=1",
        "workers, no steps": "state_dict(steps=n)",
        "workers, late set_epoch": "Call it before the loader is iterated",
    }
    if len(ranks) > 1:
        names = ["accelerate, stateful", "accelerate, set_epoch", "accelerate, not dispatched"]
        wanted |= dict.fromkeys(names, "Leave the loader out of accelerator.prepare()")
    for rank in ranks:
        assert rank["errors"].keys() == wanted.keys()
        assert [name for name, words in wanted.items() if words not in rank["errors"][name]] == []


JAX_JOB = """
import json, multiprocessing, sys

def host(rank):
    import jax, tfrecord_io

    train = tfrecord_io.batches(sys.argv[1], features="id")
    jax.distributed.initialize("127.0.0.1:23456", 2, rank)
    splits = ("validation", None), ("validation", "auto"), ("train", 1)
    others = [tfrecord_io.batches(sys.argv[1], s, features="id", num_hosts=n) for s, n in splits]
    found = [[n for x, _ in each for n in x.tolist()] for each in (train, train, *others)]
    with open(f"{sys.argv[2]}/{rank}.json", "w") as file:
        json.dump(found, file)
    jax.distributed.shutdown()

hosts = [multiprocessing.get_context("fork").Process(target=host, args=(n,)) for n in (0, 1)]
for step in ("start", "join"):
    for each in hosts:
        getattr(each, step)()
sys.exit(any(each.exitcode for each in hosts))
"""


def test_a_jax_job_shares_what_is_shuffled_and_says_so_once(dataset, tmp_path):
    log = run_isolated("-c", JAX_JOB, dataset, tmp_path)
    hosts = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1))
    first, second, whole, shared, unshared = zip(*hosts, strict=True)
    assert len(set(flat(first))) == len(flat(first)) == 3584 and first != second
    assert [sorted(ids) for ids in (*whole, flat(shared))] == [list(VALIDATION)] * 3
    assert [sorted(ids) for ids in unshared] == [list(TRAIN)] * 2
    assert log.count("process 0 of 2") == log.count("process 1 of 2") == 1
