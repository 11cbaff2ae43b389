"""A value is transformed as the input gave it, and serving the same input gives what is stored."""

import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf

import tfrecord_io
from beam_jobs import BuildError

FLOORS = "id,floor,area\n0,1.0,10.5\n1,,20.5\n2,2.0,30.5\n3,10.0,40.5\n"
ONE_HOT = [[1, 0, 0], [0, 0, 0], [0, 1, 0], [0, 0, 1]]


def stored(built, name, by="id"):
    return np.array([row[name] for row in sorted(built.rows(), key=lambda row: row[by])])


def saved_as(form, frame, shop):
    if form == "frame":
        return frame
    path = shop.folder / f"table.{form}"
    if form == "jsonl":
        frame.to_json(path, orient="records", lines=True, double_precision=15)
    else:
        getattr(frame, f"to_{form}")(path, index=False)
    return path


@pytest.mark.parametrize("form", ["csv", "parquet", "jsonl", "frame"])
def test_whole_decimals_are_the_categories_of_their_integers(shop, form):
    frame = pd.read_csv(path := shop.file(FLOORS))
    built = shop.build_whole(input=saved_as(form, frame, shop), one_hot="floor", chunk_size=20)
    assert built.features["floor"]["channels"] == ["floor=1", "floor=2", "floor=10"]
    assert stored(built, "floor").tolist() == ONE_HOT
    if form == "csv":
        transform = tfrecord_io.load_transform(built.folder)
        for read in (frame, pd.read_csv(path, dtype=str), frame.astype({"floor": "Int64"})):
            assert transform(read)["floor"].numpy().tolist() == ONE_HOT


def test_whole_decimals_are_categories_in_a_stack_in_a_vocabulary_and_as_a_fill(shop):
    flags = {"stack": "x=floor,area", "one_hot": "floor", "fill_missing": "floor=2.0"}
    built = shop.build_whole(FLOORS, **flags)
    assert built.features["x"]["channels"] == ["floor=1", "floor=2", "floor=10", "area"]
    assert stored(built, "x")[1].tolist() == [0, 1, 0, 20.5]
    built = shop.build_whole(FLOORS, source="floor", vocabulary="source")
    assert tfrecord_io.info(built.folder).vocabularies["source"][4:] == ["1", "10", "2"]


def test_whole_decimals_with_a_comma_are_categories_too(shop):
    built = shop.build_whole(FLOORS.replace(",", ";").replace(".", ","), one_hot="floor")
    assert stored(built, "floor").tolist() == ONE_HOT


def test_numbers_are_served_as_the_texts_that_spelled_them(shop):
    path = shop.file("id,baths,zip,code\n0,1.0,02136,1.1\n1,,10001,1.10\n2,1.50,00501,2\n")
    with pytest.raises(BuildError, match="--type baths=string"):
        shop.build_whole(input=path, one_hot="baths")
    types = {"baths": "string", "code": "string"}
    built = shop.build_whole(input=path, one_hot="baths,code", vocabulary="zip", type=types)
    transform, frame = tfrecord_io.load_transform(built.folder), pd.read_csv(path)
    for name in ("baths", "zip"):
        assert transform({name: frame[name]})[name].numpy().tolist() == stored(built, name).tolist()
    in_graph = tf.function(transform)({"zip": tf.constant(frame["zip"])})
    assert in_graph["zip"].numpy().tolist() == stored(built, "zip").tolist()
    assert transform({"zip": ["2136"]})["zip"].numpy().tolist() == [1]  # a text is taken as it is
    with pytest.raises(ValueError, match=r"'1.1' was written in several ways"):
        transform({"code": frame["code"]})
    texts = pd.read_csv(path, dtype=str)
    assert transform(texts)["code"].numpy().tolist() == stored(built, "code").tolist()


def latitudes(rows=40):
    rng = np.random.default_rng(0)
    lat, lon = (rng.normal(mean, 2e-5, rows).round(7) for mean in (52.52, 13.4))
    return pd.DataFrame({"id": range(rows), "lat": lat, "lon": lon})


def z_scores(values):
    return np.asarray((values - values.mean()) / values.std(ddof=0))


def shifted(rows):
    return rows.append_column("moved", [rows["lat"].to_numpy() + 1])


@pytest.mark.parametrize(
    ("form", "name", "columns", "flags"),
    [
        ("csv", "lat", "lat", {}),
        ("parquet", "lat", "lat", {"dedupe": True}),
        ("jsonl", "x", ["lat", "lon"], {"stack": "x=lat,lon"}),
        ("frame", "target", "lat", {"target": "lat"}),
        ("csv", "moved", "lat", {"map": shifted}),
    ],
)
def test_decimals_are_scaled_and_then_rounded(shop, form, name, columns, flags):
    frame = latitudes()
    built = shop.build_whole(input=saved_as(form, frame, shop), normalize=name, **flags)
    assert built.features[name]["dtype"] == "float32"
    np.testing.assert_allclose(stored(built, name), z_scores(frame[columns]), atol=1e-6)


def test_scaled_decimals_are_served_and_read_again_as_they_are_stored(shop):
    frame = latitudes().assign(kind=["a", "b"] * 20, alt=lambda f: f["lat"][::-1].to_numpy())
    frame.loc[3, "lat"] = np.nan
    flags = {"one_hot": "kind", "fill_missing": "x=median", "type": "alt=float32"}
    path = saved_as("csv", frame, shop)
    built = shop.build_whole(input=path, stack="x=kind,lat,lon,alt", normalize="x", **flags)
    found = stored(built, "x")
    expected = pd.Series(z_scores(frame["lat"]))
    np.testing.assert_allclose(found[:, 2], expected.fillna(expected.median()), atol=1e-6)
    assert np.array_equal(tfrecord_io.load_transform(built.folder)(frame)["x"], found)
    assert np.array_equal(stored(shop.build(input=path, like=built.folder), "x"), found)


def test_a_forecast_is_scaled_and_then_rounded(shop):
    frame = latitudes()
    flags = {"split_by_time": "id", "window": 3, "horizon": 1, "stride": 1, "target": "lat"}
    built = shop.build_whole(input=saved_as("csv", frame, shop), normalize="source", **flags)
    expected, source = z_scores(frame[["lat", "lon"]]), stored(built, "source")
    np.testing.assert_allclose(source[:, 0], expected[:-3], atol=1e-6)
    np.testing.assert_allclose(stored(built, "target").ravel(), expected[3:, 0], atol=1e-6)
    served = tfrecord_io.load_transform(built.folder)({n: [frame[n][:3]] for n in ("lat", "lon")})
    assert np.array_equal(served["source"][0], source[0])


def test_serving_names_the_column_that_a_stack_lacks(shop):
    frame = latitudes(4).assign(kind=["a", "b"] * 2, other=1.5)
    flags = {"stack": "x=kind,lat,lon", "one_hot": "kind", "normalize": "x", "group_by": "kind"}
    transform = tfrecord_io.load_transform(shop.build_whole(input=frame, **flags).folder)
    for column in ("kind", "lon"):
        with pytest.raises(
            ValueError, match=rf""""x" were given. It also takes \['{column}'\]\.$"""
        ):
            transform(frame.drop(columns=column))
    with pytest.raises(ValueError, match="Is 'Lat' meant to be 'lat'"):
        transform(frame.rename(columns={"lat": "Lat"}))
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert list(transform(frame[["kind", "lat", "lon"]])) == ["kind", "x"]
        assert list(transform(frame[["other"]])) == ["other"]


def test_serving_names_the_columns_that_map_made(shop):
    frame = latitudes(4)
    built = shop.build_whole(input=frame, map=shifted, drop="lat", normalize="moved")
    transform = tfrecord_io.load_transform(built.folder)
    with warnings.catch_warnings(action="error", category=UserWarning):
        for given in (frame, frame[["lon"]]):
            with pytest.raises(ValueError, match=r"needs \['moved'\], which the build's --map"):
                transform(given)
        served = transform(shifted(pa.table(frame)).to_pydict())
    assert np.array_equal(served["moved"], stored(built, "moved"))
