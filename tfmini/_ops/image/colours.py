"""Colour spaces, and changes of brightness, contrast, gamma, hue and saturation."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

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
from tfmini._ops.families import named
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


_RGB_TO_HSV, _HSV_TO_RGB = _with_channels("rgb_to_hsv", 3), _with_channels("hsv_to_rgb", 3)
_HUE = _with_channels("adjust_hue", 3, REAL, 3)
_SATURATION = _with_channels("adjust_saturation", 3, REAL, 3)
_RGB = _with_channels("rgb_to_grayscale", 3, REAL)
_GREY = _with_channels("grayscale_to_rgb", 1, ANY, 2)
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
    saturation = divide_no_nan(spread, maximum(value, 0))
    return stack([select(hue < 0, hue + 1, hue), saturation, value], -1)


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


def _mixing(name: str, weights: Sequence[Sequence[float]], *doc: Any) -> Callable[..., Tensor]:
    checked = _with_channels(name, 3)

    @dispatchable
    @named(name, *doc)
    def function(images: Operand) -> Tensor:
        return _mixed(checked(images), weights)

    return function


rgb_to_yuv = _mixing(
    "rgb_to_yuv",
    _TO_YUV,
    "Luma from 0 to 1, and two differences of colour around 0.",
    "tf.image.rgb_to_yuv([1.0, 0.0, 0.0])[0]",
    0.299,
)
yuv_to_rgb = _mixing(
    "yuv_to_rgb",
    _FROM_YUV,
    "The inverse of rgb_to_yuv.",
    "tf.image.yuv_to_rgb([0.5, 0.0, 0.0])",
    [0.5, 0.5, 0.5],
)
rgb_to_yiq = _mixing(
    "rgb_to_yiq", _TO_YIQ, "Luma from 0 to 1, and NTSC's two differences of colour."
)
yiq_to_rgb = _mixing("yiq_to_rgb", _FROM_YIQ, "The inverse of rgb_to_yiq.")


@dispatchable
def rgb_to_grayscale(images: Operand, name: str | None = None) -> Tensor:
    """The brightness of each pixel, as one channel of the same dtype.

    >>> tf.image.rgb_to_grayscale(np.uint8([[[0, 255, 0]]])).numpy().tolist()
    [[[149]]]
    """
    x = _RGB(images)
    grey = _mixed(convert_image_dtype(x, float32), [[0.2989], [0.587], [0.114]])
    return convert_image_dtype(grey, x.dtype)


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


def _at_random(
    adjust: Callable[..., Tensor], how: str, example: str, *pair: Callable[..., Tensor]
) -> Iterator[Callable[..., Tensor]]:
    """Publish the stateful and the stateless function that draw the amount for `adjust`."""
    op, given = adjust.__name__.replace("adjust", "random"), f"tf.ones([4, 4, 3]), {example}"
    for function, name, summary, seed in zip(
        pair,
        (op, f"stateless_{op}"),
        (f"{adjust.__name__} by {how}, for a whole batch.", f"{op}, decided by two integers."),
        ("", ", [1, 2]"),
    ):
        yield dispatchable(
            named(name, summary, f"tf.image.{name}({given}{seed})", (4, 4, 3))(function)
        )


def _by_delta(adjust: Callable[..., Tensor], most: float) -> Iterator[Callable[..., Tensor]]:
    def bounds(function: Callable[..., Tensor], delta: Operand) -> dict[str, Any]:
        known = get_static_value(delta)
        otherwise = f"`max_delta` is {known}, but must be from 0 to {most}"
        _require(function.__name__, known is None or 0 <= known <= most, otherwise)
        bound = delta if isinstance(delta, float) else cast(delta, float32)
        return {"minval": -bound, "maxval": bound}

    def stateful(image: Operand, max_delta: Operand, seed: int | None = None) -> Tensor:
        return adjust(image, uniform([], seed=seed, **bounds(stateful, max_delta)))

    def stateless(image: Operand, max_delta: Operand, seed: Operand) -> Tensor:
        return adjust(image, stateless_uniform([], seed, **bounds(stateless, max_delta)))

    how = "a `delta` drawn from -`max_delta` to `max_delta`"
    return _at_random(adjust, how, "0.2", stateful, stateless)


def _by_factor(adjust: Callable[..., Tensor]) -> Iterator[Callable[..., Tensor]]:
    def bounds(function: Callable[..., Tensor], lower: Operand, upper: Operand) -> dict[str, Any]:
        low, high = get_static_value(lower), get_static_value(upper)
        otherwise = f"`lower` is {low} and `upper` {high}, but they must rise from 0 or more"
        _require(function.__name__, None in (low, high) or 0 <= low < high, otherwise)
        return {"minval": lower, "maxval": upper}

    def stateful(image: Operand, lower: Operand, upper: Operand, seed: int | None = None) -> Tensor:
        return adjust(image, uniform([], seed=seed, **bounds(stateful, lower, upper)))

    def stateless(image: Operand, lower: Operand, upper: Operand, seed: Operand) -> Tensor:
        return adjust(image, stateless_uniform([], seed, **bounds(stateless, lower, upper)))

    if adjust is adjust_saturation:  # as in TensorFlow, though None is no seed
        stateless.__defaults__ = (None,)
    how = "a factor drawn from `lower` to `upper`"
    return _at_random(adjust, how, "0.5, 1.5", stateful, stateless)


random_brightness, stateless_random_brightness = _by_delta(adjust_brightness, math.inf)
random_hue, stateless_random_hue = _by_delta(adjust_hue, 0.5)
random_contrast, stateless_random_contrast = _by_factor(adjust_contrast)
random_saturation, stateless_random_saturation = _by_factor(adjust_saturation)
