"""Warns where new values are unlike those that a transform was fitted on."""

import math
from collections.abc import Iterator

import pyarrow.compute as pc

from beam_jobs.transform.analysis import Summary
from beam_jobs.transform.fitted import FittedTransform
from beam_jobs.transform.one_hot import column_of
from beam_jobs.transform.statistics import commonest
from readers.scratch import Scratch

#: A channel is far off if its mean has moved by more than one fitted deviation, and by more than
#: this many standard errors, which a few rows would reach by chance.
_ERRORS = 4
#: Or if at least so many values are spread this many times as widely as the fitted ones.
_ENOUGH, _WIDER = 30, 3
_SHOWN = 10  # channels


def of_values(summary: Summary, fitted: FittedTransform, scratch: Scratch) -> Iterator[str]:
    """`summary` is of all the new examples."""
    for name, path in summary.counts.items():
        counts, each = commonest(scratch.load(path), None), fitted.transforms[name]  # no gaps
        is_known = pc.is_in(counts["token"], fitted.vocabulary(name, scratch))
        total = pc.sum(counts["count"], min_count=0).as_py()
        if unknown := total - pc.sum(counts["count"].filter(is_known), min_count=0).as_py():
            what = (
                f'values of "{column_of(name, each.raw)}"'
                if each.is_one_hot
                else f'tokens of "{name}"'
            )
            result = "all zeros" if each.is_one_hot else "<unk>"
            yield (
                f"{100 * unknown / total:.3g}% of the {what} ({unknown:,} of {total:,}) are "
                f"unknown, and are stored as {result}."
            )
    far = list(_far_channels(summary, fitted))
    yield from far[:_SHOWN]
    if far[_SHOWN:]:
        yield f"{len(far) - _SHOWN:,} more channels are far from their fitted statistics."


def _far_channels(summary: Summary, fitted: FittedTransform) -> Iterator[str]:
    for name, found in summary.statistics(fitted.transforms).items():
        had, channels = fitted.statistics[name], fitted.transforms[name].raw.channels
        for index, count in enumerate(found["count"]):
            mean, deviation = found["mean"][index], found["deviation"][index]
            old_mean, old = had["mean"][index], had["deviation"][index]
            if not (count and had["count"][index]):
                continue
            has_moved = abs(mean - old_mean) > old * max(1, _ERRORS / math.sqrt(count))
            has_moved &= not math.isclose(mean, old_mean)
            if has_moved or (count >= _ENOUGH and deviation > _WIDER * old):
                shown = channels[index] if channels else name
                shown += f"[{index}]" if not channels and found["count"][1:] else ""
                yield (
                    f'"{shown}" is far from its fitted statistics: its mean is {mean:.4g} and its '
                    f"deviation {deviation:.4g}, where {old_mean:.4g} and {old:.4g} were fitted."
                )
