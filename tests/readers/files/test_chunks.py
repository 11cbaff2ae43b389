"""Chunks are sized by what files unpack or decode to."""

import gzip
import os
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import readers
from readers.errors import BuildError
from readers.files import lines
from readers.scratch import Scratch
from tests.readers.reading import WHOLE, options_for, read


def chunks_of(pattern, chunk_size, **flags):
    options, scratch = options_for(pattern, chunk_size=chunk_size, **flags), Scratch("scratch")
    groups = readers.list_inputs(options)
    return [
        chunk for group in groups for chunk in readers.split_into_chunks(group, options, scratch)
    ]


def test_a_tiny_packed_file_is_cut_by_what_it_unpacks_to(save):
    save("a.csv.gz", gzip.compress(b"0,0,0\n" * 100_000))
    assert [chunk.size for chunk in chunks_of("a.csv.gz", 100_000)] == [100_000] * 6


@pytest.mark.parametrize(
    ("per_file", "files"), [(False, [[0, 1], [2], [2], [2], [3]]), (True, [[0, 1], [2], [3]])]
)
def test_many_tiny_packed_files_are_grouped_by_what_they_unpack_to(save, per_file, files):
    for number, rows in enumerate([20_000, 20_000, 150_000, 20_000]):
        save(f"d/{number}.csv.deflate", zlib.compress(b"%d\n" % number * rows))
    chunks = chunks_of("d/{n}.*", 100_000, per_file=per_file)
    assert [list(map(int, chunk.group.fields["n"])) for chunk in chunks] == files
    found = read("d/{n}.*", chunk_sizes=[100_000], per_file=per_file, header=False)
    assert found.values["c0"] == found.values["n"] == sorted(found.values["n"])
    assert len(found.lines) == 210_000


def test_parquet_is_cut_by_what_it_unpacks_to(save):
    pq.write_table(pa.table({"n": np.arange(40_000) % 4}), "a.parquet", row_group_size=10_000)
    assert len(chunks_of("a.parquet", 2 * os.path.getsize("a.parquet"))) >= 4


#: The long texts are all at the end, so no average would do.
TEXTS = [str(n) for n in range(500)] + [str(n % 5) * 2000 for n in range(500)]


@pytest.mark.parametrize("row_group_size", [30, 1000])
@pytest.mark.parametrize("wrap", [str, str.encode, lambda text: [{"n": 1, "t": text}]])
def test_texts_that_parquet_stores_once_count_each_time(save, wrap, row_group_size):
    os.mkdir("d")
    for name in ("d/a.parquet", "d/b.parquet"):
        table = pa.table({"v": list(map(wrap, TEXTS))})
        pq.write_table(table, name, row_group_size=row_group_size)
    ranges = [chunk.ranges[0] for chunk in chunks_of("d", 200_000)]
    sizes = [sum(map(len, TEXTS[one.start : one.stop])) for one in ranges]
    assert max(sizes) < 210_000 and len(sizes) <= 14
    assert len(read("d", chunk_sizes=[200_000, WHOLE]).lines) == 2000


def test_texts_that_parquet_stores_as_differences_count_in_full(save):
    table = pa.table({"v": ["x" * 2000] * 1000})
    pq.write_table(table, "a.parquet", use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY")
    assert sum(chunk.size for chunk in chunks_of("a.parquet", 100_000)) >= 2_000_000


@pytest.mark.parametrize("case", ["first", "later", "packed", "aligned"])
def test_a_line_past_the_limit_is_refused(save, monkeypatch, case):
    monkeypatch.setattr(lines, "MAX_ROW_BYTES", 10_000)
    monkeypatch.setattr(lines, "_BLOCK", 1000)
    monkeypatch.setattr("readers.files.content._BLOCK", 1000)
    content = b"a\n" * (case != "first") + b"x" * 100_000
    name = save("a.txt.gz", gzip.compress(content)) if case == "packed" else save("a.txt", content)
    aligned = save("b.txt", "a\nb\n") if case == "aligned" else None
    with pytest.raises(BuildError, match=f"{name} has a row of more than"):
        read(name, aligned=aligned, format="lines", chunk_sizes=[5000])


def test_a_chunk_within_a_line_reads_nothing_past_itself(save):
    with open(save("a.txt", "x" * 1000 + "\n"), "rb") as file:
        assert (lines.next_break(file, 100, "a.txt", stop=200), file.tell()) == (200, 200)
    assert read("a.txt", format="lines", chunk_sizes=[100]).values == {"text": ["x" * 1000]}
