"""Groups of --group-by that two inputs share."""

import pyarrow as pa
import pytest

from beam_jobs import BuildError
from beam_jobs.examples import keys


def visits(users, start=0):
    return [("n", "user"), *enumerate((f"u{user}" for user in users for _ in "ab"), start)]


def test_users_that_the_test_set_shares_are_named_and_may_be_numbered_apart(shop):
    flags = {"split_input": {"test": shop.file(visits([3, 7, 40], 100))}, "group_by": "user"}
    with pytest.raises(BuildError) as raised:
        shop.build(visits(range(20)), drop="user", chunk_size=64, **flags)
    message = str(raised.value)
    assert 'share 2 groups, such as "u3", "u7"' in message
    assert "both --input and --split-input test" in message and "--separate-groups" in message
    built = shop.build(visits(range(20)), separate_groups=True, **flags)
    assert set(built.column("user", "test")) == {"u3", "u7", "u40"}
    assert set(built.column("user", "train")).isdisjoint(built.column("user", "validation"))


def test_two_given_splits_may_not_share_a_group_of_several_columns(shop):
    files = {"train": shop.file("a,b\nx,1\ny,2\n"), "dev": shop.file("a,b\nx,2\ny,2\n")}
    with pytest.raises(BuildError, match=r'1 groups, such as "y, 2".*dev and --split-input train'):
        shop.build(split_input=files, group_by="a,b")


def test_groups_with_equal_hashes_are_not_taken_for_one(shop):
    ours, theirs = "u1371838", "u2000402"
    assert len(set(keys.hashed(keys.as_text(pa.array([ours, theirs]))))) == 1
    test = shop.file(f"n,user\n1,{theirs}\n")
    built = shop.build_whole(f"n,user\n0,{ours}\n", split_input={"test": test}, group_by="user")
    assert (built.column("user", "train"), built.column("user", "test")) == ([ours], [theirs])


def test_an_addition_is_compared_with_the_groups_that_the_dataset_holds(shop):
    adding = {"output": shop.build(visits(range(20)), group_by="user").folder, "append": True}
    with pytest.raises(BuildError, match='such as "u5"'):
        shop.build(split_input={"dev": shop.file(visits([5, 30], 100))}, **adding)
    shop.build(split_input={"dev": shop.file(visits([30], 200))}, **adding)
    with pytest.raises(BuildError, match='such as "u30"'):
        shop.build(visits([5, 30], 300), **adding)
    assert len(shop.build(visits([5, 31], 400), **adding).rows()) == 46
