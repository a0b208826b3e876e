"""Op types that make, move and select elements."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import tfmini as tf
from tfmini._core.errors import ArgumentError, brief
from tfmini._core.tensor import Tensor
from tfmini._ops.array.create import zero_of
from tfmini._raw_ops.table import by_name, pulled_back, raw_op, raw_ops, static


@raw_op("Select")
def _select(condition: Tensor, t: Tensor, e: Tensor) -> Tensor:
    """A vector of conditions chooses rows."""
    if condition.shape.rank in (1, None):
        ones = tf.ones([tf.rank(t) - tf.rank(condition)], tf.int32)
        condition = tf.reshape(condition, tf.concat([tf.shape(condition), ones], 0))
    return tf.where(condition, t, e)


@raw_op("PreventGradient")
def _prevent_gradient(x: Tensor, message: str) -> Tensor:
    def refuse(upstream: Tensor) -> Tensor:
        raise LookupError(f"This gradient has been disabled: {tf.compat.as_str(message)}")

    return tf.custom_gradient(lambda x: (tf.identity(x), refuse))(x)


@raw_op("BroadcastGradientArgs")
def _broadcast_axes(s0: Tensor, s1: Tensor) -> list[Tensor]:
    rank = tf.maximum(tf.size(s0), tf.size(s1))
    a, b = (tf.pad(s, [[rank - tf.size(s), 0]], constant_values=1) for s in (s0, s1))
    return [tf.where((s == 1) & tf.reduce_any(a != b))[:, 0] for s in (a, b)]


@raw_op("ConcatOffset")
def _offsets(concat_dim: Tensor, shape: list[Tensor]) -> list[Tensor]:
    sizes = tf.stack(shape)
    along = tf.one_hot(concat_dim % tf.shape(sizes)[1], tf.shape(sizes)[1], dtype=sizes.dtype)
    return tf.unstack(tf.cumsum(sizes * along, exclusive=True), len(shape))


@raw_op("TensorStridedSliceUpdate")
def with_slice(x: Tensor, *rest: Tensor, **masks: Any) -> Tensor:
    begin, end, strides, value = rest
    positions = tf.reshape(tf.range(tf.size(x)), tf.shape(x))
    at = tf.strided_slice(positions, begin, end, strides, **masks)
    values = tf.reshape(tf.broadcast_to(value, tf.shape(at)), [-1])
    flat = tf.tensor_scatter_nd_update(tf.reshape(x, [-1]), tf.reshape(at, [-1, 1]), values)
    return tf.reshape(flat, tf.shape(x))


@raw_op("StridedSliceGrad")
def _unsliced(shape: Tensor, *rest: Tensor, **masks: int) -> Tensor:
    return with_slice(tf.zeros(shape, rest[-1].dtype), *rest, **masks)


@raw_op("MirrorPadGrad")
def _unmirrored(g: Tensor, paddings: Tensor, mode: str) -> Tensor:
    like = tf.zeros(tf.shape(g, paddings.dtype) - tf.reduce_sum(paddings, 1), g.dtype)
    return pulled_back(lambda x: tf.pad(x, paddings, mode), like, g)


@raw_op("ListDiff")
def _difference(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    ids = tf.unique(tf.concat([y, x], 0)).idx[tf.size(y) :]
    at = tf.where(ids >= tf.size(tf.unique(y).y))[:, 0]
    return tf.gather(x, at), at


def _comparison(strict: Any, lenient: Any) -> Any:
    def function(x: Tensor, y: Tensor, incompatible_shape_error: bool) -> Tensor:
        return (strict if incompatible_shape_error else lenient)(x, y)

    return function


@raw_op("Bucketize")
def _bucketize(x: Tensor, boundaries: Sequence[float]) -> Tensor:
    if list(boundaries) != sorted(boundaries):
        raise ArgumentError(f"Bucketize: `boundaries` is {brief(boundaries)}. Sort them.")
    wide = x.dtype if x.dtype.is_floating else tf.float32
    edges = tf.cast(tf.constant(boundaries, tf.float32), wide)
    buckets = tf.searchsorted(edges, tf.cast(tf.reshape(x, [-1]), wide), "right")
    return tf.reshape(buckets, tf.shape(x))


@raw_op("UniqueV2", "UniqueWithCountsV2")
def _unique_with_counts(x: Tensor, axis: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    if not (axes := static(axis, "the axis of UniqueV2")):
        return tf.unique_with_counts(x)
    count = tf.shape(x)[axes[0]]
    order = list(range(len(x.shape)))
    slices = tf.transpose(x, [order.pop(axes[0]), *order])
    # Equal elements get equal numbers, and so equal slices equal text.
    numbers = tf.unique(tf.reshape(slices, [-1])).idx
    numbers = tf.reshape(numbers, [count, tf.size(x) // tf.maximum(count, 1)])
    found = tf.unique_with_counts(tf.strings.reduce_join(tf.as_string(numbers), 1, separator=" "))
    firsts = tf.math.unsorted_segment_min(tf.range(count), found.idx, tf.size(found.y))
    return tf.gather(x, firsts, axis=axes[0]), found.idx, found.count


by_name("", "Bitcast EnsureShape ShapeN Size Rank Reshape ExpandDims Transpose Roll Slice Tile")
by_name("", "StridedSlice BroadcastTo Fill OnesLike Range OneHot Where GatherNd ScatterNd Unique")
by_name("", "UniqueWithCounts DynamicPartition DynamicStitch UnravelIndex")
by_name("nn", "DepthToSpace SpaceToDepth")
for _how in ("Add", "Sub", "Min", "Max"):
    raw_ops({f"TensorScatter{_how}": f"tensor_scatter_nd_{_how.lower()}"})
raw_ops(
    {
        "Identity Snapshot DeepCopy GuaranteeConst IdentityN": lambda x: x,
        "PlaceholderWithDefault": lambda x, shape: x,
        "StopGradient": lambda x: tf.stop_gradient(x) if isinstance(x, Tensor) else x,
        "NoOp": lambda: None,
        "Const": lambda value: value,
        "Empty": lambda shape, dtype, init: tf.zeros(shape, dtype),
        "Cast": "cast DstT=dtype",
        "Squeeze": lambda x, squeeze_dims: tf.squeeze(x, squeeze_dims or None),
        "ConjugateTranspose": lambda x, perm: tf.transpose(x, perm, conjugate=True),
        "ReverseV2": "reverse",
        "ReverseSequence": "reverse_sequence seq_dim=seq_axis batch_dim=batch_axis",
        "ConcatV2": "concat",
        "Concat": lambda axis, values: tf.concat(values, axis),
        "Pack": "stack",
        "Unpack": "unstack",
        "Split": lambda axis, x, num_split: tf.split(x, num_split, axis),
        "SplitV": "split num_split=num",
        "BroadcastArgs": "broadcast_dynamic_shape",
        "Pad": lambda x, paddings: tf.pad(x, paddings, constant_values=zero_of(x.dtype)),
        "PadV2": lambda x, paddings, value: tf.pad(x, paddings, constant_values=value),
        "MirrorPad": "pad",
        "LinSpace": "linspace",
        "SelectV2": "where",
        "Equal": _comparison(tf.equal, operator.eq),
        "NotEqual": _comparison(tf.not_equal, operator.ne),
        "Gather": lambda x, indices: tf.gather(x, indices),
        "GatherV2": lambda x, at, axis, batch_dims: tf.gather(x, at, None, axis, batch_dims),
        "TensorScatterUpdate": lambda *xs, bad_indices_policy: tf.tensor_scatter_nd_update(*xs),
        "ParallelDynamicStitch": "dynamic_stitch",
        "SpaceToBatchND": "space_to_batch",
        "BatchToSpaceND": "batch_to_space",
        "Diag": "linalg.tensor_diag",
        "DiagPart": "linalg.tensor_diag_part",
        "MatrixBandPart": "linalg.band_part",
        "MatrixDiag": "linalg.diag",
        "MatrixDiagPart": "linalg.diag_part",
        "MatrixSetDiag": "linalg.set_diag",
        "MatrixDiagV3": lambda x, k, m, n, pad, align: tf.linalg.diag(x, "", k, m, n, pad, align),
        "MatrixDiagPartV2": lambda x, k, pad: tf.linalg.diag_part(x, "part", k, pad, "LEFT_LEFT"),
        "MatrixDiagPartV3": lambda x, k, pad, align: tf.linalg.diag_part(x, "part", k, pad, align),
        "MatrixSetDiagV3": lambda x, d, k, align: tf.linalg.set_diag(x, d, k=k, align=align),
        "LowerBound": lambda x, values: tf.searchsorted(x, values, "left", tf.int64),
        "UpperBound": lambda x, values: tf.searchsorted(x, values, "right", tf.int64),
        "TopKV2": "math.top_k",
        "TopK": lambda x, k: tf.math.top_k(x, k),
        "InvertPermutation": "math.invert_permutation",
        "HistogramFixedWidth": lambda x, at, n: tf.histogram_fixed_width(x, at, static(n, "nbins")),
    }
)
