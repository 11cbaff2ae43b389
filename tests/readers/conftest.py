import pytest

from tests.readers.reading import WHOLE, read


@pytest.fixture
def save(tmp_path, monkeypatch):
    """Writes text or bytes under a name that is relative, so that messages are short."""
    monkeypatch.chdir(tmp_path)

    def save(name, content):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return save


@pytest.fixture
def table(save):
    """Reads the content as a.csv, cut small and whole."""

    def table(content, name="a.csv", **flags):
        return read(save(name, content), **{"chunk_sizes": (7, WHOLE)} | flags)

    return table


@pytest.fixture
def samples(save):
    """Reads each content as a file of its own, s/0.csv and so on, apart and in one chunk."""

    def samples(*contents, name="a.csv", **flags):
        for number, content in enumerate(contents):
            save(f"s/{number}{name[1:]}", content)
        return read("s/*", per_file=True, **flags)

    return samples


@pytest.fixture(params=["table", "samples"])
def either(request):
    """For what must hold of a table and of a sample's file alike."""
    return request.getfixturevalue(request.param)
