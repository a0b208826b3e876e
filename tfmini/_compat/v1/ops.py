"""Ops that TensorFlow 2 dropped."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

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


def Print(
    input_: Operand,
    data: Sequence[Operand],
    message: Name = None,
    first_n: int | None = None,
    summarize: int | None = None,
    name: Name = None,
) -> Tensor:
    """`input_`, which prints the first elements of `data` to standard error when it is computed."""
    calls, most = itertools.count(), summarize or 3

    def show(*arrays: np.ndarray) -> list[Tensor]:
        if first_n in (None, -1) or next(calls) < (first_n or 0):
            flat = map(np.ravel, arrays)
            parts = (" ".join(map(str, x[:most])) + "..." * (x.size > most) for x in flat)
            print((message or "") + "".join(f"[{part}]" for part in parts), file=sys.stderr)
        return []

    with tf.control_dependencies([tf.numpy_function(show, data, [])]):
        return tf.identity(input_, name)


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


def sparse_to_dense(
    sparse_indices: Operand,
    output_shape: Operand,
    sparse_values: Operand,
    default_value: Operand = 0,
    validate_indices: bool = True,
    name: Name = None,
) -> Tensor:
    """`default_value`, but for the values at some indices."""
    given = {"sparse_indices": sparse_indices, "output_shape": output_shape}
    given |= {"sparse_values": tf.convert_to_tensor(sparse_values), "default_value": default_value}
    return tf.identity(public("SparseToDense")(**given, validate_indices=validate_indices), name)


def string_split(
    source: Operand,
    sep: Name = None,
    skip_empty: bool = True,
    delimiter: Name = None,
    result_type: str = "SparseTensor",
    name: Name = None,
) -> Any:
    """Split a vector of strings at each of the characters of `sep`, which by default is a space."""
    sep = next(each for each in (sep, delimiter, " ") if each is not None)
    parts = public("StringSplit")(input=source, delimiter=sep, skip_empty=skip_empty)
    found = tf.SparseTensor(*parts)
    return found if result_type == "SparseTensor" else tf.RaggedTensor.from_sparse(found)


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
    given |= {"x": x, "scale": scale, "offset": offset, "data_format": data_format}
    y, *moments = public("FusedBatchNormV3")(is_training=is_training, **given, **attrs)
    return tf.identity(y, name), *moments[:2]


class ResizeMethod:
    """The methods of image.resize_images."""

    BILINEAR, NEAREST_NEIGHBOR, BICUBIC, AREA = range(4)


def _resizing(op: str) -> Callable[..., Tensor]:
    def resize(
        images: Operand,
        size: Operand,
        align_corners: bool = False,
        name: Name = None,
        half_pixel_centers: bool = False,
    ) -> Tensor:
        attrs = {"align_corners": align_corners, "half_pixel_centers": half_pixel_centers}
        return tf.identity(public(op)(images=images, size=size, **attrs), name)

    resize.__doc__ = f"The op {op}, which by default takes a pixel's corner for its place."
    return resize


resize_bilinear = _resizing("ResizeBilinear")
resize_nearest_neighbor = _resizing("ResizeNearestNeighbor")


def resize_images(
    images: Operand,
    size: Any,
    method: int | str = 0,
    align_corners: bool = False,
    preserve_aspect_ratio: bool = False,
    name: Name = None,
) -> Tensor:
    """Resize an image or a batch, taking a pixel's corner for its place."""
    x, ops = tf.convert_to_tensor(images), ("Bilinear", "NearestNeighbor", "Bicubic", "Area")
    names = dict(zip((0, 1, 2, 3, "bilinear", "nearest", "bicubic", "area"), ops * 2))
    if method not in names or x.shape.rank not in (3, 4):
        raise ArgumentError(
            f"resize_images: `images` has shape {x.shape} and `method` is {method!r}. Pass "
            f"3 or 4 axes, and one of {list(names)}."
        )
    if preserve_aspect_ratio:
        size = tf.shape(tf.image.resize(x, size, "nearest", True))[-3:-1]
    known = tf.get_static_value(tf.convert_to_tensor(size))
    if known is not None and x.shape[-3:-1] == known.tolist():
        return x
    resize = public(f"Resize{names[method]}")
    y = resize(images=x if x.shape.rank == 4 else x[None], size=size, align_corners=align_corners)
    return tf.identity(y if x.shape.rank == 4 else y[0], name)
