"""The circular and hyperbolic functions, and their inverses."""

from __future__ import annotations

from tfmini._core.dispatch import elementwise_dispatchable
from tfmini._core.dtypes import FLOAT
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops.array.broadcast import elementwise
from tfmini._ops.families import Unary, unary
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


sin: Unary = unary(_SIN, "The sine of an angle in radians.", "1.0", 0.8415)
cos: Unary = unary(_COS, "The cosine of an angle in radians.", "1.0", 0.5403)
tan = unary(_TAN, "The tangent of an angle in radians.", "1.0", 1.5574)
asin = unary(_ASIN, "The inverse of sin, from -pi/2 to pi/2.", "1.0", 1.5708)
acos = unary(_ACOS, "The inverse of cos, from 0 to pi.", "-1.0", 3.1416)
atan = unary(_ATAN, "The inverse of tan, from -pi/2 to pi/2.", "1.0", 0.7854)
sinh: Unary = unary(_SINH, "The hyperbolic sine.", "1.0", 1.1752)
cosh: Unary = unary(_COSH, "The hyperbolic cosine.", "1.0", 1.5431)
tanh = unary(_TANH, "The hyperbolic tangent.", "1.0", 0.7616)
asinh = unary(_ASINH, "The inverse of sinh.", "1.0", 0.8814)
acosh = unary(_ACOSH, "The inverse of cosh.", "2.0", 1.317)
atanh = unary(_ATANH, "The inverse of tanh.", "0.5", 0.5493)


@elementwise_dispatchable
def atan2(y: Operand, x: Operand, name: str | None = None) -> Tensor:
    """The angle of the point (x, y), from -pi to pi.

    >>> round(float(tf.atan2(0.0, -1.0)), 4)
    3.1416
    """
    return _ATAN2(y, x)
