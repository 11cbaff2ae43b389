"""Which files an input stands for, and what their names say."""

import os

import numpy as np
import pytest

from readers.errors import BuildError
from readers.files.listing import format_of
from tests.readers.reading import read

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


@pytest.mark.parametrize("spelling", ["d/../d/a.csv", "{here}/d/a.csv", "d//a.csv", "link/*"])
def test_two_inputs_may_not_lead_to_one_file(save, spelling):
    save("d/a.csv", ROW)
    os.symlink("d", "link")
    with pytest.raises(BuildError, match="would be read twice"):
        read(["d", spelling.format(here=os.getcwd())])


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_beside_its_file_is_left_out_and_a_copy_is_not(save, link):
    for name in ("d/b.csv", "d/copy.csv"):
        os.utime(save(name, ROW), (0, 0))
    link(os.path.abspath("d/b.csv"), "d/latest.csv")
    found = read("d/{name}.csv")
    assert found.values == {"x": [5, 5], "name": ["b", "copy"]}
    assert "d/latest.csv is the same file as d/b.csv" in found.warnings


def test_of_a_files_two_names_the_real_or_the_held_out_one_is_read(save):
    save("d/day1/a.csv", ROW)
    os.symlink("day1", "d/current")
    assert read("d").paths == ["d/day1/a.csv"]
    for name in ("e/train/a.csv", "e/train/b.csv", "e/val/c.csv"):
        save(name, ROW)
    os.symlink("../train/a.csv", "e/val/a.csv")
    assert read("e").paths == ["e/train/b.csv", "e/val/a.csv", "e/val/c.csv"]


def test_numbers_in_paths_are_ordered_by_value(save):
    names = [f"d/y{year}/m{month}.csv" for year in (9, 10) for month in range(1, 13)]
    names += ["d/y10/m012b.csv", "d/y10/m12b.csv", f"d/y10/m{10**30}.csv", "d/y10/ma.csv"]
    for name in reversed(names):
        save(name, ROW)
    assert read("d").paths == read("d/*/m{n}.csv").paths == names


@pytest.mark.parametrize(
    "numbers",
    [
        "0.0 0.25 0.5 0.75 1.0",
        "0 0.05 0.1 0.15 0.2 1 1.5 10.25 10.5",
        "1 2 9 10 12",
        "2018.2 2018.9 2018.10 2019.1",
        "2019.12.31 2020.01.02 2020.1.10 2020.2.1",
    ],
)
@pytest.mark.parametrize("stem", ["t_", "data."])
def test_decimals_counts_and_dates_in_names_keep_their_order(save, stem, numbers):
    names = [save(f"{stem}{number}.csv", ROW) for number in numbers.split()]
    assert read("*.csv", chunk_sizes=[1 << 20]).paths == names


def test_aligned_files_are_paired_by_the_value_of_their_numbers(save):
    for number in (1, 2, 10):
        save(f"s{number}.txt", f"{number}\n")
        save(f"t{number:02}.txt", f"{number}\n")
    found = read("s*.txt", aligned="t*.txt")
    assert found.rows == [["1", "1"], ["2", "2"], ["10", "10"]]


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
    rows = [(path, row) for path in sorted(expected, key=lambda p: p[4]) for row in expected[path]]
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


@pytest.mark.parametrize("pattern", ["out", "out/**", "out/*"])
def test_what_spark_leaves_is_passed_over_but_no_file_of_the_users(save, pattern):
    for name in ("_SUCCESS", "_common_metadata", "_metadata", "_committed_42", "_started_42"):
        save(f"out/{name}", b"PAR1\0\xff")
    for name in ("_a.csv", "part-0.csv", "_temporary/0/_temporary/attempt_1/part-0.csv"):
        save(f"out/{name}", ROW)
    found = read(pattern)
    assert found.paths == ["out/_a.csv", "out/part-0.csv"]
    assert ("attempt_1/part-0.csv are skipped" in found.warnings) == (pattern != "out/*")
    assert len(read("out/_temporary").rows) == 1


@pytest.mark.parametrize("pattern", ["built", "built/**", ".", "built/*", "built/manifest.json"])
def test_a_dataset_is_named_as_one(save, pattern):
    save("built/manifest.json", "{}")
    save("built/shards-20260101-000000-0a0a0a0a/train-00000-of-00001.tfrecord", "")
    with pytest.raises(BuildError, match="built/ is a dataset"):
        read(pattern)


@pytest.mark.parametrize("name", [f"beam-temp-part-{'0a' * 16}/1.part", "b.csv._COPYING_"])
def test_what_beam_and_hadoop_have_not_finished_is_left_out_with_a_warning(save, name):
    save("out/a.csv", ROW)
    save(f"out/{name}", ROW)
    found = read("out")
    assert found.paths == ["out/a.csv"] and f"{name} are skipped" in found.warnings


def test_names_that_are_not_utf8_are_read_and_shown_with_escapes(save):
    save(os.fsdecode(b"d/caf\xe9/\xe0.csv"), "x\n5\n6,7\n")
    save(os.fsdecode(b"d/caf\xe8/\xe0.csv"), ROW)
    found = read("d/{label}/*", skip_errors=True, header=True)
    assert found.values == {"x": [5, 5], "label": [r"caf\xe8", r"caf\xe9"]}
    assert [one["path"] for one in found.rejected] == [r"d/caf\xe9/\xe0.csv"]
    save(os.fsdecode(b"d/caf\xe9/\xe0.csv.gz"), "no gzip")
    found = read("d", per_file=True, skip_errors=True, header=True)
    assert found.rejected[-1]["message"].startswith(r"d/caf\xe9/\xe0.csv.gz is damaged")
