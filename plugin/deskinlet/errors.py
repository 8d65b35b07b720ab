"""What a person can mend. Each message says what is wrong and what to do."""


class DeskinletError(Exception):
    """Its text may quote what somebody typed, so it is shown but never logged."""


class Fault(DeskinletError):
    """Its text is wholly ours, and so may be logged."""


class SetupError(Fault):
    """Settings, hooks or schema are not fit to run."""


class NotFound(DeskinletError):
    """No such source or delivery."""
