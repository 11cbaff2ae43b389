"""The worker processes of a local build. test_faults.py kills and interrupts them."""

import operator
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest

from beam_jobs import BuildError
from beam_jobs.processes import Interpreter
from beam_jobs.runners.executor import LocalExecutor
from beam_jobs.runners.failures import Cancelled
from beam_jobs.runners.limits import default_workers
from tests.building import Built, labelled

ROOT = Path(__file__).parents[3]


@contextmanager
def executor(workers):
    started = LocalExecutor(workers)
    try:
        yield started
    finally:
        started.shutdown()


def test_a_call_gets_its_element_and_constants_and_an_error_comes_back():
    with executor(2) as pool:
        divide = pool.bind(divmod, 7)
        assert [divide(number).result() for number in (7, 50)] == [(1, 0), (7, 1)]
        with pytest.raises(RuntimeError, match="TypeError"):
            divide("text").result()
        assert divide(8).result() == (1, 1)


def test_calls_that_wait_get_more_workers_up_to_the_limit():
    code = "__import__('time').sleep(0.2) or __import__('os').getpid()"
    with executor(3) as pool:
        run = pool.bind(eval, {})
        pids = {future.result() for future in [run(code) for _ in range(12)]}
    assert len(pids) == 3 and os.getpid() not in pids
    for pid in pids:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


def test_shutting_down_does_not_wait_for_a_call():
    with executor(1) as pool:
        futures = list(map(pool.bind(time.sleep), (0, 3600, 3600)))
        futures[0].result()
    assert [type(future.exception()) for future in futures[1:]] == [Cancelled, Cancelled]


def test_calls_one_after_another_share_a_worker_and_its_constants():
    with executor(4) as pool:
        kept = {}
        pids = {pool.bind(eval, kept)("__import__('os').getpid()").result() for _ in range(5)}
        pool.bind(exec, kept)("mark = 1").result()
        assert len(pids) == 1 and pool.bind(eval, kept)("mark").result() == 1


def test_a_worker_that_exits_fails_every_later_call_with_its_status():
    with executor(2) as pool:
        for future in map(pool.bind(os._exit), (3, 4)):
            with pytest.raises(BuildError, match=r"ended early \(exit status 3\)"):
                future.result()


def test_a_template_that_has_ended_is_reported_and_then_replaced():
    with executor(1) as pool:
        os.kill(pool._template.pid, signal.SIGKILL)
        with pytest.raises(BuildError, match="the process that starts workers has ended"):
            pool.bind(abs)(-1).result()
        pool._template.process.wait()
    with executor(1) as pool:
        assert pool.bind(abs)(-1).result() == 1


def test_an_interrupted_call_ends_its_process_so_that_no_other_call_gets_its_answer():
    child, code = Interpreter([]), f"import os, time; os.kill({os.getpid()}, 2); time.sleep(1)"
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        child.call(exec, code)
    signal.signal(signal.SIGINT, handler)
    assert not child.is_alive() and child.process.wait(60) == 1


def test_a_worker_has_neither_beam_nor_tensorflow_though_its_launcher_has():
    assert "tensorflow" in sys.modules
    with executor(1) as pool:
        modules = pool.bind(eval, {})("set(__import__('sys').modules)").result()
    assert "pyarrow" in modules and not modules & {"apache_beam", "tensorflow", "pandas"}


def test_each_builds_workers_get_the_folder_and_environment_of_that_moment(monkeypatch, tmp_path):
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        monkeypatch.setenv("EVENSHARD_TEST_NAME", name)
        with executor(1) as pool:
            call = pool.bind(operator.call)
            assert call(os.getcwd).result() == str(tmp_path / name)
            assert call(partial(os.getenv, "EVENSHARD_TEST_NAME")).result() == name


@pytest.mark.parametrize("how", ["file", "prompt"])
@pytest.mark.slow
def test_a_script_with_no_main_guard_runs_once(shop, how):
    """At a prompt, as in a notebook, `__main__` has no file and a build may be on any thread."""
    script = f"""
import signal, socket, threading, beam_jobs
print("started")
_ = signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # as a server may
socket.setdefaulttimeout(0.01)
options = dict(input={shop.file(labelled({"a": 90}))!r}, output={f"{shop.folder}/out"!r})
options |= dict(quiet=True, chunk_size=100, direct_num_workers=2, overwrite=True)
_ = beam_jobs.build_dataset(**options)
thread = threading.Thread(target=lambda: print(beam_jobs.build_dataset(**options).accounting.read))
thread.start(); thread.join()
"""
    source = shop.file(script, "script.py") if how == "file" else "-i"
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    options = {"cwd": shop.folder, "env": environment, "capture_output": True, "text": True}
    done = subprocess.run([sys.executable, source], input=script, check=True, **options)
    assert done.stdout.split() == ["started", "90"] and "Traceback" not in done.stderr
    assert sorted(Built(shop.folder / "out").column("id")) == list(range(90))


@pytest.mark.parametrize(
    ("listed", "files", "workers"),
    [
        ("0::/job", {"job/cpu.max": "max 100000", "job/memory.max": "max"}, 64),
        ("0::/job", {"job/cpu.max": "250000 100000"}, 3),
        ("0::/pod/job", {"pod/cpu.max": "400000 100000", "pod/job/cpu.max": "max 100000"}, 4),
        ("0::/not/mounted", {"memory.max": "2000000000"}, 5),
        ("0::/", {"memory.max": "100000000"}, 1),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "800000", "cpu/cpu.cfs_period_us": "100000"}, 8),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
        ("4:memory:/job", {"memory/job/memory.limit_in_bytes": "900000000"}, 2),
    ],
)
def test_the_default_workers_fit_the_container(shop, monkeypatch, listed, files, workers):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": 1 << 26, "SC_PAGE_SIZE": 4096}.get)
    shop.file(f"{listed}\n", "proc/self/cgroup")
    for name, text in files.items():
        shop.file(f"{text}\n", f"sys/fs/cgroup/{name}")
    assert default_workers(shop.folder) == workers
