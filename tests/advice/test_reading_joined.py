"""Advice on the table of --join, which is read with only some of the input's flags."""

import re
import shlex

import pytest

from tests.advice.following import Case, Remedy, build, following
from tests.building import sampled

INPUT = "id,x\n1,5\n2,6\n"
JOIN = "--input a.csv --join t.csv --join-on id --select x,v"
PLAIN = Remedy(files={"t.csv": "id,v\n1,7\n2,8\n"}, gives={"v": [7, 8]})
NEEDS_NO_FLAG = "A --join table needs no flags if it is a plain"

#: Tables for which a reader advises flags that would only change how the input is read.
MISLEADING = {
    "a title": "Labels\n\nid,v\n1,7\n2,8\n",
    "two columns of one name": "id,v,v\n1,7,0\n2,8,0\n",
    "no header": "1,7\n2,8\n",
    "a comment": "id,v\n1,7\n# checked\n2,8\n",
    "a stray quote": 'id,v\n1,7\n2,"8\n',
    "a cell that holds the delimiter": "id,v\n1,7\n2,8\n3,9,9\n",
    "a row of units": "id,v\n#,kg\n1,7\n2,8\n",
    "JSON": '{"id": 1, "v": 7}\n{"id": 2, "v": 8}\n',
}


def joining(says, table, *remedies):
    return Case(says, {"a.csv": INPUT, "t.csv": table}, JOIN, *remedies)


CASES = {
    "a comment in the table": joining(NEEDS_NO_FLAG, MISLEADING["a comment"], PLAIN),
    "text among the table's numbers": joining(
        "is not a number, in a column that seems to hold numbers",
        "id,v\n1,7\n2,?\n3,9\n",
        Remedy("--type v=string", gives={"v": ["7", "?"]}),
        Remedy("--na-values '?'", gives={"v": [7.0, float("nan")]}),
    ),
    "the table's commas before three digits": joining(
        "If commas separate thousands",
        "id;v\n1;1,250\n2;2,500\n",
        Remedy("--thousands ','", gives={"v": [1250, 2500]}),
        Remedy("--decimal ','", gives={"x": [5, 6], "v": [1.25, 2.5]}),
        Remedy("--type v=string", gives={"v": ["1,250", "2,500"]}),
    ),
    "the table's totals": joining(
        "Skip such rows with --totals skip",
        "id,v\n1,7\n2,8\nTotal,15\n",
        Remedy("--totals skip", gives={"v": [7, 8]}),
        Remedy("--totals keep", gives={"v": [7, 8]}),
    ),
    "a backslash before a quote in the table": joining(
        "stands for a quote within a quoted cell",
        'id,v\n1,a\n2,"\\"b\\""\n',
        Remedy("--escape '\\'", gives={"v": ["a", '"b"']}),
    ),
    "the table's encoding": joining(
        ("this is not UTF-8 text", "The input is read with {} too."),
        "id,v\n1,a\n2,é\n".encode("cp1252"),
        Remedy("--encoding <cp1252>", gives={"v": ["a", "é"]}),
        PLAIN,
    ),
}

test_the_advice_works = following(CASES)


@pytest.mark.parametrize("name", sampled(MISLEADING, "a title"))
def test_no_flag_is_advised_that_the_table_is_not_read_with(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text(INPUT)
    (tmp_path / "t.csv").write_text(MISLEADING[name])
    _, printed = build(shlex.split(JOIN))
    assert "t.csv" in printed
    assert set(re.findall(r"--[a-z-]+", printed)) <= {
        "--join",
        "--join-on",
        "--type",
        "--na-values",
    }
