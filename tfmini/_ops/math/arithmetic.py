"""The four operations, with floor division, remainder, negation and conjugation."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfmini._core import dtypes
from tfmini._core.convert import as_tensor, as_tensors
from tfmini._core.devices import on_cpu
from tfmini._core.dispatch import elementwise_dispatchable
from tfmini._core.dtypes import COMPLEX, INEXACT, INTEGER, NUMBER, REAL, SIGNED, DTypeSet
from tfmini._core.op import Array, Check, Fault, Namespace, Op
from tfmini._core.sizes import floor_quotient, remainder
from tfmini._core.tensor import Operand, Tensor, converts_to_tensor
from tfmini._ops.arguments import typed
from tfmini._ops.array.broadcast import elementwise
from tfmini._ops.array.cast import cast
from tfmini._ops.families import binary, unary
from tfmini._ops.math.precision import opaque


def _plus(xp: Namespace, x: Array, y: Array) -> Array:
    if x.dtype.hasobject:
        return xp.add(x, y, out=np.empty(np.broadcast(x, y).shape, object))
    return x + y


def quotient(xp: Namespace, x: Array, y: Array) -> Array:
    """x / y. Left to itself XLA's CPU multiplies by a reciprocal, and 41 / 41 comes out below 1."""
    if xp is np or not on_cpu():
        return x / y
    return opaque(xp, x / xp.where(x != x, x, y))


def truncated_quotient(xp: Namespace, x: Array, y: Array) -> Array:
    """Integers x / y, for a positive y, rounded towards zero."""
    return xp.where(x < 0, x + (y - 1), x) // y


def for_true_division(x: Tensor) -> Tensor:
    """Integers as the floats that they divide in; anything else as it is."""
    wide = dtypes.float32 if x.dtype.size <= 2 else dtypes.float64
    return cast(x, wide) if x.dtype.is_integer else x


def true_division(op: Op, x: Operand, y: Operand) -> Tensor:
    if x.__class__ is Tensor and not x._value.dtype.is_integer:
        return op(x, y)
    x, y = as_tensors(op.name, x=x, y=y)
    return op(for_true_division(x), for_true_division(y)) if x.dtype is y.dtype else op(x, y)


def _floordiv(xp: Namespace, x: Array, y: Array) -> Array:
    return x // y if x.dtype.kind in "iu" else xp.floor(quotient(xp, x, y))


def _find_zero_divisor(xp: Namespace, x: Any, y: Array) -> Fault:
    words = "integer division by zero: `y`{} is 0. Guard it with tf.where or tf.maximum."
    return Fault((y == 0) & (0 not in x.shape), lambda at: words.format(at or ""))


def _exact(name: str, operands: dict[str, DTypeSet], kernel: Any, *gradients: Any) -> Op:
    """Declare an op whose kernel also serves for unknown sizes, which are polynomials."""
    return elementwise(name, operands, kernel, *gradients, elements=kernel)


NO_ZERO_DIVISOR = Check((1,), _find_zero_divisor, INTEGER)
_ADDABLE = NUMBER | dtypes.STRING | dtypes.VARIANT

ADD = _exact("add", {"x": _ADDABLE, "y": _ADDABLE}, _plus, lambda g, *_: g, lambda g, *_: g)
SUBTRACT = _exact(
    "subtract",
    {"x": NUMBER, "y": NUMBER},
    lambda xp, x, y: x - y,
    lambda g, *_: g,
    lambda g, *_: -g,
)
_MULTIPLY = _exact(
    "multiply",
    {"x": NUMBER, "y": NUMBER},
    lambda xp, x, y: x * y,
    lambda g, _, x, y: g * conj(y),
    lambda g, _, x, y: g * conj(x),
)
_DIVIDE = elementwise(
    "divide",
    {"x": INEXACT, "y": INEXACT},
    quotient,
    lambda g, _, x, y: g / conj(y),
    lambda g, z, x, y: -g * conj(z / y),
)
_FLOORDIV = elementwise(
    "floordiv",
    {"x": REAL, "y": REAL},
    _floordiv,
    check=NO_ZERO_DIVISOR,
    elements=lambda xp, x, y: np.frompyfunc(floor_quotient, 2, 1)(x, y),
)
_FLOORMOD = elementwise(
    "floormod",
    {"x": REAL, "y": REAL},
    lambda xp, x, y: x % (y * y.dtype.type(1)),  # or fmod would divide by a denormal
    lambda g, *_: g,
    lambda g, _, x, y: -g * (x // y),
    check=NO_ZERO_DIVISOR,
    elements=lambda xp, x, y: np.frompyfunc(remainder, 2, 1)(x, y),
)
_NEGATIVE = _exact("negative", {"x": SIGNED | INEXACT}, lambda xp, x: -x, lambda g, *_: -g)
_CONJ = elementwise("conj", {"x": COMPLEX}, lambda xp, x: xp.conj(x), lambda g, *_: conj(g))


add = binary(
    ADD,
    "x + y. Shapes broadcast, dtypes must be equal, and strings are joined.",
    "[[1], [2]], [10, 20]",
    [[11, 21], [12, 22]],
)
subtract = binary(SUBTRACT, "x - y.", "[5, 7], 2", [3, 5])
multiply = binary(_MULTIPLY, "x * y, element by element.", "[5, 7], 2", [10, 14])
floordiv = binary(
    _FLOORDIV, "x // y, rounded down. An integer divisor of zero raises.", "[7, -7], 2", [3, -4]
)
floormod = binary(
    _FLOORMOD,
    "x % y, which has the sign of y. An integer divisor of zero raises.",
    "[7, -7], 3",
    [1, 2],
)
negative = unary(_NEGATIVE, "-x.", "[1, -2]", [-1, 2])


@elementwise_dispatchable
def truediv(x: Operand, y: Operand, name: str | None = None) -> Tensor:
    """x / y. Integers of up to 16 bits give float32, and wider ones float64.

    >>> tf.truediv([7], [2])
    <tf.Tensor: shape=(1,), dtype=float64, numpy=array([3.5])>
    """
    return true_division(_DIVIDE, x, y)


@elementwise_dispatchable
def divide(x: Operand, y: Operand, name: str | None = None) -> Tensor:
    """x / y, as Python's operator has it.

    >>> tf.divide([1.0, 3.0], 2).numpy().tolist()
    [0.5, 1.5]
    """
    return truediv(x if converts_to_tensor(y) else as_tensor(x, op="divide", argument="x"), y)


@elementwise_dispatchable
def conj(x: Operand, name: str | None = None) -> Tensor:
    """The complex conjugate. Real numbers stay as they are.

    >>> complex(tf.math.conj(1 + 2j))
    (1-2j)
    """
    x = typed("conj", "x", x, NUMBER)
    return _CONJ(x) if x.dtype.is_complex else x


@elementwise_dispatchable
def realdiv(x: Operand, y: Operand, name: str | None = None) -> Tensor:
    """x / y, for floats and complex numbers alone.

    >>> float(tf.realdiv(1.0, 4.0))
    0.25
    """
    return _DIVIDE(x, y)
