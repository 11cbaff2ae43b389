"""Runs a build's own graph in this process, each ParDo as soon as it is laid out.

Beam's runner and the worker processes take most of a tiny build's time. They decide nothing about
what a dataset holds: `tests/beam_jobs/test_eager.py` compares the bytes that both ways give.
"""

import pickle
from collections import defaultdict
from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

import apache_beam as beam
from apache_beam.pvalue import AsSideInput, AsSingleton, TaggedOutput
from apache_beam.transforms.window import GlobalWindows, WindowedValue

from beam_jobs.runners import choose


def eagerly():
    """Returns a context in which a build that would use the default runner runs eagerly."""
    return mock.patch.object(choose, "LocalRunner", lambda *_: _Runner())


class _Runner:
    runs_here = tries_once = True
    is_dry_run = may_be_running = shuffles_rows = False
    workers = 0

    @contextmanager
    def pipeline(self):
        # Beam would read each DoFn's source for a warning, and copy the DoFn by pickling it.
        with (
            mock.patch(
                "apache_beam.transforms.core._check_fn_use_yield_and_return", lambda _: False
            ),
            mock.patch("apache_beam.internal.pickler.roundtrip", lambda value: value),
        ):
            yield _Pipeline()


class _Collection(beam.PCollection):
    """Holds its elements pickled, so that each ParDo gets copies, as it does from a worker."""

    windowing = beam.Windowing(GlobalWindows())

    def __init__(self, pipeline, elements):
        super().__init__(pipeline)
        self._pickles = [pickle.dumps(element) for element in elements]

    def elements(self):
        return [pickle.loads(data) for data in self._pickles]

    __eq__, __hash__ = object.__eq__, object.__hash__


class _Outputs(dict):
    """The outputs of a ParDo by their tags, which are attributes too."""

    __getattr__ = dict.__getitem__


class _Pipeline:
    runner = SimpleNamespace(is_eager=False)  # or Beam would look for the results itself

    def __or__(self, transform):
        return self.apply(transform, None)

    def apply(self, transform, given, label=None):
        """Returns the results of a primitive, or of each part of a composite in turn."""
        match type(transform).__name__:
            case "_NamedPTransform":
                return self.apply(transform.transform, given)
            case "Impulse":
                return _Collection(self, [b""])
            case "Reshuffle":
                return given
            case "Flatten":
                return _Collection(self, [each for part in given for each in part.elements()])
            case "GroupByKey":
                groups = defaultdict(list)
                for key, value in given.elements():
                    groups[key].append(value)
                return _Collection(self, groups.items())
            case "ParDo":
                return _Collection(self, _outputs(transform, given)[None])
            case "_MultiParDo":
                found = _outputs(transform._do_transform, given)
                found[transform._main_tag] = found[None]
                tags = (transform._main_tag, *transform._tags)
                return _Outputs({tag: _Collection(self, found[tag]) for tag in tags})
        return transform.expand(given)


def _outputs(step, given):
    """Runs a ParDo as one bundle, and returns its results by tag. The main tag is None."""
    sides, found = [_side_input(each) for each in step.raw_side_inputs[0]], defaultdict(list)

    def keep(results):
        for result in results or ():
            tag, value = (None, result)
            if isinstance(result, TaggedOutput):
                tag, value = result.tag, result.value
            found[tag].append(value.value if isinstance(value, WindowedValue) else value)

    step.fn.start_bundle()
    for element in given.elements():
        keep(step.fn.process(element, *sides))
    keep(step.fn.finish_bundle())
    return found


def _side_input(side):
    if not isinstance(side, AsSideInput):
        return side
    if isinstance(side, AsSingleton):
        (only,) = side.pvalue.elements()
        return only
    return side.pvalue.elements()
