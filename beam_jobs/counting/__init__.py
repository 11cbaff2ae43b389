"""Counts that add up over batches, and the exact search that is built on them."""
