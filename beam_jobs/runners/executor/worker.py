"""A worker process's program, and the messages that the launcher sends it."""

import os
import pickle
import sys
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, NoReturn

from beam_jobs.runners.executor.template import ONE_THREAD


class Call(NamedTuple):
    """Asks for `function(element, *constants)`. A constant is sent once, and later only named."""

    function: Callable[..., Any]
    element: Any
    constants: tuple[int, ...]


class Outcome(NamedTuple):
    """What a call returned, or else the traceback of what it raised."""

    result: Any = None
    failure: str | None = None


def inheritance() -> list[Callable[[], object]]:
    """The calls that give a worker this process's present environment, folder and search path."""
    calls: list[Callable[[], object]] = [partial(_inherit, dict(os.environ), list(sys.path))]
    with suppress(FileNotFoundError):  # it was removed, and absolute paths still work
        calls.append(partial(os.chdir, os.getcwd()))
    mask = os.umask(0o077)  # it can only be read by setting it
    os.umask(mask)
    return [*calls, partial(os.umask, mask)]


def serve(line: Connection) -> NoReturn:
    """Makes the calls that set it up, and then answers each `Call` with an `Outcome`."""
    for set_up in line.recv():
        set_up()
    constants: dict[int, Any] = {}
    while True:
        new, call = line.recv()
        try:
            constants.update((key, pickle.loads(data)) for key, data in new.items())
            function, element, keys = pickle.loads(call)
            answer = pickle.dumps(Outcome(function(element, *(constants[key] for key in keys))))
        except Exception:
            answer = pickle.dumps(Outcome(failure=traceback.format_exc()))
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()  # a worker ends by being killed
        line.send_bytes(answer)


def _inherit(variables: Mapping[str, str], path: list[str]) -> None:
    os.environ.clear()
    os.environ.update({**variables, **ONE_THREAD})
    time.tzset()
    sys.path[:] = path
