"""Each of these fails when Beam changes something that `beam_internals` relies on."""

import argparse
import inspect
import sys
import threading
from types import SimpleNamespace
from unittest import mock

import apache_beam as beam
import grpc
import pytest
from apache_beam.coders import VarIntCoder
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions
from apache_beam.pvalue import AsSingleton
from apache_beam.runners.common import MethodWrapper
from apache_beam.runners.portability import abstract_job_service, local_job_service
from apache_beam.runners.portability.fn_api_runner import translations, worker_handlers
from apache_beam.runners.worker import sdk_worker, statecache
from apache_beam.testing.util import assert_that, equal_to
from apache_beam.transforms.userstate import BagStateSpec, is_stateful_dofn
from apache_beam.utils.secret import Secret

from beam_jobs.runners import beam_internals, failures
from readers.errors import BuildError


def test_the_local_runner_runs_a_pipeline_and_carries_its_options():
    options = PipelineOptions(["--s3_region_name=here"])
    runner = beam_internals.local_runner(options)
    assert "here" in str(runner._provision_info.provision_info.pipeline_options)
    with beam.Pipeline(runner, options) as pipeline:
        assert_that(pipeline | beam.Create([1, 2]) | beam.CombineGlobally(sum), equal_to([3]))


def test_a_side_input_is_ready_even_if_beam_lists_its_reader_before_its_writer(monkeypatch):
    in_order = translations.sort_stages
    monkeypatch.setattr(translations, "sort_stages", lambda *given: in_order(*given)[::-1])
    with beam.Pipeline(beam_internals.local_runner(PipelineOptions([]))) as pipeline:
        first = pipeline | "First" >> beam.Impulse() | beam.Map(lambda _: 1)
        second = pipeline | beam.Impulse() | beam.Map(lambda _, n: n + 1, AsSingleton(first))
        assert_that(first | beam.Map(lambda a, b: a + b, AsSingleton(second)), equal_to([3]))


def test_a_pipeline_asks_about_ipython_only_through_what_is_replaced(monkeypatch):
    asked = []
    monkeypatch.setitem(
        sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: asked.append(1))
    )
    with beam_internals.outside_notebook(), beam.Pipeline("FnApiRunner") as pipeline:
        _ = pipeline | beam.Impulse()
    assert not asked
    _ = beam.Pipeline("FnApiRunner") | beam.Impulse()
    assert asked


@pytest.mark.parametrize("module", [worker_handlers, abstract_job_service, local_job_service])
def test_servers_are_kept_to_loopback_only_within_the_block(module, monkeypatch):
    monkeypatch.setattr(grpc, "server", lambda: SimpleNamespace(add_insecure_port=str))
    assert "grpc.server(" in inspect.getsource(module)
    with beam_internals.on_loopback():
        assert module.grpc.server().add_insecure_port("[::]:0") == "localhost:0"
    assert module.grpc.server().add_insecure_port("[::]:0") == "[::]:0"


def test_a_cached_view_is_made_once_and_shares_its_values():
    options = beam_internals.CachedOptions([])
    assert options.view_as(DirectOptions) is options.view_as(DirectOptions)
    options.view_as(DirectOptions).direct_num_workers = 5
    assert options.get_all_options()["direct_num_workers"] == 5


def test_pipelines_with_the_same_flags_share_their_options():
    options = beam_internals.local_options(("--s3_region_name=here",), 3)
    assert beam.Pipeline("FnApiRunner", options).options is options
    assert beam_internals.local_options(("--s3_region_name=here",), 3) is options
    assert beam_internals.local_options((), 3).get_all_options()["s3_region_name"] is None


@pytest.mark.parametrize("method", ["process", "setup", "finish_bundle"])
def test_beam_reads_no_signature_to_wrap_a_stateless_dofns_method(method, monkeypatch):
    monkeypatch.setattr(beam.transforms.core, "get_signature", None)
    assert not MethodWrapper(beam_internals.StatelessDoFn(), method).defaults
    with pytest.raises(TypeError, match="not callable"):
        MethodWrapper(beam.DoFn(), method)


def test_beam_looks_for_state_only_in_the_methods_that_a_dofn_lists():
    class Counting(beam_internals.StatelessDoFn):
        def unlisted(self, count=beam.DoFn.StateParam(BagStateSpec("count", VarIntCoder()))): ...  # noqa: B008

    assert not is_stateful_dofn(Counting())
    Counting.__dir__ = lambda self: ["unlisted"]
    assert is_stateful_dofn(Counting())


def test_beams_flags_are_declared():
    parser = argparse.ArgumentParser(conflict_handler="resolve")
    parser.add_value_provider_argument = parser.add_argument
    assert {"--runner", "--flink_master"} < set(beam_internals.add_beam_flags(parser))
    assert parser.parse_args(["--direct_num_workers=3"]).direct_num_workers == 3


def test_a_process_finds_the_options_that_beam_gave_its_file_systems():
    FileSystems.set_options(PipelineOptions(["--s3_region_name=here"]))
    try:
        assert beam_internals.process_options() == {"s3_region_name": "here"}
    finally:
        FileSystems.set_options(PipelineOptions([]))


def test_side_inputs_are_weighed_only_with_the_state_cache(monkeypatch):
    weighed = []
    monkeypatch.setattr(statecache, "get_deep_size", lambda *given: weighed.append(given) or 1)

    def run():
        with beam.Pipeline("FnApiRunner") as pipeline:
            start = pipeline | beam.Impulse()
            _ = start | beam.Map(lambda _, side: list(side), beam.pvalue.AsIter(start))

    with beam_internals.without_state_cache():
        run()
    assert not weighed
    run()
    assert weighed


def test_flags_that_name_secrets_give_the_secrets(monkeypatch):
    def fetch(name, manager):
        return SimpleNamespace(get_str=lambda: f"{name} from {manager}")

    monkeypatch.setattr(Secret, "from_json", fetch)
    flags = ["--aws_credentials_secret_manager=vault", "--aws_access_key_id=id"]
    found = beam_internals.store_options(PipelineOptions([*flags, "--s3_secret_access_key=key"]))
    assert found["s3_access_key_id"] == "id from vault"
    assert found["s3_secret_access_key"] == "key from vault" and not found["s3_session_token"]


def test_a_worker_prints_only_the_failures_that_the_launcher_does_not_report(capsys, monkeypatch):
    monkeypatch.setattr(threading, "excepthook", threading.excepthook)
    monkeypatch.setattr(sdk_worker, "print", print, raising=False)
    beam_internals.hush_worker.__wrapped__()
    harness = mock.Mock(_state_cache=None)

    def bad_data():
        with failures.packed():
            raise BuildError("line 3 is short")

    for task, is_printed in ((bad_data, False), (lambda: 1 / 0, True)):
        sdk_worker.SdkHarness._execute(harness, task, mock.Mock(instruction_id="1"))
        assert ("Traceback" in capsys.readouterr().err) == is_printed
