"""Pure functions from a mail's bytes to values."""

from deskinlet.mail.limits import MAX_BYTES, LimitExceeded
from deskinlet.mail.ours import Ours
from deskinlet.mail.reading import Mail, Summary, parse, summarize
from deskinlet.mail.rendering import render_html

__all__ = ["MAX_BYTES", "LimitExceeded", "Mail", "Ours", "Summary", "parse", "render_html", "summarize"]
