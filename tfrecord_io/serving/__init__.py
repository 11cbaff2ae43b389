"""Applies a dataset's fitted transform and pretrained tokenizers to raw values."""
