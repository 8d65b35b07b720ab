"""Mistakes that a person can mend. Each message says what is wrong and what to do, and is safe to log."""


class DeskinletError(Exception):
    pass


class SetupError(DeskinletError):
    """Settings, hooks or schema are not fit to run."""


class NotFound(DeskinletError):
    """No such source or delivery."""
