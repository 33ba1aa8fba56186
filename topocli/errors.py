"""The errors that a user can act on. Any other exception is a bug."""


class InputError(ValueError):
    """Bad usage, bad input or a job past a limit. The message gives the cause and the remedy."""


class LimitError(InputError):
    """A job that would not fit in memory or would not finish."""


class TopocliWarning(UserWarning):
    """A note on a result. The library issues each one as a warning too."""


class Undefined(Exception):
    """A score has no value. Its arguments are what it has none for, and why."""
