"""--preprocessing-fn"""

import textwrap

import numpy as np
import pytest

import tfrecord_io
from beam_jobs import BuildError, UsageError

TABLE = [("id", "x", "town", "y"), *((i, i * 1.5, "pqq"[i % 3], "ab"[i % 2]) for i in range(40))]


def build(shop, body, **options):
    head = "import tensorflow as tf\nimport tensorflow_transform as tft\ndef prepare(inputs):\n"
    path = shop.file(head + textwrap.indent(body, "    "), "mine.py")
    options |= {"output": shop.folder / "out", "preprocessing_fn": f"{path}:prepare"}
    return shop.build(TABLE, label="y", **options)


def test_its_analyzers_see_the_training_split_and_its_outputs_are_stored(shop):
    built = build(
        shop,
        """return {
    "id": inputs["id"],
    "unit": tft.scale_to_0_1(inputs["x"]),
    "town": tft.compute_and_apply_vocabulary(inputs["town"], vocab_filename="towns"),
    "letters": tf.strings.bytes_split(tf.strings.as_string(inputs["id"])),
}""",
        normalize="x",
    )
    assert list(built.features) == ["id", "unit", "town", "letters", "y"]
    assert tfrecord_io.info(built.folder).vocabularies == {"towns": ["q", "p"]}
    train, rows = built.column("id", "train"), built.rows()
    for row in rows:
        index = row["id"]
        assert row["unit"] == pytest.approx((index - min(train)) / np.ptp(train), abs=1e-5)
        assert (row["town"], row["y"]) == (int(index % 3 == 0), "ab"[index % 2])
        assert row["letters"] == list(str(index))
    served = tfrecord_io.load_transform(built.folder)({"x": [row["id"] * 1.5 for row in rows]})
    assert served["unit"].numpy().tolist() == [row["unit"] for row in rows]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return {'x': inputs['nope']}", r"mine.py\", line 4, in prepare\n.*KeyError: 'nope'"),
        (
            "return {'n': tf.strings.to_number(inputs['town'])}",
            r"failed on the data.*mine.py\", line 4, in prepare.*could not correctly convert",
        ),
        ("return [inputs['x']]", "should return a dict"),
        ("return inputs | {'y': inputs['y'] + 1}", 'changes the label "y"'),
        ("return {'x': inputs['x'][1:]}", 'values of "x" for 40 examples'),
    ],
    ids=["traced", "run", "list", "label", "fewer rows"],
)
def test_its_error_is_shown_as_the_users_and_nothing_is_published(shop, body, message):
    with pytest.raises(BuildError, match=f"(?s)^--preprocessing-fn .*{message}") as caught:
        build(shop, body)
    assert "apache_beam" not in str(caught.value) and "beam_jobs/" not in str(caught.value)
    assert not (shop.folder / "out").exists()


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent.py:f", "no file"), ("absent:f", "no module"), ("json:f", "has no function f")],
)
def test_a_function_that_is_not_there_is_named(shop, name, message):
    with pytest.raises(UsageError, match=message):
        shop.build(TABLE, preprocessing_fn=name)


def test_it_gets_a_stack_with_one_hot_columns_whole(shop):
    options = {"stack": {"v": "x,town"}, "one_hot": "town", "fill_missing": "x=median"}
    built = build(shop, "return {'twice': inputs['v'] * 2}", **options)
    expected = [[3 * i, 2 * (i % 3 == 0), 2 * (i % 3 > 0)] for i in range(40)]
    assert sorted(built.column("twice")) == expected
    served = tfrecord_io.load_transform(built.folder)({"x": [1.5], "town": ["q"]})
    assert served["twice"].numpy().tolist() == [expected[1]]


def test_python_in_the_graph_gets_a_warning_and_is_not_served_elsewhere(shop, monkeypatch):
    call = "tf.numpy_function(lambda x: x * 2, [inputs['x']], tf.float32)"
    built = build(shop, f"return {{'x': tf.ensure_shape({call}, [None])}}")
    assert sorted(built.column("x")) == [3 * index for index in range(40)]
    assert "load_transform won't work in any other process" in built.warnings
    monkeypatch.setattr("tfrecord_io.serving.tensor_transform.PROCESS", "another")
    with pytest.raises(tfrecord_io.DatasetError, match=r"can't be served.*tf\.numpy_function"):
        tfrecord_io.load_transform(built.folder)
