"""Dropout with other sources of randomness."""

from tfmini import _missing
from tfmini._ops.nn.layers import general_dropout, stateless_dropout

__getattr__, __dir__ = _missing.namespace(__name__)
