"""Start the servers that .ci/cluster installs. The network is private, so ports are fixed."""

import os
import re
import signal
import socket
import subprocess
import time
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from ipaddress import ip_address
from pathlib import Path
from threading import Event, Thread

_LIFE = 1800  # seconds after which a server stops by itself


def tool(name):
    return Path(os.environ["EVENSHARD_TOOLS"]) / name


def wait_until(is_so, what, seconds=500):
    deadline = time.monotonic() + seconds
    while not (found := is_so()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.2)
    return found


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def new_listeners():
    """Yields a set, which gets the address of each socket that starts to listen in the block."""

    def listening():
        tables = (path.read_text() for path in Path("/proc/net").glob("tcp*"))
        rows = (line.split() for table in tables for line in table.splitlines())
        return {row[1] for row in rows if row[3] == "0A"}

    def watch():
        while not done.wait(0.05):
            for each in listening() - before:
                words = re.findall(".{8}", each.partition(":")[0])  # each is little-endian
                address = ip_address(b"".join(bytes.fromhex(word)[::-1] for word in words))
                found.add(getattr(address, "ipv4_mapped", None) or address)

    before, found, done = listening(), set(), Event()
    (thread := Thread(target=watch)).start()
    try:
        yield found
    finally:
        done.set()
        thread.join()


@contextmanager
def running(command, folder, port=None, **environment):
    """A server that works in `folder` and logs to `log` there."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "log").open("wb") as log:
        process = subprocess.Popen(
            ["timeout", str(_LIFE), *map(str, command)],
            cwd=folder,
            env=os.environ | environment,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        if port:
            wait_until(lambda: is_listening(port) or process.poll() is not None, command[0])
            assert process.poll() is None, (folder / "log").read_text()
        yield process
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        if port:  # the server itself may outlast `timeout` by a moment
            wait_until(lambda: not is_listening(port), f"{command[0]} to end")


@contextmanager
def serving(handler):
    """An HTTP server on a thread. Yields its port."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
