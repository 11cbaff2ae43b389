"""A Flink cluster of separate processes, each with a heap of 1 GB."""

import json
from contextlib import contextmanager
from http import HTTPStatus
from urllib.error import HTTPError
from urllib.request import urlopen

from tests.cluster.servers import running, tool, wait_until

REST_PORT = 8081

_MEMORY = {
    "network.min": "512m",
    "network.max": "512m",
    "managed.size": "256m",
    "task.heap.size": "896m",
    "task.off-heap.size": "128m",
    "framework.heap.size": "128m",
    "framework.off-heap.size": "128m",
    "jvm-metaspace.size": "256m",
    "jvm-overhead.min": "192m",
    "jvm-overhead.max": "192m",
}


def jar():
    return tool("flink/target/flink.jar")


def flags(master=f"127.0.0.1:{REST_PORT}"):
    """What leads a build to that Flink."""
    others = f"--runner=FlinkRunner --flink_version=1.20 --flink_master={master} --parallelism=2"
    return [f"--flink_job_server_jar={jar()}", *others.split()]


def ask(path):
    with urlopen(f"http://127.0.0.1:{REST_PORT}/{path}") as answer:
        return json.load(answer)


def _slots():
    try:
        return ask("overview")["slots-total"]
    except HTTPError as error:
        if error.code != HTTPStatus.SERVICE_UNAVAILABLE:  # which it is until a leader is elected
            raise
        return 0


@contextmanager
def cluster(folder, keeps_workers=False):
    """A JobManager, and a TaskManager with two slots.

    Beam keeps Python workers between steps only if Flink's own class loader has loaded it. That
    loader doesn't see the job's jar, so it is only for workers that need no staged file.
    """
    order = f"-Dclassloader.resolve-order={'parent' if keeps_workers else 'child'}-first"
    settings = {
        "jobmanager.rpc.address": "127.0.0.1",
        "rest.address": "127.0.0.1",
        "io.tmp.dirs": folder,
        "taskmanager.host": "127.0.0.1",
        "taskmanager.numberOfTaskSlots": 2,
        "taskmanager.cpu.cores": 2,
    } | {f"taskmanager.memory.{key}": size for key, size in _MEMORY.items()}
    (folder / "config.yaml").write_text("".join(f"{k}: {v}\n" for k, v in settings.items()))

    def java(main_class):
        opens = [f"--add-opens=java.base/java.{name}=ALL-UNNAMED" for name in ("lang", "util")]
        main_class = f"org.apache.flink.runtime.{main_class}"
        memory = "-Xmx1g", "-XX:MaxDirectMemorySize=1g"
        return ["java", *memory, *opens, "-cp", jar(), main_class, "--configDir", folder]

    with (
        running(java("entrypoint.StandaloneSessionClusterEntrypoint"), folder / "jm", REST_PORT),
        running([*java("taskexecutor.TaskManagerRunner"), order], folder / "tm"),
    ):
        wait_until(_slots, "the TaskManager")
        yield
