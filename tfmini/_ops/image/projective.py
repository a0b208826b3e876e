"""Resampling images through a projective transform, as Keras's random rotations and zooms do."""

from __future__ import annotations

from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import float32, float64, int32, int64
from tfmini._core.errors import ShapeError
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops.arguments import one_of
from tfmini._ops.array.cast import cast
from tfmini._ops.array.create import range as range_
from tfmini._ops.array.gather import take
from tfmini._ops.array.join import unstack
from tfmini._ops.array.masks import where
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.shapes import ensure_shape, shape
from tfmini._ops.array.tile import broadcast_to
from tfmini._ops.math.clip import clip_by_value
from tfmini._ops.math.elementwise import abs as abs_
from tfmini._ops.math.elementwise import maximum, minimum, sign
from tfmini._ops.math.rounding import floor

_OP = "ImageProjectiveTransformV3"


def _reflected(at: Tensor, size: Tensor) -> Tensor:
    near = at - sign(at) * 2 * size * floor(abs_(at) / (2 * size))
    below = where(near < -size, near + 2 * size, -near - 1)
    return where(at < 0, below, where(near >= size, 2 * size - near - 1, near))


def _wrapped(at: Tensor, size: Tensor) -> Tensor:
    turns = floor(abs_(at) / maximum(size - 1, 1.0))
    return where(at < 0, at + size * (turns + 1), where(at > size - 1, at - size * turns, at))


_INTO_RANGE = {"REFLECT": _reflected, "WRAP": _wrapped, "NEAREST": lambda at, size: at}


def _neighbours(at: Tensor, interpolation: str) -> list[tuple[Tensor, Tensor | float]]:
    """The whole coordinates that make up the value at `at`, with their weights."""
    if interpolation == "NEAREST":
        low = floor(abs_(at))
        return [(sign(at) * where(abs_(at) - low < 0.5, low, low + 1), 1.0)]
    low = floor(at)
    return [(low, low + 1 - at), (low + 1, at - low)]


def projective_transform(
    images: Operand,
    transforms: Operand,
    output_shape: Operand,
    fill_value: Operand,
    interpolation: str,
    fill_mode: str = "CONSTANT",
) -> Tensor:
    """Each pixel (x, y) is read at (a x + b y + c, d x + e y + f) / (g x + h y + 1).

    The gradient is exact, where TensorFlow's is the inverse transform of the upstream gradient.
    """
    one_of(_OP, "interpolation", interpolation, ("NEAREST", "BILINEAR"))
    one_of(_OP, "fill_mode", fill_mode, ("CONSTANT", *_INTO_RANGE))
    x = as_tensor(images, op=_OP, argument="images")
    rows = as_tensor(transforms, float32, op=_OP, argument="transforms")
    if not (x.shape.is_compatible_with([None] * 4) and rows.shape.is_compatible_with([None, 8])):
        raise ShapeError(
            f"{_OP}: `images` has shape {x.shape} and `transforms` {rows.shape}. Pass a batch of "
            "images, and 8 numbers for each image or for all."
        )
    count, height, width, channels = unstack(shape(ensure_shape(x, [None] * 4)))
    wanted = as_tensor(output_shape, int32, op=_OP, argument="output_shape")
    down, across = (cast(range_(size), float32) for size in unstack(wanted, 2))
    a, b, c, d, e, f, g, h = unstack(broadcast_to(rows, [count, 8])[:, None, None], axis=-1)
    depth = g * across + h * down[:, None] + 1
    seen = depth != 0

    def taps(numerator: Tensor, size: Tensor) -> list[tuple[Tensor, Tensor | None, Tensor | float]]:
        at, size = numerator / where(seen, depth, 1.0), cast(size, float32)
        if fill_mode in _INTO_RANGE:
            at = clip_by_value(_INTO_RANGE[fill_mode](at, size), 0.0, size - 1)
        if fill_mode in _INTO_RANGE and interpolation == "BILINEAR":  # what lies beyond weighs 0
            (low, of_low), (high, of_high) = _neighbours(at, interpolation)
            high = minimum(high, size - 1)
            return [(cast(low, int32), None, of_low), (cast(high, int32), None, of_high)]
        found = [(i, (i >= 0) & (i < size), w) for i, w in _neighbours(at, interpolation)]
        return [(cast(where(inside, i, 0.0), int32), inside, w) for i, inside, w in found]

    # XLA fuses a gather from one table, with no check, into the arithmetic around it.
    pixels = reshape(x, [count * height * width, channels])
    places = int32 if (x.shape.num_elements() or 2**31) < 2**31 else int64
    starts = cast(range_(count), places)[:, None, None] * cast(height * width, places)
    fill = cast(as_tensor(fill_value, float32, op=_OP, argument="fill_value"), x.dtype)
    wide = x.dtype if x.dtype is float64 or interpolation == "NEAREST" else float32

    def blend(parts: list[tuple[Tensor, Tensor | float]]) -> Tensor:
        if len(parts) == 1:
            return parts[0][0]
        first, second = (cast(part, wide) * cast(w, wide)[..., None] for part, w in parts)
        return first + second

    def read(index: Tensor, in_y: Tensor | None, in_x: Tensor | None) -> Tensor:
        found = take(pixels, starts + cast(index, places), 0)
        return (
            found if in_y is None or in_x is None else where((in_y & in_x)[..., None], found, fill)
        )

    columns = taps(a * across + b * down[:, None] + c, width)
    lines = [
        (blend([(read(i * width + j, in_y, in_x), w) for j, in_x, w in columns]), weight)
        for i, in_y, weight in taps(d * across + e * down[:, None] + f, height)
    ]
    return where(seen[..., None], cast(blend(lines), x.dtype), fill)
