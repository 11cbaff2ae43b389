"""What every task is given, and what it may yield beside its main results."""

from dataclasses import dataclass, field, replace
from typing import Any, Generic, NamedTuple, TypeVar

from beam_jobs.basis.interface import Basis
from beam_jobs.options.spec import Spec
from beam_jobs.options.splitting import of_fold
from beam_jobs.output.folder import BuildFolder
from beam_jobs.partitioning.shuffle import Shuffle
from readers.scratch import LinkingScratch, Scratch
from tfrecord_io.storage import is_url

T = TypeVar("T")


@dataclass(frozen=True)
class Job:
    """One build's options and folder, and where its tasks run."""

    spec: Spec
    folder: BuildFolder
    runs_here: bool = True
    workers: int = 0  # the most that the local executor starts; none where the runner has its own
    shuffles_rows: bool = False  # through Beam; otherwise they wait in scratch
    tries_once: bool = False  # the runner never runs a task a second time
    has_launcher: bool = True  # none where the build is part of a user's own pipeline
    whole: BuildFolder | None = None  # for a fold: that of the build which reads for them all
    fold: int = 0
    basis: Basis = field(default_factory=Basis)

    @property
    def datasets(self) -> list["Job"]:
        """One job for each dataset to write: this job itself, or a job for each fold."""
        return [
            replace(
                self,
                spec=of_fold(self.spec, number),
                folder=self.folder.of_fold(number),
                whole=self.folder,
                fold=number,
            )
            for number in range(self.spec.splitting.folds)
        ] or [self]

    @property
    def scratch(self) -> Scratch:
        return (self.whole or self.folder).scratch

    def consuming(self) -> LinkingScratch:
        """Returns scratch for a task that is the last to need the tables which it loads.

        They can be removed only where no task is tried again, and no other fold reads them.
        """
        return LinkingScratch(self.scratch.folder, self.tries_once and not self.whole)

    @property
    def shuffle(self) -> Shuffle:
        is_read_once = self.tries_once and not is_url(self.scratch.folder)
        return Shuffle(self.scratch, self.shuffles_rows, is_read_once)


class Tagged(NamedTuple):
    """A result for the output of this tag."""

    tag: str
    value: Any


@dataclass(frozen=True)
class Output(Generic[T]):
    """A tagged output of a ParDo, and the type of its elements. Call it to tag a result."""

    tag: str
    element_type: type[T]

    def __call__(self, value: T) -> Tagged:
        return Tagged(self.tag, value)


class Advance(NamedTuple):
    """A progress update: more work done, or more work expected, in one stage."""

    stage: str
    done: int = 0
    expected: int = 0


class Metric(NamedTuple):
    """An increment to a Beam counter, which the runner's monitoring pages show.

    A retried task may count twice, so the manifest's accounting never uses these counters.
    """

    name: str
    amount: int
