"""What other programs put above a table or in its quotes, and rows of the wrong width."""

import pytest

from readers.errors import BuildError

TABLE = "id;shop;price\n1;a;2.5\n2;b;3.5\n"


@pytest.mark.parametrize(
    "above",
    [
        "Export of 2025-01-06\n",
        "Sales, by shop\nAll regions\nIn euros\nFinal\n\n",
        "Sales;;\n;;\n",
        "Where;;How much\n",
        "User;Bo\nRate;50\n",
        '# a;b;c\n# 5" disc\n',
        "#generated\n",
        "#a;b;c\n#d;e;f\n",
        "# note\n" * 50,
    ],
    ids=len,
)
def test_lines_above_a_sure_header_are_passed_over_with_a_warning(either, above):
    found = either(above + TABLE, chunk_sizes=[40, 9999])
    assert found.values == {"id": [1, 2], "shop": ["a", "b"], "price": [2.5, 3.5]}
    assert f"give --skip-rows {above.count(chr(10))}." in found.warnings


@pytest.mark.parametrize("content", ["# x,y\n1.0,2.0\n", "# note\n# x y\n1.0 2.0\n"])
def test_numpys_header(either, content):
    assert either(content).values == {"x": [1], "y": [2]}


def test_a_hash_may_start_a_name_or_a_row(table):
    assert table("# of items,shop\n1,a\n").values == {"# of items": [1], "shop": ["a"]}
    assert table("#,x\n1,2\n").values == {"#": [1], "x": [2]}
    assert table("#f00,1\n#0f0,2\n").rows == [["#f00", 1], ["#0f0", 2]]
    assert table("# made by us today\n1,2\n3,4\n").rows == [[1, 2], [3, 4]]


@pytest.mark.parametrize("delimiter", ", \t")
def test_rs_row_names_are_left_out(either, delimiter):
    found = either('"x","y"\n"1",0.5,"a"\n"2",1.5,"b"\n'.replace(",", delimiter))
    assert found.values == {"x": [0.5, 1.5], "y": ["a", "b"]}
    assert "as R writes" in found.warnings


def test_tables_of_text_as_r_writes_them_or_below_a_note(table):
    assert table('"x" "y"\n"1" "a, b" "c"\n').values == {"x": ["a, b"], "y": ["c"]}
    assert table("#made today\nx,y\na,b\n").values == {"x": ["a"], "y": ["b"]}


def test_a_ragged_row_is_named_though_most_are_like_it(table):
    content = "a,b\n1,2\n3,4,5\n6,7,8\n9,1,2\n"
    with pytest.raises(BuildError, match="line 3: the row has 3 cells") as refusal:
        table(content)
    assert "--skip-rows" not in str(refusal.value)
    assert table(content, skip_errors=True).values == {"a": [1], "b": [2]}


@pytest.mark.parametrize(
    "content", ["id,price\n1,2,5\n2,3,75\n", "v\n1,5\n2,25\n", "t\na, b\nc, d\n"]
)
def test_a_header_narrower_than_every_row_is_never_dropped(table, content):
    with pytest.raises(BuildError, match="line 2: the row has"):
        table(content)


@pytest.mark.parametrize(
    ("written", "cell"),
    [
        (r'"say \"hi\", then go"', 'say "hi", then go'),
        (r'"5\""', '5"'),
        ('"\\"a\n\\\\ \\d\\\\"', '"a\n\\ \\d\\'),
    ],
)
def test_quotes_escaped_as_spark_does(either, written, cell):
    content = f"n,t\n1,{written}\n2, C:\\dir\\\n"
    with pytest.raises(BuildError, match=r"--escape '\\'"):
        either(content)
    assert either(content, escape="\\").rows == [[1, cell], [2, "C:\\dir\\"]]


@pytest.mark.parametrize("delimiter", [",", ";", "|", "\t", ", "])
@pytest.mark.parametrize("is_named", [False, True])
@pytest.mark.parametrize(
    "rows", ['0,w\n1,"x\n2,y\n3,z"\n', 'p,"a,b"\nq,"x\nr,y\ns,z"\n'], ids=["numbers", "text"]
)
def test_stray_quotes_that_pair_up_never_merge_rows(table, rows, is_named, delimiter):
    content = f"n,t\n{rows}".replace(",", delimiter)
    flags = {"needed": ("t",), "chunk_sizes": [99]} | (
        {"delimiter": delimiter[0]} if is_named else {}
    )
    with pytest.raises(BuildError, match=r"""(?s)line 3: .*--no-quoting.*--escape '"'"""):
        table(content, skip_errors=True, **flags)
    assert table(content, quoting=False, skip_errors=True, **flags).lines[-3:] == [3, 4, 5]
    assert table(content, escape='"', **flags).lines == [2, 3]


@pytest.mark.parametrize("odd", ["a note", "2,q, r"])
def test_paired_quotes_around_rows_and_a_bad_row_are_refused(table, odd):
    with pytest.raises(BuildError, match=r"(?s)line 3: .*--no-quoting"):
        table(f'n,t\n0,w\n1,"x\n{odd}\n\n3,z"\n')


def test_prose_with_a_comma_on_each_line_is_one_cell(table):
    found = table('text,y\n"Well, yes\nbut, no\nbye",a\n', needed=("y",))
    assert (found.rows, found.warnings) == ([["Well, yes\nbut, no\nbye", "a"]], "")


def test_a_table_with_paragraphs_may_have_a_list_with_commas_in_a_cell(table):
    found = table('text,y\n"Dear Bo\n\nhello\nbye",a\n"p,q\nr",b\n')
    assert found.values["text"] == ["Dear Bo\n\nhello\nbye", "p,q\nr"]


@pytest.mark.parametrize("top", ['"label","text"\n', 'label,text\nham,"Dear Bo\nhello"\n'])
def test_swallowed_rows_are_refused_though_the_table_quotes_its_cells(table, top):
    content = top + "ham,fine\n" * 40 + 'ham,"hello\n' + "spam,win\n" * 50 + 'ham,bye"\nham,ok\n'
    flags = {"needed": ("label",), "chunk_sizes": [300, 1 << 20]}
    with pytest.raises(BuildError, match=r"(?s)look like rows.*--no-quoting"):
        table(content, **flags)
    found = table(content, quoting=False, header=True, skip_errors=True, chunk_sizes=[300])
    assert found.rows.count(["spam", "win"]) == 50


@pytest.mark.parametrize("verse", ["One,\ntwo,\nthree,\nfour", "Hi Bob,\nplease call.\nThanks,"])
def test_lines_that_end_in_a_comma_are_prose(table, verse):
    assert table(f'label,text\na,"{verse}"\n').rows == [["a", verse]]


def test_rows_of_data_above_the_header_are_not_taken_for_titles(table):
    content = "al,1\nbo,2\nname,n\ncy,3\n"
    with pytest.raises(BuildError, match=r"(?s)line 1: .*data above the header.*--skip-rows 2"):
        table(content, needed=("n",))
    assert table(content, needed=("n",), skip_rows=2).rows == [["cy", 3]]


def test_text_with_a_line_break_and_a_comma_is_one_cell(table):
    found = table('n,t\n1,"Hello\nBo, my friend"\n')
    assert (found.rows, found.warnings) == ([[1, "Hello\nBo, my friend"]], "")


def test_a_name_that_the_build_uses_itself_is_refused(table):
    with pytest.raises(BuildError, match='"__evenshard:label" is reserved'):
        table("__evenshard:label,y\n1,2\n")
