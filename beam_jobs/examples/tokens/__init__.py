"""Pretrained tokenizers: which features they make, and their ids for a table of examples."""
