"""Ops that TensorFlow 2 dropped."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tfmini as tf
from tfmini._core.errors import ArgumentError
from tfmini._core.tensor import Operand, Tensor
from tfmini._graph.v1.graph import placeholder
from tfmini._raw_ops.table import public

Name = str | None


def _to(dtype: tf.DType, default: str) -> Callable[..., Tensor]:
    def to(x: Operand, name: str = default) -> Tensor:
        return tf.cast(x, dtype, name)

    to.__doc__ = f"tf.cast to {dtype.name}."
    return to


to_float, to_double = _to(tf.float32, "ToFloat"), _to(tf.float64, "ToDouble")
to_int32, to_int64 = _to(tf.int32, "ToInt32"), _to(tf.int64, "ToInt64")


def div(x: Operand, y: Operand, name: Name = None) -> Tensor:
    """Division, which for integers rounds down."""
    dtype = tf.convert_to_tensor(y if tf.is_tensor(y) else x).dtype
    return (tf.math.floordiv if dtype.is_integer else tf.divide)(x, y, name)


def sparse_placeholder(dtype: object, shape: object = None, name: Name = None) -> Any:
    """A SparseTensor whose three tensors are placeholders.

    >>> with tf.Graph().as_default():
    ...     tf.compat.v1.sparse_placeholder(tf.float32, [None, 3]).shape
    TensorShape([None, 3])
    """
    static = tf.TensorShape(tf.get_static_value(shape))
    parts = {"indices": ("int64", [None, static.rank]), "values": (dtype, [None])}
    parts["shape"] = ("int64", [static.rank])
    made = tf.SparseTensor(*[placeholder(*v, name and f"{name}/{k}") for k, v in parts.items()])
    made.set_shape(static)
    return made


def xw_plus_b(x: Operand, weights: Operand, biases: Operand, name: Name = None) -> Tensor:
    """`x @ weights + biases`."""
    return tf.nn.bias_add(tf.matmul(x, weights), biases, name=name)


def fused_batch_norm(
    x: Operand,
    scale: Operand,
    offset: Operand,
    mean: Operand | None = None,
    variance: Operand | None = None,
    epsilon: float = 0.001,
    data_format: str = "NHWC",
    is_training: bool = True,
    name: Name = None,
    exponential_avg_factor: float = 1.0,
) -> tuple[Tensor, ...]:
    """The normalised images, and the running mean and variance of their channels."""
    if (mean is None or variance is None) and (not is_training or exponential_avg_factor != 1):
        raise ArgumentError(
            "fused_batch_norm: pass `mean` and `variance`, unless they are replaced."
        )
    given = {"mean": [] if mean is None else mean, "variance": [] if variance is None else variance}
    attrs = {"epsilon": max(epsilon, 1.001e-5), "exponential_avg_factor": exponential_avg_factor}
    y, *moments = public("FusedBatchNormV3")(
        x=x,
        scale=scale,
        offset=offset,
        data_format=data_format,
        is_training=is_training,
        **given,
        **attrs,
    )
    return tf.identity(y, name), *moments[:2]
