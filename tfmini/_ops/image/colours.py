"""Colour spaces, and changes of brightness, contrast, gamma, hue and saturation."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import TypeAlias

from tfmini._core import rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import ANY, FLOAT, REAL, DTypeSet, float32, float64
from tfmini._core.errors import ArgumentError, ShapeError
from tfmini._core.op import Op
from tfmini._core.sizes import Shape, show
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.array.cast import cast
from tfmini._ops.array.checked import checker
from tfmini._ops.array.create import get_static_value
from tfmini._ops.array.join import stack, unstack
from tfmini._ops.array.select import select
from tfmini._ops.array.shapes import ensure_shape
from tfmini._ops.debugging.assertions import assert_non_negative
from tfmini._ops.image.images import convert_image_dtype
from tfmini._ops.math.clip import clip_by_value
from tfmini._ops.math.elementwise import abs as magnitude
from tfmini._ops.math.elementwise import add_n, divide_no_nan, maximum, minimum
from tfmini._ops.math.reductions import reduce_mean
from tfmini._ops.math.rounding import floor
from tfmini._ops.random.distributions import stateless_uniform, uniform

Channels: TypeAlias = Sequence[Tensor]

_TO_YUV = [
    [0.299, -0.14714119, 0.61497538],
    [0.587, -0.28886916, -0.51496512],
    [0.114, 0.43601035, -0.10001026],
]
_TO_YIQ = [
    [0.299, 0.59590059, 0.2115],
    [0.587, -0.27455667, -0.52273617],
    [0.114, -0.32134392, 0.31119955],
]
_FROM_YIQ = [
    [1.0, 1.0, 1.0],
    [0.95598634, -0.27201283, -1.10674021],
    [0.6208248, -0.64720424, 1.70423049],
]
_FROM_YUV = [[1.0, 1.0, 1.0], [0, -0.394642334, 2.03206185], [1.13988303, -0.58062185, 0]]


def _with_channels(name: str, count: int, family: DTypeSet = FLOAT, rank: int = 1) -> Op:
    def rule(x: Value) -> Shape:
        sizes = rules.at_least(x.shape, rank, "images")
        if sizes is not None and rules.differ(sizes[-1], count):
            raise ShapeError(f"`images` have shape {show(sizes)}, but need {count} channels, last.")
        return sizes and (*sizes[:-1], count)

    return checker(name, rule, images=family)


_RGB_TO_HSV, _HSV_TO_RGB, _RGB_TO_YUV, _YUV_TO_RGB = (
    _with_channels(name, 3) for name in ("rgb_to_hsv", "hsv_to_rgb", "rgb_to_yuv", "yuv_to_rgb")
)
_RGB_TO_YIQ, _YIQ_TO_RGB = _with_channels("rgb_to_yiq", 3), _with_channels("yiq_to_rgb", 3)
_HUE, _SATURATION = (
    _with_channels(name, 3, REAL, 3) for name in ("adjust_hue", "adjust_saturation")
)
_RGB, _GREY = (
    _with_channels("rgb_to_grayscale", 3, REAL),
    _with_channels("grayscale_to_rgb", 1, ANY, 2),
)
_CONTRAST = checker("adjust_contrast", lambda x: rules.at_least(x.shape, 3, "images"), images=REAL)


def _extremes(channels: Channels) -> tuple[Tensor, Tensor]:
    """The greatest channel, and how far above the least it is."""
    greatest = functools.reduce(maximum, channels)
    return greatest, greatest - functools.reduce(minimum, channels)


def _sixths(channels: Channels, greatest: Tensor, spread: Tensor) -> Tensor:
    """The hue, in sixths of a turn from -1 to 5."""
    red, green, blue = channels
    turned = select(green == greatest, blue - red + 2 * spread, red - green + 4 * spread)
    return divide_no_nan(select(red == greatest, green - blue, turned), spread)


def _of_hue(sixths: Tensor, least: Tensor, spread: Tensor) -> Tensor:
    ramps = magnitude(sixths - 3) - 1, 2 - magnitude(sixths - 2), 2 - magnitude(sixths - 4)
    return stack([least + spread * clip_by_value(ramp, 0, 1) for ramp in ramps], -1)


@dispatchable
def rgb_to_hsv(images: Operand, name: str | None = None) -> Tensor:
    """Hue, saturation and value, each from 0 to 1, of floats from 0 to 1.

    >>> tf.image.rgb_to_hsv([0.0, 0.5, 0.5]).numpy().tolist()
    [0.5, 1.0, 0.5]
    """
    channels = unstack(_RGB_TO_HSV(images), 3, -1)
    value, spread = _extremes(channels)
    hue = _sixths(channels, value, spread) / 6
    return stack(
        [select(hue < 0, hue + 1, hue), divide_no_nan(spread, maximum(value, 0)), value], -1
    )


@dispatchable
def hsv_to_rgb(images: Operand, name: str | None = None) -> Tensor:
    """The inverse of rgb_to_hsv.

    >>> tf.image.hsv_to_rgb([0.5, 1.0, 0.5]).numpy().tolist()
    [0.0, 0.5, 0.5]
    """
    hue, saturation, value = unstack(_HSV_TO_RGB(images), 3, -1)
    return _of_hue(hue * 6, value * (1 - saturation), value * saturation)


def _mixed(x: Tensor, weights: Sequence[Sequence[float]]) -> Tensor:
    """Channel by channel, since a product with so small a matrix is slow, or on a GPU inexact."""
    channels = unstack(x, 3, -1)
    return stack([add_n([c * w for c, w in zip(channels, column)]) for column in zip(*weights)], -1)


@dispatchable
def rgb_to_yuv(images: Operand) -> Tensor:
    """Luma from 0 to 1, and two differences of colour around 0.

    >>> round(float(tf.image.rgb_to_yuv([1.0, 0.0, 0.0])[0]), 4)
    0.299
    """
    return _mixed(_RGB_TO_YUV(images), _TO_YUV)


@dispatchable
def yuv_to_rgb(images: Operand) -> Tensor:
    """The inverse of rgb_to_yuv.

    >>> tf.image.yuv_to_rgb([0.5, 0.0, 0.0]).numpy().tolist()
    [0.5, 0.5, 0.5]
    """
    return _mixed(_YUV_TO_RGB(images), _FROM_YUV)


@dispatchable
def rgb_to_yiq(images: Operand) -> Tensor:
    """Luma from 0 to 1, and NTSC's two differences of colour."""
    return _mixed(_RGB_TO_YIQ(images), _TO_YIQ)


@dispatchable
def yiq_to_rgb(images: Operand) -> Tensor:
    """The inverse of rgb_to_yiq."""
    return _mixed(_YIQ_TO_RGB(images), _FROM_YIQ)


@dispatchable
def rgb_to_grayscale(images: Operand, name: str | None = None) -> Tensor:
    """The brightness of each pixel, as one channel of the same dtype.

    >>> tf.image.rgb_to_grayscale(np.uint8([[[0, 255, 0]]])).numpy().tolist()
    [[[149]]]
    """
    x = _RGB(images)
    return convert_image_dtype(
        _mixed(convert_image_dtype(x, float32), [[0.2989], [0.587], [0.114]]), x.dtype
    )


@dispatchable
def grayscale_to_rgb(images: Operand, name: str | None = None) -> Tensor:
    """The one channel three times.

    >>> tf.image.grayscale_to_rgb([[[7]]]).numpy().tolist()
    [[[7, 7, 7]]]
    """
    return stack([_GREY(images)[..., 0]] * 3, -1)


def _adjusted(
    op: str, image: Operand, amount: Operand, change: Callable[[Tensor, Tensor], Tensor]
) -> Tensor:
    """`change(pixels, amount)` in floats. Integers are scaled to [0, 1] and back, and saturate."""
    x = as_tensor(image, op=op, argument="image")
    pixels = convert_image_dtype(x, float64 if x.dtype is float64 else float32)
    return convert_image_dtype(change(pixels, cast(amount, pixels.dtype)), x.dtype, saturate=True)


@dispatchable
def adjust_brightness(image: Operand, delta: Operand) -> Tensor:
    """Add `delta`, where 1 is an integer dtype's whole range. Floats are not clipped.

    >>> tf.image.adjust_brightness(np.uint8([0, 200]), 0.5).numpy().tolist()
    [127, 255]
    """
    return _adjusted("adjust_brightness", image, delta, operator.add)


@dispatchable
def adjust_contrast(images: Operand, contrast_factor: Operand) -> Tensor:
    """Scale each pixel's distance from the mean of its channel in its image.

    >>> tf.image.adjust_contrast([[[1.0], [3.0]]], 2).numpy().tolist()
    [[[0.0], [4.0]]]
    """

    def change(x: Tensor, factor: Tensor) -> Tensor:
        mean = reduce_mean(reduce_mean(x, -3, keepdims=True), -2, keepdims=True)
        return (x - mean) * ensure_shape(factor, []) + mean

    return _adjusted("adjust_contrast", _CONTRAST(images), contrast_factor, change)


@dispatchable
def adjust_gamma(image: Operand, gamma: Operand = 1, gain: Operand = 1) -> Tensor:
    """gain * image ** gamma, on the scale from 0 to 1.

    >>> tf.image.adjust_gamma([0.5], 2).numpy().tolist()
    [0.25]
    """
    if isinstance(gamma, int | float):
        _require("adjust_gamma", gamma >= 0, f"`gamma` is {gamma}, but cannot be negative")
    else:
        assert_non_negative(gamma, "adjust_gamma: `gamma` cannot be negative")
    return _adjusted("adjust_gamma", image, gamma, lambda x, power: cast(gain, x.dtype) * x**power)


@dispatchable
def adjust_hue(image: Operand, delta: Operand, name: str | None = None) -> Tensor:
    """Turn the hue of RGB pixels by `delta`, from -1 to 1 whole turns.

    >>> tf.image.adjust_hue([[[1.0, 0.0, 0.0]]], 0.5).numpy().tolist()
    [[[0.0, 1.0, 1.0]]]
    """
    if isinstance(delta, int | float):
        _require("adjust_hue", -1 <= delta <= 1, f"`delta` is {delta}, but must be from -1 to 1")

    def change(x: Tensor, turns: Tensor) -> Tensor:
        channels = unstack(x, 3, -1)
        greatest, spread = _extremes(channels)
        sixths = _sixths(channels, greatest, spread) + 6 * ensure_shape(turns, [])
        return _of_hue(sixths - 6 * floor(sixths / 6), greatest - spread, spread)

    return _adjusted("adjust_hue", _HUE(image), delta, change)


@dispatchable
def adjust_saturation(
    image: Operand, saturation_factor: Operand, name: str | None = None
) -> Tensor:
    """Scale the saturation of RGB pixels, up to at most the full one.

    >>> tf.image.adjust_saturation([[[1.0, 0.0, 0.0]]], 0.5).numpy().tolist()
    [[[1.0, 0.5, 0.5]]]
    """

    def change(x: Tensor, factor: Tensor) -> Tensor:
        channels = unstack(x, 3, -1)
        greatest, spread = _extremes(channels)
        scale = maximum(minimum(ensure_shape(factor, []), divide_no_nan(greatest, spread)), 0)
        return stack([greatest - (greatest - each) * scale for each in channels], -1)

    return _adjusted("adjust_saturation", _SATURATION(image), saturation_factor, change)


def _require(op: str, holds: bool, otherwise: str) -> None:
    if not holds:
        raise ArgumentError(f"{op}: {otherwise}.")


def _delta(
    op: str, max_delta: Operand, most: float, draw: Callable[..., Tensor], seed: object
) -> Tensor:
    known = get_static_value(max_delta)
    _require(
        op,
        known is None or 0 <= known <= most,
        f"`max_delta` is {known}, but must be from 0 to {most}",
    )
    bound = max_delta if isinstance(max_delta, float) else cast(max_delta, float32)
    return draw([], minval=-bound, maxval=bound, seed=seed)


def _factor(
    op: str, lower: Operand, upper: Operand, draw: Callable[..., Tensor], seed: object
) -> Tensor:
    low, high = get_static_value(lower), get_static_value(upper)
    _require(
        op,
        None in (low, high) or 0 <= low < high,
        f"`lower` is {low} and `upper` {high}, but they must rise from 0 or more",
    )
    return draw([], minval=lower, maxval=upper, seed=seed)


@dispatchable
def random_brightness(image: Operand, max_delta: Operand, seed: int | None = None) -> Tensor:
    """adjust_brightness by a `delta` drawn from -`max_delta` to `max_delta`, for a whole batch.

    >>> tf.image.random_brightness(tf.ones([4, 4, 3]), 0.2).shape
    TensorShape([4, 4, 3])
    """
    return adjust_brightness(image, _delta("random_brightness", max_delta, math.inf, uniform, seed))


@dispatchable
def stateless_random_brightness(image: Operand, max_delta: Operand, seed: Operand) -> Tensor:
    """random_brightness, decided by two integers.

    >>> tf.image.stateless_random_brightness(tf.ones([4, 4, 3]), 0.2, [1, 2]).shape
    TensorShape([4, 4, 3])
    """
    return adjust_brightness(
        image, _delta("stateless_random_brightness", max_delta, math.inf, stateless_uniform, seed)
    )


@dispatchable
def random_contrast(
    image: Operand, lower: Operand, upper: Operand, seed: int | None = None
) -> Tensor:
    """adjust_contrast by a factor drawn from `lower` to `upper`, for a whole batch.

    >>> tf.image.random_contrast(tf.ones([4, 4, 3]), 0.5, 1.5).shape
    TensorShape([4, 4, 3])
    """
    return adjust_contrast(image, _factor("random_contrast", lower, upper, uniform, seed))


@dispatchable
def stateless_random_contrast(
    image: Operand, lower: Operand, upper: Operand, seed: Operand
) -> Tensor:
    """random_contrast, decided by two integers.

    >>> tf.image.stateless_random_contrast(tf.ones([4, 4, 3]), 0.5, 1.5, [1, 2]).shape
    TensorShape([4, 4, 3])
    """
    return adjust_contrast(
        image, _factor("stateless_random_contrast", lower, upper, stateless_uniform, seed)
    )


@dispatchable
def random_hue(image: Operand, max_delta: Operand, seed: int | None = None) -> Tensor:
    """adjust_hue by a `delta` drawn from -`max_delta` to `max_delta`, for a whole batch.

    >>> tf.image.random_hue(tf.ones([4, 4, 3]), 0.2).shape
    TensorShape([4, 4, 3])
    """
    return adjust_hue(image, _delta("random_hue", max_delta, 0.5, uniform, seed))


@dispatchable
def stateless_random_hue(image: Operand, max_delta: Operand, seed: Operand) -> Tensor:
    """random_hue, decided by two integers.

    >>> tf.image.stateless_random_hue(tf.ones([4, 4, 3]), 0.2, [1, 2]).shape
    TensorShape([4, 4, 3])
    """
    return adjust_hue(
        image, _delta("stateless_random_hue", max_delta, 0.5, stateless_uniform, seed)
    )


@dispatchable
def random_saturation(
    image: Operand, lower: Operand, upper: Operand, seed: int | None = None
) -> Tensor:
    """adjust_saturation by a factor drawn from `lower` to `upper`, for a whole batch.

    >>> tf.image.random_saturation(tf.ones([4, 4, 3]), 0.5, 1.5).shape
    TensorShape([4, 4, 3])
    """
    return adjust_saturation(image, _factor("random_saturation", lower, upper, uniform, seed))


@dispatchable
def stateless_random_saturation(
    image: Operand, lower: Operand, upper: Operand, seed: Operand | None = None
) -> Tensor:
    """random_saturation, decided by two integers.

    >>> tf.image.stateless_random_saturation(tf.ones([4, 4, 3]), 0.5, 1.5, [1, 2]).shape
    TensorShape([4, 4, 3])
    """
    return adjust_saturation(
        image, _factor("stateless_random_saturation", lower, upper, stateless_uniform, seed)
    )
