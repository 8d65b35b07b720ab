"""Helpers for a host's tests, and the simulators of Gmail and Microsoft 365."""

from deskinlet.testing.clock import ManualClock
from deskinlet.testing.messages import deliver, make_message
from deskinlet.testing.microsoft import MicrosoftSimulator
from deskinlet.testing.simulator import GmailSimulator

__all__ = ["GmailSimulator", "ManualClock", "MicrosoftSimulator", "deliver", "make_message"]
