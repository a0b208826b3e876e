"""Dtypes, errors, sizes and shapes, tensors, and the one door that every op passes."""
