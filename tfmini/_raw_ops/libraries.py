"""The op types that Keras and Sonnet call through tf.raw_ops."""

from __future__ import annotations

from collections.abc import Sequence

import tfmini as tf
from tfmini._core.errors import ArgumentError, UnimplementedError, brief
from tfmini._core.tensor import Tensor
from tfmini._ops.image.projective import projective_transform
from tfmini._raw_ops.table import raw_op, raw_ops, resolved, static


@raw_op("Bucketize")
def _bucketize(x: Tensor, boundaries: Sequence[float]) -> Tensor:
    if list(boundaries) != sorted(boundaries):
        raise ArgumentError(f"Bucketize: `boundaries` is {brief(boundaries)}. Sort them.")
    wide = x.dtype if x.dtype.is_floating else tf.float32
    edges = tf.cast(tf.constant(boundaries, tf.float32), wide)
    return tf.reshape(
        tf.searchsorted(edges, tf.cast(tf.reshape(x, [-1]), wide), "right"), tf.shape(x)
    )


@raw_op("UniqueWithCountsV2")
def _unique_with_counts(x: Tensor, axis: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    if not (axes := static(axis, "the axis of UniqueV2")):
        return tf.unique_with_counts(x)
    count = tf.shape(x)[axes[0]]
    order = list(range(len(x.shape)))
    slices = tf.transpose(x, [order.pop(axes[0]), *order])
    # Equal elements get equal numbers, and so equal slices equal text.
    numbers = tf.reshape(
        tf.unique(tf.reshape(slices, [-1])).idx, [count, tf.size(x) // tf.maximum(count, 1)]
    )
    found = tf.unique_with_counts(tf.strings.reduce_join(tf.as_string(numbers), 1, separator=" "))
    firsts = tf.math.unsorted_segment_min(tf.range(count), found.idx, tf.size(found.y))
    return tf.gather(x, firsts, axis=axes[0]), found.idx, found.count


@raw_op("FusedBatchNormV2")
def _batch_norm(
    x: Tensor, scale: Tensor, offset: Tensor, mean: Tensor, variance: Tensor, **attrs: object
) -> list[Tensor]:
    return resolved("FusedBatchNormV3")[0](x, scale, offset, mean, variance, **attrs)[:5]


@raw_op("CudnnRNN")
def _cudnn_rnn(
    x: Tensor, h: Tensor, c: Tensor, params: Tensor, rnn_mode: str, is_training: bool
) -> tuple[Tensor, ...]:
    """One layer of an LSTM. Sonnet traces this on every machine, and runs it on a GPU."""
    if rnn_mode != "lstm" or h.shape[0] != 1:
        raise UnimplementedError("CudnnRNN: tfmini has one LSTM layer alone. Use the plain cell.")
    inputs, units = x.shape[-1], h.shape[-1]
    w, u, b = tf.split(params, [4 * units * inputs, 4 * units * units, 8 * units])
    u, b = tf.reshape(u, [4 * units, units]), b[: 4 * units] + b[4 * units :]

    def step(state: tuple[Tensor, Tensor], driven: Tensor) -> tuple[Tensor, Tensor]:
        i, f, g, o = tf.split(driven + tf.matmul(state[0], u, transpose_b=True), 4, -1)
        cell = tf.sigmoid(f) * state[1] + tf.sigmoid(i) * tf.tanh(g)
        return tf.sigmoid(o) * tf.tanh(cell), cell

    driven = tf.einsum("tbi,gi->tbg", x, tf.reshape(w, [4 * units, inputs])) + b
    hidden, cells = tf.scan(step, driven, (h[0], c[0]))
    return hidden, hidden[-1:], cells[-1:], tf.zeros([0])


raw_ops(
    {
        "UniqueV2": lambda x, axis: _unique_with_counts(x, axis)[:2],
        "ImageProjectiveTransformV3": projective_transform,
    }
)
