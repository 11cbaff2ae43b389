"""The error for a stored dataset that cannot be trusted."""


class DatasetError(Exception):
    """A dataset is missing, damaged or of a newer format. The message names the file."""
