"""WriteDataset in a pipeline that is the test's own, on Beam's local runner as it comes."""

import subprocess
import sys

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import translations
from apache_beam.testing.util import assert_that, equal_to

from beam_jobs import BuildError, UsageError, WriteDataset
from tests.building import Built, Workshop, labelled
from tests.manual import ROOT
from tests.pipelines import OPTIONS, check_promises, rows_of
from tests.tokenizer_files import ids, word_piece


def local(*flags):
    return beam.Pipeline("FnApiRunner", PipelineOptions(flags))


def write(elements, **options):
    with local() as pipeline:
        _ = pipeline | beam.Create(elements) | WriteDataset(**options)


def test_the_promises_hold_in_whatever_order_beam_lists_the_stages(tmp_path, monkeypatch, capsys):
    in_order = translations.sort_stages
    monkeypatch.setattr(translations, "sort_stages", lambda *given: in_order(*given)[::-1])
    with local() as pipeline:
        manifest = rows_of(pipeline) | WriteDataset(output=tmp_path, **OPTIONS)
        assert_that(manifest | beam.Map(lambda m: m.accounting.read), equal_to([1000]))
    check_promises(tmp_path)
    shown = capsys.readouterr()
    assert "The dataset is in" in shown.out and "warning: 10 rejected" in shown.err

    before = Built(tmp_path).content()
    with pytest.raises(BuildError, match="runs only once"):
        pipeline.run()
    assert Built(tmp_path).content() == before


def test_windowed_rows_make_ordered_sequences_with_a_file_a_map_and_a_tokenizer(shop):
    steps = [{"run": n % 2, "t": n, "x": n, "text": "a cat"} for n in (3, 0, 5, 2, 1, 4)]
    sink = WriteDataset(
        sequence_id="run",
        order_by="t",
        context="text",
        map=lambda rows: rows.set_column(2, "x", pc.multiply(rows["x"], 10)),
        tokenize={"text": shop.file(word_piece(), "tokenizer.json")},
        splits="train=1",
        split_input={"test": shop.file("run,t,x,text\n9,0,7,cat\n")},
        output=shop.folder / "out",
    )
    with local() as pipeline:
        stamp = beam.Map(lambda row: beam.window.TimestampedValue(row, row["t"]))
        windows = beam.WindowInto(beam.window.FixedWindows(2))
        _ = pipeline | beam.Create(steps) | stamp | windows | sink
    built = Built(shop.folder / "out")
    assert sorted(built.column("sequence", "train")) == [[[0], [20], [40]], [[10], [30], [50]]]
    assert built.column("sequence", "test") == [[[70]]]
    assert all(ids("cat")[0] in text for text in built.column("text"))


@pytest.mark.parametrize(
    ("elements", "options", "message"),
    [
        ([], {}, "got no rows"),
        ([{}, {"x": None}], {}, "none has a value"),
        ([{"x": 1, "y": "a"}, {"x": 2}], {"label": "y"}, '"y".*label'),
        ([pa.table({"x": range(9)})], {"window": 2, "horizon": 1}, "has no order"),
    ],
    ids=["no rows", "no values", "no label", "no order"],
)
def test_a_failure_has_its_message_and_leaves_the_earlier_dataset(
    earlier, elements, options, message
):
    before = earlier.content()
    with pytest.raises(BuildError, match=message) as caught:
        write(elements, output=earlier.folder, overwrite=True, **options)
    assert "[evenshard" not in str(caught.value)
    assert Built(earlier.folder).content() == before


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    return Workshop(tmp_path_factory.mktemp("earlier")).build(labelled({"a": 9}), label="y")


def test_the_next_build_clears_what_a_killed_one_left(shop):
    code = f"""
import os, sys, beam_jobs
assert "apache_beam" not in sys.modules
import apache_beam as beam
def rows(_):
    yield from ({{"x": n}} for n in range(999))
    os._exit(9)
with beam.Pipeline("FnApiRunner") as pipeline:
    sink = beam_jobs.WriteDataset(output={str(shop.folder / "out")!r}, chunk_size=1000)
    pipeline | beam.Impulse() | beam.FlatMap(rows) | sink
"""
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 9
    (dead,) = (shop.folder / "out").iterdir()
    assert any((dead / ".work").iterdir())
    _ = local() | beam.Impulse() | WriteDataset(output=shop.folder / "out")
    assert not dead.exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"normalize": "x"}, "can't take normalize=: it is fitted.* like="),
        ({"one_hot": "x"}, "can't take one_hot=.* like="),
        ({"preprocessing_fn": "a:b"}, "can't take preprocessing_fn=.* like="),
        ({"tokenize": "x=chars"}, "can't tokenize by chars.* like="),
        ({"append": True}, "can't take append="),
        ({"folds": 5}, "can't take folds="),
        ({"input": "a.csv"}, "can't take input="),
        ({"per_file": True}, "can't take per_file="),
        ({"sequence_id": "run"}, "has no order.*order_by="),
        ({"lable": "y"}, r"Did you mean --label\?"),
        ({"runner": "FlinkRunner"}, "in the pipeline's options"),
        ({"balance": "even"}, "should be one of"),
    ],
    ids=str,
)
def test_options_are_refused_by_name(options, message):
    with pytest.raises(UsageError, match=message):
        _ = local() | beam.Impulse() | WriteDataset(output="out", **options)


def test_a_config_file_may_hold_no_fitted_flag_either(shop):
    with pytest.raises(UsageError, match="can't take vocabulary="):
        WriteDataset(output="out", config=shop.file('vocabulary = "x"', "build.toml"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--runner=FnApiRunner"], "already holds a dataset"),
        (["--runner=FnApiRunner", "--streaming"], "unbounded"),
        (["--runner=FlinkRunner", "--flink_master=elsewhere:8081"], "workers can't reach"),
    ],
)
def test_a_pipeline_that_could_not_publish_is_refused_before_it_runs(earlier, flags, message):
    with pytest.raises(UsageError, match=message):
        _ = beam.Pipeline(argv=flags) | beam.Impulse() | WriteDataset(output=earlier.folder)
