"""What `batches` learns from the training framework around it. No framework is imported here.

Lightning, Accelerate and transformers' Trainer tell a dataset neither that they divide its batches
nor where they resume. `find_caller` reads that from the call stack. tests/hosts holds it to the
current release of each.
"""

import multiprocessing
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from types import FrameType
from typing import Any, NamedTuple

_LIGHTNING = ("lightning", "pytorch_lightning")
_WRAPPERS = ("torch", "torchdata", "accelerate", "transformers", *_LIGHTNING)
#: Packages whose frames can lie between a wrapper and the loader.
_IN_BETWEEN = ("tfrecord_io", "multiprocessing")
_DONT_PREPARE = (
    "Leave the loader out of accelerator.prepare(), since `batches` takes each process's share "
    "itself. To save its state, use accelerator.register_for_checkpointing()."
)


class Job(NamedTuple):
    """A running `torch.distributed` or JAX job, and this process's place in it."""

    processes: int
    rank: int


class Worker(NamedTuple):
    """One of a DataLoader's `workers` processes. Those that start together have the same `seed`."""

    id: int
    workers: int
    seed: int


@dataclass
class Caller:
    """The wrappers that stand between a user's code and the loader."""

    read_ahead: int = 0  # batches that they take before they hand on the first
    divides_among: int = 1  # the processes among which Accelerate deals the batches
    in_a_row: int = 1  # the batches that a worker must make before the next worker's turn
    fit_start: tuple[int, int] | None = None  # a trainer's epoch and step, as its training starts
    is_trainer: bool = False  # it ends each epoch itself, after `len` batches
    is_lightning: bool = False  # it hands the batches to a model with no DataLoader between
    is_stateful: bool = False  # torchdata saves or loads the state, in step with its own count
    counts_epochs: bool = False  # a call of `set_epoch` is the wrapper's own, not the user's


def running_job() -> Job | None:
    """Returns the job of several processes that this process belongs to, if there is one."""
    torch, jax = sys.modules.get("torch.distributed"), sys.modules.get("jax")
    if torch and torch.is_available() and torch.is_initialized() and torch.get_world_size() > 1:
        return Job(torch.get_world_size(), torch.get_rank())
    if jax and jax.distributed.is_initialized() and jax.process_count() > 1:
        return Job(jax.process_count(), jax.process_index())
    return None


def current_worker() -> Worker | None:
    data = sys.modules.get("torch.utils.data")
    found = data and data.get_worker_info()
    return Worker(found.id, found.num_workers, found.seed - found.id) if found else None


def training_process() -> int:
    """Returns the id of this process or, in a DataLoader's worker, of its parent."""
    parent = multiprocessing.parent_process()
    return parent.pid if parent and parent.pid and current_worker() else os.getpid()


def register_as_iterable(kind: type) -> None:
    """Makes PyTorch, if it is imported, iterate instances of `kind` and give them no sampler."""
    if iterable := getattr(sys.modules.get("torch.utils.data"), "IterableDataset", None):
        iterable.register(kind)


def as_tensors(batch: Any) -> Any:
    """Converts a batch's arrays as a DataLoader does."""
    return sys.modules["torch.utils.data"].default_convert(batch)


def find_caller(inherited: Caller | None = None) -> Caller:
    """Describes the wrappers on the call stack. Raises ValueError if they can't work.

    A forked worker's stack goes on into its parent's. A spawned worker's doesn't, so the parent
    passes on what it found as `inherited`.
    """
    caller, packages = replace(inherited or Caller()), []
    loader_type = getattr(sys.modules.get("torch.utils.data"), "DataLoader", ())
    loader: Any = None
    for package, frame in _wrapper_frames():
        packages.append(package)
        names, function = frame.f_locals, frame.f_code.co_name
        owner = names.get("self")
        if package == "accelerate":
            _note_accelerate(caller, owner, function)
        elif package == "transformers" and "epochs_trained" in names:
            caller.is_trainer = caller.counts_epochs = True
            if names.get("epoch") == names["epochs_trained"]:  # it skips the steps itself
                caller.fit_start = names["epoch"], 0
        elif package in _LIGHTNING and type(owner).__name__ == "_FitLoop":
            caller.is_trainer = True
            if function == "setup_data":
                caller.fit_start = _lightning_start(owner)
        elif isinstance(owner, loader_type):
            loader = owner
    if loader is not None:
        _check_loader(loader, caller.divides_among)
        caller.read_ahead = loader.num_workers * (loader.prefetch_factor or 0) * caller.in_a_row
        caller.read_ahead += caller.divides_among if "accelerate" in packages else 0
    direct = packages[0] if packages else ""
    caller.is_lightning, caller.is_stateful = direct in _LIGHTNING, direct == "torchdata"
    return caller


def _wrapper_frames() -> Iterator[tuple[str, FrameType]]:
    """Yields the wrappers' frames with their packages, innermost first, up to a user's code."""
    frame: FrameType | None = sys._getframe()
    while frame:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package in _WRAPPERS:
            yield package, frame
        elif package not in _IN_BETWEEN:
            return
        frame = frame.f_back


def _note_accelerate(caller: Caller, wrapper: Any, function: str) -> None:
    """Adds to `caller` what a method of one of Accelerate's objects does with the batches."""
    caller.counts_epochs |= function == "__iter__"
    if type(wrapper).__name__ == "DataLoaderDispatcher":
        caller.divides_among = sys.modules["accelerate"].PartialState().num_processes
    elif type(wrapper).__name__ == "IterableDatasetShard":  # which runs inside each worker
        if wrapper.batch_size is None:
            raise ValueError(
                f"Accelerate can't divide a loader with batch_size=None. {_DONT_PREPARE}"
            )
        caller.divides_among = caller.in_a_row = wrapper.num_processes


def _check_loader(loader: Any, divides_among: int) -> None:
    if divides_among > 1 and hasattr(loader, "state_dict"):
        raise ValueError(
            "Accelerate reads this loader on one process and saves its state from all, so a "
            f"resumed run would repeat batches. {_DONT_PREPARE}"
        )
    if (size := loader.batch_size) not in (None, 1):
        raise ValueError(
            f"A DataLoader with batch_size={size} would make batches of these batches. Give it "
            "batch_size=None. Give transformers' Trainer tfrecord_io.examples(...)"
            ".for_transformers(); or keep these batches, with per_device_train_batch_size=1, "
            "per_device_eval_batch_size=1, accelerator_config={'dispatch_batches': False} and "
            "data_collator=operator.itemgetter(0)."
        )


def _lightning_start(loop: Any) -> tuple[int, int]:
    """Returns the epoch and step from which Lightning's fit loop will go on.

    Lightning saves no state for a plain DataLoader, and loads none from an epoch's end.
    """
    # `estimated_stepping_batches` sets the data up before the loop has been restored.
    loops = loop.trainer._checkpoint_connector._loaded_checkpoint.get("loops", {})
    saved = loops.get("fit_loop", {})
    epochs = saved.get("epoch_progress", loop.epoch_progress.state_dict())["current"]
    steps = saved.get("epoch_loop.batch_progress", loop.epoch_loop.batch_progress.state_dict())
    is_unfinished = epochs["started"] > epochs["processed"] or loop.max_steps != -1
    if epochs["started"] and is_unfinished and not steps["is_last_batch"]:
        return epochs["started"] - 1, steps["current"]["processed"]
    return epochs["started"], 0
