"""Activation functions. Each is one kernel forwards and one backwards."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from tfmini._core import rows, rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable, elementwise_dispatchable
from tfmini._core.dtypes import FLOAT, REAL, DTypeSet, float32
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.tensor import Operand, Tensor, converts_to_tensor
from tfmini._core.values import Value
from tfmini._ops.array.cast import as_numbers, cast
from tfmini._ops.array.create import zeros_like
from tfmini._ops.array.join import concat
from tfmini._ops.families import named
from tfmini._ops.math.elementwise import exp
from tfmini._ops.math.precision import widened
from tfmini._ops.math.special import sigmoid, special
from tfmini._ops.math.trigonometry import tanh


def _activation(
    name: str,
    family: DTypeSet,
    kernel: Callable[..., Array],
    slope: Callable[..., Array],
    curvature: Callable[[Tensor], Tensor] | None = None,
    of_result: bool = False,
    id: str = "",
) -> Op:
    """Declare `kernel`, whose derivative is the kernel `slope`, whose own is `curvature` or 0.

    Both are functions of the features, or with `of_result` of the result, which the next layer
    keeps alive anyway.
    """
    backward: Op = Op(
        f"{id or name}_gradient",
        {"features": family, "gradients": family},
        rules.same_shape,
        lambda xp, at, g: g * slope(xp, widened(at)),
        gradients=[
            lambda gg, _, at, g: gg * g * curvature(at) if curvature else zeros_like(at),
            lambda gg, _, at, g: backward(at, gg),
        ],
        rows=rows.apart,
    )
    return Op(
        name,
        {"features": family},
        rules.same_shape,
        lambda xp, x: kernel(xp, widened(x)),
        gradients=[lambda g, y, x: backward(y if of_result else x, g)],
        rows=rows.apart,
        id=id,
    )


def _function(op: Op, *doc: Any) -> Callable[..., Tensor]:
    @elementwise_dispatchable
    @named(op.name, *doc)
    def function(features: Operand, name: str | None = None) -> Tensor:
        return op(features)

    return function


def _rectifier(name: str, kernel: Callable[..., Array], is_open: Callable[[Array], Array]) -> Op:
    return _activation(
        name, REAL, kernel, lambda xp, y: as_numbers(xp, is_open(y), y.dtype), of_result=True
    )


_RELU = _rectifier("relu", lambda xp, x: xp.maximum(x, 0), lambda y: y > 0)
_RELU6 = _rectifier("relu6", lambda xp, x: xp.clip(x, 0, 6), lambda y: (y > 0) & (y < 6))
relu = _function(_RELU, "max(features, 0).", "tf.nn.relu([-1.0, 2.0])", [0.0, 2.0])
relu6 = _function(
    _RELU6,
    "The features, clipped to between 0 and 6.",
    "tf.nn.relu6([-1.0, 2.0, 7.0])",
    [0.0, 2.0, 6.0],
)


def _leak_rule(x: Value, signs: Value, alpha: Value) -> Any:
    rules.with_rank(alpha.shape, 0, "alpha")
    return x.shape


# `features`, scaled by `alpha` where `signs` is not positive: the function and its own gradient.
_LEAK: Op = Op(
    "leaky_relu",
    {"features": FLOAT, "signs": FLOAT, "alpha": FLOAT},
    _leak_rule,
    lambda xp, x, signs, alpha: xp.where(signs > 0, x, x * alpha),
    gradients=[lambda g, _, x, signs, alpha: _LEAK(g, signs, alpha)],
    rows=rows.apart,
)


@elementwise_dispatchable
def leaky_relu(features: Operand, alpha: Operand = 0.2, name: str | None = None) -> Tensor:
    """The features, times `alpha` where they are negative. Integers become float32.

    As in TensorFlow, `alpha` has float32's precision and gets no gradient.

    >>> tf.nn.leaky_relu([-2.0, 2.0], alpha=0.25).numpy().tolist()
    [-0.5, 2.0]
    """
    x = as_tensor(features, op="leaky_relu", argument="features")
    x = cast(x, float32) if x.dtype.is_integer else x
    if converts_to_tensor(alpha):
        alpha = cast(alpha, x.dtype)
    elif isinstance(alpha, float):
        alpha = float(np.float32(alpha))
    return _LEAK(x, x, alpha)


def _exponential_unit(name: str, scale: float, floor: float) -> Op:
    """`scale * x` from 0 up, and below 0 an exponential that sinks to `-floor`."""
    return _activation(
        name,
        FLOAT,
        lambda xp, x: xp.where(x < 0, floor * xp.expm1(x), scale * x),
        lambda xp, y: xp.where(y >= 0, scale, y + floor),
        lambda y: cast(y < 0, y.dtype),
        of_result=True,
    )


_ELU = _exponential_unit("elu", 1.0, 1.0)
_SELU = _exponential_unit("selu", 1.0507009873554805, 1.7580993408473768)
elu = _function(
    _ELU,
    "The features, or exp(features) - 1 where they are negative.",
    "tf.nn.elu([-np.inf, 2.0])",
    [-1.0, 2.0],
)
selu = _function(
    _SELU,
    "elu, scaled so that standard normal features keep their mean and variance.",
    "tf.nn.selu(1.0)",
    1.0507,
)


def _normal_cdf(xp: Namespace, x: Array) -> Array:
    return special(np).ndtr(x) if xp is np else 0.5 * jax.lax.erfc(x * -math.sqrt(0.5))


def _normal_density(xp: Namespace, x: Array) -> Array:
    return xp.exp(-0.5 * x * x) * (2 * math.pi) ** -0.5


_GELU = _activation(
    "gelu",
    FLOAT,
    lambda xp, x: x * _normal_cdf(xp, x),
    lambda xp, x: _normal_cdf(xp, x) + x * _normal_density(xp, x),
    lambda x: exp(-0.5 * x * x) * (2 * math.pi) ** -0.5 * (2 - x * x),
)

# The approximation is x * (1 + tanh(u)) / 2, where u = _LINEAR * x + _CUBIC * x**3.
_LINEAR = math.sqrt(2 / math.pi)
_CUBIC = 0.044715 * _LINEAR


def _cubic(x: Any) -> Any:
    return x * (_LINEAR + _CUBIC * x * x)


def _approximate_slope(xp: Namespace, x: Array) -> Array:
    t = xp.tanh(_cubic(x))
    return 0.5 * (1 + t) * (1 + (1 - t) * x * (_LINEAR + 3 * _CUBIC * x * x))


def _approximate_curvature(x: Tensor) -> Tensor:
    t, rise = tanh(_cubic(x)), _LINEAR + 3 * _CUBIC * x * x
    return (1 - t * t) * (rise + x * (3 * _CUBIC * x - t * rise * rise))


_APPROXIMATE_GELU = _activation(
    "gelu",
    FLOAT,
    lambda xp, x: 0.5 * x * (1 + xp.tanh(_cubic(x))),
    _approximate_slope,
    _approximate_curvature,
    id="approximate_gelu",
)


@elementwise_dispatchable
def gelu(features: Operand, approximate: bool = False, name: str | None = None) -> Tensor:
    """The features times the normal distribution function of them, or its tanh approximation.

    >>> round(float(tf.nn.gelu(1.0)), 4), round(float(tf.nn.gelu(1.0, approximate=True)), 4)
    (0.8413, 0.8412)
    """
    return (_APPROXIMATE_GELU if approximate else _GELU)(features)


@elementwise_dispatchable
def silu(features: Operand, beta: Operand = 1.0) -> Tensor:
    """features * sigmoid(beta * features), also known as swish.

    >>> round(float(tf.nn.silu(1.0)), 4)
    0.7311
    """
    x = as_tensor(features, op="silu", argument="features")
    if isinstance(beta, float) and beta == 1:
        return x * sigmoid(x)
    return x * sigmoid(cast(as_tensor(beta, hint=x.dtype, op="silu", argument="beta"), x.dtype) * x)


@dispatchable
def crelu(features: Operand, axis: Operand = -1, name: str | None = None) -> Tensor:
    """relu(features) and relu(-features), joined along `axis`."""
    x = as_tensor(features, op="crelu", argument="features")
    return relu(concat([x, -x], axis))
