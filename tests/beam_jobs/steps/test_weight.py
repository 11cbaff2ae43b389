"""--weight."""

import numpy as np
import pytest

from beam_jobs import BuildError


@pytest.mark.parametrize(("cell", "shown"), [("-2", "-2"), ("", "missing"), ("inf", "inf")])
@pytest.mark.parametrize("options", [{}, {"sequence_id": "id", "sequence_label": "last"}])
def test_a_bad_weight_is_named_by_its_line(shop, cell, shown, options):
    rows = f"id,x,w\n1,5,1\n1,6,{cell}\n1,7,0.5\n"
    with pytest.raises(BuildError, match=f'line 3: the weight "w" is {shown}, but it must be'):
        shop.build_whole(rows, weight="w", **options)
    built = shop.build_whole(rows, weight="w", **options, where="0 <= w < 9")
    assert sorted(built.column("w")) == ([0.5] if options else [0.5, 1])


def test_fitted_flags_and_ranges_leave_the_weight_as_it_is(shop):
    rows = "a,w,b\n1,10,3\n3,20,5\n"
    built = shop.build_whole(rows, weight="w", stack="x=a..b,w", normalize="a..b")
    assert sorted((row["w"], row["x"]) for row in built.rows()) == [(10, [-1] * 3), (20, [1] * 3)]
    with pytest.raises(BuildError, match='names the weight "w", which is stored as it is'):
        shop.build_whole(rows, weight="w", normalize="w")


def test_the_weight_is_stored_whatever_is_selected(shop):
    assert shop.build_whole("a,b,w\n1,2,3\n", weight="w", select="a").rows() == [{"a": 1, "w": 3}]


def test_a_file_to_score_needs_no_weights(shop):
    first = shop.build_whole("x,w,y\n1,2,a\n", weight="w", label="y")
    assert shop.build("x\n7\n", like=first.folder).rows() == [{"x": 7}]
    weights = shop.build("x,w\n7,\n8,0.5\n", like=first.folder).column("w")
    np.testing.assert_array_equal(weights, [np.nan, 0.5])
    with pytest.raises(BuildError, match='There is no column "w"'):
        shop.build("x,y\n7,a\n", append=True, output=first.folder)


def doubled(inputs):
    return {"x": inputs["x"] * 2}


@pytest.mark.slow
def test_the_weight_is_stored_beside_what_a_preprocessing_fn_returns(shop):
    built = shop.build_whole("x,w\n1,3\n", weight="w", preprocessing_fn=f"{__name__}:doubled")
    assert (built.rows(), built.features["w"]["role"]) == ([{"x": 2, "w": 3}], "weight")
