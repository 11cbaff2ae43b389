"""Errors that the user can fix. The command line shows them as one message, with no traceback."""


class BuildError(Exception):
    """Raised when the input data is bad or the job fails. No new dataset is published.

    `str(error)` says where the problem is, what is wrong, and what to do about it.
    """


class UsageError(BuildError):
    """Raised when an option is invalid, or options can't be combined. It is a `BuildError`."""


class NothingNew(BuildError):
    """Ends an --append when the dataset already has all the files. Any message is a warning."""
