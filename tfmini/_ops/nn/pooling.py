"""Max and average pooling."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.errors import ArgumentError, brief
from tfmini._core.indices import static_index
from tfmini._core.op import Op
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops.array.dynamic_slices import along
from tfmini._ops.families import named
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


def _pooling(op: Op, layout: str | None, *doc: Any) -> Callable[..., Tensor]:
    """The function for the rank of `layout`, or with None for any."""
    spatial = None if layout is None else len(layout) - 2

    @dispatchable
    @named(f"{op.name}{spatial}d" if spatial else op.name, *doc)
    def function(
        input: Operand,
        ksize: Operand,
        strides: Operand,
        padding: sliding.PaddingLike,
        data_format: str | None = layout,
        name: str | None = None,
    ) -> Tensor:
        return _pool(op, spatial, input, ksize, strides, padding, data_format)

    return function


def _by_rank(op: Op) -> Iterator[Callable[..., Tensor]]:
    kinds = {"NWC": "sequences", "NHWC": "images", "NDHWC": "volumes"}
    for spatial, (layout, things) in enumerate(kinds.items(), 1):
        call = f'tf.nn.{op.name}{spatial}d(tf.ones({[8, *[4] * spatial, 3]}), 2, 2, "VALID")'
        yield _pooling(op, layout, f"{op.name} on {things}.", call, (8, *[2] * spatial, 3))


max_pool = _pooling(
    MAX_POOL,
    None,
    "The greatest element of each window, over 1 to 3 spatial axes, or else over the channels.\n\n"
    "NaN is the greatest, and the first of equal elements gets the gradient.",
    'tf.nn.max_pool([[[1.0], [3.0], [2.0]]], 2, 2, "SAME")',
    [[[3.0], [2.0]]],
)
avg_pool = _pooling(
    AVG_POOL,
    None,
    "The mean of each window, over 1 to 3 spatial axes. Padding does not count.",
    'tf.nn.avg_pool([[[1.0], [3.0], [5.0]]], 2, 2, "SAME")',
    [[[2.0], [5.0]]],
)
max_pool1d, max_pool2d, max_pool3d = _by_rank(MAX_POOL)
avg_pool1d, avg_pool2d, avg_pool3d = _by_rank(AVG_POOL)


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
