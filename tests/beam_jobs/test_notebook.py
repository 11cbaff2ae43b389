"""What a real IPython kernel sends to its notebook."""

import re

import pytest
from jupyter_client import KernelManager

from tests.building import labelled
from tests.manual import ROOT


@pytest.mark.slow
def test_a_cell_shows_progress_and_then_tables(shop, monkeypatch):
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(name, str(shop.folder))
    options = {"input": shop.file(labelled({"cat": 20})), "output": str(shop.folder / "out")}
    manager = KernelManager(connection_file=str(shop.folder / "kernel.json"))  # on loopback
    manager.start_kernel(cwd=ROOT)
    client = manager.client()

    def cell(code):
        """Each piece of HTML that it shows, with the kind of its message."""
        sent = []
        reply = client.execute_interactive(code, output_hook=sent.append, timeout=120)["content"]
        assert reply["status"] == "ok", reply["evalue"]
        shown = (each for each in sent if "data" in each["content"])
        return [(each["msg_type"], each["content"]["data"]["text/html"]) for each in shown]

    try:
        client.start_channels()
        client.wait_for_ready(60)
        built = cell(f"import beam_jobs\nbeam_jobs.build_dataset(label='y', **{options})")
        info = cell(f"import tfrecord_io\ntfrecord_io.info({options['output']!r})")
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    *bars, cleared = (html for kind, html in built if kind == "update_display_data")
    assert re.search("Reading.*100%.*Writing.*100%", bars[-1]) and not cleared
    (_, summary), (kind, result) = built[-2:]
    assert kind == "execute_result" and '<td>cat</td><td class="number">16</td>' in result
    assert summary.startswith("<details>") and result in summary
    assert info == [(kind, result)]
