"""A storm of mail and faults against real servers, and a count of what it left."""
