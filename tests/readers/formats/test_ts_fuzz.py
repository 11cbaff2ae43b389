"""Any .ts file gives samples or a BuildError, and no sample is misread or lost unreported."""

import os
from contextlib import suppress

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from readers.errors import BuildError
from tests.readers.reading import WHOLE, read

RUNS = settings(max_examples=int(os.environ.get("EVENSHARD_FUZZ_EXAMPLES", 50)))
TAGS = ["@data", "@classLabel true a", "@targetLabel true", "@classLabel false", "@dimensions 2"]
TAGS += ["@dimensions 0", "@dimension ٢", "@dimensions " + "9" * 30, "@timeStamps", "@", "# a:b"]
NUMBERS = ["1", "-2", "0.5", "?", "1e3", " 7", "NaN", "+3", "007"]
ODD = ["", " ", "x", "1 2", "[1]", "(1", "-", "1?", "-?", "??", "1e", "9" * 20, "1e999", "\0", "é"]
PIECES = st.sampled_from([*NUMBERS, *ODD, *",,,:::\r\n\t@#%\x85\ufeff"])
CHANNEL = st.lists(st.sampled_from(NUMBERS * 5 + ODD), min_size=1, max_size=2).map(",".join)


@RUNS
@given(
    st.lists(st.sampled_from(TAGS), max_size=3),
    st.lists(PIECES, max_size=20).map("".join),
    st.sampled_from([1, WHOLE]),
)
@example([], "-?", 1)
def test_any_text_is_read_or_refused(tmp_path, tags, body, chunk_size):
    (path := tmp_path / "a.ts").write_bytes("\n".join([*tags, "@data", body]).encode())
    with suppress(BuildError):
        found = read(path, chunk_sizes=[chunk_size], skip_errors=True)
        channels = found.columns["sequence"].shape[1] if found.lines else 1
        assert all(one and len(one) % channels == 0 for one in found.values.get("sequence", ()))


def by_python(channels):
    """The sample as [time, channels], flat; or None if it is not one."""
    with suppress(ValueError):
        parted = [
            one.strip().removesuffix(",").split(",") if "," in one else one.split()
            for one in channels
        ]
        cells = [["nan" if cell == "?" else cell for cell in one] for one in parted]
        return [float(cell) for step in zip(*cells, strict=True) for cell in step] or None


@RUNS
@given(st.lists(st.tuples(CHANNEL, CHANNEL), max_size=4), st.sampled_from([1, WHOLE]))
@example([("(0,1)", "(0,2)"), ("1", "1,\0")], 1)
def test_each_sample_is_what_python_reads_or_a_reject(tmp_path, samples, chunk_size):
    samples = [("1", "2"), *samples]
    lines = ["@classLabel true a", "@data", *(":".join([*one, "a"]) for one in samples)]
    (path := tmp_path / "a.ts").write_text("\n".join(lines))
    found = read(path, chunk_sizes=[chunk_size], skip_errors=True)
    kept = dict(zip(found.lines, found.values["sequence"], strict=True))
    assert sorted([*kept, *dict(found.rejects)]) == list(range(3, len(lines) + 1))
    for line, sample in enumerate(samples, 3):
        if line in kept:
            values = [float("nan") if value is None else value for value in kept[line]]
            assert values == pytest.approx(by_python(sample), nan_ok=True)
        else:
            assert by_python(sample) is None or "1e999" in str(sample)
