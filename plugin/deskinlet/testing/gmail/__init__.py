"""The parts of `GmailSimulator`: Gmail, Google's OAuth and Pub/Sub push, for Google's own client."""

from deskinlet.testing.gmail.context import Quirks
from deskinlet.testing.gmail.mailbox import Mailbox

__all__ = ["Mailbox", "Quirks"]
