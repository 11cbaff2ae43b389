"""An example's weight comes with its `y`, from every loader, and reaches Keras's loss."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfrecord_io
from tests.building import Workshop, sampled
from tests.stock import feature, write_dataset
from tests.tfrecord_io.loading import numbered
from tests.tfrecord_io.test_steps import lists, only_batch

IDS, WEIGHTS = [1, 2, 3], [0.5, 0.0, 4.0]
TOKENS = [[5, 6, 7], [8, 9], [4]]
SEQUENCE = feature("int64", [None], "target")
LABEL = feature("int64", role="label")

loaders = pytest.mark.parametrize("loader", ["batches", "load"])


def weighted(folder, y=None, values=IDS, weights=WEIGHTS, x=IDS):
    features = {"x": feature("int64"), "w": feature("float32", role="weight")} | (
        {"y": y} if y else {}
    )
    rows = [{"x": n, "y": v, "w": w} for n, v, w in zip(x, values, weights, strict=True)]
    return write_dataset(folder, features, {"train": rows}, classes="abcd", indexed=True)


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    return weighted(tmp_path_factory.mktemp("classes"), LABEL)


@pytest.fixture(scope="module")
def tokens(tmp_path_factory):
    return weighted(tmp_path_factory.mktemp("tokens"), SEQUENCE, TOKENS)


def test_a_build_with_weights_is_format_2_and_gives_each_row_s_weight(tmp_path):
    shop, rows = Workshop(tmp_path), [(n, "ab"[n % 2], n / 4) for n in range(9)]
    table = [("x", "y", "w"), *rows]
    built, plain = (shop.build_whole(table, label="y", **more) for more in ({"weight": "w"}, {}))
    assert (built.manifest["format_version"], plain.manifest["format_version"]) == (2, 1)
    found = zip(*only_batch("batches", built.folder), strict=True)
    assert sorted((x, "ab"[y], weight) for x, y, weight in found) == rows


@loaders
def test_the_weight_is_the_third_element_and_no_input(loader, classes):
    assert only_batch(loader, classes) == (IDS, IDS, WEIGHTS)
    filled = {"pad_last_batch": True, "batch_size": 4, "features": "w", "one_hot": True}
    x, _, weights = only_batch(loader, classes, **filled)
    assert x == [*WEIGHTS, 0.5] and weights == [*WEIGHTS, 0]


def test_with_no_y_the_weight_is_a_feature_like_any_other(classes, tmp_path):
    assert only_batch("batches", classes, supervised=False) == {"x": IDS, "w": WEIGHTS, "y": IDS}
    assert tfrecord_io.examples(classes)[2]["w"] == 4
    scored = weighted(tmp_path, weights=[np.nan, 0, 1])
    assert only_batch("batches", scored) == IDS
    assert only_batch("batches", scored, pad_last_batch=True, batch_size=4)[1] == [1, 1, 1, 0]


@loaders
def test_a_mask_is_multiplied_by_the_weight(loader, tokens):
    forced = {"teacher_forcing": True, "start_id": 1, "sample_weight": True, "ignore_value": 6}
    *_, weights = only_batch(loader, tokens, pad_last_batch=True, batch_size=4, **forced)
    assert weights == [[0.5, 0, 0.5], [0, 0, 0], [4, 0, 0], [0, 0, 0]]


@pytest.mark.parametrize("loader", sampled(["batches", "load"], "batches"))
def test_without_a_mask_the_weight_has_the_axes_of_the_target(loader, tokens):
    padded = [[5, 6, 7], [8, 9, -100], [4, -100, -100]]
    assert only_batch(loader, tokens) == (IDS, padded, [[0.5], [0], [4]])
    decoded = {"y": lambda ids: ids[:, None] * ids}
    assert only_batch(loader, tokens, decode=decoded)[2] == [[[0.5]], [[0]], [[4]]]
    ragged = only_batch(loader, tokens, pad_to=None, sample_weight=True)[2]
    assert ragged == [[0.5] * 3, [0] * 2, [4]]


def test_padding_and_filler_weigh_nothing_beside_a_missing_weight(tmp_path):
    folder = weighted(tmp_path, SEQUENCE, TOKENS, [np.nan] * 3)
    weights = only_batch("batches", folder, sample_weight=True, pad_last_batch=True)[2]
    assert np.isnan(weights).sum() == 6 and not np.nan_to_num(weights).any()


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """Each example's tokens, and its weight, are its number from 1 on."""
    numbers = range(1, 24)
    values = [[n] * (n % 5 + 1) for n in numbers]
    return weighted(tmp_path_factory.mktemp("many"), SEQUENCE, values, numbers, numbers)


@pytest.mark.parametrize(
    "arguments",
    [
        {"pack": 7, "batch_size": 4},
        {"pack": 7, "batch_size": 4, "padding": "pre", "pad_last_batch": True},
        {"pack": 64, "batch_size": 30, "sample_weight": True},
        {"max_tokens": 12, "sample_weight": True, "pad_last_batch": True},
        {"bucket_by_length": True, "batch_size": 3, "sample_weight": True, "pad_last_batch": True},
    ],
    ids=str,
)
def test_each_step_of_every_host_has_its_own_example_s_weight(many, arguments):
    hosts = (tfrecord_io.batches(many, num_hosts=2, host_index=n, **arguments) for n in (0, 1))
    found = []
    for _, y, weights in (batch for host in hosts for batch in host):
        assert weights.dtype == np.float32 and (weights == y)[weights > 0].all()
        found += weights[weights > 0].tolist()
    assert sorted(found) == [n for n in range(1, 24) for _ in range(n % 5 + 1)]


def test_a_packed_label_has_a_weight_for_each_segment(tmp_path):
    features = {"x": feature("int64", [None]), "y": LABEL, "w": feature("float32", role="weight")}
    rows = [{"x": x, "y": n, "w": n + 1} for n, x in enumerate(TOKENS)]
    folder = write_dataset(tmp_path, features, {"train": rows}, classes="abc")
    _, y, weights = tfrecord_io.batches(folder, pack=3)[0]
    assert weights.tolist() == (y + 1).tolist() and sorted(weights.flat) == [0, 1, 2, 3]


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        {"indexed": True},
        {"indexed": True, "decode": {"x": tf.identity}, "pad_last_batch": True},
        {"sample_weight": True, "pad_last_batch": True},
        {"pack": 7},
    ],
    ids="-".join,
)
def test_a_strategy_gets_the_weights_that_batches_gives(many, arguments):
    arguments = arguments | {"shuffle": False, "batch_size": 4}
    found = tfrecord_io.distribute(tf.distribute.get_strategy(), many, **arguments)
    plain = {name: value for name, value in arguments.items() if name != "decode"}
    wanted = tfrecord_io.batches(many, **plain)
    if "pack" in arguments:  # a strategy's last step has all its rows
        wanted = tfrecord_io.batches(many, pad_last_batch=True, **plain)
    assert [lists(batch[2]) for batch in found] == [lists(batch[2]) for batch in wanted]


def test_a_mix_keeps_the_form_of_each_source_s_batches(classes, tmp_path):
    sources = [
        tfrecord_io.batches(each, shuffle=False) for each in (classes, numbered(tmp_path, [2]))
    ]
    first, second = tfrecord_io.mix(sources, [1, 1])
    assert lists(first) == (IDS, IDS, WEIGHTS) and len(second) == 2


def test_tensorflow_mixes_weighted_with_unweighted_batches_once_they_have_weights():
    plain = tf.data.Dataset.from_tensors(([1], [2]))
    heavy = tf.data.Dataset.from_tensors(([3], [4], [5.0]))
    with pytest.raises(ValueError, match=r"datasets\[1\] has .* weight of 1"):
        tfrecord_io.mix([heavy, plain], [1, 1])
    plain = plain.map(lambda x, y: (x, y, tf.ones(tf.shape(y)[:1])))
    assert [lists(each[2]) for each in tfrecord_io.mix([heavy, plain], [1, 1])] == [[5], [1]]


class Constant(keras.Model):
    """Predicts the same for every example."""

    def __init__(self, prediction):
        super().__init__()
        self.prediction = np.float32(prediction)

    def call(self, x):
        return keras.ops.repeat(self.prediction[None], keras.ops.shape(x)[0], axis=0)


CHANCES = np.arange(1, 11) / 55
SURPRISE = -np.log(CHANCES)
SPARSE = keras.losses.SparseCategoricalCrossentropy
STEPS = np.arange(18.0).reshape(3, 3, 2)  # as many steps as rows, so a wrong axis would fit
#: `y`, its values, the loader's arguments, the loss, the prediction, and each example's loss.
LOSSES = {
    "classes": (LABEL, IDS, {}, SPARSE(), CHANCES, SURPRISE[IDS]),
    "number": (feature("float32", role="target"), IDS, {}, "mse", [0], np.square(IDS)),
    "numbers": (feature("float32", [3], "target"), STEPS[..., 0], {}, "mae", [0] * 3, [2, 8, 14]),
    "series": (feature("float32", [None], "target"), STEPS[..., 0], {}, "mae", [0] * 3, [2, 8, 14]),
    "grid": (
        feature("float32", [3, 2], "target"),
        STEPS,
        {},
        "mae",
        0 * STEPS[0],
        [2.5, 8.5, 14.5],
    ),
    "forecast": (
        feature("float32", [None, 2], "target"),
        *(STEPS, {}, "mse", 0 * STEPS[0], np.square(STEPS).mean(axis=(1, 2))),
    ),
    "masked tokens": (
        *(SEQUENCE, TOKENS, {"sample_weight": True}, SPARSE(), [CHANCES] * 3),
        [SURPRISE[row].sum() / 3 for row in TOKENS],
    ),
    "tokens": (  # Keras divides by the 6 steps that aren't ignored
        *(SEQUENCE, TOKENS, {}, SPARSE(ignore_class=-100), [CHANCES] * 3),
        [SURPRISE[row].sum() / 2 for row in TOKENS],
    ),
}


@pytest.mark.parametrize("kind", sampled(LOSSES, "forecast"))
def test_keras_weighs_each_example_s_loss(kind, tmp_path):
    y, values, arguments, loss, prediction, losses = LOSSES[kind]
    folder, model = weighted(tmp_path, y, values), Constant(prediction)
    model.compile(loss=loss, weighted_metrics=["mae"] * (y["dtype"] == "float32"))
    for data in (
        tfrecord_io.load(folder, **arguments),
        tfrecord_io.batches(folder, **arguments).for_keras(),
    ):
        found = model.evaluate(data, verbose=0, return_dict=True)
        assert found["loss"] == pytest.approx(np.dot(losses, WEIGHTS) / 3, rel=1e-5)
        if "mae" in found:
            errors = np.reshape(values, (3, -1)).mean(axis=1)
            assert found["mae"] == pytest.approx(np.average(errors, weights=WEIGHTS))


@pytest.mark.slow
def test_keras_refuses_class_weights_beside_the_weights_of_examples(tmp_path):
    folder, model = weighted(tmp_path, LABEL, [0, 1, 0]), Constant(CHANCES)
    model.compile(loss=SPARSE())
    with pytest.raises(ValueError, match="`class_weight` and `sample_weight`"):
        model.fit(tfrecord_io.load(folder), class_weight={0: 2}, shuffle=False, verbose=0)
