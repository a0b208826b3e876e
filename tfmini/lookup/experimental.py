"""Tables that change."""

from tfmini import _missing
from tfmini._ops.lookup.mutable import MutableHashTable

__getattr__, __dir__ = _missing.namespace(__name__)
