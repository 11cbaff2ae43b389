"""The table's columns, which every baseline is told and evenshard has to find out."""

DECIMALS = tuple(f"f{number}" for number in range(12))
INTEGERS = tuple(f"i{number}" for number in range(4))
TEXTS = tuple(f"s{number}" for number in range(3))
LABEL = "label"
CLASSES = ("a", "b", "c", "d")
