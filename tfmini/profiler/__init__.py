"""Profiles for TensorBoard."""

from tfmini.profiler import experimental
