"""A dataset's summary in the terminal, as the build and `inspect` print it."""

import rich.table
from rich import box
from rich.console import Console
from rich.text import Text

from tfrecord_io.inspect import tables
from tfrecord_io.inspect.tables import Table, printable
from tfrecord_io.manifest import Manifest

_MOST_ROWS = 30  # a table should fit on one screen
_WIDEST_CELL = 60
_ROOMY_COLUMNS = 5  # more are set closer together
_LONGEST_NOTE = 2000


def print_summary(manifest: Manifest, console: Console) -> None:
    """Prints the tables of features, lengths, labels, splits and accounting, but no warnings."""
    for table in tables.summary(manifest, _MOST_ROWS):
        print_table(table, console)


def print_table(table: Table, console: Console, widest_cell: int = _WIDEST_CELL) -> None:
    """Prints nothing for a table with no rows. `Text` keeps rich from reading cells as markup."""
    if not table.rows:
        return
    drawn = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False, show_header=any(table.header))
    drawn.collapse_padding = len(table.header) > _ROOMY_COLUMNS
    for index, title in enumerate(table.header):
        # Folded, since a number that is cut short reads as another number.
        drawn.add_column(
            Text(printable(title, widest_cell)),
            justify="right" if index >= table.numbers_from else "left",
            overflow="fold",
        )
    for row in table.rows:
        drawn.add_row(*(Text(printable(cell, widest_cell)) for cell in row))
    console.print(Text(printable(table.title), "bold"))
    console.print(drawn)
    if table.note:
        console.print(Text(f" {printable(table.note, _LONGEST_NOTE)}", "dim"), soft_wrap=True)
    console.print()
