"""Op types that only TensorFlow 1's graphs hold."""

from __future__ import annotations

from typing import Any

import tfmini as tf
from tfmini._core.tensor import Tensor
from tfmini._raw_ops.layers import _batch_norm, _batch_norm_gradient
from tfmini._raw_ops.table import raw_op, raw_ops, static
from tfmini._raw_ops.text import _by_kind, _features, _fixed
from tfmini._tensorboard.protos import PROTO


@raw_op("ParseExample")
def _parse(serialized: Tensor, names: Tensor, *keys: Any, **attrs: Any) -> list[Any]:
    listed = tf.constant([static(key, "the keys") for key in (*keys[0], *keys[1])], tf.string)
    dense = map(_fixed, attrs["dense_shapes"], keys[2])
    features = _features([listed], attrs["sparse_types"], dense, ())
    return _by_kind(features, tf.io.parse_example(serialized, features), False)


raw_ops(
    {
        "FusedBatchNorm FusedBatchNormV2": lambda *xs, **attrs: _batch_norm(*xs, **attrs)[:5],
        "FusedBatchNormGrad FusedBatchNormGradV2": _batch_norm_gradient,
        "TopK": lambda x, k: tf.math.top_k(x, k),
        "InTopK": lambda predictions, targets, k: tf.math.in_top_k(targets, predictions, k),
        "NonMaxSuppressionV2": "image.non_max_suppression",
        "ScalarSummary": lambda tags, values: PROTO(tags, values, kind="Scalar"),
        "HistogramSummary": lambda tag, values: PROTO(tag, values, kind="Histogram"),
        "MergeSummary": lambda inputs: PROTO(*inputs, kind="Merge"),
    }
)
