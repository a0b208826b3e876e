"""What convolutions and pooling share: a window that slides, and the arguments that describe it."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
import numpy as np
from jax.core import max_dim

from tfmini._core.errors import ArgumentError, ShapeError, UnimplementedError, brief
from tfmini._core.indices import static_index
from tfmini._core.op import Array
from tfmini._core.sizes import Size, is_above, is_known
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops.arguments import one_of

# Along one axis: "SAME", or the amounts before and after.
Padding: TypeAlias = "str | tuple[int, int]"
PaddingLike: TypeAlias = str | bytes | Sequence[Sequence[int]]
# For one tap, along each axis: the places at which it is inside the input, and what it sees.
Overlap: TypeAlias = tuple[tuple[slice, ...], tuple[slice, ...]]
_FORMATS = {1: ("NWC", "NCW"), 2: ("NHWC", "NCHW"), 3: ("NDHWC", "NCDHW")}
_LONGEST = 2**31 - 1


class OnlySpatialError(UnimplementedError, ShapeError):
    """A stride, window or padding is given for the batch or the channels."""


def is_channels_first(op: str, data_format: str | None, spatial: int) -> bool:
    allowed = _FORMATS[spatial] + (_FORMATS[2] if spatial == 1 else ())
    if data_format is not None:
        one_of(op, "data_format", data_format, allowed)
    return data_format is not None and data_format.startswith("NC")


def _channels_last(values: Sequence[object], channels_first: bool) -> tuple[Any, ...]:
    return (values[0], *values[2:], values[1]) if channels_first else tuple(values)


def per_axis(
    op: str, argument: str, value: Operand | None, spatial: int, first: bool
) -> tuple[int, ...]:
    """A stride, dilation or window size for the batch, each spatial axis and the channels."""
    given = (1,) if value is None else static_index(value, op, argument)
    if len(given) not in (1, spatial, spatial + 2) or not all(0 < n <= _LONGEST for n in given):
        counts = " or ".join(map(str, sorted({1, spatial, spatial + 2})))
        raise ShapeError(
            f"{op}: `{argument}` is {brief(list(given))}, but must hold {counts} integers from 1 "
            f"to {_LONGEST}."
        )
    if len(given) == spatial + 2:
        return _channels_last(given, first)
    return (1, *given * (spatial // len(given)), 1)


def only_spatial(
    op: str, argument: str, values: Sequence[object], neutral: object = 1
) -> tuple[Any, ...]:
    if values[0] != neutral or values[-1] != neutral:
        raise OnlySpatialError(
            f"{op}: `{argument}` gives {values[0]} for the batch and {values[-1]} for the "
            f"channels, but must give {neutral} for both. Check `data_format`."
        )
    return tuple(values[1:-1])


def per_spatial_axis(
    op: str, argument: str, value: Operand | None, spatial: int = 2, first: bool = False
) -> tuple[int, ...]:
    return only_spatial(op, argument, per_axis(op, argument, value, spatial, first))


def paddings(
    op: str, padding: PaddingLike, spatial: int, channels_first: bool
) -> tuple[Padding, ...]:
    """The padding of each spatial axis."""
    if isinstance(padding, str | bytes):
        word = padding.decode(errors="replace") if isinstance(padding, bytes) else padding
        if word in ("SAME", "VALID"):
            return ("SAME" if word == "SAME" else (0, 0),) * spatial
    elif isinstance(padding, list | tuple) and len(padding) == spatial + 2:
        pairs = [static_index(pair, op, "padding") for pair in padding]
        if all(len(pair) == 2 and 0 <= min(pair) <= max(pair) <= _LONGEST for pair in pairs):
            return only_spatial(op, "padding", _channels_last(pairs, channels_first), (0, 0))
    raise ArgumentError(
        f"{op}: `padding` is {brief(padding)}, but must be 'SAME', 'VALID', or for each of the "
        f"{spatial + 2} axes a pair [before, after] that is not negative."
    )


def positions(size: Size, span: Size, stride: int, padding: Padding) -> Size:
    """How many places a window that covers `span` elements takes along an axis."""
    room = size - 1 + stride if isinstance(padding, str) else size + sum(padding) - span + stride
    if not is_known(room):
        return room // stride
    if is_above(-room, stride - 1):
        raise ShapeError(
            f"a window of {span} does not fit an axis of size {size}. Use padding='SAME', a "
            "smaller window or a larger input."
        )
    return max_dim(room // stride, 0)


def amounts(size: int, span: int, stride: int, padding: Padding) -> tuple[int, int]:
    """The padding before and after. What is odd goes after."""
    if not isinstance(padding, str):
        return padding
    total = max_dim((size - 1) // stride * stride + span - size, 0)
    return total // 2, total - total // 2


def overlaps(size: int, places: int, stride: int, offsets: range) -> list[tuple[slice, slice]]:
    """Along one axis, the Overlap of each tap. At the first place, the taps are at `offsets`."""
    found = []
    for offset in offsets:
        first, last = max(-(offset // stride), 0), min((size - 1 - offset) // stride, places - 1)
        seen = slice(first * stride + offset, last * stride + offset + 1, stride)
        found.append((slice(first, last + 1), seen) if first <= last else (slice(0), slice(0)))
    return found


def spatial_rank(op: str, x: Tensor, data_format: object) -> int:
    axes = data_format if x.ndim is None and isinstance(data_format, str) else x._value.shape
    if axes is None or not 3 <= len(axes) <= 5:
        raise ShapeError(
            f"{op}: `input` has shape {x.shape}, but must have a batch axis, 1 to 3 spatial axes "
            "and channels. If its rank is unknown, pass `data_format`."
        )
    return len(axes) - 2


def padded(x: Array, pads: Sequence[tuple[int, int]], value: object = 0) -> Array:
    """`x` with each axis padded, or cut where an amount is negative."""
    return jax.lax.pad(x, np.asarray(value, x.dtype), [(*pad, 0) for pad in pads])


def taps(
    x: Array, window: Sequence[int], strides: Sequence[int], dilations: Sequence[int] | None = None
) -> list[Array]:
    """For each place in the window, row by row, what it sees of `x` as the window slides."""
    steps = dilations or [1] * x.ndim
    lengths = [size - (n - 1) * step for size, n, step in zip(x.shape, window, steps)]
    starts = itertools.product(*[range(0, n * step, step) for n, step in zip(window, steps)])
    return [jax.lax.slice(x, start, np.add(start, lengths).tolist(), strides) for start in starts]
