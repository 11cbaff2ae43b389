"""Rows may leave off cells that the others leave empty, as Excel's do after its first 16 lines."""

import io

import pandas as pd
import pytest

from readers.errors import BuildError
from tests.readers.reading import WHOLE, read


def saved(header, is_full, ending=","):
    rows = (f"{n},{n / 4},k{n % 3}{ending * is_full(n)}\r\n" for n in range(310))
    return header + "".join(rows)


FORMS = {
    "as Excel does": saved("n,v,y,note\r\n", lambda n: n < 15),
    "an unnamed column": saved("n,v,y,\r\n", lambda n: n < 15),
    "full rows last": saved("n,v,y,note\r\n", lambda n: n >= 295),
    "two columns": saved("n,v,y,p,q\r\n", lambda n: n % 7 == 3, ",,"),
    "a title": saved("Sales\r\nn,v,y,note\r\n", lambda n: n < 4),
    "semicolons": saved("n,v,y,note\r\n", lambda n: n < 2).replace(",", ";"),
    "tabs": saved("n,v,y,note\r\n", lambda n: n < 15).replace(",", "\t"),
    "no header": saved("", lambda n: n == 0),
    "no header, and the first row short": saved("", lambda n: n > 0),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_row_is_read(table, form):
    found = table(FORMS[form], chunk_sizes=[1500, WHOLE])
    assert [row[:3] for row in found.rows] == [[n, n / 4, f"k{n % 3}"] for n in range(310)]
    assert not any(cell for row in found.rows for cell in row[3:])


def test_a_column_that_is_seldom_filled_keeps_its_values(table):
    content = 'n,t,note\n1,a,\n2,"b,"\n3,c,late\n4,,\n5,"e\nf"\n'
    expected = pd.read_csv(io.StringIO(content)).astype(object)
    assert table(content).values == expected.where(expected.notna(), None).to_dict("list")


@pytest.mark.parametrize("first", [0, 19, 200])
def test_most_rows_may_leave_off_a_cell_that_a_few_fill(table, first):
    notes = ["note" if n >= first and n % 20 == first % 20 else None for n in range(310)]
    content = "a,b,c\n" + "".join(f"1,2,{note}\n" if note else "1,2\n" for note in notes)
    assert table(content, chunk_sizes=[500, WHOLE]).rows == [[1, 2, note] for note in notes]


def test_each_file_is_judged_by_its_own_rows(save):
    save("a.csv", "n,t,note\n1,a,x\n2,b,y\n")
    save("b.csv", "n,t,note\n3,c,\n4,d\n")
    assert read("*").values["note"] == ["x", "y", None, None]


@pytest.mark.parametrize(
    "content",
    ["n,v,y\n1,2,3\n4,5,6\n7,8\n", "n,v,note\n1,2,\n3,4,\n5\n", "n,t,note\n1,a,\n2,b,\n3,c, d,\n"],
    ids=["a cell that others fill", "more than the empty cell", "a comma in a cell"],
)
def test_a_row_whose_cells_may_have_moved_is_still_refused(table, content):
    with pytest.raises(BuildError, match="line 4: the row has"):
        table(content)
