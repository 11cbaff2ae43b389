"""Collects the operations' warnings: about what was fitted, and about new data that differs."""

from collections import defaultdict
from collections.abc import Iterator

from beam_jobs.messages import listed
from beam_jobs.transform.analysis import Summary
from beam_jobs.transform.fitted import FittedTransform
from readers.scratch import Scratch

_SHOWN = 10  # channels that have drifted


def of_fitting(fitted: FittedTransform, scratch: Scratch) -> Iterator[str]:
    """Yields each distinct warning with its channels. A channel gets at most one warning."""
    names = defaultdict(list)
    for name, each in fitted.transforms.items():
        found: dict[int, str] = {}
        for operation, own in () if each.follows else fitted.chain(name, scratch):
            found = dict(operation.warnings(own)) | found
        for index in sorted(found):
            names[found[index]].append(each.channel_name(name, index))
    return (warning.replace("{names}", listed(names[warning])) for warning in sorted(names))


def of_drift(summary: Summary, fitted: FittedTransform, scratch: Scratch) -> Iterator[str]:
    """Yields warnings where the new examples in `summary` differ from the fitted data."""
    far: dict[tuple[str, int], str] = {}
    statistics = summary.statistics(fitted.transforms)
    for name, each in fitted.transforms.items():
        if each.vocabulary and not each.follows:
            counts = scratch.load(summary.counts[name])
            yield from each.vocabulary.drift(counts, fitted.vocabulary(name, scratch))
        for operation in each.fitted_operations:
            for kind in operation.statistics:
                new, old = operation.own(statistics[name]), operation.own(fitted.statistics[name])
                for index, how in kind.drift(new, old):
                    shown = each.channel_name(name, index)
                    far[name, index] = f'"{shown}" is far from its fitted statistics: {how}.'
    yield from list(far.values())[:_SHOWN]
    if len(far) > _SHOWN:
        yield f"{len(far) - _SHOWN:,} more channels are far from their fitted statistics."
