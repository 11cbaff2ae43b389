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


def test_counts_say_what_they_count_and_zeros_get_no_row():
    lines = summary(replace(manifest_of({"no": 12, "yes": 4}), options={"window": 4}))
    assert {"split windows shards per shard size", "The counts are of windows."} <= {*lines}
    assert "- filtered 2" in lines and not any("dropped" in line for line in lines)


def test_shows_filled_values_and_held_out_examples_that_are_also_in_training():
    manifest = manifest_of({"no": 12, "yes": 4})
    test = replace(manifest.splits["test"], also_in_training=7, also_in_training_is_estimate=True)
    splits, filled = manifest.splits | {"test": test}, {"sequence": {"pitch": 6000, "roll": 785}}
    lines = summary(replace(manifest, splits=splits, filled=filled))
    assert "sequence float32 [any, 2] 1,234 6,785" in lines
    assert "test 14 about 7 (50.0%) 1 14 2.0 kB" in lines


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
