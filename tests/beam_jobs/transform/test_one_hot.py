"""--one-hot, alone and in a --stack with scaled and filled numbers."""

import numpy as np
import pyarrow as pa
import pytest
from sklearn.preprocessing import OneHotEncoder

import tfrecord_io
from beam_jobs import BuildError
from beam_jobs.output import shards
from beam_jobs.transform.operations import one_hot
from readers.scratch import Scratch
from tests import manual
from tests.building import Built, Workshop

HEADER = "id,age,town,floor,area,rooms,pet,y\n"
TRAIN = "0,20,Oslo,10,1.5,1,cat,a\n1,40,Lima,2,,,dog,b\n2,,Oslo,-1,2.5,2,,a\n3,30,,,9.5,6,cat,b\n"
TEST = "4,50,Atlantis,3,,,newt,a\n"
OPTIONS = {
    "label": "y",
    "stack": {"x": "age..rooms"},
    "one_hot": "town,floor,pet",
    "normalize": "age",
    "fill_missing": {"area,rooms": "median", "town": "none"},
}
SCORE = 10 / np.std([20, 40, 30])
VECTORS = [
    [-SCORE, 0, 1, 0, 0, 0, 1, 1.5, 1],
    [SCORE, 1, 0, 0, 0, 1, 0, 2.5, 2],
    [np.nan, 0, 1, 0, 1, 0, 0, 2.5, 2],
    [0, 0, 0, 1, 0, 0, 0, 9.5, 6],
    [2 * SCORE, 0, 0, 0, 0, 0, 0, 2.5, 2],
]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    shop = Workshop(tmp_path_factory.mktemp("one_hot"))
    test = {"test": shop.file(HEADER + TEST)}
    return shop.build_whole(HEADER + TRAIN, split_input=test, **OPTIONS)


def by_id(built, name):
    return [row[name] for row in sorted(built.rows(), key=lambda row: row["id"])]


def test_numbers_and_categories_make_one_vector_with_named_channels(built):
    assert list(built.features) == ["id", "pet", "x", "y"]
    assert built.features["x"]["dtype"] == "float32"
    assert built.features["x"]["channels"] == [
        *("age", "town=Lima", "town=Oslo", "town=none"),
        *("floor=-1", "floor=2", "floor=10", "area", "rooms"),
    ]
    np.testing.assert_allclose(by_id(built, "x"), VECTORS, rtol=1e-6)
    assert built.manifest["missing"] == {"x": 1}


def test_a_missing_or_unseen_category_is_all_zeros(built):
    assert built.features["pet"]["channels"] == ["pet=cat", "pet=dog"]
    assert by_id(built, "pet") == [[1, 0], [0, 1], [0, 0], [1, 0], [0, 0]]
    assert tfrecord_io.info(built.folder).vocabularies == {}


def test_raw_rows_are_served_as_the_same_vectors(built):
    header, *rows = (line.split(",") for line in (HEADER + TRAIN + TEST).splitlines())
    raw = dict(zip(header, zip(*rows, strict=True), strict=True))
    transform = tfrecord_io.load_transform(built.folder)
    for name in ("x", "pet"):
        np.testing.assert_array_equal(transform(raw)[name], by_id(built, name))
    row = {"age": [20], "town": [" Oslo"], "floor": [10.0], "area": [1.5], "rooms": [1]}
    assert transform(row)["x"].numpy().tolist() == by_id(built, "x")[:1]
    with pytest.raises(ValueError, match=r"also takes \['rooms'\]"):
        transform({name: row[name] for name in ("age", "town", "floor", "area")})


def test_a_group_that_is_in_the_vector_is_still_stored_by_name(shop):
    rows = "id,g\n" + "".join(f"{n},{'pqr'[n]}\n" for n in range(3))
    built = shop.build_whole(rows, group_by="g", stack={"x": "g"}, one_hot="g")
    assert by_id(built, "g") == ["p", "q", "r"] and by_id(built, "x") == np.eye(3).tolist()


def test_each_step_of_a_sequence_gets_a_vector(shop):
    built = shop.build_whole(
        "id,v,state\n0,1,on\n0,3,off\n1,,on\n",
        sequence_id="id",
        stack={"x": "state,v"},
        one_hot="state",
        normalize="x",
        fill_missing={"x": "median"},
    )
    assert built.features["x"]["shape"] == [None, 3]
    assert by_id(built, "x") == [[[0, 1, -1], [1, 0, 1]], [[0, 1, 0]]]
    transform = tfrecord_io.load_transform(built.folder, pad_to=None)
    served = transform({"v": [[1, 3], [None]], "state": [["on", "off"], ["on"]]})
    assert served["x"].to_list() == by_id(built, "x")


@pytest.mark.parametrize(("name", "flags"), [("kind", {}), ("x", {"stack": "x=kind,id"})])
def test_vectors_are_made_only_a_few_at_a_time_as_they_are_written(shop, monkeypatch, name, flags):
    sizes, spill, apply = [], Scratch.spill, one_hot.Expansion.apply
    monkeypatch.setattr(Scratch, "spill", lambda s, t: sizes.append(t.nbytes) or spill(s, t))
    monkeypatch.setattr(shards, "_SLICE", 20_000)

    def expand(expansion, lists):
        sizes.append((vectors := apply(expansion, lists)).nbytes)
        return vectors

    monkeypatch.setattr(one_hot.Expansion, "apply", expand)
    table = [("id", "kind"), *((n, n % 300) for n in range(600))]
    built = shop.build_whole(table, one_hot="kind", id="id", shard_size=400_000, **flags)
    vectors = np.array(by_id(built, name))[:, :300]
    assert np.array_equal(vectors, np.tile(np.eye(300), (2, 1))) and len(built.paths()) == 2
    assert max(sizes) < 40_000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"one_hot": "floor"}, '"town" holds text. Name it in --one-hot'),
        ({"one_hot": "town,area"}, '"area" is float32.*--type area=string'),
        ({"one_hot": "town,age"}, '--one-hot and --normalize both name "age"'),
        ({"fill_missing": "town=median"}, '"town" holds text or categories, which have no median'),
        ({"target": "x", "label": None}, "--target can't name"),
        ({"stack": {"id": "age..rooms"}}, 'two features would be called "id"'),
    ],
)
def test_what_cannot_be_one_vector_is_refused(shop, options, message):
    with pytest.raises(BuildError, match=message):
        shop.build(HEADER + TRAIN, **OPTIONS | options)


@pytest.mark.parametrize(("count", "message"), [(0, "no value"), (10_001, "limit is 10,000")])
def test_no_categories_or_too_many_are_refused(count, message):
    with pytest.raises(BuildError, match=message):
        one_hot.categories("town", pa.array([b"%d" % n for n in range(count)], pa.large_binary()))


def test_telco_churn_equals_a_column_transformer(tmp_path, monkeypatch, public_data):
    import pandas as pd
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    path = public_data / "telco_churn/Telco-Customer-Churn.csv"
    frame = pd.read_csv(path, na_values=" ", index_col="customerID").drop(columns="Churn")
    numeric = ["tenure", "MonthlyCharges", "TotalCharges"]
    categorical = [name for name in frame if name not in numeric]
    (text,) = [text for _, text in manual.blocks("docs/transform.md") if path.name in text]
    monkeypatch.chdir(tmp_path)
    (tmp_path / path.name).symlink_to(path)
    manual.run([*manual.commands(text)[0], "--chunk-size=50KB"])
    built = Built("telco")
    theirs = make_column_transformer(
        (make_pipeline(StandardScaler(), SimpleImputer(strategy="median")), numeric),
        (
            OneHotEncoder(
                handle_unknown="ignore", feature_name_combiner=lambda *a: "{}={}".format(*a)
            ),
            categorical,
        ),
        verbose_feature_names_out=False,
    ).fit(frame.loc[built.column("customerID", "train")])
    names, rows = list(theirs.get_feature_names_out()), built.rows()
    channels = built.features["x"]["channels"]
    assert sorted(channels) == sorted(names) and (len(rows), len(names)) == (7043, 46)
    raw, stored = frame.loc[[row["customerID"] for row in rows]], [row["x"] for row in rows]
    expected = theirs.transform(raw)[:, list(map(names.index, channels))]
    np.testing.assert_allclose(stored, expected, rtol=0, atol=1e-6)
    np.testing.assert_array_equal(tfrecord_io.load_transform(built.folder)(raw)["x"], stored)


@pytest.mark.parametrize("most", [3, 4, 5])
def test_rare_and_unknown_values_share_the_last_channel_as_in_scikit_learn(shop, most):
    towns, new = list("cccaaddddb"), list("abcdz")
    built = shop.build_whole(
        [("town",), *zip(towns)], header=True, one_hot="town", max_categories=most
    )
    encoder = OneHotEncoder(max_categories=most, handle_unknown="infrequent_if_exist")
    expected = encoder.fit(np.c_[towns]).transform(np.c_[new]).toarray().tolist()
    names = [n.replace("_infrequent_sklearn", "_<other>") for n in encoder.get_feature_names_out()]
    assert built.features["town"]["channels"] == [name.replace("x0_", "town=") for name in names]
    scored = shop.build([("n", "town"), *enumerate([*new, ""])], like=built.folder)
    served = tfrecord_io.load_transform(built.folder)({"town": [*new, None]})["town"]
    assert scored.column("town") == served.numpy().tolist() == [*expected, [0] * len(names)]
