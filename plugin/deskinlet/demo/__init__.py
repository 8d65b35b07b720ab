"""`deskinlet demo`: a sample desk, a simulated Gmail, and some bad luck between them."""
