import io
from dataclasses import replace

from rich.console import Console

from tests.tfrecord_io.manifests import AWKWARD, manifest_of
from tfrecord_io.inspect.summary import print_summary
from tfrecord_io.schema import Feature


def summary(manifest):
    """The printed lines, each with single spaces."""
    console = Console(file=io.StringIO(), width=100)
    print_summary(manifest, console)
    return [" ".join(line.split()) for line in console.file.getvalue().splitlines()]


def test_shows_schema_labels_before_and_after_balancing_and_accounting():
    assert {
        "sequence float32 [any, 2] 1,234",
        "Channels of sequence: pitch, roll.",
        "sequence 4 6 11 12",
        "label train before balancing train test empty",
        "no 12 12 7 0",
        "yes 4 12 7 0",
        "train 24 2 12 4.0 kB",
        "not a number (3)",
        "+ repeated 8",
        "= written 38",
    } <= set(summary(manifest_of({"no": 12, "yes": 4})))


def test_a_plan_has_no_sizes():
    assert "train 24 2 12" in summary(manifest_of({"no": 12, "yes": 4}, shard_bytes=0))


def test_many_labels_show_the_extremes_and_the_sum_of_the_rest():
    lines = summary(manifest_of({f"c{n}": 2 for n in range(100_000)} | {"c500": 9, "c77": 1}))
    assert len(lines) < 80
    assert {"c500 9 9 7 0", "c77 1 9 7 0", "(99,970 more) 199,940 899,730 699,790 0"} <= set(lines)


def test_a_wide_schema_still_shows_its_label_and_its_gaps():
    manifest = manifest_of({"a": 1})
    features = {f"pixel{n}": Feature("int64") for n in range(784)} | manifest.features
    lines = summary(replace(manifest, features=features))
    assert {"y int64 [] label 0", "sequence float32 [any, 2] 1,234", "(756 more) 0"} <= set(lines)


def test_labels_stay_text():
    lines = summary(manifest_of(dict.fromkeys(AWKWARD, 1)))
    assert {f"{label} 1 7 0".replace("\x1b", r"\x1b") for label in AWKWARD} <= set(lines)
