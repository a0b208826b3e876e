"""Arithmetic on sparse tensors. None of it makes a dense tensor, unless its result is one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import FLOAT, NUMBER, int64
from tfmini._core.errors import ArgumentError, ShapeError
from tfmini._core.indices import static_index
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops import runs
from tfmini._ops.arguments import typed
from tfmini._ops.array.cast import cast
from tfmini._ops.array.create import ones_like
from tfmini._ops.array.gather import as_indices, gather, take
from tfmini._ops.array.join import concat
from tfmini._ops.array.reorder import transpose
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.scatter_nd import tensor_scatter_nd_add
from tfmini._ops.array.shapes import ensure_shape, stop_gradient
from tfmini._ops.families import Binary, named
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


def _extreme(choose: Binary, word: str, result: list[int]) -> Callable[..., SparseTensor]:
    op = "maximum" if choose is elementwise.maximum else "minimum"
    summary = f"The {word} of each pair of elements, where an absent one counts as 0."

    @dispatchable
    @named(
        op, summary, f"tf.sparse.{op}(*map(tf.sparse.from_dense, ([-1, 2], [0, 3]))).values", result
    )
    def function(sp_a: SparseTensor, sp_b: SparseTensor, name: str | None = None) -> SparseTensor:
        a, b = sparse_input(sp_a, op, "sp_a"), sparse_input(sp_b, op, "sp_b")
        indices, places = _union(op, a, b)
        count, cut = runs.length(indices), runs.length(a.values)
        left = unsorted_segment_sum(a.values, places[:cut], count)
        right = unsorted_segment_sum(b.values, places[cut:], count)
        return a._with_components([indices, choose(left, right), a.dense_shape])

    return function


maximum = _extreme(elementwise.maximum, "greater", [0, 3])
minimum = _extreme(elementwise.minimum, "lesser", [-1, 2])


def _reduction(op: str, combine: Callable[..., Tensor], *doc: Any) -> Callable[..., Any]:
    @dispatchable
    @named(op, *doc)
    def function(
        sp_input: SparseTensor,
        axis: Operand | None = None,
        keepdims: bool | None = None,
        output_is_sparse: bool = False,
        name: str | None = None,
    ) -> SparseTensor | Tensor:
        sizes = sizes_of(x := sparse_input(sp_input, op), op)
        given = range(len(sizes)) if axis is None else static_index(axis, op, "axis")
        gone = {axis_in(x, each, op) for each in given}
        axes = [i for i in range(len(sizes)) if keepdims or i not in gone]
        kept = as_tensor([int(i not in gone) for i in axes], int64)
        indices, places = DISTINCT(take(x.indices, as_tensor(axes, int64), 1) * kept)
        values = combine(x.values, places, runs.length(indices))
        result = SparseTensor(indices, values, [1 if i in gone else sizes[i] for i in axes])
        return result if output_is_sparse else to_dense(result, validate_indices=False)

    return function


reduce_sum = _reduction(
    "reduce_sum",
    unsorted_segment_sum,
    "The sum along some axes, or all.",
    "tf.sparse.reduce_sum(tf.sparse.eye(2, 3), 0)",
    [1.0, 1.0, 0.0],
)
reduce_max = _reduction(
    "reduce_max",
    unsorted_segment_max,
    "The greatest of the elements that are present along some axes, or 0 where none is.",
    "tf.sparse.reduce_max(tf.sparse.from_dense([[-3, 0], [0, 0]]), 1)",
    [-3, 0],
)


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


def along_first(vector: Tensor, like: Tensor) -> Tensor:
    """`vector` with axes of size 1 after its own, up to the rank of `like`."""
    return reshape(vector, concat([runs.sizes_of(vector), ones_like(runs.sizes_of(like)[1:])], 0))


def combined(
    found: Tensor, weights: Tensor | None, rows: Tensor, count: runs.Count, how: str
) -> Tensor:
    """The weighted "sum", "mean" or "sqrtn" of the items of `found` that each row has."""
    shares = None if weights is None else along_first(cast(weights, found.dtype), found)
    sums = unsorted_segment_sum(found if shares is None else found * shares, rows, count)
    if how == "sum":
        return sums
    if shares is None:
        norms = along_first(cast(runs.tally(rows, count), found.dtype), found)
    else:
        norms = unsorted_segment_sum(shares if how == "mean" else shares * shares, rows, count)
    return elementwise.divide_no_nan(sums, norms if how == "mean" else elementwise.sqrt(norms))


def _by_segment(op: str, how: str, summary: str, result: list[float]) -> Callable[..., Tensor]:
    @dispatchable
    @named(op, summary, f"tf.sparse.{op}([1.0, 3.0], [0, 0, 0, 0, 1], [0, 0, 0, 0, 1])", result)
    def function(
        data: Operand,
        indices: Operand,
        segment_ids: Operand,
        num_segments: Operand | None = None,
        name: str | None = None,
        sparse_gradient: bool = False,
    ) -> Tensor:
        x = typed(op, "data", data, NUMBER if how == "sum" else FLOAT)
        rows = ensure_shape(as_indices(indices, op), [None])
        chosen = gather(x, rows) if sparse_gradient else runs.rows_at(x, rows, op)
        ids = ensure_shape(as_indices(segment_ids, op, "segment_ids"), [None])
        before = concat([[0], ids], 0)[:-1]
        unsorted = f"{op}: `segment_ids` must be sorted and not negative, but has {{}} after {{}}."
        require(ids >= before, unsorted, ids, before)
        count: Any = runs.greatest(ids, -1) + 1 if num_segments is None else num_segments
        return combined(chosen, None, ids, count, how)

    return function


_DIVIDED = "As tf.sparse.segment_sum, divided by {} of rows in each segment."
segment_sum = _by_segment(
    "segment_sum", "sum", "tf.math.segment_sum of the rows of `data` at `indices`.", [4.0, 3.0]
)
segment_mean = _by_segment("segment_mean", "mean", _DIVIDED.format("the number"), [1.0, 3.0])
segment_sqrt_n = _by_segment(
    "segment_sqrt_n", "sqrtn", _DIVIDED.format("the root of the number"), [2.0, 3.0]
)
