import pyarrow as pa
import pytest

from beam_jobs.examples import join
from beam_jobs.options.resolve import resolve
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
        read = join.read_join_table(spec.join, scratch)
        return join.spill_join_table(spec.join, *read, ["v"], scratch), scratch

    return index


def test_each_key_finds_its_own_row(indexed):
    table, scratch = indexed([f"key{number}" for number in range(50)])
    wanted = [7, 49, 50, 0, 7, 99]
    rows, lacks = table.join(pa.table({"k": [f"key{number}" for number in wanted]}), "k", scratch)
    assert rows["v"].to_pylist() == [7, 49, None, 0, 7, None]
    assert lacks.tolist() == [number >= 50 for number in wanted]


def test_the_first_key_that_stands_twice_is_named(indexed):
    with pytest.raises(BuildError, match='line 6: the key "c" stands there twice'):
        indexed("abcdcea")
