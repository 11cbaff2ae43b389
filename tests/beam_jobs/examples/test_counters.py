import pyarrow as pa

from beam_jobs.encoding.sizes import stored_sizes
from beam_jobs.examples.counters import Counters, add_up
from tfrecord_io.schema import Feature

FEATURES = {"text": Feature("string", ())}
TABLE = pa.table({"text": pa.array(["x" * 1000, "x", "xx", "x" * 500], pa.large_string())})


def test_each_labels_bytes_add_up_alike_however_the_examples_are_cut():
    names = [["big"], ["small"], ["small"], ["big", "small"]]
    classes, parts = pa.array(names, pa.large_list(pa.large_string())), []
    for start, size in ((0, 4), (0, 1), (1, 2), (3, 1)):
        parts.append(Counters())
        parts[-1].keep(TABLE.slice(start, size), FEATURES, classes.slice(start, size))
    whole, first, second, third = parts
    sizes = stored_sizes(TABLE, FEATURES)
    for total in (whole, add_up([add_up([third, first]), second]), add_up([first, second, third])):
        found = total.labels
        assert sorted(zip(found.names.to_pylist(), found.counts, found.sizes, strict=True)) == [
            ("big", 2, sizes[0] + sizes[3]),
            ("small", 3, sizes[1:].sum()),
        ]
        assert (total.kept, total.size) == (4, sizes.sum())
