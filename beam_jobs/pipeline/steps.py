"""How a plain generator becomes a Beam step, and how its errors find their way back."""

import base64
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import apache_beam as beam

from beam_jobs.exchange import Block, Exchange
from beam_jobs.options.spec import Spec
from beam_jobs.pipeline import watch
from beam_jobs.storage import BeamStorage
from beam_jobs.stores import StoreError
from beam_jobs.writing.folder import BuildFolder
from readers.errors import BuildError, UsageError

# Runners pass on only an exception's text, wrapped in their own. This token survives that.
_TOKEN = re.compile(r"\[evenshard (usage|build) ([\w=-]*)\]")


@dataclass(frozen=True)
class Job:
    """What every step is given."""

    spec: Spec
    folder: BuildFolder
    runs_here: bool = True
    threads: int = 1  # that the build may keep busy in one worker process

    @property
    def storage(self) -> BeamStorage:
        return self.folder.storage

    @property
    def exchange(self) -> Exchange:
        return Exchange(self.storage, is_inline=not self.runs_here)

    @property
    def watch(self) -> watch.Watch:
        return watch.of(self.folder.build)

    def step(
        self, work: Callable[..., Iterable[Any]], *sides: Any, apart: tuple[type, ...] = ()
    ) -> Any:
        """A ParDo of `work(job, element, *sides)`.

        Results of a type in `apart` go to the output of the type's name, and the rest to `main`.
        """
        step = beam.ParDo(_Step(self, work, apart), *sides)
        return step.with_outputs(*(kind.__name__ for kind in apart), main="main") if apart else step


class _Step(beam.DoFn):
    def __init__(
        self, job: Job, work: Callable[..., Iterable[Any]], apart: tuple[type, ...]
    ) -> None:
        self._job, self._work, self._apart = job, work, apart

    def process(self, element: Any, *sides: Any) -> Iterator[Any]:
        watched = self._job.watch
        results = self._results(element, sides)
        while True:
            # Only our own code counts as work: Beam may drop this generator between two results.
            with watched.working():
                result = next(results, None)
            if result is None:
                return
            is_apart = isinstance(result, self._apart)
            yield beam.pvalue.TaggedOutput(type(result).__name__, result) if is_apart else result

    def _results(self, element: Any, sides: tuple[Any, ...]) -> Iterator[Any]:
        try:
            yield from self._work(self._job, element, *sides)
        except (BuildError, OSError, StoreError) as error:
            kind = "usage" if isinstance(error, UsageError) else "build"
            packed = base64.urlsafe_b64encode(explain(error).encode(errors="replace")).decode()
            raise RuntimeError(f"{error} [evenshard {kind} {packed}]") from None


class Deliver(beam.PTransform):
    """Blocks to (destination, its blocks), by way of a relay where they ask for one."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self._job = job

    def expand(self, blocks: Any) -> Any:
        sent = blocks | "Address" >> beam.FlatMap(_address).with_outputs("relay", main="main")
        relayed = sent.relay | "ToRelay" >> beam.GroupByKey() | "Relay" >> self._job.step(_relay)
        return (sent.main, relayed) | beam.Flatten() | "ToDestination" >> beam.GroupByKey()


def _address(block: Block) -> Iterator[Any]:
    keyed = block.key, block
    yield beam.pvalue.TaggedOutput("relay", keyed) if block.is_for_relay else keyed


def _relay(job: Job, pool: tuple[int, Iterable[Block]]) -> Iterator[tuple[int, Block]]:
    return ((block.key, block) for block in job.exchange.relay(pool[1]))


def explain(error: BuildError | OSError | StoreError) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename or 'a file could not be read or written'}: {error.strerror}."
    return str(error)


def recover(failure: BaseException) -> BuildError | None:
    """The error that a step raised for the user, from whatever the runner made of it."""
    if not (found := _TOKEN.search(str(failure))):
        return None
    kind = UsageError if found[1] == "usage" else BuildError
    return kind(base64.urlsafe_b64decode(found[2]).decode())
