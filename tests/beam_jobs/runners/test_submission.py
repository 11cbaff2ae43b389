"""What is settled before a job is submitted anywhere."""

import pickle
import subprocess
import sys
import zipfile
from importlib import metadata

import apache_beam as beam
import pytest

import readers
import tfrecord_io
from beam_jobs import UsageError, build_dataset
from beam_jobs.options.resolve import resolve
from beam_jobs.options.settings import check
from beam_jobs.output.folder import BuildFolder
from beam_jobs.runners import staging
from beam_jobs.runners.choose import choose_runner
from beam_jobs.stages import graph
from beam_jobs.tasks.job import Job
from tfrecord_io import storage

FLINK = {"runner": "FlinkRunner", "flink_master": "flink.invalid:8081"}
NO_WAIT = {"no_wait_until_finish": True}
URLS = {"input": "s3://bucket/in.csv", "output": "s3://bucket/out"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (URLS | FLINK | {"input": "in.csv"}, "--input in.csv is on this machine"),
        (URLS | {"runner": "DataflowRunner", "output": "out"}, "--output out is on this machine"),
        (URLS | FLINK | {"s3_secret_access_key": "x"}, "would copy --s3_secret_access_key"),
        (URLS | FLINK | NO_WAIT | {"preprocessing_fn": "a:b"}, "--preprocessing-fn takes two jobs"),
        (URLS | {"runner": "DaskRunner"}, "wrong results"),
        (URLS | {"input": "s3://key:secret@bucket/in.csv"}, "can't hold credentials"),
        (URLS | {"input": "ftp://bucket/in.csv", "output": "ftp://bucket/out"}, "gs://, s3://"),
    ],
)
def test_a_job_that_could_not_work_is_refused(options, message):
    with pytest.raises(UsageError, match=message):
        build_dataset(**options)


def test_a_job_with_fitted_flags_need_not_be_waited_for():
    settings, arguments = check(URLS | FLINK | NO_WAIT | {"normalize": "x"})
    runner, _ = choose_runner(arguments, resolve(settings))
    assert not runner.runs_here


def test_flink_shuffles_no_rows_since_it_holds_a_bundles_output():
    settings, arguments = check(URLS | FLINK)
    assert not choose_runner(arguments, resolve(settings))[0].shuffles_rows


def test_workers_get_the_library_for_a_pretrained_tokenizer_whose_file_may_be_local():
    def libraries(how):
        settings, arguments = check(URLS | FLINK | {"tokenize": f"text={how}"})
        return choose_runner(arguments, resolve(settings))[0]._libraries

    assert libraries("tokenizer.json") - libraries("chars") == {"tokenizers"}
    assert "tensorflow" not in libraries("tokenizer.json")


def test_only_a_users_function_needs_tensorflow_transform_and_a_launcher_may_lack_it(tmp_path):
    def libraries(**flags):
        settings, arguments = check(URLS | FLINK | flags)
        return choose_runner(arguments, resolve(settings))[0]._libraries

    assert libraries(normalize="x") - libraries() == {"tensorflow", "tensorflow-metadata"}
    assert "tensorflow-transform" in libraries(preprocessing_fn="a:b")
    with zipfile.ZipFile(staging.pack(tmp_path, ["not-installed"])) as wheel:
        listed = wheel.read("evenshard_worker-0.dist-info/METADATA").decode()
    assert "Requires-Dist: not-installed\n" in listed


def test_a_missing_extra_is_named(monkeypatch):
    def absent(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "distribution", absent)
    with pytest.raises(UsageError, match=r"pip install '\.\[s3\]'.*pip install boto3"):
        build_dataset(**URLS)


def test_the_loader_says_how_to_copy_a_dataset_from_s3():
    with pytest.raises(tfrecord_io.DatasetError, match="aws s3 sync s3://bucket/out"):
        tfrecord_io.steps_per_epoch("s3://bucket/out")  # refused before any request


def test_the_workers_wheel_has_every_module_and_the_launchers_versions(tmp_path):
    with zipfile.ZipFile(staging.pack(tmp_path, ["pyarrow"])) as wheel:
        assert {"beam_jobs/encoding/encode.py", "readers/scratch.py"} < set(wheel.namelist())
        listed = wheel.read("evenshard_worker-0.dist-info/METADATA").decode()
    assert f"Requires-Dist: pyarrow=={metadata.version('pyarrow')}\n" in listed


@pytest.mark.slow
def test_a_million_files_are_in_no_graph_and_in_few_elements(monkeypatch):
    def walk(folder, depth=None):
        paths = (f"{folder}/{index % 10}/{index}.csv" for index in range(1_000_000))
        return (storage.FileStatus(path, 5000, 0) for path in paths)

    monkeypatch.setattr(storage, "walk", walk)
    monkeypatch.setattr(storage, "status", lambda path: None)
    options = URLS | {"input": "s3://bucket/*/*.csv", "per_file": True, "dedupe": True}
    spec = resolve(check(options | {"split_by_time": "when"})[0])
    job = Job(spec, BuildFolder.new(URLS["output"], None, runs_here=False), runs_here=False)
    pipeline = beam.Pipeline("FnApiRunner")
    graph.lay_out(pipeline, job)
    assert pipeline.to_runner_api().ByteSize() < 1e6
    runs = list(readers.list_inputs(spec.reading))
    assert sum(len(run.paths) for run in runs) == 1_000_000
    assert len(runs) < 1000 and max(len(pickle.dumps(run)) for run in runs) < 1e6


def test_the_wheel_asks_for_every_library_that_a_worker_imports():
    script = """
import sys
wanted, plain = set(), __builtins__.__import__
def noting(name, scope=None, *rest, **more):
    if (scope or {}).get("__name__", "").startswith(("beam_jobs", "readers", "tfrecord_io")):
        wanted.add(name.split(".")[0])
    return plain(name, scope, *rest, **more)
__builtins__.__import__ = noting
from beam_jobs.runners import template
template._prepare()
print(*wanted - {*sys.stdlib_module_names, "beam_jobs", "readers", "tfrecord_io", ""})
"""
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    not_ours = {"llvmlite", "dateutil", "pandas"}  # Numba's own, and what Arrow looks for
    assert set(imported) - not_ours == {name.split(".")[0] for name in staging.LIBRARIES}
