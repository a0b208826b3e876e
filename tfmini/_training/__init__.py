"""Modules, initializers, moving averages and distribution."""
