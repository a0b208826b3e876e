"""Boxes (y1, x1, y2, x2): drawing and sampling them. Both run on the host."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfmini._core import rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import FLOAT, INDEX, INTEGER, DTypeSet, float32, int32
from tfmini._core.errors import ArgumentError, ShapeError, brief
from tfmini._core.indices import static_int
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.sizes import Shape, Sizes, is_known, show
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.random import philox
from tfmini._ops.random.distributions import stateless
from tfmini._ops.random.state import reserve

EACH_FLOAT = DTypeSet(*FLOAT.members, shared=False)
# Yellow, blue, red, lime, purple, olive, maroon, navy, aqua and fuchsia.
_COLOURS = np.column_stack(
    [
        [1, 0, 1, 0, 0.5, 0.5, 0.5, 0, 0, 1],  # red
        [1, 0, 0, 1, 0, 0.5, 0, 0, 1, 0],  # green
        [0, 1, 0, 0, 0.5, 0, 0, 0.5, 1, 1],  # blue
        np.ones(10),
    ]
)


def boxes_shape(boxes: Value, rank: int, argument: str = "boxes") -> Sizes:
    sizes = rules.with_rank(boxes.shape, rank, argument)
    if rules.differ(sizes[-1], 4):
        raise ShapeError(
            f"`{argument}` has shape {show(sizes)}, but its last axis must hold (y1, x1, y2, x2)."
        )
    return sizes[:-1]


def _draw_rule(images: Value, boxes: Value, colors: Value) -> Shape:
    sizes = rules.with_rank(images.shape, 4, "images")
    rules.merge_size(sizes[0], boxes_shape(boxes, 3)[0], "the batches of `images` and `boxes`")
    count, parts = rules.with_rank(colors.shape, 2, "colors")
    depth, given = sizes[-1], parts if count and is_known(parts) else 4
    if is_known(depth) and (depth not in (1, 3, 4) or given < depth):
        raise ShapeError(
            f"`images` have {depth} channels and `colors` {parts}, but they need 1, 3 or 4, and at "
            "least as many."
        )
    return sizes


def _draw_kernel(xp: Namespace, images: Array, boxes: Array, colors: Array) -> Array:
    canvas, (_, height, width, depth) = images.copy(), images.shape
    colors = colors if len(colors) else _COLOURS
    corners = boxes * np.array([height - 1, width - 1] * 2, np.float32)
    corners = np.nan_to_num(corners, nan=-1).clip(-1, 2**31).astype(int)
    for image, number in np.ndindex(boxes.shape[:2]):
        top, left, bottom, right = corners[image, number]
        if top <= bottom and left <= right:
            rows, columns = slice(max(top, 0), bottom + 1), slice(max(left, 0), right + 1)
            colour = colors[number % len(colors), :depth]
            canvas[image, [at for at in (top, bottom) if 0 <= at < height], columns] = colour
            canvas[image][rows, [at for at in (left, right) if 0 <= at < width]] = colour
    return canvas


_DRAW = Op(
    "draw_bounding_boxes",
    {"images": FLOAT, "boxes": EACH_FLOAT, "colors": EACH_FLOAT},
    _draw_rule,
    _draw_kernel,
    runs_on="host",
)


@dispatchable
def draw_bounding_boxes(
    images: Operand, boxes: Operand, colors: Operand | None, name: str | None = None
) -> Tensor:
    """A batch with the outlines of its boxes, on the scale from 0 to 1, in each colour by turns.

    >>> drawn = tf.image.draw_bounding_boxes(tf.zeros([1, 3, 3, 1]), [[[0, 0, 1, 1]]], [[7]])
    >>> drawn[0, 1, :, 0].numpy().tolist()
    [7.0, 0.0, 7.0]
    """
    colors = np.zeros((0, 4)) if colors is None else colors
    return _DRAW(images, *(as_tensor(x, hint=float32, op=_DRAW.name) for x in (boxes, colors)))


class SampleDistortedBoundingBoxV2(NamedTuple):
    """What sample_distorted_bounding_box returns."""

    begin: Tensor
    size: Tensor
    bboxes: Tensor


def _sample_rule(key: Value, size: Value, boxes: Value, covered: Value, **_: object) -> list[Value]:
    rules.merge(size.shape, (3,), "`image_size` and (height, width, channels)")
    boxes_shape(boxes, 3, "bounding_boxes")
    rules.with_rank(covered.shape, 0, "min_object_covered")
    return [Value(size.dtype, (3,)), Value(size.dtype, (3,)), Value(float32, (1, 1, 4))]


def _random_box(
    words: Iterator[int], sides: tuple[int, int], aspects: Sequence[float], shares: Sequence[float]
) -> tuple[int, ...] | None:
    """One attempt, with TensorFlow's draws and roundings."""
    (rows, columns), real = sides, np.float32
    narrowest, widest = map(real, aspects)
    aspect = real(next(words) % 2**23 / 2**23) * (widest - narrowest) + narrowest
    least, most = (real(share) * columns * rows for share in shares)
    height, tallest = (round(np.sqrt(area / aspect)) for area in (least, most))
    if round(tallest * aspect) > columns:
        tallest = int((columns + 0.5 - 1e-7) / float(aspect))
        tallest -= round(tallest * aspect) > columns
    tallest = min(tallest, rows)
    height = height + next(words) % (tallest - height + 1) if height < tallest else tallest
    height += height * round(height * aspect) < least
    height -= height * round(height * aspect) > most
    height, width = int(height), round(height * aspect)
    if not (least <= height * width <= most and 0 < height <= rows and 0 < width <= columns):
        return None
    top, left = (next(words) % room if room else 0 for room in (rows - height, columns - width))
    return top, left, top + height, left + width


def _sample_kernel(
    xp: Namespace, *arrays: Array, attempts: int, use_image: bool, **ranges: Sequence[float]
) -> list[Array]:
    key, size, boxes, covered = arrays
    sides, boxes = (int(size[0]), int(size[1])), boxes.reshape(-1, 4)
    if min(sides) < 1 or not (len(boxes) or use_image) or not ((boxes >= 0) & (boxes <= 1)).all():
        raise ArgumentError(
            f"sample_distorted_bounding_box: `image_size` is {size.tolist()} and `bounding_boxes` "
            f"{brief(boxes.tolist())}, but the sides must be positive and the corners from 0 to 1. "
            "With no boxes, pass use_image_if_no_bounding_boxes=True."
        )
    scale = np.array(sides * 2, np.float32)
    objects = ((boxes if len(boxes) else np.array([[0, 0, 1, 1]])) * scale).astype(int)
    areas, words = (objects[:, 2:] - objects[:, :2]).prod(1), philox.each_word(key)
    for _ in range(attempts):
        if box := _random_box(words, sides, **ranges):
            shared = np.minimum(objects[:, 2:], box[2:]) - np.maximum(objects[:, :2], box[:2])
            inside = shared.clip(0).prod(1)
            if ((areas >= 1) & (np.float32(inside / areas) >= covered)).any():
                break
    else:
        box = (0, 0, *sides)
    extent = np.array([box[2] - box[0], box[3] - box[1], -1])
    return [np.array([*box[:2], 0]), extent, np.array([[box]], np.float32) / scale]


_SAMPLE = Op(
    "sample_distorted_bounding_box",
    {"seed": INDEX, "image_size": INTEGER, "bounding_boxes": FLOAT, "min_object_covered": FLOAT},
    _sample_rule,
    _sample_kernel,
    runs_on="host",
    costly=True,
)


@dispatchable
def sample_distorted_bounding_box(
    image_size: Operand,
    bounding_boxes: Operand,
    seed: int | None = 0,
    min_object_covered: Operand = 0.1,
    aspect_ratio_range: Sequence[float] | None = None,
    area_range: Sequence[float] | None = None,
    max_attempts: int | None = None,
    use_image_if_no_bounding_boxes: bool | None = None,
    name: str | None = None,
) -> SampleDistortedBoundingBoxV2:
    """A random crop that covers enough of some box, as tf.slice's `begin` and `size`, and as a box.

    If no attempt succeeds it is the whole image. With `seed` 0 it follows tf.random.set_seed.

    >>> tf.image.sample_distorted_bounding_box([32, 32, 3], [[[0, 0, 1, 1]]]).size.shape
    TensorShape([3])
    """
    key_for = functools.partial(reserve, _SAMPLE.name, seed or None)
    options = aspect_ratio_range, area_range, max_attempts, use_image_if_no_bounding_boxes
    return _sampled(key_for, image_size, [bounding_boxes, min_object_covered], *options)


@dispatchable
def stateless_sample_distorted_bounding_box(
    image_size: Operand,
    bounding_boxes: Operand,
    seed: Operand,
    min_object_covered: Operand = 0.1,
    aspect_ratio_range: Sequence[float] | None = None,
    area_range: Sequence[float] | None = None,
    max_attempts: int | None = None,
    use_image_if_no_bounding_boxes: bool | None = None,
    name: str | None = None,
) -> SampleDistortedBoundingBoxV2:
    """sample_distorted_bounding_box for a crop that two integers decide."""
    _, source = stateless(_SAMPLE.name, seed)
    key = source(int32, lambda key: key)
    options = aspect_ratio_range, area_range, max_attempts, use_image_if_no_bounding_boxes
    return _sampled(lambda *_: key, image_size, [bounding_boxes, min_object_covered], *options)


def _sampled(
    key_for: Callable[..., Tensor], image_size: Operand, floats: list[Operand], *options: Any
) -> SampleDistortedBoundingBoxV2:
    op, (aspect_ratio_range, area_range, max_attempts, use_image) = _SAMPLE.name, options
    aspects = tuple(map(float, (0.75, 1.33) if aspect_ratio_range is None else aspect_ratio_range))
    shares = tuple(map(float, (0.05, 1) if area_range is None else area_range))
    attempts = 100 if max_attempts is None else static_int(max_attempts, op, "max_attempts")
    are_pairs = len(aspects) == len(shares) == 2
    if not (are_pairs and min(*aspects, *shares, attempts) > 0 and max(shares) <= 1):
        raise ArgumentError(
            f"{op}: `aspect_ratio_range` is {list(aspects)}, `area_range` {list(shares)} and "
            f"`max_attempts` {attempts}, but all must be positive, the ranges pairs, and areas at "
            "most 1."
        )
    size = as_tensor(image_size, op=op, argument="image_size")
    operands = [as_tensor(x, float32, op=op) for x in floats]
    attrs = {
        "aspects": aspects,
        "shares": shares,
        "attempts": attempts,
        "use_image": bool(use_image),
    }
    key = key_for(size.dtype, attempts)
    return SampleDistortedBoundingBoxV2(*_SAMPLE(key, size, *operands, **attrs))
