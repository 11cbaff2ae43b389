import pytest

from readers.errors import BuildError
from tests.readers.reading import read


@pytest.fixture
def ts(tmp_path):
    def ts(*lines, **options):
        (tmp_path / "a.ts").write_bytes("\r\n".join(lines).encode())
        return read(tmp_path / "a.ts", **options)

    return ts


def test_samples_are_time_by_channels_with_gaps(ts):
    found = ts("# a: b", "@classLabel true a b", "@data", "1,2,3:4,?,6:a", "", "7.5:8: b")
    assert found.values == {"sequence": [[1, 4, 2, None, 3, 6], [7.5, 8]], "label": ["a", "b"]}
    assert (found.columns["sequence"].shape, found.lines) == ((None, 2), [4, 6])


def test_regression_files_have_a_target_and_unlabelled_ones_nothing(ts):
    found = ts("@targetlabel true", "@data", "1,2:0.5")
    assert found.values == {"sequence": [[1, 2]], "target": [0.5]}
    assert ts("@classLabel false", "@data", "1,2:3,4").values == {"sequence": [[1, 3, 2, 4]]}


def test_bad_samples_are_named_and_can_be_skipped(ts):
    lines = "@dimensions 2", "@classLabel true a", "@data", "1:a", "1:x:a", "1,2:3:a", "5:6:a"
    with pytest.raises(BuildError, match=r"a\.ts line 4.*2 channels and a label"):
        ts(*lines)
    found = ts(*lines, skip_errors=True)
    assert found.values == {"sequence": [[5, 6]], "label": ["a"]}
    assert [line for line, _ in found.rejects] == [4, 5, 6]


@pytest.mark.parametrize(
    ("text", "message"), [("1,2:a", "no @data"), ("@timeStamps true\n@data\n(0,1)", "--order-by")]
)
def test_other_kinds_of_file_get_a_message(ts, text, message):
    with pytest.raises(BuildError, match=message):
        ts(text)


def test_a_colon_may_end_a_line_that_has_no_label(ts):
    found = ts("@classLabel false", "@data", "1,2,3:4,5,6:", "4,5,6:1,2,3")
    assert found.values == {"sequence": [[1, 4, 2, 5, 3, 6], [4, 1, 5, 2, 6, 3]]}
