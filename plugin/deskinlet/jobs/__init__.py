"""What is due, and one slice of each kind of work."""
