"""A manifest as tables of plain text, which the terminal and the HTML report both show."""

from collections.abc import Iterable
from dataclasses import dataclass

from tfrecord_io.manifest import Manifest, Split
from tfrecord_io.schema import Feature

_MOST_SPLITS = 6  # more columns than this don't fit a terminal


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


def summary(manifest: Manifest, most: int) -> list[Table]:
    """Returns every table. Those that grow with the dataset have about `most` rows at most."""
    tables = [make(manifest, most) for make in (schema, lengths, labels, splits, additions)]
    return [*tables, accounting(manifest)]


def schema(manifest: Manifest, most: int) -> Table:
    """Lists the features. If they exceed `most`, any with a role or missing values come first."""
    features = manifest.features
    names = list(features)
    if len(names) > most:
        names.sort(key=lambda n: (features[n].role == "feature", not manifest.missing.get(n)))
    rows = [
        [name, *_describe(features[name]), f"{manifest.missing.get(name, 0):,}"]
        for name in names[:most]
    ]
    notes = [
        f"Channels of {name}: {_some(features[name].channels)}."
        for name in names[:most]
        if features[name].channels
    ]
    if rest := names[most:]:
        missing = sum(manifest.missing.get(name, 0) for name in rest)
        rows.append([f"({len(rest):,} more)", "", "", "", f"{missing:,}"])
    header = ["feature", "type", "shape", "role", "missing"]
    return Table("Features", header, rows, 4, " ".join(notes))


def labels(manifest: Manifest, most: int) -> Table:
    """Lists label counts by split. Beyond `most` labels, only the commonest and rarest get rows."""
    if manifest.label is None:
        return Table("Labels", [], [])
    columns, classes = label_columns(manifest), list(manifest.label.classes)

    def row(title: str, names: Iterable[str]) -> list[str]:
        return [title, *(f"{sum(counts.get(n, 0) for n in names):,}" for _, counts in columns)]

    if len(classes) <= most:
        rows = [row(name, [name]) for name in classes]
    else:
        classes, end = commonest_first(manifest), most // 2
        middle = classes[end:-end]
        rows = [row(name, [name]) for name in classes[:end] + classes[-end:]]
        rows.insert(end, row(f"({len(middle):,} more)", middle))
    notes = []
    if manifest.features[manifest.label.feature].is_sequence:
        notes.append("An example counts under each of its labels.")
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


def commonest_first(manifest: Manifest) -> list[str]:
    """Returns the classes, sorted by how often they occur before balancing."""
    totals = dict.fromkeys(manifest.label.classes if manifest.label else (), 0)
    for split in manifest.splits.values():
        for name, count in _unbalanced(split).items():
            totals[name] = totals.get(name, 0) + count
    return sorted(totals, key=totals.__getitem__, reverse=True)


def splits(manifest: Manifest, most: int) -> Table:
    """Examples, shards and bytes of each split. Bytes are left out until shards are written."""
    from rich.filesize import decimal  # `verify` uses this module, and needs no rich

    written = any(shard.bytes for split in manifest.splits.values() for shard in split.shards)
    header = ["split", "examples", "shards", "examples per shard", "size"]
    rows = [
        [
            name,
            f"{split.examples:,}",
            f"{len(split.shards):,}",
            _span([shard.examples for shard in split.shards]),
            decimal(sum(shard.bytes for shard in split.shards)),
        ]
        for name, split in list(manifest.splits.items())[:most]
    ]
    width = len(header) if written else -1
    note = _left_out(len(manifest.splits), most)
    return Table("Splits", header[:width], [row[:width] for row in rows], note=note)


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

    counts = manifest.accounting
    rows = [
        ["  read", f"{counts.read:,}"],
        ["- rejected", f"{counts.rejected:,}"],
        *reasons(manifest.rejected_by),
        ["- filtered", f"{counts.filtered:,}"],
        *reasons(manifest.filtered_by),
        ["- dropped", f"{counts.dropped:,}"],
        ["+ repeated", f"{counts.repeated:,}"],
        ["= written", f"{counts.written:,}"],
    ]
    note = f"Rejects are listed in {manifest.rejects}." if manifest.rejects else ""
    return Table("Accounting", ["", "examples"], rows, note=note)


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
