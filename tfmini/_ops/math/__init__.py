"""Arithmetic, elementwise functions, reductions and sorting."""
