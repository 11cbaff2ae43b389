"""Rows that a caller holds: `tables` gives a frame's in Arrow, and `spill` as a Parquet file."""
