"""One self-contained HTML page about a dataset. It runs no script and fetches nothing."""

from collections.abc import Sequence
from importlib.util import find_spec

from tfrecord_io.inspect import charts, tables
from tfrecord_io.inspect.charts import escaped
from tfrecord_io.inspect.tables import Table
from tfrecord_io.manifest import Manifest

_MOST_ROWS = 2000  # enough to search for a label, and still quick to open
_MOST_BARS = 30  # past this, labels are drawn as a curve by rank
_MOST_HISTOGRAMS = 6
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
* { box-sizing: border-box; }
body { font: 14px/1.45 system-ui, sans-serif; color: #1d2530; background: #f3f5f8;
       max-width: 1160px; margin: 0 auto; padding: min(20px, 2.5vw); overflow-wrap: anywhere; }
h1 { font-size: 22px; margin: 0; }
h2 { font-size: 17px; margin: 0 0 6px; }
h3 { font-size: 14px; margin: 10px 0 4px; }
p { margin: 6px 0; }
p, small, th, summary { color: #566170; }
small { font-size: 11.5px; font-weight: 400; }
a { color: #2563a8; font-weight: 600; text-decoration: none; }
summary { cursor: pointer; font-size: 12.5px; padding: 4px 0; }
p.warning { color: #5c4200; background: #fff3cd; border-radius: 6px; padding: 8px 12px; }
section { background: white; border: 1px solid #dfe3e9; border-radius: 8px; margin-top: 12px;
          padding: 14px min(18px, 3vw); }
.halves { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(100%, 420px), 1fr));
          gap: 12px 32px; }
.rows { max-height: 426px; overflow: auto; } /* ends mid-row, to show that it scrolls */
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th { position: sticky; top: 0; background: white; font-weight: 600; overflow-wrap: normal; }
th, td { text-align: left; padding: 3px min(8px, 1vw); border-bottom: 1px solid #edf0f4; }
td { white-space: pre-wrap; overflow-wrap: break-word; }
.number { text-align: right; }
td.number { white-space: normal; }
@media (max-width: 520px) { .halves table { font-size: 11.5px; } th, td { padding: 3px 2px; } }
.cards { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 310px), 1fr));
         gap: 10px; }
article { border: 1px solid #e4e8ee; border-radius: 6px; padding: 8px 10px; font-size: 12.5px; }
article:target { outline: 2px solid #2563a8; }
article header { display: flex; justify-content: space-between; align-items: baseline; gap: 8px; }
article h3 { margin: 0 0 6px; }
article th, article td { padding: 1px 4px; border: 0; }
.finding { display: flex; flex-wrap: wrap; align-items: baseline; gap: 2px 12px; padding: 7px 0;
           border-top: 1px solid #edf0f4; }
.finding .badge { width: 12em; }
.finding div { flex: 1 1 320px; }
.badge { font-size: 11.5px; font-weight: 600; text-align: center; white-space: nowrap;
         border-radius: 10px; padding: 1px 8px; color: #3d4754; background: #e7ebf0; }
.predicts_label { color: #8f1d1d; background: #fde0e0; }
.identifier { color: #6b4700; background: #ffedc2; }
.drift { color: #4b3391; background: #ebe4fb; }
.legend span { display: inline-block; margin-right: 14px; font-size: 12.5px; }
.legend i { display: inline-block; width: 10px; height: 10px; margin-right: 5px; }
.bar, .lane { display: grid; grid-template-columns: 42% 1fr 3.2em; gap: 6px; align-items: center; }
.bar { margin: 3px 0; line-height: 1.2; }
.bar i { display: block; height: 4px; margin: 1px 0; }
.bar small { text-align: right; }
.halves .bar { grid-template-columns: 24% 1fr 3.2em; margin: 7px 0; }
.lane { grid-template-columns: 28% 1fr; }
.lane svg { background: #f5f7fa; margin: 1px 0; }
.text { font-size: 13.5px; padding: 2px 0; }
.axis { display: flex; justify-content: space-between; border-top: 1px solid #c5ccd6; }
svg { display: block; width: 100%; height: 30px; overflow: visible; fill: none; }
svg.histogram { height: 76px; }
svg.curves { height: 200px; }
path { stroke-width: 1.2px; stroke-linecap: round; vector-effect: non-scaling-stroke; }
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


def page(manifest: Manifest, title: str, first: str = "", middle: Sequence[str] = ()) -> str:
    """Returns the page. A profile gives its own sections as `first` and `middle`."""
    parts = [
        f"<title>{escaped(title)}</title>",
        f"<h1>{escaped(title)}</h1>",
        _size(manifest),
        first,
        *_warnings(manifest),
        table_section(tables.splits(manifest, _MOST_ROWS)),
        table_section(tables.labels(manifest, _MOST_ROWS), _label_chart(manifest)),
        *middle,
        table_section(tables.lengths(manifest, _MOST_ROWS), _length_charts(manifest)),
        table_section(tables.schema(manifest, _MOST_ROWS)),
        table_section(tables.additions(manifest, _MOST_ROWS)),
        table_section(tables.accounting(manifest)),
    ]
    return _HEAD + "\n".join(filter(None, parts)) + "\n</html>\n"


def notebook_html(manifest: Manifest) -> str | None:
    """Returns the report's warnings and tables for a notebook, or None on a host without rich."""
    if not find_spec("rich"):
        return None
    shown = map(table_section, tables.summary(manifest, _NOTEBOOK_ROWS))
    parts = [_size(manifest), *_warnings(manifest), *shown]
    # The other classes keep MathJax 2 and 3 from taking a label such as $5 to $9 for a formula.
    classes = "evenshard tex2jax_ignore mathjax_ignore"
    return f'{_NOTEBOOK_STYLE}<div class="{classes}">{"".join(parts)}</div>'


def section(title: str, content: str) -> str:
    """Puts HTML under a heading. There is no section without content."""
    return f"<section><h2>{escaped(title)}</h2>{content}</section>" if content else ""


def table_section(shown: Table, chart: str = "") -> str:
    if not shown.rows:
        return ""
    note = f"<p>{escaped(shown.note, 1_000_000)}</p>" if shown.note else ""
    beside = f"<div>{chart}</div>" if chart else ""
    return section(
        shown.title, f'<div class="halves"><div>{table(shown)}{note}</div>{beside}</div>'
    )


def table(shown: Table) -> str:
    def row(tag: str, cells: list[str]) -> str:
        kinds = [""] * shown.numbers_from + [' class="number"'] * len(cells)
        tagged = (f"<{tag}{kinds[i]}>{escaped(cell, 120)}</{tag}>" for i, cell in enumerate(cells))
        return f"<tr>{''.join(tagged)}</tr>\n"

    rows = row("th", shown.header) + "".join(row("td", cells) for cells in shown.rows)
    return f'<div class="rows"><table>{rows}</table></div>'


def _size(manifest: Manifest) -> str:
    return f"<p>{manifest.accounting.written:,} {tables.example_noun(manifest)}</p>"


def _warnings(manifest: Manifest) -> list[str]:
    texts = (" ".join(warning.splitlines()) for warning in tables.warnings(manifest))
    return [f'<p class="warning">{escaped(text)}</p>' for text in texts]


def _label_chart(manifest: Manifest) -> str:
    """Draws each label's share of each split, unless all the bars would be alike."""
    classes, of_split = manifest.label.classes if manifest.label else (), charts.colours(manifest)
    columns = {title: each for title, each in tables.label_columns(manifest) if any(each.values())}
    if len(classes) < 2 or all(len(set(each.values())) == 1 for each in columns.values()):
        return ""
    colours = {title: of_split.get(title, charts.GREY) for title in columns}
    if len(classes) > _MOST_BARS:
        ranked = tables.most_common_first(manifest)
        counts = {colours[t]: [each.get(n, 0) for n in ranked] for t, each in columns.items()}
        step = len(ranked) // _MOST_ROWS + 1
        thinned = {colour: each[::step] for colour, each in counts.items()}
        ends = charts.curves(thinned, "the most common label", "the rarest")
        return f"{charts.legend(colours)}<p>Counts by rank, on a log scale</p>{ends}"
    shares = {
        colours[title]: [each.get(name, 0) / sum(each.values()) for name in classes]
        for title, each in columns.items()
    }
    return charts.legend(colours) + "".join(charts.bars(classes, shares))


def _length_charts(manifest: Manifest) -> str:
    varying = [(name, each) for name, each in manifest.lengths.items() if each.least < each.most]
    return "".join(
        f"<p>Lengths of {escaped(name, 120)}</p>"
        + charts.histogram({charts.COLOURS[0]: each.counts}, each.edges, each.least, each.most)
        for name, each in varying[:_MOST_HISTOGRAMS]
    )
