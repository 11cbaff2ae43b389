"""From stored shards to columns: local copies, indexes, reading by offset, and decoding."""
