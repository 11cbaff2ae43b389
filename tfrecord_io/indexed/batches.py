"""`batches`: a stored split as NumPy batches. docs/indexed.md is the manual."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from multiprocessing.context import get_spawning_popen
from operator import index as as_index
from typing import Any, Literal, Unpack

from tfrecord_io.dataset_files import PathLike
from tfrecord_io.errors import needing_libraries
from tfrecord_io.indexed import frameworks
from tfrecord_io.indexed.frameworks import Caller, Rank, Worker
from tfrecord_io.indexed.iteration import Walk, follow_trainer
from tfrecord_io.indexed.progress import Begun, EpochStage, Place, RunState, SharedRunState
from tfrecord_io.indexed.series import BatchSource, Hosts, Series, SplitSource
from tfrecord_io.loading.checks import check_integer, invalid
from tfrecord_io.loading.options import SharedArguments, group_arguments, show_keywords

_STATE_KEYS = ("epoch", "examples", "bucket_size", "series")


def batches(
    path: PathLike,
    split: str | None = None,
    *,
    num_hosts: int | Literal["auto"] | None = None,
    host_index: int | None = None,
    cache: PathLike | None = None,
    **arguments: Unpack[SharedArguments],
) -> "Batches":
    """Returns one split of a dataset as batches of NumPy arrays. It needs no TensorFlow.

    A batch is `(x, y)`, or `(x, y, weight)` if the dataset was built with --weight. Each iteration
    is the next epoch.

    Args:
        path: The dataset's folder, which was the build's `--output`.
        split: The name of a split, such as "validation". The default is the training split.
        features: The features in `x`. One name gives an array, and a list gives a dict. Each
            sequence also offers `NAME_length` and `NAME_mask`.
        supervised: False gives one flat dict of all stored features, instead of `(x, y)`.
        one_hot: Gives the label as a one-hot vector, instead of a class index.
        batch_size: The number of examples in a batch on one host. The default is 32.
        drop_remainder: Drops an epoch's last batch if it is short.
        pad_last_batch: Fills the last batch with copies of real rows, and adds a weight that is
            0 for those copies.
        shuffle: Whether each epoch has a new order. By default only the training split does.
        seed: Decides the order of every epoch.
        repeat: Repeats forever. `steps_per_epoch` returns the length of an epoch.
        padding, truncating: The side on which to pad and to cut: "post" (the default) or "pre".
        max_length: Truncates longer sequences. One length, or a dict by feature.
        pad_value: The value to pad with, or a dict by feature such as `{"target": -100}`.
        pad_to: "longest" in the batch (the default), "max_length", or None for no padding.
        pad_to_multiple_of: Rounds the padded length up, but never past `max_length`.
        keep_last: Keeps a sequence's last step, such as an end token, when truncating.
        teacher_forcing: Gives `((x, target[:-1]), target[1:])`. If no target is a sequence, it
            gives `(x[:-1], x[1:])`.
        start_id: With `teacher_forcing`, the token to put before the target.
        sample_weight: Adds a weight for each step of `y`, which is 0 at the padding.
        ignore_value: With `sample_weight`, steps of `y` that hold this value also get weight 0.
        labels: The names of the classes to load.
        label_mix: The proportions of the classes: "equal", or a dict of weights by class name.
        bucket_by_length: Puts examples of similar length in the same batch.
        pack: Packs several examples into each row. One row length, or a dict by feature.
        max_tokens: Replaces `batch_size`. Batches have examples of similar length, and
            rows x length is at most this number.
        initial_epoch: The epoch to start from, when resuming.
        start_step: With `repeat`, the number of batches that are already done, when resuming.
        decode: A dict from feature name to a Python function, which turns each example's value
            into an array before padding. Use it for images and audio.
        num_hosts: The number of hosts to divide the examples among. By default, a shuffled split
            is divided among the processes of a running `torch.distributed` or JAX job. "auto"
            divides an unshuffled split too, and 1 never divides.
        host_index: Which share this host gets, if `num_hosts` is a number.
        cache: A local folder to copy shards into. Gzipped and remote shards need it.

    Raises:
        ValueError: An argument is wrong, or doesn't suit the dataset.
        DatasetError: The dataset is missing or damaged. Reading a batch can raise it too.
    """
    given: dict[str, Any] = dict(arguments)
    if (device := given.get("device")) is not None:
        raise invalid("device", device, "These are NumPy arrays. Move them with your framework.")
    if num_hosts in (None, "auto") and host_index is not None:
        raise invalid(
            "host_index", host_index, "Set num_hosts to a number too, or leave out host_index."
        )
    if num_hosts not in (None, "auto"):
        given |= {"num_hosts": num_hosts, "host_index": host_index or 0}
    source = SplitSource.of(path, split, *group_arguments(given), cache)
    return Batches(replace(source, hosts=Hosts(num_hosts, 0 if num_hosts == 1 else host_index)))


show_keywords(batches, SharedArguments.__annotations__)


class Batches:
    """The batches of one host, as `tfrecord_io.batches` returns them.

    Each iteration is the next epoch. `len()` is the number of batches in an epoch, and `[i]` is
    batch `i` of the current epoch. PyTorch accepts this object as an `IterableDataset`.
    """

    _belongs_to_one_worker = False

    def __init__(self, source: BatchSource, progress: RunState | None = None) -> None:
        self.__setstate__((source, SharedRunState(progress or RunState()), None, None))
        num_hosts, index = source.hosts
        # A program that gives each worker a `host_index` divides the batches itself.
        if frameworks.current_worker() and index is not None and num_hosts != 1:
            self._belongs_to_one_worker = True
        self._open()

    def __getstate__(self) -> tuple[Any, ...]:
        if not get_spawning_popen():
            return self.source, self._shared, None, None
        # A spawned worker can see neither its parent's job nor its parent's call stack.
        caller = replace(frameworks.find_caller(), users_wrapper=None)
        return self.source, self._shared, self._job(), caller

    def __setstate__(
        self, state: tuple[BatchSource, SharedRunState, Rank | None, Caller | None]
    ) -> None:
        self.source, self._shared, self._parents_job, self._parents_caller = state
        self._opened: tuple[int, Series] | None = None
        self._walk: Walk | None = None  # this process's latest
        self._iterations = 0  # in a worker
        self._loaded: Place | None = None  # in a worker, until it is iterated

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # `isinstance` reads this. So PyTorch sees an IterableDataset, even if it is imported later.
        frameworks.register_as_iterable(Batches)
        return Batches

    def __len__(self) -> int:
        """Returns the number of batches in a whole epoch, also after resuming within one."""
        return self._open().steps * len(self._hosts(self._caller()))

    def __getitem__(self, index: int) -> Any:
        """Returns batch number `index` of the current epoch, without starting a new epoch."""
        series, index = self._open(), as_index(index)
        if not -series.steps <= index < series.steps:
            raise IndexError(f"There is no batch {index} in an epoch of {series.steps}.")
        start = Place(self.epoch_start.epoch)
        return series.make(start, index % series.steps, 1, self._share().rank)[0]

    def __iter__(self) -> Iterator[Any]:
        """Returns an iterator over the next epoch, or over the rest of a resumed epoch."""
        # Wrappers make iterators that they never use, so only `_iterate` may begin an epoch.
        caller, series, worker = self._caller(), self._open(), self._worker()
        if worker and caller.asks_for_worker:
            raise ValueError(
                "`batches` divides its batches among a DataLoader's workers, but the code around "
                "it calls get_worker_info(), so it may divide them again. Remove that code's "
                "division among workers. If the call is for something else, move it to a function "
                "of its own."
            )
        training, number, self._walk = caller.training, 0, None
        with self._shared.edit() as progress:
            if worker:
                iteration = progress.join(worker, self._iterations, self._loaded)
                # A persistent worker keeps its first call stack, and a sibling may have come first.
                if self._iterations or (len(iteration.workers) > 1 and not self._loaded):
                    training = None
                number, self._iterations = iteration.number, self._iterations + 1
            if training:
                follow_trainer(training, progress, series, caller.users_wrapper)
        is_spare = caller.training and caller.training.is_spare and self._iterations <= 1
        return iter(()) if is_spare else self._iterate(caller, worker, number)

    @property
    def epoch_start(self) -> Place:
        """The position at which the current epoch began or was resumed."""
        self._open()
        return self._shared.read().current

    @property
    def is_placed(self) -> bool:
        """Whether `set_epoch` or `load_state_dict` has been called."""
        return self._shared.read().chosen is not None

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch that the next iteration gives, also in a DataLoader's workers.

        Each iteration moves on to the next epoch by itself, so most loops don't need this call.

        Args:
            epoch: The epoch's number, counting from 0. If you have just loaded a state from that
                epoch, the position within the epoch is kept.
        """
        check_integer("epoch", epoch, least=0)
        self._open()
        if not self._caller().counts_epochs:
            with self._shared.edit() as progress:
                progress.set_epoch(int(epoch))

    def state_dict(self, steps: int | None = None) -> dict[str, int]:
        """Returns the position after the last batch that was used, to save in a checkpoint.

        The state is a dict of a few integers, and is the same on every host.

        Args:
            steps: The number of batches used since the epoch began or was resumed. With `repeat`,
                count from the start of the iteration. Only a plain DataLoader with workers needs
                this, because its workers read ahead.
        """
        series, is_stateful = self._open(), self._caller().is_stateful
        place = self._reached(is_stateful) if steps is None else self._after(steps)
        return {
            "epoch": place.epoch + place.is_end,
            "examples": 0 if place.is_end else place.examples,
            "bucket_size": place.bucket_size,
            "series": series.checksum,
            "follows_last_step": int(place.is_end),
        }

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """Restores a saved position, so that the next iteration gives the rest of that epoch.

        Args:
            state: What `state_dict` returned. `num_hosts` and `batch_size` may have changed since.

        Raises:
            ValueError: The state was saved with a different dataset, split or order.
        """
        place = _place_of(state, self._open())
        if self._worker():
            self._loaded = place
            return
        caller = self._caller()
        with self._shared.edit() as progress:
            if caller.is_stateful or caller.training:
                progress.offer(place, is_state=True)
            else:
                progress.load(place)

    def for_keras(self) -> Any:
        """Returns these batches as a `keras.utils.PyDataset`, to pass to `fit` on any backend."""
        with needing_libraries("for_keras"):
            from tfrecord_io.indexed.keras import KerasBatches
        return KerasBatches(self)

    def for_transformers(self, max_length: int | None = None) -> "Batches":
        """Returns these batches as the dicts of tensors that Hugging Face's models take.

        Args:
            max_length: Truncates each example to this many tokens, and keeps its special tokens.
        """
        return Batches(self.source.for_transformers(max_length), self._shared.read())

    def _iterate(self, caller: Caller, worker: Worker | None, number: int) -> Iterator[Any]:
        series, loaded = self._open(), None
        repeat = self.source.repeat and not caller.training  # which ends each epoch itself
        with self._shared.edit() as progress:
            if worker:
                iteration = progress.begin_in_worker(number, caller, repeat)
                begun, loaded = iteration.begun, iteration.loaded
            else:
                begun = progress.begin(caller, repeat)
        assert begun
        walk = Walk(series, self._hosts(caller), begun, repeat, caller)
        is_at_end = loaded and loaded[0].is_end and not caller.training
        if is_at_end and 0 < walk.length <= caller.read_ahead:
            raise ValueError(
                f"The DataLoader's workers read all {walk.length} batches of an epoch in advance, "
                "so resuming from the end of an epoch could skip an epoch. Use fewer workers."
            )
        self._walk, self._loaded = walk, None
        # StatefulDataLoader resumes with the worker after the one that gave the last batch.
        first = loaded[1] + 1 if loaded else 0
        turn, workers = ((worker.id - first) % worker.workers, worker.workers) if worker else (0, 1)
        yield from walk.batches(turn, workers, self._shared)

    def _reached(self, is_stateful: bool) -> Place:
        """Returns the position after the last batch that the training loop received."""
        progress, worker, walk = self._shared.read(), self._worker(), self._walk
        if walk and worker:
            return walk.place_after(walk.given)
        if walk and walk.begun.version == progress.version:
            if progress.stage is EpochStage.FINISHED:  # Accelerate may still hold the last batch
                return walk.place_after(walk.given) if walk.caller.read_ahead else progress.upcoming
            return walk.place_after(walk.given - (0 if is_stateful else walk.caller.read_ahead))
        if progress.has_workers and not worker:
            raise ValueError(
                "A DataLoader's workers read ahead, so `batches` can't see how many batches were "
                "used. Call state_dict(steps=n), with the steps since the epoch began or was "
                "resumed; or save the state of torchdata's StatefulDataLoader."
            )
        return self._loaded or progress.upcoming

    def _after(self, steps: int) -> Place:
        check_integer("steps", steps, least=0)
        series, progress = self._open(), self._shared.read()
        if self.source.repeat:
            walk = Walk(series, range(1), Begun(progress.current), True, Caller())
            return walk.place_after(int(steps))
        if steps > series.steps:
            raise invalid(
                "steps",
                steps,
                f"It counts steps within one epoch, and an epoch has {series.steps}.",
            )
        if not steps:
            return progress.upcoming
        start = progress.current if progress.stage is EpochStage.OPEN else progress.start
        return series.after(start, int(steps))

    def _worker(self) -> Worker | None:
        """Returns this process's DataLoader worker info, if workers divide these batches."""
        return None if self._belongs_to_one_worker else frameworks.current_worker()

    def _caller(self) -> Caller:
        return frameworks.find_caller(self._parents_caller if frameworks.current_worker() else None)

    def _job(self) -> Rank | None:
        return frameworks.running_job() or (frameworks.current_worker() and self._parents_job)

    def _share(self) -> Rank:
        """Returns the number of hosts and this host's index, which change when a job starts."""
        num_hosts, index = self.source.hosts
        if num_hosts == 1 or index is not None or (num_hosts is None and not self.source.shuffle):
            return Rank(int(num_hosts or 1), int(index or 0))
        job = self._job() or Rank(1, 0)
        if num_hosts in (None, "auto", job.processes):
            return job
        if job.processes > 1:
            advice = f"The running job has {job.processes} processes. Give host_index too."
            raise invalid("num_hosts", num_hosts, advice)
        return Rank(int(num_hosts or 1), 0)

    def _hosts(self, caller: Caller) -> range:
        """Returns the hosts to make batches for: all of them if Accelerate distributes them."""
        num_hosts, index = self._share()
        return range(num_hosts) if caller.divides_among > 1 else range(index, index + 1)

    def _open(self) -> Series:
        """Returns the series for the current number of hosts. Reports dropped examples once."""
        num_hosts, index = self._share()
        if self._opened and self._opened[0] == num_hosts:
            return self._opened[1]
        self._opened = num_hosts, (series := self.source.open(num_hosts))
        if self._shared.read().num_hosts == num_hosts:
            return series
        with self._shared.edit() as progress:
            if progress.num_hosts == num_hosts:  # another worker was quicker
                return series
            if num_hosts > progress.num_hosts:  # only some hosts may have looked before the job
                progress.restart(series.first)
            progress.num_hosts = num_hosts
        if num_hosts > 1 and self.source.hosts.num_hosts is None:
            print(
                f"tfrecord_io: this is process {index} of {num_hosts} in a distributed job, so it "
                "takes its own share of the batches. num_hosts=1 gives it all of them.",
                file=sys.stderr,
            )
        series.say_what_is_lost()
        return series


def _place_of(state: Mapping[str, int], series: Series) -> Place:
    """Returns the position in a `state_dict`. Raises ValueError if it doesn't fit `series`."""
    if not isinstance(state, Mapping) or not state.keys() >= set(_STATE_KEYS):
        raise invalid("state", state, "Give what state_dict() returned.")
    for key in _STATE_KEYS:
        check_integer(f"state[{key!r}]", state[key], least=0)
    epoch, examples, bucket_size, checksum = (int(state[key]) for key in _STATE_KEYS)
    if checksum != series.checksum or examples > series.size:
        advice = (
            "It was saved with a different dataset, split, seed, shuffle, labels, label_mix, "
            "bucket_by_length, pack or max_tokens; or, for mixed batches, with other weights, "
            "batch sizes or hosts. To start from the beginning of an epoch, use set_epoch."
        )
        raise invalid("state", state, advice)
    if state.get("follows_last_step"):
        epoch, examples = epoch - 1, series.size
    return series.after(Place(epoch, examples, bucket_size) if examples else Place(epoch), 0)
