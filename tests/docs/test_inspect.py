import pytest

from beam_jobs import demo
from tests import manual


@pytest.mark.slow
def test_each_command_prints_what_the_page_shows(shop):
    demo.settings()
    manual.follow("docs/inspect.md")
    assert "repair" in (shop.folder / "report.html").read_text()
