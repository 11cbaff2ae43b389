"""Errors that the user can fix. They are shown as one message, with no traceback."""


class BuildError(Exception):
    """Bad data or a failed job. The message says where, what, and what to do."""


class UsageError(BuildError):
    """Options that are invalid, alone or in combination."""


class NothingNew(BuildError):
    """Ends an --append that has no new files. The message, if any, is a warning."""
