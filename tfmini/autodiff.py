"""Derivatives, backwards and forwards."""

from tfmini import _missing
from tfmini._autodiff.forward import ForwardAccumulator
from tfmini._autodiff.tape import GradientTape

__getattr__, __dir__ = _missing.namespace(__name__)
