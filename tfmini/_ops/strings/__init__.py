"""Ops on strings, which stay on the host."""
