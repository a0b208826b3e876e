"""The update rules that TensorFlow 1's optimizers and Keras 2's share.

A rule takes the op's inputs in their order, less `indices`, and gives its variables' new values.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tfmini as tf
from tfmini._core.tensor import Tensor as T
from tfmini._raw_ops.signatures import RESOURCE, signature
from tfmini._raw_ops.table import raw_ops


def _momentum(x: T, sums: T, lr: T, g: T, momentum: T, use_nesterov: bool) -> Sequence[T]:
    sums = sums * momentum + g
    return x - (g * lr + sums * momentum * lr if use_nesterov else sums * lr), sums


def _keras_momentum(x: T, sums: T, lr: T, g: T, momentum: T, use_nesterov: bool) -> Sequence[T]:
    sums = sums * momentum - g * lr
    return x + (sums * momentum - g * lr if use_nesterov else sums), sums


def _adagrad(x: T, sums: T, lr: T, epsilon: T | int, g: T, update_slots: bool) -> Sequence[T]:
    sums = sums + g * g if update_slots else sums
    return x - g * lr / (tf.sqrt(sums) + epsilon), sums


def _adadelta(x: T, squares: T, steps: T, lr: T, rho: T, epsilon: T, g: T) -> Sequence[T]:
    squares = squares * rho + g * g * (1 - rho)
    step = tf.sqrt(steps + epsilon) * tf.math.rsqrt(squares + epsilon) * g
    return x - step * lr, squares, steps * rho + step * step * (1 - rho)


def _adam(x: T, m: T, v: T, *rest: T, use_nesterov: bool = False, most: Any = None) -> Sequence[T]:
    power1, power2, lr, beta1, beta2, epsilon, g = rest
    m, v = m + (g - m) * (1 - beta1), v + (g * g - v) * (1 - beta2)
    most = v if most is None else tf.maximum(most, v)
    step = g * (1 - beta1) + beta1 * m if use_nesterov else m
    alpha = lr * tf.sqrt(1 - power2) / (1 - power1)
    return x - step * alpha / (tf.sqrt(most) + epsilon), m, v, most


def _adamax(x: T, m: T, v: T, power: T, lr: T, b1: T, b2: T, epsilon: T, g: T) -> Sequence[T]:
    m, v = m + (g - m) * (1 - b1), tf.maximum(b2 * v, abs(g))
    return x - lr / (1 - power) * (m / (v + epsilon)), m, v


def _rms(x: T, squares: T, step: T, *rest: T, mean: T | None = None) -> Sequence[T]:
    lr, rho, momentum, epsilon, g = rest
    spread = squares = squares + (g * g - squares) * (1 - rho)
    if mean is not None:
        mean = mean + (g - mean) * (1 - rho)
        spread = squares - mean * mean
    step = step * momentum + g * lr / tf.sqrt(spread + epsilon)
    return (x - step, squares, step) if mean is None else (x - step, mean, squares, step)


def _ftrl(x: T, sums: T, linear: T, g: T, *rest: T, multiply_linear_by_lr: bool) -> Sequence[T]:
    lr, l1, l2, *shrinkage, power = rest
    scale, grown = lr if multiply_linear_by_lr else tf.ones_like(lr), sums + g * g
    g = g + 2 * shrinkage[0] * x if shrinkage else g
    linear += g * scale - (grown**-power - sums**-power) * (scale / lr) * x
    quadratic, l1 = grown**-power * (scale / lr) + 2 * l2 * scale, l1 * scale
    return tf.where(abs(linear) > l1, (l1 * tf.sign(linear) - linear) / quadratic, 0), grown, linear


def _totals(values: T, indices: T) -> T:
    """Each row plus all that share its index. Unlike tf.unique, this leaves no size to the data."""
    first = tf.searchsorted(tf.sort(indices), indices)
    return tf.gather(tf.math.unsorted_segment_sum(values, first, tf.size(indices)), first)


def _entry(op: str, rule: Callable[..., Sequence[T]]) -> Callable[..., None]:
    def function(*inputs: Any, use_locking: bool, **flags: bool) -> None:
        declared = signature(op).inputs
        given = {argument.name: x for argument, x in zip(declared, inputs)}
        variables = [given.pop(each.name) for each in declared if each.type == RESOURCE]
        if (rows := given.pop("indices", None)) is None:
            old = [variable.read_value() for variable in variables]
            if "grad" in given:  # or it would broadcast
                given["grad"] = tf.ensure_shape(given["grad"], old[0].shape)
        else:
            old = [tf.gather(variable, rows) for variable in variables]
            given["grad"] = _totals(given["grad"], rows)
        for variable, new in zip(variables, rule(*old, *given.values(), **flags)):
            if rows is None:
                variable.assign(new)
            else:
                variable.scatter_update(tf.IndexedSlices(new, rows))

    return function


_DENSE_ONLY: dict[str, Callable[..., Sequence[T]]] = {
    "GradientDescent": lambda x, lr, g: [x - lr * tf.ensure_shape(g, x.shape)],
    "Adam": _adam,
    "AdamWithAmsgrad": lambda x, m, v, most, *rest: _adam(x, m, v, *rest, most=most),
    "AdaMax": _adamax,
}
_RULES: dict[str, Callable[..., Sequence[T]]] = {
    "Momentum": _momentum,
    "KerasMomentum": _keras_momentum,
    "Adagrad": lambda x, sums, lr, g, update_slots: _adagrad(x, sums, lr, 0, g, update_slots),
    "AdagradV2": _adagrad,
    "Adadelta": _adadelta,
    "RMSProp": _rms,
    "CenteredRMSProp": lambda x, mean, *rest: _rms(x, *rest, mean=mean),
    "Ftrl": _ftrl,
    "FtrlV2": _ftrl,
}
for _kind, _rules in [("ResourceApply", _DENSE_ONLY | _RULES), ("ResourceSparseApply", _RULES)]:
    raw_ops({_kind + name: _entry(_kind + name, rule) for name, rule in _rules.items()})
