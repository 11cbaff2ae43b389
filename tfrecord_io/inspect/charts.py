"""The report's charts, as SVG whose text is left for the browser to set, in any script."""

import io
import warnings
from collections.abc import Iterator
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter

from tfrecord_io.inspect import tables
from tfrecord_io.inspect.tables import printable
from tfrecord_io.manifest import Lengths, Manifest

_MOST_BARS = 30  # past this, labels are drawn as a curve by rank
_MOST_HISTOGRAMS = 6
_BLUE, _GREY = "#2563a8", "#b9c0ca"
_COLOURS = (_BLUE, "#e8912d", "#2f9e77", "#9467bd", "#c44e52", "#8c6d4f")
_OUTLINED: dict[str, Any] = {"fill": True, "linewidth": 0.8}  # so that a tiny bar still shows
_STYLE = {
    "text.parse_math": False,  # a label such as $x$ is not a formula
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "evenshard",  # the same dataset gives the same page
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.ymargin": 0.08,
    "legend.frameon": False,
}


def charts(manifest: Manifest) -> dict[str, list[str]]:
    """SVG elements for the report's sections."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # the browser has the fonts
        lengths = list(manifest.lengths.items())[:_MOST_HISTOGRAMS]
        drawn = {
            "labels": [_labels(manifest)] if manifest.label else [],
            "lengths": [_lengths(name, found) for name, found in lengths],
            "splits": [_shards(manifest)],
            "accounting": [_rejects(manifest.rejected_by)] if manifest.rejected_by else [],
        }
        return {section: list(map(_svg, plots)) for section, plots in drawn.items()}


def _labels(manifest: Manifest) -> Axes:
    assert manifest.label
    classes = manifest.label.classes
    if len(classes) > _MOST_BARS:
        return _label_curves(manifest)
    series = list(_label_series(manifest, list(classes)))
    height = 1.1 + len(classes) * (0.08 + 0.06 * len(series))
    axes = _axes("Examples of each label", "examples", height=max(height, 2.2))
    thickness = 0.8 / len(series)
    for index, (title, counts, colour) in enumerate(series):
        places = np.arange(len(classes)) - 0.4 + (index + 0.5) * thickness
        axes.barh(places, counts, thickness, color=colour, label=title)
    axes.set_yticks(range(len(classes)), [printable(name, 26) for name in classes])
    axes.set_ylim(len(classes) - 0.5, -0.5)
    _legend(axes, axes.containers)
    return axes


def _label_curves(manifest: Manifest) -> Axes:
    classes = tables.commonest_first(manifest)
    axes = _axes("Examples of each label, on a log scale", "labels, commonest first", height=3.2)
    for title, counts, colour in _label_series(manifest, classes):
        axes.plot(range(1, len(classes) + 1), counts, color=colour, label=title, linewidth=1.4)
    axes.set_yscale("symlog", linthresh=1, linscale=0.3)  # shows a long tail, and zero too
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.yaxis.set_minor_formatter(NullFormatter())
    _legend(axes, list(axes.lines))
    return axes


def _label_series(manifest: Manifest, classes: list[str]) -> Iterator[tuple[str, list[int], str]]:
    colours = dict(zip(manifest.splits, _COLOURS, strict=False))
    for title, counts in tables.label_columns(manifest):
        yield title, [counts.get(name, 0) for name in classes], colours.get(title, _GREY)


def _lengths(name: str, lengths: Lengths) -> Axes:
    axes = _axes(f"Examples by length of {printable(name, 40)}", "length")
    # Lengths are whole numbers, so each bar is centred on those that it counts.
    axes.stairs(lengths.counts, np.array(lengths.edges) - 0.5, color=_BLUE, **_OUTLINED)
    marks = [
        axes.axvline(lengths.median, color=_COLOURS[1], label="median"),
        axes.axvline(lengths.p95, color=_COLOURS[1], label="95th percentile", linestyle=":"),
    ]
    _legend(axes, marks)
    return axes


def _shards(manifest: Manifest) -> Axes:
    axes, first = _axes("Examples in each shard", "shard"), 0
    for (name, split), colour in zip(manifest.splits.items(), _COLOURS, strict=False):
        if counts := [shard.examples for shard in split.shards]:
            # One outline with a gap after each bar, as thousands of rectangles are slow to draw.
            edges = (first + np.arange(len(counts)))[:, None] + [-0.42, 0.42]
            heights = np.column_stack([counts, np.zeros(len(counts))]).ravel()[:-1]
            axes.stairs(heights, edges.ravel(), color=colour, label=name, **_OUTLINED)
            first += len(counts)
    _legend(axes, list(axes.patches))
    return axes


def _rejects(counts: dict[str, int]) -> Axes:
    reasons = sorted(counts, key=counts.__getitem__)
    axes = _axes("Rejects by reason", "rows or files", height=1.0 + 0.28 * len(reasons))
    axes.barh(range(len(reasons)), [counts[reason] for reason in reasons], 0.6, color=_COLOURS[4])
    axes.set_yticks(range(len(reasons)), [printable(reason, 36) for reason in reasons])
    axes.set_ylim(-0.5, len(reasons) - 0.5)
    return axes


def _axes(title: str, across: str, height: float = 2.2) -> Axes:
    axes = Figure((6, height), layout="constrained").add_subplot(title=title, xlabel=across)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5], min_n_ticks=1))
        axis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    return axes


def _legend(axes: Axes, handles: list) -> None:
    titles = [printable(handle.get_label(), 32) for handle in handles]
    axes.figure.legend(handles, titles, loc="outside lower center", ncols=4)


def _svg(axes: Axes) -> str:
    text = io.StringIO()
    unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    axes.figure.savefig(text, format="svg", metadata=unsigned)  # type: ignore[union-attr]
    return text.getvalue()[text.getvalue().index("<svg") :]
