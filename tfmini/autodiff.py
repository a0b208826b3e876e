"""Derivatives, backwards and forwards."""

from tfmini._autodiff.forward import ForwardAccumulator
from tfmini._autodiff.tape import GradientTape
from tfmini._core import missing as _missing

__getattr__, __dir__ = _missing.namespace(__name__)
