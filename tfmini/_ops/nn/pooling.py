"""Max and average pooling."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.errors import ArgumentError, brief
from tfmini._core.indices import static_index
from tfmini._core.op import Op
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops.array.dynamic_slices import along
from tfmini._ops.math.elementwise import add_n, maximum
from tfmini._ops.nn import sliding
from tfmini._ops.nn.pooling_kernels import AVG_POOL, MAX_POOL, Window


def _pool(
    op: Op,
    spatial: int | None,
    x: Operand,
    ksize: Operand,
    strides: Operand,
    padding: sliding.PaddingLike,
    layout: str | None,
) -> Tensor:
    x = as_tensor(x, op=op.name, argument="input")
    spatial = spatial or sliding.spatial_rank(op.name, x, layout)
    first = sliding.is_channels_first(op.name, layout, spatial)
    sizes = sliding.per_axis(op.name, "ksize", ksize, spatial, first)
    strides = sliding.per_axis(op.name, "strides", strides, spatial, first)
    pads: Any = sliding.paddings(op.name, padding, spatial, first)
    if not isinstance(padding, str | bytes) and (
        op is AVG_POOL or any(max(pad) >= size for pad, size in zip(pads, sizes[1:]))
    ):
        raise ArgumentError(
            f"{op.name}: `padding` is {brief(padding)}, but only max pooling takes amounts, and "
            "they must be less than `ksize`. Use 'SAME', 'VALID' or tf.pad."
        )
    across_channels = op is MAX_POOL and max(sizes[:-1] + strides[:-1]) == 1
    if not (across_channels and sizes == strides):
        sliding.only_spatial(op.name, "ksize", sizes)
        sliding.only_spatial(op.name, "strides", strides)
    fields: Any = sizes, strides, ((0, 0), *pads, "SAME" if "SAME" in pads else (0, 0))
    return op(x, window=Window(*[(f[0], f[-1], *f[1:-1]) if first else f for f in fields]))


@dispatchable
def max_pool(
    input: Operand,
    ksize: Operand,
    strides: Operand,
    padding: sliding.PaddingLike,
    data_format: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The greatest element of each window, over 1 to 3 spatial axes, or else over the channels.

    NaN is the greatest, and the first of equal elements gets the gradient.

    >>> tf.nn.max_pool([[[1.0], [3.0], [2.0]]], 2, 2, "SAME").numpy().tolist()
    [[[3.0], [2.0]]]
    """
    return _pool(MAX_POOL, None, input, ksize, strides, padding, data_format)


@dispatchable
def max_pool2d(
    input: Operand,
    ksize: Operand,
    strides: Operand,
    padding: sliding.PaddingLike,
    data_format: str | None = "NHWC",
    name: str | None = None,
) -> Tensor:
    """max_pool on images.

    >>> tf.nn.max_pool2d(tf.ones([8, 28, 28, 3]), 2, 2, "VALID").shape
    TensorShape([8, 14, 14, 3])
    """
    return _pool(MAX_POOL, 2, input, ksize, strides, padding, data_format)


@dispatchable
def avg_pool(
    input: Operand,
    ksize: Operand,
    strides: Operand,
    padding: sliding.PaddingLike,
    data_format: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The mean of each window, over 1 to 3 spatial axes. Padding does not count.

    >>> tf.nn.avg_pool([[[1.0], [3.0], [5.0]]], 2, 2, "SAME").numpy().tolist()
    [[[2.0], [5.0]]]
    """
    return _pool(AVG_POOL, None, input, ksize, strides, padding, data_format)


@dispatchable
def avg_pool2d(
    input: Operand,
    ksize: Operand,
    strides: Operand,
    padding: sliding.PaddingLike,
    data_format: str | None = "NHWC",
    name: str | None = None,
) -> Tensor:
    """avg_pool on images.

    >>> tf.nn.avg_pool2d(tf.ones([8, 28, 28, 3]), 2, 2, "VALID").shape
    TensorShape([8, 14, 14, 3])
    """
    return _pool(AVG_POOL, 2, input, ksize, strides, padding, data_format)


@dispatchable
def max_pool1d(
    input: Operand,
    ksize: Operand,
    strides: Operand,
    padding: sliding.PaddingLike,
    data_format: str | None = "NWC",
    name: str | None = None,
) -> Tensor:
    """max_pool on sequences.

    >>> tf.nn.max_pool1d(tf.ones([8, 10, 3]), 2, 2, "VALID").shape
    TensorShape([8, 5, 3])
    """
    return _pool(MAX_POOL, 1, input, ksize, strides, padding, data_format)


@dispatchable
def max_pool3d(
    input: Operand,
    ksize: Operand,
    strides: Operand,
    padding: sliding.PaddingLike,
    data_format: str | None = "NDHWC",
    name: str | None = None,
) -> Tensor:
    """max_pool on volumes.

    >>> tf.nn.max_pool3d(tf.ones([1, 4, 4, 4, 3]), 2, 2, "VALID").shape
    TensorShape([1, 2, 2, 2, 3])
    """
    return _pool(MAX_POOL, 3, input, ksize, strides, padding, data_format)


@dispatchable
def avg_pool1d(
    input: Operand,
    ksize: Operand,
    strides: Operand,
    padding: sliding.PaddingLike,
    data_format: str | None = "NWC",
    name: str | None = None,
) -> Tensor:
    """avg_pool on sequences.

    >>> tf.nn.avg_pool1d(tf.ones([8, 10, 3]), 2, 2, "VALID").shape
    TensorShape([8, 5, 3])
    """
    return _pool(AVG_POOL, 1, input, ksize, strides, padding, data_format)


@dispatchable
def avg_pool3d(
    input: Operand,
    ksize: Operand,
    strides: Operand,
    padding: sliding.PaddingLike,
    data_format: str | None = "NDHWC",
    name: str | None = None,
) -> Tensor:
    """avg_pool on volumes.

    >>> tf.nn.avg_pool3d(tf.ones([1, 4, 4, 4, 3]), 2, 2, "VALID").shape
    TensorShape([1, 2, 2, 2, 3])
    """
    return _pool(AVG_POOL, 3, input, ksize, strides, padding, data_format)


@dispatchable
def pool(
    input: Operand,
    window_shape: Sequence[int],
    pooling_type: str,
    strides: Sequence[int] | None = None,
    padding: str = "VALID",
    data_format: str | None = None,
    dilations: Sequence[int] | None = None,
    name: str | None = None,
) -> Tensor:
    """ "MAX" or "AVG" pooling over as many axes as `window_shape` has, with dilations if "VALID".

    >>> tf.nn.pool([[[1.0], [9.0], [3.0]]], [2], "AVG", dilations=[2]).numpy().tolist()
    [[[2.0]]]
    """
    window = static_index(window_shape, "pool", "window_shape")
    if pooling_type not in ("MAX", "AVG") or not 1 <= len(window) <= 3:
        raise ArgumentError(
            f"pool: `pooling_type` is {brief(pooling_type)} and `window_shape` {list(window)}, but "
            "they must be 'MAX' or 'AVG', and 1 to 3 sizes."
        )
    op, spatial = MAX_POOL if pooling_type == "MAX" else AVG_POOL, len(window)
    gaps = sliding.per_axis("pool", "dilations", dilations, spatial, False)[1:-1]
    steps = sliding.per_axis("pool", "strides", strides, spatial, False)[1:-1]
    if max(gaps) == 1:
        return _pool(op, spatial, input, window, steps, padding, data_format)
    if padding != "VALID" or max(steps) > 1 or min(window) < 1:
        raise ArgumentError(
            f"pool: with `dilations` {list(gaps)}, `padding` must be 'VALID', the strides 1 and "
            "the window not empty. Use tf.pad before, and slice after."
        )
    x = _pool(op, spatial, input, 1, 1, padding, data_format)  # checks the rank and the dtype
    first = 2 if sliding.is_channels_first("pool", data_format, spatial) else 1
    for axis, (size, gap) in reversed(list(enumerate(zip(window, gaps), first))):
        keys = [slice(tap * gap, (tap + 1 - size) * gap or None) for tap in range(size)]
        taps = [x[along(axis, spatial + 2, key)] for key in keys]
        x = functools.reduce(maximum, taps) if op is MAX_POOL else add_n(taps) / size
    return x
