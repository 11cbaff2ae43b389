"""Draws the README's chart, docs/speed.svg: python -m benchmarks.chart

The chart has a bar for each table row of docs/benchmarks.md whose ratio is in bold, as in
`**4.6 times**`. The row's first cell names the work, and its second cell the other tool.
"""

import re
from html import escape
from pathlib import Path
from typing import NamedTuple

DOCS = Path(__file__).parent.parent / "docs"

_WIDTH, _LEFT, _LONGEST_BAR, _TOP, _ROW = 860, 420, 370, 52, 46
# The chart has its own background, so it is readable whatever the colour of the page.
_STYLE = """
text { font: 14px system-ui, sans-serif; fill: #1f2328 }
.card { fill: #ffffff; stroke: #d1d9e0 } .ours { fill: #0969da } .theirs { fill: #8c959f }
.note { font-size: 13px; fill: #59636e } .bold { font-weight: 600 }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc } .note { fill: #9198a1 }
  .card { fill: #0d1117; stroke: #3d444d } .ours { fill: #4493f8 } .theirs { fill: #656c76 }
}
"""


class Headline(NamedTuple):
    work: str
    rival: str
    ratio: str  # as the page writes it


def headlines(page: str) -> list[Headline]:
    """Returns the rows with a bold ratio. An empty first cell repeats the cell above it."""
    found, work = [], ""
    for first, rival, rest in re.findall(r"^\|(.*?)\|(.*?)\|(.*)", page.replace("`", ""), re.M):
        work = first.strip() or work
        if ratio := re.search(r"\*\*(\d+(?:\.\d+)?) times", rest):
            found.append(Headline(work, rival.strip(), ratio[1]))
    return found


def chart(rows: list[Headline]) -> str:
    """Returns an SVG picture with two bars for each row, on one linear scale."""
    unit = _LONGEST_BAR / max(float(row.ratio) for row in rows)
    height = _TOP + _ROW * len(rows) + 8
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" '
        f'width="{_WIDTH}" height="{height}">',
        f"<style>{_STYLE}</style>",
        f'<rect class="card" x="0.5" y="0.5" width="{_WIDTH - 1}" height="{height - 1}" rx="6"/>',
        _text(20, 30, "Times as fast as the other tool", "bold"),
        _bar(_LEFT, 19, 12, 12, "ours") + _text(_LEFT + 18, 30, "evenshard", "note"),
        _bar(_LEFT + 110, 19, 12, 12, "theirs") + _text(_LEFT + 128, 30, "the other tool", "note"),
    ]
    for number, row in enumerate(rows):
        top, length = _TOP + _ROW * number, unit * float(row.ratio)
        parts += [
            _text(20, top + 14, row.work, ""),
            _text(20, top + 31, f"vs. {re.sub('^A ', 'a ', row.rival)}", "note"),
            _bar(_LEFT, top, length, 18, "ours"),
            _bar(_LEFT, top + 21, unit, 10, "theirs"),
            _text(_LEFT + length + 8, top + 14, f"{row.ratio}\N{MULTIPLICATION SIGN}", "bold"),
        ]
    return "\n".join([*parts, "</svg>\n"])


def _text(x: float, y: int, text: str, style: str) -> str:
    return f'<text class="{style}" x="{x:.0f}" y="{y}">{escape(text)}</text>'


def _bar(x: int, y: int, width: float, height: int, style: str) -> str:
    return f'<rect class="{style}" x="{x}" y="{y}" width="{width:.1f}" height="{height}" rx="2"/>'


if __name__ == "__main__":
    drawn = chart(headlines((DOCS / "benchmarks.md").read_text()))
    (DOCS / "speed.svg").write_text(drawn, encoding="utf-8")
