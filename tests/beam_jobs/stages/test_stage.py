from collections import Counter
from unittest import mock

import apache_beam as beam
import pytest
from apache_beam.typehints import TypeCheckError

from beam_jobs.examples.batch import ExampleBatch
from beam_jobs.examples.metadata import DatasetMetadata
from beam_jobs.options.resolve import resolve
from beam_jobs.options.settings import check
from beam_jobs.output.folder import BuildFolder
from beam_jobs.stages.examples import MakeExamples
from beam_jobs.stages.partition import Partition
from beam_jobs.stages.scan import Scan
from beam_jobs.tasks.job import Job
from beam_jobs.wiring import ExamplePlan
from readers import ScannedChunk


def test_collections_are_typed_and_stages_out_of_order_are_refused():
    spec = resolve(check({"input": "in.csv", "output": "out"})[0])
    job = Job(spec, BuildFolder.new("out", None, runs_here=True), workers=1)
    scanned = beam.Pipeline("FnApiRunner") | beam.Impulse() | Scan(job)
    types = [each.element_type for each in (*scanned, *scanned | MakeExamples(job))]
    assert types == [ScannedChunk, ExamplePlan, ExampleBatch, DatasetMetadata]
    with pytest.raises(TypeCheckError):
        _ = scanned | Partition(job)


@pytest.mark.on_beam
def test_beams_counters_agree_with_the_manifest(shop):
    results, run = [], beam.Pipeline.run

    def noted(*given, **named):
        results.append(run(*given, **named))
        return results[-1]

    table = [("x", "y"), *((n, "ab"[n % 2]) for n in range(100)), (7, ""), (8, ""), (99, "b")]
    options = {"label": "y", "where": "x >= 10", "dedupe": True, "on_error": "skip"}
    with mock.patch.object(beam.Pipeline, "run", noted):
        built = shop.build(table, **options, chunk_size=100)
    ours = beam.metrics.MetricsFilter().with_namespace("evenshard")
    totals = Counter()
    for counter in results[-1].metrics().query(ours)["counters"]:
        totals[counter.key.metric.name] += counter.committed
    names = ("rows_read", "rows_rejected", "examples_filtered", "examples_written")
    assert totals == dict(zip(names, (103, 2, 11, 90), strict=True))
    assert [built.accounting[name.split("_")[1]] for name in names] == [103, 2, 11, 90]
