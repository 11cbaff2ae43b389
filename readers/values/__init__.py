"""Parses columns of text as numbers, times and lists. It knows nothing of files."""
