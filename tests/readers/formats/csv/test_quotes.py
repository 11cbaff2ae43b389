"""Quoted cells, wherever a chunk boundary falls, against Python's csv and public files."""

import csv
import io
import json
import random

import pytest

from readers.errors import BuildError
from tests.readers.reading import WHOLE, read

PIECES = ['"', '""', "\n", "\r\n", "\r", ",", ";", "\t", "|", " ", "#", "a", "1", "2.5", "é", "字"]


def test_a_quoted_line_break_is_one_cell_wherever_the_cut_falls(either):
    content = 'id,note,y\n1,"red, ripe\nsoft",a\n2,"5"" nail",b'
    found = either(content, chunk_sizes=range(1, len(content) + 1))
    assert found.rows == [[1, "red, ripe\nsoft", "a"], [2, '5" nail', "b"]]
    assert found.lines == [2, 4]


def random_table(rng):
    """Rows, their text as Python writes it, and the delimiter."""
    delimiter = rng.choice(",;\t|: ~")
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])

    def cell():
        text = "".join(rng.choices(PIECES, k=rng.choice([0, 1, 2, 5, 20])))
        if quoting == csv.QUOTE_ALL:
            return text
        # Unquoted, blanks around a cell are trimmed, and runs of them are one delimiter.
        return text.replace("\t", "").strip() or "x" if delimiter == " " else text.strip(" \t")

    width = rng.randint(1, 4)
    rows = [[cell() for _ in range(width)] for _ in range(rng.randint(1, 12))]
    rows = [row if "".join(row).strip() else ["x"] * width for row in rows]
    writer = csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=quoting)
    ending, lines = rng.choice(["\n", "\r\n", "\r"]), []
    for row in [[f"h{place}" for place in range(width)], *rows]:
        text.seek(0), text.truncate()
        writer.writerow(row)  # with its own CRLF, so that it quotes every kind of line break
        lines.append(text.getvalue()[:-2])
    return rows, ending.join(lines) + rng.choice([ending, ""]), delimiter


@pytest.mark.parametrize("seed", range(60))
def test_random_tables_cut_at_random_give_the_rows_that_were_written(table, samples, seed):
    rng = random.Random(seed)
    rows, content, delimiter = random_table(rng)
    flags = {"delimiter": delimiter, "escape": '"', "types": {f"h0..h{len(rows[0]) - 1}": "string"}}
    expected = [[cell or None for cell in row] for row in rows]
    sizes = [rng.randint(1, 8), rng.randint(9, 80), WHOLE]
    assert table(content, chunk_sizes=sizes, **flags).rows == expected
    assert samples(content, content, **flags).rows == expected * 2


@pytest.mark.parametrize(
    "rows",
    [
        '1\t"x\n2\ty\n',
        '1\t"x\n2\ty\n3\tz"\n',
        '1\t"x\n\n2\ty"\n',
        '1\t"x\n2\t"y\n3\tz\n',
        '1\t"x" she said\n2\ty\n',
    ],
)
def test_a_stray_quote_never_merges_or_alters_rows(either, rows):
    content = f"n\tt\n0\tw\n{rows}"
    with pytest.raises(BuildError, match=r"(?s)\.csv line 3: .*--no-quoting"):
        either(content)
    expected = [line.split("\t")[1] for line in content.splitlines()[1:] if line]
    assert either(content, quoting=False).values["t"] == expected


def test_a_quote_that_swallows_rows_cannot_be_skipped(table):
    with pytest.raises(BuildError, match=r"line 2: .*\n.*--no-quoting\.$"):
        table('n\tt\n1\t"x\n2\t"y\n3\tz\n', skip_errors=True)


def test_an_open_quote_in_one_sample_does_not_reach_the_next(samples):
    found = samples("n,t\n1,a\n", 'n,t\n2,"b\n', 'n,t\n3,c"\n', skip_errors=True)
    assert (found.rows, found.rejects) == ([[1, "a"], [3, 'c"']], [(2, "stray quote")])


def test_a_comment_mark_inside_quotes_and_a_quote_inside_a_comment_are_text(either):
    found = either('n,t\n# "odd\n1,"a\n# b"\n  # more\n2,c # d\n', comment="#")
    assert found.rows == [[1, "a\n# b"], [2, "c # d"]]


def test_csv_spectrum_matches_cell_for_cell(public_data):
    files = sorted((public_data / "csv_spectrum/csvs").glob("*.csv"))
    assert len(files) == 11
    for path in files:
        expected = json.loads((path.parents[1] / f"json/{path.stem}.json").read_bytes())
        types = dict.fromkeys(expected[0], "string")
        found = read(path, chunk_sizes=[1, 3, 8, WHOLE], types=types)
        assert found.values == {name: [row[name] or None for row in expected] for name in types}


@pytest.mark.parametrize("name", ["sms_spam/SMSSpamCollection", "tatoeba_cmn_eng/cmn.txt"])
def test_text_with_literal_quotes_matches_cell_for_cell(public_data, table, name):
    def cells(lines):
        rows = csv.reader(lines, delimiter="\t", quoting=csv.QUOTE_NONE)
        return [[cell.strip(" ") for cell in row] for row in rows]

    path, flags = public_data / name, {"header": False, "quoting": False}
    lines = list(io.StringIO(path.read_bytes().decode(), newline=""))
    truth = json.loads((path.parent / "truth.json").read_text())
    with pytest.raises(BuildError, match=r"(?s)line \d+: .*--no-quoting"):
        read(path, chunk_sizes=[50_000, WHOLE], header=False)
    found = read(path, chunk_sizes=[8_000, WHOLE], **flags)
    assert found.rows == cells(lines)
    assert len(found.rows) == truth["widths"]["2"]
    quoted = [line for line in lines if '"' in line][:25]
    assert table("".join(quoted), chunk_sizes=[5], **flags).rows == cells(quoted)
