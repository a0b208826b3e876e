"""Reductions over the rows that share an id."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from tfmini._core import rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import INEXACT, NUMBER, REAL, SIGNED, DTypeSet, int64
from tfmini._core.op import Array, Check, Fault, Namespace, Op
from tfmini._core.sizes import Shape, is_nonnegative, unknown
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.arguments import count_in, fault_in
from tfmini._ops.array.cast import cast
from tfmini._ops.array.create import ones_like
from tfmini._ops.array.gather import as_indices
from tfmini._ops.array.scatter import as_positions, combined_at
from tfmini._ops.array.select import select
from tfmini._ops.array.shapes import ensure_shape, size_along
from tfmini._ops.families import named
from tfmini._ops.math.arithmetic import conj, for_true_division, quotient, truncated_quotient
from tfmini._ops.math.elementwise import maximum, sqrt
from tfmini._ops.math.precision import widened

_IDS = DTypeSet(*SIGNED.members, shared=False)
_UFUNCS = {"add": np.add, "max": np.maximum, "min": np.minimum, "multiply": np.multiply}


def _segment_rule(data: Value, ids: Value, *, num_segments: Shape) -> Shape:
    count = count_in(num_segments, "num_segments")
    row = rules.under_ids(data.shape, ids.shape, ("data", "segment_ids"))
    return None if row is None else (count if is_nonnegative(count) else unknown(), *row)


def _find_bad_id(xp: Namespace, data: Value, ids: Array, *, num_segments: tuple[int]) -> Fault:
    why = f"must be below `num_segments`, which is {num_segments[0]}; a negative id drops its row."
    return fault_in(ids >= np.int64(num_segments[0]), "segment_ids", ids, why)


def _combined(xp: Namespace, how: str, start: object, data: Array, ids: Array, count: int) -> Array:
    """The rows of `data` combined by id. Ids out of range are dropped."""
    row, ids = data.shape[ids.ndim :], as_positions(ids)
    if xp is not np:
        places = xp.full((count, *row), start, data.dtype).at[ids]
        return getattr(places, how)(data, mode="drop", wrap_negative_indices=False)
    if ids.min(initial=0) < 0 or ids.max(initial=0) >= count:
        ids = np.where((ids >= 0) & (ids < count), ids, count)
    result = np.full((count + 1, *row), start, data.dtype)
    return combined_at(_UFUNCS[how], result, (ids.ravel(),), data)[:-1]


def _row_counts(xp: Namespace, ids: Array, like: Array) -> Array:
    """How many rows each segment has, in a shape that broadcasts against the result, `like`."""
    counts = _combined(xp, "add", 0, xp.ones(ids.shape, np.int64), ids, len(like))
    return counts.reshape(-1, *[1] * (like.ndim - 1))


def _per_row(xp: Namespace, totals: Array, ids: Array) -> Array:
    counts = xp.maximum(_row_counts(xp, ids, totals), 1).astype(totals.dtype)
    return (truncated_quotient if totals.dtype.kind in "iu" else quotient)(xp, totals, counts)


def _sum_op(name: str, mean: bool) -> Op:
    def kernel(xp: Namespace, data: Array, ids: Array, *, num_segments: tuple[int]) -> Array:
        if mean and data.dtype.kind in "iu":
            data = data.astype(f"{data.dtype.kind}8")
        totals = _combined(xp, "add", 0, widened(data), ids, num_segments[0])
        return _per_row(xp, totals, ids) if mean else totals

    def gradient(g: Tensor, _: Tensor, data: Tensor, ids: Tensor, **attrs: object) -> Tensor:
        return _SPREAD(g, ids, mean=mean)

    return _declared(name, NUMBER, kernel, gradient, costly=True)


def _extreme_op(name: str, how: str, empty_is_zero: bool) -> Op:
    def kernel(xp: Namespace, data: Array, ids: Array, *, num_segments: tuple[int]) -> Array:
        whole = data.dtype.kind in "iu"
        info = np.iinfo(data.dtype) if whole else ml_dtypes.finfo(data.dtype)
        data = widened(data)
        start = data.dtype.type(info.min if how == "max" else info.max)
        if empty_is_zero and not whole:
            start = data.dtype.type(math.copysign(math.inf, start))
        result = _combined(xp, how, start, data, ids, num_segments[0])
        return xp.where(_row_counts(xp, ids, result) > 0, result, 0) if empty_is_zero else result

    # The gradient compares `data` with the result. A backward pass may compute `data` again, and
    # round it differently, so it must compute the result again too.
    return _declared(name, REAL, kernel, _extreme_gradient, costly=False)


def _extreme_gradient(g: Tensor, y: Tensor, data: Tensor, ids: Tensor, **attrs: object) -> Tensor:
    """Elements that tie share the gradient."""
    chosen = cast(data == _SPREAD(y, ids, mean=False), data.dtype)
    return chosen * _SPREAD(g / maximum(_SUM(chosen, ids, **attrs), 1), ids, mean=False)


def _product_op(name: str) -> Op:
    def kernel(xp: Namespace, data: Array, ids: Array, *, num_segments: tuple[int]) -> Array:
        return _combined(xp, "multiply", 1, widened(data), ids, num_segments[0])

    return _declared(name, NUMBER, kernel, _product_gradient, costly=True)


def _product_gradient(g: Tensor, y: Tensor, data: Tensor, ids: Tensor, **attrs: object) -> Tensor:
    """The product of the others. Dividing cannot find it at a zero; only a lone zero has any."""
    zero = data == 0
    nonzero, zeros = select(zero, 1, data), _SUM(cast(zero, data.dtype), ids, **attrs)
    at_zero = select(zeros == 1, g * conj(_PROD(nonzero, ids, **attrs)), 0)
    elsewhere = _SPREAD(g * conj(y), ids, mean=False) / conj(nonzero)
    return select(zero, _SPREAD(at_zero, ids, mean=False), elsewhere)


def _declared(name: str, family: DTypeSet, kernel: Any, gradient: Any, costly: bool) -> Op:
    return Op(
        name,
        {"data": family, "segment_ids": _IDS},
        _segment_rule,
        kernel,
        indices=("num_segments",),
        gradients=[gradient],
        check=Check((1,), _find_bad_id) if name.startswith("unsorted") else None,
        costly=costly,
    )


def _spread_rule(segments: Value, ids: Value, *, mean: bool) -> Shape:
    if segments.shape is None or ids.shape is None:
        return None
    return (*ids.shape, *segments.shape[1:])


def _spread_kernel(xp: Namespace, segments: Array, ids: Array, *, mean: bool) -> Array:
    if not segments.size:
        return xp.zeros((*ids.shape, *segments.shape[1:]), segments.dtype)
    segments = _per_row(xp, widened(segments), ids) if mean else segments
    counted = (ids >= 0).reshape(ids.shape + (1,) * (segments.ndim - 1))
    rows = xp.take(segments, as_positions(ids), 0, mode="clip")
    return xp.where(counted, rows, np.zeros((), rows.dtype))


def _spread_gradient(g: Tensor, _: Tensor, segments: Tensor, ids: Tensor, *, mean: bool) -> Tensor:
    return (_MEAN if mean else _SUM)(g, ids, num_segments=size_along(segments, 0))


# The transpose of a sum or a mean: each row gets its segment's value, or its share of that.
_SPREAD = Op(
    "spread_segments",
    {"segments": INEXACT, "segment_ids": _IDS},
    _spread_rule,
    _spread_kernel,
    gradients=[_spread_gradient],
)
_SUM = _sum_op("unsorted_segment_sum", mean=False)
_MEAN = _sum_op("unsorted_segment_mean", mean=True)
_MAX = _extreme_op("unsorted_segment_max", "max", empty_is_zero=False)
_MIN = _extreme_op("unsorted_segment_min", "min", empty_is_zero=False)
_PROD = _product_op("unsorted_segment_prod")


def _find_disorder(xp: Namespace, ids: Array) -> Fault:
    before = xp.concatenate([xp.zeros(1, ids.dtype), ids])[:-1]
    why = "ids must not be negative or fall. The tf.math.unsorted_segment ops take any order."
    return fault_in(ids < before, "segment_ids", ids, why)


def _count_rule(ids: Value) -> Value:
    rules.with_rank(ids.shape, 1, "segment_ids")
    return Value(int64, ())


def _sorted(op: Op, summary: str, data: object, result: object) -> Callable[..., Tensor]:
    counter = Op(
        op.name,
        {"segment_ids": _IDS},
        _count_rule,
        lambda xp, ids: ids.max(initial=-1).astype(np.int64) + 1,
        check=Check((0,), _find_disorder),
        runs_on="host",  # so that programs are keyed by the count, and not by all the ids
        id=f"{op.name}_count",
    )

    @dispatchable
    @named(op.name, summary, f"tf.math.{op.name}({data}, [0, 0, 2])", result)
    def function(data: Operand, segment_ids: Operand, name: str | None = None) -> Tensor:
        ids = as_indices(segment_ids, op.name, "segment_ids")
        if ids._value.shape is None:
            ids = ensure_shape(ids, [None])
        return op(data, ids, num_segments=counter(ids))

    return function


def _unsorted(op: Op, summary: str, data: object, result: object) -> Callable[..., Tensor]:
    @dispatchable
    @named(op.name, summary, f"tf.math.{op.name}({data}, [1, 0, 1], 2)", result)
    def function(
        data: Operand, segment_ids: Operand, num_segments: Operand, name: str | None = None
    ) -> Tensor:
        if op is _MEAN:
            data = for_true_division(as_tensor(data, op=op.name, argument="data"))
        return op(data, as_indices(segment_ids, op.name, "segment_ids"), num_segments=num_segments)

    return function


segment_sum = _sorted(
    _sum_op("segment_sum", mean=False),
    "The sum of the rows of each id. Ids must not fall, and the last sets the result's length.",
    [1, 2, 3],
    [3, 0, 3],
)
segment_mean = _sorted(
    _sum_op("segment_mean", mean=True),
    "The mean of the rows of each sorted id, or 0 if it has none.",
    [1.0, 2.0, 3.0],
    [1.5, 0.0, 3.0],
)
segment_max = _sorted(
    _extreme_op("segment_max", "max", empty_is_zero=True),
    "The greatest of the rows of each sorted id, or 0 if it has none.",
    [1, 2, 3],
    [2, 0, 3],
)
segment_min = _sorted(
    _extreme_op("segment_min", "min", empty_is_zero=True),
    "The least of the rows of each sorted id, or 0 if it has none.",
    [1, 2, 3],
    [1, 0, 3],
)
segment_prod = _sorted(
    _product_op("segment_prod"),
    "The product of the rows of each sorted id, or 1 if it has none.",
    [2, 3, 4],
    [6, 1, 4],
)
unsorted_segment_sum = _unsorted(
    _SUM,
    "The sum of the rows of each id, in any order. A negative id drops its row.",
    [1, 2, 3],
    [2, 4],
)
unsorted_segment_mean = _unsorted(
    _MEAN,
    "The mean of the rows of each id, or 0 if it has none. Integers divide as in tf.truediv.",
    [1, 2, 4],
    [2.0, 2.5],
)
unsorted_segment_max = _unsorted(
    _MAX,
    "The greatest of the rows of each id, and never less than the dtype's least finite value.",
    [1, 2, 3],
    [2, 3],
)
unsorted_segment_min = _unsorted(
    _MIN,
    "The least of the rows of each id, and never more than the dtype's greatest finite value.",
    [1, 2, 3],
    [2, 1],
)
unsorted_segment_prod = _unsorted(
    _PROD, "The product of the rows of each id, or 1 if it has none.", [2, 3, 4], [3, 8]
)


@dispatchable
def unsorted_segment_sqrt_n(
    data: Operand, segment_ids: Operand, num_segments: Operand, name: str | None = None
) -> Tensor:
    """The sum of the rows of each id, over the root of their number."""
    data = as_tensor(data, op="unsorted_segment_sqrt_n", argument="data")
    counts = unsorted_segment_sum(ones_like(data), segment_ids, num_segments)
    return unsorted_segment_sum(data, segment_ids, num_segments) / sqrt(maximum(counts, 1))
