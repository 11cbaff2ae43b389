"""Windows load with a static time axis, and with the values of any other sequences."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfrecord_io
from tests.building import Workshop, sampled
from tests.stock import feature, write_dataset
from tests.tfrecord_io.test_steps import lists
from tfrecord_io.__main__ import main

FEATURES = {
    "source": feature("float32", [None, 2], "source"),
    "day": feature("int64", [None], "source"),
    "future": feature("float64", [None, 1], "source"),
    "target": feature("float32", [None, 1], "target"),
    "w": feature("float32", role="weight"),
}
LENGTHS = {"source": 5, "day": 5, "future": 3, "target": 3}
FORCED = {"teacher_forcing": True, "sample_weight": True}
#: The loader's arguments, and the widths of `source` and `y`.
CASES = {
    "plain": ({}, 5, 3),
    "masks": ({"features": ["source", "day_mask", "day_length"], "sample_weight": True}, 5, 3),
    "forced": (FORCED, 5, 2),
    "started": (FORCED | {"start_id": -1, "pad_last_batch": True}, 5, 3),
    "shortened": (FORCED | {"max_length": 1, "truncating": "pre"}, 1, 1),
    "last kept": ({"max_length": 2, "keep_last": True}, 2, 2),
    "lengthened": ({"max_length": 6, "pad_to": "max_length", "padding": "pre"}, 6, 6),
    "rounded": ({"pad_to_multiple_of": 4, "drop_remainder": True}, 8, 4),
    "decoded": ({"decode": {"source": lambda steps: steps[::2]}}, 3, 3),
    "bucketed": ({"bucket_by_length": True}, 5, 3),
}


def forecasts(folder, **options):
    def steps(number, name):
        shape = [LENGTHS[name], *FEATURES[name]["shape"][1:]]
        return 10 * number + np.arange(np.prod(shape)).reshape(shape)

    rows = [{name: steps(n, name) for name in LENGTHS} | {"w": n} for n in range(6)]
    lengths = {
        name: dict.fromkeys(["least", "median", "p95", "most"], size)
        | {"edges": [size, size + 1], "counts": [6]}
        for name, size in LENGTHS.items()
    }
    splits = {"train": rows}
    return write_dataset(folder, FEATURES, splits, indexed=True, lengths=lengths, options=options)


@pytest.fixture(scope="module")
def windows(tmp_path_factory):
    return forecasts(tmp_path_factory.mktemp("windows"), window=5, horizon=3)


@pytest.mark.parametrize("indexed", sampled([False, True], False))
@pytest.mark.parametrize("case", sampled(CASES, "plain", "forced"))
def test_every_time_axis_is_static_and_the_values_are_those_of_batches(windows, case, indexed):
    arguments, source_width, y_width = CASES[case]
    arguments = arguments | {"shuffle": False, "batch_size": 2}
    dataset = tfrecord_io.load(windows, indexed=indexed, **arguments)
    x, y, _ = dataset.element_spec
    assert all(spec.shape[1:].is_fully_defined() for spec in tf.nest.flatten(dataset.element_spec))
    x = x[0] if "teacher_forcing" in arguments else x
    assert (x["source"].shape[1], y.shape[1]) == (source_width, y_width)
    assert list(map(lists, dataset)) == list(map(lists, tfrecord_io.batches(windows, **arguments)))


@pytest.mark.slow
def test_windows_are_ragged_on_request_and_static_under_a_strategy(windows):
    x, *_ = next(iter(tfrecord_io.load(windows, pad_to=None, shuffle=False)))
    assert x["day"].to_list()[1] == [10, 11, 12, 13, 14]
    x, y, _ = tfrecord_io.distribute(
        tf.distribute.get_strategy(), windows, batch_size=2
    ).element_spec
    assert x["future"].shape == [2, 3, 1] and y.shape == [2, 3, 1]


@pytest.mark.slow
def test_sequences_that_only_happen_to_be_equally_long_have_no_static_length(tmp_path):
    assert tfrecord_io.load(forecasts(tmp_path)).element_spec[1].shape[1] is None


def test_head_and_inspect_show_every_source_and_the_weight(windows, capsys):
    assert main(["head", str(windows)]) == main(["inspect", str(windows)]) == 0
    rows = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert {"future [3, 1] [[0.0], [1.0], [2.0]]", "w 1.0", "w float32 [] weight 0"} <= set(rows)
    assert "day int64 [any] source 0" in rows


@pytest.mark.slow
def test_a_built_forecast_with_a_future_and_weights_trains_and_scores(tmp_path):
    shop, names = Workshop(tmp_path), ("shop", "t", "sold", "offer", "day", "size")
    rows = [
        (name, t, 2 * (t % 3 == 0), int(t % 3 == 0), "mtw"[t % 3], size)
        for name, size in (("a", 1), ("b", 3))
        for t in range(20)
    ]
    flags = {"sequence_id": "shop", "order_by": "t", "window": 4, "horizon": 2, "stride": 1}
    built = shop.build_whole(
        [names, *rows], **flags, future="offer", vocabulary="day", weight="size"
    )
    scored = shop.build([names[:-1], *(row[:-1] for row in rows)], like=built.folder)
    shapes = {"source": [4, 2], "day": [4], "future": [2, 1]}
    inputs = {name: keras.Input(shape, name=name) for name, shape in shapes.items()}
    model = keras.Model(inputs, inputs["future"] * 1)  # half of what is sold, so 1 too few
    model.compile(loss="mae")
    for indexed in (False, True):
        train, new = (tfrecord_io.load(each.folder, indexed=indexed) for each in (built, scored))
        for x, *_ in (train.element_spec, new.element_spec):
            assert {name: spec.shape[1:] for name, spec in x.items()} == shapes
        assert model.evaluate(train, verbose=0) == pytest.approx(1 / 3 * (1 + 3) / 2)
        assert len(new.element_spec) == 2 and len(model.predict(new, verbose=0)) == 30
