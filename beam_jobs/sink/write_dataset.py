"""`WriteDataset`: writes a PCollection's rows to scratch, and runs the build's graph on them."""

import atexit
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, Unpack

import apache_beam as beam
from apache_beam import PCollection
from apache_beam.pvalue import AsIter
from apache_beam.transforms.window import GlobalWindows

from beam_jobs import terminal
from beam_jobs.basis.choose import open_basis
from beam_jobs.launch import prepared
from beam_jobs.options.flags import Keywords
from beam_jobs.output.folder import clearing
from beam_jobs.output.sweeping import clear_up
from beam_jobs.runners import beam_internals, failures
from beam_jobs.runners.beam_flags import UsersRunner
from beam_jobs.sink.batching import Batcher, SpilledBatch
from beam_jobs.sink.settings import sink_settings, sink_spec
from beam_jobs.stages.graph import build_after
from beam_jobs.stages.stage import Stage
from beam_jobs.tasks.job import Job
from readers.errors import BuildError, UsageError
from readers.files.listing import save_batches
from tfrecord_io import storage
from tfrecord_io.manifest import Manifest

#: By build: what gives up this process's claim on the folder, and clears it. A transform is not
#: told when its job has failed, so that build's claim lasts as long as the process.
_CLAIMS: dict[str, ExitStack] = {}


class WriteDataset(beam.PTransform):
    """A Beam transform that builds a dataset from the rows of a PCollection.

        rows | WriteDataset(label="y", balance="oversample", output="gs://bucket/out")

    An input element is a dict, `beam.Row`, named tuple or dataclass, or an Arrow table of many
    rows. The output has one element, the manifest, once the dataset is published. Bad data fails
    the pipeline, and nothing is published.

    Args:
        output: The folder to write the dataset to. On a cluster, it must be a URL.
        label: The column that holds each example's class.
        like: An existing dataset whose types, classes and transforms are applied to the rows.
        **options: The other keywords of `build_dataset`, except `input`, `target_input`, `format`,
            `per_file`, `pair_array`, `append`, `folds` and fitted transforms such as `normalize`.
            Fit those with `build_dataset`, and pass that dataset as `like`.

    Raises:
        UsageError: An option is invalid, or two options can't be combined.
    """

    def __init__(self, **options: Unpack[Keywords]) -> None:
        super().__init__()
        self._settings = sink_settings(options)

    def expand(self, rows: PCollection[Any]) -> PCollection[Manifest]:
        if not isinstance(rows, PCollection):
            raise UsageError("WriteDataset takes one PCollection. Join several with beam.Flatten.")
        job = self._claim(rows)
        if not rows.windowing.is_default():
            rows |= "OneWindow" >> beam.WindowInto(GlobalWindows())
        published = build_after(rows | SpillRows(job), job)
        return published | Conclude(job)

    def _claim(self, rows: PCollection[Any]) -> Job:
        with failures.unpacked(), ExitStack() as stack:
            storage.configure(store_options := beam_internals.store_options(rows.pipeline.options))
            basis = open_basis(self._settings)
            spec = sink_spec(self._settings, basis)
            runner = UsersRunner(rows, spec)
            job = stack.enter_context(prepared(spec, basis, runner, store_options))
            if runner.runs_here:
                _CLAIMS[job.folder.build] = claim = stack.pop_all()
                atexit.register(claim.close)
        reading = job.spec.reading
        source = replace(reading.inputs[0], batches=f"{job.scratch.folder}/batches.json")
        reading = replace(reading, inputs=(source, *reading.inputs[1:]))
        return replace(job, spec=replace(job.spec, reading=reading), has_launcher=False)


class SpillRows(Stage):
    """Writes the rows to scratch in batches. Outputs one element when all are written."""

    def expand(self, rows: PCollection[Any]) -> PCollection[bytes]:
        batches = rows | "Batch" >> beam.ParDo(_Batch(self.job)).with_output_types(SpilledBatch)
        return rows.pipeline | beam.Impulse() | "List" >> self.serial(list_batches, AsIter(batches))


class Conclude(Stage):
    """Cleans up and prints the summary, as a launcher does after its job. Outputs the manifest."""

    def expand(self, published: PCollection[Any]) -> PCollection[Manifest]:
        last = self.serial(conclude, AsIter(published))
        return published.pipeline | beam.Impulse() | "Report" >> last


class _Batch(beam.DoFn):
    def __init__(self, job: Job) -> None:
        self._job = job

    def setup(self) -> None:
        storage.configure(beam_internals.process_options())
        _check_unbuilt(self._job)

    def start_bundle(self) -> None:
        self._batcher = Batcher(self._job.folder, self._job.spec.reading.chunk_size)

    def process(self, element: Any) -> Iterable[SpilledBatch]:
        return self._batcher.add(element)

    def finish_bundle(self) -> Iterable[Any]:
        return map(GlobalWindows.windowed_value, self._batcher.finish())


def list_batches(job: Job, start: bytes, batches: Iterable[SpilledBatch]) -> Iterator[bytes]:
    """Lists the batches of the bundles that succeeded. Scratch also holds failed ones'."""
    _check_unbuilt(job)
    widest_first = sorted(batches, key=lambda batch: -batch.columns)  # it orders the columns
    if not widest_first:
        raise BuildError("WriteDataset got no rows. Check the steps before it.")
    if not widest_first[0].columns:
        raise BuildError("WriteDataset got rows, but none has a value. Check the steps before it.")
    save_batches([batch.file for batch in widest_first], job.spec.reading.inputs[0])
    yield start


def conclude(job: Job, _: bytes, published: Iterable[Any]) -> Iterator[Manifest]:
    folder = job.folder
    manifest = folder.recorded()
    if claim := _CLAIMS.pop(folder.build, None):
        claim.close()
    else:  # this is a worker's process
        with clearing(job.scratch.folder):
            storage.remove_tree(job.scratch.folder)
        clear_up(folder, ())
    if not manifest:
        raise BuildError(f"the job ended, and left no manifest in {folder.path()}.")
    # A worker on another machine has only a log.
    is_quiet = "quiet" in job.spec.recorded or not job.runs_here
    terminal.report(manifest, job.spec, is_quiet)
    yield manifest


def _check_unbuilt(job: Job) -> None:
    """Raises if the pipeline has run before: it would overwrite the published shards."""
    if job.folder.is_finished() or storage.status(job.folder.path(".manifest")):
        raise BuildError(
            f"the build in {job.folder.path()} is over, and a pipeline with WriteDataset runs only "
            "once. Create a new pipeline."
        )
