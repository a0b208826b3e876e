"""The logistic function and its relatives, and the error and gamma functions."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from tfmini._core.dispatch import elementwise_dispatchable
from tfmini._core.dtypes import FLOAT
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops.array.broadcast import elementwise
from tfmini._ops.families import Unary, unary
from tfmini._ops.math.arithmetic import conj
from tfmini._ops.math.elementwise import exp, smooth, square
from tfmini._ops.math.precision import rounded_once


def special(xp: Namespace) -> Any:
    return importlib.import_module("scipy.special" if xp is np else "jax.scipy.special")


def from_scipy(name: str, gradient: Callable[..., Tensor], spelling: str = "") -> Op:
    """Declare a function of one real float that SciPy and JAX both have."""
    return smooth(name, gradient, lambda xp, x: getattr(special(xp), spelling or name)(x), FLOAT)


def _sigmoid_kernel(xp: Namespace, x: Array) -> Array:
    return 1 / (1 + np.exp(-x)) if xp is np else jax.nn.sigmoid(x)


def _softplus_kernel(xp: Namespace, x: Array) -> Array:
    return np.maximum(x, 0) + np.log1p(np.exp(-abs(x))) if xp is np else jax.nn.softplus(x)


def _lgamma_kernel(xp: Namespace, x: Array) -> Array:
    return xp.where(xp.isinf(x), np.inf, special(xp).gammaln(x))


def _polygamma_kernel(xp: Namespace, x: Array, *, order: int) -> Array:
    if not order:
        return xp.where(x == 0, -np.inf, special(xp).digamma(x))
    # JAX's series holds for a positive x only. The reflection needs a derivative of the cotangent.
    slope = np.polynomial.Polynomial([0, 1])
    for _ in range(order):
        slope = slope.deriv() * [-np.pi, 0, -np.pi]
    pole = xp.polyval(slope.coef[::-1].astype(x.dtype), 1 / xp.tan(np.pi * (x - xp.round(x))))
    found = xp.where(xp.isinf(x), 0, special(xp).polygamma(order, xp.where(x < 0, 1 - x, x)))
    pole = xp.where(x == xp.round(x), (-1) ** order * np.inf, pole)
    return xp.where(x < 0, (-1) ** order * found - np.pi * pole, found)


_SIGMOID = smooth("sigmoid", lambda g, y, x: g * conj(y * (1 - y)), _sigmoid_kernel)
_SOFTPLUS = elementwise(
    "softplus",
    {"features": FLOAT},
    rounded_once(_softplus_kernel),
    lambda g, _, x: g * sigmoid(x),
    costly=True,
)
_LOG_SIGMOID = smooth(
    "log_sigmoid", lambda g, _, x: g * sigmoid(-x), lambda xp, x: -_softplus_kernel(xp, -x), FLOAT
)
_ERF_SLOPE = 2 / math.sqrt(math.pi)
_ERF = from_scipy("erf", lambda g, _, x: g * _ERF_SLOPE * exp(-square(x)))
_ERFC = from_scipy("erfc", lambda g, _, x: g * -_ERF_SLOPE * exp(-square(x)))
_LGAMMA = smooth("lgamma", lambda g, _, x: g * _POLYGAMMA(x, order=0), _lgamma_kernel, FLOAT)
_POLYGAMMA: Op = elementwise(
    "polygamma",
    {"x": FLOAT},
    rounded_once(_polygamma_kernel),
    lambda g, _, x, *, order: g * _POLYGAMMA(x, order=order + 1),
    costly=True,
)


sigmoid: Unary = unary(_SIGMOID, "1 / (1 + exp(-x)).", "[-1000.0, 0.0, 1000.0]", [0.0, 0.5, 1.0])
log_sigmoid = unary(_LOG_SIGMOID, "log(sigmoid(x)), with no underflow.", "-1000.0", -1000.0)
erf = unary(_ERF, "The Gauss error function.", "1.0", 0.8427)
erfc = unary(_ERFC, "1 - erf(x), accurate also for large x.", "1.0", 0.1573)
lgamma = unary(_LGAMMA, "The logarithm of the magnitude of the gamma function.", "4.0", 1.7918)


@elementwise_dispatchable
def softplus(features: Operand, name: str | None = None) -> Tensor:
    """log(1 + exp(features)), with no overflow.

    >>> tf.math.softplus([-1000.0, 1000.0]).numpy().tolist()
    [0.0, 1000.0]
    """
    return _SOFTPLUS(features)


@elementwise_dispatchable
def digamma(x: Operand, name: str | None = None) -> Tensor:
    """The derivative of lgamma.

    >>> round(float(tf.math.digamma(1.0)), 4)
    -0.5772
    """
    return _POLYGAMMA(x, order=0)
