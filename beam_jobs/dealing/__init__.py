"""Which split, shard and place each example gets, as plain functions of counts and a seed."""
