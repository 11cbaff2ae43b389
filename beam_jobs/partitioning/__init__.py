"""Which split, shard and position each example gets, as plain functions of counts and a seed."""
