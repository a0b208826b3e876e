"""Gamma, Poisson and binomial numbers.

They follow the seeding rules, and have TensorFlow's distributions but not its digits.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from tfmini._core import rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import FLOAT, INDEX, DType, DTypeSet, float32, int32
from tfmini._core.errors import ShapeError
from tfmini._core.indices import as_index
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.sizes import KnownShape, Shape, show
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.arguments import checked_dtype
from tfmini._ops.array.broadcast import sum_like
from tfmini._ops.array.create import zeros_like
from tfmini._ops.array.select import select
from tfmini._ops.array.shapes import reshape_like
from tfmini._ops.math.elementwise import divide_no_nan, maximum
from tfmini._ops.math.statistics import IGAMMA_BY_A, gamma_density
from tfmini._ops.random import philox, rejection
from tfmini._ops.random.bits import WHOLE
from tfmini._ops.random.distributions import Source, stateful, stateless

_COUNTED = DTypeSet(*(FLOAT | WHOLE).members, shared=False)


def _sampler(
    name: str, parameters: Sequence[str], sample: Callable[..., Array], **options: Any
) -> Op:
    """With `appended` the parameters' shape follows `shape`; otherwise they broadcast to it."""

    def rule(key: Value, *values: Value, shape: Shape, dtype: DType, appended: bool) -> Value:
        shape, own = rules.as_sizes(shape, "shape"), rules.elementwise(*values)
        if appended:
            return Value(dtype, None if shape is None or own is None else shape + own)
        if not rules.compatible(shape, rules.broadcast(shape, own)):
            raise ShapeError(
                f"`shape` is {show(shape)}, but must end with that of the parameters, {show(own)}."
            )
        return Value(dtype, shape)

    def kernel(
        xp: Namespace, key: Array, *arrays: Array, shape: KnownShape, dtype: DType, appended: bool
    ) -> Array:
        shape += np.broadcast_shapes(*[x.shape for x in arrays]) if appended else ()
        flat = [xp.broadcast_to(x.astype(np.float64), shape).ravel() for x in arrays]
        drawn = sample(xp, philox.unpacked(xp, key), *flat).reshape(shape)
        if not dtype.is_floating:
            drawn = xp.clip(xp.nan_to_num(drawn), 0, np.nextafter(dtype.max + 1.0, 0))
        return drawn.astype(dtype.numpy)

    operands = {"seed": INDEX, **dict.fromkeys(parameters, _COUNTED)}
    return Op(name, operands, rule, kernel, indices=("shape",), costly=True, **options)


def gamma_slope(alpha: Tensor, sample: Tensor) -> Tensor:
    """A sample moves with `alpha` so as to stay at its quantile."""
    slope = -divide_no_nan(IGAMMA_BY_A(alpha, sample), gamma_density(alpha, sample))
    return select(sample > 0, slope, 0)


def _gamma_gradient(g: Tensor, drawn: Tensor, key: Tensor, alpha: Tensor, **_: Any) -> Tensor:
    return sum_like(g * gamma_slope(alpha, drawn), alpha)


_GAMMA = _sampler("random.gamma", ["alpha"], rejection.gamma, gradients=[None, _gamma_gradient])
_POISSON = _sampler("random.poisson", ["lam"], rejection.poisson)
BINOMIAL = _sampler("random.binomial", ["counts", "probs"], rejection.binomial)


def sample(
    sampler: Op, op: str, source: Source, shape: Operand, dtype: Any, *given: Operand
) -> Tensor:
    """The stateful functions append the parameters' shape to `shape`, and the others do not."""
    sizes, dtype = as_index(shape, op, "shape"), checked_dtype(op, dtype, _COUNTED)
    attrs = {"shape": sizes, "dtype": dtype, "appended": op == sampler.name}
    return source(dtype, lambda key: sampler(key, *given, **attrs))


def _sample_gamma(
    op: str, source: Source, shape: Operand, alpha: Any, beta: Any, dtype: Any
) -> Tensor:
    dtype = checked_dtype(op, dtype, FLOAT)
    alpha = as_tensor(alpha, dtype, op=op, argument="alpha")
    rate = as_tensor(1 if beta is None else beta, dtype, op=op, argument="beta")
    alpha = alpha if beta is None else alpha + zeros_like(rate)
    drawn = sample(_GAMMA, op, source, shape, dtype, alpha)
    return maximum(reshape_like(drawn / rate, drawn), float(ml_dtypes.finfo(dtype.numpy).tiny))


@dispatchable
def gamma(
    shape: Operand,
    alpha: Operand,
    beta: Operand | None = None,
    dtype: Any = float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Gamma numbers of shape `alpha` and rate `beta`: `shape` of them for each pair of those.

    >>> tf.random.gamma([10], [0.5, 1.5]).shape
    TensorShape([10, 2])
    """
    return _sample_gamma(*stateful("random.gamma", seed), shape, alpha, beta, dtype)


@dispatchable
def poisson(
    shape: Operand,
    lam: Operand,
    dtype: Any = float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Poisson counts: `shape` of them for each rate in `lam`.

    >>> tf.random.poisson([10], [0.5, 1.5]).shape
    TensorShape([10, 2])
    """
    return sample(_POISSON, *stateful("random.poisson", seed), shape, dtype, lam)


@dispatchable
def stateless_gamma(
    shape: Operand,
    seed: Operand,
    alpha: Operand,
    beta: Operand | None = None,
    dtype: Any = float32,
    name: str | None = None,
) -> Tensor:
    """Gamma numbers that two integers decide. `shape` includes that of the parameters.

    >>> tf.random.stateless_gamma([10, 2], [1, 2], [0.5, 1.5]).shape
    TensorShape([10, 2])
    """
    return _sample_gamma(*stateless("random.stateless_gamma", seed), shape, alpha, beta, dtype)


@dispatchable
def stateless_poisson(
    shape: Operand, seed: Operand, lam: Operand, dtype: Any = int32, name: str | None = None
) -> Tensor:
    """Poisson counts that two integers decide. `shape` includes that of `lam`.

    >>> tf.random.stateless_poisson([2], [1, 2], 0.0).numpy().tolist()
    [0, 0]
    """
    return sample(_POISSON, *stateless("random.stateless_poisson", seed), shape, dtype, lam)


@dispatchable
def stateless_binomial(
    shape: Operand,
    seed: Operand,
    counts: Operand,
    probs: Operand,
    output_dtype: Any = int32,
    name: str | None = None,
) -> Tensor:
    """The successes in `counts` trials of chance `probs`, which two integers decide.

    >>> tf.random.stateless_binomial([2], [1, 2], 5, [0.0, 1.0]).numpy().tolist()
    [0, 5]
    """
    op, source = stateless("random.stateless_binomial", seed)
    return sample(BINOMIAL, op, source, shape, output_dtype, counts, probs)
