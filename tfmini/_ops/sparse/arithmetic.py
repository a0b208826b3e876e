"""Arithmetic on sparse tensors. None of it makes a dense tensor, unless its result is one."""

from __future__ import annotations

from typing import Any

from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import int64
from tfmini._core.errors import ArgumentError, ShapeError
from tfmini._core.indices import static_index
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops import runs
from tfmini._ops.array.cast import cast
from tfmini._ops.array.create import ones_like
from tfmini._ops.array.gather import as_indices, gather, take
from tfmini._ops.array.join import concat
from tfmini._ops.array.reorder import transpose
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.scatter_nd import tensor_scatter_nd_add
from tfmini._ops.array.shapes import ensure_shape, stop_gradient
from tfmini._ops.math import elementwise
from tfmini._ops.math.arithmetic import conj
from tfmini._ops.math.segments import unsorted_segment_max, unsorted_segment_sum
from tfmini._ops.runs import require
from tfmini._ops.sparse.arranging import axis_in, retain
from tfmini._ops.sparse.tensor import (
    DISTINCT,
    SparseTensor,
    reorder,
    sizes_of,
    sparse_input,
    to_dense,
)


def _same_shape(op: str, a: SparseTensor, b: SparseTensor | Tensor) -> None:
    if not a.shape.is_compatible_with(b.shape):
        raise ShapeError(f"{op}: the shapes {a.shape} and {b.shape} differ, and do not broadcast.")
    if not (a.shape.is_fully_defined() and b.shape.is_fully_defined()):
        other = b.dense_shape if isinstance(b, SparseTensor) else runs.sizes_of(b)
        differ = f"{op}: the operands have the sizes {{}} and {{}}, and do not broadcast."
        require(a.dense_shape == other, differ, a.dense_shape, other)


def _union(op: str, a: SparseTensor, b: SparseTensor) -> list[Tensor]:
    """The indices of both, and the place among them of each element of `a` and then of `b`."""
    _same_shape(op, a, b)
    return DISTINCT(concat([a.indices, b.indices], 0))


def _aligned(op: str, a: SparseTensor, b: SparseTensor) -> tuple[SparseTensor, Tensor]:
    """`a` at the indices of both, and the values of `b` there."""
    indices, places = _union(op, a, b)
    count, cut = runs.length(indices), runs.length(a.values)
    left = unsorted_segment_sum(a.values, places[:cut], count)
    right = unsorted_segment_sum(b.values, places[cut:], count)
    return a._with_components([indices, left, a.dense_shape]), right


@dispatchable
def add(a: Any, b: Any, threshold: Operand = 0) -> SparseTensor | Tensor:
    """The sum of tensors of one shape: sparse if both are. Sums below `threshold` are dropped.

    >>> tf.sparse.add(tf.sparse.eye(2), tf.sparse.eye(2)).values.numpy().tolist()
    [2.0, 2.0]
    """
    a, b = (a, b) if isinstance(a, SparseTensor) else (b, a)
    x = sparse_input(a, "add", "a` or `b")
    if not isinstance(b, SparseTensor):
        _same_shape("add", x, dense := as_tensor(b, hint=x.dtype, op="add", argument="b"))
        return tensor_scatter_nd_add(dense, x.indices, x.values)
    if x.dtype is not b.dtype:
        raise ArgumentError(f"add: `a` is {x.dtype.name} and `b` is {b.dtype.name}. Use tf.cast.")
    indices, places = _union("add", x, b)
    sums = unsorted_segment_sum(concat([x.values, b.values], 0), places, runs.length(indices))
    total = x._with_components([indices, sums, x.dense_shape])
    if isinstance(threshold, int | float) and threshold <= 0:
        return total
    alone = runs.tally(places, runs.length(sums)) == 1
    return retain(total, alone | (abs(total.values) >= threshold))


@dispatchable
def maximum(sp_a: SparseTensor, sp_b: SparseTensor, name: str | None = None) -> SparseTensor:
    """The greater of each pair of elements, where an absent one counts as 0.

    >>> tf.sparse.maximum(*map(tf.sparse.from_dense, ([-1, 2], [0, 3]))).values.numpy()
    array([0, 3], dtype=int32)
    """
    op = "maximum"
    left, right = _aligned(op, sparse_input(sp_a, op, "sp_a"), sparse_input(sp_b, op, "sp_b"))
    return left.with_values(elementwise.maximum(left.values, right))


@dispatchable
def minimum(sp_a: SparseTensor, sp_b: SparseTensor, name: str | None = None) -> SparseTensor:
    """The lesser of each pair of elements, where an absent one counts as 0.

    >>> tf.sparse.minimum(tf.sparse.from_dense([1, 2]), tf.sparse.from_dense([0, 3])).values.numpy()
    array([0, 2], dtype=int32)
    """
    op = "minimum"
    left, right = _aligned(op, sparse_input(sp_a, op, "sp_a"), sparse_input(sp_b, op, "sp_b"))
    return left.with_values(elementwise.minimum(left.values, right))


def _reduced(op: str, combine: Any, x: SparseTensor, axis: Any, keepdims: Any, sparse: bool) -> Any:
    sizes = sizes_of(sparse_input(x, op), op)
    named = range(len(sizes)) if axis is None else static_index(axis, op, "axis")
    gone = {axis_in(x, each, op) for each in named}
    axes = [i for i in range(len(sizes)) if keepdims or i not in gone]
    kept = as_tensor([int(i not in gone) for i in axes], int64)
    indices, places = DISTINCT(take(x.indices, as_tensor(axes, int64), 1) * kept)
    values = combine(x.values, places, runs.length(indices))
    result = SparseTensor(indices, values, [1 if i in gone else sizes[i] for i in axes])
    return result if sparse else to_dense(result, validate_indices=False)


@dispatchable
def reduce_sum(
    sp_input: SparseTensor,
    axis: Operand | None = None,
    keepdims: bool | None = None,
    output_is_sparse: bool = False,
    name: str | None = None,
) -> Any:
    """The sum along some axes, or all.

    >>> tf.sparse.reduce_sum(tf.sparse.eye(2, 3), 0).numpy().tolist()
    [1.0, 1.0, 0.0]
    """
    return _reduced("reduce_sum", unsorted_segment_sum, sp_input, axis, keepdims, output_is_sparse)


@dispatchable
def reduce_max(
    sp_input: SparseTensor,
    axis: Operand | None = None,
    keepdims: bool | None = None,
    output_is_sparse: bool = False,
    name: str | None = None,
) -> SparseTensor | Tensor:
    """The greatest of the elements that are present along some axes, or 0 where none is.

    >>> tf.sparse.reduce_max(tf.sparse.from_dense([[-3, 0], [0, 0]]), 1).numpy().tolist()
    [-3, 0]
    """
    return _reduced("reduce_max", unsorted_segment_max, sp_input, axis, keepdims, output_is_sparse)


@dispatchable
def softmax(sp_input: SparseTensor, name: str | None = None) -> SparseTensor:
    """The softmax of the elements that are present along the last axis.

    >>> tf.sparse.softmax(tf.sparse.from_dense([[3.0, 0.0, 3.0]])).values.numpy().tolist()
    [0.5, 0.5]
    """
    x = reorder(sparse_input(sp_input, "softmax"))
    rows, places = DISTINCT(x.indices[:, :-1])
    highest = stop_gradient(unsorted_segment_max(x.values, places, runs.length(rows)))
    raised = elementwise.exp(x.values - take(highest, places, 0))
    totals = unsorted_segment_sum(raised, places, runs.length(rows))
    return x.with_values(raised / take(totals, places, 0))


@dispatchable
def sparse_dense_matmul(
    sp_a: Any, b: Any, adjoint_a: bool = False, adjoint_b: bool = False, name: str | None = None
) -> Tensor:
    """The product of two matrices, of which one is sparse.

    >>> tf.sparse.sparse_dense_matmul(tf.sparse.eye(1, 2), [[3.0], [4.0]]).numpy().tolist()
    [[3.0]]
    """
    op = "sparse_dense_matmul"
    if isinstance(b, SparseTensor) and not isinstance(sp_a, SparseTensor):
        return transpose(sparse_dense_matmul(b, sp_a, not adjoint_b, not adjoint_a), conjugate=True)
    x = sparse_input(sp_a, op, "sp_a")
    dense = as_tensor(b, hint=x.dtype, op=op, argument="b")
    if x.shape.rank not in (2, None) or dense.ndim not in (2, None):
        raise ShapeError(f"{op}: the operands have shapes {x.shape} and {dense.shape}, not rank 2.")
    dense = ensure_shape(dense, [None, None])
    dense = transpose(dense, conjugate=True) if adjoint_b else dense
    outer, inner = (1, 0) if adjoint_a else (0, 1)
    sizes, depth = sizes_of(x, op, 2), runs.length(dense)
    misfit = f"{op}: the inner sizes are {{}} and {{}}, but must be equal. Check the adjoints."
    require(sizes[inner] == depth, misfit, sizes[inner], depth)
    rows, weights = x.indices[:, outer], conj(x.values) if adjoint_a else x.values
    require(rows >= 0, f"{op}: `sp_a` has the index {{}}, which is negative.", rows)
    products = runs.rows_at(dense, x.indices[:, inner], op) * weights[:, None]
    return unsorted_segment_sum(products, rows, sizes[outer])


def _by_segment(
    op: str, data: Any, indices: Any, segment_ids: Any, count: Any, sparse_gradient: bool
) -> tuple[Tensor, Tensor]:
    """The sum of the chosen rows in each segment, and their number, which broadcasts with it."""
    x, rows = as_tensor(data, op=op, argument="data"), ensure_shape(as_indices(indices, op), [None])
    chosen = gather(x, rows) if sparse_gradient else runs.rows_at(x, rows, op)
    ids = ensure_shape(as_indices(segment_ids, op, "segment_ids"), [None])
    if not chosen.dtype.is_floating and op != "segment_sum":
        raise ArgumentError(
            f"{op}: `data` is {chosen.dtype.name}, but must be floats. Use tf.cast."
        )
    before = concat([[0], ids], 0)[:-1]
    unsorted = f"{op}: `segment_ids` must be sorted and not negative, but has {{}} after {{}}."
    require(ids >= before, unsorted, ids, before)
    count = runs.greatest(ids, -1) + 1 if count is None else count
    numbers = cast(elementwise.maximum(runs.tally(ids, count), 1), chosen.dtype)
    return unsorted_segment_sum(chosen, ids, count), along_first(numbers, chosen)


def along_first(vector: Tensor, like: Tensor) -> Tensor:
    """`vector` with axes of size 1 after its own, up to the rank of `like`."""
    return reshape(vector, concat([runs.sizes_of(vector), ones_like(runs.sizes_of(like)[1:])], 0))


@dispatchable
def segment_sum(
    data: Operand,
    indices: Operand,
    segment_ids: Operand,
    num_segments: Operand | None = None,
    name: str | None = None,
    sparse_gradient: bool = False,
) -> Tensor:
    """tf.math.segment_sum of the rows of `data` at `indices`.

    >>> tf.sparse.segment_sum([1, 2, 3], [0, 2, 2], [0, 0, 1]).numpy().tolist()
    [4, 3]
    """
    return _by_segment("segment_sum", data, indices, segment_ids, num_segments, sparse_gradient)[0]


@dispatchable
def segment_mean(
    data: Operand,
    indices: Operand,
    segment_ids: Operand,
    num_segments: Operand | None = None,
    name: str | None = None,
    sparse_gradient: bool = False,
) -> Tensor:
    """As tf.sparse.segment_sum, divided by the number of rows in each segment.

    >>> tf.sparse.segment_mean([1.0, 2.0, 3.0], [0, 2, 2], [0, 0, 1]).numpy().tolist()
    [2.0, 3.0]
    """
    sums, numbers = _by_segment(
        "segment_mean", data, indices, segment_ids, num_segments, sparse_gradient
    )
    return sums / numbers


@dispatchable
def segment_sqrt_n(
    data: Operand,
    indices: Operand,
    segment_ids: Operand,
    num_segments: Operand | None = None,
    name: str | None = None,
    sparse_gradient: bool = False,
) -> Tensor:
    """As tf.sparse.segment_sum, divided by the root of the number of rows in each segment.

    >>> tf.sparse.segment_sqrt_n([3.0], [0, 0, 0, 0], [0, 0, 0, 0]).numpy().tolist()
    [6.0]
    """
    sums, numbers = _by_segment(
        "segment_sqrt_n", data, indices, segment_ids, num_segments, sparse_gradient
    )
    return sums / elementwise.sqrt(numbers)
