"""The circular and hyperbolic functions, and their inverses."""

from __future__ import annotations

from tfmini._core.dispatch import elementwise_dispatchable
from tfmini._core.dtypes import FLOAT
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops.array.broadcast import elementwise
from tfmini._ops.math.arithmetic import conj
from tfmini._ops.math.elementwise import smooth, sqrt, square
from tfmini._ops.math.precision import rounded_once

_SIN = smooth("sin", lambda g, _, x: g * conj(cos(x)))
_COS = smooth("cos", lambda g, _, x: -g * conj(sin(x)))
_TAN = smooth("tan", lambda g, y, x: g * conj(1 + square(y)))
_ASIN = smooth("asin", lambda g, _, x: g / conj(sqrt(1 - square(x))))
_ACOS = smooth("acos", lambda g, _, x: -g / conj(sqrt(1 - square(x))))
_ATAN = smooth("atan", lambda g, _, x: g / conj(1 + square(x)))
_SINH = smooth("sinh", lambda g, _, x: g * conj(cosh(x)))
_COSH = smooth("cosh", lambda g, _, x: g * conj(sinh(x)))
_TANH = smooth("tanh", lambda g, y, x: g * conj(1 - square(y)))
_ASINH = smooth("asinh", lambda g, y, x: g / conj(cosh(y)))
_ACOSH = smooth("acosh", lambda g, y, x: g / conj(sinh(y)))
_ATANH = smooth("atanh", lambda g, _, x: g / conj(1 - square(x)))
_ATAN2 = elementwise(
    "atan2",
    {"y": FLOAT, "x": FLOAT},
    rounded_once(lambda xp, y, x: xp.atan2(y, x)),
    lambda g, _, y, x: x * (g / (square(x) + square(y))),
    lambda g, _, y, x: -y * (g / (square(x) + square(y))),
    costly=True,
)


@elementwise_dispatchable
def sin(x: Operand, name: str | None = None) -> Tensor:
    """The sine of an angle in radians.

    >>> round(float(tf.sin(1.0)), 4)
    0.8415
    """
    return _SIN(x)


@elementwise_dispatchable
def cos(x: Operand, name: str | None = None) -> Tensor:
    """The cosine of an angle in radians.

    >>> round(float(tf.cos(1.0)), 4)
    0.5403
    """
    return _COS(x)


@elementwise_dispatchable
def tan(x: Operand, name: str | None = None) -> Tensor:
    """The tangent of an angle in radians.

    >>> round(float(tf.tan(1.0)), 4)
    1.5574
    """
    return _TAN(x)


@elementwise_dispatchable
def asin(x: Operand, name: str | None = None) -> Tensor:
    """The inverse of sin, from -pi/2 to pi/2.

    >>> round(float(tf.asin(1.0)), 4)
    1.5708
    """
    return _ASIN(x)


@elementwise_dispatchable
def acos(x: Operand, name: str | None = None) -> Tensor:
    """The inverse of cos, from 0 to pi.

    >>> round(float(tf.acos(-1.0)), 4)
    3.1416
    """
    return _ACOS(x)


@elementwise_dispatchable
def atan(x: Operand, name: str | None = None) -> Tensor:
    """The inverse of tan, from -pi/2 to pi/2.

    >>> round(float(tf.atan(1.0)), 4)
    0.7854
    """
    return _ATAN(x)


@elementwise_dispatchable
def sinh(x: Operand, name: str | None = None) -> Tensor:
    """The hyperbolic sine.

    >>> round(float(tf.sinh(1.0)), 4)
    1.1752
    """
    return _SINH(x)


@elementwise_dispatchable
def cosh(x: Operand, name: str | None = None) -> Tensor:
    """The hyperbolic cosine.

    >>> round(float(tf.cosh(1.0)), 4)
    1.5431
    """
    return _COSH(x)


@elementwise_dispatchable
def tanh(x: Operand, name: str | None = None) -> Tensor:
    """The hyperbolic tangent.

    >>> round(float(tf.tanh(1.0)), 4)
    0.7616
    """
    return _TANH(x)


@elementwise_dispatchable
def asinh(x: Operand, name: str | None = None) -> Tensor:
    """The inverse of sinh.

    >>> round(float(tf.asinh(1.0)), 4)
    0.8814
    """
    return _ASINH(x)


@elementwise_dispatchable
def acosh(x: Operand, name: str | None = None) -> Tensor:
    """The inverse of cosh.

    >>> round(float(tf.acosh(2.0)), 4)
    1.317
    """
    return _ACOSH(x)


@elementwise_dispatchable
def atanh(x: Operand, name: str | None = None) -> Tensor:
    """The inverse of tanh.

    >>> round(float(tf.atanh(0.5)), 4)
    0.5493
    """
    return _ATANH(x)


@elementwise_dispatchable
def atan2(y: Operand, x: Operand, name: str | None = None) -> Tensor:
    """The angle of the point (x, y), from -pi to pi.

    >>> round(float(tf.atan2(0.0, -1.0)), 4)
    3.1416
    """
    return _ATAN2(y, x)
