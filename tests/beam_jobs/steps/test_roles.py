"""A column that serves one flag must not slip into what another makes."""

import pytest

from beam_jobs import BuildError, UsageError


@pytest.mark.parametrize("flag", ["label", "target", "drop", "group_by"])
def test_a_stacked_range_passes_over_a_column_with_another_use(shop, flag):
    built = shop.build_whole("a,y,b\n1,0,3\n", stack="x=a..b", **{flag: "y"})
    assert built.column("x") == [[1, 3]]


def test_a_stack_may_not_take_the_name_of_the_channels(shop):
    options = {"input": shop.file("id,a,b,c\n1,1,2,3\n1,4,5,9\n"), "sequence_id": "id"}
    with pytest.raises(UsageError, match='made from "c"'):
        shop.build(**options, stack="sequence=a,b")
    built = shop.build(**options, stack="sequence=a,b", drop="c")
    assert built.column("sequence") == [[[1, 2], [4, 5]]]


def test_one_column_can_be_both_source_and_target(shop):
    built = shop.build_whole("t,n\n1 2,5\n", type="t=list:int64", source="t", target="t")
    assert built.rows() == [{"source": [1, 2], "target": [1, 2], "n": 5}]


def test_a_join_key_is_no_channel_and_a_joined_column_can_be_selected(shop):
    join = {"join": shop.file("id,y,age\n7,a,30\n"), "join_on": "id", "label": "y"}
    rows = shop.file("s,id,v\n1,7,5\n1,7,9\n")
    built = shop.build_whole(input=rows, sequence_id="s", **join)
    assert built.rows() == [{"s": 1, "sequence": [[5], [9]], "y": "a"}] and not built.warnings
    built = shop.build_whole(input=rows, select="s,age", **join)
    assert built.rows() == [{"s": 1, "age": 30, "y": "a"}] * 2
    with pytest.raises(BuildError, match='no column "aeg"'):
        shop.build(input=rows, select="s,aeg", **join)
    with pytest.raises(UsageError, match='"age" comes from a joined table'):
        shop.build(input=rows, sequence_id="age", **join)


def test_a_list_or_a_path_field_may_not_vary_along_a_sequence(shop):
    options = {"sequence_id": "id", "type": "c=list:int64", "context": "c"}
    assert shop.build("id,a,c\n1,1,5 6\n1,3,5 6\n", **options).column("c") == [[5, 6]]
    with pytest.raises(BuildError, match='"c" changes within'):
        shop.build("id,a,c\n1,1,5 6\n1,3,5 8\n", **options)
    for who in ("ann", "bob"):
        shop.file("id,a\n1,5\n", f"p/{who}.csv")
    options = {"input": shop.folder / "p/{who}.csv", "sequence_id": "id"}
    with pytest.raises(BuildError, match='"who" changes within'):
        shop.build(**options)
    assert shop.build(**options, drop="who").column("sequence") == [[[5], [5]]]


def test_a_sequence_has_the_time_of_its_earliest_row(shop):
    table = "id,t,v\n1,9,0\n1,1,0\n2,5,0\n2,6,0\n"
    built = shop.build(table, sequence_id="id", split_by_time="t", splits="train=.5,test=.5")
    assert [(row["id"], row["t"]) for row in built.rows()] == [(1, 1), (2, 5)]


def test_a_rejected_step_gets_a_warning(shop):
    table = "id,v\n1,5\n1,oops\n1,9\n"
    built = shop.build(table, sequence_id="id", type="v=float32", on_error="skip")
    assert "1 rejected rows are missing from their sequences" in built.warnings


def test_a_held_out_split_is_never_balanced_in_place_of_training(shop):
    options = {"label": "y", "split_column": "part", "balance": "oversample"}
    table = shop.file("x,part,y\n1,Train,a\n2,Test,a\n3,Test,a\n4,Test,b\n")
    built = shop.build(input=table, **options)
    assert (built.manifest["training_split"], built.accounting["repeated"]) == ("Train", 0)
    with pytest.raises(BuildError, match='"Test" would be balanced'):
        shop.build(input=table, where="x > 1", **options)


def test_dedupe_leaves_a_copy_to_the_test_split_whichever_comes_first(shop):
    built = shop.build("x,part\n1,train\n2,train\n2,test\n", split_column="part", dedupe=True)
    assert (built.column("x", "train"), built.column("x", "test")) == ([1], [2])


def test_a_split_field_that_a_flag_outranks_gets_a_warning(shop):
    shop.file("g,x\n1,2\n", "q/test.csv")
    built = shop.build(input=shop.folder / "q/{split}.csv", group_by="g")
    assert "{split} in the pattern is stored as a column" in built.warnings


def test_labels_as_pandas_saves_lists(shop):
    table = [("x", "y"), (1, "['a', 'b, c']"), (2, "[7, 8]"), (3, "a,7")]
    built = shop.build_whole(table, label="y", multi_label=",")
    assert sorted(built.column("y")) == [["7", "8"], ["7", "a"], ["a", "b, c"]]


def test_an_empty_text_equals_the_empty_constant(shop):
    assert shop.build("x,s\n1,\n2,w\n", where='s != ""').column("x") == [2]


def test_columns_may_have_names_like_those_of_the_builds_own(shop):
    built = shop.build_whole("__order,__label,y\n5,6,a\n", label="y")
    assert built.rows() == [{"__order": 5, "__label": 6, "y": "a"}]
