"""Errors that are the user's to mend. They are shown as one message, with no traceback."""


class BuildError(Exception):
    """Bad data or a failed job. The message says where, what, and what to do."""


class UsageError(BuildError):
    """Options that are wrong in themselves or together."""


class NothingNew(BuildError):
    """Ends an --append whose files the dataset holds already. The message, if any, is a warning."""
