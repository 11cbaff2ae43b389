"""A profile as tables of plain text, and in the terminal."""

from itertools import groupby

from rich.console import Console
from rich.text import Text

from tfrecord_io.inspect.summary import print_table
from tfrecord_io.inspect.tables import Table, number, printable, share
from tfrecord_io.profile.profiling import Profile
from tfrecord_io.profile.statistics import Description, NumberStatistics

NUMBER_HEADER = ["mean", "deviation", "least", "median", "most"]
STEPS_NOTE = "Sequences are counted in steps or tokens, over all the examples."
_MOST_FINDINGS = 20  # of each kind
_MOST_ROWS = 200
_MOST_STEPS = 8


def print_profile(profile: Profile, console: Console) -> None:
    """Prints the training split's statistics, and last the findings, so that they stay in view."""
    for table in (coverage(profile), _numbers(profile), _categories(profile)):
        print_table(table, console)
    if any(each.series for each in profile.examples):
        console.print(Text(f"{STEPS_NOTE}\n", "dim"))
    print_table(_examples(profile), console, widest_cell=200)
    console.print(Text(f"Findings ({len(profile.findings):,})", "bold"))
    for kind, group in groupby(profile.findings, lambda each: each.kind):
        found = list(group)
        for each in found[:_MOST_FINDINGS]:
            line = Text.assemble(" ", (f"{kind}:", "yellow"), " ", printable(each.message, 2000))
            console.print(line, soft_wrap=True)
        if len(found) > _MOST_FINDINGS:
            console.print(Text(f" {kind}: {len(found) - _MOST_FINDINGS:,} more are in the page."))
    if not profile.findings:
        console.print(Text(" None."))


def coverage(profile: Profile) -> Table:
    """Lists how much of each split was read, with its groups and times if it has any."""
    splits = profile.splits.values()
    columns = {
        "split": list(profile.splits),
        profile.examples_are: [f"{each.examples:,}" for each in splits],
        "read": [f"{each.read:,}" for each in splits],
        "groups": ["" if each.groups is None else f"{each.groups:,}" for each in splits],
        "first time": [each.first_time or "" for each in splits],
        "last time": [each.last_time or "" for each in splits],
    }
    columns = {title: cells for title, cells in columns.items() if any(cells)}
    notes = [f'"{name}" has no examples.' for name, s in profile.splits.items() if not s.examples]
    if any(each.read < each.examples for each in splits):
        notes.append(
            f"This profile is of the {profile.examples_are} that were read, a fair sample."
        )
    rows = list(map(list, zip(*columns.values(), strict=True)))
    return Table("What was read", list(columns), rows, note=" ".join(notes))


def number_cells(found: NumberStatistics) -> list[str]:
    return [number(getattr(found, key)) for key in NUMBER_HEADER]


def units_note(described: list[Description]) -> str:
    if any(each.stored for each in described):
        return "Numbers are in the input's units, before any scaling."
    return "Numbers are as stored." * any(each.numbers for each in described)


def _title(described: Description) -> str:
    """Names a variable, with its role or feature where its own name may not be enough."""
    if described.role == "feature" or described.name == described.role:
        return described.name
    is_channel = described.name != described.feature
    return f"{described.name} ({described.feature if is_channel else described.role})"


def _numbers(profile: Profile) -> Table:
    split, rows = profile.training_split, []
    chosen = [each for each in profile.features if each.numbers]
    for each in chosen:
        found = each.numbers[split]
        cells = number_cells(found) if found.count else ["no values", "", "", "", ""]
        rows.append([_title(each), f"{found.count:,}", f"{found.missing:,}", *cells])
    note = units_note(chosen)
    table = Table(f'Numbers in "{split}"', ["", "count", "missing", *NUMBER_HEADER], rows, 1, note)
    return _finished(table, chosen)


def _categories(profile: Profile) -> Table:
    split, rows = profile.training_split, []
    chosen = [each for each in profile.features if each.categories]
    for each in chosen:
        found = each.categories[split]
        others = [counted for name, counted in each.categories.items() if name != split]
        unknown = share(sum(c.unknown for c in others), sum(c.count for c in others))
        common = zip(each.values[:3], each.counts[split], strict=False)
        cells = [f"{printable(text, 20)} {share(n, found.count)}" for text, n in common]
        shown = ", ".join(cells if len(", ".join(cells)) <= 60 else cells[:2])  # or it would be cut
        shown = "no value repeats" if found.distinct == found.count > 3 else shown
        counts = (f"{n:,}" for n in (found.count, found.missing, found.distinct))
        rows.append([_title(each), shown or "no values", *counts, unknown])
    header = ["", "most common", "count", "missing", "distinct", "unknown"]
    note = '"unknown" is the share of held-out values that training or the vocabulary lacks.'
    note += " For a one-hot column, it includes missing values." * any(c.is_one_hot for c in chosen)
    return _finished(Table(f'Texts and categories in "{split}"', header, rows, 2, note), chosen)


def _finished(table: Table, described: list[Description]) -> Table:
    """Adds the counts of filled values if there are any, and shortens a long table."""
    header, rows, notes = table.header, table.rows, [table.note]
    if any(each.filled for each in described):
        header = [*header, "filled"]
        rows = [[*row, f"{each.filled:,}"] for row, each in zip(rows, described, strict=True)]
        notes.append('"filled" counts the values of all splits.')
    if len(rows) > _MOST_ROWS:
        notes.append(f"The first {_MOST_ROWS} of {len(rows):,} are shown, and the page has more.")
    note = " ".join(filter(None, notes))
    return Table(table.title, header, rows[:_MOST_ROWS], table.numbers_from, note)


def _examples(profile: Profile) -> Table:
    """Lists the first two examples of each label. A sequence shows the start of one channel."""
    rows = []
    for label, group in groupby(profile.examples, lambda each: each.label):
        for example in list(group)[:2]:
            parts = dict(example.texts)
            for feature, series in example.series.items():
                name, values = next(iter(series.items()))
                start = " ".join(map(number, values[:_MOST_STEPS]))
                shown = name if name == feature else f"{name} ({feature})"
                parts[shown] = start + " ..." * (len(values) > _MOST_STEPS)
            rows += [["" if n else label or "", *part] for n, part in enumerate(parts.items())]
    return Table("Examples", ["", "", ""], rows, numbers_from=3)
