"""Part of the root export list."""
