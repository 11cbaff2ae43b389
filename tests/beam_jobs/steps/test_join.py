import pyarrow as pa
import pytest

from beam_jobs.options.resolve import resolve
from beam_jobs.steps import join
from readers.errors import BuildError
from readers.scratch import Scratch


@pytest.fixture(params=["distinct", "colliding"])
def indexed(request, tmp_path, monkeypatch):
    """Indexes a table in which each key's value is its row."""
    if request.param == "colliding":
        hashes = join._hashes
        monkeypatch.setattr(join, "_hashes", lambda texts: hashes(texts) & (3 << 32))

    def index(keys):
        path, scratch = tmp_path / "table.csv", Scratch(str(tmp_path))
        path.write_text("k,v\n" + "".join(f"{key},{row}\n" for row, key in enumerate(keys)))
        given = {"input": ("a",), "output": "b", "join": str(path), "join_on": "k", "label": "v"}
        spec = resolve(given | {"chunk_size": 64})
        return join.JoinTable.read(spec.join, scratch, None)

    return index


def test_each_key_finds_its_own_row(indexed):
    table = indexed([f"key{number}" for number in range(50)])
    wanted = [7, 49, 50, 0, 7, 99]
    rows, lacks = table.look_up(pa.array([f"key{number}" for number in wanted]), ["v"])
    assert rows["v"].to_pylist() == [7, 49, None, 0, 7, None]
    assert lacks.tolist() == [number >= 50 for number in wanted]


def test_the_first_key_that_stands_twice_is_named(indexed):
    with pytest.raises(BuildError, match='line 6: the key "c" stands there twice'):
        indexed("abcdcea")


def test_a_table_that_lacks_the_key_has_its_columns_listed(shop):
    flags = {"join": shop.file("#id, label, note\na, cat, x\nb, dog, y\n"), "label": "label"}
    rows = "key,x\na,1\nb,2\n"
    listed = r'(?s)Did you mean "#id".*are "#id", "label", "note".*RIGHT in --join-on'
    with pytest.raises(BuildError, match=listed):
        shop.build(rows, join_on="key=id", **flags)
    built = shop.build_whole(rows, join_on="key=#id", **flags)
    assert {row["x"]: row["label"] for row in built.rows()} == {1: "cat", 2: "dog"}


def test_files_with_no_field_are_told_how_to_join_by_their_names(shop):
    for name in "ab":
        shop.file(name, f"pics/{name}.png")
    flags = {"join": shop.file("id,y\na,cat\nb,dog\n"), "join_on": "id", "label": "y"}
    with pytest.raises(BuildError, match=r"--input 'FOLDER/\{id\}\.EXT'"):
        shop.build(input=shop.folder / "pics", per_file=True, **flags)
    built = shop.build_whole(input=shop.folder / "pics/{id}.png", per_file=True, **flags)
    assert {row["bytes"]: row["y"] for row in built.rows()} == {"a": "cat", "b": "dog"}
