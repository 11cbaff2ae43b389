"""A split's batches for every epoch, step and host. Nothing here changes as training goes on."""

import sys
import zlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from tfrecord_io.dataset_files import PathLike
from tfrecord_io.indexed.elements import ElementMaker
from tfrecord_io.indexed.order.planned import PlannedSteps
from tfrecord_io.indexed.order.sampler import EvenSteps
from tfrecord_io.indexed.order.strata import choose_shards, find_strata
from tfrecord_io.indexed.packed import PackedElementMaker
from tfrecord_io.indexed.progress import Place
from tfrecord_io.indexed.shards.cache import Location
from tfrecord_io.indexed.shards.reader import Reader
from tfrecord_io.indexed.transformers import ModelContents, ModelInputMaker, model_contents
from tfrecord_io.loading.epoch_plan import check_steps, choose_split, say_what_is_left_out
from tfrecord_io.loading.limits import cores
from tfrecord_io.loading.options import Contents, Order
from tfrecord_io.loading.selection import Selection

#: A thread's task is as many batches as have about this many bytes of records, or these rows.
_TASK_BYTES, _TASK_ROWS = 2 << 20, 4096
#: More would only wait for the GIL, which the Python around the kernels holds.
_MOST_THREADS = 4


class Hosts(NamedTuple):
    """`num_hosts` and `host_index` as the user gave them, or None if not given."""

    num_hosts: int | Literal["auto"] | None = None
    host_index: int | None = None


class Series(ABC):
    """The batches of a run on a given number of hosts.

    Attributes:
        size: What `Place.examples` counts up to in an epoch.
        steps: The batches that each host has in a whole epoch.
        origin: The epoch in which the run begins, and the step within it.
        checksum: Of all that the order depends on, so that another run's state is refused.
        task_steps, threads: How many batches are best made at a time, and on how many threads.
    """

    size: int
    steps: int
    origin: tuple[int, int]
    checksum: int
    task_steps: int
    threads: int

    @abstractmethod
    def count(self, start: Place) -> int:
        """Returns the number of steps from `start` to the end of its epoch."""

    @abstractmethod
    def make(self, start: Place, step: int, steps: int, host: int) -> list[Any]:
        """Returns one host's batches for `steps` steps, from `step` steps after `start`."""

    @abstractmethod
    def say_what_is_lost(self) -> None:
        """Prints what an epoch leaves out or truncates."""

    @abstractmethod
    def _reached(self, start: Place, steps: int) -> Place: ...

    def after(self, start: Place, steps: int) -> Place:
        """Returns the place `steps` steps after `start`, or else the end of its epoch."""
        if steps >= self.count(start):
            return Place(start.epoch, self.size, is_end=True)
        return self._reached(start, steps) if steps > 0 else start

    @property
    def first(self) -> Place:
        return self.after(Place(self.origin[0]), self.origin[1])


@dataclass(frozen=True)
class BatchSource(ABC):
    """The picklable settings from which a Series is made once the host count is known."""

    hosts: Hosts
    shuffle: bool
    repeat: bool

    @abstractmethod
    def open(self, num_hosts: int) -> Series: ...

    @abstractmethod
    def for_transformers(self, max_length: int | None) -> "BatchSource": ...


@dataclass(frozen=True)
class SplitSource(BatchSource):
    """One split of a dataset, and the loader's arguments."""

    location: Location
    split: str
    contents: Contents
    order: Order  # with `shuffle` settled

    @classmethod
    def of(
        cls, path: PathLike, split: str | None, contents: Contents, order: Order, cache: Any
    ) -> "SplitSource":
        location = Location.of(path, cache)
        name, order = choose_split(location.manifest, split, order)
        hosts = Hosts(order.num_hosts, order.host_index)
        return cls(hosts, bool(order.shuffle), order.repeat, location, name, contents, order)

    def open(self, num_hosts: int) -> "SplitSeries":
        return SplitSeries(replace(self, order=replace(self.order, num_hosts=num_hosts)))

    def for_transformers(self, max_length: int | None) -> "SplitSource":
        has_filler = self.order.pad_last_batch
        contents = model_contents(self.location, self.contents, max_length, has_filler)
        return replace(self, contents=contents)


class SplitSeries(Series):
    """The batches of one split."""

    def __init__(self, source: SplitSource) -> None:
        manifest, order = source.location.manifest, source.order
        split, self.order = manifest.splits[source.split], order
        selection = Selection(manifest, source.contents, order)
        sorted_by = selection.sequences if order.bucket_by_length else []
        limits = {name: selection.padding_of(name).max_length or 2**62 for name in sorted_by}
        measured = selection.padded if order.is_planned else sorted_by
        reader = Reader(source.location, choose_shards(manifest, split, order), measured)
        strata = find_strata(manifest, split, order, reader)
        self._steps: EvenSteps | PlannedSteps
        self._maker = ElementMaker(reader, selection)
        if order.is_planned:
            self._steps = planned = PlannedSteps(reader.lengths, strata, selection, order)
            if order.pack:
                self._maker = PackedElementMaker(reader, selection, planned.largest)
            arrangement = [planned.checksum]
        else:
            sort_key = partial(_kept_lengths, reader.lengths, limits) if limits else None
            self._steps = EvenSteps(strata, order, sort_key)
            check_steps(order, source.split, self._steps.examples)
            arrangement = list(limits.values())
        if isinstance(source.contents, ModelContents):
            self._maker = ModelInputMaker(reader, selection)
        self.size, self.steps = self._steps.examples, self.count(Place(0))
        self.origin = order.start(self.steps)
        in_a_task = min(_TASK_ROWS, _TASK_BYTES * len(reader) // reader.bytes)
        in_a_batch = -(-self.size // (self.steps * order.num_hosts))
        self.task_steps = 1 if selection.decode else max(1, in_a_task // in_a_batch)
        self.threads = 1 if selection.decode else min(cores(), _MOST_THREADS)
        series = [shard.crc32c for shard in split.shards], strata.starts, strata.weights
        flags = order.seed + 1 if order.shuffle else 0, bool(order.label_mix), *arrangement
        numbers = [int(number) for part in (*series, flags) for number in part]
        self.checksum = zlib.crc32(repr(numbers).encode())

    def count(self, start: Place) -> int:
        return 0 if start.is_end else self._steps.count(start)

    def make(self, start: Place, step: int, steps: int, host: int) -> list[Any]:
        return self._maker.make(self._steps.take(start, step, steps, host))

    def say_what_is_lost(self) -> None:
        if isinstance(self._steps, PlannedSteps):
            for notice in self._steps.notices:
                print(f"tfrecord_io: {notice}", file=sys.stderr)
        else:
            say_what_is_left_out(self.order, self.size)

    def _reached(self, start: Place, steps: int) -> Place:
        bucket_size = start.bucket_size or self.order.step_size
        return Place(start.epoch, self._steps.reached(start, steps), bucket_size)


def _kept_lengths(
    lengths: Mapping[str, np.ndarray], limits: Mapping[str, int], numbers: np.ndarray
) -> np.ndarray:
    kept = [np.minimum(lengths[n][numbers].astype(np.int64), most) for n, most in limits.items()]
    return np.sum(kept, axis=0)
