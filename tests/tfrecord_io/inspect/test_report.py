import re
import sys
from html.parser import HTMLParser

from tests.tfrecord_io.manifests import AWKWARD, manifest_of


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, _):
        self.tags.add(tag)

    def handle_data(self, text):
        self.texts.append(text)


def test_a_notebook_gets_the_tables_and_users_text_stays_text():
    page = Parsed(manifest_of(dict.fromkeys(AWKWARD, 1))._repr_html_())
    titles = {"Features", "Lengths", "Labels (6)", "Splits", "Accounting"}
    labels = {label.replace("\x1b", r"\x1b") for label in AWKWARD}
    assert titles | labels | {"Label <b>x</b> is rare."} <= set(page.texts)
    assert not page.tags & {"script", "b"}


def test_its_html_is_small_and_styles_nothing_else_in_the_notebook():
    html = manifest_of({f"c{n}": 2 for n in range(10_000)})._repr_html_()
    assert len(html) < 20_000
    rules = re.findall(r"^(.+) \{", html.partition("</style>")[0], re.M)
    selectors = [selector for rule in rules for selector in rule.split(", ")]
    assert selectors and all(each.startswith("div.evenshard ") for each in selectors)


def test_a_host_without_rich_is_left_to_show_plain_text(monkeypatch):
    monkeypatch.setitem(sys.modules, "rich", None)
    assert manifest_of({"a": 1})._repr_html_() is None
