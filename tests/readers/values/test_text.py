import random
from itertools import accumulate

from readers.values.text import line_offsets


def test_lines_end_where_python_ends_them():
    rng = random.Random(0)
    for size in [*range(200)] * 5:
        text = bytes(rng.choices(b"\r\na", [1, 1, rng.choice([1, 60])], k=size))
        sizes = map(len, text.splitlines(keepends=True))
        assert line_offsets(text).tolist() == [0, *accumulate(sizes)]
