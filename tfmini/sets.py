"""Sets, along the last axis of tensors."""

from tfmini._core import missing as _missing
from tfmini._ops.sparse.sets import difference, intersection, size, union

__getattr__, __dir__ = _missing.namespace(__name__)
