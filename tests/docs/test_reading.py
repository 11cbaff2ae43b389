"""The page on reading CSV: its examples, and each symptom and remedy of its troubleshooting."""

import gzip
import re
import shlex
from pathlib import Path

import pytest

from tests import manual
from tests.advice.following import build
from tests.building import Built

pytestmark = pytest.mark.slow

PAGE = "docs/reading.md"
TABLE = "n,word\n1,a\n2,b\n3,c\n"
BY_TIME = "--per-file --order-by t"

#: For each row of the table of errors: a file or files, their flags, and flags that end the error.
#: None means that the remedy is to change the files.
ERRORS = [
    ("n\n1\n2\n?\n3\n", "", "--na-values '?'"),
    ("n\n1\n2\n12 kg\n3\n", "", "--type n=string"),
    ("mass,time\nkg,s\n1,4\n2,5\n3,6\n", "", "--skip-rows 2 --column-names mass,time"),
    ("n;v\n1;6,718\n2;1,250\n", "", "--thousands ','"),
    ("t,v\n03/04/2020,1\n04/03/2020,2\n", BY_TIME, None),
    ("t,v\n23:58,1\n23:59,2\n00:00,3\n00:01,4\n", BY_TIME, None),
    ("2019,2020\n5,6\n7,8\n", "", "--header"),
    ("Staff,,\nname,city,role\nAda,Rome,cook\nBo,Oslo,pilot\n", "", "--skip-rows 1"),
    ("n,word\n1,a,x\n2,b,y\n3,c,x\n", "--delimiter ,", "--skip-rows 1 --column-names n,word,kind"),
    (f"{TABLE}4,d,e\n", "", None),
    (f"{TABLE}Source: a survey\n", "", "--comment Source:"),
    ("word,n\na,1\nb,2\nc,3\nTotal,6\n", "", "--totals skip"),
    ('n,word\n1,a\n2,"b\n3,c\n', "", "--no-quoting"),
    (f'{TABLE}4,"d" e\n', "", "--no-quoting"),
    ('n,word\n1,"a\n2,b\n3,c"\n4,d\n', "", "--escape '\"'"),
    ({"a.csv": "n,word\n1,café\n".encode("cp1252")}, "", "--encoding cp1252"),
    ('{"n": 1}\n{"n": 2}\n', "", "--format jsonl"),
    ({"a.csv": TABLE, "b.csv": "n,term\n4,d\n"}, "", "--select n"),
    ({"a.csv": TABLE, "b.csv": "n,more,word\n4,0,d\n"}, "", "--select n,word"),
    ({"train.csv": TABLE, "test.csv": TABLE, "more.csv": TABLE}, "", None),
    (TABLE, "--input '*.tsv'", None),
    ({"a.csv": TABLE, "b.csv": ""}, "", "--on-error skip"),
    ({"a.csv.gz": gzip.compress(TABLE.encode())[:-12]}, "", None),
]

#: For each wrong result in the table: a file, its flags, the remedy, a row before and after.
RESULTS = [
    ("a~b\n1~2\n3~4\n", "--header", "--delimiter '~'", {"a~b": "1~2"}, {"a": 1, "b": 2}),
    ("no,1\nyes,2\n", "", "--format lines", {"c0": "no", "c1": 1}, {"text": "no,1"}),
    ("4,3\n7,1\n", "", "--header", {"c0": 4, "c1": 3}, {"4": 7, "3": 1}),
    ("name\nAda\nBo\n", "", "--no-header", {"name": "Ada"}, {"c0": "name"}),
    ("n\n007\n008\n", "", "--type n=int64", {"n": "007"}, {"n": 7}),
    ("zip\n94103\n94104\n", "", "--type zip=string", {"zip": 94103}, {"zip": "94103"}),
    ("n\n1\nNA\n", "", "--type n=int64 --on-error skip", {"n": 1.0}, {"n": 1}),
    ("n\n0.1\n", "", "--type n=float64", {"n": 0.10000000149011612}, {"n": 0.1}),
    ('n\n"[1, 2]"\n', "--header", "--type n=list:int64", {"n": "[1, 2]"}, {"n": [1, 2]}),
    (
        "n,s\n-999,NA\n2,b\n",
        "",
        "--na-values=-999,NA",
        {"n": -999, "s": "NA"},
        {"n": float("nan"), "s": ""},
    ),
]


def rows_below(heading):
    """Returns the cells of each row of the table below this heading."""
    section = (manual.ROOT / PAGE).read_text().partition(f"### {heading}\n")[2].partition("\n#")[0]
    return [line.split("|")[1:-1] for line in section.splitlines() if line.startswith("|")][2:]


def is_advised(flags, advice):
    return all(flag in advice for flag in re.findall(r"--[a-z-]+", flags))


def test_the_examples_run(shop):
    manual.follow(PAGE)
    assert not Path("prices/manifest.json").exists()
    assert sorted(Built("weights").column("animal")) == ["cat", "eel"]


def test_each_error_has_the_quoted_words_and_its_flag_ends_it(shop):
    rows = rows_below("The build stopped with an error")
    for number, (row, (files, flags, remedy)) in enumerate(zip(rows, ERRORS, strict=True)):
        Path(f"in{number}").mkdir()
        for name, content in ({"a.csv": files} if isinstance(files, str) else files).items():
            data = content.encode() if isinstance(content, str) else content
            Path(f"in{number}", name).write_bytes(data)
        command = f"--input 'in{number}/*' --output out{number} {flags}"
        status, printed = build(shlex.split(command))
        assert status and row[0].split("`")[1] in printed, (row, printed)
        if remedy:
            status, printed = build(shlex.split(f"{command} {remedy}"))
            assert is_advised(remedy, row[2]) and status == 0, (row, printed)


def test_each_wrong_result_is_put_right_by_its_flag(shop):
    *rows, by_names = rows_below("The build finished, but the data looks wrong")
    for row, (content, flags, remedy, before, after) in zip(rows, RESULTS, strict=True):
        assert is_advised(remedy, row[1])
        command = f"--input {shop.file(content)} --splits train=1 --overwrite {flags}"
        for more, expected in (("", before), (remedy, after)):
            status, printed = build(shlex.split(f"{command} {more}"))
            assert status == 0 and repr(expected) in map(repr, Built("out").rows()), (row, printed)

    for name in ("train", "test"):
        shop.file("n\n1\n2\n3\n4\n5\n", f"named/{name}.csv")
    shares = re.search("--splits ([^`]+)", by_names[1])[1]
    assert len(shop.build(input="named").rows("test")) == 5
    assert len(shop.build(input="named", splits=shares).rows("test")) == 2
