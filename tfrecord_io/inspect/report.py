"""One self-contained HTML page about a dataset. It runs no script and fetches nothing."""

import html
from importlib.util import find_spec

from tfrecord_io.inspect import tables
from tfrecord_io.inspect.tables import Table, printable
from tfrecord_io.manifest import Manifest

_MOST_ROWS = 2000  # enough to search for a label, and still quick to open
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { font: 14px/1.45 system-ui, sans-serif; color: #1d2530; background: #f3f5f8;
       max-width: 1120px; margin: 0 auto; padding: 20px; }
h1 { font-size: 22px; margin: 0; overflow-wrap: anywhere; }
h2 { font-size: 16px; margin: 0 0 6px; }
p { color: #566170; margin: 6px 0; overflow-wrap: anywhere; }
p.warning { color: #5c4200; background: #fff3cd; border-radius: 6px; padding: 8px 12px; }
section { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(100%, 420px), 1fr));
          gap: 12px 32px; background: white; border: 1px solid #dfe3e9; border-radius: 8px;
          margin-top: 12px; padding: 14px 18px; }
svg { display: block; width: 100%; height: auto; }
.rows { max-height: 426px; overflow: auto; } /* ends mid-row, to show that it scrolls */
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th { position: sticky; top: 0; background: white; color: #566170; font-weight: 600; }
th, td { text-align: left; padding: 3px 8px; border-bottom: 1px solid #edf0f4; }
td { white-space: pre-wrap; overflow-wrap: anywhere; }
td:not(.number) { min-width: 5em; }
.number { text-align: right; }
td.number { white-space: nowrap; }
</style>
"""
_NOTEBOOK_ROWS = 30  # a notebook saves each cell's output in its file
#: Every rule names our class, since a notebook's styles are those of its whole page.
_NOTEBOOK_STYLE = """<style>
div.evenshard section { display: inline-block; vertical-align: top; margin: 0 2em 1em 0; }
div.evenshard section h2 { font-size: 1.1em; margin: 0.5em 0; }
div.evenshard section p { max-width: 40em; }
div.evenshard p.warning { border-left: 4px solid #e8912d; padding-left: 0.6em; }
div.evenshard table th, div.evenshard table td { text-align: left; white-space: pre-wrap; }
div.evenshard table .number { text-align: right; }
</style>
"""


def page(manifest: Manifest, title: str) -> str:
    from tfrecord_io.inspect.charts import charts  # `notebook_html` needs no Matplotlib

    drawn = charts(manifest)
    parts = [
        f"<title>{_text(title)}</title>",
        f"<h1>{_text(title)}</h1>",
        *_opening(manifest),
        _section(tables.labels(manifest, _MOST_ROWS), drawn["labels"]),
        _section(tables.lengths(manifest, _MOST_ROWS), drawn["lengths"]),
        _section(tables.splits(manifest, _MOST_ROWS), drawn["splits"]),
        _section(tables.additions(manifest, _MOST_ROWS), []),
        _section(tables.accounting(manifest), drawn["accounting"]),
        _section(tables.schema(manifest, _MOST_ROWS), []),
    ]
    return _HEAD + "\n".join(parts) + "\n</html>\n"


def notebook_html(manifest: Manifest) -> str | None:
    """Returns the report's warnings and tables for a notebook, or None on a host without rich."""
    if not find_spec("rich"):
        return None
    shown = tables.summary(manifest, _NOTEBOOK_ROWS)
    parts = [*_opening(manifest), *(_section(table, []) for table in shown)]
    # The other classes keep MathJax 2 and 3 from taking a label such as $5 to $9 for a formula.
    classes = "evenshard tex2jax_ignore mathjax_ignore"
    return f'{_NOTEBOOK_STYLE}<div class="{classes}">{"".join(parts)}</div>'


def _opening(manifest: Manifest) -> list[str]:
    warnings = (
        f'<p class="warning">{_text(" ".join(w.splitlines()))}</p>'
        for w in tables.warnings(manifest)
    )
    return [f"<p>{manifest.accounting.written:,} examples</p>", *warnings]


def _section(table: Table, svgs: list[str]) -> str:
    def row(tag: str, cells: list[str]) -> str:
        kinds = [""] * table.numbers_from + [' class="number"'] * len(cells)
        tagged = (f"<{tag}{kinds[i]}>{_text(cell, 120)}</{tag}>" for i, cell in enumerate(cells))
        return f"<tr>{''.join(tagged)}</tr>\n"

    if not table.rows:
        return ""
    rows = row("th", table.header) + "".join(row("td", cells) for cells in table.rows)
    note = f"<p>{_text(table.note)}</p>" if table.note else ""
    figures = f"<div>{''.join(svgs)}</div>" if svgs else ""
    return (
        f"<section><div><h2>{_text(table.title)}</h2>"
        f'<div class="rows"><table>{rows}</table></div>{note}</div>{figures}</section>'
    )


def _text(text: str, most: int = 2000) -> str:
    return html.escape(printable(text, most))
