"""Dilated and separable convolutions of images, under their own names."""

from __future__ import annotations

from tfmini._core import rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import REAL
from tfmini._core.errors import ShapeError
from tfmini._core.sizes import Shape, show
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.array.checked import checker
from tfmini._ops.nn import sliding
from tfmini._ops.nn.convolution import conv2d, conv2d_transpose, depthwise_conv2d


@dispatchable
def atrous_conv2d(
    value: Operand, filters: Operand, rate: int, padding: str, name: str | None = None
) -> Tensor:
    """conv2d with the filters' taps `rate` pixels apart.

    >>> tf.nn.atrous_conv2d(tf.ones([1, 8, 8, 1]), tf.ones([3, 3, 1, 4]), 2, "VALID").shape
    TensorShape([1, 4, 4, 4])
    """
    return conv2d(value, filters, 1, padding, dilations=rate)


@dispatchable
def atrous_conv2d_transpose(
    value: Operand,
    filters: Operand,
    output_shape: Operand,
    rate: int,
    padding: str,
    name: str | None = None,
) -> Tensor:
    """The transpose of atrous_conv2d.

    >>> x, filters = tf.ones([1, 4, 4, 4]), tf.ones([3, 3, 1, 4])
    >>> tf.nn.atrous_conv2d_transpose(x, filters, [1, 8, 8, 1], 2, "VALID").shape
    TensorShape([1, 8, 8, 1])
    """
    return conv2d_transpose(value, filters, output_shape, 1, padding, dilations=rate)


@dispatchable
def separable_conv2d(
    input: Operand,
    depthwise_filter: Operand,
    pointwise_filter: Operand,
    strides: Operand,
    padding: sliding.PaddingLike,
    data_format: str | None = None,
    dilations: Operand | None = None,
    name: str | None = None,
) -> Tensor:
    """depthwise_conv2d, and then a mix of its channels by a filter of shape [1, 1, in, out].

    >>> x, apart, mix = tf.ones([8, 5, 5, 3]), tf.ones([3, 3, 3, 2]), tf.ones([1, 1, 6, 4])
    >>> tf.nn.separable_conv2d(x, apart, mix, [1, 1, 1, 1], "VALID").shape
    TensorShape([8, 3, 3, 4])
    """
    apart = depthwise_conv2d(input, depthwise_filter, strides, padding, data_format, dilations)
    mix = as_tensor(
        pointwise_filter, hint=apart.dtype, op="separable_conv2d", argument="pointwise_filter"
    )
    return conv2d(apart, _POINTWISE(mix), 1, "VALID", data_format)


def _pointwise_rule(mix: Value) -> Shape:
    if not rules.compatible(rules.with_rank(mix.shape, 4, "pointwise_filter")[:2], (1, 1)):
        raise ShapeError(f"`pointwise_filter` has shape {show(mix.shape)}, but must be 1 x 1.")
    return mix.shape


_POINTWISE = checker("separable_conv2d", _pointwise_rule, pointwise_filter=REAL)
