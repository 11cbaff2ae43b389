"""Rows that a caller holds in memory, or streams: Arrow, pandas, Polars and DuckDB frames."""
