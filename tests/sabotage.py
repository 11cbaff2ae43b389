"""Builds in a process of their own, in which something goes wrong at a chosen step."""

import multiprocessing
import os
import pkgutil
import resource
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from beam_jobs.build import main
from tests.patching import in_workers

# Each build is a fork of one process that has already imported Beam.
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["beam_jobs.launch", "beam_jobs.stages.graph"])

#: A function of each stage, and which of its calls is the one to go wrong.
STEPS = {
    "list": ("readers:list_inputs", 1),
    "lay out": ("beam_jobs.stages.graph:lay_out", 1),
    "scan": ("readers:scan", 2),
    "read": ("readers:read", 2),
    "plan": ("beam_jobs.partitioning.partitioner:make_plan", 1),
    "assign": ("beam_jobs.partitioning.assign:assign_shards", 2),
    "write": ("beam_jobs.output.shards:ShardWriter.write", 2),
    "publish": ("beam_jobs.output.folder:BuildFolder.publish", 1),
    "clear": ("beam_jobs.output.folder:BuildFolder.finish", 1),
}


class Build:
    """Starts at once. `fault` is one of this module's functions, called just before the step."""

    def __init__(self, folder, arguments, step, fault, *given):
        self._log = Path(folder) / f"log{time.monotonic_ns()}"
        arguments = [*map(str, arguments), "--quiet", "--direct_num_workers=1"]
        self._process = _CONTEXT.Process(
            target=_run, args=(self._log, arguments, step, fault, given), daemon=True
        )
        self._process.start()

    def end(self):
        """The exit status, and what it printed."""
        self._process.join(120)
        wait_until(lambda: not members(self._process.pid), 10)  # no process outlives its launcher
        return self._process.exitcode, self._log.read_text()


def members(group):
    """The ids of the living processes in a process group."""
    listed = subprocess.check_output(["ps", "-A", "-o", "pid=,pgid=,stat="], text=True)
    rows = map(str.split, listed.splitlines())
    return [int(pid) for pid, its, state in rows if int(its) == group and state[0] != "Z"]


def kill():
    """Kills the launcher. A worker that does so stays in its task, until that ends it too."""
    os.kill(int(os.environ["LAUNCHER"]), signal.SIGKILL)
    time.sleep(120)


def kill_worker():
    assert os.getpid() != int(os.environ["LAUNCHER"])
    os.kill(os.getpid(), signal.SIGKILL)


def interrupt():
    """As a terminal does, to every process of the build, and in the middle of a long task."""
    os.killpg(int(os.environ["LAUNCHER"]), signal.SIGINT)
    time.sleep(600)


def interrupt_in_vain():
    """As when the signal comes during a `__del__`, or inside a library's bare `except`."""
    with suppress(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)


def fill_the_disk():
    """From here on the kernel refuses to let any file grow past a few hundred bytes."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (400, 400))


def append_to(path):
    with open(path, "a") as file:
        file.write("999,a\n")


def pause(flag):
    """Makes the file `flag`, and goes on when it has been removed."""
    flag.touch()
    wait_until(lambda: not flag.exists())


def wait_until(holds, seconds=120):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def _run(log, arguments, step, fault, given):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.dup2(os.open(log, os.O_CREAT | os.O_WRONLY), 2)
    os.setpgid(0, 0)
    os.environ["LAUNCHER"] = str(os.getpid())
    sabotage = partial(_sabotage, step, fault, given)
    in_workers(sabotage)
    sabotage()
    sys.exit(main(arguments))


def _sabotage(step, fault, given):
    place, fatal_call = STEPS[step]
    owner, _, name = place.replace(":", ".").rpartition(".")
    owner = pkgutil.resolve_name(owner)
    work, calls = getattr(owner, name), []

    def sabotaged(*arguments, **options):
        calls.append(name)
        if len(calls) == fatal_call:
            fault(*given)
        return work(*arguments, **options)

    setattr(owner, name, sabotaged)
