"""Keras 3's update rules, each one op from a variable and its slots to their new values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tfmini._core import rules
from tfmini._core.dtypes import INEXACT, INTEGER, REAL, DTypeSet
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.values import Value

_SCALAR = DTypeSet(*(REAL | INEXACT).members, shared=False)


class _Step(NamedTuple):
    """What every rule starts from, all in one dtype."""

    xp: Namespace
    x: Array
    gradient: Array
    square: Array
    rate: Array
    number: Array  # counted from 1

    def cast(self, scalar: Array) -> Array:
        """Settings arrive in float64, so that 1 - 0.999 is rounded once."""
        return scalar.astype(self.x.dtype)


def _update(name: str, formula: Callable[..., list[Array]], *settings: str) -> Op:
    """An op whose `formula(step, *settings, *slots, **options)` gives the variable and slots."""
    scalars = ("learning_rate", "weight_decay", "iterations", *settings)

    def rule(x: Value, gradient: Value, square: Value, *rest: Value, **_: Any) -> list[Value]:
        slots = rest[len(scalars) :]
        for scalar, argument in zip(rest, scalars):
            rules.with_rank(scalar.shape, 0, argument)
        shape = rules.merge(x.shape, gradient.shape, "a variable and its gradient")
        for slot in slots:
            shape = rules.merge(shape, slot.shape, "a variable and its slots")
        return [Value(x.dtype, shape) for _ in (x, *slots)]

    def kernel(xp: Namespace, *arrays: Array, decays: bool, squared: bool, **options: Any) -> Any:
        # In 16 bits, 0.999 is 1 or nearly, and 1e-7 is 0 or nearly.
        dtype = arrays[0].dtype if arrays[0].dtype.itemsize > 2 else np.dtype(np.float32)
        x, gradient, square, rate, decay, done = (xp.asarray(a, dtype) for a in arrays[:6])
        slots = [xp.asarray(slot, dtype) for slot in arrays[3 + len(scalars) :]]
        x = x - x * decay * rate if decays else x
        step = _Step(xp, x, gradient, square if squared else gradient * gradient, rate, done + 1)
        return formula(step, *arrays[6 : 3 + len(scalars)], *slots, **options)

    # `square` is read only under `squared`: a sparse gradient's is not that of its dense form.
    operands = {"variable": INEXACT, "gradient": INEXACT, "square": INEXACT}
    operands |= dict.fromkeys(scalars, _SCALAR) | {"iterations": INTEGER, "*slots": INEXACT}
    return Op(name, operands, rule, kernel)


def _sgd(step: _Step, momentum: Array, *slots: Array, nesterov: bool) -> list[Array]:
    descent = step.gradient * step.rate
    if not slots:
        return [step.x - descent]
    moving = slots[0] * step.cast(momentum) - descent
    return [step.x + (moving * step.cast(momentum) - descent if nesterov else moving), moving]


def _adam(
    step: _Step, beta_1: Array, beta_2: Array, epsilon: Array, m: Array, v: Array, *peak: Array
) -> list[Array]:
    xp, cast = step.xp, step.cast
    rate = step.rate * xp.sqrt(1 - cast(beta_2) ** step.number) / (1 - cast(beta_1) ** step.number)
    m = m + (step.gradient - m) * cast(1 - beta_1)
    v = v + (step.square - v) * cast(1 - beta_2)
    slots = [m, v, *[xp.maximum(highest, v) for highest in peak]]
    return [step.x - m * rate / (xp.sqrt(slots[-1]) + cast(epsilon)), *slots]


def _rmsprop(
    step: _Step, rho: Array, momentum: Array, epsilon: Array, *slots: Array, centered: bool
) -> list[Array]:
    xp, cast = step.xp, step.cast
    velocity = cast(rho) * slots[0] + cast(1 - rho) * step.square
    spread, mean = velocity + cast(epsilon), []
    if centered:
        mean = [cast(rho) * slots[-1] + cast(1 - rho) * step.gradient]
        variance = velocity - mean[0] * mean[0] + cast(epsilon)
        # Rounding or repeated rows can make it negative, where Keras goes on with NaN.
        spread = xp.where(variance > 0, variance, spread)
    descent = step.rate * step.gradient / xp.sqrt(spread)
    if len(slots) == 1 + centered:
        return [step.x - descent, velocity, *mean]
    moving = cast(momentum) * slots[1] + descent
    return [step.x - moving, velocity, moving, *mean]


SGD_UPDATE = _update("SGD", _sgd, "momentum")
ADAM_UPDATE = _update("Adam", _adam, "beta_1", "beta_2", "epsilon")
RMSPROP_UPDATE = _update("RMSprop", _rmsprop, "rho", "momentum", "epsilon")
