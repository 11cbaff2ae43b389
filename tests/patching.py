"""Carries a test's changes of the code into the worker processes of the builds that it starts."""

import pickle
from functools import partial
from inspect import isclass, ismodule

import cloudpickle

from beam_jobs.runners import executor

_IN_WORKERS = ("beam_jobs", "readers", "tfrecord_io", "botocore", "google")
_ONLY_IN_LAUNCHER = ("beam_jobs.runners", "beam_jobs.stages", "tfrecord_io.streaming")


class _Call:
    """Unpickling it makes the call. The worker so never imports this module, nor the test's."""

    def __init__(self, function, *arguments):
        self._parts = function, arguments

    def __reduce__(self):
        return self._parts


def in_workers(call, patch=setattr):
    """Has each new worker make this call first. It gets a copy of all that the call refers to."""
    inherited, data = executor.inheritance, cloudpickle.dumps(_Call(call))
    patch(executor, "inheritance", lambda: [*inherited(), partial(pickle.loads, data)])


def also_in_workers(monkeypatch):
    patch = monkeypatch.setattr

    def patch_both(owner, name, *value, **options):
        home = owner.__name__ if ismodule(owner) else owner.__module__ if isclass(owner) else ""
        if home.startswith(_IN_WORKERS) and not home.startswith(_ONLY_IN_LAUNCHER):
            in_workers(partial(setattr, owner, name, *value), patch)
        patch(owner, name, *value, **options)

    monkeypatch.setattr = patch_both
    return monkeypatch
