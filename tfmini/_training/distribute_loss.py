"""Scaling a replica's loss, so that summed gradients are those of the global batch."""

from __future__ import annotations

from tfmini._core.context import context
from tfmini._core.convert import as_tensor
from tfmini._core.errors import ShapeError, must_be
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops.array.cast import cast
from tfmini._ops.array.join import concat
from tfmini._ops.array.masks import where
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.shapes import ensure_shape, rank, shape, squeeze
from tfmini._ops.debugging.assertions import assert_non_negative
from tfmini._ops.math.elementwise import divide_no_nan
from tfmini._ops.math.reduce import reduce_sum

_OP = "compute_average_loss"


def compute_average_loss(
    per_example_loss: Operand,
    sample_weight: Operand | None = None,
    global_batch_size: Operand | None = None,
) -> Tensor:
    """The sum of this replica's weighted losses, over the size of the global batch.

    >>> float(tf.nn.compute_average_loss([1.0, 3.0], global_batch_size=8))
    0.5

    As in TensorFlow, the default size is this replica's times the number of replicas, which is
    the true one only if the batch was split evenly.
    """
    losses = as_tensor(per_example_loss, op=_OP, argument="per_example_loss")
    if losses.shape.rank == 0:
        raise ShapeError(f"{_OP}: `per_example_loss` is a scalar. Pass a loss for each example.")
    if global_batch_size is None:
        if context.strategy is not None and context.replica is None:
            raise RuntimeError(f"{_OP}: outside strategy.run, pass `global_batch_size`.")
        replicas = 1 if context.strategy is None else context.strategy.num_replicas_in_sync
        size = shape(losses)[0] * replicas
    else:
        size = as_tensor(global_batch_size, op=_OP, argument="global_batch_size")
        if not size.dtype.is_integer or size.shape.rank not in (0, None):
            raise must_be(_OP, "global_batch_size", size, "one integer")
        size = ensure_shape(size, [])
        assert_non_negative(size, message=f"{_OP}: `global_batch_size` must not be negative.")
    if sample_weight is not None:
        weights = cast(as_tensor(sample_weight, op=_OP, argument="sample_weight"), losses.dtype)
        losses = losses * _aligned(weights, losses)
    return divide_no_nan(reduce_sum(losses), cast(size, losses.dtype))


def _aligned(weights: Tensor, losses: Tensor) -> Tensor:
    """As in TensorFlow, weights whose rank is off by one lose or gain a last axis of size 1."""
    have, need = weights.shape.rank, losses.shape.rank
    if have is None or need is None:
        kept = where(abs(rank(weights) - rank(losses)) == 1, rank(losses), rank(weights))
        return reshape(weights, concat([shape(weights), [1]], 0)[:kept])
    if have == need + 1:
        return squeeze(weights, [-1])
    return weights[..., None] if have and have == need - 1 else weights
