"""Op types that make, move and select elements."""

from __future__ import annotations

from typing import Any

import tfmini as tf
from tfmini._core.dtypes import DType
from tfmini._core.tensor import Tensor
from tfmini._ops.array.create import zero_of
from tfmini._raw_ops.table import by_name, pulled_back, raw_op, raw_ops, static

_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


@raw_op("Select")
def _select(condition: Tensor, t: Tensor, e: Tensor) -> Tensor:
    """A vector of conditions chooses rows."""
    if condition.shape.rank in (1, None):
        ones = tf.ones([tf.rank(t) - tf.rank(condition)], tf.int32)
        condition = tf.reshape(condition, tf.concat([tf.shape(condition), ones], 0))
    return tf.where(condition, t, e)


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


def _positions(like: Tensor, bounds: Any, masks: Any) -> Tensor:
    return tf.strided_slice(tf.reshape(tf.range(tf.size(like)), tf.shape(like)), *bounds, *masks)


@raw_op("TensorStridedSliceUpdate")
def with_slice(
    x: Tensor, begin: Tensor, end: Tensor, strides: Tensor, value: Tensor, **masks: int
) -> Tensor:
    at = _positions(x, (begin, end, strides), tuple(masks[name] for name in _MASKS))
    values = tf.reshape(tf.broadcast_to(value, tf.shape(at)), [-1])
    flat = tf.tensor_scatter_nd_update(tf.reshape(x, [-1]), tf.reshape(at, [-1, 1]), values)
    return tf.reshape(flat, tf.shape(x))


@raw_op("StridedSliceGrad")
def _unsliced(
    shape: Tensor, begin: Tensor, end: Tensor, strides: Tensor, dy: Tensor, **masks: int
) -> Tensor:
    return with_slice(tf.zeros(shape, dy.dtype), begin, end, strides, dy, **masks)


@raw_op("MirrorPadGrad")
def _unmirrored(g: Tensor, paddings: Tensor, mode: str) -> Tensor:
    like = tf.zeros(tf.shape(g, paddings.dtype) - tf.reduce_sum(paddings, 1), g.dtype)
    return pulled_back(lambda x: tf.pad(x, paddings, mode), like, g)


@raw_op("ListDiff")
def _difference(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    ids = tf.unique(tf.concat([y, x], 0)).idx[tf.size(y) :]
    at = tf.where(ids >= tf.size(tf.unique(y).y))[:, 0]
    return tf.gather(x, at), at


@raw_op("Empty")
def _empty(shape: Tensor, dtype: DType, init: bool) -> Tensor:
    return tf.zeros(shape, dtype)


def _comparison(compare: Any, otherwise: bool) -> Any:
    def function(x: Tensor, y: Tensor, incompatible_shape_error: bool) -> Tensor:
        lenient = not incompatible_shape_error
        return ((x != y) if otherwise else (x == y)) if lenient else compare(x, y)

    return function


def _scatter(how: str) -> Any:
    def function(x: Tensor, indices: Tensor, updates: Tensor, bad_indices_policy: str) -> Tensor:
        policy = {} if how == "update" else {"bad_indices_policy": bad_indices_policy}
        return getattr(tf, f"tensor_scatter_nd_{how}")(x, indices, updates, **policy)

    return function


raw_ops(
    {
        "Identity Snapshot DeepCopy GuaranteeConst": lambda x: x,
        "IdentityN": lambda xs: xs,
        "PlaceholderWithDefault": lambda x, shape: x,
        "StopGradient": lambda x: tf.stop_gradient(x) if isinstance(x, Tensor) else x,
        "PreventGradient": lambda x, message: tf.stop_gradient(x),
        "NoOp": lambda: None,
        "Const": lambda value: value,
        "Cast": lambda x, DstT: tf.cast(x, DstT),
        "Bitcast": "bitcast",
        "EnsureShape": "ensure_shape",
        "ShapeN": "shape_n",
        "Size": "size",
        "Rank": "rank",
        "Reshape": "reshape",
        "ExpandDims": "expand_dims",
        "Squeeze": lambda x, squeeze_dims: tf.squeeze(x, squeeze_dims or None),
        "Transpose": "transpose",
        "ConjugateTranspose": lambda x, perm: tf.transpose(x, perm, conjugate=True),
        "ReverseV2": "reverse",
        "ReverseSequence": "reverse_sequence seq_dim=seq_axis batch_dim=batch_axis",
        "Roll": "roll",
        "ConcatV2": "concat",
        "Concat": lambda axis, values: tf.concat(values, axis),
        "Pack": "stack",
        "Unpack": "unstack",
        "Split": lambda axis, x, num_split: tf.split(x, num_split, axis),
        "SplitV": "split num_split=num",
        "Slice": "slice",
        "StridedSlice": "strided_slice",
        "Tile": "tile",
        "BroadcastTo": "broadcast_to",
        "BroadcastArgs": "broadcast_dynamic_shape",
        "Pad": lambda x, paddings: tf.pad(x, paddings, constant_values=zero_of(x.dtype)),
        "PadV2": lambda x, paddings, value: tf.pad(x, paddings, constant_values=value),
        "MirrorPad": "pad",
        "Fill": "fill",
        "OnesLike": "ones_like",
        "Range": "range",
        "LinSpace": "linspace",
        "OneHot": "one_hot",
        "SelectV2": "where",
        "Where": "where",
        "Equal": _comparison(tf.equal, False),
        "NotEqual": _comparison(tf.not_equal, True),
        "Gather": lambda x, indices: tf.gather(x, indices),
        "GatherV2": lambda x, at, axis, batch_dims: tf.gather(
            x, at, axis=axis, batch_dims=batch_dims
        ),
        "GatherNd": "gather_nd",
        "ScatterNd": "scatter_nd",
        **{
            f"TensorScatter{how}": _scatter(how.lower())
            for how in ["Update", "Add", "Sub", "Min", "Max"]
        },
        "Unique": "unique",
        "UniqueWithCounts": "unique_with_counts",
        "DynamicPartition": "dynamic_partition",
        "DynamicStitch ParallelDynamicStitch": "dynamic_stitch",
        "SpaceToBatchND": "space_to_batch",
        "BatchToSpaceND": "batch_to_space",
        "UnravelIndex": "unravel_index",
        **by_name("nn", "DepthToSpace SpaceToDepth"),
        "Diag": "linalg.tensor_diag",
        "DiagPart": "linalg.tensor_diag_part",
        "MatrixBandPart": "linalg.band_part",
        "MatrixDiag": lambda x: tf.linalg.diag(x),
        "MatrixDiagPart": lambda x: tf.linalg.diag_part(x),
        "MatrixSetDiag": lambda x, diagonal: tf.linalg.set_diag(x, diagonal),
        "MatrixDiagV3": lambda x, k, rows, columns, padding, align: tf.linalg.diag(
            x, "diag", k, rows, columns, padding, align
        ),
        "MatrixDiagPartV2": lambda x, k, pad: tf.linalg.diag_part(x, "part", k, pad, "LEFT_LEFT"),
        "MatrixDiagPartV3": lambda x, k, pad, align: tf.linalg.diag_part(x, "part", k, pad, align),
        "MatrixSetDiagV3": lambda x, d, k, align: tf.linalg.set_diag(x, d, k=k, align=align),
        "LowerBound": lambda x, values: tf.searchsorted(x, values, "left", tf.int64),
        "UpperBound": lambda x, values: tf.searchsorted(x, values, "right", tf.int64),
        "TopKV2": "math.top_k",
        "InvertPermutation": "math.invert_permutation",
        "HistogramFixedWidth": lambda x, span, n: tf.histogram_fixed_width(
            x, span, static(n, "nbins")
        ),
    }
)
