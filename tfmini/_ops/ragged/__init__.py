"""Ragged tensors, as ops on their dense parts. Importing any of it registers all the handlers."""

from tfmini._ops.ragged import arranging, broadcasting, conversion, indexing, reductions, shape
from tfmini._ops.ragged.spec import RaggedTensorSpec
from tfmini._ops.ragged.tensor import RaggedTensor
