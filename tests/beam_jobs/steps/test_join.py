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
