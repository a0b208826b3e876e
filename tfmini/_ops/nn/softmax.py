"""softmax and log_softmax."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from tfmini._core import rows, rules
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import FLOAT
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.sizes import Shape
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.math.cumulative import along_one_axis
from tfmini._ops.math.elementwise import exp
from tfmini._ops.math.precision import widened
from tfmini._ops.math.reduce import reduce_sum


def _rule(logits: Value, *_: Value, axis: Shape) -> Shape:
    rules.at_least(logits.shape, 1, "logits")
    return along_one_axis(logits, axis=axis)


_SAFE = 30  # exp of a smaller magnitude, and sums of such, stay far inside float32


def shifted(logits: Array, axis: int) -> Array:
    """A new array of the logits less their greatest, so that exp cannot overflow."""
    logits = widened(logits)
    if logits.__class__ is np.ndarray and logits.ndim == 2 and axis % 2 and logits.shape[1] <= 32:
        return logits - logits.T.copy().max(0)[:, None]  # NumPy is slow along short rows
    return logits - logits.max(axis, keepdims=True)


_ones = functools.lru_cache(64)(np.ones)


def sum_along(xp: Namespace, x: Array, axis: int) -> Array:
    """The sum over one axis, which is kept. NumPy's own is slow on many short rows."""
    if xp is np and axis % x.ndim == x.ndim - 1 and 0 < x.shape[-1] <= 512:
        return x.reshape(-1, x.shape[-1]).dot(_ones(x.shape[-1], x.dtype)).reshape(*x.shape[:-1], 1)
    return x.sum(axis, keepdims=True)


def needs_no_shift(xp: Namespace, logits: Array) -> bool:
    """Whether NumPy may skip the maxima of the rows, which are slow to find."""
    return xp is np and logits.min() > -_SAFE and logits.max() < _SAFE


def _softmax_kernel(xp: Namespace, logits: Array, *, axis: tuple[int]) -> Array:
    y = xp.exp(widened(logits) if needs_no_shift(xp, logits) else shifted(logits, axis[0]))
    y /= sum_along(xp, y, axis[0])
    return y


def _backward_kernel(xp: Namespace, y: Array, g: Array, *, axis: tuple[int]) -> Array:
    y, g = widened(y), widened(g)
    if xp is np:
        result = g - xp.vecdot(y, g, axis=axis[0], keepdims=True)
    else:
        result = g - sum_along(xp, y * g, *axis)
    result *= y
    return result


def _backward_gradient(
    gg: Tensor, _: Tensor, y: Tensor, g: Tensor, *, axis: Operand | None
) -> Tensor:
    return gg * (g - reduce_sum(y * g, axis, True)) - g * reduce_sum(y * gg, axis, True)


# The gradient of the logits, from the probabilities and their gradient.
SOFTMAX_BACKWARD: Op = Op(
    "softmax_gradient",
    {"probabilities": FLOAT, "gradients": FLOAT},
    _rule,
    _backward_kernel,
    indices=("axis",),
    gradients=[_backward_gradient, lambda gg, _, y, g, *, axis: SOFTMAX_BACKWARD(y, gg, axis=axis)],
    rows=rows.along_axis(0),
)


def _log_softmax_kernel(xp: Namespace, logits: Array, *, axis: tuple[int]) -> Array:
    y = shifted(logits, axis[0])
    y -= xp.log(sum_along(xp, xp.exp(y), axis[0]))
    return y


def _normalising(name: str, kernel: Callable[..., Array], gradient: Callable[..., Tensor]) -> Op:
    return Op(
        name,
        {"logits": FLOAT},
        _rule,
        kernel,
        indices=("axis",),
        gradients=[lambda g, y, _, *, axis: gradient(g, y, axis)],
        rows=rows.along_axis(-np.inf),
        costly=True,
    )


_SOFTMAX = _normalising(
    "softmax", _softmax_kernel, lambda g, y, axis: SOFTMAX_BACKWARD(y, g, axis=axis)
)
_LOG_SOFTMAX = _normalising(
    "log_softmax", _log_softmax_kernel, lambda g, y, axis: g - exp(y) * reduce_sum(g, axis, True)
)


@dispatchable
def softmax(logits: Operand, axis: Operand | None = None, name: str | None = None) -> Tensor:
    """exp(logits), scaled to sum to 1 along an axis, by default the last.

    >>> tf.nn.softmax([[3.0, 3.0], [0.0, -np.inf]]).numpy().tolist()
    [[0.5, 0.5], [1.0, 0.0]]
    """
    return _SOFTMAX(logits, axis=-1 if axis is None else axis)


@dispatchable
def log_softmax(logits: Operand, axis: Operand | None = None, name: str | None = None) -> Tensor:
    """The logarithm of softmax, without its underflow.

    >>> tf.nn.log_softmax([0.0, -200.0]).numpy().tolist()
    [0.0, -200.0]
    """
    return _LOG_SOFTMAX(logits, axis=-1 if axis is None else axis)
