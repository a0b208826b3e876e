"""compute_gradient: a function's Jacobians by the tape and by central differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from tfmini._autodiff.tape import GradientTape
from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import INEXACT
from tfmini._core.errors import ArgumentError, must_be
from tfmini._core.op import Array
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops.array.shapes import identity


def _parts(x: Operand) -> Array:
    """A copy as a vector of real numbers, with the two parts of a complex one side by side."""
    flat = np.array(as_tensor(x).numpy()).ravel()
    return flat.view(flat.real.dtype)


def _like(parts: Array, x: Tensor) -> Tensor:
    return as_tensor(parts.view(x.dtype.numpy).reshape(x.shape))


def compute_gradient(
    f: Callable[..., Operand], x: Sequence[Operand], delta: float | None = None
) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
    """For each argument in `x`, the Jacobian that the tape gives; and then the numerical ones.

    Each has a row for each element of the result, and a column for each of the argument.

    >>> (theoretical,), (numerical,) = tf.test.compute_gradient(tf.square, [[1.0, 2.0]])
    >>> theoretical.tolist(), numerical.tolist()
    ([[2.0, 0.0], [0.0, 4.0]], [[2.0, 0.0], [0.0, 4.0]])
    """
    if not isinstance(x, list | tuple):
        raise must_be("compute_gradient", "x", x, "a list of the arguments of `f`")
    xs, step = [identity(as_tensor(each)) for each in x], 2**-10 if delta is None else delta
    if any(each.dtype not in INEXACT for each in xs):
        raise ArgumentError(
            f"compute_gradient: `x` has the dtypes {[each.dtype.name for each in xs]}, but all "
            f"must be of {INEXACT}."
        )
    with GradientTape(persistent=True) as tape:
        tape.watch(xs)
        y = as_tensor(f(*xs))
    outputs = _parts(y)
    theoretical = [np.zeros((len(outputs), len(parts)), parts.dtype) for parts in map(_parts, xs)]
    numerical = [np.zeros_like(each) for each in theoretical]
    for row in range(len(outputs)):
        upstream = _like((np.arange(len(outputs)) == row).astype(outputs.dtype), y)
        for jacobian, gradient in zip(theoretical, tape.gradient(y, xs, upstream, "zero")):
            jacobian[row] = _parts(gradient)

    def moved(argument: int, column: int, by: float) -> Array:
        parts = _parts(xs[argument])
        parts[column] += by
        arguments = [_like(parts, x) if at == argument else x for at, x in enumerate(xs)]
        return _parts(f(*arguments)).astype(float)

    for argument, jacobian in enumerate(numerical):
        for column in range(jacobian.shape[1]):
            rise = moved(argument, column, step) - moved(argument, column, -step)
            jacobian[:, column] = rise / (2 * step)
    return tuple(theoretical), tuple(numerical)
