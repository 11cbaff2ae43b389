"""`mix` and `merge_every` for `batches`. They work on whole batches."""

import math
import sys
import zlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tfrecord_io.indexed.batches import Batches
from tfrecord_io.indexed.progress import Place
from tfrecord_io.indexed.series import BatchSource, Hosts, Series
from tfrecord_io.loading.turns import Combine, Stop, mixed_length, round_of_turns, turns_before


def mix_datasets(datasets: dict[str, Batches], weights: list[int], stop: Stop) -> Batches:
    repeat = all(each.source.repeat for each in datasets.values())
    return _combined(datasets.values(), repeat, _MixedSeries, (tuple(weights), stop))


def merge_datasets(main: Batches, other: Batches, every: int, combine: Combine) -> Batches:
    return _combined([main, other], main.source.repeat, _MergedSeries, (every, combine))


def _combined(
    datasets: Collection[Batches], repeat: bool, kind: type[Series], schedule: tuple[Any, ...]
) -> Batches:
    if any(each.is_placed for each in datasets):
        raise ValueError(
            "The combined batches track their own position in the run. Call set_epoch or "
            "load_state_dict on them, not on their sources."
        )
    sources = tuple(each.source for each in datasets)
    if len(given := {source.hosts for source in sources} - {Hosts()}) > 1:
        raise ValueError(
            "These batches have different num_hosts or host_index. Give them the same values, or "
            "leave both arguments out."
        )
    hosts, shuffle = given.pop() if given else Hosts(), any(each.shuffle for each in sources)
    return Batches(_CombinedSource(hosts, shuffle, repeat, sources, kind, schedule))


@dataclass(frozen=True)
class _CombinedSource(BatchSource):
    sources: tuple[BatchSource, ...]
    kind: Callable[..., Series]
    schedule: tuple[Any, ...]  # the further arguments of `kind`

    def open(self, num_hosts: int) -> Series:
        feeds = [_Feed(source.open(num_hosts), source.repeat) for source in self.sources]
        return self.kind(feeds, *self.schedule)

    def for_transformers(self, max_length: int | None) -> BatchSource:
        if self.kind is _MergedSeries:
            raise ValueError(
                "Call for_transformers() on both sources, and then give them to merge_every."
            )
        return replace(self, sources=tuple(s.for_transformers(max_length) for s in self.sources))


@dataclass(frozen=True)
class _Feed:
    """One source's batches, of which each combined epoch takes `taken`.

    A combined epoch begins a new epoch of the source, so that no example comes twice before all
    have come. A source with `repeat` goes on from where it was.
    """

    series: Series
    repeat: bool
    taken: int = 0

    def make(self, epoch: int, first: int, count: int, host: int) -> list[Any]:
        """Returns `count` of this source's batches in a combined epoch, from number `first`."""
        steps, (first_epoch, first_step) = self.series.steps, self.series.origin
        stride = self.taken if self.repeat else math.ceil(self.taken / steps) * steps
        number, made = first_epoch * steps + first_step + epoch * stride + first, list[Any]()
        while len(made) < count:
            own_epoch, step = divmod(number + len(made), steps)
            size = min(count - len(made), steps - step, self.series.task_steps)
            made += self.series.make(Place(own_epoch), step, size, host)
        return made


class _CombinedSeries(Series):
    """A combined series. Its position counts steps, so resuming needs the same step sizes."""

    def __init__(self, feeds: list[_Feed], steps: int, taken: Sequence[int], schedule: Any) -> None:
        self._feeds = [replace(feed, taken=n) for feed, n in zip(feeds, taken, strict=True)]
        parts = [feed.series for feed in feeds]
        self.size, self.steps, self.origin = steps, steps, (0, 0)
        self.task_steps = max(part.task_steps for part in parts)
        self.threads = min(part.threads for part in parts)
        described = [(part.checksum, part.steps, part.origin) for part in parts], schedule
        self.checksum = zlib.crc32(repr(described).encode())

    def count(self, start: Place) -> int:
        return self.steps - start.examples

    def say_what_is_lost(self) -> None:
        for feed in self._feeds:
            feed.series.say_what_is_lost()

    def _reached(self, start: Place, steps: int) -> Place:
        return Place(start.epoch, start.examples + steps)


class _MixedSeries(_CombinedSeries):
    def __init__(self, feeds: list[_Feed], weights: tuple[int, ...], stop: Stop) -> None:
        self._turns = turns = round_of_turns(weights)
        lengths = [None if feed.repeat else feed.series.steps for feed in feeds]
        if (steps := mixed_length(turns, lengths, stop)) is None:  # whole rounds, for ever
            rounds = (f.series.steps / weight for f, weight in zip(feeds, weights, strict=True))
            steps = math.ceil(max(rounds)) * len(turns)
        super().__init__(feeds, steps, turns_before(turns, steps).tolist(), (weights, stop))

    def make(self, start: Place, step: int, steps: int, host: int) -> list[Any]:
        first = start.examples + step
        before, after = (turns_before(self._turns, n).tolist() for n in (first, first + steps))
        made = [
            iter(feed.make(start.epoch, low, high - low, host))
            for feed, low, high in zip(self._feeds, before, after, strict=True)
        ]
        whose = self._turns[np.arange(first, first + steps) % len(self._turns)]
        return [next(made[source]) for source in whose]

    def say_what_is_lost(self) -> None:
        super().say_what_is_lost()
        for number, feed in enumerate(self._feeds):
            if feed.taken < feed.series.steps and not feed.repeat:
                print(
                    f"tfrecord_io: an epoch of this mix takes {feed.taken} of the "
                    f"{feed.series.steps} batches of source {number}, and then another source runs "
                    'out. stop="all" takes every batch.',
                    file=sys.stderr,
                )


class _MergedSeries(_CombinedSeries):
    def __init__(self, feeds: list[_Feed], every: int, combine: Combine) -> None:
        steps, self._every, self._combine = feeds[0].series.steps, every, combine
        super().__init__(feeds, steps, (steps, math.ceil(steps / every)), every)

    def make(self, start: Place, step: int, steps: int, host: int) -> list[Any]:
        (main, other), first = self._feeds, start.examples + step
        made = main.make(start.epoch, first, steps, host)
        merged = range(-first % self._every, steps, self._every)
        extras = other.make(start.epoch, math.ceil(first / self._every), len(merged), host)
        for at, extra in zip(merged, extras, strict=True):
            made[at] = self._combine(made[at], extra)
        return made
