"""The table's columns, which every baseline is told and evenshard has to find out."""

DECIMALS = tuple(f"f{number}" for number in range(12))
INTEGERS = tuple(f"i{number}" for number in range(4))
TEXTS = tuple(f"s{number}" for number in range(3))
LABEL = "label"
CLASSES = ("a", "b", "c", "d")

_READERS = (
    dict.fromkeys(DECIMALS, float)
    | dict.fromkeys(INTEGERS, int)
    | dict.fromkeys(TEXTS, str.encode)
    | {LABEL: CLASSES.index}
)


def typed(cells: list[str]) -> dict[str, float | int | bytes]:
    """A row's values by column, the label as an index."""
    return {name: read(cell) for (name, read), cell in zip(_READERS.items(), cells, strict=True)}
