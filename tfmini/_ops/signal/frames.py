"""Cutting a signal into overlapping frames, adding them up again, and windows to weigh them by."""

from __future__ import annotations

import math

import numpy as np

from tfmini._core import rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import ANY, FLOAT, NUMBER, DTypeLike, float32, float64, int64
from tfmini._core.indices import Index, static_int
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.sizes import Shape
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.arguments import checked_dtype, count_in
from tfmini._ops.array import create
from tfmini._ops.array.cast import cast
from tfmini._ops.array.checked import greater_of, one_index
from tfmini._ops.array.dynamic_slices import along
from tfmini._ops.array.pad import fitted
from tfmini._ops.array.select import select
from tfmini._ops.array.shapes import size_along
from tfmini._ops.linalg.matmul import MOVE_AXES
from tfmini._ops.math.elementwise import abs as magnitude
from tfmini._ops.math.elementwise import divide_no_nan, exp, greater_size, maximum, sqrt, square
from tfmini._ops.math.precision import widened
from tfmini._ops.math.statistics import bessel_i0e
from tfmini._ops.math.trigonometry import cos

_MOST_OVERLAPS = 16  # up to which XLA joins shifted slices sooner than it gathers


def _frame_rule(x: Value, *, length: Shape, step: Shape) -> Shape:
    size, stride = count_in(length, "frame_length"), count_in(step, "frame_step", 1)
    sizes = rules.at_least(x.shape, 1, "signal")
    return sizes and (*sizes[:-1], greater_size((sizes[-1] - size + stride) // stride, 0), size)


def _padded(xp: Namespace, x: Array, size: int, axis: int = -1) -> Array:
    widths = [(0, 0)] * x.ndim
    widths[axis] = 0, size - x.shape[axis]
    return xp.pad(x, widths) if size > x.shape[axis] else x[along(axis, x.ndim, slice(size))]


def _frame_kernel(xp: Namespace, x: Array, *, length: tuple[int], step: tuple[int]) -> Array:
    (size,), (stride,) = length, step
    if xp is np:
        return np.lib.stride_tricks.sliding_window_view(x, size, -1)[..., ::stride, :]
    count, overlaps = (x.shape[-1] - size) // stride + 1, -(-size // stride)
    if overlaps > _MOST_OVERLAPS or stride > x.shape[-1]:
        return xp.take(x, xp.arange(count)[:, None] * stride + xp.arange(size), -1, mode="clip")
    rows = _padded(xp, x, (count + overlaps - 1) * stride).reshape(*x.shape[:-1], -1, stride)
    return xp.concatenate([rows[..., i : i + count, :] for i in range(overlaps)], -1)[..., :size]


def _overlap_rule(x: Value, *, step: Shape) -> Shape:
    stride, sizes = count_in(step, "frame_step", 1), rules.at_least(x.shape, 2, "signal")
    return sizes and (*sizes[:-2], greater_size((sizes[-2] - 1) * stride + sizes[-1], 0))


def _overlap_kernel(xp: Namespace, x: Array, *, step: tuple[int]) -> Array:
    (*batch, count, size), (stride,) = x.shape, step
    if not x.size:
        return xp.zeros((*batch, (count - 1) * stride + size), x.dtype)
    # Part j of frame i belongs at i + j. Rows that are one too long, laid end to end, shear so.
    parts = _padded(xp, widened(x), -(-size // stride) * stride).reshape(*batch, count, -1, stride)
    parts = parts if count < parts.shape[-2] else parts.swapaxes(-2, -3)
    rows, columns = parts.shape[-3:-1]
    flat = _padded(xp, parts, rows + columns, -2).reshape(*batch, -1)[..., : -rows * stride]
    return flat.reshape(*batch, rows, -1).sum(-2, flat.dtype)[..., : (count - 1) * stride + size]


def _overlap_gradient(g: Tensor, _: Tensor, x: Tensor, *, step: Index) -> Tensor:
    return fitted(_FRAME(g, length=size_along(x, -1), step=step), [size_along(x, -2)], last=-2)


_FRAME: Op = Op(
    "frame",
    {"signal": ANY},
    _frame_rule,
    _frame_kernel,
    indices=("length", "step"),
    gradients=[
        lambda g, _, x, *, length, step: fitted(_OVERLAP(g, step=step), [size_along(x, -1)])
    ],
)
_OVERLAP: Op = Op(
    "overlap_and_add",
    {"signal": NUMBER},
    _overlap_rule,
    _overlap_kernel,
    indices=("step",),
    gradients=[_overlap_gradient],
)


@dispatchable
def frame(
    signal: Operand,
    frame_length: Operand,
    frame_step: Operand,
    pad_end: bool = False,
    pad_value: Operand = 0,
    axis: Operand = -1,
    name: str | None = None,
) -> Tensor:
    """Replace an axis by two: frames that start every `frame_step`, and their samples.

    >>> tf.signal.frame([1, 2, 3, 4], 3, 2, pad_end=True).numpy().tolist()
    [[1, 2, 3], [3, 4, 0]]
    """
    x = as_tensor(signal, op="frame", argument="signal")
    position = static_int(axis, "frame", "axis")
    length = one_index(frame_length, "frame", "frame_length", 0)
    step = one_index(frame_step, "frame", "frame_step", 1)
    x = x if position == -1 else MOVE_AXES(x, source=(position,), destination=(-1,))
    if pad_end:
        count = -(-size_along(x, -1) // step)
        x = fitted(x, [greater_of((count - 1) * step + length, 0)], value=pad_value)
    frames = _FRAME(x, length=length, step=step)
    frames = fitted(frames, [count], last=-2) if pad_end else frames  # for the static shape
    if position == -1:
        return frames
    first = position - (position < 0)
    return MOVE_AXES(frames, source=(-2, -1), destination=(first, first + 1))


@dispatchable
def overlap_and_add(signal: Operand, frame_step: Operand, name: str | None = None) -> Tensor:
    """Add up frames, along the last two axes, that start every `frame_step`.

    >>> tf.signal.overlap_and_add([[1, 2, 3], [10, 20, 30]], 2).numpy().tolist()
    [1, 2, 13, 20, 30]
    """
    return _OVERLAP(signal, step=frame_step)


def _places(op: str, window_length: Operand, dtype: DTypeLike) -> tuple[Tensor, int | Tensor]:
    """0, 1, and so on, in at least 32 bits; and how many."""
    wide = float64 if checked_dtype(op, dtype, FLOAT) is float64 else float32
    count = one_index(window_length, op, "window_length", 0)
    return cast(create.range(count, dtype=int64), wide), count


def _raised_cosine(
    op: str, window_length: Operand, periodic: Operand, dtype: DTypeLike, mean: float
) -> Tensor:
    places, count = _places(op, window_length, dtype)
    # As in TensorFlow, a window of odd length is symmetric even if `periodic`.
    extra = cast(periodic, places.dtype) * cast(1 - count % 2, places.dtype)
    span = cast(count - 1, places.dtype) + extra * cast(1 - count % 2, places.dtype)
    weights = mean - (1 - mean) * cos(divide_no_nan(2 * math.pi * places, span))
    return cast(select(span == 0, 1, weights), dtype)


@dispatchable
def hann_window(
    window_length: Operand,
    periodic: Operand = True,
    dtype: DTypeLike = float32,
    name: str | None = None,
) -> Tensor:
    """A raised cosine that falls to 0; if `periodic`, one sample after the last.

    >>> tf.signal.hann_window(4).numpy().round(4).tolist()
    [0.0, 0.5, 1.0, 0.5]
    """
    return _raised_cosine("hann_window", window_length, periodic, dtype, 0.5)


@dispatchable
def hamming_window(
    window_length: Operand,
    periodic: Operand = True,
    dtype: DTypeLike = float32,
    name: str | None = None,
) -> Tensor:
    """A raised cosine that falls to 0.08.

    >>> round(float(tf.signal.hamming_window(4)[0]), 4)
    0.08
    """
    return _raised_cosine("hamming_window", window_length, periodic, dtype, 0.54)


@dispatchable
def kaiser_window(
    window_length: Operand,
    beta: Operand = 12.0,
    dtype: DTypeLike = float32,
    name: str | None = None,
) -> Tensor:
    """Kaiser's symmetric window, which is the narrower the greater `beta` is.

    >>> tf.signal.kaiser_window(3, beta=0.0).numpy().tolist()
    [1.0, 1.0, 1.0]
    """
    places, count = _places("kaiser_window", window_length, dtype)
    middle, peak = cast(count - 1, places.dtype) / 2, magnitude(cast(beta, places.dtype))
    heights = peak * sqrt(maximum(1 - square(divide_no_nan(places - middle, middle)), 0))
    return cast(exp(heights - peak) * bessel_i0e(heights) / bessel_i0e(peak), dtype)
