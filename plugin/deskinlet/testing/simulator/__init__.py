"""Gmail, Google's OAuth and Pub/Sub push, simulated on loopback for Google's own client."""

from deskinlet.testing.simulator.gmail import GmailSimulator
from deskinlet.testing.simulator.mailbox import Mailbox
from deskinlet.testing.simulator.pubsub import Push
from deskinlet.testing.simulator.quirks import Quirks

__all__ = ["GmailSimulator", "Mailbox", "Push", "Quirks"]
