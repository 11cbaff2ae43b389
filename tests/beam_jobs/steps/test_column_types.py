"""Ordinary input that a column's first type would not have taken."""

import pandas as pd
import pytest

from beam_jobs import BuildError


@pytest.mark.parametrize("codes", [["02136", "02136-1522"], ["94103", "94103-1522", "10001"]])
def test_postal_codes_with_and_without_their_suffix_are_text(shop, codes):
    assert sorted(
        shop.build_whole([("zip", "n"), *zip(codes, range(3), strict=False)]).column("zip")
    ) == sorted(codes)


def test_full_width_digits_are_numbers(shop):
    wide = str.maketrans({plain: chr(ord(plain) + 0xFEE0) for plain in "0123456789-.,"})
    rows = [("12", "-1.5", "1,234.5", "1 20"), ("7", "2.25", "6", "3")]
    flags = {"type": "d=list:int64", "thousands": ",", "header": True}
    expected = shop.build_whole(["abcd", *rows], **flags)
    rows[0] = [cell.translate(wide) for cell in rows[0]]
    built = shop.build_whole(["abcd", *rows], **flags)
    assert (built.features, built.rows()) == (expected.features, expected.rows())
    assert sorted(built.column("c")) == [6, 1234.5]


def test_numbers_under_tokenize_are_text_as_they_were_written(shop):
    flags = {"tokenize": "source=chars", "source": "a", "header": True}
    expected = shop.build_whole("a\n1.50\n12\n3e2\n", type="a=string", **flags).content()
    assert shop.build_whole("a\n1.50\n12\n3e2\n", **flags).content() == expected
    flags.pop("header")
    numbers, texts = pd.DataFrame({"a": [12, 345]}), pd.DataFrame({"a": ["12", "345"]})
    assert (
        shop.build_whole(input=numbers, **flags).rows()
        == shop.build_whole(input=texts, **flags).rows()
    )


def test_a_bare_json_number_beside_a_decimal_comma_is_ambiguous(shop):
    path = shop.file('{"v": "1.234,5"}\n{"v": 1.234}\n', "a.jsonl")
    with pytest.raises(BuildError, match=r"(?s)is ambiguous.*--thousands '\.'"):
        shop.build(input=path)
    assert sorted(shop.build_whole(input=path, thousands=".").column("v")) == [1234, 1234.5]
