"""Dropout without state."""

from tfmini import _missing
from tfmini._ops.nn.layers import stateless_dropout

__getattr__, __dir__ = _missing.namespace(__name__)
