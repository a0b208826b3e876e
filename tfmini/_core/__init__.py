"""Dtypes, errors, sizes and shapes, tensors, and the one call that every op passes."""
