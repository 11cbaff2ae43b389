"""Flink itself: inside the job server, and as a cluster of separate processes."""

import os
import sys

import pandas as pd
import pyarrow.compute as pc
import pytest

from beam_jobs import BuildError, build_dataset
from beam_jobs.build import main
from beam_jobs.output.shards import ShardWriter
from tests.building import Built
from tests.cluster import flink
from tests.cluster.cases import CASES, ROOT, Case, build, from_guide, shards, verify
from tests.cluster.servers import new_listeners, running, wait_until
from tests.kinds import KINDS

pytestmark = pytest.mark.cluster

TABLE = CASES["table"]
POOL_PORT = 50000


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_flink_gives_the_same_bytes_and_listens_only_on_loopback(case, inputs, expected, tmp_path):
    with new_listeners() as addresses:
        build(*case.arguments(inputs, tmp_path), *flink.flags("[local]"))
    assert addresses and all(each.is_loopback for each in addresses), addresses
    assert shards(tmp_path) == expected(case)
    assert not list(tmp_path.rglob(".work"))


def test_a_transform_is_fitted_there(inputs, tmp_path):
    case = Case(TABLE.pattern, f"{TABLE.flags} --normalize x --fill-missing x=median")
    build(*case.arguments(inputs, tmp_path / "flink"), *flink.flags("[local]"))
    assert main(case.arguments(inputs, tmp_path / "direct")) == 0
    there, here = Built(tmp_path / "flink"), Built(tmp_path / "direct")
    assert there.column("run") == here.column("run")
    assert there.column("x") == pytest.approx(here.column("x"), abs=1e-6)


def test_folds_like_and_append_give_the_same_bytes(shop):
    kind = KINDS["sequences"]
    options = ["--sequence-id=id", "--order-by=t", "--label=y", "--normalize=sequence"]
    old, new = kind.file(shop, range(30)), kind.file(shop, range(30, 40))
    for name, runner in (("flink", flink.flags("[local]")), ("direct", [])):
        out = shop.folder / name
        like = ["--like", out / "folds/fold-1"]
        build("--input", old, *options, "--folds=2", "--output", out / "folds", *runner)
        build("--input", old, *like, "--output", out / "like", *runner)
        build("--input", new, "--append", "--output", out / "like", *runner)
        assert not list(out.rglob(".work")) and not list(out.glob("folds/shards-*"))
    for name in ("folds/fold-0", "folds/fold-1", "like"):
        there, here = (Built(shop.folder / runner / name) for runner in ("flink", "direct"))
        assert [p.read_bytes() for p in there.paths()] == [p.read_bytes() for p in here.paths()]
        assert there.also_in_training == here.also_in_training
    assert there.column("id") == list(range(40))


def test_a_forecast_and_its_append_give_the_same_bytes(shop):
    header, *rows = KINDS["known future"].content(range(9))
    old, new = shop.file([header, *rows[:63]]), shop.file([header, *rows[63:]])
    towns = shop.file([("id", "town"), *((n, "ab"[n % 2]) for n in range(9))])
    prices = shop.file([("item", "price"), (0, 0.5), (1, 20), (2, 900)])
    options = ["--sequence-id=id", "--split-by-time=date,hour", "--splits=train=0.6,test=0.4"]
    options += ["--join", towns, "--join-on=id", "--join", prices, "--join-on=item"]
    options += ["--window=2", "--horizon=1", "--stride=1", "--where=hour != 1", "--id=hour"]
    options += ["--one-hot=wind,town", "--max-categories=3", "--vocabulary=item", "--log=price"]
    options += ["--fill-missing=x=median"]  # with the periods, sixteen passes in a row
    options += ["--future=wind,price", "--target=x", "--weight=w", "--sequence-label=last"]
    for name, runner in (("flink", flink.flags("[local]")), ("direct", [])):
        build("--input", old, *options, "--chunk-size=400", "--output", shop.folder / name, *runner)
        build("--input", new, "--append", "--output", shop.folder / name, *runner)
    there, here = Built(shop.folder / "flink"), Built(shop.folder / "direct")
    assert [p.read_bytes() for p in there.paths()] == [p.read_bytes() for p in here.paths()]
    assert there.also_in_training == here.also_in_training
    assert sorted(set(there.column("hour"))) == [2, 3, 4, 21, 22]


def test_a_job_that_finds_only_copies_changes_nothing(shop):
    first, copy = shop.build("x\n1\n2\n"), shop.file("x\n1\n2\n")
    log = build("--input", copy, "--append", "--output", first.folder, *flink.flags("[local]"))
    assert "is a copy" in log and Built(first.folder).manifest == first.manifest


def test_a_worker_that_fails_in_the_middle_of_a_shard_changes_nothing(
    inputs, expected, tmp_path, monkeypatch
):
    write, calls = ShardWriter.write, []

    def fail_once(writer, index, rows, *files):
        calls.append(index)
        if len(calls) == 2:
            write(writer, index, rows[: len(rows) // 2], *files)
            raise RuntimeError("the worker died")
        return write(writer, index, rows, *files)

    wanted = expected(TABLE)
    monkeypatch.setattr(ShardWriter, "write", fail_once)  # workers are threads of this process
    here = {"out/": tmp_path, "table.csv": inputs / "table.csv", "flink.jar": flink.jar()}
    assert main(from_guide("Try Flink on one machine", here)) == 0
    assert calls.count(calls[1]) > 1 and shards(tmp_path) == wanted
    assert len([path for path in tmp_path.rglob("*") if "tfrecord" in path.name]) == 2 * len(wanted)


def test_bad_data_gets_its_message(shop, tmp_path):
    path = shop.file("x,y\n1,2\n3\n")
    log = build("--input", path, "--output", tmp_path / "out", *flink.flags("[local]"), status=1)
    assert log.startswith(f"error: {path} line 3") and "Traceback" not in log, log
    assert not (tmp_path / "out").exists()


def job_states():
    """One for each id. Flink's own totals count a job twice while it is being archived."""
    return list({job["jid"]: job["state"] for job in flink.ask("jobs/overview")["jobs"]}.values())


@pytest.fixture
def cluster(environment, tmp_path, request):
    """A JobManager, a TaskManager with two slots, and a pool that starts Python workers."""
    pool = [sys.executable, "-m", "apache_beam.runners.worker.worker_pool_main"]
    with (
        flink.cluster(tmp_path, keeps_workers=getattr(request, "param", True)),
        running(
            [*pool, f"--service_port={POOL_PORT}"],
            tmp_path / "pool",
            POOL_PORT,
            PYTHONPATH=str(ROOT),
            PATH=os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"],
        ),
    ):
        workers = f"--environment_type=EXTERNAL --environment_config=localhost:{POOL_PORT}"
        yield [*flink.flags(), *workers.split()]


@pytest.mark.parametrize("cluster", [False], ids=["new workers for each step"], indirect=True)
def test_a_cluster_publishes_to_a_store_after_the_launcher_has_gone(
    cluster, s3, inputs, expected, tmp_path
):
    s3.upload(inputs, "raw")
    here = {"s3://my-bucket": s3.url, "jobmanager": "127.0.0.1", "parallelism=64": "parallelism=2"}
    arguments = from_guide("Submit to a Flink cluster", here | {"flink.jar": flink.jar()})
    assert "submitted" in build(*arguments, "--no_wait_until_finish")
    assert "out/manifest.json" not in s3.names()
    wait_until(lambda: {"FINISHED", "FAILED"} & set(job_states()), "the job")
    assert job_states() == ["FINISHED"] and not s3.strays("out")
    copy = s3.download("out", tmp_path / "copy")
    assert shards(copy) == expected(TABLE)
    verify(copy)


def test_a_frame_and_a_lambda_reach_the_workers(cluster, s3, inputs, tmp_path):
    beam = dict(flag.removeprefix("--").split("=", 1) for flag in cluster)
    frame, factor = pd.read_csv(inputs / "table.csv"), 3
    flags = {"input": frame, "label": "y", "num_shards": 3, "chunk_size": "4KB", "quiet": True}
    flags["map"] = lambda rows: rows.append_column("z", pc.multiply(rows["x"], factor))
    build_dataset(**flags, output=tmp_path / "here")
    assert "z" in build_dataset(**flags, **beam, output=f"{s3.url}/out").features
    assert shards(s3.download("out", tmp_path / "copy")) == shards(tmp_path / "here")
    assert 1 <= (tmp_path / "pool/log").read_text().count("Starting worker") <= 2

    flags |= {"map": lambda rows: rows["absent"], "chunk_size": None}
    with pytest.raises(BuildError) as caught:
        build_dataset(**flags, **beam, output=f"{s3.url}/failed")
    assert str(caught.value).startswith(
        "--map <function <lambda>> failed on <frame> rows 1 to 6000"
    )
    assert f'File "{__file__}"' in str(caught.value) and 'rows["absent"]' in str(caught.value)
    assert "failed/manifest.json" not in s3.names()
