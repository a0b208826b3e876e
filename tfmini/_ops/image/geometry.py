"""Padding, cropping and sampling images: what moves pixels but a plain flip, turn or resize."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tfmini._core import dtypes, rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import ANY, BOOL, INDEX, NUMBER, REAL, SHAPE_OF, float32, float64, int64
from tfmini._core.errors import ArgumentError, ShapeError
from tfmini._core.indices import as_index
from tfmini._core.sizes import Shape, is_known
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.arguments import one_of
from tfmini._ops.array import create
from tfmini._ops.array.cast import cast
from tfmini._ops.array.checked import checker, greater_of, of_rank, one_index
from tfmini._ops.array.create import get_static_value
from tfmini._ops.array.gather import as_indices, gather, take
from tfmini._ops.array.join import stack, unstack
from tfmini._ops.array.pad import fitted
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.select import select
from tfmini._ops.array.shapes import ensure_shape, shape, size_along
from tfmini._ops.image.images import image_check, image_shape
from tfmini._ops.image.resize import ResizeMethod, resize
from tfmini._ops.linalg.matmul import MOVE_AXES
from tfmini._ops.math.clip import clip_by_value
from tfmini._ops.math.elementwise import divide_no_nan, maximum
from tfmini._ops.math.reductions import reduce_max, reduce_mean, reduce_min, reduce_std
from tfmini._ops.math.rounding import ceil, floor
from tfmini._ops.nn import sliding
from tfmini._ops.random.distributions import normal, uniform
from tfmini._ops.runs import require

_TRANSPOSED, _CENTRAL, _FRAMED, _LETTERBOXED = map(
    image_check, ("transpose_image", "central_crop", "resize_with_crop_or_pad", "resize_with_pad")
)


def _sides(x: Tensor) -> list[int | Tensor]:
    return [size_along(x, -3), size_along(x, -2)]


def _target(op: str, height: Operand, width: Operand) -> list[int | Tensor]:
    return [one_index(height, op, "target_height", 1), one_index(width, op, "target_width", 1)]


@dispatchable
def transpose(image: Operand, name: str | None = None) -> Tensor:
    """Swap the height and the width of an image, or of each in a batch.

    >>> tf.image.transpose(tf.ones([4, 6, 3])).shape
    TensorShape([6, 4, 3])
    """
    return MOVE_AXES(_TRANSPOSED(image), source=(-3, -2), destination=(-2, -3))


def _padding_rule(x: Value, *, offsets: Shape, target: Shape) -> Shape:
    sizes = image_shape(x.shape)
    sides = sizes[-3:-1] if sizes else rules.unknown_sizes(2)
    for name, side, offset, whole in zip(("height", "width"), sides, offsets or (), target or ()):
        if any(is_known(room) and room < 0 for room in (offset, whole - offset - side)):
            raise ShapeError(
                f"an image of {name} {side} at `offset_{name}` {offset} does not fit "
                f"`target_{name}` {whole}. resize_with_crop_or_pad also crops."
            )
    return sizes


_TO_PAD = checker("pad_to_bounding_box", _padding_rule, ("offsets", "target"), image=ANY)


@dispatchable
def pad_to_bounding_box(
    image: Operand,
    offset_height: Operand,
    offset_width: Operand,
    target_height: Operand,
    target_width: Operand,
) -> Tensor:
    """An image, or each in a batch, at an offset on a larger one of zeros.

    >>> tf.image.pad_to_bounding_box([[[7]]], 0, 1, 1, 3).numpy().tolist()
    [[[0], [7], [0]]]
    """
    op = _TO_PAD.name
    top = one_index(offset_height, op, "offset_height")
    offsets = [top, one_index(offset_width, op, "offset_width")]
    target = _target(op, target_height, target_width)
    return fitted(_TO_PAD(image, offsets=offsets, target=target), target, offsets, last=-2)


@dispatchable
def resize_with_crop_or_pad(
    image: Operand, target_height: Operand, target_width: Operand
) -> Tensor:
    """Crop each side, or pad it with zeros, evenly at both ends.

    >>> tf.image.resize_with_crop_or_pad([[[1], [2], [3]]], 3, 1).numpy().tolist()
    [[[0]], [[2]], [[0]]]
    """
    x, target = _FRAMED(image), _target(_FRAMED.name, target_height, target_width)
    starts = [
        greater_of(new - old, 0) // 2 - greater_of(old - new, 0) // 2
        for old, new in zip(_sides(x), target)
    ]
    return fitted(x, target, starts, last=-2)


@dispatchable
def central_crop(image: Operand, central_fraction: Operand) -> Tensor:
    """The middle of an image, or of each in a batch: about this share of each side.

    >>> tf.image.central_crop(tf.ones([8, 12, 3]), 0.5).shape
    TensorShape([4, 6, 3])
    """
    x, known = _CENTRAL(image), get_static_value(central_fraction)
    share = cast(central_fraction, float64)
    if known is None:
        words = "central_crop: `central_fraction` is {}, but must be in (0, 1]."
        require((share > 0) & (share <= 1), words, share)
    elif not 0 < known <= 1:
        raise ArgumentError(f"central_crop: `central_fraction` is {known}, but must be in (0, 1].")
    margins = [
        int((n - n * float(known)) / 2)
        if isinstance(n, int) and known is not None
        else cast((cast(n, float64) - cast(n, float64) * share) / 2, int64)
        for n in _sides(x)
    ]
    kept = [n - 2 * margin for n, margin in zip(_sides(x), margins)]
    return fitted(x, kept, [-margin for margin in margins], last=-2)


@dispatchable
def resize_with_pad(
    image: Operand,
    target_height: Operand,
    target_width: Operand,
    method: str = ResizeMethod.BILINEAR,
    antialias: bool = False,
) -> Tensor:
    """Resize to fit the target with the aspect ratio kept, and pad the rest evenly with zeros.

    >>> tf.image.resize_with_pad([[[5.0]]], 1, 3).numpy().tolist()
    [[[0.0], [5.0], [0.0]]]
    """
    x, target = _LETTERBOXED(image), _target(_LETTERBOXED.name, target_height, target_width)
    x = ensure_shape(x, [None] * 3) if x.ndim is None else x
    old, new = (cast(stack(sides), float32) for sides in (_sides(x), target))
    # In an export, TensorFlow would multiply by a constant's reciprocal, and so lose a row.
    exact = old / reduce_max(divide_no_nan(old, new))
    starts = cast(maximum(floor((new - exact) / 2), 0), int64)
    resized = resize(x, cast(floor(exact), dtypes.int32), method, antialias=antialias)
    return fitted(resized, target, unstack(starts, 2), last=-2)


_PATCHED = of_rank("extract_patches", 4, images=NUMBER | BOOL)


@dispatchable
def extract_patches(
    images: Operand,
    sizes: Sequence[int],
    strides: Sequence[int],
    rates: Sequence[int],
    padding: str,
    name: str | None = None,
) -> Tensor:
    """What a convolution's window would see at each place, laid out along the channels.

    >>> tf.image.extract_patches(tf.ones([1, 8, 8, 3]), *[[1, 4, 4, 1]] * 2, [1] * 4, "VALID").shape
    TensorShape([1, 2, 2, 48])
    """
    x, op = _PATCHED(images), _PATCHED.name
    window = sliding.per_spatial_axis(op, "sizes", sizes)
    steps = sliding.per_spatial_axis(op, "strides", strides)
    gaps = sliding.per_spatial_axis(op, "rates", rates)
    one_of(op, "padding", padding, ("SAME", "VALID"))
    counts = []
    for axis, taps, step, gap in zip((-3, -2), window, steps, gaps):
        side, span = size_along(x, axis), (taps - 1) * gap + 1
        count = greater_of((side - (1 if padding == "SAME" else span)) // step + 1, 0)
        if padding == "SAME":
            more = greater_of((count - 1) * step + span - side, 0)
            x = fitted(x, [side + more], [more // 2], last=axis)
        x = take(x, create.range(count, dtype=int64)[:, None] * step + np.arange(taps) * gap, axis)
        counts.append(count)
    x = MOVE_AXES(x, source=(2,), destination=(3,))
    return reshape(x, [size_along(x, 0), *counts, math.prod(window) * size_along(x, -1)])


def _crops_rule(x: Value, boxes: Value, owners: Value, *, size: Shape) -> Shape:
    count, corners = rules.with_rank(boxes.shape, 2, "boxes")
    rules.merge_size(corners, 4, "the corners in `boxes` and (y1, x1, y2, x2)")
    (owned,) = rules.with_rank(owners.shape, 1, "box_indices")
    rules.merge_size(count, owned, "the lengths of `boxes` and `box_indices`")
    if size is not None and (len(size) != 2 or any(is_known(n) and n < 1 for n in size)):
        raise ShapeError(f"`crop_size` is {list(size)}, but must be a positive height and width.")
    return image_shape(rules.with_rank(x.shape, 4, "image"))


_TO_CROP = checker(
    "crop_and_resize", _crops_rule, ("size",), image=REAL, boxes=SHAPE_OF, box_indices=INDEX
)


def _sampled_at(first: Tensor, last: Tensor, side: int | Tensor, count: int | Tensor) -> Tensor:
    """For each box, the coordinates in pixels of `count` samples from edge to edge."""
    extent, steps = cast(side - 1, first.dtype), cast(count - 1, first.dtype)
    spacing = divide_no_nan((last - first) * extent, steps)
    spread = first * extent + cast(create.range(count, dtype=int64), first.dtype) * spacing
    return select(steps == 0, (first + last) / 2 * extent, spread)


@dispatchable
def crop_and_resize(
    image: Operand,
    boxes: Operand,
    box_indices: Operand,
    crop_size: Operand,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
    name: str | None = None,
) -> Tensor:
    """Sample each box (y1, x1, y2, x2), on the scale from 0 to 1, from its image of the batch.

    >>> tf.image.crop_and_resize([[[[0], [4]]]], [[0, 0, 1, 1]], [0], [1, 3]).numpy().tolist()
    [[[[0.0], [2.0], [4.0]]]]
    """
    op = _TO_CROP.name
    one_of(op, "method", method, ("bilinear", "nearest"))
    boxes = as_tensor(boxes, float32, op=op, argument="boxes")
    owners = as_indices(box_indices, op, "box_indices")
    sizes = as_index(crop_size, op, "crop_size")
    x = _TO_CROP(image, boxes, owners, size=sizes)
    sizes = sizes if isinstance(sizes, tuple) else ensure_shape(sizes, [2])
    height, width = _sides(x)
    top, left, bottom, right = unstack(ensure_shape(boxes, [None, 4])[..., None], 4, 1)
    rows = _sampled_at(top, bottom, height, sizes[0])[:, :, None]
    columns = _sampled_at(left, right, width, sizes[1])[:, None]
    in_rows = (rows >= 0) & (rows <= cast(height - 1, float32))
    in_columns = (columns >= 0) & (columns <= cast(width - 1, float32))
    rows, columns = select(in_rows, rows, 0), select(in_columns, columns, 0)
    owners, count = cast(ensure_shape(owners, [None]), int64), size_along(x, 0)
    outside = f"{op}: `box_indices` has {{}}, but the batch has {{}} images."
    require((owners >= 0) & (owners < count), outside, owners, count)
    pixels = reshape(x, [-1, size_along(x, -1)])

    def at(row: Tensor, column: Tensor) -> Tensor:
        lines = owners[:, None, None] * height + cast(row, int64)
        return cast(take(pixels, lines * width + cast(column, int64), 0), float32)

    def across(row: Tensor) -> Tensor:
        near, far = at(row, floor(columns)), at(row, ceil(columns))
        return near + (far - near) * (columns - floor(columns))[..., None]

    if method == "nearest":
        found = at(floor(rows + 0.5), floor(columns + 0.5))
    else:
        above, below = across(floor(rows)), across(ceil(rows))
        found = above + (below - above) * (rows - floor(rows))[..., None]
    found = select((in_rows & in_columns)[..., None], found, extrapolation_value)
    return reshape(found, [size_along(boxes, 0), sizes[0], sizes[1], size_along(x, -1)])


@dispatchable
def extract_glimpse(
    input: Operand,
    size: Operand,
    offsets: Operand,
    centered: bool = True,
    normalized: bool = True,
    noise: str = "uniform",
    name: str | None = None,
) -> Tensor:
    """A window of each image, at its offset. What lies outside is noise like the image, or zero."""
    one_of("extract_glimpse", "noise", noise, ("uniform", "gaussian", "zero"))
    x = found = ensure_shape(as_tensor(input, float32, op="extract_glimpse"), [None] * 4)
    places, inside = ensure_shape(as_tensor(offsets, float32, op="extract_glimpse"), [None, 2]), []
    for axis, at, length in zip((1, 2), unstack(places, 2, 1), unstack(cast(size, int64), 2)):
        side = cast(size_along(x, axis), float32)
        at = at * side if normalized else at
        if centered:
            at = (at + side - cast(length, float32)) / 2 if normalized else at + side / 2
        wanted = cast(at, int64)[:, None] + create.range(length)
        nearest = clip_by_value(wanted, 0, size_along(x, axis) - 1)
        found = gather(found, nearest, axis=axis, batch_dims=1)
        inside.append(wanted == nearest)
    outside: Operand = 0.0
    if noise != "zero":
        low, high = reduce_min(x, (1, 2), True), reduce_max(x, (1, 2), True)
        if noise == "uniform":
            outside = uniform(shape(found), low, high)
        else:
            drawn = normal(shape(found), reduce_mean(x, (1, 2), True), reduce_std(x, (1, 2), True))
            outside = clip_by_value(drawn, low, high)
    return select(inside[0][:, :, None, None] & inside[1][:, None, :, None], found, outside)
