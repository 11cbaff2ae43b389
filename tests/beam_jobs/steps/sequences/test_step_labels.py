"""--step-labels: a class for each step or token."""

import json
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

import tfrecord_io
from beam_jobs import BuildError, UsageError
from beam_jobs.steps.sequences.step_labels import as_lists
from tests.building import Workshop

ACTIVITIES = np.array(["sit", "walk", "fall"])


def tagged(built, feature, split=None):
    """Each example's steps, with the class names of its target."""
    classes = built.manifest["label"]["classes"]
    return [(row[feature], [classes[i] for i in row["target"]]) for row in built.rows(split)]


def json_lines(shop, rows):
    return shop.file("".join(json.dumps(row) + "\n" for row in rows), "rows.jsonl")


@pytest.fixture(scope="module")
def runs():
    """40 runs of a sensor whose reading names its run and step. Every fourth has a fall."""
    rng = np.random.default_rng(0)
    found = [list(ACTIVITIES[rng.integers(0, 2, rng.integers(3, 12))]) for _ in range(40)]
    for run in found[::4]:
        run[1] = "fall"
    return [([[100 * n + t] for t in range(len(run))], run) for n, run in enumerate(found)]


@pytest.fixture(scope="module")
def log(runs):
    rows = [
        (reading // 100, reading % 100, reading, activity)
        for steps, activities in runs
        for (reading,), activity in zip(steps, activities, strict=True)
    ]
    order = np.random.default_rng(1).permutation(len(rows))
    return [("run", "t", "reading", "activity"), *(rows[n] for n in order)]


SENSORS = {"sequence_id": "run", "order_by": "t", "step_labels": "activity"}


@pytest.fixture(scope="module")
def sensors(tmp_path_factory, log):
    shop = Workshop(tmp_path_factory.mktemp("sensors"))
    return shop.build(log, **SENSORS, splits="train=0.8,test=0.2", balance="oversample")


def test_each_step_keeps_its_class(sensors, runs):
    assert sensors.manifest["label"]["classes"] == ["fall", "sit", "walk"]
    assert {str(each) for each in tagged(sensors, "sequence")} == {
        str((steps, list(map(str, activities)))) for steps, activities in runs
    }
    assert "pad value" not in sensors.warnings


def test_an_example_is_split_and_balanced_under_its_rarest_class(sensors):
    def falls(split):
        return sum("fall" in classes for _, classes in tagged(sensors, "sequence", split))

    assert falls("test") == 2
    assert 3 * falls("train") == len(sensors.rows("train")) > 32


def test_class_weights_give_the_steps_of_each_class_the_same_total(sensors):
    info = tfrecord_io.info(sensors.folder)
    steps = Counter(index for target in sensors.column("target", "train") for index in target)
    assert info.splits["train"].step_counts == {info.classes[i]: n for i, n in steps.items()}
    totals = [info.class_weights[index] * count for index, count in steps.items()]
    assert totals == pytest.approx([steps.total() / 3] * 3)


@pytest.mark.parametrize("padding", ["pre", "post"])
def test_padding_has_no_weight_in_the_loss(sensors, runs, padding):
    options = {"padding": padding, "pad_value": {"sequence": -1}, "sample_weight": True}
    x, y, weights = next(tfrecord_io.load(sensors.folder, "test", **options).as_numpy_iterator())
    is_real = x[..., 0] >= 0
    assert not is_real.all() and (weights == is_real).all()
    expected = [runs[reading // 100][1][reading % 100] for reading in x[is_real, 0]]
    assert np.sort(ACTIVITIES)[y[is_real]].tolist() == expected


def test_windows_cut_the_classes_as_they_cut_the_steps(shop, log, runs):
    options = {"window": 3, "stride": 2, "keep_labels": "rest,walk", "label_map": {"sit": "rest"}}
    built = shop.build_whole(log, **SENSORS, **options, chunk_size=500)
    expected = [
        (steps[t : t + 3], [name.replace("sit", "rest") for name in activities[t : t + 3]])
        for steps, activities in runs
        for t in range(0, len(steps) - 2, 2)
        if "fall" not in activities[t : t + 3]
    ]
    assert sorted(tagged(built, "sequence")) == expected
    assert built.manifest["filtered_by"] == {"--keep-labels": 10}


def test_a_file_is_a_sequence_and_its_folder_is_then_no_class(shop):
    shop.file("v,state\n1,0\n2,10\n0,2\n", "raw/ann/a.csv")
    shop.file("v,state\n3,2\n4,0\n", "raw/bob/b.csv")
    options = {"per_file": True, "trim_padding": True, "pad_value": 0}
    built = shop.build_whole(input=shop.folder / "raw", step_labels="state", **options)
    assert sorted(tagged(built, "sequence")) == [
        ([[1], [2]], ["0", "10"]),
        ([[3], [4]], ["2", "0"]),
    ]


def test_lists_of_other_lengths_and_empty_classes_are_bad_data(shop):
    rows = [
        {"ids": [5, 6], "tags": ["a", "b"]},
        {"ids": [5, 6, 7], "tags": ["a", "b"]},
        {"ids": [5, 6], "tags": ["a", None]},
        {"ids": [5, 6], "tags": ["b", "a"]},
        {"ids": [5, 6], "tags": ["b", "a"]},
    ]
    options = {"input": json_lines(shop, rows), "step_labels": "tags"}
    problem = r'rows.jsonl line 2: "tags" has 2 classes and "ids" has 3 steps.*--on-error skip'
    with pytest.raises(BuildError, match=problem):
        shop.build(**options)
    built = shop.build_whole(**options, on_error="skip", dedupe=True)
    assert sorted(tagged(built, "ids")) == [([5, 6], ["a", "b"]), ([5, 6], ["b", "a"])]
    assert built.manifest["rejected_by"] == {"empty label": 1, "unequal lengths": 1}


def test_the_tokens_of_a_text_have_a_class_each(shop):
    options = {
        "input": shop.file("Ann  met Bob\nOslo , too\nwho\n", "words.txt"),
        "target_input": shop.file("PER O PER\nLOC , O\nO O\n", "tags.txt"),
        "tokenize": "source=whitespace",
    }
    built = shop.build_whole(**options, step_labels="target", on_error="skip")
    words = np.array(tfrecord_io.info(built.folder).vocabularies["source"])
    assert sorted((" ".join(words[ids]), tags) for ids, tags in tagged(built, "source")) == [
        ("Ann met Bob", ["PER", "O", "PER"]),
        ("Oslo , too", ["LOC", ",", "O"]),
    ]
    assert built.manifest["rejected_by"] == {"unequal lengths": 1}
    assert "pad value" not in built.warnings


def test_stacked_classes_end_where_their_padded_steps_do(shop):
    table = "x0,x1,x2,y0,y1,y2\n7,8,0,1,0,0\n7,8,9,0,1,0\n"
    options = {"stack": {"x": "x0..x2", "y": "y0..y2"}, "trim_padding": True, "pad_value": 0}
    built = shop.build_whole(table, step_labels="y", **options)
    assert sorted(tagged(built, "x")) == [([7, 8], ["1", "0"]), ([7, 8, 9], ["0", "1", "0"])]


def test_a_cell_of_text_is_split_at_blanks_unless_it_is_a_written_list():
    cells = pa.array([" B , O ", "['B', 'I, O']", "[1, 0]", "[2 0]", "", None], pa.large_string())
    expected = [["B", ",", "O"], ["B", "I, O"], ["1", "0"], ["2", "0"], [], []]
    assert as_lists(cells).to_pylist() == expected


@pytest.mark.parametrize(("cell", "warns"), [("['B', 'O']", True), ("[spam]", False)])
def test_a_written_list_given_as_the_label_gets_a_warning(shop, cell, warns):
    built = shop.build_whole([("text", "tags"), ("a b", cell), ("c", "['O']")], label="tags")
    assert ("use --step-labels in place of --label" in built.warnings) == warns


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"label": "tags"}, BuildError, "use --step-labels in place of --label"),
        ({"step_labels": "tags", "label": "text"}, UsageError, "can't be combined"),
        ({"step_labels": "tags"}, UsageError, "needs a sequence to label"),
    ],
)
def test_flags_that_do_not_fit_are_refused(shop, options, error, message):
    with pytest.raises(error, match=message):
        shop.build(input=json_lines(shop, [{"text": "a b", "tags": [0, 1]}]), **options)
