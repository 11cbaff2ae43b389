"""The report's charts. Their shapes stretch to any width, and their text is ordinary HTML."""

import html
import math
from collections.abc import Mapping, Sequence

from tfrecord_io.inspect.tables import number, printable, share
from tfrecord_io.manifest import Manifest

COLOURS = ("#2563a8", "#e8912d", "#2f9e77", "#9467bd", "#c44e52", "#8c6d4f")
GREY = "#aab2bd"

Series = Mapping[str, Sequence[float]]  # by colour


def escaped(text: str, most: int = 2000) -> str:
    """Returns a user's text as HTML that shows it, with control characters spelled out."""
    return html.escape(printable(text, most))


def colours(manifest: Manifest) -> dict[str, str]:
    """Returns the colour of each of the first splits that have examples."""
    names = [name for name, split in manifest.splits.items() if split.examples]
    return dict(zip(names, COLOURS, strict=False))


def legend(colours: Mapping[str, str]) -> str:
    keys = (
        f'<span><i style="background:{colour}"></i>{escaped(title, 60)}</span>'
        for title, colour in colours.items()
    )
    return f'<div class="legend">{"".join(keys)}</div>'


def bars(names: Sequence[str], series: Series) -> list[str]:
    """Returns a row for each name, with a bar for its share in each series, and the first share."""
    longest = max((each for shares in series.values() for each in shares), default=0) or 1
    rows = []
    for name, *shares in zip(names, *series.values(), strict=True):
        drawn = "".join(
            f'<i style="background:{colour};width:{each / longest:.1%}"></i>'
            for colour, each in zip(series, shares, strict=True)
        )
        rows.append(
            f'<div class="bar"><span>{escaped(name, 120)}</span><div>{drawn}</div>'
            f"<small>{share(shares[0], 1)}</small></div>"
        )
    return rows


def histogram(series: Series, edges: Sequence[float], least: float, most: float) -> str:
    """Overlays the series, each as shares of its own sum. The outer bars may hold outliers."""
    shares = {colour: [n / (sum(each) or 1) for n in each] for colour, each in series.items()}
    tallest = max(map(max, shares.values())) or 1
    shapes = []
    for at, (colour, each) in enumerate(shares.items()):
        steps = "".join(f"V{100 - 98 * height / tallest:.0f}h1" for height in each)
        fill = f'fill="{colour}" fill-opacity=".25"' if at == 0 else ""
        shapes.append(f'<path d="M0 100{steps}V100" stroke="{colour}" {fill}/>')
    left = f"{number(edges[1])} or less" if least < edges[0] else number(least)
    right = f"{number(edges[-2])} or more" if most > edges[-1] else number(most)
    return _svg("".join(reversed(shapes)), len(edges) - 1, "histogram") + _axis(left, right)


def curves(series: Series, left: str, right: str) -> str:
    """Draws counts on a log scale, which shows a long tail."""
    top = math.log1p(max(map(max, series.values()))) or 1
    lines = (_line(list(map(math.log1p, each)), 0, 0, top, c) for c, each in series.items())
    return _svg("".join(lines), max(map(len, series.values())) - 1, "curves") + _axis(left, right)


def lane(
    name: str,
    values: Sequence[float | None],
    ahead: Sequence[float | None],
    low: float,
    high: float,
) -> str:
    """Draws one channel of a sequence, and in another colour the steps that follow it."""
    lines = _line(values, 0, low, high, COLOURS[0]) + _line(
        ahead, len(values), low, high, COLOURS[1]
    )
    drawn = _svg(lines, len(values) + len(ahead) - 1, "")
    return f'<div class="lane"><small>{escaped(name, 60)}</small>{drawn}</div>'


def _line(values: Sequence[float | None], first: int, low: float, high: float, colour: str) -> str:
    """Returns a path that breaks at each missing value."""
    moves, pen = [], "M"
    for at, value in enumerate(values, first):
        if value is not None:
            height = (value / 2 - low / 2) / (high / 2 - low / 2) if high / 2 > low / 2 else 0.5
            moves.append(f"{pen}{at} {98 - 96 * height:.0f}{'h0' * (pen == 'M')}")
        pen = "M" if value is None else "L"
    return f'<path d="{"".join(moves)}" stroke="{colour}"/>'


def _svg(shapes: str, width: int, kind: str) -> str:
    frame = f'viewBox="0 0 {max(width, 1)} 100" preserveAspectRatio="none"'
    return f'<svg class="{kind}" {frame}>{shapes}</svg>'


def _axis(left: str, right: str) -> str:
    return f'<div class="axis"><small>{escaped(left)}</small><small>{escaped(right)}</small></div>'
