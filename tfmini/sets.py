"""Sets, along the last axis of tensors."""

from tfmini import _missing
from tfmini._ops.sparse.sets import difference, intersection, size, union

__getattr__, __dir__ = _missing.namespace(__name__)
