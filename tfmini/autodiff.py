"""Derivatives, backwards and forwards."""

from tfmini._autodiff.tape import ForwardAccumulator, GradientTape
