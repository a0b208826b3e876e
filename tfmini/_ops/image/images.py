"""Flips, turns, crops and conversions of images, whose last axes are height, width and channels."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from tfmini._core import rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import ANY, INDEX, REAL, SHAPE_OF, DTypeLike, as_dtype, int32, int64
from tfmini._core.errors import ArgumentError, ShapeError
from tfmini._core.indices import as_index
from tfmini._core.op import Array, Check, Fault, Namespace, Op
from tfmini._core.sizes import Shape, Sizes, is_above, is_known, show, unknown
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.arguments import count_in
from tfmini._ops.array.cast import cast
from tfmini._ops.array.checked import checker
from tfmini._ops.array.dynamic_slices import WINDOW
from tfmini._ops.array.reorder import reverse
from tfmini._ops.array.select import select
from tfmini._ops.array.shapes import ensure_shape, shape, size_along
from tfmini._ops.array.shapes import rank as rank_of
from tfmini._ops.families import named
from tfmini._ops.math.clip import saturate_cast
from tfmini._ops.random.distributions import stateless_uniform, uniform


def image_shape(sizes: Shape, argument: str = "image") -> Shape:
    """`sizes`, which must be those of an image or of a batch of images."""
    if sizes is not None and (len(sizes) not in (3, 4) or 0 in sizes[-3:]):
        raise ShapeError(
            f"`{argument}` has shape {show(sizes)}, but must be (height, width, channels), none "
            "of them 0, or a batch of such. For a grey image, write image[..., tf.newaxis]."
        )
    return sizes


def image_check(name: str) -> Op:
    """The identity, but for refusing, at the latest in the call, what is no image."""
    return checker(name, lambda x: image_shape(x.shape), image=ANY)


_FLIPPED, _CROPPED = image_check("flip"), image_check("crop_to_bounding_box")


def _flips(
    op: str, side: str, axis: int, x: object, flipped: object
) -> list[Callable[..., Tensor]]:
    """The plain, the random and the stateless flip of one axis. `x` is for their examples."""

    def at_random(image: Operand, draw: Callable[..., Tensor], seed: object) -> Tensor:
        image = _FLIPPED(image)
        drawn = draw(shape(image)[:-3], seed=seed)
        heads = select(rank_of(image) == 3, drawn < 0.5, drawn > 0.5)  # as TensorFlow has it
        return select(heads[..., None, None, None], reverse(image, [axis]), image)

    summary = f"Reverse the {side} of an image, or of each in a batch."

    @named(op, summary, f"tf.image.{op}({x})", flipped)
    def plain(image: Operand) -> Tensor:
        return reverse(_FLIPPED(image), [axis])

    summary = f"Reverse the {side} half of the time, drawing for each image of a batch."

    @named(f"random_{op}", summary, f"tf.image.random_{op}(tf.ones([8, 4, 6, 3]))", (8, 4, 6, 3))
    def stateful(image: Operand, seed: int | None = None) -> Tensor:
        return at_random(image, uniform, seed)

    name, summary = f"stateless_random_{op}", f"random_{op}, decided by two integers."

    @named(name, summary, f"tf.image.{name}({x}, [2, 3])", flipped)
    def stateless(image: Operand, seed: Operand) -> Tensor:
        return at_random(image, stateless_uniform, seed)

    return [dispatchable(plain), dispatchable(stateful), dispatchable(stateless)]


flip_left_right, random_flip_left_right, stateless_random_flip_left_right = _flips(
    "flip_left_right", "width", -2, [[[1], [2]]], [[[2], [1]]]
)
flip_up_down, random_flip_up_down, stateless_random_flip_up_down = _flips(
    "flip_up_down", "height", -3, [[[1]], [[2]]], [[[2]], [[1]]]
)


def _rot90_rule(x: Value, *, k: Shape, way: int) -> Shape:
    turns, sizes = rules.only(k, "k"), image_shape(x.shape)
    if sizes is None:
        return None
    *batch, height, width, channels = sizes
    if not is_known(turns) and height != width:
        height, width = unknown(), unknown()
    elif is_known(turns) and turns % 2:
        height, width = width, height
    return (*batch, height, width, channels)


_ROT90: Op = Op(
    "rot90",
    {"image": ANY},
    _rot90_rule,
    lambda xp, x, *, k, way: xp.rot90(x, way * k[0] % 4, (x.ndim - 3, x.ndim - 2)),
    indices=("k",),
    gradients=[lambda g, _, x, *, k, way: _ROT90(g, k=k, way=-way)],
)


@dispatchable
def rot90(image: Operand, k: object = 1, name: str | None = None) -> Tensor:
    """Turn an image, or each in a batch, by `k` quarters, counter-clockwise.

    >>> tf.image.rot90([[[1], [2]]]).numpy().tolist()
    [[[2]], [[1]]]
    """
    return _ROT90(image, k=k, way=1)


def _outside(start: object, length: int, sizes: Sizes, axis: int) -> str:
    return (
        f"a window of {length}{'' if start is None else f' from {start}'} does not fit axis "
        f"{axis % len(sizes)} of shape {show(sizes)}. Crop less, or resize or pad first."
    )


def _start_rule(start: Value, x: Value, *, axis: int, length: Shape, least: int) -> Shape:
    count = count_in(length, "size", least)
    if x.shape is not None and is_known(count) and is_above(count - x.shape[axis], 0):
        raise ShapeError(_outside(None, count, x.shape, axis))
    return rules.with_rank(start.shape, 0, "offset")


def _find_outside(
    xp: Namespace, start: Array, x: Value, *, axis: int, length: tuple[int], least: int
) -> Fault:
    wide = start.astype(np.int64)
    return Fault(
        (wide < 0) | (wide > x.known_shape[axis] - length[0]),
        lambda _, found: _outside(found, length[0], x.known_shape, axis),
        (start,),
    )


def _start(name: str, check: Check | None) -> Op:
    """Declare an op that gives `start`, if the window from there lies inside `x`."""
    operands = {"offset": INDEX, "x": SHAPE_OF}
    return Op(name, operands, _start_rule, indices=("length",), check=check, id=f"{name}_start")


_BOX_START = _start("crop_to_bounding_box", Check((0,), _find_outside))
_RANDOM_START = _start("random_crop", None)


@dispatchable
def crop_to_bounding_box(
    image: Operand,
    offset_height: Operand,
    offset_width: Operand,
    target_height: Operand,
    target_width: Operand,
) -> Tensor:
    """A box of an image, or of each in a batch. Offsets may vary without a new compile.

    >>> tf.image.crop_to_bounding_box(tf.ones([8, 8, 3]), 1, 2, 4, 5).shape
    TensorShape([4, 5, 3])
    """
    x = _CROPPED(image)
    x = ensure_shape(x, [None] * 3) if x.shape.rank is None else x
    boxes = [(-3, offset_height, target_height), (-2, offset_width, target_width)]
    for axis, start, length in boxes:
        size = x.shape[axis]
        if type(start) is int and start < 0:
            raise ShapeError(f"crop_to_bounding_box: an offset is {start}, but cannot be negative.")
        if type(start) is type(length) is type(size) is int and start > size - length:
            raise ShapeError(
                f"crop_to_bounding_box: {_outside(start, length, x._value.shape or (), axis)}"
            )
        start = _BOX_START(start, x, axis=axis, length=length, least=1)
        x = WINDOW(x, start, axis=axis, length=length)
    return x


@dispatchable
def random_crop(
    value: Operand, size: Operand, seed: int | None = None, name: str | None = None
) -> Tensor:
    """A part of shape `size`, which has a size for every axis, from a uniformly random place.

    >>> tf.image.random_crop(tf.ones([8, 8, 3]), [4, 5, 3]).shape
    TensorShape([4, 5, 3])
    """
    return _crop_at_random(value, size, functools.partial(uniform, seed=seed))


def _crop_at_random(value: Operand, size: Operand, draw: Callable[..., Tensor]) -> Tensor:
    x = as_tensor(value, op="random_crop", argument="value")
    sizes = as_index(size, "random_crop", "size")
    count = len(sizes) if isinstance(sizes, tuple) else sizes.shape.with_rank(1)[0]
    rank = count if x.shape.rank is None else x.shape.rank
    if rank is None:
        raise ShapeError("random_crop: the rank of `value` is unknown. Use tf.ensure_shape first.")
    if count not in (None, rank):
        raise ShapeError(
            f"random_crop: `size` has {count} sizes, but needs one for each axis of shape "
            f"{x.shape}, batch and channels included."
        )
    x = ensure_shape(x, [None] * rank) if x.shape.rank is None else x
    sizes = ensure_shape(sizes, [rank]) if count is None else sizes
    draws = draw([rank], maxval=int32.max, dtype=int32)
    for axis in range(rank):
        length, whole = sizes[axis], size_along(x, axis)
        if type(length) is type(whole) is int and length == whole:
            continue
        start = _RANDOM_START(draws[axis], x, axis=axis, length=length, least=0)
        room = whole - (length if isinstance(length, int) else cast(length, int64)) + 1
        start %= room if isinstance(room, int) else cast(room, int32)
        x = WINDOW(x, start, axis=axis, length=length)
    return x


@dispatchable
def convert_image_dtype(
    image: Operand, dtype: DTypeLike, saturate: bool = False, name: str | None = None
) -> Tensor:
    """Cast and rescale: floats span [0, 1], and integers from 0 to their greatest value.

    >>> tf.image.convert_image_dtype(np.uint8([0, 255]), tf.float32).numpy().tolist()
    [0.0, 1.0]
    """
    x, dtype = as_tensor(image, op="convert_image_dtype", argument="image"), as_dtype(dtype)
    if x.dtype is dtype:
        return x
    if x.dtype not in REAL or dtype not in REAL:
        raise ArgumentError(
            f"convert_image_dtype: `image` is {x.dtype.name} and `dtype` is {dtype.name}, but both "
            "must be integers or floats. Decode a string first, or use tf.cast."
        )
    narrow = saturate_cast if saturate else cast
    if x.dtype.is_floating:
        return cast(x, dtype) if dtype.is_floating else narrow(x * (dtype.max + 0.5), dtype)
    if dtype.is_floating:
        return cast(x, dtype) * (1 / x.dtype.max)
    old, new = x.dtype.max + 1, dtype.max + 1
    return narrow(x // (old // new), dtype) if old > new else narrow(x, dtype) * (new // old)


@dispatchable
def stateless_random_crop(
    value: Operand, size: Operand, seed: Operand, name: str | None = None
) -> Tensor:
    """random_crop, from a place that two integers decide.

    >>> tf.image.stateless_random_crop(tf.ones([8, 8, 3]), [4, 5, 3], [1, 2]).shape
    TensorShape([4, 5, 3])
    """
    return _crop_at_random(value, size, functools.partial(stateless_uniform, seed=seed))
