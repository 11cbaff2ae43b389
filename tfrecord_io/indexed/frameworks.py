"""Detects the training framework that is calling `batches`, without importing any framework.

Lightning, Accelerate and transformers' Trainer don't tell a dataset that they divide its batches,
or where they resume. `find_caller` reads that from the call stack. tests/hosts checks it against
the current release of each.
"""

import inspect
import math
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
#: The methods in which a user's own dataset passes a wrapper's call on to the loader.
_DELEGATED = ("__iter__", "__next__", "__len__", "state_dict", "load_state_dict", "set_epoch")
_DONT_PREPARE = (
    "Leave the loader out of accelerator.prepare(), since `batches` takes each process's share "
    "itself. To save its state, use accelerator.register_for_checkpointing()."
)


class Rank(NamedTuple):
    """The size of a `torch.distributed` or JAX job, and this process's number in it."""

    processes: int
    rank: int


class Worker(NamedTuple):
    """One of a DataLoader's `workers` processes. Workers started together share a `seed`."""

    id: int
    workers: int
    seed: int


class Training(NamedTuple):
    """The current position of a Lightning or transformers Trainer in its run."""

    run: int  # tells one trainer from another
    trained: int  # grows as it trains
    epoch: int
    step: int
    is_starting: bool  # it is about to train from that place, whatever came before
    cycles_for: int = 0  # the steps of an epoch in which it starts its shorter loaders again
    is_spare: bool = False  # it will end a finished epoch once more, after one batch if it gets any


@dataclass
class Caller:
    """The wrappers that stand between a training loop and the loader."""

    training: Training | None = None
    read_ahead: int = 0  # batches that they take before they hand on the first
    divides_among: int = 1  # the processes among which Accelerate deals the batches
    in_a_row: int = 1  # the batches that a worker must make before the next worker's turn
    skips: bool = False  # Accelerate skips the batches that an earlier run has used
    counts_epochs: bool = False  # a call of `set_epoch` is the wrapper's own, not the user's
    is_lightning: bool = False  # it hands the batches to a model with no DataLoader between
    is_stateful: bool = False  # torchdata saves or loads the state, in step with its own count
    users_wrapper: Any = None  # the user's own dataset or generator around the loader
    asks_for_worker: bool = False  # its code calls `get_worker_info`


def running_job() -> Rank | None:
    """Returns the job of several processes that this process belongs to, if there is one."""
    torch, jax = sys.modules.get("torch.distributed"), sys.modules.get("jax")
    if torch and torch.is_available() and torch.is_initialized() and torch.get_world_size() > 1:
        return Rank(torch.get_world_size(), torch.get_rank())
    if jax and jax.distributed.is_initialized() and jax.process_count() > 1:
        return Rank(jax.process_count(), jax.process_index())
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
    """Registers `kind` as a PyTorch IterableDataset, if PyTorch is imported."""
    if iterable := getattr(sys.modules.get("torch.utils.data"), "IterableDataset", None):
        iterable.register(kind)


def as_tensors(batch: Any) -> Any:
    """Converts a batch's arrays as a DataLoader does."""
    return sys.modules["torch.utils.data"].default_convert(batch)


def find_caller(inherited: Caller | None = None) -> Caller:
    """Describes the wrappers on the call stack. Raises ValueError if they can't work.

    A forked worker's stack includes its parent's frames. A spawned worker's doesn't, so the parent
    passes on what it found as `inherited`.
    """
    caller, packages = replace(inherited or Caller()), []
    loader_type = getattr(sys.modules.get("torch.utils.data"), "DataLoader", ())
    loader: Any = None
    for package, frame in _wrapper_frames():
        packages.append(package)
        names, function = frame.f_locals, frame.f_code.co_name
        owner: Any = names.get(frame.f_code.co_varnames[0]) if frame.f_code.co_argcount else None
        if package in ("torch", "torchdata") and isinstance(owner, loader_type):
            loader = owner
        elif package not in _WRAPPERS:
            if loader is None:  # code around the DataLoader, such as tqdm, changes nothing
                caller.users_wrapper = owner if function in _DELEGATED else function
                caller.asks_for_worker |= "get_worker_info" in frame.f_code.co_names
        elif package == "accelerate":
            _note_accelerate(caller, owner, function)
        elif function == "evaluation_loop" or type(owner).__name__ == "_EvaluationLoop":
            break  # the training loop further out doesn't describe this loader
        elif package == "transformers" and "epochs_trained" in names and "epoch" in names:
            epoch, trained = names["epoch"], owner.state.global_step  # it skips steps itself
            is_starting = epoch == names["epochs_trained"]
            caller.training = Training(id(owner), trained, epoch, 0, is_starting)
            caller.counts_epochs = True
        elif type(owner).__name__ == "_FitLoop":
            caller.training = _lightning_training(owner, is_setting_up=function == "setup_data")
            break
    if loader is not None:
        if caller.users_wrapper is None:
            _check_loader(loader, caller.divides_among)
        caller.read_ahead = loader.num_workers * (loader.prefetch_factor or 0) * caller.in_a_row
        caller.read_ahead += caller.divides_among if "accelerate" in packages else 0
    caller.is_lightning = bool(packages) and packages[0] in _LIGHTNING
    caller.is_stateful = "torchdata" in packages
    return caller


def _wrapper_frames() -> Iterator[tuple[str, FrameType]]:
    """Yields the wrappers' frames with their packages, innermost first, up to the training loop."""
    frame: FrameType | None = sys._getframe()
    while frame:
        package, code = frame.f_globals.get("__name__", "").partition(".")[0], frame.f_code
        if package not in _IN_BETWEEN:
            delegates = code.co_name in _DELEGATED or code.co_flags & inspect.CO_GENERATOR
            if not (package in _WRAPPERS or delegates):
                return
            yield package, frame
        frame = frame.f_back


def _note_accelerate(caller: Caller, wrapper: Any, function: str) -> None:
    """Records in `caller` how this Accelerate method divides or skips batches."""
    caller.counts_epochs |= function == "__iter__"
    caller.skips |= function == "__iter__" and bool(getattr(wrapper, "skip_batches", 0))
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
            "Accelerate reads this loader on one process but saves its state from all processes, "
            f"so a resumed run would repeat batches. {_DONT_PREPARE}"
        )
    collator = getattr(loader.collate_fn, "data_collator", None)  # Trainer wraps it
    size, stacks = loader.batch_size, getattr(collator, "__module__", "").startswith("transformers")
    if size not in (None, 1) or stacks:
        raise ValueError(
            f"A DataLoader with batch_size={size} would batch these batches again. Give it "
            "batch_size=None. For transformers' Trainer, use "
            "tfrecord_io.examples(...).for_transformers(). Or keep these batches, and set "
            "per_device_train_batch_size=1, per_device_eval_batch_size=1, "
            "accelerator_config={'dispatch_batches': False} and "
            "data_collator=operator.itemgetter(0)."
        )


def _lightning_training(loop: Any, is_setting_up: bool) -> Training:
    """Returns where Lightning's fit loop is, or will be once it has restored a checkpoint.

    Lightning's own state handling is not enough: it saves no state for a plain DataLoader, and
    loads none at the end of an epoch.
    """
    limits = getattr(loop._combined_loader, "limits", None) or ()
    cycles = len(limits) > 1 and loop._combined_loader._mode == "max_size_cycle"
    # `estimated_stepping_batches` sets the data up before the loop has been restored.
    checkpoint = loop.trainer._checkpoint_connector._loaded_checkpoint
    saved = checkpoint.get("loops", {}).get("fit_loop", {})
    epochs = saved.get("epoch_progress", loop.epoch_progress.state_dict())["current"]
    batches = saved.get("epoch_loop.batch_progress", loop.epoch_loop.batch_progress.state_dict())
    trained, done = batches["total"]["processed"], batches["current"]["processed"]
    is_last = batches["is_last_batch"] and done == batches["current"]["ready"]
    epoch, is_spare = epochs["processed"], False
    if not is_setting_up:
        step = done
    elif loop.max_steps != -1 and 0 < (length := max(limits, default=0)) < math.inf:
        # Here Lightning goes on within an epoch that it has already counted as finished.
        step = 0 if is_last else done
        epoch = math.ceil((trained - step) / length)
        is_resuming = bool(saved or loop.is_resuming)
        is_spare = is_resuming and is_last and done == batches["current"]["completed"]
    else:
        is_unfinished = epochs["started"] > epoch
        epoch, step = (epoch, done) if is_unfinished and not is_last else (epoch + is_unfinished, 0)
    cycles_for = max(limits) if cycles else 0
    return Training(id(loop), trained, epoch, step, is_setting_up, cycles_for, is_spare)
