"""New input for columns that held only integers when the dataset was built."""

import numpy as np
import pytest

from beam_jobs import BuildError

AGES = np.array([20, 30, 40, 70])
ROWS = [("age", "size"), *zip(AGES, (1.5, 2.5, 3.5, 4.5), strict=True)]


@pytest.mark.parametrize("flags", [{"normalize": "age"}, {"stack": "x=age,size", "normalize": "x"}])
def test_a_normalised_column_takes_decimals(shop, flags):
    def ages(built):
        return [row["age"] if "age" in row else row["x"][0] for row in built.rows()]

    built = shop.build_whole(ROWS, **flags)
    expected = pytest.approx((40.5 - AGES.mean()) / AGES.std())
    assert ages(shop.build("age,size\n40.5,1\n", like=built.folder)) == [expected]
    for later in ("age,size\n40.5,1\n", "age,size\n41,1\n", "age,size\n41.5,1\n"):
        grown = shop.build(later, append=True, output=built.folder)
    assert expected in ages(grown) and len(ages(grown)) == 7


def test_a_column_takes_decimals_only_where_it_is_stored_as_floats(shop):
    stacked = shop.build_whole(ROWS, stack="x=age,size")
    assert shop.build("age,size\n40.5,1\n", like=stacked.folder).column("x") == [[40.5, 1]]
    with pytest.raises(BuildError, match="does not fit int64"):
        shop.build("age,size\n40.5,1\n", like=shop.build_whole(ROWS).folder)


def test_a_forecast_goes_past_the_end_of_a_series_of_integers(shop):
    series = [("t", "sales"), *((t, t * t % 17) for t in range(60))]
    built = shop.build(series, window=3, horizon=2, stride=1, split_by_time="t")
    (row,) = shop.build("t,sales\n57,2\n58,15\n59,13\n60,\n61,\n", like=built.folder).rows()
    assert (row["t"], row["source"]) == (60, [[2], [15], [13]])
    assert np.isnan(row["target"]).all()
    with pytest.raises(BuildError, match='a value of "source" is missing'):
        shop.build("t,sales\n57,2\n58,\n59,13\n60,\n61,\n", like=built.folder)
