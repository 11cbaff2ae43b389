import apache_beam as beam
import pytest
from apache_beam.typehints import TypeCheckError

from beam_jobs.examples.builder import ExampleBatch
from beam_jobs.examples.metadata import DatasetMetadata
from beam_jobs.examples.plan import ExamplePlan
from beam_jobs.options.resolve import resolve
from beam_jobs.options.settings import check
from beam_jobs.output.folder import BuildFolder
from beam_jobs.stages.examples import MakeExamples
from beam_jobs.stages.partition import Partition
from beam_jobs.stages.scan import Scan
from beam_jobs.tasks.job import Job
from readers import ScannedChunk


def test_collections_are_typed_and_stages_out_of_order_are_refused():
    spec = resolve(check({"input": "in.csv", "output": "out"})[0])
    job = Job(spec, BuildFolder.new("out", None, runs_here=True), workers=1)
    scanned = beam.Pipeline("FnApiRunner") | beam.Impulse() | Scan(job)
    types = [each.element_type for each in (*scanned, *scanned | MakeExamples(job))]
    assert types == [ScannedChunk, ExamplePlan, ExampleBatch, DatasetMetadata]
    with pytest.raises(TypeCheckError):
        _ = scanned | Partition(job)
