"""TensorFlow 1's losses, which are weighted, reduced and collected."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import tfmini as tf
from tfmini._compat.python.ops.for_keras import broadcast_weights
from tfmini._compat.v1.scopes import name_scope
from tfmini._compat.v1.variables import add_to_collection, get_collection
from tfmini._core.errors import ArgumentError
from tfmini._core.tensor import Operand, Tensor


class Reduction:
    """How weighted losses become one."""

    NONE, SUM, MEAN = "none", "weighted_sum", "weighted_mean"
    SUM_OVER_BATCH_SIZE = "weighted_sum_over_batch_size"
    SUM_BY_NONZERO_WEIGHTS = SUM_OVER_NONZERO_WEIGHTS = "weighted_sum_by_nonzero_weights"


def squeezed(x: Tensor, rank: int | None) -> Tensor:
    """Without a last axis of size 1 that takes it above `rank`."""
    has_more = rank is not None and x.shape.rank == rank + 1 and x.shape[-1] in (1, None)
    return tf.squeeze(x, -1) if has_more else x


def add_loss(loss: Tensor, loss_collection: str | None = "losses") -> None:
    """Count a loss of a graph in get_total_loss."""
    if loss_collection and not tf.executing_eagerly():
        add_to_collection(loss_collection, loss)


def compute_weighted_loss(
    losses: Operand,
    weights: Operand = 1.0,
    scope: str | None = None,
    loss_collection: str | None = "losses",
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Tensor:
    """The weighted sum of losses, by default over the count of weights that are not zero."""
    given = tf.convert_to_tensor(losses)
    with name_scope(scope, "weighted_loss"):
        each = broadcast_weights(tf.cast(weights, tf.float32), x := tf.cast(given, tf.float32))
        counted = {
            Reduction.MEAN: lambda: each,
            Reduction.SUM_OVER_BATCH_SIZE: lambda: tf.ones_like(each),
            Reduction.SUM_BY_NONZERO_WEIGHTS: lambda: abs(tf.sign(tf.stop_gradient(each))),
        }
        if reduction not in (*counted, Reduction.NONE, Reduction.SUM):
            raise ArgumentError(f"`reduction` is {reduction!r}, which is no tf.losses.Reduction.")
        loss = x * each if reduction == Reduction.NONE else tf.reduce_sum(x * each)
        if reduction in counted:
            loss = tf.math.divide_no_nan(loss, tf.reduce_sum(counted[reduction]()))
        loss = tf.identity(tf.cast(loss, given.dtype), "value")
    add_loss(loss, loss_collection)
    return loss


def _loss(formula: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`formula` of each element, with the other arguments of compute_weighted_loss."""
    _, weights, *last = inspect.signature(compute_weighted_loss).parameters.values()
    own = list(inspect.signature(formula).parameters.values())
    signature = inspect.Signature([*own[:2], weights, *own[2:], *last])

    @functools.wraps(formula)
    def loss(*args: object, **kwargs: object) -> Tensor:
        given = signature.bind(*args, **kwargs).arguments
        labels, outputs = (tf.convert_to_tensor(given.pop(each.name)) for each in own[:2])
        with name_scope(given.pop("scope", None), formula.__name__) as scope:
            if formula.__name__ != "sparse_softmax_cross_entropy":
                outputs = outputs if own[1].name == "logits" else tf.cast(outputs, tf.float32)
                outputs.shape.assert_is_compatible_with(labels.shape)
                labels = tf.cast(labels, outputs.dtype)
            options = {p.name: given.pop(p.name, p.default) for p in own[2:]}
            each = formula(labels, outputs, **options)
            weights = squeezed(tf.convert_to_tensor(given.pop("weights", 1.0)), each.shape.rank)
            return compute_weighted_loss(each, weights, scope, **given)

    vars(loss)["__signature__"] = signature
    return loss


@_loss
def absolute_difference(labels: Tensor, predictions: Tensor) -> Tensor:
    """The absolute error."""
    return abs(predictions - labels)


@_loss
def mean_squared_error(labels: Tensor, predictions: Tensor) -> Tensor:
    """The squared error."""
    return tf.math.squared_difference(predictions, labels)


@_loss
def huber_loss(labels: Tensor, predictions: Tensor, delta: float = 1.0) -> Tensor:
    """Half the squared error up to `delta`, and a straight line beyond."""
    near = tf.minimum(error := abs(predictions - labels), delta)
    return 0.5 * near * near + delta * (error - near)


@_loss
def hinge_loss(labels: Tensor, logits: Tensor) -> Tensor:
    """The hinge, for labels of 0 and 1."""
    return tf.nn.relu(1 - (2 * labels - 1) * logits)


@_loss
def log_loss(labels: Tensor, predictions: Tensor, epsilon: float = 1e-7) -> Tensor:
    """The cross entropy of probabilities."""
    log = tf.math.log
    return -labels * log(predictions + epsilon) - (1 - labels) * log(1 - predictions + epsilon)


@_loss
def sigmoid_cross_entropy(
    multi_class_labels: Tensor, logits: Tensor, label_smoothing: float = 0
) -> Tensor:
    """The cross entropy of each class apart."""
    labels = multi_class_labels * (1 - label_smoothing) + 0.5 * label_smoothing
    return tf.nn.sigmoid_cross_entropy_with_logits(labels, logits)


@_loss
def softmax_cross_entropy(
    onehot_labels: Tensor, logits: Tensor, label_smoothing: float = 0
) -> Tensor:
    """The cross entropy over the last axis. Labels get no gradient."""
    classes = tf.cast(tf.shape(onehot_labels)[-1], logits.dtype)
    labels = onehot_labels * (1 - label_smoothing) + label_smoothing / classes
    return tf.nn.softmax_cross_entropy_with_logits(tf.stop_gradient(labels), logits)


@_loss
def sparse_softmax_cross_entropy(labels: Tensor, logits: Tensor) -> Tensor:
    """The cross entropy for labels that number their classes."""
    labels = squeezed(labels, logits.shape.rank and logits.shape.rank - 1)
    return tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)


def get_losses(scope: str | None = None, loss_collection: str = "losses") -> list[Any]:
    """The losses that were collected."""
    return get_collection(loss_collection, scope)


def get_regularization_losses(scope: str | None = None) -> list[Any]:
    """What the regularizers of variables gave."""
    return get_collection("regularization_losses", scope)


def get_regularization_loss(
    scope: str | None = None, name: str = "total_regularization_loss"
) -> Tensor:
    """The sum of those."""
    return tf.add_n(get_regularization_losses(scope) or [0.0], name)


def get_total_loss(
    add_regularization_losses: bool = True, name: str = "total_loss", scope: str | None = None
) -> Tensor:
    """The sum of the collected losses."""
    penalties = get_regularization_losses(scope) if add_regularization_losses else []
    return tf.add_n(get_losses(scope) + penalties, name)
