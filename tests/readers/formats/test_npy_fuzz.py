"""Any .npy header gives rows or a BuildError, and the rows are those that NumPy loads."""

import io
import math
import os
import struct
from ast import literal_eval
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from readers.errors import BuildError
from tests.readers.reading import WHOLE, read

RUNS = settings(max_examples=int(os.environ.get("EVENSHARD_FUZZ_EXAMPLES", 60)))
TYPES = "<i8 >i2 |u1 >u8 <f2 >f4 <f8 <f16 |b1 |S3 |S0 <U2 >U1 <U0 |V4 <c8 |O T 2i4 i1,f4 (2,2)u1"
TIMES = "<M8 >M8[D] <M8[Y] <M8[as] <M8[0s] <m8 >m8[25s] <m8[W] <m8[M] <m8[as] <m8[0s] <m8[s/0]"
ODD = ["None", "True", "-1", "1.5", "''", "()", "[]", "{}", "[[]]", "9" * 30, "(" * 300, "1L"]


def literals(*texts):
    return st.sampled_from(texts)


def tuples(items, **sizes):
    return st.lists(items, **sizes).map(lambda some: f"({''.join(f'{one},' for one in some)})")


KINDS = literals(*map(repr, f"{TYPES} {TIMES}".split()))
SHAPES = tuples(literals(*"122312230", "True"), max_size=4)
NAMES = literals("'a'", "'b'", "'A'", "''", "'é'", "('title', 'c')", r"'\ud800'", r"'\0'")
DESCRIPTIONS = st.recursive(
    KINDS,
    lambda kinds: (
        st.lists(st.tuples(NAMES, kinds) | st.tuples(NAMES, kinds, SHAPES), max_size=3).map(
            lambda fields: f"[{','.join(f'''({','.join(field)})''' for field in fields)}]"
        )
        | st.tuples(kinds, SHAPES).map(lambda pair: f"({','.join(pair)})")
    ),
    max_leaves=3,
)


def npy(description, shape, fortran="False", version=1, fill=b"\1\0\0\0"):
    """A file with this header and, if the header makes sense, as many bytes as it asks for."""
    header = f"{{'descr': {description}, 'fortran_order': {fortran}, 'shape': {shape}}}\n".encode()
    size = 8
    with suppress(Exception):  # NumPy would end the process for a unit divided by 0
        kind = np.lib.format.descr_to_dtype(literal_eval(description.replace("/0", "")))
        size = min(max(kind.itemsize * math.prod(literal_eval(shape)), 0), 1 << 16)
    length = struct.pack("<H" if version == 1 else "<I", len(header))
    return b"\x93NUMPY" + bytes([version, 0]) + length + header + (fill * size)[:size]


@st.composite
def files(draw):
    parts = [draw(DESCRIPTIONS), draw(SHAPES), draw(literals("False", "True"))]
    if (spoilt := draw(st.integers(0, 15))) > 12:
        parts[spoilt - 13] = draw(literals(*ODD))
    fill = draw(literals(b"\1\0\0\0", b"\xff", b"\0\xd8\0\0") | st.binary(min_size=1, max_size=9))
    data = npy(*parts, draw(literals(1, 2, 3, 1, 2, 3, 4)), fill)
    if spoilt in (11, 12):
        at = draw(st.integers(0, len(data)))
        data = data[:at] + draw(st.binary(max_size=2)) + data[at + draw(st.integers(0, 2)) :]
    return data


@pytest.mark.filterwarnings("ignore")
@RUNS
@given(files(), literals({}, {"per_file": True}, {"pair_array": True}), literals(1, WHOLE))
@example(npy("'<i8'", "(True,)"), {}, 1)
@example(npy("'<i8'", "(1,)", version=4), {}, 1)
@example(npy("'<m8[s/0]'", "(1,)"), {}, 1)
@example(npy("'<m8[as]'", "(1,)"), {}, 1)
@example(npy("'<M8'", "(1,)"), {}, 1)
@example(npy("'>U1'", "(1,)"), {}, 1)
@example(npy(r"[('\ud800', '<i8')]", "(1,)"), {}, 1)
@example(npy("[('a', '<i8')]", "(2,)"), {"per_file": True}, 1)
def test_any_header_is_read_as_numpy_loads_it_or_refused(tmp_path, data, flags, chunk_size):
    (path := tmp_path / "a.npy").write_bytes(data)
    try:
        found = read(path, chunk_sizes=[chunk_size], **flags)
    except BuildError:
        return
    array = np.load(io.BytesIO(data))
    assert len(found.lines) == (1 if "per_file" in flags else len(array))
    if array.dtype.kind in "biuf" and not flags:
        values = np.array(found.rows, object).ravel()
        assert [np.nan if one is None else float(one) for one in values] == pytest.approx(
            array.astype(float).ravel().tolist(), rel=0, abs=0, nan_ok=True
        )
