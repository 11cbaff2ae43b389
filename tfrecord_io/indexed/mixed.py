"""`mix` and `merge_every` for `batches`. They work on whole batches."""

import math
import sys
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tfrecord_io.indexed.batches import Batches
from tfrecord_io.indexed.progress import Place
from tfrecord_io.indexed.series import BatchSource, Hosts, Series
from tfrecord_io.loading.turns import Combine, Stop, mixed_length, round_of_turns, turns_before


def mix_datasets(datasets: dict[str, Batches], weights: list[int], stop: Stop) -> Batches:
    hosts, shuffle, sources = _combined(datasets.values())
    repeat = all(source.repeat for source in sources)
    return Batches(_MixSource(hosts, shuffle, repeat, sources, tuple(weights), stop))


def merge_datasets(main: Batches, other: Batches, every: int, combine: Combine) -> Batches:
    hosts, shuffle, sources = _combined([main, other])
    return Batches(_MergeSource(hosts, shuffle, main.source.repeat, sources, every, combine))


def _combined(datasets: Collection[Batches]) -> tuple[Hosts, bool, tuple[BatchSource, ...]]:
    """Returns the datasets' common hosts, whether any is shuffled, and their sources."""
    if any(each.is_placed for each in datasets):
        raise ValueError(
            "The result keeps its own place in the run. Call set_epoch or load_state_dict on the "
            "result, not on its sources."
        )
    sources = tuple(each.source for each in datasets)
    if len(given := {source.hosts for source in sources} - {Hosts()}) > 1:
        raise ValueError(
            "These batches have different num_hosts or host_index. Give them the same, or "
            "leave both arguments out."
        )
    return given.pop() if given else Hosts(), any(each.shuffle for each in sources), sources


@dataclass(frozen=True)
class _MixSource(BatchSource):
    sources: tuple[BatchSource, ...]
    weights: tuple[int, ...]
    stop: Stop

    def open(self, num_hosts: int) -> Series:
        return _MixedSeries(self, [source.open(num_hosts) for source in self.sources])

    def for_transformers(self, max_length: int | None) -> BatchSource:
        return replace(self, sources=tuple(s.for_transformers(max_length) for s in self.sources))


@dataclass(frozen=True)
class _MergeSource(BatchSource):
    sources: tuple[BatchSource, ...]
    every: int
    combine: Combine

    def open(self, num_hosts: int) -> Series:
        return _MergedSeries(self, [source.open(num_hosts) for source in self.sources])

    def for_transformers(self, max_length: int | None) -> BatchSource:
        raise ValueError(
            "Call for_transformers() on both sources, and then give them to merge_every."
        )


@dataclass(frozen=True)
class _Feed:
    """One source's batches, of which each combined epoch takes `taken`.

    A combined epoch begins a new epoch of the source, so that no example comes twice before all
    have come. A source with `repeat` goes on from where it was.
    """

    series: Series
    taken: int
    repeat: bool

    def make(self, epoch: int, first: int, count: int, host: int) -> list[Any]:
        """Returns `count` batches, from the `first` that this source gives in a combined epoch."""
        steps, (first_epoch, first_step) = self.series.steps, self.series.origin
        stride = self.taken if self.repeat else math.ceil(self.taken / steps) * steps
        number, made = first_epoch * steps + first_step + epoch * stride + first, list[Any]()
        while len(made) < count:
            own_epoch, step = divmod(number + len(made), steps)
            size = min(count - len(made), steps - step, self.series.task_steps)
            made += self.series.make(Place(own_epoch), step, size, host)
        return made


class _CombinedSeries(Series):
    """A series whose places count steps, so its state holds only for the same sizes of step."""

    def __init__(
        self,
        source: _MixSource | _MergeSource,
        parts: Sequence[Series],
        steps: int,
        taken: Sequence[int],
        schedule: object,
    ) -> None:
        repeats = (each.repeat for each in source.sources)
        self._feeds = [_Feed(*each) for each in zip(parts, taken, repeats, strict=True)]
        self.size, self.steps, self.origin = steps, steps, (0, 0)
        self.task_steps = max(part.task_steps for part in parts)
        self.threads = min(part.threads for part in parts)
        described = [(part.checksum, part.steps, part.origin) for part in parts], schedule
        self.checksum = zlib.crc32(repr(described).encode())

    def count(self, start: Place) -> int:
        return self.steps - start.examples

    def say_what_is_lost(self, tells_remainder: bool) -> None:
        for feed in self._feeds:
            feed.series.say_what_is_lost(tells_remainder)

    def _reached(self, start: Place, steps: int) -> Place:
        return Place(start.epoch, start.examples + steps)


class _MixedSeries(_CombinedSeries):
    def __init__(self, source: _MixSource, parts: Sequence[Series]) -> None:
        self._turns = turns = round_of_turns(source.weights)
        lengths = [
            None if s.repeat else p.steps for s, p in zip(source.sources, parts, strict=True)
        ]
        if (steps := mixed_length(turns, lengths, source.stop)) is None:  # whole rounds, for ever
            rounds = (p.steps / weight for p, weight in zip(parts, source.weights, strict=True))
            steps = math.ceil(max(rounds)) * len(turns)
        taken = turns_before(turns, steps).tolist()
        super().__init__(source, parts, steps, taken, (source.weights, source.stop))

    def make(self, start: Place, step: int, steps: int, host: int) -> list[Any]:
        first = start.examples + step
        before, after = (turns_before(self._turns, n).tolist() for n in (first, first + steps))
        made = [
            iter(feed.make(start.epoch, low, high - low, host))
            for feed, low, high in zip(self._feeds, before, after, strict=True)
        ]
        whose = self._turns[np.arange(first, first + steps) % len(self._turns)]
        return [next(made[source]) for source in whose]

    def say_what_is_lost(self, tells_remainder: bool) -> None:
        super().say_what_is_lost(tells_remainder)
        for number, feed in enumerate(self._feeds):
            if feed.taken < feed.series.steps and not feed.repeat:
                print(
                    f"tfrecord_io: an epoch of this mix takes {feed.taken} of the "
                    f"{feed.series.steps} batches of source {number}, and then another source runs "
                    'out. stop="all" takes every batch.',
                    file=sys.stderr,
                )


class _MergedSeries(_CombinedSeries):
    def __init__(self, source: _MergeSource, parts: Sequence[Series]) -> None:
        steps, self._every, self._combine = parts[0].steps, source.every, source.combine
        taken = steps, math.ceil(steps / source.every)
        super().__init__(source, parts, steps, taken, source.every)

    def make(self, start: Place, step: int, steps: int, host: int) -> list[Any]:
        (main, other), first = self._feeds, start.examples + step
        made = main.make(start.epoch, first, steps, host)
        merged = range(-first % self._every, steps, self._every)
        extras = other.make(start.epoch, math.ceil(first / self._every), len(merged), host)
        for at, extra in zip(merged, extras, strict=True):
            made[at] = self._combine(made[at], extra)
        return made
