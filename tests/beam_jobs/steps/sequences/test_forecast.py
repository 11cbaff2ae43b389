"""A forecast's `future` and `target`: their channels, their gaps, and serving them."""

import numpy as np
import pandas as pd
import pytest

import tfrecord_io
from beam_jobs import BuildError, UsageError
from tfrecord_io.__main__ import main

CUTTING = {"window": 3, "horizon": 2, "stride": 1, "order_by": "t"}


def sales(steps=20):
    t = np.arange(steps)
    days = np.array(["work", "work", "rest"])[t % 3]
    return pd.DataFrame({"t": t, "sold": t * 10.0, "day": days, "price": 5 + t % 4, "item": t % 5})


def in_order(built):
    return sorted(built.rows(), key=lambda row: row["t"])


def test_the_future_is_scaled_and_encoded_as_the_source_and_is_served_alike(shop):
    rows = sales()
    options = {"future": "day,price", "one_hot": "day", "vocabulary": "item", "log": "sold"}
    options |= {"normalize": "source", "split_by_time": "t", "splits": "train=0.6,test=0.4"}
    built = shop.build(rows.to_csv(index=False), **CUTTING, **options)
    channels = {name: each["channels"] for name, each in built.features.items()}
    assert channels["source"] == ["sold", "day=rest", "day=work", "price"]
    assert (channels["future"], channels["target"]) == (channels["source"][1:], ["sold"])

    steps = pd.get_dummies(rows, columns=["day"], prefix_sep="=", dtype=float)[channels["source"]]
    steps["sold"] = np.log1p(steps.sold)
    for name in ("sold", "price"):
        steps[name] = (steps[name] - steps[name][:12].mean()) / steps[name][:12].std(ddof=0)
    for row in built.rows():
        past, ahead = steps[row["t"] - 3 : row["t"]].values, steps[row["t"] :][:2].values
        for name, expected in (
            ("source", past),
            ("future", ahead[:, 1:]),
            ("target", ahead[:, :1]),
        ):
            np.testing.assert_allclose(row[name], expected, atol=1e-6)

    transform, row = tfrecord_io.load_transform(built.folder), in_order(built)[-1]
    past = {name: [rows[name][15:18].tolist()] for name in ("sold", "day", "price", "item")}
    ahead = {name: [rows[name][18:20].tolist()] for name in ("day", "price")}
    served = transform(past | {"future": ahead})
    for name in ("source", "future", "item"):
        assert served[name].numpy().tolist() == [row[name]]
    assert transform(past).keys() == {"source", "item"}
    assert transform(ahead)["future"].numpy().tolist() == [row["future"]]
    with pytest.raises(ValueError, match=r"The dict for \"future\" also needs \['price'\]"):
        transform({"future": {"day": ahead["day"]}})
    for load in (tfrecord_io.load, tfrecord_io.batches):
        x, y = next(iter(load(built.folder, "train", batch_size=4)))
        shapes = {name: tuple(each.shape) for name, each in (x | {"y": y}).items()}
        assert shapes == {"source": (4, 3, 4), "future": (4, 2, 3), "item": (4, 3), "y": (4, 2, 1)}


def test_ids_can_be_the_series_or_be_known_in_advance(shop):
    rows = sales(5).to_csv(index=False)  # so the last two items are in no window's source
    alone = shop.build_whole(rows, **CUTTING, select="item", vocabulary="item")
    assert alone.rows() == [{"t": 3, "source": [4, 5, 6], "target": [7, 8]}]
    known = shop.build_whole(rows, **CUTTING, select="sold,item", vocabulary="item", future="item")
    assert (known.column("item"), known.column("future_item")) == ([[4, 5, 6]], [[7, 8]])
    served = tfrecord_io.load_transform(known.folder)({"future": {"item": [[3, 4]]}})
    assert served["future_item"].numpy().tolist() == [[7, 8]]


def test_lists_have_an_id_and_a_future_for_each_step(shop):
    row = '{"x": [1, 2, 3, 4], "at": ["a", "b", "c", "d"], "price": [5, 6, 7, 8]}\n'
    options = {"input": shop.file(row, "rows.jsonl"), "source": "x", "window": 2, "horizon": 2}
    (found,) = shop.build_whole(**options, id="at", future="price").rows()
    assert (found["at"], found["price"], found["future_price"]) == ("b", [5, 6], [7, 8])


def test_the_time_or_a_channel_can_be_the_id_too(shop):
    options = {"split_by_time": "t", "id": "t,day", "one_hot": "day", "select": "sold,day"}
    built = shop.build_whole(sales(5).to_csv(index=False), **CUTTING, **options, target="sold")
    source = [[0, 0, 1], [10, 0, 1], [20, 1, 0]]
    assert built.rows() == [{"t": 2, "day": "rest", "source": source, "target": [[30], [40]]}]
    scored = shop.build(sales(5).to_csv(index=False), like=built.folder, id="sold")
    assert (scored.column("sold"), scored.column("source")) == ([20], [source])


def with_gap(column):
    rows = sales(9)[["t", "sold", "price"]].astype("Int64")
    rows.loc[4, column] = None
    return rows.to_csv(index=False)


def test_the_summary_says_why_windows_were_left_out(shop, capsys):
    built = shop.build_whole(with_gap("sold"), **CUTTING, target="sold")
    assert main(["inspect", str(built.folder)]) == 0
    assert "--horizon: missing target (2)" in capsys.readouterr().out


@pytest.mark.parametrize("fill", [None, "sold=7", "source=mean"])
def test_a_window_whose_target_has_a_gap_is_left_out(shop, fill):
    built = shop.build_whole(with_gap("sold"), **CUTTING, target="sold", fill_missing=fill)
    assert [row["target"] for row in in_order(built)] == [[[n], [n + 10]] for n in (50, 60, 70)]
    assert built.manifest["filtered_by"] == {"--horizon": 2}
    assert ("source" in built.manifest["missing"]) == (not fill)
    scored = shop.build(with_gap("sold"), like=built.folder)
    targets = np.ravel(scored.column("target"))
    assert len(targets) == 10 and np.flatnonzero(np.isnan(targets)).tolist() == [1, 2]


@pytest.mark.parametrize("value", [7, np.nan])
def test_the_target_is_filled_where_the_flag_names_it(shop, value):
    built = shop.build_whole(with_gap("sold"), **CUTTING, fill_missing={"target": value})
    np.testing.assert_array_equal(in_order(built)[0]["target"], [[30, 8], [value, 5]])


def test_a_gap_in_the_future_is_named_by_its_line(shop):
    with pytest.raises(BuildError, match=r'line 6: column "price" has no value.*price=mean'):
        shop.build_whole(with_gap("price"), **CUTTING, future="price")
    built = shop.build_whole(with_gap("price"), **CUTTING, future="price", fill_missing="price=1")
    assert in_order(built)[0]["future"] == [[8], [1]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"future": "sold", "target": "sold"}, '--future names "sold", so the model'),
        ({"future": "day"}, '"day" is not a channel.*--one-hot'),
        ({"target": "sold,item", "vocabulary": "item"}, 'join the ids of "item"'),
    ],
)
def test_channels_that_cannot_be_ahead_are_refused(shop, options, message):
    with pytest.raises(UsageError, match=message):
        shop.build_whole(sales().to_csv(index=False), **CUTTING, **options)
