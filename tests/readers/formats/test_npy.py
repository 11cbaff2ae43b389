import io

import numpy as np
import pytest

from readers.errors import BuildError
from tests.readers.reading import read


def saved(array, save=np.save):
    file = io.BytesIO()
    save(file, array)
    return file.getvalue()


@pytest.fixture
def npy(tmp_path):
    def npy(array, **options):
        (tmp_path / "a.npy").write_bytes(array if isinstance(array, bytes) else saved(array))
        return read(tmp_path / "a.npy", **options)

    return npy


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["<i8", ">i2", "u1", ">f8", "f2"])
def test_tables_tensors_and_pairs_in_any_layout(npy, dtype, order):
    cube = np.arange(30).reshape(5, 2, 3).astype(dtype, order=order)
    table = np.array(cube[:, 0], order=order)
    assert npy(table).values == {f"c{n}": table[:, n].tolist() for n in range(3)}
    found = npy(cube, chunk_sizes=[1, 25, 1 << 20])
    assert found.values == {"tensor": [row.ravel().tolist() for row in cube]}
    assert found.columns["tensor"].shape == (2, 3)
    pairs = npy(cube, pair_array=True)
    assert pairs.values == {"source": cube[:, 0].tolist(), "target": cube[:, 1].tolist()}
    assert pairs.columns["source"].shape == (None,)


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
def test_a_record_array_keeps_its_names(npy):
    kinds = [("名", "U3"), ("v", ">f4", 2), ("day", "M8[D]"), ("raw", "S3")]
    array = np.array([("猫", [1, np.nan], "2020-03-04", b"\xff\0a")], kinds)
    expected = {"名": ["猫"], "v": [[1, None]], "day": ["2020-03-04"], "raw": [b"\xff\0a"]}
    assert npy(array).values == expected


def test_each_file_is_one_sample_with_its_own_length(tmp_path):
    samples = [np.arange(steps * 3).reshape(steps, 3) / 2 for steps in (4, 1, 9)]
    for name, sample in zip("abc", samples, strict=True):
        np.save(tmp_path / name, sample)
    found = read(tmp_path / "{label}.npy", per_file=True)
    assert found.values["sequence"] == [sample.ravel().tolist() for sample in samples]
    assert (found.columns["sequence"].shape, found.values["label"]) == ((None, 3), list("abc"))
    np.save(tmp_path / "d", np.ones((3, 4)))
    with pytest.raises(BuildError, match=r"d\.npy"):
        read(tmp_path / "{label}.npy", per_file=True)


def test_a_pickle_is_never_loaded(npy, tmp_path):
    class MakesFile:
        def __reduce__(self):
            return open, (str(tmp_path / "unpickled"), "w")

    with pytest.raises(BuildError, match="pickled"):
        npy(np.array([MakesFile()]))
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (saved(np.ones(4))[:-8], "is truncated"),
        (saved(np.ones(4)) * 2, "holds more than one array"),
        (saved(np.ones(4), np.savez), "is an .npz"),
        (saved(np.ones((0, 3))), "has no rows"),
        (saved(np.ones(4, complex)), "holds complex128"),
        (b"1,2,3\n4,5,6\n", "is not a .npy file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_named(npy, content, message):
    with pytest.raises(BuildError, match=f"a.npy {message}"):
        npy(content)


def test_pairs_need_an_axis_of_two(npy):
    with pytest.raises(BuildError, match=r"shape \(4, 3, 2\)"):
        npy(np.ones((4, 3, 2)), pair_array=True)


def test_an_array_may_have_more_fields_than_numpy_loads_unasked(tmp_path):
    fields = [(f"pixel{number}", "f4") for number in range(784)]
    np.save(tmp_path / "a.npy", np.arange(784, dtype="f4").view(fields))
    assert read(tmp_path / "a.npy", chunk_sizes=[1 << 20]).rows == [list(range(784))]


def test_months_are_refused_since_they_are_no_number_of_seconds(tmp_path):
    np.save(tmp_path / "a.npy", np.array([1, 2], "m8[M]"))
    with pytest.raises(BuildError, match=r"a\.npy holds timedelta64\[M\].*no fixed length"):
        read(tmp_path / "a.npy")
