"""The grammar of numbers, as patterns that mean the same to Python, Arrow and TensorFlow.

No pattern is anchored or captures a group. In Python, compile them with `re.ASCII`.
"""

from itertools import chain, product


def decimal_pattern(mark: str) -> str:
    """Returns the pattern of a finite number with this decimal mark: `7`, `-.5`, `1.5e+03`."""
    return rf"[-+]?(?:\d+(?:\{mark}\d*)?|\{mark}\d+)(?:[eE][-+]?\d+)?"


def number_pattern(mark: str) -> str:
    """Returns the pattern of any number that a cell may hold, which includes the infinities."""
    return rf"(?:{decimal_pattern(mark)}|[-+]?(?i:inf|infinity))"


def grouped_pattern(mark: str, thousands: str) -> str:
    """Returns the pattern of a number that has one of `thousands` between its groups of digits.

    A space also counts before a decimal `mark`. Without the mark, `12 345` may be a list.
    """
    fraction = rf"\{mark}\d*"
    groups = rf"(?:[{thousands}]\d{{3}})+(?:{fraction})?|(?: \d{{3}})+{fraction}"
    return rf"[-+{MINUS_SIGNS}]?[1-9]\d{{0,2}}(?:{groups})"


def _in_any_case(*words: str) -> list[str]:
    cases = (product(*({letter, letter.upper()} for letter in word)) for word in words)
    return sorted(map("".join, chain(*cases)))


#: A finite number with a decimal point.
NUMBER = decimal_pattern(".")
#: Characters that stand for `-`.
MINUS_SIGNS = "\N{MINUS SIGN}\N{EN DASH}"
#: The full-width forms of East Asian text, each with the character that it stands for.
WIDE_FORMS = {chr(ord(plain) + 0xFEE0): plain for plain in "0123456789+-.,"}
#: Characters that are ignored around a number. A table copied from a web page has the last.
BLANKS = " \t\xa0"
#: Missing among numbers. Among text they are text: NA is Namibia, and None may be a class.
MISSING_WORDS = (
    *("<NA>", "None", "\\N"),
    *_in_any_case("null", "nan", "-nan", "na", "n/a", "#n/a"),
)
