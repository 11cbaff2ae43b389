"""`batches`: a stored split as NumPy batches. docs/indexed.md is the manual."""

import os
import sys
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from copy import copy
from functools import partial
from itertools import count, islice
from operator import index as as_index
from typing import Any, NamedTuple

import numpy as np

from tfrecord_io.dataset_files import PathLike, read_manifest
from tfrecord_io.errors import needing_libraries
from tfrecord_io.indexed.elements import ElementMaker, cores
from tfrecord_io.indexed.order.planned import PlannedSteps
from tfrecord_io.indexed.order.sampler import Sampler
from tfrecord_io.indexed.order.steps import EvenSteps, Steps
from tfrecord_io.indexed.order.strata import choose_shards, find_strata
from tfrecord_io.indexed.packed import PackedElementMaker
from tfrecord_io.indexed.progress import Place, SharedPlace
from tfrecord_io.indexed.shards.cache import Location
from tfrecord_io.indexed.shards.reader import Reader
from tfrecord_io.indexed.transformers import ModelContents, ModelInputMaker, model_contents
from tfrecord_io.loading.checks import check_integer, invalid
from tfrecord_io.loading.options import Contents, Order, group_arguments
from tfrecord_io.loading.plan import check_steps, choose_split, say_what_is_left_out
from tfrecord_io.loading.selection import Selection

#: A thread's task is as many batches as have about this many bytes of records, or these rows.
_TASK_BYTES, _TASK_ROWS = 2 << 20, 4096
#: More would only wait for the GIL, which the Python around the kernels holds.
_MOST_THREADS = 4


def batches(
    path: PathLike, split: str | None = None, *, cache: PathLike | None = None, **arguments: Any
) -> "Batches":
    """NumPy batches from one split of the dataset in `path`; by default the training split.

    Args:
        cache: A local folder for plain copies of gzipped or remote shards, which need one.
        arguments: Those of `load`, but for `device`.

    Raises:
        ValueError: An argument is wrong, or doesn't suit the dataset.
        DatasetError: The dataset is missing or damaged; also later, when a record is read.
    """
    if (device := arguments.get("device")) is not None:
        raise invalid("device", device, "These are NumPy arrays. Move them with your framework.")
    contents, order = group_arguments(arguments)
    made = Batches(path, split, contents, order, cache)
    made.say_what_is_lost(tells_remainder=order.num_hosts > 1)
    return made


class Batches:
    """One host's batches. Each iteration is the next epoch; `[i]` is batch i of the current one.

    Attributes:
        order: The arguments, with `shuffle` settled.
        examples: The examples in an epoch, over all hosts.
        steps: The batches in a whole epoch.
        task_steps: How many batches `run` is best asked for at a time.
    """

    def __init__(
        self,
        path: PathLike,
        split: str | None,
        contents: Contents,
        order: Order,
        cache: PathLike | None = None,
    ) -> None:
        with needing_libraries("The indexed loader"):
            import numba  # noqa: F401

        manifest = read_manifest(path, client=True)
        name, order = choose_split(manifest, split, order)
        self._source = _Source(Location.of(path, manifest, cache), name, contents, order)
        self._open()
        epoch, step = order.start(self.steps)
        start = self._beginning(epoch)
        self._start = SharedPlace(self._after(start, step) if step else start)
        #: The last iteration's start, and the place it has reached.
        self._iterated: tuple[Place, Place] | None = None

    def __getstate__(self) -> tuple[Any, ...]:
        return self._source, self._start, self._iterated

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._source, self._start, self._iterated = state
        self._open()

    def __len__(self) -> int:
        """The batches of the current epoch; after `load_state_dict`, those that are left of it."""
        return self._steps_from(self._start.get())

    def __getitem__(self, index: int) -> Any:
        start, index = self._start.get(), as_index(index)
        if not -(steps := self._steps_from(start)) <= index < steps:
            raise IndexError(f"There is no batch {index} in an epoch of {steps}.")
        return self._make(start, index % steps, 1)[0]

    def __iter__(self) -> Iterator[Any]:
        order, start = self.order, self._start.get()
        if not order.repeat and self._reached(start) != start:  # one broken off counts too
            self._start.note(start := self._beginning(start.epoch + 1))
        later = map(self._beginning, count(start.epoch + 1)) if order.repeat else ()
        for reached, batch in self._ahead(self._tasks(start, later)):
            self._iterated = start, reached
            yield batch
        if self._start.get() == start:
            self._start.note(self._beginning(start.epoch + 1))
            self._iterated = None

    def set_epoch(self, epoch: int) -> None:
        """Makes `epoch` the current one, here and in a DataLoader's workers.

        If a state of that epoch was loaded and has not been iterated yet, its place is kept.
        """
        check_integer("epoch", epoch, least=0)
        start = self._start.get()
        is_waiting = start.epoch == epoch and self._reached(start) == start
        self._start.announce(start if is_waiting else self._beginning(int(epoch)))
        self._iterated = None

    def state_dict(self, steps: int | None = None) -> dict[str, int]:
        """The place after the last batch that iterating gave. It is the same on every host.

        Batches taken by `[i]`, as a DataLoader's are, can't be counted here. Give `steps`, the
        number of them used since the epoch began or was resumed.
        """
        place = self._reached(start := self._start.get())
        if steps is not None:
            check_integer("steps", steps, least=0)
            if steps > len(self):
                raise invalid("steps", steps, f"It counts within an epoch, which has {len(self)}.")
            place = self._after(start, int(steps))
        return {key: int(n) for key, n in place._asdict().items()} | {"series": self._series}

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """Goes on from a `state_dict`, which may be of another `num_hosts` and `batch_size`."""
        if not isinstance(state, Mapping) or state.keys() != {*Place._fields, "series"}:
            raise invalid("state", state, "Give what state_dict() returned.")
        for key in Place._fields:
            check_integer(f"state[{key!r}]", state[key], least=int(key == "bucket_size"))
        if state["series"] != self._series or state["examples"] > self.examples:
            advice = (
                "It was saved with another dataset, split, seed, shuffle, labels, label_mix, "
                "bucket_by_length, pack or max_tokens. To start an epoch afresh, use set_epoch."
            )
            raise invalid("state", state, advice)
        place = Place(*(int(state[key]) for key in Place._fields))
        self._start.announce(place if place.examples else self._beginning(place.epoch))
        self._iterated = None

    def for_keras(self) -> Any:
        """These batches as a `keras.utils.PyDataset`, for any backend."""
        with needing_libraries("for_keras"):
            from tfrecord_io.indexed.keras import KerasBatches
        return KerasBatches(self)

    def for_transformers(self, max_length: int | None = None) -> "Batches":
        """These batches as the dicts of tensors that Hugging Face's models take."""
        location, _, contents, order = self._source
        made = copy(self)
        contents = model_contents(location, contents, max_length, order.pad_last_batch)
        made._source = self._source._replace(contents=contents)
        made._start = SharedPlace(self._start.get())
        made._open()
        return made

    def run(self, epoch: int, step: int, steps: int) -> list[Any]:
        """Up to `steps` batches of a whole epoch, from `step`. It changes no state."""
        return self._make(self._beginning(int(epoch)), int(step), min(steps, self.steps - step))

    def say_what_is_lost(self, tells_remainder: bool) -> None:
        """Prints how many examples `pack` truncates, or how many full steps leave out."""
        if isinstance(self._steps, PlannedSteps):
            self._steps.say_what_is_truncated()
        elif tells_remainder:
            say_what_is_left_out(self.order, self.examples)

    def _open(self) -> None:
        location, name, contents, order = self._source
        manifest, self.order = location.manifest, order
        split = manifest.splits[name]
        selection = Selection(manifest, contents, has_filler=order.pad_last_batch)
        if order.max_tokens:
            selection.check_measurable("max_tokens", order.max_tokens)
        limits = _sorted_by(selection) if order.bucket_by_length else {}
        measured = selection.padded if order.is_planned else list(limits)
        reader = Reader(location, choose_shards(manifest, split, order), measured)
        strata = find_strata(manifest, split, order, reader)
        self._steps: Steps
        self._maker = ElementMaker(reader, selection)
        if order.is_planned:
            self._steps = planned = PlannedSteps(reader.lengths, strata, selection, order)
            if order.pack:
                self._maker = PackedElementMaker(reader, selection, planned.largest)
            arrangement = [planned.checksum]
        else:
            sort_key = partial(_kept_lengths, reader.lengths, limits) if limits else None
            self._steps = EvenSteps(Sampler(strata, order, sort_key), order)
            check_steps(order, name, self._steps.examples)
            arrangement = list(limits.values())
        if isinstance(contents, ModelContents):
            self._maker = ModelInputMaker(reader, selection)
        self.examples, self.steps = self._steps.examples, self._steps.count(self._beginning(0))
        in_a_task = min(_TASK_ROWS, _TASK_BYTES * len(reader) // reader.bytes)
        in_a_batch = -(-self.examples // (self.steps * order.num_hosts))
        self.task_steps = 1 if selection.decode else max(1, in_a_task // in_a_batch)
        self._threads = 1 if selection.decode else min(cores(), _MOST_THREADS)
        # All that the series of examples depends on, so that another's state is refused.
        series = [shard.crc32c for shard in split.shards], strata.starts, strata.weights
        flags = order.seed + 1 if order.shuffle else 0, bool(order.label_mix), *arrangement
        numbers = [int(number) for part in (*series, flags) for number in part]
        self._series = zlib.crc32(repr(numbers).encode())

    def _beginning(self, epoch: int) -> Place:
        return Place(epoch, 0, self.order.step_size)

    def _reached(self, start: Place) -> Place:
        return self._iterated[1] if self._iterated and self._iterated[0] == start else start

    def _after(self, start: Place, steps: int) -> Place:
        return start._replace(examples=self._steps.reached(start, steps))

    def _steps_from(self, start: Place) -> int:
        return self._steps.count(start)

    def _make(self, start: Place, step: int, steps: int) -> list[Any]:
        """This host's part of some steps, counted from `start`."""
        return self._maker.make(self._steps.take(start, step, steps))

    def _tasks(self, start: Place, later: Iterable[Place]) -> Iterator[Callable[[], list[Any]]]:
        def task(start: Place, step: int, steps: int) -> list[Any]:
            made = enumerate(self._make(start, step, steps), step + 1)
            return [(self._after(start, done), batch) for done, batch in made]

        size = 1  # the first batch doesn't wait for others
        for starts in ([start], later):
            for start in starts:
                step, steps = 0, self._steps_from(start)
                while step < steps:
                    yield partial(task, start, step, min(size, steps - step))
                    step, size = step + size, self.task_steps

    def _ahead(self, tasks: Iterator[Callable[[], list[Any]]]) -> Iterator[Any]:
        """What the tasks give, in order. Threads work a few tasks ahead."""
        for task in islice(tasks, 1):
            yield from task()
        waiting: deque[tuple[Callable[[], list[Any]], Future[list[Any]]]] = deque()
        pool, owner = ThreadPoolExecutor(self._threads, "tfrecord_io"), os.getpid()
        is_exiting = sys.is_finalizing  # by then modules may be gone, and the threads have ended
        try:
            while os.getpid() == owner:
                more = islice(tasks, self._threads + 2 - len(waiting))
                waiting.extend((task, pool.submit(task)) for task in more)
                if not waiting:
                    return
                yield from waiting.popleft()[1].result()
        finally:
            if not is_exiting() and os.getpid() == owner:
                pool.shutdown(wait=False, cancel_futures=True)
        # This is a forked process, and the threads stayed behind.
        yield from self._ahead(task for part in ([t for t, _ in waiting], tasks) for task in part)


class _Source(NamedTuple):
    """All that a Batches is made from. A pickle holds this, and no index."""

    location: Location
    split: str
    contents: Contents
    order: Order


def _sorted_by(selection: Selection) -> dict[str, int]:
    """The stored sequences of an element, each with the most steps that it keeps."""
    names = [name for name in selection.padded if selection.features[name].is_sequence]
    if not names:
        raise invalid(
            "bucket_by_length", True, "It needs a sequence, and these elements have none."
        )
    return {name: selection.padding_of(name).max_length or 2**62 for name in names}


def _kept_lengths(
    lengths: Mapping[str, np.ndarray], limits: Mapping[str, int], numbers: np.ndarray
) -> np.ndarray:
    kept = [np.minimum(lengths[n][numbers].astype(np.int64), most) for n, most in limits.items()]
    return np.sum(kept, axis=0)
