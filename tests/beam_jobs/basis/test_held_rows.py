"""--append never adds rows that the dataset holds, however they come again."""

import gzip
import json
import os
import random
import shutil
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beam_jobs import BuildError, UsageError
from beam_jobs.steps import fingerprint
from tests import kinds
from tests.building import Built, sampled

FORMAT_1 = Path(kinds.__file__).parent / "format_1"
CHANGES = ["rename", "copy", "link", "symlink", "pack", "rewrite", "grow", "delete"]


def append(shop, built, content=None, **options):
    return shop.build(content, output=built.folder, append=True, **options)


def numbered(ids):
    return [("id", "x", "y"), *((n, n % 7 / 2, "ab"[n % 2]) for n in ids)]


def ids(built):
    return sorted(built.column("id"))


def pack(path):
    Path(f"{path}.gz").write_bytes(gzip.compress(Path(path).read_bytes()))
    os.remove(path)


AGAIN = {
    "renamed": lambda path: os.rename(path, path.with_name("z.csv")),
    "copied": lambda path: shutil.copy(path, path.with_name("z.csv")),
    "packed": pack,
    "linked": lambda path: os.link(path, path.with_name("z.csv")),
    "symlinked": lambda path: os.symlink(path, path.with_name("z.csv")),
    "saved on Windows": lambda path: path.write_bytes(path.read_bytes().replace(b"\r\n", b"\n")),
}


@pytest.mark.parametrize("change", AGAIN)
def test_a_file_is_known_by_its_content(shop, capsys, change):
    path = Path(shop.file(numbered(range(500)), "in/a.csv"))
    first = shop.build(input=path.parent, label="y", chunk_size=1000)
    AGAIN[change](path)
    assert append(shop, first).manifest == first.manifest
    if change not in ("linked", "symlinked"):
        assert "is a copy" in capsys.readouterr().err
    shop.file(numbered(range(500, 510)), "in/b.csv")
    grown = append(shop, first)
    assert ids(grown) == list(range(510)) and grown.accounting["read"] == 510


@pytest.mark.on_beam
def test_a_job_that_finds_only_copies_changes_nothing(shop):
    first = shop.build(numbered(range(50)), label="y")
    assert append(shop, first, numbered(range(50))).manifest == first.manifest
    assert len(list(first.folder.glob("shards-*"))) == 1


def test_a_copy_is_read_once_and_its_bad_rows_are_listed_once(shop, monkeypatch):
    path = shop.file([*numbered(range(9)), (1,)], "in/a.csv")
    first = shop.build(input=shop.folder / "in", on_error="skip")
    shutil.copy(path, shop.folder / "in/b.csv")
    for n in (20, 21):
        shop.file(numbered([n]), f"in/{n}.csv")
        grown = append(shop, first)
    assert [each["inputs"]["files"] for each in grown.manifest["additions"]] == [2, 1]
    assert grown.accounting["rejected"] == 1


@pytest.mark.parametrize(("change", "per_file"), [(os.rename, False), (shutil.copy, True)])
def test_a_file_is_a_copy_even_if_its_name_is_stored(shop, change, per_file):
    for n in range(3):
        shop.file(f"x\n{n}.5\n0.5\n", f"in/walk/{n}.csv")
    first = shop.build_whole(input=shop.folder / "in/{label}/{name}.csv", per_file=per_file)
    change(shop.folder / "in/walk/1.csv", shop.folder / "in/walk/7.csv")
    assert append(shop, first).manifest == first.manifest


def test_an_array_that_is_renamed_among_samples(shop):
    for n in range(4):
        np.save(shop.folder / f"{n}.npy", np.arange(6.0).reshape(3, 2) + n)
    first = shop.build(input=shop.folder / "[01].npy", per_file=True)
    os.rename(shop.folder / "1.npy", shop.folder / "one.npy")
    starts = append(shop, first, input=shop.folder / "*.npy").column("sequence")
    assert sorted(steps[0][0] for steps in starts) == [0, 1, 2, 3]


def test_rows_are_known_after_a_function_of_whole_sequences(shop):
    def same(rows):
        return rows

    path = shop.file([("id", "x"), *((n % 9, n + 0.5) for n in range(90))], "in/a.csv")
    first = shop.build(input=shop.folder / "in", sequence_id="id", map=same, chunk_size=200)
    pack(path)
    shop.file("id,x\n20,0.25\n", "in/b.csv")
    assert ids(append(shop, first, map=same)) == [*range(9), 20]


def test_a_folder_of_many_files_that_is_a_link(shop):
    for n in range(1001):
        shop.file(numbered([n]), f"elsewhere/{n}.csv")
    (shop.folder / "in").mkdir()
    os.symlink(shop.folder / "elsewhere", shop.folder / "in/day1")
    first = shop.build(input=shop.folder / "in/*/*.csv", label="y")
    for n in range(1001, 1011):
        shop.file(numbered([n]), f"in/day2/{n}.csv")
    grown = append(shop, first)
    assert ids(grown) == list(range(1011))
    assert grown.manifest["additions"][0]["inputs"]["files"] == 10


def test_a_table_that_spark_has_rewritten(shop):
    def write(job, rows):
        shutil.rmtree(shop.folder / "table", ignore_errors=True)
        os.mkdir(shop.folder / "table")
        for n, part in enumerate(np.array_split(np.random.default_rng(0).permutation(rows), 3)):
            table = pa.table({"id": part, "y": part % 2})
            pq.write_table(table, shop.folder / f"table/part-{n}-{job}.parquet")

    write("a", range(500))
    first = shop.build(input=shop.folder / "table", label="y")
    write("b", range(550))
    with pytest.raises(BuildError, match="already holds 500 of the 550 new rows"):
        append(shop, first)
    write("c", range(500, 550))  # the old files are only deleted
    assert ids(append(shop, first)) == list(range(550))


@pytest.mark.parametrize(
    "again",
    [
        "y,id,x\nb,7,0\na,100,1\n",
        "id,x,y,more\n7,0.0,b,1\n100,1,a,2\n",
        "id;x;y\n100;1,5;a\n7;0;b\n",
        '{"id": 7, "x": 0, "y": "b"}\n{"id": 100, "x": 1, "y": "a"}\n',
    ],
)
def test_one_held_row_is_enough_where_no_row_repeats(shop, again):
    first = shop.build(numbered(range(50)), label="y")
    path = shop.file(again, "new.jsonl" if "{" in again else "new.csv")
    with pytest.raises(BuildError, match=r"holds 1 of the 2 new rows, such as some in \S+new\."):
        append(shop, first, input=path)
    assert Counter(ids(append(shop, first, input=path, allow_repeats=True)))[7] == 2


def test_a_held_row_is_known_when_a_new_class_makes_the_label_text(shop):
    first = shop.build("id,y\n1,1\n2,0\n", label="y")
    with pytest.raises(BuildError, match="holds 1 of the 2"):
        append(shop, first, "id,y\n3,other\n2,0\n")


def test_large_ids_that_are_equal_as_floats_are_different_rows(shop):
    first = shop.build_whole([("id",), (2**60,), (2**60 + 1,)])
    assert ids(append(shop, first, [("id",), (2**60 + 2,)])) == [2**60 + n for n in range(3)]


def test_new_files_that_overlap_each_other(shop):
    first = shop.build(numbered(range(50)))
    new = [shop.file(numbered(range(50, end)), f"{end}.csv") for end in (60, 70)]
    with pytest.raises(BuildError, match=r"10 rows of \S+60\.csv are in other new files too"):
        append(shop, first, input=new)


@pytest.mark.parametrize("seed", sampled(range(8), 0, 2))
def test_a_table_whose_rows_repeat_by_nature(shop, seed):
    rng = np.random.default_rng(seed)

    def drawn(rows):
        values = rng.poisson([0.3, 1, 4, 20][seed % 4], (rows, 3))
        return pa.table(dict(zip("abc", values.T, strict=True)))

    first, sizes = shop.build(input=drawn(500)), (500, 20, 3000)
    for rows in sizes:
        grown = append(shop, first, input=drawn(rows))
    assert grown.accounting["written"] == 500 + sum(sizes)


def test_an_export_of_a_table_that_has_some_repeats_by_nature(shop):
    rows = np.random.default_rng(0).integers(0, 5000, 2200).tolist()  # about a third repeat
    first = shop.build(numbered(rows[:2000]))
    with pytest.raises(BuildError, match="already holds 2,0"):
        append(shop, first, numbered(rows))
    assert ids(append(shop, first, numbered(rows[2000:]))) == sorted(rows)


def test_an_export_that_overlaps_in_a_table_whose_every_row_is_common(shop):
    values = np.random.default_rng(0).integers(0, 3, (2, 1500))
    frame = pa.table(dict(zip("ab", values, strict=True)))
    first = shop.build(input=frame[:1000])
    with pytest.raises(BuildError, match="already holds"):
        append(shop, first, input=frame[800:])
    assert append(shop, first, input=frame[1000:]).accounting["written"] == 1500


def test_a_large_input_is_sampled(shop, monkeypatch):
    monkeypatch.setattr(fingerprint, "SAMPLE_ROWS", 2000)
    frame = pa.table({"id": np.arange(40_000)})
    first = shop.build(input=frame[:20_000], chunk_size=50_000)
    assert (first.folder / first.manifest["settled"] / "rows.arrow").stat().st_size < 2500 * 8
    assert append(shop, first, input=frame[:20_000]).manifest == first.manifest
    with pytest.raises(BuildError, match="already holds about") as error:
        append(shop, first, input=frame[15_000:])
    assert 4000 < int(str(error.value).split()[5].replace(",", "")) < 6000
    assert append(shop, first, input=frame[20_000:]).accounting["written"] == 40_000


@pytest.mark.parametrize("revised", [0, 0.25])
@pytest.mark.parametrize("ids_flag", [{}, {"sequence_id": "id"}])
def test_an_export_that_starts_a_series_again(shop, revised, ids_flag):
    def series(times, offset=0):
        return [("id", "t", "v"), *(("a", t, t % 3 + 0.5 + offset) for t in times)]

    options = {"window": 4, "horizon": 1, "stride": 1, "split_by_time": "t", "drop": "id"}
    first = shop.build(series(range(200)), **options, **ids_flag)
    with pytest.raises(BuildError, match=r'line 2: "t" is "0", but .* up to "199"'):
        append(shop, first, series(range(300), revised))
    grown = append(shop, first, series(range(300), revised), on_error="skip")
    assert sorted(grown.column("t")) == list(range(4, 300))
    assert grown.manifest["rejected_by"] == {"time already held": 200}


@pytest.mark.parametrize("seed", sampled(range(10), 0, 1))
def test_over_any_series_of_changes_to_a_folder(shop, seed):
    """Each file of the folder is in `rows`, with the numbers of its rows."""
    rng, folder, rows = random.Random(seed), shop.folder / "in", {}
    numbers, names = iter(range(10**6)), iter(range(10**6))

    def name(ending=".csv"):
        path = folder / rng.choice(["", "a", "b"]) / f"{next(names)}{ending}"
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write(path, own):
        rows[path] = own
        text = "".join(f"{n},{x},{y}\n" for n, x, y in numbered(own)).encode()
        path.unlink(missing_ok=True)  # or its hard links would change too
        path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)

    def fresh():
        return [next(numbers) for _ in range(rng.randint(1, 12))]

    def change():
        old = rng.choice(sorted(rows)) if rows else None
        kind = rng.choice(["new"] * 3 + CHANGES)
        if not old or kind == "new":
            write(name(), fresh())
        elif kind in ("rename", "copy", "link"):
            new = name("".join(old.suffixes))
            {"rename": os.rename, "copy": shutil.copy, "link": os.link}[kind](old, new)
            rows[new] = rows[old]
        elif kind == "symlink":
            kept = shutil.copy(old, shop.folder / f"kept{next(names)}")
            os.symlink(kept, new := name("".join(old.suffixes)))
            rows[new] = rows[old]
        elif kind == "pack":
            write(name(".csv.gz"), rows[old])
        elif kind == "grow":
            write(old, rows[old] + fresh())
        elif kind == "rewrite":
            write(name(), rng.sample(more := rows[old] + fresh(), len(more)))
        if old and kind in ("pack", "rewrite", "delete") and rng.random() < 0.7:
            old.unlink()
        for path in [path for path in rows if not path.exists()]:
            del rows[path]

    write(name(), fresh() + fresh())
    built = shop.build(input=folder, label="y", header=True)
    placed, added = {(n, s) for s in built.splits for n in built.column("id", s)}, 0
    for _ in range(8):
        for _ in range(rng.randint(1, 3)):
            change()
        write(name(), fresh()) if not rows else None
        held = {n for n, _ in placed}
        new = {frozenset(own) for own in rows.values() if not held.issuperset(own)}
        counts = Counter(n for own in new for n in own)
        is_clean = held.isdisjoint(counts) and set(counts.values()) <= {1}
        try:
            built = append(shop, built, chunk_size=rng.choice([64, 10**6]))
        except BuildError as error:
            assert not is_clean, error
            assert any(text in str(error) for text in ("holds", "has changed", "other new files"))
            assert Built(built.folder).manifest == built.manifest
            for path in list(rows):  # the user follows the advice
                path.unlink()
                del rows[path]
            write(name(), sorted(counts.keys() - held))
            built = append(shop, built)
        now = [(n, split) for split in built.splits for n in built.column("id", split)]
        assert sorted(n for n, _ in now) == sorted(held | counts.keys())
        assert placed <= set(now)
        placed, added = set(now), added + bool(counts)
    assert added


def test_a_dataset_with_no_record_is_refused(shop):
    first = Built(shutil.copytree(FORMAT_1 / "samples", shop.folder / "samples"))
    with pytest.raises(UsageError, match="did not record them"):
        append(shop, first, "x,z\n1,2\n")


@pytest.mark.parametrize("name", ["inputs.arrow", "rows.arrow", "sequences.arrow"])
@pytest.mark.parametrize("damage", ["flipped", "deleted"])
def test_a_damaged_record_adds_nothing(shop, name, damage):
    first = shop.build(numbered(range(20)), sequence_id="id", label="y")
    path = first.folder / first.manifest["settled"] / name
    data = bytearray(path.read_bytes())
    data[-20] ^= 1
    path.write_bytes(data) if damage == "flipped" else path.unlink()
    with pytest.raises(BuildError, match=f"{name} is (damaged|missing)"):
        append(shop, first, numbered([30]))


def as_the_release_wrote(built, files):
    """Makes `settled/` that of commit c36f7cf, which had CRC-32s and no fingerprints."""
    settled = built.folder / built.manifest["settled"]
    table = pa.ipc.open_stream((settled / "inputs.arrow").read_bytes()).read_all()
    crcs = pa.array([zlib.crc32(Path(path).read_bytes()) for path in files], pa.int64())
    table = table.select(["path", "size", "version", "fields"]).add_column(3, "crc32", crcs)
    with pa.ipc.new_stream(settled / "inputs.arrow", table.schema) as stream:
        stream.write_table(table)
    (settled / "rows.arrow").unlink()
    manifest = {k: v for k, v in built.manifest.items() if not k.startswith("checksum")}
    (built.folder / "manifest.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize("change", ["renamed", "packed"])
def test_the_releases_checksums_still_tell_a_copy(shop, change):
    path = Path(shop.file(numbered(range(50)), "in/a.csv"))
    first = shop.build(input=path.parent)
    as_the_release_wrote(first, [path])
    AGAIN[change](path)
    shop.file(numbered([50]), "in/b.csv")
    assert ids(append(shop, first)) == list(range(51))


@pytest.mark.parametrize("more", [{}, {"compression": "gzip", "normalize": "x"}])
def test_rows_of_the_release_are_found_in_its_shards(shop, more):
    path = shop.file(numbered(range(50)), "in/a.csv")
    first = shop.build(input=shop.folder / "in", **more)
    as_the_release_wrote(first, [path])
    os.remove(path)
    with pytest.raises(BuildError, match="already holds 20 of the 25 new examples"):
        append(shop, first, numbered(range(30, 55)))
    assert ids(append(shop, first, numbered(range(50, 55)))) == list(range(55))
    assert len(append(shop, first, numbered([3]), allow_repeats=True).rows()) == 56


@pytest.mark.parametrize(
    ("name", "split"), [("test.csv", "test"), ("split=val/day=1/a.csv", "validation")]
)
def test_a_held_out_set_that_comes_later_is_not_divided(shop, name, split):
    shop.file(numbered(range(50)), "in/train.csv")
    first = shop.build(input=shop.folder / "in")
    path = shop.file(numbered(range(50, 70)), f"in/{name}")
    with pytest.raises(BuildError, match=f"--split-input {split}={path}"):
        append(shop, first)
    grown = append(shop, first, split_input={split: path})
    assert set(grown.column("id", split)) >= set(range(50, 70))
    assert append(shop, first).manifest == grown.manifest
    shop.file(numbered([70]), f"in/{name}".replace(".csv", "-2.csv"))
    with pytest.raises(BuildError, match="is named as a held-out split"):
        append(shop, first)


def with_column(rows, name, values):
    return [(*row, value) for row, value in zip(rows, [name, *values], strict=False)]


def test_a_held_out_row_that_comes_later_is_not_divided(shop):
    first = shop.build(with_column(numbered(range(50)), "split", ["train"] * 50))
    with pytest.raises(BuildError, match='column "split" names a held-out split'):
        append(shop, first, with_column(numbered([50]), "split", ["test"]))


@pytest.mark.parametrize(("name", "flags"), [("split", {}), ("part", {"split_column": "part"})])
def test_a_row_is_the_same_in_another_split(shop, name, flags):
    first = shop.build(with_column(numbered(range(9)), name, ["train", "test"] * 5), **flags)
    with pytest.raises(BuildError, match="already holds 2 of the 2"):
        append(shop, first, with_column(numbered([1, 3]), name, ["train"] * 2))


def test_a_row_is_the_same_with_another_index(shop):
    def saved(rows):
        return [(n - 1 if n else "", *row) for n, row in enumerate(numbered(rows))]

    with pytest.raises(BuildError, match="already holds 10 of the 20"):
        append(shop, shop.build(saved(range(50))), saved(range(40, 60)))


def test_sequences_are_not_added_to_another_split(shop):
    def engines(offset):
        return [("u", "t", "v"), *((n // 5, n % 5, n + offset) for n in range(50))]

    first = shop.build(engines(0.5), sequence_id="u", order_by="t")
    with pytest.raises(BuildError, match="already holds 50 of the 50"):
        append(shop, first, split_input={"test": shop.file(engines(0.5))})
    assert len(append(shop, first, split_input={"test": shop.file(engines(0.25))}).rows()) == 20


def test_revised_steps_of_a_series_that_its_folder_names(shop):
    shop.file([("t", "v"), *((t, t + 0.5) for t in range(99))], "in/shop=a/1.csv")
    flags = {"sequence_id": "shop", "window": 2, "horizon": 1, "split_by_time": "t"}
    first = shop.build(input=shop.folder / "in", **flags)
    shop.file([("t", "v"), *((t, t + 0.25) for t in range(90, 120))], "in/shop=a/2.csv")
    with pytest.raises(BuildError, match="already holds 9 of the 30"):
        append(shop, first)


def test_one_doubled_row_does_not_hide_an_overlap(shop):
    with pytest.raises(BuildError, match="already holds 15 of"):
        append(shop, shop.build(numbered([*range(500), 7])), numbered(range(485, 1000)))


def test_rows_that_coincide_though_none_has_repeated_so_far(shop):
    rows = np.random.default_rng(0).permutation(20**3)[:199].tolist()
    old, new = ([("a", "b", "c"), *((n // 400, n // 20 % 20, n % 20) for n in some)]
                for some in (rows[:100], rows[99:]))  # fmt: skip
    assert append(shop, shop.build(old), new).accounting["written"] == 200


def test_recordings_that_share_a_step_by_chance(shop):
    rng = np.random.default_rng(0)
    for n in range(20):
        steps = enumerate(rng.normal(size=100).round(2))
        shop.file([("t", "x"), *steps], f"{'ab'[n // 10]}/{n}.csv")
    first = shop.build(input=shop.folder / "a", per_file=True, order_by="t")
    assert append(shop, first, input=shop.folder / "b").accounting["written"] == 20


@pytest.mark.parametrize("more", [{}, {"label": "y", "balance": "oversample"}])
def test_rows_of_the_release_are_found_under_another_name(shop, more):
    path = shop.file(numbered([*range(0, 200, 2), 1, 3, 5]), "in/a.csv")
    first = shop.build(input=shop.folder / "in/{name}.csv", **more)
    as_the_release_wrote(first, [path])
    shop.file(numbered([0, 201]), "in/b.csv")
    with pytest.raises(BuildError, match="already holds 1 of"):
        append(shop, first)


def test_a_folder_above_the_working_one_names_no_split_after_a_frame(shop, monkeypatch):
    shop.file("n\n99\n", "test/work/b.csv")
    monkeypatch.chdir(shop.folder / "test/work")
    out = shop.build(input=pa.table({"n": range(20)})).folder
    with pytest.raises(BuildError, match=r"val\.csv is named as a held-out split"):
        shop.build(input=shop.file("n\n50\n", "test/work/val.csv"), output=out, append=True)
    assert shop.build(input="b.csv", output=out, append=True).manifest["accounting"]["read"] == 21
