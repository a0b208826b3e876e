"""The zeta function, and those of tf.math.special that XLA lacks and SciPy computes on the host."""

from __future__ import annotations

import math
from collections.abc import Callable

import jax
import numpy as np

from tfmini._core.convert import as_tensor, as_tensors
from tfmini._core.dispatch import elementwise_dispatchable
from tfmini._core.dtypes import FLOAT
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops.array.broadcast import elementwise
from tfmini._ops.array.select import select
from tfmini._ops.array.shapes import stop_gradient
from tfmini._ops.families import Unary, unary
from tfmini._ops.math.elementwise import exp, log
from tfmini._ops.math.precision import rounded_once
from tfmini._ops.math.rounding import floor
from tfmini._ops.math.special import digamma, lgamma, special
from tfmini._ops.math.statistics import ndtri, over_x
from tfmini._ops.math.trigonometry import cos, sin


def _zeta_kernel(xp: Namespace, x: Array, q: Array) -> Array:
    if xp is np:
        found = special(np).zeta(x, q)
    else:  # XLA's series is far off below zero, so the terms there are reflected
        x, q = xp.broadcast_arrays(x, q)
        start = xp.where(q < 0, q - xp.floor(q), q)
        below = (-1) ** x * (jax.lax.zeta(x, xp.ceil(q) - q) - jax.lax.zeta(x, 1 - q))
        found = jax.lax.zeta(x, start) + xp.where((q < 0) & (x > 1), below, 0)
    found = xp.where((q == np.inf) & (x > 1), 0, found)
    at_pole = (q <= 0) & (q == xp.floor(q)) & (x != 1)
    return xp.where(at_pole, xp.where((x % 2 == 0) & (x > 1), np.inf, np.nan), found)


_ZETA: Op = elementwise(
    "zeta",
    {"x": FLOAT, "q": FLOAT},
    rounded_once(_zeta_kernel),
    None,
    lambda g, _, x, q: -x * g * _ZETA(x + 1, q),
    costly=True,
)


@elementwise_dispatchable
def zeta(x: Operand, q: Operand, name: str | None = None) -> Tensor:
    """The sum of (q + n) ** -x over n = 0, 1, ... As in TensorFlow, only `q` has a gradient.

    >>> round(float(tf.math.zeta(2.0, 1.0)), 4)
    1.6449
    """
    return _ZETA(x, q)


@elementwise_dispatchable
def polygamma(a: Operand, x: Operand, name: str | None = None) -> Tensor:
    """The derivative of digamma of order `a`, or NaN if that is no whole number.

    >>> round(float(tf.math.polygamma(1.0, 1.0)), 4)
    1.6449
    """
    a, x = as_tensors("polygamma", a=a, x=x)
    a = stop_gradient(a)
    order = select(a > 0, a, 1)
    higher = (2 * (order % 2) - 1) * exp(lgamma(order + 1)) * _ZETA(order + 1, x)
    return select(a == 0, digamma(x), higher) * select((a >= 0) & (a == floor(a)), order**0, np.nan)


@elementwise_dispatchable
def erfcinv(x: Operand, name: str | None = None) -> Tensor:
    """The inverse of erfc.

    >>> round(float(tf.math.erfcinv(0.5)), 4)
    0.4769
    """
    return -ndtri(0.5 * as_tensor(x, op="erfcinv", argument="x")) * math.sqrt(0.5)


def _on_host(
    name: str, text: str, spelling: str, slope: Callable[[Tensor, Tensor], Tensor], part: int = -1
) -> Unary:
    """`slope(y, x)` is the derivative. `part` picks one result of a function that has two."""

    def kernel(xp: Namespace, x: Array) -> Array:
        found = getattr(special(np), spelling)(x.astype(np.float64))
        return found if part < 0 else found[part]

    op = elementwise(name, {"x": FLOAT}, kernel, lambda g, y, x: g * slope(y, x), runs_on="host")
    return unary(op, text)


def _spence_slope(y: Tensor, x: Tensor) -> Tensor:
    return select(x == 1, -1, log(x) / select(x == 1, 1, 1 - x))


_J, _Y = (f"Bessel's function of the {kind} kind, of order" for kind in ("first", "second"))
_K = "The modified Bessel function of the second kind, of order"
bessel_j0: Unary = _on_host("bessel_j0", f"{_J} 0.", "j0", lambda y, x: -bessel_j1(x))
bessel_j1: Unary = _on_host("bessel_j1", f"{_J} 1.", "j1", lambda y, x: bessel_j0(x) - over_x(y, x))
bessel_y0: Unary = _on_host("bessel_y0", f"{_Y} 0.", "y0", lambda y, x: -bessel_y1(x))
bessel_y1: Unary = _on_host("bessel_y1", f"{_Y} 1.", "y1", lambda y, x: bessel_y0(x) - y / x)
bessel_k0: Unary = _on_host("bessel_k0", f"{_K} 0.", "k0", lambda y, x: -bessel_k1(x))
bessel_k1: Unary = _on_host("bessel_k1", f"{_K} 1.", "k1", lambda y, x: -bessel_k0(x) - y / x)
bessel_k0e: Unary = _on_host(
    "bessel_k0e", "bessel_k0(x) * exp(x).", "k0e", lambda y, x: y - bessel_k1e(x)
)
bessel_k1e: Unary = _on_host(
    "bessel_k1e", "bessel_k1(x) * exp(x).", "k1e", lambda y, x: y * (1 - 1 / x) - bessel_k0e(x)
)
dawsn = _on_host("dawsn", "Dawson's integral.", "dawsn", lambda y, x: 1 - 2 * x * y)
expint = _on_host("expint", "The exponential integral.", "expi", lambda y, x: exp(x) / x)
spence = _on_host("spence", "The dilogarithm of 1 - x.", "spence", _spence_slope)
fresnel_sin = _on_host(
    "fresnel_sin", "Fresnel's sine integral.", "fresnel", lambda y, x: sin(np.pi / 2 * x * x), 0
)
fresnel_cos = _on_host(
    "fresnel_cos", "Fresnel's cosine integral.", "fresnel", lambda y, x: cos(np.pi / 2 * x * x), 1
)
