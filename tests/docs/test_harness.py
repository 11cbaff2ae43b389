"""The harness that runs the manual must notice a page that is wrong."""

from pathlib import Path

import pytest

from tests import manual

PAGE = """# Page

## Files

```csv title="raw/a.csv"
x,y
```

```sh
cat raw/a.csv  # a comment
```

```text
x,y
```

## Sums

```python
# not a heading
total = start + 1
print("total:", total, "of", 0.25)
```

```text
total: 3 ...
```

### Failures

```sh
python -m tfrecord_io inspect nowhere/
```

```text
error: ...
```
"""


@pytest.fixture
def page(shop, monkeypatch):
    monkeypatch.setattr(manual, "ROOT", shop.folder)
    monkeypatch.setattr(manual, "PAGES", ["page.md"])
    monkeypatch.setenv("MANUAL_LOG", "log")
    monkeypatch.delenv("MANUAL_UPDATE", raising=False)
    return Path(shop.file(PAGE, "page.md"))


def test_blocks_that_no_test_ran_are_listed(page):
    (after,) = manual.follow("page.md", "Sums", variables={"start": 2})
    assert after["total"] == 3
    assert [block.fence for block in manual.not_run("log")] == ['csv title="raw/a.csv"', "sh"]
    manual.follow("page.md", "Files")
    assert manual.not_run("log") == []


def test_wrong_output_fails_until_it_is_updated(page, monkeypatch):
    with pytest.raises(AssertionError, match=r"page\.md:25 is not what was printed"):
        manual.follow("page.md", variables={"start": 5})
    monkeypatch.setenv("MANUAL_UPDATE", "1")
    manual.follow("page.md", variables={"start": 5})
    assert page.read_text() == PAGE.replace("3 ...", "6 of 0.25")


def test_a_command_fails_only_where_the_page_shows_an_error(page):
    page.write_text(PAGE.replace("error: ...", "..."))
    with pytest.raises(AssertionError, match="has_failed=True"):
        manual.follow("page.md", "Failures")


def test_only_spacing_dots_and_approximate_numbers_may_differ():
    assert manual.shows("a  b\n...\nz", "a b\nc\nd\nz\n")
    assert not manual.shows("a b", "a b c") and not manual.shows("loss 0.5", "loss 0.25")
    assert manual.shows("loss 0.5", "loss 0.25", approximate=True)
    assert not manual.shows("5 rows", "6 rows", approximate=True)
