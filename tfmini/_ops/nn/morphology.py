"""The greatest element of each window, with its place or with a filter added."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tfmini._core.convert import as_tensors
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import REAL, DType, int64
from tfmini._core.errors import must_be
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops.arguments import one_of
from tfmini._ops.array.cast import cast
from tfmini._ops.array.checked import greater_of, of_rank
from tfmini._ops.array.gather import take
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.select import select
from tfmini._ops.array.shapes import ensure_shape, size_along
from tfmini._ops.math.elementwise import maximum
from tfmini._ops.math.reduce import reduce_sum
from tfmini._ops.math.sorting import argmax
from tfmini._ops.nn.sliding import per_spatial_axis
from tfmini._ops.runs import counting

_POOLED = of_rank("max_pool_with_argmax", 4, input=REAL)


def _greatest(
    op: str,
    x: Tensor,
    window: Sequence[int | Tensor],
    strides: Operand,
    rates: Operand,
    padding: str,
    layout: str,
    added: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The first greatest element of each window, and its place among the image's pixels."""
    one_of(op, "padding", padding, ("SAME", "VALID"))
    if layout != "NHWC":
        raise must_be(op, "data_format", layout, "'NHWC'")
    batch, rows, columns, depth = (size_along(x, axis) for axis in range(4))
    steps, gaps = per_spatial_axis(op, "strides", strides), per_spatial_axis(op, "dilations", rates)
    lines = []
    for side, taps, step, gap in zip((rows, columns), window, steps, gaps):
        span = (taps - 1) * gap + 1
        count = greater_of((side - (1 if padding == "SAME" else span)) // step + 1, 0)
        before = greater_of((count - 1) * step + span - side, 0) // 2
        line = counting(count)[:, None] * step + counting(taps) * gap - before
        lines.append(select((line >= 0) & (line < side), line, -(rows * columns)))
    counts, taps = [size_along(line, 0) for line in lines], window[0] * window[1]
    places = lines[0][:, None, :, None] * columns + lines[1][:, None, :]  # negative if outside
    places = reshape(places, [*counts, taps])
    seen = take(reshape(x, [batch, rows * columns, depth]), maximum(places, 0), 1)
    seen = seen if added is None else seen + reshape(added, [taps, depth])
    seen = select(places[..., None] < 0, -np.inf if x.dtype.is_floating else x.dtype.min, seen)
    best = argmax(seen, 3)[..., None, :] == counting(taps)[:, None]
    return reduce_sum(select(best, seen, 0), 3), reduce_sum(select(best, places[..., None], 0), 3)


@dispatchable
def max_pool_with_argmax(
    input: Operand,
    ksize: Operand,
    strides: Operand,
    padding: str,
    data_format: str = "NHWC",
    output_dtype: DType = int64,
    include_batch_in_index: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """max_pool2d, and where each maximum is in its flattened image, or in the flattened batch."""
    op, x = _POOLED.name, _POOLED(input)
    window = per_spatial_axis(op, "ksize", ksize)
    found, pixel = _greatest(op, x, window, strides, 1, padding, data_format)
    batch, rows, columns, depth = (size_along(x, axis) for axis in range(4))
    if include_batch_in_index:
        pixel += counting(batch)[:, None, None, None] * (rows * columns)
    return found, cast(pixel * depth + counting(depth), output_dtype)


@dispatchable
def dilation2d(
    input: Operand,
    filters: Operand,
    strides: Sequence[int],
    padding: str,
    data_format: str,
    dilations: Sequence[int],
    name: str | None = None,
) -> Tensor:
    """The greatest sum of a pixel and its filter element, for each window and channel."""
    x, filters = as_tensors("dilation2d", input=input, filters=filters)
    x = ensure_shape(x, [None] * 4)
    filters = ensure_shape(filters, [None, None, x.shape[3]])
    window = size_along(filters, 0), size_along(filters, 1)
    return _greatest("dilation2d", x, window, strides, dilations, padding, data_format, filters)[0]


@dispatchable
def erosion2d(
    value: Operand,
    filters: Operand,
    strides: Sequence[int],
    padding: str,
    data_format: str,
    dilations: Sequence[int],
    name: str | None = None,
) -> Tensor:
    """The least difference of a pixel and its element of the mirrored filter."""
    x, filters = as_tensors("erosion2d", value=value, filters=filters)
    return -dilation2d(-x, filters[::-1, ::-1], strides, padding, data_format, dilations)
