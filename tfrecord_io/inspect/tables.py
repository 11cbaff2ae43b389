"""A manifest as tables of plain text, which the terminal and the HTML report both show."""

from collections.abc import Iterable
from dataclasses import dataclass

from tfrecord_io.manifest import Manifest, Split
from tfrecord_io.schema import Feature

_MOST_SPLITS = 6  # more columns than this don't fit a terminal

#: Why these flags filter examples out. The names of the other filters explain themselves.
_FILTER_REASONS = {
    "--horizon": "--horizon: missing target",
    "--split-by-time": "--split-by-time: in two periods",
    "--step-labels": "--step-labels: no label",
    "--window": "--window: too short",
}


@dataclass(frozen=True)
class Table:
    """Cells are text as users wrote it. Whatever shows them must keep it from being markup."""

    title: str
    header: list[str]
    rows: list[list[str]]
    numbers_from: int = 1  # the first column that is aligned to the right
    note: str = ""


def printable(text: str, most: int = 200) -> str:
    """Shortens a text to `most` characters, and spells out line breaks and terminal escapes."""
    if len(text) > most:  # names often differ only at the end
        text = f"{text[: most - most // 3 - 3]}...{text[-(most // 3) :]}"
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def number(value: float | None) -> str:
    """Writes a number with four digits, or with all those before the point."""
    if value is None:
        return "-"
    is_long = 1000 <= abs(value) < (2**63 if isinstance(value, int) else 1e12)
    return f"{round(value):,}" if is_long else f"{value:.4g}"


def share(part: float, whole: float) -> str:
    """Writes a percentage. Only none is 0%, and only all is 100%."""
    if not whole:
        return ""
    if part in (0, whole):
        return f"{part / whole:.0%}"
    return "<0.1%" if part < whole / 1000 else f"{min(part / whole, 0.999):.1%}"


def example_noun(manifest: Manifest) -> str:
    """Returns what the dataset's examples are, in the plural."""
    nouns = {"window": "windows", "sequence_id": "sequences", "per_file": "files"}
    found = (noun for key, noun in nouns.items() if manifest.options.get(key))
    has_sequences = any(f.is_sequence and f.role != "label" for f in manifest.features.values())
    return next(found, "examples" if has_sequences else "rows")


def summary(manifest: Manifest, most: int) -> list[Table]:
    """Returns every table. Those that grow with the dataset have about `most` rows at most."""
    tables = [make(manifest, most) for make in (schema, lengths, labels, splits, additions)]
    return [*tables, accounting(manifest)]


def schema(manifest: Manifest, most: int) -> Table:
    """Lists the features. If they exceed `most`, any with a role or missing values come first."""
    features, names = manifest.features, list(manifest.features)
    gaps = {"missing": manifest.missing}
    if manifest.filled:
        gaps["filled"] = {name: sum(each.values()) for name, each in manifest.filled.items()}

    def counts(names: list[str]) -> list[int]:
        return [sum(each.get(name, 0) for name in names) for each in gaps.values()]

    if len(names) > most:
        names.sort(key=lambda n: (features[n].role == "feature", not any(counts([n]))))
    rows = [[n, *_describe(features[n]), *map(number, counts([n]))] for n in names[:most]]
    notes = [
        f"Channels of {name}: {_some(features[name].channels, most)}."
        for name in names[:most]
        if features[name].channels
    ]
    if manifest.label and manifest.label.steps:
        label = manifest.label
        notes.append(
            f"{label.steps} is y. {label.feature} lists each example's classes, for splitting."
        )
    if example_noun(manifest) == "windows" and any(counts(names)):
        notes.append("A missing value is counted once for each window that contains it.")
    if rest := names[most:]:
        rows.append([f"({len(rest):,} more)", "", "", "", *map(number, counts(rest))])
    return Table("Features", ["feature", "type", "shape", "role", *gaps], rows, 4, " ".join(notes))


def labels(manifest: Manifest, most: int) -> Table:
    """Lists label counts by split: of at most `most` labels, the most common and the rarest."""
    if manifest.label is None:
        return Table("Labels", [], [])
    columns, classes = label_columns(manifest), list(manifest.label.classes)

    def row(title: str, names: Iterable[str]) -> list[str]:
        return [title, *(f"{sum(counts.get(n, 0) for n in names):,}" for _, counts in columns)]

    if len(classes) <= most:
        rows = [row(name, [name]) for name in classes]
    else:
        classes, end = most_common_first(manifest), most // 2
        middle = classes[end:-end]
        rows = [row(name, [name]) for name in classes[:end] + classes[-end:]]
        rows.insert(end, row(f"({len(middle):,} more)", middle))
    notes = ["The counts are of windows."] * (example_noun(manifest) == "windows")
    if manifest.features[manifest.label.feature].is_sequence:
        notes.append("Each count is the number of examples that have the label at least once.")
    if len(manifest.splits) > _MOST_SPLITS:
        notes.append(f"The first {_MOST_SPLITS} of {len(manifest.splits):,} splits are shown.")
    header = ["label", *(title for title, _ in columns)]
    return Table(f"Labels ({len(classes):,})", header, rows, note=" ".join(notes))


def label_columns(manifest: Manifest) -> list[tuple[str, dict[str, int]]]:
    """Returns each split's title and label counts, and any counts before balancing."""
    columns = []
    for name, split in list(manifest.splits.items())[:_MOST_SPLITS]:
        if _unbalanced(split) != split.label_counts:
            columns.append((f"{name} before balancing", _unbalanced(split)))
        columns.append((name, split.label_counts))
    return columns


def most_common_first(manifest: Manifest) -> list[str]:
    """Returns the classes, sorted by how often they occur before balancing."""
    totals = dict.fromkeys(manifest.label.classes if manifest.label else (), 0)
    for split in manifest.splits.values():
        for name, count in _unbalanced(split).items():
            totals[name] = totals.get(name, 0) + count
    return sorted(totals, key=totals.__getitem__, reverse=True)


def splits(manifest: Manifest, most: int) -> Table:
    """Lists each split's size. A column with nothing to say, as of a plan's bytes, is left out."""
    from rich.filesize import decimal  # `verify` uses this module, and needs no rich

    names, noun = list(manifest.splits)[:most], example_noun(manifest)
    shown = [manifest.splits[name] for name in names]
    sizes = [sum(shard.bytes for shard in split.shards) for split in shown]
    columns = {
        "split": names,
        noun: [f"{split.examples:,}" for split in shown],
        "also in training": [_also_in_training(manifest, name) for name in names],
        "shards": [f"{len(split.shards):,}" for split in shown],
        "per shard": [_span([each.examples for each in split.shards]) for split in shown],
        "size": [decimal(size) if any(sizes) else "" for size in sizes],
    }
    columns = {title: cells for title, cells in columns.items() if any(cells)}
    rows = list(map(list, zip(*columns.values(), strict=True)))
    return Table("Splits", list(columns), rows, note=_left_out(len(manifest.splits), most))


def lengths(manifest: Manifest, most: int) -> Table:
    rows = [
        [name, *(f"{n:,}" for n in (found.least, found.median, found.p95, found.most))]
        for name, found in list(manifest.lengths.items())[:most]
    ]
    header = ["feature", "least", "median", "95th percentile", "most"]
    return Table("Lengths", header, rows, note=_left_out(len(manifest.lengths), most))


def additions(manifest: Manifest, most: int) -> Table:
    """Lists what each of the latest `most` runs of --append added."""
    names, shown = list(manifest.splits)[:_MOST_SPLITS], manifest.additions[-most:]
    rows = [
        [
            each.time,
            _some(each.new_classes),
            f"{each.inputs.get('files', 0):,}",
            *(f"{each.examples.get(name, 0):,}" for name in names),
        ]
        for each in shown
    ]
    count = len(manifest.additions)
    note = f"The last {most:,} of {count:,} are shown." if count > most else ""
    return Table("Additions", ["added", "new classes", "files", *names], rows, 2, note)


def warnings(manifest: Manifest) -> list[str]:
    """Returns the warnings of the first build, and then those of each addition."""
    later = (f"added {a.time}: {text}" for a in manifest.additions for text in a.warnings)
    return [*manifest.warnings, *later]


def accounting(manifest: Manifest) -> Table:
    def reasons(counts: dict[str, int]) -> list[list[str]]:
        return [[f"    {why} ({count:,})", ""] for why, count in counts.items() if count]

    def row(title: str, count: int) -> list[list[str]]:
        return [[title, f"{count:,}"]] if count else []

    counts, noun = manifest.accounting, example_noun(manifest)
    rows = [
        ["  read", f"{counts.read:,}"],
        *row("- rejected", counts.rejected),
        *reasons(manifest.rejected_by),
        *row("- filtered", counts.filtered),
        *reasons({_FILTER_REASONS.get(flag, flag): n for flag, n in manifest.filtered_by.items()}),
        *row("- dropped", counts.dropped),
        *row("+ repeated", counts.repeated),
        ["= written", f"{counts.written:,}"],
    ]
    notes = [f"Rejects are listed in {manifest.rejects}."] if manifest.rejects else []
    if noun in ("windows", "sequences", "files") and (counts.rejected or counts.filtered):
        notes.append(
            f"These counts are of {noun}, plus any rows or sequences removed before the {noun} "
            "were made."
        )
    return Table("Accounting", ["", noun], rows, note=" ".join(notes))


def _also_in_training(manifest: Manifest, name: str) -> str:
    split = manifest.splits[name]
    if name == manifest.training_split or split.also_in_training is None or not split.examples:
        return ""
    count, about = split.also_in_training, "about " * split.also_in_training_is_estimate
    return f"{about}{count:,}" + f" ({share(count, split.examples)})" * bool(count)


def _describe(feature: Feature) -> list[str]:
    shape = ", ".join("any" if size is None else str(size) for size in feature.shape)
    return [feature.dtype, f"[{shape}]", "" if feature.role == "feature" else feature.role]


def _unbalanced(split: Split) -> dict[str, int]:
    return split.label_counts_before_balancing or split.label_counts


def _some(names: tuple[str, ...], most: int = 16) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if names[most:] else "")


def _left_out(count: int, most: int) -> str:
    return f"The first {most:,} of {count:,} are shown." if count > most else ""


def _span(counts: list[int]) -> str:
    least, most = min(counts, default=0), max(counts, default=0)
    return f"{least:,}" if least == most else f"{least:,} to {most:,}"
