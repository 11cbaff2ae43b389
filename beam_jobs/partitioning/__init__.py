"""Assigns each example a split, a shard and a position, using only counts and a seed."""
