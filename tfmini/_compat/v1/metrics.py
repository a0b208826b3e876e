"""TensorFlow 1's metrics. Each gives its value so far, and a tensor that adds a batch to that."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import tfmini as tf
from tfmini._compat.python.ops.for_keras import broadcast_weights
from tfmini._compat.v1.losses import squeezed
from tfmini._compat.v1.scopes import variable_scope
from tfmini._compat.v1.variables import Variable, add_to_collections
from tfmini._core.hooks import Unary
from tfmini._core.tensor import Operand, Tensor
from tfmini._graph.v1.graph import _open_graph

Keys: TypeAlias = Sequence[str] | None
Pair: TypeAlias = tuple[Tensor, Tensor]
Parts: TypeAlias = Callable[[Tensor, Tensor], tuple[Tensor, Operand]]  # values, and which count


def _ratio(
    name: str, x: Tensor, counted: Operand, weights: Any, *keys: Keys, last: Unary = tf.identity
) -> Pair:
    """The weighted mean of the elements of `x` that are counted."""
    _open_graph(f"metrics.{name}")
    with variable_scope(None, name):
        x = tf.cast(x, tf.float32)
        given = squeezed(tf.convert_to_tensor(1.0 if weights is None else weights), x.shape.rank)
        each = broadcast_weights(tf.cast(given, tf.float32), x) * tf.cast(counted, tf.float32)
        local = ["local_variables", "metric_variables"]
        total, count = (Variable(0.0, False, local, name=part) for part in ("total", "count"))
        value = last(tf.math.divide_no_nan(total, count))
        sums = total.assign_add(tf.reduce_sum(x * each)), count.assign_add(tf.reduce_sum(each))
        results = value, last(tf.math.divide_no_nan(*sums))
    for names, result in zip(keys, results):
        add_to_collections(names or (), result)
    return results


def mean(
    values: Operand,
    weights: Operand | None = None,
    metrics_collections: Keys = None,
    updates_collections: Keys = None,
    name: str | None = None,
) -> Pair:
    """The mean of all the values."""
    keys = metrics_collections, updates_collections
    return _ratio(name or "mean", tf.convert_to_tensor(values), 1, weights, *keys)


def _metric(default: str, doc: str, parts: Parts, last: Unary = tf.identity) -> Callable[..., Pair]:
    def metric(
        labels: Operand,
        predictions: Operand,
        weights: Operand | None = None,
        metrics_collections: Keys = None,
        updates_collections: Keys = None,
        name: str | None = None,
    ) -> Pair:
        y, p = map(tf.convert_to_tensor, (labels, predictions))
        y, p = squeezed(y, p.shape.rank), squeezed(p, y.shape.rank)
        p.shape.assert_is_compatible_with(y.shape)
        keys = metrics_collections, updates_collections
        return _ratio(name or default, *parts(y, p), weights, *keys, last=last)

    metric.__doc__ = doc
    return metric


def _flags(a: Tensor, b: Tensor) -> Pair:
    return tf.cast(a, tf.bool), tf.cast(b, tf.bool)


accuracy = _metric(
    "accuracy", "How often they are equal.", lambda y, p: (tf.equal(y, tf.cast(p, y.dtype)), 1)
)
precision = _metric("precision", "The share of true predictions that are right.", _flags)
recall = _metric("recall", "The share of true labels that are found.", lambda y, p: _flags(p, y))
mean_absolute_error = _metric(
    "mean_absolute_error", "The mean error.", lambda y, p: (abs(y - p), 1)
)
mean_squared_error = _metric("mean_squared_error", "Of its square.", lambda y, p: ((y - p) ** 2, 1))
root_mean_squared_error = _metric(
    "root_mean_squared_error", "The root of that.", lambda y, p: ((y - p) ** 2, 1), tf.sqrt
)
