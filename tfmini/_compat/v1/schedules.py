"""Learning rates that follow the step: a tensor in a graph, and eagerly a function."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import tfmini as tf
from tfmini._core.errors import ArgumentError
from tfmini._core.tensor import Operand as X
from tfmini._core.tensor import Tensor

Name = str | None


def _schedule(formula: Callable[..., Tensor]) -> Callable[..., Any]:
    @functools.wraps(formula)
    def schedule(*args: object, **kwargs: object) -> Any:
        rate = functools.partial(formula, *args, **kwargs)
        return rate if tf.executing_eagerly() else rate()

    return schedule


def _floats(rate: X, *others: X) -> list[Tensor]:
    first = tf.convert_to_tensor(rate)
    return [first, *(tf.cast(x, first.dtype) for x in others)]


def _decay(formula: Callable[[Tensor, Tensor], Tensor], doc: str) -> Callable[..., Any]:
    def decay(
        learning_rate: X,
        global_step: X,
        decay_steps: X,
        decay_rate: X,
        staircase: bool = False,
        name: Name = None,
    ) -> Tensor:
        rate, step, steps, factor = _floats(learning_rate, global_step, decay_steps, decay_rate)
        return rate * formula(factor, tf.floor(step / steps) if staircase else step / steps)

    decay.__doc__ = f"The rate times `{doc}`, where `t` is the step over `decay_steps`."
    return _schedule(decay)


exponential_decay = _decay(lambda factor, t: factor**t, "decay_rate ** t")
natural_exp_decay = _decay(lambda factor, t: tf.exp(-factor * t), "exp(-decay_rate * t)")
inverse_time_decay = _decay(lambda factor, t: 1 / (1 + factor * t), "1 / (1 + decay_rate * t)")


@_schedule
def polynomial_decay(
    learning_rate: X,
    global_step: X,
    decay_steps: X,
    end_learning_rate: X = 0.0001,
    power: X = 1.0,
    cycle: bool = False,
    name: Name = None,
) -> Tensor:
    """Falls to `end_learning_rate` in `decay_steps`."""
    given = learning_rate, global_step, decay_steps, end_learning_rate, power
    rate, step, steps, end, power = _floats(*given)
    steps *= tf.maximum(tf.math.ceil(step / steps), 1) if cycle else 1
    return (rate - end) * (1 - tf.minimum(step, steps) / steps) ** power + end


@_schedule
def cosine_decay(
    learning_rate: X, global_step: X, decay_steps: X, alpha: X = 0.0, name: Name = None
) -> Tensor:
    """Falls along half a cosine, to `alpha` of the rate."""
    rate, step, steps, alpha = _floats(learning_rate, global_step, decay_steps, alpha)
    return rate * ((1 - alpha) * 0.5 * (1 + tf.cos(math.pi * tf.minimum(step / steps, 1))) + alpha)


@_schedule
def piecewise_constant(
    x: X, boundaries: Sequence[X], values: Sequence[X], name: Name = None
) -> Tensor:
    """The value for the first boundary that `x` has not passed, or else the last."""
    if len(values) != len(boundaries) + 1:
        raise ArgumentError(f"piecewise_constant: pass {len(boundaries) + 1} `values`.")
    x = tf.convert_to_tensor(x)
    passed = tf.cast(x > tf.stack([tf.cast(each, x.dtype) for each in boundaries]), tf.int32)
    return tf.gather(tf.stack(values), tf.reduce_sum(passed))
