"""Sparse tensors, as ops on their dense parts. Importing any of it registers all the handlers."""

from tfmini._ops.sparse import counting, tensor
