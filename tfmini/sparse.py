"""Sparse tensors."""

from tfmini._ops.sparse.arithmetic import (
    add,
    maximum,
    minimum,
    reduce_max,
    reduce_sum,
    segment_mean,
    segment_sqrt_n,
    segment_sum,
    softmax,
    sparse_dense_matmul,
)
from tfmini._ops.sparse.arranging import (
    concat,
    expand_dims,
    eye,
    fill_empty_rows,
    map_values,
    reset_shape,
    reshape,
    retain,
    split,
    to_indicator,
    transpose,
)
from tfmini._ops.sparse.arranging import slice_ as slice
from tfmini._ops.sparse.counting import bincount
from tfmini._ops.sparse.crosses import cross, cross_hashed
from tfmini._ops.sparse.tensor import SparseTensor, from_dense, reorder, to_dense
