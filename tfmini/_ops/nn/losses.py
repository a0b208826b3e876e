"""Cross entropies and l2_loss."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfmini._core import rows, rules
from tfmini._core.context import context
from tfmini._core.convert import as_tensor, as_tensors
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import FLOAT, INDEX, SHAPE_OF
from tfmini._core.errors import ArgumentError, ShapeError
from tfmini._core.op import Array, Check, Fault, Namespace, Op
from tfmini._core.rows import Rows
from tfmini._core.sizes import Shape, show
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.arguments import fault_in
from tfmini._ops.array.broadcast import sum_like
from tfmini._ops.array.cast import cast
from tfmini._ops.array.checked import checker
from tfmini._ops.array.create import ones_like
from tfmini._ops.array.scatter import out_of_range
from tfmini._ops.array.select import select
from tfmini._ops.array.shapes import expand_dims
from tfmini._ops.math.elementwise import exp, log
from tfmini._ops.math.precision import widened
from tfmini._ops.math.reduce import reduce_sum, reduced_shape
from tfmini._ops.math.special import sigmoid, softplus
from tfmini._ops.nn.softmax import SOFTMAX_BACKWARD, log_softmax, needs_no_shift, shifted, sum_along

# Both softmax cross entropies give the probabilities as a second result, which their gradients
# are made from. Only a second derivative sends a gradient back through those.


def _terms(xp: Namespace, logits: Array, axis: int) -> tuple[Array, Array, Array]:
    """The shifted logits, the logarithm of the sum of their exponentials, and their softmax."""
    z = shifted(logits, axis)
    probabilities = xp.exp(z)
    total = sum_along(xp, probabilities, axis)
    probabilities /= total
    return z, xp.log(total), probabilities


def _sparse_rule(logits: Value, labels: Value) -> list[Value]:
    shape = labels.shape
    rules.at_least(logits.shape, 1, "logits")
    if logits.shape is not None:
        if not rules.compatible(shape, logits.shape[:-1]):
            raise ShapeError(
                f"`labels` has shape {show(shape)}, but `logits` {show(logits.shape)} needs "
                f"{show(logits.shape[:-1])}: one class number for each row. For one-hot labels "
                "use tf.nn.softmax_cross_entropy_with_logits."
            )
        if logits.shape[-1] == 0:
            raise ShapeError(f"`logits` has shape {show(logits.shape)}, but needs a class or more.")
        shape = rules.merge(logits.shape[:-1], shape, "")
    return [Value(logits.dtype, shape), Value(logits.dtype, logits.shape)]


def _is_label(xp: Namespace, labels: Array, classes: int) -> Array:
    return labels[..., None].astype(np.int64) == xp.arange(classes)


def _sparse_kernel(xp: Namespace, logits: Array, labels: Array) -> list[Array]:
    classes = logits.shape[-1]
    if needs_no_shift(xp, logits) and not np.count_nonzero(out_of_range(labels, classes)):
        probabilities = np.exp(widened(logits))  # of which none is too small for its logarithm
        probabilities /= sum_along(xp, probabilities, -1)
        at = np.arange(0, logits.size, classes) + labels.astype(np.int64).ravel()
        return [(0 - np.log(probabilities.take(at))).reshape(labels.shape), probabilities]
    z, log_total, probabilities = _terms(xp, logits, -1)
    wanted = labels[..., None].astype(np.int64)
    nearest = xp.minimum(xp.maximum(wanted, 0), classes - 1)
    loss = xp.where(nearest == wanted, log_total - xp.take_along_axis(z, nearest, -1), np.nan)
    return [loss[..., 0], probabilities]


def _find_bad_label(xp: Namespace, logits: Value, labels: Array) -> Fault:
    classes = logits.known_shape[-1]
    why = f"`logits` has {classes} classes. Use 0 to {classes - 1}; "
    why += "to ignore a row, give it any of these and mask its loss."
    return fault_in(out_of_range(labels, classes), "labels", labels, why)


def _sparse_backward_kernel(xp: Namespace, probabilities: Array, g: Array, labels: Array) -> Array:
    return (widened(probabilities) - _is_label(xp, labels, probabilities.shape[-1])) * g[..., None]


_SPARSE_BACKWARD: Op = Op(
    "sparse_softmax_cross_entropy_gradient",
    {"probabilities": FLOAT, "gradients": FLOAT, "labels": INDEX},
    rules.same_shape,
    _sparse_backward_kernel,
    gradients=[
        lambda gg, _, p, g, labels: gg * expand_dims(g, -1),
        lambda gg, _, p, g, labels: reduce_sum(gg * _SPARSE_BACKWARD(p, ones_like(g), labels), -1),
    ],
    rows=rows.always(Rows(whole=[[-1]])),
)


def _sparse_pullback(upstreams: Any, results: Any, operands: Any, _: Any) -> list[Any]:
    (g, through_softmax), probabilities = upstreams, results[1]
    terms = [] if g is None else [_SPARSE_BACKWARD(probabilities, g, operands[1])]
    if through_softmax is not None:
        terms.append(SOFTMAX_BACKWARD(probabilities, through_softmax, axis=-1))
    return [terms, None]


_SPARSE = Op(
    "sparse_softmax_cross_entropy_with_logits",
    {"logits": FLOAT, "labels": INDEX},
    _sparse_rule,
    _sparse_kernel,
    pullback=_sparse_pullback,
    check=Check((1,), _find_bad_label),
    costly=True,
    rows=rows.always(Rows(whole=[[-1]])),
)


def _given(op: str, labels: Operand | None, logits: Operand | None) -> None:
    if labels is None or logits is None:
        raise ArgumentError(f"{op}: pass both `labels` and `logits`; one of them is None.")


@dispatchable
def sparse_softmax_cross_entropy_with_logits(
    labels: Operand, logits: Operand, name: str | None = None
) -> Tensor:
    """For each row of logits, minus the log-probability of the class that its label names.

    A label out of range raises, also in compiled code. With checks off its loss is NaN.

    >>> tf.nn.sparse_softmax_cross_entropy_with_logits([1], [[50.0, 0.0]]).numpy().tolist()
    [50.0]
    """
    _given(_SPARSE.name, labels, logits)
    return _SPARSE(logits, labels)[0]


def _dense_rule(logits: Value, labels: Value, *, axis: Shape) -> list[Value]:
    shape, position = rules.at_least(logits.shape, 1, "logits"), rules.only(axis, "axis")
    if shape is not None and labels.shape is not None:
        pairs = zip(labels.shape[::-1], shape[::-1])
        misfit = any(rules.differ(m, n) and rules.differ(m, 1) for m, n in pairs)
        if misfit or not 0 < len(labels.shape) <= len(shape):
            raise ShapeError(
                f"`labels` has shape {show(labels.shape)}, which does not broadcast to `logits` "
                f"{show(shape)}. For class numbers use "
                "tf.nn.sparse_softmax_cross_entropy_with_logits."
            )
    loss = reduced_shape(shape, (position,), False)
    return [Value(logits.dtype, loss), Value(logits.dtype, shape)]


def _dense_kernel(xp: Namespace, logits: Array, labels: Array, *, axis: tuple[int]) -> list[Array]:
    if not logits.size:
        return [logits.sum(axis), logits]
    z, log_total, probabilities = _terms(xp, logits, axis[0])
    return [sum_along(xp, (log_total - z) * widened(labels), axis[0]).squeeze(axis), probabilities]


def _dense_pullback(
    upstreams: Any, results: Any, operands: Any, wanted: Sequence[bool], *, axis: Any
) -> list[Any]:
    (g, through_softmax), probabilities, (logits, labels) = upstreams, results[1], operands
    terms, of_labels = [], None
    if g is not None:
        g = expand_dims(g, axis)
        terms.append(g * (probabilities - labels))
        of_labels = sum_like(-g * log_softmax(logits, axis), labels) if wanted[1] else None
    if through_softmax is not None:
        terms.append(SOFTMAX_BACKWARD(probabilities, through_softmax, axis=axis))
    return [terms, of_labels]


_DENSE = Op(
    "softmax_cross_entropy_with_logits",
    {"logits": FLOAT, "labels": FLOAT},
    _dense_rule,
    _dense_kernel,
    indices=("axis",),
    pullback=_dense_pullback,
    costly=True,
    rows=rows.along_axis(),
)


@dispatchable
def softmax_cross_entropy_with_logits(
    labels: Operand, logits: Operand, axis: Operand | None = -1, name: str | None = None
) -> Tensor:
    """The cross entropy of softmax(logits) against the distributions in `labels`.

    As in TensorFlow, the gradient of the logits takes each row of labels to sum to 1.

    >>> tf.nn.softmax_cross_entropy_with_logits([[0.5, 0.5]], [[50.0, 0.0]]).numpy().tolist()
    [25.0]
    """
    _given(_DENSE.name, labels, logits)
    logits = as_tensor(logits, op=_DENSE.name, argument="logits")
    labels = as_tensor(labels, hint=logits.dtype, op=_DENSE.name, argument="labels")
    return _DENSE(logits, cast(labels, logits.dtype), axis=-1 if axis is None else axis)[0]


def _sigmoid_kernel(xp: Namespace, x: Array, labels: Array) -> Array:
    x, labels = widened(x), widened(labels)
    return xp.maximum(x, 0) - x * labels + xp.log1p(xp.exp(-abs(x)))


def _sigmoid_rule(logits: Value, labels: Value) -> Shape:
    if not rules.compatible(logits.shape, labels.shape):
        raise ShapeError(
            f"`labels` has shape {show(labels.shape)} and `logits` {show(logits.shape)}, but each "
            "logit needs its own label. Use tf.reshape or tf.broadcast_to."
        )
    return rules.merge(logits.shape, labels.shape, "")


_SIGMOID = Op(
    "sigmoid_cross_entropy_with_logits",
    {"logits": FLOAT, "labels": FLOAT},
    _sigmoid_rule,
    _sigmoid_kernel,
    gradients=[lambda g, _, x, labels: g * (sigmoid(x) - labels), lambda g, _, x, labels: -g * x],
    rows=rows.apart,
)


@dispatchable
def sigmoid_cross_entropy_with_logits(
    labels: Operand | None = None, logits: Operand | None = None, name: str | None = None
) -> Tensor:
    """The cross entropy of each sigmoid(logit) against the probability that is its label.

    The two must have one shape, also where TensorFlow cannot tell while tracing and broadcasts.

    >>> tf.nn.sigmoid_cross_entropy_with_logits([0.0, 1.0], [200.0, 200.0]).numpy().tolist()
    [200.0, 0.0]
    """
    _given(_SIGMOID.name, labels, logits)
    return _SIGMOID(logits, labels)


_L2_LOSS = Op(
    "l2_loss",
    {"t": FLOAT},
    lambda t: (),
    lambda xp, t: 0.5 * xp.square(widened(t)).sum(),
    gradients=[lambda g, _, t: g * t],
    rows=rows.summing,
)


@dispatchable
def l2_loss(t: Operand, name: str | None = None) -> Tensor:
    """Half the sum of the squares.

    >>> float(tf.nn.l2_loss([3.0, 4.0]))
    12.5
    """
    return _L2_LOSS(t)


def _same_shape(name: str, first: str, second: str) -> Op:
    def rule(a: Value, b: Value) -> Shape:
        return rules.merge(a.shape, b.shape, f"`{first}` and `{second}`")

    return checker(name, rule, (), None, **{first: FLOAT, second: SHAPE_OF})


_WEIGHTED = _same_shape("weighted_cross_entropy_with_logits", "logits", "labels")
_POISSON = _same_shape("log_poisson_loss", "log_input", "targets")


@dispatchable
def weighted_cross_entropy_with_logits(
    labels: Operand, logits: Operand, pos_weight: Operand, name: str | None = None
) -> Tensor:
    """sigmoid_cross_entropy_with_logits, with the loss on positive labels times `pos_weight`.

    >>> tf.nn.weighted_cross_entropy_with_logits([1.0], [-100.0], 2.0).numpy().tolist()
    [200.0]
    """
    logits, labels = as_tensors(_WEIGHTED.name, logits=logits, labels=labels)
    logits = _WEIGHTED(logits, labels)
    return labels * pos_weight * softplus(-logits) + (1 - labels) * softplus(logits)


@dispatchable
def log_poisson_loss(
    targets: Operand, log_input: Operand, compute_full_loss: bool = False, name: str | None = None
) -> Tensor:
    """Minus the log likelihood of counts under rates exp(log_input); if full, with Stirling's term.

    >>> float(tf.nn.log_poisson_loss(3.0, 0.0))
    1.0
    """
    logs, targets = as_tensors(_POISSON.name, log_input=log_input, targets=targets)
    logs = _POISSON(logs, targets)
    loss = exp(logs) - logs * targets
    if not compute_full_loss:
        return loss
    small = (targets >= 0) & (targets <= 1)
    counts = select(small, 1, targets)
    return loss + select(small, 0, counts * log(counts) - counts + log(2 * math.pi * counts) / 2)


@dispatchable
def scale_regularization_loss(regularization_loss: Operand) -> Tensor:
    """The sum of the losses over the number of replicas, whose gradients are then added up.

    >>> float(tf.nn.scale_regularization_loss([1.0, 2.0]))
    3.0
    """
    if context.strategy is not None and context.replica is None:
        raise RuntimeError("scale_regularization_loss: call it inside strategy.run.")
    replicas = 1 if context.strategy is None else context.strategy.num_replicas_in_sync
    return reduce_sum(regularization_loss) / replicas
