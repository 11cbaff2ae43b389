"""How a plain generator becomes a Beam step."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from beam_jobs.exchange import Block, Exchange
from beam_jobs.options.spec import Spec
from beam_jobs.pipeline import failures, watch
from beam_jobs.storage import BeamStorage
from beam_jobs.writing.folder import BuildFolder

Work = Callable[..., Iterable[Any]]


@dataclass(frozen=True)
class Job:
    """What every step is given."""

    spec: Spec
    folder: BuildFolder
    runs_here: bool = True
    threads: int = 0  # of the launcher's pool; none where the runner has workers of its own

    @property
    def storage(self) -> BeamStorage:
        return self.folder.storage

    @property
    def exchange(self) -> Exchange:
        return Exchange(self.storage, is_inline=not self.runs_here)

    @property
    def watch(self) -> watch.Watch:
        return watch.of(self.folder.build)

    def step(self, work: Work, *sides: Any, apart: tuple[type, ...] = ()) -> Any:
        """A ParDo of `work(job, element, *sides)`.

        Results of a type in `apart` go to the output of the type's name, and the rest to `main`.
        """
        return _Step(self, work, apart).applied(sides)

    def parallel(self, work: Work, *sides: Any, apart: tuple[type, ...] = ()) -> Any:
        """A `step` over many elements. Its results must be small, and no side may be an AsIter."""
        return (_PooledStep if self.threads else _Step)(self, work, apart).applied(sides)


class _Step(beam.DoFn):
    def __init__(self, job: Job, work: Work, apart: tuple[type, ...]) -> None:
        self._job, self._work, self._apart = job, work, apart

    def __dir__(self) -> list[str]:
        """Beam reads the signature of each method listed, many times over, for state and timers."""
        return ["process"]

    def applied(self, sides: tuple[Any, ...]) -> Any:
        step, names = beam.ParDo(self, *sides), [kind.__name__ for kind in self._apart]
        return step.with_outputs(*names, main="main") if names else step

    def process(self, element: Any, *sides: Any) -> Iterable[Any]:
        results = self._job.watch.over(self._results(element, sides))
        return (self._tagged(result, result) for result in results)

    def _results(self, element: Any, sides: tuple[Any, ...]) -> Iterator[Any]:
        with failures.packed():
            yield from self._work(self._job, element, *sides)

    def _tagged(self, result: Any, output: Any) -> Any:
        is_apart = isinstance(result, self._apart)
        return beam.pvalue.TaggedOutput(type(result).__name__, output) if is_apart else output


class _PooledStep(_Step):
    """Starts each element on the launcher's pool, and passes the results on in order."""

    def start_bundle(self) -> None:
        self._started: list[Iterator[Any]] = []

    def process(self, element: Any, *sides: Any) -> Iterable[Any]:
        self._started.append(self._job.watch.start(self._results(element, sides)))
        return ()

    def finish_bundle(self) -> Iterator[Any]:
        for results in self._started:
            for result in results:
                yield self._tagged(result, GlobalWindows.windowed_value(result))


class Spread(beam.PTransform):
    """The same elements, shared out anew among the workers. A pool's threads need no such help."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self._job = job

    def expand(self, elements: Any) -> Any:
        return elements if self._job.threads else elements | beam.Reshuffle()


class Deliver(beam.PTransform):
    """Blocks to (destination, its blocks), by way of a relay where they ask for one."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self._job = job

    def expand(self, blocks: Any) -> Any:
        sent = blocks | "Address" >> beam.FlatMap(_address).with_outputs("relay", main="main")
        pools = sent.relay | "ToRelay" >> beam.GroupByKey()
        relayed = pools | "Relay" >> self._job.parallel(_relay)
        return (sent.main, relayed) | beam.Flatten() | "ToDestination" >> beam.GroupByKey()


def _address(block: Block) -> Iterator[Any]:
    keyed = block.key, block
    yield beam.pvalue.TaggedOutput("relay", keyed) if block.is_for_relay else keyed


def _relay(job: Job, pool: tuple[int, Iterable[Block]]) -> Iterator[tuple[int, Block]]:
    return ((block.key, block) for block in job.exchange.relay(pool[1]))
