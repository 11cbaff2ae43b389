"""A file as people save it gives what the clean file gives, or a message with the cause."""

import bz2
import csv
import gzip
import io

import pyarrow as pa
import pytest

from readers.errors import BuildError, UsageError
from readers.options import Dialect

CLEAN = "x,v,y\n1,1.5,a\n2,-2.25,é\n3,4,a\n"
BODY = CLEAN.partition("\n")[2]
VALUES = {"x": [1, 2, 3], "v": [1.5, -2.25, 4], "y": ["a", "é", "a"]}


def all_quoted(text):
    csv.writer(quoted := io.StringIO(), quoting=csv.QUOTE_ALL).writerows(
        csv.reader(text.splitlines())
    )
    return quoted.getvalue()


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "comma and space": CLEAN.replace(",", ", "),
    "aligned with spaces": "x     v  y\n1   1.5  a\n2 -2.25  é\n 3    4  a \n",
    "comma and tab": CLEAN.replace(",", ",\t"),
    "padded": CLEAN.replace(",", " \t, ").replace("\n", "  \n"),
    "padded to a width": "".join(
        ",".join(cell.center(37) for cell in line.split(",")) + "\n" for line in CLEAN.splitlines()
    ),
    "all quoted": all_quoted(CLEAN),
    "quoted after a space": all_quoted(CLEAN).replace(",", ", "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separators": CLEAN.replace("\n", ",,,\n"),
    "trailing separator in rows": "x,v,y\n" + BODY.replace("\n", ",\n"),
    "trailing separator in header": "x,v,y,\n" + BODY,
    "empty first column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "byte order mark": "\ufeff" + CLEAN,
    "byte order mark and quotes": "\ufeff" + all_quoted(CLEAN),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "CR CR LF": CLEAN.replace("\n", "\r\r\n"),
    "no last line break": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n"),
    "bare separators": ",,\n" + CLEAN + ',,\n"","",""\n',
    "separators on some rows": "x,v,y\n1,1.5,a\n2,-2.25,é,,\n3,4,a\n",
    "sep line": "sep=;\r\n" + CLEAN.replace(",", ";"),
}


@pytest.mark.parametrize("form", SAVED)
def test_ordinary_forms_need_no_flag(either, form):
    found = either(SAVED[form])
    assert (found.values, found.warnings) == (VALUES, "")
    assert found.dtypes == {"x": "int64", "v": "float32", "y": "string"}


def test_a_million_blanks_are_padding_too(table):
    blanks = " " * (1 << 20)
    found = table(f'n,t\n1,{blanks}" x"{blanks}\n', chunk_sizes=[1 << 22])
    assert found.rows == [[1, " x"]]


def test_each_sample_may_be_saved_in_its_own_way(samples):
    found = samples(CLEAN, *SAVED.values())
    assert found.values == {name: values * (len(SAVED) + 1) for name, values in VALUES.items()}


@pytest.mark.parametrize("name", ["a.CSV", "a.tsv", "a.data", "a"])
def test_an_unknown_extension_is_delimited_text(either, name):
    assert either(CLEAN, name=name).values == VALUES


NEED_A_FLAG = {
    "details as wide as the table": ("a,b,c\n" + CLEAN, "line 2.*--skip-rows", {"skip_rows": 1}),
    "comments": ('# 5" disc\n' + CLEAN + "# end", "--comment '#'", {"comment": "#"}),
    "footer": (CLEAN + "\nSource: us\n", "line 6.*--comment", {"comment": "Source:"}),
    "units": (
        "x,v,y\ns,kg,\n" + BODY,
        'line 2, column "x".*units.*--skip-rows 2 and --column-names',
        {"skip_rows": 2, "column_names": ("x", "v", "y")},
    ),
    "totals": (CLEAN + "Total,3.25,\n\n", "line 5.*--totals skip", {"comment": "Total,"}),
    "Latin-1": (CLEAN.encode("latin-1"), "line 3.*--encoding", {"encoding": "latin-1"}),
    "UTF-16 with no mark": (CLEAN.encode("utf-16-be"), "--encoding", {"encoding": "utf-16-be"}),
}


@pytest.mark.parametrize("form", NEED_A_FLAG)
def test_the_message_names_the_file_and_the_flag_that_settles_it(either, form):
    content, message, flags = NEED_A_FLAG[form]
    with pytest.raises(BuildError, match=rf"(?s)^\S+\.csv .*{message}"):
        either(content)
    assert either(content, **flags).values == VALUES


ASSUMED = {
    "title": ("Sales 2020\n\n" + CLEAN, "--skip-rows 2", {"skip_rows": 2}),
    "Markdown": (f"```csv\n{CLEAN}```\n", "--skip-rows 1", {"skip_rows": 1}),
    "padded title": ("Sales,,\n,,\n" + CLEAN, "--skip-rows 2", {"skip_rows": 2}),
    "export details": ("User,Bo,\nRate,50,\n" + CLEAN, "--skip-rows 2", {"skip_rows": 2}),
    "decimal comma": (CLEAN.replace(",", ";").replace(".", ","), "--decimal ','", {"decimal": ","}),
    "quoted comma": ('x,v,y\n1,"1,5",a\n2,"-2,25",é\n3,4,a\n', "--decimal ','", {"decimal": ","}),
}


@pytest.mark.parametrize("form", ASSUMED)
def test_the_only_reading_comes_with_a_warning_until_a_flag_confirms_it(either, form):
    content, flag, flags = ASSUMED[form]
    assumed, confirmed = either(content), either(content, **flags)
    assert assumed.values == confirmed.values == VALUES
    assert flag in assumed.warnings and not confirmed.warnings


def test_a_wrong_encoding_is_named(either):
    with pytest.raises(BuildError, match=r"\.csv is not utf-16 text"):
        either(CLEAN, encoding="utf-16")


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_files_that_were_joined_lose_their_further_headers(either, mark):
    found = either(f"{mark}name,y\r\nbo,a\r\n" * 3, header=True)
    assert found.rows == [["bo", "a"]] * 3
    assert "line 3: the header is repeated" in found.warnings


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("t,n\na;b;c,1\nd;e;f,0\n", [["a;b;c", 1], ["d;e;f", 0]]),
        ("t;n\na, b;1\nc, d;0\n", [["a, b", 1], ["c, d", 0]]),
        ("t\tn\na,b\t1\nc,d\t0\n", [["a,b", 1], ["c,d", 0]]),
        ("at\n2020-01-01 10:00\n2020-01-02 11:00\n", [["2020-01-01 10:00"], ["2020-01-02 11:00"]]),
    ],
)
def test_a_delimiter_inside_the_cells_is_not_taken_for_the_files(either, content, rows):
    assert either(content).rows == rows


def test_a_lone_column_with_decimal_commas_is_one_column(either):
    assert either("v\n1,5\n-2,25\n", decimal=",").values == {"v": [1.5, -2.25]}


PACKED = {"gz": gzip.compress, "GZ": gzip.compress, "bz2": bz2.compress, "zst": zstd}


@pytest.mark.parametrize("ending", PACKED)
def test_packed_files_are_read_to_the_end_of_their_last_stream(either, ending):
    data = CLEAN.encode("utf-16")
    packed = PACKED[ending](data[:21]) + PACKED[ending](data[21:])
    assert either(packed, name=f"a.csv.{ending}", encoding="utf-16").values == VALUES


@pytest.mark.parametrize("ending", ["gz", "bz2", "zst"])
def test_a_packed_file_cut_anywhere_is_named_and_never_gives_fewer_rows(either, ending):
    packed = PACKED[ending](CLEAN.encode())
    for size in range(1, len(packed), 3):
        with pytest.raises(BuildError, match=rf"\.csv\.{ending} is damaged or truncated"):
            either(packed[:size], name=f"a.csv.{ending}")


def test_skipping_errors_does_not_excuse_a_table_cut_short(table):
    with pytest.raises(BuildError, match="truncated"):
        table(gzip.compress(CLEAN.encode())[:-4], name="a.csv.gz", skip_errors=True)


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("delimiter", "::"),
        ("decimal", "'"),
        ("encoding", "klingon"),
        ("comment", ""),
        ("skip_rows", -1),
        ("column_names", ("a", "a")),
    ],
)
def test_a_bad_value_is_refused_with_its_flag(flag, value):
    with pytest.raises(UsageError, match=f"--{flag.replace('_', '-')} "):
        Dialect(**{flag: value})
