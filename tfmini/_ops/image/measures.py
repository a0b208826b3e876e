"""Statistics of images: their differences between neighbours, and their likeness to others."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tfmini._core import rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import FLOAT, NUMBER, REAL, SHAPE_OF, float32, int64
from tfmini._core.errors import ShapeError
from tfmini._core.indices import static_int
from tfmini._core.op import Op
from tfmini._core.sizes import Shape, is_known, show
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.array import create
from tfmini._ops.array.cast import cast
from tfmini._ops.array.checked import checker, of_rank
from tfmini._ops.array.create import ones
from tfmini._ops.array.gather import take
from tfmini._ops.array.join import concat, stack
from tfmini._ops.array.pad import fitted, pad
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.shapes import shape, size_along
from tfmini._ops.image.images import convert_image_dtype, image_check
from tfmini._ops.math.elementwise import abs as magnitude
from tfmini._ops.math.elementwise import (
    add_n,
    log,
    maximum,
    minimum,
    sqrt,
    square,
    squared_difference,
)
from tfmini._ops.math.reduce import reduce_sum
from tfmini._ops.math.reductions import reduce_mean, reduce_prod
from tfmini._ops.nn.activations import relu
from tfmini._ops.nn.convolution import depthwise_conv2d
from tfmini._ops.nn.softmax import softmax


def _pair(name: str) -> Op:
    def rule(a: Value, b: Value, *, least: int, scales: int) -> Shape:
        mine, other = rules.at_least(a.shape, 3, "image"), rules.at_least(b.shape, 3, "image")
        if mine is None or other is None:
            return mine
        last = rules.merge(mine[-3:], other[-3:], "the two images")
        if any(is_known(side) and side < least for side in last[:2]):
            raise ShapeError(
                f"images of shape {show(last)} are smaller than `filter_size` {least}. Lower that."
            )
        needed = (least - 1) * 2 ** (scales - 1) + 1
        if any(is_known(side) and side < needed for side in last[:2]):
            raise ShapeError(
                f"images of shape {show(last)} shrink below `filter_size` {least} over {scales} "
                f"scales, which needs sides of {needed}. Lower that, or give fewer `power_factors`."
            )
        return (*mine[:-3], *last)

    return checker(name, rule, a=REAL, b=SHAPE_OF)


_PSNR, _SSIM, _VARIED = _pair("psnr"), _pair("ssim"), image_check("total_variation")
_MULTISCALE = _pair("ssim_multiscale")
_STANDARDIZED = checker(
    "per_image_standardization", lambda x: rules.at_least(x.shape, 3, "image"), image=REAL
)
_DIFFERENCED = of_rank("image_gradients", 4, image=NUMBER)
_EDGED = of_rank("sobel_edges", 4, image=FLOAT)
_IMAGE_AXES = (-3, -2, -1)


@dispatchable
def per_image_standardization(image: Operand) -> Tensor:
    """Each image as float32 with mean 0 and variance 1. One of a single colour becomes zeros.

    >>> tf.image.per_image_standardization([[[1], [3]]]).numpy().tolist()
    [[[-1.0], [1.0]]]
    """
    x = cast(_STANDARDIZED(image), float32)
    centred = x - reduce_mean(x, _IMAGE_AXES, keepdims=True)
    least = 1 / cast(math.prod(size_along(x, axis) for axis in _IMAGE_AXES), float32)
    return centred / sqrt(maximum(reduce_mean(square(centred), _IMAGE_AXES, keepdims=True), least))


def _steps(x: Tensor) -> tuple[Tensor, Tensor]:
    return x[..., 1:, :, :] - x[..., :-1, :, :], x[..., 1:, :] - x[..., :-1, :]


@dispatchable
def image_gradients(image: Operand) -> tuple[Tensor, Tensor]:
    """For a batch, the pixel below less each pixel, and the one to the right; at the edge, zeros.

    >>> tf.image.image_gradients(tf.constant([[[[1], [4]]]]))[1].numpy().tolist()
    [[[[3], [0]]]]
    """
    x = _DIFFERENCED(image)
    sides = [size_along(x, 1), size_along(x, 2)]
    down, across = (fitted(step, sides, last=-2) for step in _steps(x))
    return down, across


@dispatchable
def total_variation(images: Operand, name: str | None = None) -> Tensor:
    """For each image, the sum of the absolute differences between neighbouring pixels.

    >>> float(tf.image.total_variation([[[1.0], [4.0], [2.0]]]))
    5.0
    """
    return add_n([reduce_sum(magnitude(step), _IMAGE_AXES) for step in _steps(_VARIED(images))])


@dispatchable
def sobel_edges(image: Operand) -> Tensor:
    """For a batch, Sobel's slopes downwards and to the right, along a new last axis.

    >>> tf.image.sobel_edges(tf.ones([1, 4, 4, 3])).shape
    TensorShape([1, 4, 4, 3, 2])
    """
    x = pad(_EDGED(image), [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT")
    down, across = x[:, 2:] - x[:, :-2], x[:, :, 2:] - x[:, :, :-2]
    down = down[:, :, :-2] + 2 * down[:, :, 1:-1] + down[:, :, 2:]
    return stack([down, across[:, :-2] + 2 * across[:, 1:-1] + across[:, 2:]], -1)


def _compared(
    op: Op, a: Operand, b: Operand, max_val: Operand, least: int = 0, scales: int = 1
) -> list[Tensor]:
    """Both images and their range, in float32 on one scale."""
    a, b = as_tensor(a, op=op.name, argument="image"), as_tensor(b, op=op.name, argument="image")
    checked = [op(*pair, least=least, scales=scales) for pair in ((a, b), (b, a))]
    return [convert_image_dtype(each, float32) for each in (*checked, cast(max_val, a.dtype))]


@dispatchable
def psnr(a: Operand, b: Operand, max_val: Operand, name: str | None = None) -> Tensor:
    """The peak signal-to-noise ratio in decibels, for images whose values span `max_val`.

    >>> round(float(tf.image.psnr([[[0.0]]], [[[0.1]]], 1.0)), 3)
    20.0
    """
    x, y, peak = _compared(_PSNR, a, b, max_val)
    error = reduce_mean(squared_difference(x, y), _IMAGE_AXES)
    return (2 * log(peak) - log(error)) * (10 / math.log(10))


def _blurred(x: Tensor, weights: Tensor) -> Tensor:
    """Weighted means over square windows, an axis at a time."""
    inner = [size_along(x, axis) for axis in _IMAGE_AXES]
    filters = weights[:, None] * ones([inner[-1]])
    y = depthwise_conv2d(reshape(x, [-1, *inner]), filters[:, None, :, None], 1, "VALID")
    y = depthwise_conv2d(y, filters[None, :, :, None], 1, "VALID")
    return reshape(y, concat([shape(x)[:-3], shape(y)[1:]], 0))


@dispatchable
def ssim(
    img1: Operand,
    img2: Operand,
    max_val: Operand,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
    return_index_map: bool = False,
) -> Tensor:
    """The structural similarity (Wang and others, 2004) of each pair of images, or of each window.

    >>> round(float(tf.image.ssim(tf.ones([11, 11, 3]), tf.ones([11, 11, 3]), 1.0)), 4)
    1.0
    """
    taps = static_int(filter_size, "ssim", "filter_size")
    x, y, peak = _compared(_SSIM, img1, img2, max_val, taps)
    light, contrast = _likeness(x, y, peak, taps, filter_sigma, k1, k2)
    return reduce_mean(light * contrast, -1 if return_index_map else _IMAGE_AXES)


def _likeness(
    x: Tensor, y: Tensor, peak: Tensor, taps: int, filter_sigma: float, k1: float, k2: float
) -> tuple[Tensor, Tensor]:
    """For each window, that of the light, and that of contrast and structure."""
    offsets = np.arange(taps, dtype=np.float32) - (taps - 1) / 2
    weights = softmax(-0.5 * square(offsets / cast(filter_sigma, float32)))
    mean_x, mean_y = _blurred(x, weights), _blurred(y, weights)
    product, squares = 2 * mean_x * mean_y, square(mean_x) + square(mean_y)
    c1, c2 = square(k1 * peak), square(k2 * peak)
    covariance = 2 * _blurred(x * y, weights) - product
    variances = _blurred(x * x + y * y, weights) - squares
    return (product + c1) / (squares + c1), (covariance + c2) / (variances + c2)


def _halved(x: Tensor) -> Tensor:
    """The mean of each square of four pixels. An odd last row or column counts twice."""
    for axis in (-3, -2):
        side = size_along(x, axis)
        even = create.range((side + 1) // 2, dtype=int64) * 2
        x = (take(x, even, axis) + take(x, minimum(even + 1, side - 1), axis)) / 2
    return x


@dispatchable
def ssim_multiscale(
    img1: Operand,
    img2: Operand,
    max_val: Operand,
    power_factors: Sequence[float] = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333),
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
) -> Tensor:
    """ssim over one scale for each of `power_factors`, each half the size of the one before."""
    taps, terms = static_int(filter_size, "ssim_multiscale", "filter_size"), []
    x, y, peak = _compared(_MULTISCALE, img1, img2, max_val, taps, len(power_factors))
    for scale, power in enumerate(power_factors, 1):
        light, contrast = _likeness(x, y, peak, taps, filter_sigma, k1, k2)
        index = light * contrast if scale == len(power_factors) else contrast
        terms.append(relu(reduce_mean(index, (-3, -2))) ** power)
        x, y = _halved(x), _halved(y)
    return reduce_mean(reduce_prod(stack(terms), 0), -1)
