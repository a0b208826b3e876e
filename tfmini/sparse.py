"""Sparse tensors, as far as input pipelines need them."""

from tfmini._core import missing as _missing
from tfmini._ops.sparse.tensor import SparseTensor, from_dense, reorder, to_dense

__getattr__, __dir__ = _missing.namespace(__name__)
