"""Recognises and normalises the different ways of writing booleans and ISO times."""

import re

import pyarrow as pa
import pyarrow.compute as pc

#: The words for false and true, by their form.
BOOLEANS = {"true": ("false", "true"), "True": ("False", "True"), "TRUE": ("FALSE", "TRUE")}

_TIME = re.compile(r"(\d{4}-\d\d-\d\d[T ]?)?(\d\d:\d\d(:\d\d(\.\d{1,9})?)?(Z|\+00:00)?)?")
_SHORTENINGS = (
    (r"^(\d{4}-\d\d-\d\d)T", r"\1 "),
    (r"^([\d -]*\d\d:[\d:.]+)(?:Z|\+00:00)$", r"\1"),
    (r"^([\d -]*\d\d:\d\d:\d\d)(?:\.0+|(\.\d*[1-9])0+)$", r"\1\2"),
    (r"^(\d{4}-\d\d-\d\d) 00:00:00$", r"\1"),
)


def form_of(text: str) -> str:
    """Returns a text's form: a key of BOOLEANS, a time with zeros for its digits, or ""."""
    if _TIME.fullmatch(text):
        return re.sub(r"\d", "0", text)
    return next((form for form, words in BOOLEANS.items() if text in words), "")


def is_time_form(form: str) -> bool:
    """Whether a result of `form_of` is that of a time."""
    return form.startswith("0")


def respelled(values: pa.Array, words: tuple[str, ...]) -> pa.Array:
    """Returns the values as text, with any booleans replaced by these two words."""
    texts = values.cast(pa.large_string())
    places = pc.index_in(pc.ascii_lower(texts), pa.array(["false", "true", "0", "1"], texts.type))
    return pc.coalesce(pa.array(2 * words, texts.type).take(places), texts)


def shortest_times(texts: pa.Array) -> pa.Array:
    """Returns the shortest form of each ISO time, whatever its unit. Leaves other text."""
    coded = texts.dictionary_encode()
    distinct = coded.dictionary
    for pattern, replacement in _SHORTENINGS:
        distinct = pc.replace_substring_regex(distinct, pattern, replacement)
    return distinct.take(coded.indices)
