"""Ops that make, index and rearrange tensors."""
