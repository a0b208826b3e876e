"""Reductions of ragged tensors, as reductions over segments of their values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from tfmini._core import dtypes
from tfmini._core.dispatch import dispatch_for
from tfmini._core.errors import ArgumentError, ShapeError
from tfmini._core.indices import static_index
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops import runs
from tfmini._ops.array.cast import cast
from tfmini._ops.array.create import ones_like, zeros
from tfmini._ops.array.gather import take
from tfmini._ops.array.masks import boolean_mask
from tfmini._ops.array.shapes import expand_dims, reshape_like, stop_gradient
from tfmini._ops.linalg.matmul import matmul
from tfmini._ops.math import reductions, segments
from tfmini._ops.math.counting import bincount
from tfmini._ops.math.cumulative import cumprod, cumsum
from tfmini._ops.math.elementwise import exp, log, maximum, sqrt
from tfmini._ops.math.reduce import reduce_sum
from tfmini._ops.nn.softmax import log_softmax, softmax
from tfmini._ops.ragged.indexing import grouped, take_rows
from tfmini._ops.ragged.partition import RowPartition
from tfmini._ops.ragged.tensor import (
    Ragged,
    RaggedOperand,
    RaggedTensor,
    as_ragged_or_tensor,
    axis_of,
    common_splits_dtype,
    rank_of,
    row_count,
    with_ragged_rank,
)
from tfmini._ops.runs import Count
from tfmini._ops.sparse.counting import dense_bincount

Combine: TypeAlias = Callable[[Tensor, Tensor, Count], Tensor]  # data, ids, the number of segments


def by_segment(combine: Combine, x: Ragged, ids: Tensor, count: Count) -> Ragged:
    """The rows of `x` combined by id. Ragged ones give a row as long as the longest of them."""
    if not isinstance(x, RaggedTensor):
        return combine(x, ids, count)
    width = x._rows._width
    if width is None:
        longest = maximum(segments.unsorted_segment_max(x._rows.row_lengths(), ids, count), 0)
        rows = RowPartition(runs.splits_of(longest))
    else:
        rows = grouped(x, count, width)._rows
    owners, places = x._coordinates()
    inner = take(rows.row_splits(), take(ids, owners, 0), 0) + places
    return RaggedTensor(by_segment(combine, x.values, inner, rows.nvals()), rows)


def reduced(dense: Any, combine: Combine, x: Any, axis: Any, keepdims: Any) -> Any:
    """`dense(x, axis)` for a ragged `x`."""
    op = dense.__name__
    if axis is None:
        result = dense(x.flat_values, None)
        return result[(None,) * rank_of(x, op)] if keepdims else result
    axes = sorted(axis_of(x, each, op) for each in static_index(axis, op, "axis"))
    if len(set(axes)) < len(axes):
        raise ShapeError(f"{op}: `axis` is {axes}, which names an axis twice.")
    for each in axes[::-1]:
        x = _along(dense, combine, x, each)
        x = expand_dims(x, each) if keepdims else x
    return x


def _along(dense: Callable[..., Tensor], combine: Combine, x: Ragged, axis: int) -> Ragged:
    if not isinstance(x, RaggedTensor):
        return dense(x, axis)
    if axis > 1:
        return RaggedTensor(_along(dense, combine, x.values, axis - 1), x._rows)
    if axis:
        return by_segment(combine, x.values, x.value_rowids(), x._rows._count())
    return by_segment(combine, x.values, x._coordinates()[1], x._bounds()[1])


def _logical(extreme: Combine) -> Combine:
    return lambda x, ids, count: extreme(cast(x, dtypes.int8), ids, count) > 0


def _register(dense: Callable[..., Tensor], combine: Combine) -> None:
    dispatch_for(dense, RaggedTensor)(
        lambda input_tensor, axis, keepdims: reduced(dense, combine, input_tensor, axis, keepdims)
    )


_register(reduce_sum, segments.unsorted_segment_sum)
_register(reductions.reduce_prod, segments.unsorted_segment_prod)
_register(reductions.reduce_max, segments.unsorted_segment_max)
_register(reductions.reduce_min, segments.unsorted_segment_min)
_register(reductions.reduce_any, _logical(segments.unsorted_segment_max))
_register(reductions.reduce_all, _logical(segments.unsorted_segment_min))


@dispatch_for(reductions.reduce_mean, RaggedTensor)
def _mean(input_tensor: Any, axis: Operand, keepdims: bool) -> Any:
    x = input_tensor
    wide = cast(x, dtypes.float32) if x.dtype.is_floating and x.dtype.size < 4 else x
    mean = reduce_sum(wide, axis, keepdims) / reduce_sum(ones_like(wide), axis, keepdims)
    return mean if wide is x else cast(mean, x.dtype)


@dispatch_for(reductions.reduce_variance, RaggedTensor)
def _variance(input_tensor: Any, axis: Operand, keepdims: bool) -> Any:
    dtype = input_tensor.dtype
    if dtype.is_complex:
        raise ArgumentError(
            "reduce_variance: a RaggedTensor must be real. Split it into its parts."
        )
    x: Any = cast(input_tensor, dtypes.float64)  # where the difference loses no digit that counts
    mean = _mean(x, axis, keepdims)
    variance = maximum(_mean(x * x, axis, keepdims) - mean * mean, 0)
    return cast(variance, dtype) if dtype.is_floating else variance


@dispatch_for(reductions.reduce_std, RaggedTensor)
def _std(input_tensor: Any, axis: Operand, keepdims: bool) -> Ragged:
    return sqrt(_variance(input_tensor, axis, keepdims))


def _register_segments(combine: Callable[..., Tensor]) -> None:
    @dispatch_for(combine, RaggedTensor)
    def handler(data: RaggedOperand, segment_ids: Operand, num_segments: Operand) -> Ragged:
        op = combine.__name__
        x, ids = as_ragged_or_tensor(data, op, "data"), as_ragged_or_tensor(segment_ids, op, "ids")
        dtype = common_splits_dtype(x, ids)
        while isinstance(ids, RaggedTensor) or rank_of(ids, op) > 1:
            outer, inner = with_ragged_rank(x, 1, dtype), with_ragged_rank(ids, 1, dtype)
            outer._rows._require_same(inner._rows, op, "`data` and `segment_ids`")
            x, ids = outer.values, inner.values
        found, count = runs.length(ids), row_count(x)
        runs.require(found == count, f"{op}: there are {{}} ids for {{}} rows.", found, count)
        kept = boolean_mask(runs.counting(count), ids >= 0)
        total = runs.as_count(num_segments, dtype, op, "num_segments")
        return by_segment(combine, take_rows(x, kept), take(ids, kept, 0), total)


for _name in ("sum", "max", "min", "mean", "prod"):
    _register_segments(getattr(segments, f"unsorted_segment_{_name}"))


def _shifted(logits: Any, axis: Operand) -> Any:
    return logits - stop_gradient(reductions.reduce_max(logits, axis, True))


def _register_softmax(dense: Callable[..., Tensor], of_shifted: Callable[[Any, int], Any]) -> None:
    @dispatch_for(dense, RaggedTensor)
    def handler(logits: RaggedTensor, axis: Operand) -> Ragged:
        axis = axis_of(logits, -1 if axis is None else axis, dense.__name__)
        if axis > logits.ragged_rank:
            return logits.with_flat_values(dense(logits.flat_values, axis - logits.ragged_rank))
        return of_shifted(_shifted(logits, axis), axis)


_register_softmax(softmax, lambda x, axis: exp(x) / reduce_sum(exp(x), axis, True))
_register_softmax(log_softmax, lambda x, axis: x - log(reduce_sum(exp(x), axis, True)))


def _register_scan(dense: Callable[..., Tensor], neutral: int) -> None:
    @dispatch_for(dense, RaggedTensor)
    def handler(x: RaggedTensor, axis: Operand, **how: Any) -> RaggedTensor:
        axis = axis_of(x, axis, dense.__name__)
        if axis > 1:
            return x.with_values(dense(x.values, axis - 1, **how))
        padded = dense(x.to_tensor(zeros([], x.dtype) + neutral), axis, **how)
        found = RaggedTensor.from_tensor(padded, x.nested_row_lengths())
        return x.with_flat_values(reshape_like(found.flat_values, x.flat_values))


_register_scan(cumsum, 0)
_register_scan(cumprod, 1)


@dispatch_for(matmul, RaggedTensor)
def _matmul(a: Any, b: Any, **how: Any) -> Ragged:
    """Ragged rows times one matrix. Other products are made row by row, with tf.map_fn."""
    is_simple = isinstance(a, RaggedTensor) and not isinstance(b, RaggedTensor)
    if not is_simple or how["transpose_a"] or how["adjoint_a"] or a.flat_values.ndim == 1:
        return NotImplemented
    b = as_ragged_or_tensor(b, "matmul", "b", a.dtype)
    return a.with_flat_values(matmul(a.flat_values, b, **how)) if b.ndim == 2 else NotImplemented


dispatch_for(bincount, RaggedTensor)(dense_bincount)
