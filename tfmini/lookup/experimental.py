"""Tables that change."""

from tfmini._core import missing as _missing
from tfmini._ops.lookup.mutable import MutableHashTable

__getattr__, __dir__ = _missing.namespace(__name__)
