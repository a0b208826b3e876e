"""Derivatives, backwards and forwards."""

from tfmini import _missing
from tfmini._autodiff.tape import ForwardAccumulator, GradientTape

__getattr__, __dir__ = _missing.namespace(__name__)
