"""The special functions of statistics: quantiles, Bessel's, and incomplete gamma and beta."""

from __future__ import annotations

import math

import jax
import numpy as np

from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable, elementwise_dispatchable
from tfmini._core.dtypes import FLOAT
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops.array.broadcast import elementwise
from tfmini._ops.array.select import select
from tfmini._ops.families import unary
from tfmini._ops.math.elementwise import exp, sign, square, xlogy
from tfmini._ops.math.formulas import xlog1py
from tfmini._ops.math.precision import rounded_once
from tfmini._ops.math.reduce import reduce_sum
from tfmini._ops.math.special import from_scipy, lgamma, special

_ERFINV = from_scipy("erfinv", lambda g, y, x: g * (math.sqrt(math.pi) / 2) * exp(square(y)))
_NDTRI = from_scipy("ndtri", lambda g, y, x: g * math.sqrt(2 * math.pi) * exp(square(y) / 2))


def over_x(y: Tensor, x: Tensor) -> Tensor:
    """y / x for a Bessel function of order 1, which at 0 is a half."""
    return select(x == 0, 0.5, y / select(x == 0, 1, x))


_I0: Op = from_scipy("bessel_i0", lambda g, _, x: g * _I1(x), "i0")
_I1: Op = from_scipy("bessel_i1", lambda g, y, x: g * (_I0(x) - over_x(y, x)), "i1")
_I0E: Op = from_scipy("bessel_i0e", lambda g, y, x: g * (_I1E(x) - sign(x) * y), "i0e")
_I1E: Op = from_scipy(
    "bessel_i1e", lambda g, y, x: g * (_I0E(x) - sign(x) * y - over_x(y, x)), "i1e"
)


def gamma_density(a: Tensor, x: Tensor) -> Tensor:
    return exp(xlogy(a - 1, x) - x - lgamma(a))


# The derivative of igamma by `a`, which SciPy lacks.
IGAMMA_BY_A = elementwise(
    "igamma_gradient",
    {"a": FLOAT, "x": FLOAT},
    rounded_once(lambda xp, a, x: jax.lax.igamma_grad_a(*xp.broadcast_arrays(a, x))),
    runs_on="xla",
    costly=True,
)


def _incomplete_gamma(name: str, function: str, direction: int) -> Op:
    def kernel(xp: Namespace, a: Array, x: Array) -> Array:
        none_yet = (x == 0) | ((a == np.inf) & (x > 0) & (x < np.inf))
        found = xp.where(none_yet, direction < 0, getattr(special(xp), function)(a, x))
        defined = (a > 0) & ((a < np.inf) | (x < np.inf))
        return xp.where(defined | ((x == 0) & (direction > 0)), found, np.nan)

    return elementwise(
        name,
        {"a": FLOAT, "x": FLOAT},
        rounded_once(kernel),
        lambda g, _, a, x: direction * g * IGAMMA_BY_A(a, x),
        lambda g, _, a, x: direction * g * gamma_density(a, x),
        costly=True,
    )


_IGAMMA = _incomplete_gamma("igamma", "gammainc", 1)
_IGAMMAC = _incomplete_gamma("igammac", "gammaincc", -1)


def _beta_density(a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    return exp(xlogy(a - 1, x) + xlog1py(b - 1, -x) + lgamma(a + b) - lgamma(a) - lgamma(b))


def _betainc_kernel(xp: Namespace, a: Array, b: Array, x: Array) -> Array:
    return xp.where((a > 0) & (b > 0), special(xp).betainc(a, b, x), np.nan)


_BETAINC = elementwise(
    "betainc",
    {"a": FLOAT, "b": FLOAT, "x": FLOAT},
    rounded_once(_betainc_kernel),
    None,
    None,
    lambda g, _, a, b, x: g * _beta_density(a, b, x),
    costly=True,
)


erfinv = unary(_ERFINV, "The inverse of erf.", "0.5", 0.4769)
ndtri = unary(_NDTRI, "The quantile of the standard normal distribution.", "0.975", 1.96)
bessel_i0 = unary(_I0, "The modified Bessel function of order 0.", "1.0", 1.2661)
bessel_i1 = unary(_I1, "The modified Bessel function of order 1.", "1.0", 0.5652)
bessel_i0e = unary(_I0E, "bessel_i0(x) * exp(-abs(x)), with no overflow.", "1.0", 0.4658)
bessel_i1e = unary(_I1E, "bessel_i1(x) * exp(-abs(x)), with no overflow.", "1.0", 0.2079)


@elementwise_dispatchable
def igamma(a: Operand, x: Operand, name: str | None = None) -> Tensor:
    """The regularised lower incomplete gamma function.

    >>> round(float(tf.math.igamma(1.0, 1.0)), 4)
    0.6321
    """
    return _IGAMMA(a, x)


@elementwise_dispatchable
def igammac(a: Operand, x: Operand, name: str | None = None) -> Tensor:
    """1 - igamma(a, x), accurate also where that is small.

    >>> round(float(tf.math.igammac(1.0, 1.0)), 4)
    0.3679
    """
    return _IGAMMAC(a, x)


@elementwise_dispatchable
def betainc(a: Operand, b: Operand, x: Operand, name: str | None = None) -> Tensor:
    """The regularised incomplete beta function. As in TensorFlow, only `x` has a gradient.

    >>> round(float(tf.math.betainc(2.0, 1.0, 0.5)), 4)
    0.25
    """
    return _BETAINC(a, b, x)


@dispatchable
def lbeta(x: Operand, name: str | None = None) -> Tensor:
    """The logarithm of the beta function of the elements along the last axis.

    >>> round(float(tf.math.lbeta([2.0, 1.0])), 4)
    -0.6931
    """
    x = as_tensor(x, op="lbeta", argument="x")
    return reduce_sum(lgamma(x), -1) - lgamma(reduce_sum(x, -1))
