"""--map in whole builds: how a function reaches the workers, and how its errors come back."""

import json
import linecache
import sys
import threading

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import tfrecord_io
from beam_jobs import BuildError, UsageError
from beam_jobs.build import main
from tests.building import Built
from tests.tokenizer_files import ids, word_piece
from tfrecord_io.__main__ import main as command

pytestmark = pytest.mark.on_beam

TABLE = [("a", "b"), *((n, n % 4 + 1) for n in range(200))]
CODE = """\
import pyarrow.compute as pc

def parity(numbers):
    return pc.bit_wise_and(numbers, 1)

def add(rows):
    return rows.append_column("y", parity(rows["a"]))
"""


@pytest.fixture
def fails(shop):
    """Builds TABLE with a function, and gives the error. Nothing may be left behind."""

    def fails(function, error=BuildError, **flags):
        with pytest.raises(error) as caught:
            output = shop.folder / "out"
            shop.build(input=shop.file(TABLE, "a.csv"), map=function, output=output, **flags)
        assert not output.exists()
        return str(caught.value).replace(f"{shop.folder}/", "")

    return fails


def test_it_gives_the_bytes_of_a_file_that_has_its_columns(shop, monkeypatch):
    flags = {"label": "y", "where": "y == 1 or b == 1", "drop": "a", "num_shards": 2}
    rows = ((a, b, a % 2) for a, b in TABLE[1:])
    expected = shop.build([("a", "b", "y"), *rows], **flags).content()
    file, path, divisor = shop.file(CODE, "code/my_columns.py"), shop.file(TABLE), 2
    monkeypatch.syspath_prepend(shop.folder / "code")
    for function in (
        "my_columns:add",
        f"{file}:add",
        lambda rows: rows.to_pandas().assign(y=lambda frame: frame.a % divisor),
        lambda rows: pl.from_arrow(rows).lazy().with_columns(y=pl.col("a") % divisor),
    ):
        built = shop.build(input=path, map=function, chunk_size="500", **flags)
        assert built.content() == expected
    del sys.modules["my_columns"]


def test_the_gaps_of_pandas_are_gaps_in_a_worker_too(shop):
    def gaps(rows):
        times = pd.Series([pd.Timestamp("2024-01-01"), pd.NaT], dtype=object)
        return pd.DataFrame({"s": pd.Series(["a", pd.NA], dtype=object), "t": times})

    rows = shop.build_whole(input=pa.table({"n": [1, 2]}), map=gaps).rows()
    assert sorted((row["s"], row["t"][:10]) for row in rows) == [("", ""), ("a", "2024-01-01")]


def test_sequences_are_made_of_its_columns(shop):
    for name, steps in (("up/1.csv", "v\n1\n2\n3\n"), ("down/2.csv", "v\n9\n8\n")):
        shop.file(steps, f"raw/{name}")
    built = shop.build_whole(
        input=shop.folder / "raw",
        per_file=True,
        map=lambda rows: rows.append_column("w", pc.negate(rows["v"])),
    )
    assert {row["label"]: row["sequence"] for row in built.rows()} == {
        "up": [[1, -1], [2, -2], [3, -3]],
        "down": [[9, -9], [8, -8]],
    }


def test_an_error_in_a_notebook_shows_its_cell_and_the_batch(fails, monkeypatch):
    cell = """\
def check(rows):
    if 150 in rows["a"].to_pylist():
        raise ValueError("no 150")
def add(rows):
    return check(rows) or rows
"""
    names, name = {"__name__": "__main__"}, "/no/such/kernel/1234.py"  # as IPython keeps a cell
    monkeypatch.setitem(linecache.cache, name, (0, None, cell.splitlines(True), name))
    exec(compile(cell, name, "exec"), names)
    heading, *traceback = fails(names["add"], chunk_size="300").splitlines()
    start, _, end = heading.removeprefix("--map <function add> failed on a.csv lines ").split()
    assert 2 < int(start) <= 152 <= int(end.rstrip(".")) < 201
    assert traceback == [
        "Traceback (most recent call last):",
        f'  File "{name}", line 5, in add',
        "    return check(rows) or rows",
        f'  File "{name}", line 3, in check',
        '    raise ValueError("no 150")',
        "ValueError: no 150",
    ]


def test_other_rows_or_another_schema_are_refused(fails):
    assert "given 200 rows, a.csv lines 2 to 201, and returned 199." in fails(lambda rows: rows[1:])
    assert "for a.csv lines 2 to 201 is a NoneType" in fails(lambda rows: None)
    assert "SystemExit: 3" in fails(lambda rows: sys.exit(3))
    message = fails(lambda rows: rows.append_column(f"n{rows['a'][0]}", rows["b"]), chunk_size=600)
    assert 'returns different values of "n0"' in message


def test_a_function_that_cannot_be_found_or_sent_is_bad_usage(fails):
    lock = threading.Lock()
    assert "can't be sent to the workers" in fails(lambda rows: lock and rows, UsageError)
    assert "there is no module no_such_one" in fails("no_such_one:add", UsageError)
    assert "math has no function pi" in fails("math:pi", UsageError)
    assert "should be MODULE:NAME" in fails("add", UsageError)


def test_a_module_that_the_workers_lack_is_named(fails, shop, monkeypatch):
    with monkeypatch.context() as patch:
        shop.file(CODE, "code/only_here.py")
        patch.syspath_prepend(shop.folder / "code")
        import only_here
    message = fails(only_here.add)
    del sys.modules["only_here"]
    assert "can't be loaded on a worker" in message and "No module named 'only_here'" in message


def test_reading_a_dataset_never_runs_the_code_that_its_manifest_names(shop):
    trace, output = shop.folder / "imported", str(shop.folder / "out")
    file = shop.file(f"open({str(trace)!r}, 'w').close()\n{CODE}", "columns.py")
    flags = ["--input", shop.file(TABLE), "--output", output, "--label", "y", "--quiet"]
    assert main([*flags, "--map", f"{file}:add"]) == 0
    assert f"{file}:add" in str(Built(output).manifest)
    trace.unlink()
    assert tfrecord_io.info(output).manifest.accounting.written == 200
    assert command(["inspect", output]) == command(["verify", output]) == 0
    assert not trace.exists()


CHAT = """\
from functools import cache

import pyarrow as pa

@cache
def tokenizer():
    from transformers import PreTrainedTokenizerFast

    template = "{% for m in messages %}[CLS] {{ m.content }} {{ m.role }} [SEP]{% endfor %}"
    return PreTrainedTokenizerFast(tokenizer_file=FILE, chat_template=template)

def encode(rows):
    turns = zip(rows["messages.role"].to_pylist(), rows["messages.content"].to_pylist())
    chats = [[{"role": r, "content": c} for r, c in zip(*each)] for each in turns]
    ids = tokenizer().apply_chat_template(chats, return_dict=False)
    return pa.table({"input_ids": ids, "labels": [[-100, *each[1:]] for each in ids]})
"""


def test_conversations_go_through_a_chat_template_that_each_worker_opens_once(shop):
    turns = [{"role": "a", "content": "cats"}, {"role": "new", "content": ""}]
    lines = "".join(json.dumps({"messages": each}) + "\n" for each in (turns, turns[:1]))
    code = shop.file(f"FILE = {shop.file(word_piece(), 't.json')!r}\n{CHAT}", "chat.py")
    built = shop.build_whole(input=shop.file(lines, "chat.jsonl"), map=f"{code}:encode")
    expected = [ids("cat ##s a"), ids("cat ##s a") + ids("new")]
    assert sorted(built.column("input_ids")) == expected
    assert sorted(built.column("labels")) == [[-100, *each[1:]] for each in expected]
