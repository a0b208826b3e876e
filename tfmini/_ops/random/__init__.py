"""Random numbers and their state."""
