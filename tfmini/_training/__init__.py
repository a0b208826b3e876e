"""Modules, initializers, optimizers and checkpoints."""
