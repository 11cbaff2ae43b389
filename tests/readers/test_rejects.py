"""Bad rows and files, the limits, and inputs that change."""

import gzip
import os

import pytest

import readers
from readers.errors import BuildError
from readers.options import MAX_COLUMNS, MAX_ROW_BYTES, MAX_SAMPLE_BYTES
from readers.scratch import Scratch
from tests.readers.reading import WHOLE, options_for, read

LABELLED = {"types": {"v": "float32"}, "required": {"y": "label"}, "categorical": ("y",)}


def test_the_first_bad_row_is_named_and_with_skip_the_rest_are_kept(either, table):
    content = "v,y\n1.5,a\n,a\n2.5,\noops,b"
    with pytest.raises(BuildError, match=r'(?s)\.csv line 4, column "y": the label is empty.*skip'):
        either(content, **LABELLED)
    found = table(content, skip_errors=True, **LABELLED)
    assert found.rows == [[1.5, "a"], [None, "a"]]
    assert found.rejects == [(4, "empty label"), (5, "not a number")]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("packed", [False, True])
def test_each_reject_has_its_own_line_reason_and_text(table, ending, packed):
    lines = [
        ("\ufeffExported today", None),
        ("v,y", None),
        ('1,"two', None),
        ('lines"', None),
        ("2", "wrong number of cells"),
        ("", None),
        ("# note", None),
        ("3,a,b", "wrong number of cells"),
        ('4,"a"b', "stray quote"),
        ("x,", "not a number"),
        ("5,", "empty label"),
        ("6,a", None),
        ("Total,21", "totals row"),
    ]
    content = ending.join(text for text, _ in lines).encode()
    found = table(
        gzip.compress(content) if packed else content,
        name="a.csv" + ".gz" * packed,
        chunk_sizes=[1, 11, 30, WHOLE],
        **LABELLED | {"skip_errors": True, "skip_rows": 1, "comment": "#"},
    )
    assert (found.values["v"], found.lines) == ([1, 6], [3, 12])
    assert [(one["line"], one["text"], one["reason"]) for one in found.rejected] == [
        (number, text, reason) for number, (text, reason) in enumerate(lines, 1) if reason
    ]
    assert all(
        one["message"].startswith(f"{one['path']} line {one['line']}") for one in found.rejected
    )


def test_a_sample_is_rejected_whole_and_once(samples):
    good = "v,w\n1,2\n3,4\n"
    bad = [good + "5\n6\n", good + "x,1\ny,2\n", "", "v,w,z\n1,2,3\n", b"v,w\n1,2\n\xff,1\n"]
    found = samples(good, *bad, good, types={"v": "int64"}, skip_errors=True)
    assert found.paths == ["s/0.csv"] * 2 + ["s/6.csv"] * 2
    assert [(one["path"], one["line"], one["reason"]) for one in found.rejected] == [
        ("s/1.csv", 4, "wrong number of cells"),
        ("s/2.csv", 4, "not a number"),
        ("s/3.csv", None, "empty file"),
        ("s/4.csv", None, "other columns"),
        ("s/5.csv", 3, "not UTF-8"),
    ]


def test_a_rejected_sample_has_no_say_in_the_types(samples):
    found = samples("v,w\n1,2\n", "v,w\n1.5,007\n3\n", skip_errors=True)
    assert found.dtypes == {"v": "int64", "w": "int64"}


def test_with_skip_a_few_words_among_numbers_are_rejected_but_many_still_ask(table):
    numbers = "v,y\n" + "1.5,a\n" * 40
    flags = {"skip_errors": True, "chunk_sizes": [100, WHOLE]}
    assert table(numbers + "oops,a\n" * 2, **flags).rejects == [
        (n, "not a number") for n in (42, 43)
    ]
    with pytest.raises(BuildError, match="--type v=float32 --on-error skip"):
        table(numbers + "oops,a\n" * 3, **flags)


def test_too_many_columns_are_refused_by_the_limit(either):
    with pytest.raises(BuildError, match=r"\.csv has more than 100,000 columns, which is the lim"):
        either("5," * MAX_COLUMNS + "5\n", chunk_sizes=[WHOLE])


@pytest.mark.parametrize("start", [b"1,", b'1,"'], ids=["one line", "an open quote"])
def test_an_endless_row_is_refused_by_the_limit(save, start):
    line = b"x" * 1023 + (b"\n" if b'"' in start else b"x")
    with open(save("a.csv", b"n,t\n" + b"1,a\n" * 20_000 + start), "ab") as file:
        file.writelines([line] * (MAX_ROW_BYTES // len(line) + 1))
    with pytest.raises(BuildError, match=r"a\.csv has a row of more than 128 MB, which is the lim"):
        read("a.csv", chunk_sizes=[100 << 20])
    os.remove("a.csv")


@pytest.mark.parametrize("name", ["a.csv", "a.wav"])
def test_a_vast_sample_is_refused_without_being_read(save, name):
    os.truncate(save(name, ""), MAX_SAMPLE_BYTES + 1)
    with pytest.raises(BuildError, match=f"{name} holds more than 1,024 MB, which is the limit"):
        read(name, per_file=True)


def test_the_limit_on_a_sample_counts_its_unpacked_bytes(samples, monkeypatch):
    monkeypatch.setattr("readers.files.content.MAX_SAMPLE_BYTES", 1 << 20)
    with pytest.raises(BuildError, match=r"0\.csv\.gz holds more than 1 MB"):
        samples(gzip.compress(b"5,5\n" * 300_000), name="a.csv.gz")


def grow(path):
    with open(path, "ab") as file:
        file.write(b"9,z\n")


def rewrite(path):
    """With the same size."""
    os.utime(path, (0, 0))


@pytest.mark.parametrize("change", [grow, rewrite, os.remove])
@pytest.mark.parametrize("moment", ["listed", "cut", "settled"])
@pytest.mark.parametrize(
    ("name", "flags"),
    [("a.csv", {"chunk_size": 8}), ("a.csv.gz", {"chunk_size": 8}), ("a.csv", {"per_file": True})],
)
def test_an_input_that_changes_stops_the_build_even_with_skip(save, change, moment, name, flags):
    content = b"v,y\n1,a\n2,b\n3,\n4,d\n"  # its reject has the second pass look at the file again
    save(name, gzip.compress(content) if name.endswith(".gz") else content)
    options, scratch = options_for(name, skip_errors=True, **LABELLED, **flags), Scratch("scratch")

    def then(now, result):
        if now == moment:
            change(name)
        return result

    with pytest.raises(BuildError, match=f"{name} changed during the build"):
        (group,) = then("listed", list(readers.list_inputs(options)))
        chunks = then("cut", list(readers.split_into_chunks(group, options, scratch)))
        scanned = [readers.scan(chunk, options, scratch) for chunk in chunks]
        scanned = readers.align_boundaries(scanned, options, scratch)
        stats = readers.merge_input_stats(readers.chunk_stats(c, options, scratch) for c in scanned)
        schema = then("settled", readers.unify_schemas(stats, options))
        for one in scanned:
            readers.read(one, schema, options, scratch)
