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
        given = {"input": ("a",), "output": "b", "join": (str(path),), "join_on": ("k",)}
        spec = resolve(given | {"label": "v", "chunk_size": 64})
        return join.JoinTable.read(spec.joins[0], scratch, None)

    return index


def test_each_key_finds_its_own_row(indexed):
    table = indexed([f"key{number}" for number in range(50)])
    wanted = [7, 49, 50, 0, 7, 99]
    rows, lacks = table.look_up(pa.array([f"key{number}" for number in wanted]), ["v"])
    assert rows["v"].to_pylist() == [7, 49, None, 0, 7, None]
    assert lacks.tolist() == [number >= 50 for number in wanted]


def test_the_first_key_that_stands_twice_is_named(indexed):
    with pytest.raises(BuildError, match='line 6: the key "c" appears twice'):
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


def test_a_later_table_is_joined_by_a_column_of_an_earlier_one(shop):
    tables = ["shop,town\n1,Ely\n2,Rye\n", "name,size\nEly,20\nRye,9\n", "id,y\n7,a\n8,b\n"]
    options = {"join": list(map(shop.file, tables)), "join_on": ["shop", "town=name", "id"]}
    built = shop.build_whole("id,shop\n7,2\n8,1\n", **options, label="y", select="id,size")
    rows = sorted(built.rows(), key=lambda row: row["id"])
    assert rows == [{"id": 7, "y": "a", "size": 9}, {"id": 8, "y": "b", "size": 20}]
    assert shop.build("id,shop\n9,1\n", like=built.folder).rows() == [{"id": 9, "size": 20}]


def test_a_joined_column_is_a_channel_once_a_flag_names_it(shop):
    holidays = shop.file("t,holiday,note\n1,no,\n2,yes,\n3,no,\n")
    options = {"join": holidays, "join_on": "t", "one_hot": "holiday", "future": "holiday"}
    built = shop.build_whole("t,v\n1,5\n2,6\n3,7\n", order_by="t", window=1, horizon=2, **options)
    expected = {"t": 2, "source": [[5, 1, 0]], "target": [[6], [7]], "future": [[0, 1], [1, 0]]}
    assert built.rows() == [expected]


def test_tables_need_a_key_each_and_names_of_their_own(shop):
    tables = [shop.file("a,size\n1,2\n"), shop.file("b,size\n1,3\n")]
    with pytest.raises(BuildError, match="one --join-on for each --join"):
        shop.build("a,b\n1,1\n", join=tables, join_on="a")
    with pytest.raises(BuildError, match=r'"size", which .* and an earlier --join both have'):
        shop.build("a,b\n1,1\n", join=tables, join_on=["a", "b"], select="size")
