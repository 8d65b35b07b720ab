"""Where reading stops. Each limit is far above real mail."""

MAX_BYTES = 100 * 2**20
MAX_HEADER_BYTES = 2**20
MAX_DEPTH = 100
MAX_PARTS = 5000


class LimitExceeded(Exception):
    """A mail is past a limit. The text names the limit and holds nothing of the mail."""
