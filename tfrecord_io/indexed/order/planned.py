"""The training steps for `pack` and `max_tokens`, which group examples into rows or batches.

The plan is the same in each epoch. An epoch shuffles the groups, and the examples within each cell.
Concatenated, the groups are one series for all hosts, so a position is still a count of examples.
If the last step has too few groups for every host, they are split.
"""

import zlib
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tfrecord_io.codec.offsets import bounds_of, ranges
from tfrecord_io.indexed.order.budget import fill_batches
from tfrecord_io.indexed.order.histogram import Histogram
from tfrecord_io.indexed.order.packing import pack_rows
from tfrecord_io.indexed.order.sampler import Picks, Strata
from tfrecord_io.indexed.progress import Place
from tfrecord_io.loading.checks import invalid
from tfrecord_io.loading.options import Order
from tfrecord_io.loading.padding import kept_steps, padded_width
from tfrecord_io.loading.selection import Selection
from tfrecord_io.permute import mix, permute

_GROUPS, _EXAMPLES = range(2)  # what each series of random numbers is for
_EPOCHS_KEPT = 2  # threads work ahead into the next


class _Epoch(NamedTuple):
    """An epoch's nth group is the plan's `groups[n]`, at the places `cuts[n] : cuts[n + 1]`."""

    groups: np.ndarray
    cuts: np.ndarray
    steps: np.ndarray  # the bounds of the steps that are left, as places


class PlannedSteps:
    """Steps of `batch_size` packed rows, or one batch of `max_tokens`, on each host.

    Attributes:
        largest: The most examples in a group.
        checksum: Of the plan, which a saved place depends on.
        notices: What `pack` truncates.
    """

    def __init__(
        self, lengths: Mapping[str, np.ndarray], strata: Strata, selection: Selection, order: Order
    ) -> None:
        self._order, self._on_a_host = order, order.batch_size if order.pack else 1
        self._in_a_step = self._on_a_host * order.num_hosts
        chosen = None if order.labels is None else _members(strata)
        lengths = {name: each if chosen is None else each[chosen] for name, each in lengths.items()}
        self.notices: list[str] = []
        sized = {name: self._sizes(name, each, selection) for name, each in lengths.items()}
        if order.max_tokens and selection.y in sized and not sized[selection.y][0].all():
            sized = {selection.y: sized[selection.y]} | sized  # see `fill_batches`
        histogram = Histogram.of(*zip(*sized.values(), strict=True))
        self._slots, self._bounds = (pack_rows if order.pack else fill_batches)(histogram)
        self._members = histogram.members if chosen is None else chosen[histogram.members]
        self._cells = np.unique(histogram.starts)
        self._cached_epoch = lru_cache(_EPOCHS_KEPT)(self._make_epoch)
        self.examples, self.largest = len(self._slots), int(np.diff(self._bounds).max())
        self.checksum = zlib.crc32(self._bounds.data, zlib.crc32(self._slots.data))
        self._check_steps()

    def count(self, start: Place) -> int:
        if start.examples:
            return len(self._epoch(start).steps) - 1
        return self._steps_for(len(self._bounds) - 1)

    def reached(self, start: Place, steps: int) -> int:
        return int(self._epoch(start).steps[steps])

    def take(self, start: Place, step: int, steps: int, host: int) -> Picks:
        epoch, first = self._epoch(start), host * self._on_a_host
        bounds = pairwise(epoch.steps[step : step + steps + 1].tolist())
        own = [self._cuts(epoch, *pair)[first : first + self._on_a_host + 1] for pair in bounds]
        firsts = np.concatenate([cuts[:-1] for cuts in own])
        sizes = np.concatenate([cuts[1:] for cuts in own]) - firsts
        real = sizes > 0
        if self._order.pad_last_batch:  # an empty group gets a copy of the example beside it
            firsts, sizes = np.minimum(firsts, self.examples - 1), np.maximum(sizes, 1)
        groups = bounds_of(sizes)
        numbers = self._examples_at(start.epoch, epoch, ranges(firsts, sizes))
        if not self._order.pack:
            return Picks(numbers, groups.tolist(), np.repeat(real, sizes))
        return Picks(numbers, [*range(0, len(real), self._on_a_host), len(real)], real, groups)

    def _sizes(
        self, name: str, lengths: np.ndarray, selection: Selection
    ) -> tuple[np.ndarray, int]:
        """Returns the length that each example takes up in a sequence, and the length limit."""
        options, shift = selection.padding_of(name), selection.shift_of(name)
        every = np.arange(int(lengths.max()) + 1)
        sizes = kept_steps(every, options, shift).counts
        if limit := self._order.max_tokens:
            is_empty = (sizes == 0) & (name == selection.y) & sizes.any()
            widths = padded_width(np.maximum(sizes, options.least_width), options)
            sizes = np.where(is_empty, 0, widths)
            if sizes[-1] > limit:
                advice = (
                    f"{self._too_long(name, lengths, sizes > limit)} The longest takes "
                    f"{sizes[-1]:,} steps. Give at least that, or truncate with max_length."
                )
                raise invalid("max_tokens", limit, advice)
        else:
            limit = selection.contents.row_length(name)
            unpacked = replace(options, max_length=selection.contents.value_for("max_length", name))
            whole = kept_steps(every, unpacked, shift).counts
            if whole[-1] > limit:
                too_long = self._too_long(name, lengths, whole > limit)
                self.notices.append(f"pack truncates to {limit:,} steps. {too_long}")
        return sizes.astype(np.min_scalar_type(sizes[-1]))[lengths], int(limit or 0)

    @staticmethod
    def _too_long(name: str, lengths: np.ndarray, is_too_long: np.ndarray) -> str:
        count = np.count_nonzero(is_too_long[lengths])
        return f'"{name}" is longer than that in {count:,} of {len(lengths):,} examples.'

    def _check_steps(self) -> None:
        order, groups = self._order, len(self._bounds) - 1
        if not (steps := self._steps_for(groups)):
            advice = f"A step takes {self._in_a_step} rows or batches, and there are {groups}."
            raise invalid("drop_remainder", True, f"{advice} Leave it out.")
        if steps * self._in_a_step > self.examples and not self._may_be_empty:
            advice = (
                f"{self.examples:,} examples are too few for {steps:,} batches on each of "
                f"{order.num_hosts} hosts. Give a larger max_tokens, or pad_last_batch=True."
            )
            raise invalid("max_tokens", order.max_tokens, advice)

    @property
    def _may_be_empty(self) -> bool:
        """Whether an empty group is allowed, as a row of padding or as filler."""
        return bool(self._order.pack) or self._order.pad_last_batch

    def _steps_for(self, groups: int) -> int:
        full, rest = divmod(groups, self._in_a_step)
        return full + (rest > 0 and not self._order.drop_remainder)

    def _epoch(self, start: Place) -> _Epoch:
        return self._cached_epoch(start.epoch if self._order.shuffle else 0, start.examples)

    def _make_epoch(self, number: int, first: int) -> _Epoch:
        groups = np.arange(len(self._bounds) - 1)
        if self._order.shuffle:
            groups = permute(groups, np.array(len(groups)), self._key(_GROUPS, number))
        cuts = bounds_of(np.diff(self._bounds)[groups])
        return _Epoch(groups, cuts, self._step_bounds(cuts, first))

    def _step_bounds(self, cuts: np.ndarray, first: int) -> np.ndarray:
        """Returns the steps' bounds from `first` on, the same whichever bound we resume at."""
        cuts, size = cuts[cuts.searchsorted(first, "right") - 1 :], self._in_a_step
        steps = self._steps_for(len(cuts) - 1)
        bounds = np.append(cuts[::size], self.examples)[: steps + 1]
        bounds[0] = first
        if self._may_be_empty or self._order.drop_remainder:
            return bounds
        # Each step leaves enough examples for every later group to have one.
        latest = self.examples - np.arange(steps, -1, -1) * size
        # Too few can be left only after resuming on other hosts. They are the usual remainder.
        return np.minimum(bounds, latest) if latest[0] >= first else bounds[:-1]

    def _cuts(self, epoch: _Epoch, first: int, stop: int) -> np.ndarray:
        """Returns the bounds of the groups in the step from place `first` to `stop`."""
        low, high = epoch.cuts.searchsorted([first + 1, stop])
        cuts = np.concatenate([[first], epoch.cuts[low:high], [stop]])
        lacking = self._in_a_step + 1 - len(cuts)
        return _split(cuts, lacking) if lacking and self._order.has_full_steps else cuts

    def _examples_at(self, number: int, epoch: _Epoch, places: np.ndarray) -> np.ndarray:
        nth = epoch.cuts.searchsorted(places, "right") - 1
        slots = self._slots[self._bounds[epoch.groups[nth]] + places - epoch.cuts[nth]]
        if self._order.shuffle:
            cells = self._cells.searchsorted(slots, "right") - 1
            starts, keys = self._cells[cells], self._key(_EXAMPLES, number, cells)
            slots = starts + permute(slots - starts, self._cells[cells + 1] - starts, keys)
        return self._members[slots].astype(np.int64)

    def _key(self, use: int, *parts: int | np.ndarray) -> np.ndarray:
        return mix(int(self._order.seed), use, *parts)


def _split(cuts: np.ndarray, more: int) -> np.ndarray:
    """Adds `more` cuts, evenly spread. No group is empty if there are enough examples."""
    sizes = np.diff(cuts)
    shares = bounds_of(sizes - 1 if (sizes - 1).sum() >= more else sizes)
    parts = 1 + np.diff(shares * more // shares[-1])
    whose = np.repeat(np.arange(len(sizes)), parts)
    nth = np.arange(len(whose)) - bounds_of(parts)[whose]
    return np.append(cuts[whose] - nth * -sizes[whose] // parts[whose], cuts[-1])


def _members(strata: Strata) -> np.ndarray:
    ranges = zip(strata.starts, strata.starts + strata.counts, strict=True)
    found = np.concatenate([np.arange(*each, dtype=np.uint32) for each in ranges])
    return found if strata.members is None else strata.members[found]
