"""Which files an input stands for, and what their names say."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import readers
from readers.errors import BuildError
from readers.formats import format_of
from readers.scratch import Scratch
from tests.readers.reading import options_for, read

ROW = "x\n5\n"


@pytest.mark.parametrize(
    ("pattern", "paths"),
    [
        ("d", ["d/a1.csv", "d/b2.tsv", "d/e/c3.csv"]),
        ("d/", ["d/a1.csv", "d/b2.tsv", "d/e/c3.csv"]),
        ("d/*.csv", ["d/a1.csv"]),
        ("d/**/*.csv", ["d/a1.csv", "d/e/c3.csv"]),
        ("d/?[2-9].*", ["d/b2.tsv"]),
        ("d/[!b]*.{csv,tsv}", ["d/a1.csv"]),
        ("d/e*", ["d/e/c3.csv"]),
    ],
)
def test_a_pattern_gives_its_files_in_order(save, pattern, paths):
    for name in ("d/e/c3.csv", "d/b2.tsv", "d/a1.csv"):
        save(name, ROW)
    assert read(pattern).paths == paths


@pytest.mark.parametrize("pattern", ["raw", "raw/{label}/*", "raw/**"])
def test_hidden_files_and_litter_are_passed_over(save, pattern):
    save("raw/a/x.csv", ROW)
    for name in ("a/.DS_Store", "a/._x.csv", "a/Thumbs.db", "__MACOSX/x.csv", ".git/x.csv"):
        save(f"raw/{name}", b"\0\xff")
    assert read(pattern, per_file=True).paths == ["raw/a/x.csv"]


@pytest.mark.parametrize("folder", ["my data", "run [2]", "数据 (1)", "a+b {old}"])
def test_odd_characters_in_a_path_are_taken_as_they_are(save, folder):
    path = save(f"{folder}/走 [x]/take [1].csv", ROW)
    assert read(path).paths == [path]
    for pattern in (folder, f"{folder}/{{label}}/*.csv"):
        assert read(pattern, per_file=True).values == {"x": [5], "label": ["走 [x]"]}


@pytest.mark.parametrize("pattern", ["d/*.tsv", "d/b.csv", "e", "e/{label}/*"])
def test_a_pattern_that_matches_nothing_is_named(save, pattern):
    save("d/a.csv", ROW)
    with pytest.raises(BuildError) as raised:
        read(pattern)
    assert str(raised.value).startswith(f"{pattern} ")


def test_no_file_is_read_twice(save):
    with pytest.raises(BuildError, match=r"d/a\.csv would be read twice"):
        read([save("d/a.csv", ROW), "./d"])


def test_a_field_may_not_hide_a_column(save):
    save("7.csv", ROW)
    with pytest.raises(BuildError, match=r'"x" is both a column of 7\.csv and a field'):
        read("{x}.csv")


def test_folders_within_folders_ask_which_is_the_label(save):
    save("raw/a/b/x.csv", ROW)
    with pytest.raises(BuildError, match="either may be the label"):
        read("raw", per_file=True)


def test_a_hundred_samples_keep_their_rows_and_labels(save):
    rng, expected = np.random.default_rng(0), {}
    for number in range(100):
        steps = (rng.integers(-999, 999, (rng.integers(4, 10), 3)) / 8).tolist()
        text = "\n".join(",".join(map(str, step)) for step in steps)
        expected[save(f"raw/{number % 2}/{number}.csv", text)] = [[*s, number % 2] for s in steps]
    found = read("raw", per_file=True, chunk_sizes=[1000, 1 << 20])
    rows = [(path, row) for path in sorted(expected) for row in expected[path]]
    assert list(zip(found.paths, found.rows, strict=True)) == rows


def test_aligned_lines_stay_paired_and_as_written(save):
    sources, targets = ['"a", b', "", "long " * 9, " c"], ["1", "only", "2", "\tfar " * 9]
    save("s.txt", "\ufeff" + "\r\n".join(sources))
    save("t.txt", "\n".join(targets) + "\n")
    found = read("s.txt", aligned="t.txt", chunk_sizes=[1, 20, 1000])
    assert found.values == {"source": [text or None for text in sources], "target": targets}


def test_aligned_files_are_paired_only_where_their_fields_agree(save):
    for name in ("a.en", "b.en", "a.fr", "c.fr"):
        save(name, "word\n")
    with pytest.raises(BuildError, match=r"b\.en would be paired with c\.fr"):
        read("{book}.en", aligned="{book}.fr")


def test_aligned_files_of_unequal_length_are_named_with_both_counts(save):
    with pytest.raises(BuildError, match=r"s\.txt has 10 lines, but t\.txt has 9"):
        read(save("s.txt", "a\n" * 10), aligned=save("t.txt", "b\n" * 9))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("A.JSONL.gz", "jsonl"),
        ("train.tfrecord-00000-of-00008", "tfrecord"),
        ("data_tfrecord-00000-of-00002.gz", "tfrecord"),
        ("train.tfrecords.0001", "tfrecord"),
        ("tfrecord_index.csv", "csv"),
        ("tfrecords/part-0", "csv"),
        ("ts", "csv"),
    ],
)
def test_the_name_chooses_the_format(name, expected):
    assert format_of(name) == expected


def chunks_of(pattern, chunk_size):
    options, scratch = options_for(pattern, chunk_size=chunk_size), Scratch("scratch")
    groups = readers.list_inputs(options)
    return [
        chunk for group in groups for chunk in readers.split_into_chunks(group, options, scratch)
    ]


def test_parquet_is_cut_by_what_it_unpacks_to(save, tmp_path):
    pq.write_table(pa.table({"n": np.arange(40_000) % 4}), "a.parquet", row_group_size=10_000)
    assert len(chunks_of("a.parquet", 2 * (tmp_path / "a.parquet").stat().st_size)) >= 4


def test_a_tiny_packed_file_is_cut_by_what_it_unpacks_to(save):
    with pa.output_stream("a.csv.gz") as file:
        file.write(b"0,0,0\n" * 100_000)
    assert [chunk.size for chunk in chunks_of("a.csv.gz", 100_000)] == [100_000] * 6
