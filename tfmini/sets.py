"""Sets, along the last axis of tensors."""

from tfmini._ops.sparse.sets import difference, intersection, size, union
