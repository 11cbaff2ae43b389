"""Finds the input's files, splits them into chunks and fetches their bytes."""
