"""The sections that a profile adds to the report."""

from itertools import groupby

from tfrecord_io.inspect import charts, report
from tfrecord_io.inspect.charts import escaped
from tfrecord_io.inspect.tables import Table, share
from tfrecord_io.manifest import Manifest
from tfrecord_io.profile.findings import Finding
from tfrecord_io.profile.previews import Preview
from tfrecord_io.profile.profiling import Profile
from tfrecord_io.profile.statistics import Description
from tfrecord_io.profile.terminal import (
    NUMBER_HEADER,
    STEPS_NOTE,
    coverage,
    number_cells,
    units_note,
)
from tfrecord_io.schema import METADATA_ROLES

_BADGES = {
    "predicts_label": "predicts the label",
    "identifier": "identifier",
    "constant": "constant",
    "drift": "drift",
}
_AS_STORED = "As stored in {}: mean {}, deviation {}, from {} to {}."
_MOST_CARDS = 2000
_OPEN_FINDINGS = 4  # of each kind; the others are folded away
_OPEN_VALUES = 6
_LANES = 6  # channels that are drawn of one example


def page(profile: Profile, manifest: Manifest, title: str) -> str:
    """Returns the report of `inspect --html`, with the findings first and the values within."""
    shown = [each for each in profile.features if each.role != "label"]
    shown = sorted(shown, key=lambda each: each.role in METADATA_ROLES)[:_MOST_CARDS]
    kinds = {each.feature: each.kind for each in profile.findings}
    anchors = {each.name: f"#feature-{n}" for n, each in reversed(list(enumerate(shown)))}
    splits = [name for name, each in profile.splits.items() if each.read][: len(charts.COLOURS)]
    colours = charts.colours(manifest)
    cards = (
        f'<article id="feature-{n}">{_card(each, kinds.get(each.name), splits, colours)}</article>'
        for n, each in enumerate(shown)
    )
    note = f"Charts show shares of each split. {units_note(shown)}"
    note += f" {STEPS_NOTE}" * bool(manifest.lengths)
    if len(shown) == _MOST_CARDS:
        note += f" The first {_MOST_CARDS:,} features and channels are shown."
    legend = charts.legend({name: colours.get(name, "") for name in splits})
    values = f'{legend}<p>{note}</p><div class="cards">{"".join(cards)}</div>'
    read = coverage(profile)
    says_more = read.note or len(read.header) > 3
    return report.page(
        manifest,
        title,
        first=report.section("Findings", _findings(profile.findings, anchors)),
        middle=[
            report.table_section(read) if says_more else "",
            report.section("Examples", _examples(profile)),
            report.section("Values", values),
        ],
    )


def _findings(findings: list[Finding], anchors: dict[str, str]) -> str:
    parts = []
    for kind, group in groupby(findings, lambda each: each.kind):
        items = []
        for each in group:
            name = escaped(f'"{each.feature}"')
            text = escaped(each.message, 4000).removeprefix(name)
            link = (
                f'<a href="{anchors[each.feature]}">{name}</a>' if each.feature in anchors else name
            )
            items.append(f'<div class="finding">{_badge(kind)}<div>{link}{text}</div></div>')
        parts += [*items[:_OPEN_FINDINGS], _folded(items[_OPEN_FINDINGS:], "of this kind")]
    return "".join(parts) or (
        "<p>No column was found to give the label away, to identify its example, to be "
        "constant, or to drift between the splits.</p>"
    )


def _card(each: Description, kind: str | None, splits: list[str], colours: dict[str, str]) -> str:
    place = each.feature if each.feature != each.name else each.role
    tags = [] if place in ("feature", each.name) else [place]
    tags += ["one-hot"] * each.is_one_hot
    heading = f"<h3>{escaped(each.name, 120)} <small>{escaped(', '.join(tags))}</small></h3>"
    counted = each.numbers or each.categories
    notes = [f"{each.filled:,} values were filled, in all splits."] if each.filled else []
    if not any(found.count for found in counted.values()):
        body, notes = "", ["It has no values.", *notes]
    elif each.numbers:
        body = _of_numbers(each, splits, colours)
        if stored := each.stored.get(splits[0]):
            shown = (stored.mean, stored.deviation, stored.least, stored.most)
            notes.append(_AS_STORED.format(escaped(splits[0]), *(f"{n or 0:z.2f}" for n in shown)))
        if infinite := sum(found.infinite for found in each.numbers.values()):
            notes.append(f"{infinite:,} infinite values are left out.")
    else:
        body = _of_categories(each, splits, colours)
    note = f"<p>{' '.join(notes)}</p>" if notes else ""
    return f"<header>{heading}{_badge(kind) if kind else ''}</header>{body}{note}"


def _of_numbers(each: Description, splits: list[str], colours: dict[str, str]) -> str:
    found = [each.numbers[name] for name in splits]
    columns = [[f"{s.count:,}", f"{s.missing:,}", *number_cells(s)] for s in found]
    rows = list(map(list, zip(["count", "missing", *NUMBER_HEADER], *columns, strict=True)))
    if not any(s.missing for s in found):
        del rows[1]
    chart = ""
    if each.edges:
        series = {colours[name]: each.counts[name] for name in splits if name in colours}
        finite = [s for s in found if s.least is not None]
        least, most = min(s.least or 0 for s in finite), max(s.most or 0 for s in finite)
        chart = charts.histogram(series, each.edges, least, most)
    return chart + report.table(Table("", ["", *splits], rows))


def _of_categories(each: Description, splits: list[str], colours: dict[str, str]) -> str:
    found = [each.categories[name] for name in splits]
    rows = [
        ["count", *(f"{s.count:,}" for s in found)],
        ["missing", *(f"{s.missing:,}" for s in found)],
        ["distinct", *(f"{s.distinct:,}" for s in found)],
        ["unknown" + " or missing" * each.is_one_hot, *(share(s.unknown, s.count) for s in found)],
    ]
    rows = [row for row in rows if set(row[1:]) - {"0", "0%", ""}]
    series = {
        colours[name]: [count / max(each.categories[name].count, 1) for count in each.counts[name]]
        for name in splits
        if name in colours
    }
    bars = charts.bars(each.values, series)
    if not each.is_one_hot and found[0].distinct == found[0].count > _OPEN_VALUES:
        bars = ["<p>No value repeats.</p>"]
    chart = "".join(bars[:_OPEN_VALUES]) + _folded(bars[_OPEN_VALUES:], "values")
    return chart + report.table(Table("", ["", *splits], rows))


def _examples(profile: Profile) -> str:
    """Shows each label's examples side by side. A channel has the same scale in all of them."""
    ranges: dict[str, list[float]] = {}
    for example in profile.examples:
        for series in example.series.values():
            for name, values in series.items():
                ranges.setdefault(name, []).extend(each for each in values if each is not None)
    scales = {name: (min(each, default=0), max(each, default=0)) for name, each in ranges.items()}
    parts = []
    for label, group in groupby(profile.examples, lambda each: each.label):
        cards = "".join(f"<article>{_example(each, scales)}</article>" for each in group)
        heading = "" if label is None else f"<h3>{escaped(label, 120)}</h3>"
        parts.append(f'{heading}<div class="cards">{cards}</div>')
    note = "From the training split."
    if any(len(each.series.keys() & {"source", "target"}) == 2 for each in profile.examples):
        note += " The target is orange."
    if scales:
        note += " A channel has the same scale in all examples."
    shown = "".join(parts[:_OPEN_VALUES]) + _folded(parts[_OPEN_VALUES:], "labels")
    return f"<p>{note}</p>{shown}" if parts else ""


def _example(example: Preview, scales: dict[str, tuple[float, float]]) -> str:
    texts = [
        f'<div class="text"><small>{escaped(name)}</small> {escaped(text)}</div>'
        for name, text in example.texts.items()
    ]
    series = dict(example.series)
    target = series.pop("target", {})
    series.pop("future", None)
    lanes = {name: values for each in series.values() for name, values in each.items()}
    names = list(dict.fromkeys([*(name for name in target if name in lanes), *lanes]))[:_LANES]
    names += [name for name in target if name not in lanes][:1]
    ahead = max(map(len, target.values()), default=0) if lanes.keys() & target.keys() else 0
    drawn = (
        charts.lane(name, lanes.get(name, []), target.get(name, [None] * ahead), *scales[name])
        for name in names
    )
    return "".join([*texts, *drawn])


def _badge(kind: str) -> str:
    return f'<span class="badge {kind}">{_BADGES[kind]}</span>'


def _folded(items: list[str], what: str) -> str:
    summary = f"<summary>{len(items):,} more {what}</summary>"
    return f"<details>{summary}{''.join(items)}</details>" if items else ""
