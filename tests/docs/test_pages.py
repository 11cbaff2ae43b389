"""What holds for every page: links lead somewhere, and each fence says what its block is."""

import re

import pytest

from benchmarks import chart
from tests import manual
from tests.manual import ROOT

NOT_RUN = {"csv", "json", "jsonl", "toml", "yaml", "mermaid", "plaintext"}


def prose(path):
    return re.sub(r"(?ms)^ *```.*?^ *```$", "", path.read_text())


def anchors(path):
    """Returns the anchors that GitHub gives a page's headings, and those written as HTML."""
    found = re.findall(r'<a id="(.+?)"', prose(path))
    for heading in re.findall(r"(?m)^#+ (.+)", prose(path)):
        slug = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        found.append(
            next(a for a in (slug, *(f"{slug}-{n}" for n in range(1, 9))) if a not in found)
        )
    return found


def is_broken(link, page):
    file, _, anchor = link.partition("#")
    target = page.parent / file if file else page
    return not target.exists() or bool(anchor and anchor not in anchors(target))


@pytest.mark.parametrize("page", manual.PAGES)
def test_links_lead_to_a_file_and_a_heading(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(ROOT / page))
    assert [link for link in links if is_broken(link, ROOT / page)] == []


def test_the_source_names_only_pages_and_headings_that_exist():
    packages = (ROOT / name for name in ("beam_jobs", "readers", "tfrecord_io"))
    source = "".join(path.read_text() for package in packages for path in package.rglob("*.py"))
    links = set(re.findall(r"docs/[\w/-]+\.md(?:#[\w-]+)?", source))
    assert links and [link for link in links if is_broken(link, ROOT / "README.md")] == []


@pytest.mark.parametrize("page", manual.PAGES)
def test_each_block_is_code_a_file_checked_output_or_data(page):
    blocks = manual.parse(page)
    outputs = [block.output for block in blocks]
    assert not [
        f"{block}: ```{block.fence}"
        for block in blocks
        if not (block.is_code or block.title or block in outputs or block.language in NOT_RUN)
    ]


def test_the_readme_links_to_every_page():
    linked = re.findall(r"\]\(([^)#]+)", (ROOT / "README.md").read_text())
    assert set(manual.PAGES) - set(linked) == {"README.md"}


def test_the_chart_shows_the_bold_figures_of_the_benchmarks_page():
    drawn = chart.chart(chart.headlines((ROOT / "docs/benchmarks.md").read_text()))
    assert (ROOT / "docs/speed.svg").read_text() == drawn, "Run python -m benchmarks.chart"
