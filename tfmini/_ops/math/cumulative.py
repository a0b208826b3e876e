"""Running sums and products."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from tfmini._core import rules
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import FLOAT, NUMBER, DTypeSet, int32
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.rows import Rows, Rule
from tfmini._core.sizes import Shape, is_known
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.array.cast import cast
from tfmini._ops.array.dynamic_slices import along
from tfmini._ops.array.select import select
from tfmini._ops.families import named
from tfmini._ops.math.arithmetic import conj
from tfmini._ops.math.elementwise import divide_no_nan, exp, log
from tfmini._ops.math.precision import rounded_once


def along_one_axis(x: Value, *_: Value, axis: Shape, **__: object) -> Shape:
    """The rule of an op that mixes elements along an axis, and keeps the shape."""
    position = rules.only(axis, "axis")
    if x.shape is not None and is_known(position):
        rules.axis_in(position, x.shape)
    return x.shape


def _running(
    name: str,
    family: DTypeSet,
    scan: Callable[[Namespace, Array, int], Array],
    start: float,
    gradient: Callable[..., Tensor],
    rows: Rule | None = None,
) -> Op:
    def kernel(
        xp: Namespace, x: Array, *, axis: tuple[int], exclusive: bool, reverse: bool
    ) -> Array:
        position = axis[0] % x.ndim
        x = xp.flip(x, position) if reverse else x
        if exclusive:
            first = xp.full(rules.replaced(x.shape, position, 1), start, x.dtype)
            x = xp.concatenate([first, x[along(position, x.ndim, np.s_[:-1])]], position)
        x = scan(xp, x, position)
        return xp.flip(x, position) if reverse else x

    return Op(
        name,
        {"x": family},
        along_one_axis,
        rounded_once(kernel),
        indices=("axis",),
        gradients=[gradient],
        rows=rows,
        costly=True,
    )


def _cumsum_gradient(g: Tensor, *_: Tensor, axis: Any, exclusive: bool, reverse: bool) -> Tensor:
    return cumsum(g, axis, exclusive, not reverse)


def _cumprod_gradient(g: Tensor, y: Tensor, x: Tensor, **attrs: Any) -> Tensor:
    """Dividing by x cannot find the slope at a zero. Only the first zero of a row has any."""
    zero = x == 0
    first = zero & (cumsum(cast(zero, int32), attrs["axis"], False, attrs["reverse"]) == 1)
    at_first = _cumsum_gradient(g * conj(_CUMPROD(select(first, 1, x), **attrs)), **attrs)
    return select(first, at_first, divide_no_nan(_cumsum_gradient(g * conj(y), **attrs), conj(x)))


_CUMSUM = _running(
    "cumsum",
    NUMBER,
    lambda xp, x, axis: x.cumsum(axis, x.dtype),
    0,
    _cumsum_gradient,
    lambda x, *, axis, **_: Rows(combined=[axis], ordered=[x.shape[axis[0]]]),
)
_CUMPROD = _running(
    "cumprod", NUMBER, lambda xp, x, axis: x.cumprod(axis, x.dtype), 1, _cumprod_gradient
)


def _log_sums(xp: Namespace, x: Array, axis: int) -> Array:
    return np.logaddexp.accumulate(x, axis) if xp is np else jax.lax.cumlogsumexp(x, axis)


def _log_sums_gradient(
    g: Tensor, y: Tensor, x: Tensor, *, reverse: bool, **attrs: object
) -> Tensor:
    """A running sum of g * exp(x - y), in logarithms: one for each sign of g."""

    def of_positive(g: Tensor) -> Tensor:
        counts = (g > 0) & (y > -math.inf)
        logs = select(counts, log(select(counts, g, 1)) - y, -math.inf)
        return exp(_LOG_SUMS(logs, reverse=not reverse, **attrs) + x)

    return of_positive(g) - of_positive(-g)


_LOG_SUMS = _running("cumulative_logsumexp", FLOAT, _log_sums, -math.inf, _log_sums_gradient)


def _function(op: Op, *doc: Any) -> Callable[..., Tensor]:
    @dispatchable
    @named(op.name, *doc)
    def function(
        x: Operand,
        axis: Operand = 0,
        exclusive: bool = False,
        reverse: bool = False,
        name: str | None = None,
    ) -> Tensor:
        return op(x, axis=axis, exclusive=bool(exclusive), reverse=bool(reverse))

    return function


cumsum = _function(
    _CUMSUM,
    "Running sums along an axis. `exclusive` leaves each element out of its own sum.",
    "tf.cumsum([1, 2, 3], exclusive=True)",
    [0, 1, 3],
)
cumprod = _function(
    _CUMPROD,
    "Running products along an axis. Unlike TensorFlow's, the gradient is right also at a zero.",
    "tf.math.cumprod([2, 3, 4], reverse=True)",
    [24, 12, 4],
)
cumulative_logsumexp = _function(
    _LOG_SUMS,
    "log(cumsum(exp(x))) along an axis, with no overflow.",
    "tf.math.cumulative_logsumexp([0.0, 1000.0])",
    [0.0, 1000.0],
)
