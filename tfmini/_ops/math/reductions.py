"""Means, extremes, products and the other reductions."""

from __future__ import annotations

import math
from typing import Any

import jax
import numpy as np
from jax.core import max_dim

from tfmini._core import dtypes, rows, rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import BOOL, FLOAT, INEXACT, NUMBER, REAL, DTypeLike, as_dtype
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.rows import Rows
from tfmini._core.sizes import Shape, all_known, is_above, unknown
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.arguments import typed
from tfmini._ops.array.broadcast import spread, transpose_of
from tfmini._ops.array.cast import cast
from tfmini._ops.array.create import zeros
from tfmini._ops.array.select import select
from tfmini._ops.math.arithmetic import conj, quotient, truncated_quotient
from tfmini._ops.math.complex_numbers import real
from tfmini._ops.math.cumulative import cumprod
from tfmini._ops.math.elementwise import GREATER_SIZE, LESSER_SIZE, exp, sqrt, square
from tfmini._ops.math.precision import rounded_once, widened
from tfmini._ops.math.reduce import kept, reduce_sum, reducer, reduction
from tfmini._ops.math.rounding import is_finite

Axes = tuple[int, ...]


def _count(x: Any, axis: Axes) -> int:
    return math.prod([x.shape[each] for each in axis])


def _mean_kernel(xp: Namespace, x: Array, *, axis: Axes, keepdims: bool) -> Array:
    if x.dtype.kind not in "iu":
        total = widened(x).sum(axis, keepdims=keepdims)
        count = _count(x, axis)
        # The reciprocal of a power of two is exact, and XLA needs no kernel apart for it.
        is_exact = isinstance(count, int) and count.bit_count() == 1
        count = xp.asarray(count).astype(total.dtype)
        return total / count if is_exact else quotient(xp, total, count)
    wide = np.dtype(np.int64 if x.dtype.kind == "i" else np.uint64)
    total = x.sum(axis, wide, keepdims=keepdims)
    return truncated_quotient(xp, total, xp.asarray(max_dim(_count(x, axis), 1)).astype(wide))


def _share_kernel(xp: Namespace, g: Array, x: Value, *, axis: Axes, keepdims: bool) -> Array:
    g = widened(g if keepdims or not g.ndim else xp.expand_dims(g, axis))
    return spread(xp, g / _count(x, axis), x.known_shape)


_MEAN: Op = reduction(
    "reduce_mean",
    NUMBER,
    _mean_kernel,
    lambda g, _, x, **attrs: _SHARE(g, x, **attrs),
    rows=lambda x, *, axis, keepdims: Rows(combined=[axis], averaged=axis),
)
# A primitive, since the count may not fit the dtype of a 16-bit gradient.
_SHARE: Op = transpose_of(
    "share_out", _share_kernel, _MEAN, "axis", lambda *_, axis, keepdims: Rows(averaged=axis)
)

# From this many elements on, older JAX hands max and min to a library that loses NaN.
_LOSES_NAN_FROM, _KEEPS_NAN = 4096, jax.__version_info__ >= (0, 12, 1)


def _extreme(name: str, greatest: bool) -> Op:
    def keeping_nan(a: Array, b: Array) -> Array:
        return jax.lax.select((a > b if greatest else a < b) | (a != a), a, b)

    def kernel(xp: Namespace, x: Array, *, axis: Axes, keepdims: bool) -> Array:
        x, whole = widened(x), x.dtype.kind in "iu"
        low, high = (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max) if whole else (-np.inf, np.inf)
        start = x.dtype.type(low if greatest else high)
        if xp is np or whole or _KEEPS_NAN or is_above(_LOSES_NAN_FROM - x.size, 0):
            method = x.max if greatest else x.min
            return method(axis, keepdims=keepdims, initial=start if x.size == 0 else None)
        result = jax.lax.reduce(x, start, keeping_nan, [each % x.ndim for each in axis])
        return xp.expand_dims(result, axis) if keepdims else result

    def elements(xp: Namespace, x: Array, *, axis: Axes, keepdims: bool) -> Array:
        if not x.size:
            return None
        for each in axis:
            x = (GREATER_SIZE if greatest else LESSER_SIZE).reduce(x, each, keepdims=True)
        return x if keepdims else x.squeeze(axis)

    padding = rows.along_axis(-math.inf if greatest else math.inf)
    return reduction(name, REAL, kernel, _extreme_gradient, elements=elements, rows=padding)


def _extreme_gradient(
    g: Tensor, y: Tensor, x: Tensor, *, axis: Operand | None, keepdims: bool
) -> Tensor:
    """Elements that tie share the gradient.

    The op must not be `costly`: a saved `y` need not equal any element of an `x` computed again.
    """
    chosen = cast(x == kept(y, x, axis, keepdims), x.dtype)
    return chosen * (kept(g, x, axis, keepdims) / reduce_sum(chosen, axis, keepdims=True))


_MAX, _MIN = _extreme("reduce_max", True), _extreme("reduce_min", False)


def _axes_last(ndim: int, axis: Axes) -> list[int]:
    reduced = [each % ndim for each in axis]
    return [each for each in range(ndim) if each not in reduced] + reduced


def _rows_rule(x: Value, *, axis: Shape) -> Shape:
    if x.shape is None or not all_known(axis):
        return unknown(), unknown()
    axes = rules.axes_in(axis, x.shape)
    return math.prod([n for i, n in enumerate(x.shape) if i not in axes]), _count(x, axes)


def _rows_kernel(xp: Namespace, x: Array, *, axis: Axes) -> Array:
    return x.transpose(_axes_last(x.ndim, axis)).reshape(-1, _count(x, axis))


def _from_rows_kernel(xp: Namespace, rows: Array, like: Value, *, axis: Axes) -> Array:
    order = _axes_last(len(like.known_shape), axis)
    rows = rows.reshape([like.known_shape[each] for each in order])
    return rows.transpose(np.argsort(order).tolist())


# A matrix with one row for each result of a reduction, and the way back.
ROWS: Op = Op(
    "rows",
    {"x": NUMBER},
    _rows_rule,
    _rows_kernel,
    indices=("axis",),
    gradients=[lambda g, _, x, *, axis: _FROM_ROWS(g, x, axis=axis)],
)
_FROM_ROWS: Op = transpose_of("from_rows", _from_rows_kernel, ROWS, "axis")


def _prod_kernel(xp: Namespace, x: Array, *, axis: Axes, keepdims: bool) -> Array:
    return x.prod(axis, x.dtype, keepdims=keepdims)


def _prod_gradient(
    g: Tensor, _: Tensor, x: Tensor, *, axis: Operand | None, keepdims: bool
) -> Tensor:
    """The product of all other elements, found with no division, since some may be zero."""
    rows = ROWS(x, axis=axis)
    others = cumprod(rows, 1, exclusive=True) * cumprod(rows, 1, exclusive=True, reverse=True)
    return kept(g, x, axis, keepdims) * conj(_FROM_ROWS(others, x, axis=axis))


def _logsumexp_kernel(xp: Namespace, x: Array, *, axis: Axes, keepdims: bool) -> Array:
    peak = x.max(axis, keepdims=True, initial=-np.inf)
    peak = xp.where(xp.isfinite(peak), peak, 0)
    result = xp.log(xp.exp(x - peak).sum(axis, keepdims=True)) + peak
    return result if keepdims else result.squeeze(axis)


def _logsumexp_gradient(
    g: Tensor, y: Tensor, x: Tensor, *, axis: Operand | None, keepdims: bool
) -> Tensor:
    # The weights are normalised again, since they sum to 1 only as exactly as y was rounded.
    weights = exp(x - kept(select(is_finite(y), y, 0), x, axis, keepdims))
    return weights * (kept(g, x, axis, keepdims) / reduce_sum(weights, axis, keepdims=True))


_PROD = reduction(
    "reduce_prod",
    NUMBER,
    rounded_once(_prod_kernel),
    _prod_gradient,
    elements=_prod_kernel,
    rows=rows.along_axis(1),
)
_LOGSUMEXP = reduction(
    "reduce_logsumexp",
    FLOAT,
    rounded_once(_logsumexp_kernel),
    _logsumexp_gradient,
    rows=rows.along_axis(-math.inf),
    costly=True,
)
_ALL = reduction("reduce_all", BOOL, lambda xp, x, **attrs: x.all(**attrs), rows=rows.along_axis(1))
_ANY = reduction("reduce_any", BOOL, lambda xp, x, **attrs: x.any(**attrs), rows=rows.along_axis(0))


reduce_mean = reducer(
    _MEAN,
    "The mean over some axes, or all of them. That of integers is rounded towards zero.",
    "[[1.0, 2.0], [3.0, 5.0]], axis=1",
    [1.5, 4.0],
)
reduce_max = reducer(
    _MAX,
    "The greatest element over some axes, or all of them; NaN if there is one.",
    "[[1, 2], [4, 3]], axis=1",
    [2, 4],
)
reduce_min = reducer(
    _MIN,
    "The least element over some axes, or all of them; NaN if there is one.",
    "[[1, 2], [4, 3]], axis=1",
    [1, 3],
)
reduce_prod = reducer(
    _PROD, "The product over some axes, or all of them.", "[[1, 2], [3, 4]], axis=1", [2, 12]
)
reduce_all = reducer(
    _ALL,
    "Whether every element is true, over some axes or all of them.",
    "[[True, True], [True, False]], axis=1",
    [True, False],
)
reduce_any = reducer(
    _ANY,
    "Whether some element is true, over some axes or all of them.",
    "[[False, False], [True, False]], axis=1",
    [False, True],
)
reduce_logsumexp = reducer(
    _LOGSUMEXP,
    "log(sum(exp(x))) over some axes, or all of them, with no overflow.",
    "[1000.0, 0.0]",
    1000.0,
)


def _reduce_variance(x: Operand, axis: Any, keepdims: bool, op: str = "reduce_variance") -> Tensor:
    x = typed(op, "input_tensor", x, INEXACT)
    gap = x - reduce_mean(x, axis, keepdims=True)
    return reduce_mean(real(gap * conj(gap)) if x.dtype.is_complex else square(gap), axis, keepdims)


def _reduce_std(x: Operand, axis: Operand | None, keepdims: bool) -> Tensor:
    return sqrt(_reduce_variance(x, axis, keepdims, "reduce_std"))


reduce_variance = reducer(
    _reduce_variance,
    "The mean squared distance from the mean, over some axes or all of them.",
    "[1.0, 5.0]",
    4.0,
)
reduce_std = reducer(_reduce_std, "The square root of reduce_variance.", "[1.0, 5.0]", 2.0)


@dispatchable
def count_nonzero(
    input: Operand,
    axis: Operand | None = None,
    keepdims: bool | None = None,
    dtype: DTypeLike = dtypes.int64,
    name: str | None = None,
) -> Tensor:
    """How many elements are not 0, False or the empty string, over some axes or all of them.

    >>> tf.math.count_nonzero([[0, 7], [1, 2]], axis=1).numpy().tolist()
    [1, 2]
    """
    x = as_tensor(input, op="count_nonzero", argument="input")
    counted = x if x.dtype.is_bool else x != zeros([], x.dtype)
    return cast(reduce_sum(cast(counted, dtypes.int64), axis, bool(keepdims)), as_dtype(dtype))
