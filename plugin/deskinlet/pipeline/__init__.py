"""From a mail's bytes to the host's conversation: the gate, threading and the hook calls."""
