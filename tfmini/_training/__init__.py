"""Modules, initializers, optimizers and distribution."""
