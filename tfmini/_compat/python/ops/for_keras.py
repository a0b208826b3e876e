"""The private ops that Keras and transformers call, in terms of public ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import tfmini as tf
from tfmini._core.convert import as_tensor, as_tensors
from tfmini._core.dtypes import DType, int64
from tfmini._core.errors import ShapeError
from tfmini._core.spec import acts_as_variable
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops.array.dynamic_slices import PASTE, WINDOW
from tfmini._ops.array.shapes import size_along
from tfmini._ops.debugging.assertions import assert_equal, assert_less_equal
from tfmini._ops.sparse.arranging import strides

BaseResourceVariable = ResourceVariable = tf.Variable


def is_resource_variable(var: object) -> bool:
    return isinstance(var, tf.Variable) or acts_as_variable(var)


def broadcast_weights(weights: Operand, values: Operand) -> Tensor:
    """`weights`, which is a scalar or has the rank of `values`, in the shape of those."""
    values = as_tensor(values, op="broadcast_weights", argument="values")
    weights = as_tensor(weights, values.dtype, op="broadcast_weights", argument="weights")
    if weights.shape.rank not in (0, None) and values.shape.rank not in (weights.shape.rank, None):
        raise ShapeError(
            f"weights can not be broadcast to values: their shapes are {weights.shape} and "
            f"{values.shape}. Pass a scalar, or weights of the same rank."
        )
    return tf.broadcast_to(weights, tf.shape(values))


def assert_splits_match(nested_splits_lists: Sequence[Sequence[Tensor]]) -> list[object]:
    first, *others = nested_splits_lists
    message = "The ragged tensors must have rows of the same lengths."
    if any(len(other) != len(first) for other in others):
        raise ShapeError(message)
    return [assert_equal(a, b, message) for other in others for a, b in zip(first, other)]


def map_fn(fn: Callable[..., object], elems: object, dtype: object = None) -> object:
    return tf.map_fn(fn, elems, fn_output_signature=dtype)


def dynamic_slice(input: Operand, start_indices: Operand, size_indices: Operand) -> Tensor:
    """A block of `input`, whose corner moves as far as it must to fit."""
    sizes = tf.cast(size_indices, int64)
    start = tf.clip_by_value(tf.cast(start_indices, int64), 0, tf.shape(input, int64) - sizes)
    return tf.slice(input, start, sizes)


def dynamic_update_slice(operand: Operand, update: Operand, start_indices: Operand) -> Tensor:
    """`operand` with `update` written in at a corner, which moves as far as it must to fit."""
    op = "slice_update"
    x, part = as_tensors(op, operand=operand, update=update)
    start = tf.cast(as_tensor(start_indices, op=op, argument="start_indices"), int64)
    rank = x.shape.rank
    if rank is None or part.shape.rank != rank or not start.shape.is_compatible_with([rank]):
        raise ShapeError(
            f"{op}: the operand, the update and the start have shapes {x.shape}, {part.shape} and "
            f"{start.shape}. Pass two tensors of one known rank, and a start for each axis."
        )
    room = tf.shape(x, int64) - tf.shape(part, int64)
    assert_less_equal(-room, tf.cast(0, int64), f"{op}: the update is larger than the operand.")
    start = tf.clip_by_value(start, 0, room)

    def pasted(x: Tensor, axis: int) -> Tensor:
        if axis == rank:
            return part
        if x.shape[axis] is not None and x.shape[axis] == part.shape[axis]:
            return pasted(x, axis + 1)
        window = WINDOW(x, start[axis], axis=axis, length=size_along(part, axis))
        return PASTE(x, pasted(window, axis + 1), start[axis], axis=axis, add=False)

    return pasted(x, 0)


class Entries(NamedTuple):
    """A sparse matrix, or a batch of them."""

    indices: Tensor
    values: Tensor
    dense_shape: Tensor


sparse_tensor_to_csr_sparse_matrix = Entries


def csr_sparse_matrix_to_sparse_tensor(entries: Entries, dtype: DType) -> Entries:
    return entries


def sparse_matrix_sparse_mat_mul(a: Entries, b: Entries, type: DType) -> Entries:
    """The matrix product: each entry of `a` meets the entries in the matching row of `b`."""
    rows = b.dense_shape[:-1]
    assert_equal(
        tf.concat([a.dense_shape[:-2], a.dense_shape[-1:]], 0),
        rows,
        "matmul: the sparse matrices' batch sizes and inner sizes must be equal.",
    )
    wanted = tf.reduce_sum(tf.concat([a.indices[:, :-2], a.indices[:, -1:]], 1) * strides(rows), 1)
    row_of = tf.reduce_sum(b.indices[:, :-1] * strides(rows), 1)
    order, ordered = tf.argsort(row_of, stable=True), tf.sort(row_of)
    first, last = (tf.searchsorted(ordered, wanted, side) for side in ("left", "right"))
    left = tf.repeat(tf.range(tf.size(wanted)), last - first)
    offsets = first - tf.cumsum(last - first, exclusive=True)
    right = tf.gather(order, tf.range(tf.size(left)) + tf.gather(offsets, left))

    sizes = tf.concat([a.dense_shape[:-1], b.dense_shape[-1:]], 0)
    places = tf.concat([tf.gather(a.indices[:, :-1], left), tf.gather(b.indices[:, -1:], right)], 1)
    flat = tf.reduce_sum(places * strides(sizes), 1)
    order = tf.argsort(flat, stable=True)
    found, segments = tf.unique(tf.gather(flat, order))
    terms = tf.gather(tf.gather(a.values, left) * tf.gather(b.values, right), order)
    values = tf.math.unsorted_segment_sum(terms, segments, tf.size(found))
    return Entries(found[:, None] // strides(sizes) % sizes, values, sizes)
