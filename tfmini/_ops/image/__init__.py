"""Ops on decoded images."""
