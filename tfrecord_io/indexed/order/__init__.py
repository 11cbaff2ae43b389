"""Decides the order of the examples, by arithmetic on the index and without reading records."""
