"""Losses over very many classes, which score only the true ones and a sample of the rest."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tfmini._core import rules
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import FLOAT, SHAPE_OF, int64
from tfmini._core.op import Op
from tfmini._core.sizes import Shape
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.array.cast import cast
from tfmini._ops.array.checked import checker
from tfmini._ops.array.create import ones_like, zeros_like
from tfmini._ops.array.join import concat
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.select import select
from tfmini._ops.array.shapes import ensure_shape, size_along, stop_gradient
from tfmini._ops.linalg.matmul import matmul
from tfmini._ops.math.elementwise import log
from tfmini._ops.math.reduce import reduce_sum
from tfmini._ops.math.reductions import reduce_any
from tfmini._ops.nn.layers import embedding_lookup
from tfmini._ops.nn.losses import (
    sigmoid_cross_entropy_with_logits,
    softmax_cross_entropy_with_logits,
)
from tfmini._ops.random.candidates import log_uniform_candidate_sampler


def _inputs_rule(inputs: Value, labels: Value, *, num_true: int) -> Shape:
    rows, width = rules.with_rank(inputs.shape, 2, "inputs")
    count, columns = rules.with_rank(labels.shape, 2, "labels")
    rules.merge_size(columns, num_true, "the columns of `labels` and `num_true`")
    return rules.merge_size(rows, count, "the rows of `inputs` and `labels`"), width


_NCE = checker("nce_loss", _inputs_rule, inputs=FLOAT, labels=SHAPE_OF)
_SOFTMAX = checker("sampled_softmax_loss", _inputs_rule, inputs=FLOAT, labels=SHAPE_OF)


def _sampled_logits(
    op: Op, operands: Sequence[Any], counts: Sequence[int], remove_hits: bool, seed: int | None
) -> tuple[Tensor, Tensor]:
    """Targets and logits: of the true classes and then the sampled, less log expected counts."""
    weights, biases, labels, inputs, sampled_values = operands
    (num_sampled, num_classes, num_true), true = counts, cast(labels, int64)
    x = op(inputs, true, num_true=num_true)
    true = ensure_shape(true, [None, num_true])
    if sampled_values is None:
        sampled_values = log_uniform_candidate_sampler(
            true, num_true, num_sampled, True, num_classes, seed
        )
    drawn, true_counts, drawn_counts = (
        ensure_shape(stop_gradient(each), [None] * rank)
        for each, rank in zip(sampled_values, (1, 2, 1))
    )
    drawn = cast(drawn, int64)
    ids, count = concat([reshape(true, [-1]), drawn], 0), size_along(true, 0) * num_true
    rows = ensure_shape(cast(embedding_lookup(weights, ids), x.dtype), [None, None])
    shifts = ensure_shape(cast(embedding_lookup(biases, ids), x.dtype), [None])
    own = reshape(rows[:count], [size_along(x, 0), num_true, size_along(x, 1)])
    of_true = reduce_sum(x[:, None] * own, 2) + reshape(shifts[:count], [-1, num_true])
    of_drawn = matmul(x, rows[count:], transpose_b=True) + shifts[count:]
    if remove_hits:
        of_drawn = select(reduce_any(true[..., None] == drawn, 1), x.dtype.min / 2, of_drawn)
    of_true -= cast(log(true_counts), x.dtype)
    of_drawn -= cast(log(drawn_counts), x.dtype)
    targets = concat([ones_like(of_true) / num_true, zeros_like(of_drawn)], 1)
    return targets, concat([of_true, of_drawn], 1)


@dispatchable
def nce_loss(
    weights: object,
    biases: object,
    labels: Operand,
    inputs: Operand,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Sequence[Operand] | None = None,
    remove_accidental_hits: bool = False,
    name: str | None = "nce_loss",
) -> Tensor:
    """The noise-contrastive loss of each row. By default, classes are taken to fall in frequency.

    >>> tf.nn.nce_loss(tf.ones([99, 4]), tf.ones([99]), [[7], [2]], tf.ones([2, 4]), 5, 99).shape
    TensorShape([2])
    """
    counts = num_sampled, num_classes, num_true
    operands = weights, biases, labels, inputs, sampled_values
    both = _sampled_logits(_NCE, operands, counts, remove_accidental_hits, None)
    return reduce_sum(sigmoid_cross_entropy_with_logits(*both), 1)


@dispatchable
def sampled_softmax_loss(
    weights: object,
    biases: object,
    labels: Operand,
    inputs: Operand,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Sequence[Operand] | None = None,
    remove_accidental_hits: bool = True,
    seed: int | None = None,
    name: str | None = "sampled_softmax_loss",
) -> Tensor:
    """Each row's softmax cross-entropy among its true classes and a sample, for training only.

    >>> weights, biases = tf.ones([99, 4]), tf.ones([99])
    >>> tf.nn.sampled_softmax_loss(weights, biases, [[7], [2]], tf.ones([2, 4]), 5, 99).shape
    TensorShape([2])
    """
    counts = num_sampled, num_classes, num_true
    operands = weights, biases, labels, inputs, sampled_values
    both = _sampled_logits(_SOFTMAX, operands, counts, remove_accidental_hits, seed)
    return softmax_cross_entropy_with_logits(*both)
