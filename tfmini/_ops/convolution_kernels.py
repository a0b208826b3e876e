"""A convolution and its two transposes, in the forms that XLA runs quickly."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from tfmini._core.op import Array, Namespace
from tfmini._core.sizes import Shape
from tfmini._ops import sliding
from tfmini._ops.precision import widened

# XLA's CPU convolution vectorises over input channels, and is several times slower than these
# plainer forms where there are few. The limits are on the weights in one filter.
_MOST_ADDED_UP, _MOST_STACKED = 25, 32
_LONGEST_STEP = 16
# The CPU's gradient for the filters slows down severalfold once its operands outgrow the cache.
_PART_BYTES, _MOST_PARTS = 2**19, 8


class Geometry(NamedTuple):
    """How the filters slide. The first three hold an item for each spatial axis."""

    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    padding: tuple[sliding.Padding, ...]
    channels_first: bool
    depthwise: bool  # the filters' last axes are (channels, multiplier)
    batch_rank: int

    def parts(self, shape: Shape) -> tuple[Shape, Shape, Any]:
        """The batch axes, the spatial axes and the channels."""
        batch, rest = shape[: self.batch_rank], shape[self.batch_rank :]
        return (batch, rest[1:], rest[0]) if self.channels_first else (batch, rest[:-1], rest[-1])

    def spans(self, filters: Shape) -> list[Any]:
        return [(n - 1) * dilation + 1 for n, dilation in zip(filters, self.dilations)]

    def pads(self, x: Shape, filters: Shape) -> list[tuple[int, int]]:
        axes = self.parts(x)[1], self.spans(filters), self.strides, self.padding
        return list(map(sliding.amounts, *axes))


def _plain(x: Array, geometry: Geometry) -> Array:
    """`x` with one batch axis and its channels last."""
    x = x.reshape(math.prod(x.shape[: geometry.batch_rank]), *x.shape[geometry.batch_rank :])
    return jnp.moveaxis(x, 1, -1) if geometry.channels_first else x


def _laid_out(y: Array, batch: Shape, geometry: Geometry) -> Array:
    """The inverse of `_plain`."""
    y = jnp.moveaxis(y, -1, 1) if geometry.channels_first else y
    return y.reshape(*batch, *y.shape[1:])


def _grouped(filters: Array, geometry: Geometry) -> Array:
    """Depthwise filters are those of a group for each channel."""
    return filters.reshape(*filters.shape[:-2], 1, -1) if geometry.depthwise else filters


def _on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def _working(*arrays: Array) -> list[Array]:
    return [widened(x) if _on_cpu() else x for x in arrays]


def _slid(x: Array, filters: Array, strides: Any, pads: Any, **options: Any) -> Array:
    """XLA's convolution, always in this one order of axes.

    Inside a loop or a branch the CPU runs any other order tens of times slower. JAX's own
    transposes use other orders, and so the gradients are written out here.
    """
    axes = "DHW"[2 - x.ndim :]
    layouts = f"N{axes}C", f"{axes}IO", f"N{axes}C"
    return jax.lax.conv_general_dilated(
        x, filters, strides, pads, dimension_numbers=layouts, **options
    )


def _may_unroll(geometry: Geometry) -> bool:
    """The plainer forms pad the input in memory, which long steps could make vast."""
    return max(geometry.strides + geometry.dilations) <= _LONGEST_STEP and _on_cpu()


def _reads_one_channel(filters: Shape, geometry: Geometry) -> bool:
    one = geometry.depthwise or filters[-2] == 1
    return one and math.prod(filters[:-2]) <= _MOST_ADDED_UP and _may_unroll(geometry)


def _by_taps(x: Array, filters: Array, geometry: Geometry) -> Array:
    """The convolution as a sum of shifted inputs, where each filter reads one channel."""
    pads = [(0, 0), *geometry.pads(x.shape, filters.shape), (0, 0)]
    axes = filters.shape[:-2], geometry.strides, geometry.dilations
    whole = sliding.padded(_plain(x, geometry), pads)
    seen = sliding.taps(whole, *[(1, *each, 1) for each in axes])
    weights = filters.reshape(len(seen), whole.shape[-1], -1)
    y: Array = sum(tap[..., None] * weights[i] for i, tap in enumerate(seen))
    y = y.reshape(*y.shape[:-2], math.prod(weights.shape[1:]))
    return _laid_out(y, x.shape[: geometry.batch_rank], geometry)


def forward(xp: Namespace, x: Array, filters: Array, *, geometry: Geometry) -> Array:
    x, filters = _working(x, filters)
    if _reads_one_channel(filters.shape, geometry):
        return _by_taps(x, filters, geometry)
    batch, pads = x.shape[: geometry.batch_rank], geometry.pads(x.shape, filters.shape)
    x, filters = _plain(x, geometry), _grouped(filters, geometry)
    options = {
        "rhs_dilation": geometry.dilations,
        "feature_group_count": x.shape[-1] // filters.shape[-2],
    }
    return _laid_out(_slid(x, filters, geometry.strides, pads, **options), batch, geometry)


def _margins(x: Shape, filters: Shape, g: Shape, geometry: Geometry) -> list[tuple[int, int, int]]:
    """For each spatial axis: the filters' span, the padding before, and how far the input reaches
    beyond the start of the last window.
    """
    axes = geometry.parts(x)[1], geometry.parts(g)[1], geometry.strides
    return [
        (span, before, size + before - (places - 1) * stride)
        for span, (before, _), size, places, stride in zip(
            geometry.spans(filters), geometry.pads(x, filters), *axes
        )
    ]


def for_input(xp: Namespace, g: Array, filters: Array, *, shape: Shape, geometry: Any) -> Array:
    shape = (len(g), *shape[1:])  # for a batch of -1
    if not g.size:
        return jnp.zeros(shape, g.dtype)
    g, filters = _working(g, filters)
    if _reads_one_channel(filters.shape, geometry):
        like = jax.ShapeDtypeStruct(shape, g.dtype)
        return jax.linear_transpose(lambda x: _by_taps(x, filters, geometry), like)(g)[0]
    margins = _margins(shape, filters.shape, g.shape, geometry)
    pads = [(span - 1 - before, beyond - 1) for span, before, beyond in margins]
    filters, (batch, _, channels) = _grouped(filters, geometry), geometry.parts(shape)
    *window, each, _ = filters.shape
    turned = jnp.flip(filters, range(len(window))).reshape(*window, each, channels // each, -1)
    # XLA takes such an axis for one of groups, and aborts on a small image: start one place early.
    early = [int((n, s, p[0]) == (2, 2, 0)) for n, s, p in zip(window, geometry.strides, pads)]
    x = _slid(
        _plain(g, geometry),
        turned.swapaxes(-1, -3).reshape(*window, -1, channels),
        [1] * len(window),
        [(before + e, after) for e, (before, after) in zip(early, pads)],
        lhs_dilation=geometry.strides,
        rhs_dilation=geometry.dilations,
        feature_group_count=channels // each,
    )
    return _laid_out(x[:, *[slice(e, None) for e in early]], batch, geometry)


def for_filters(xp: Namespace, x: Array, g: Array, *, shape: Shape, geometry: Any) -> Array:
    if not g.size or not x.size:
        return jnp.zeros(shape, g.dtype)
    x, g = _working(x, g)
    groups = geometry.parts(x.shape)[2] // (1 if geometry.depthwise else shape[-2])
    if groups == 1 and math.prod(shape[:-1]) <= _MOST_STACKED and _may_unroll(geometry):
        pads = [(0, 0), (0, 0), *geometry.pads(x.shape, shape)]
        planes = sliding.padded(jnp.moveaxis(_plain(x, geometry), -1, 0), pads)
        axes = shape[:-2], geometry.strides, geometry.dilations
        seen = jnp.stack(sliding.taps(planes, *[(1, 1, *each) for each in axes]))
        rows = seen.reshape(math.prod(shape[:-1]), -1)
        return (rows @ _plain(g, geometry).reshape(-1, shape[-1])).reshape(shape)
    if _reads_one_channel(shape, geometry):
        like = jax.ShapeDtypeStruct(shape, g.dtype)
        return jax.linear_transpose(lambda filters: _by_taps(x, filters, geometry), like)(g)[0]
    margins = _margins(x.shape, shape, g.shape, geometry)

    def summed_over_batch(x: Array, g: Array) -> Array:
        return _slid(
            x.swapaxes(0, -1),
            jnp.moveaxis(g, 0, -2),
            geometry.dilations,
            [(before, span - beyond) for span, before, beyond in margins],
            rhs_dilation=geometry.strides,
            batch_group_count=groups,
        )

    x, g = _plain(x, geometry), _plain(g, geometry)
    count = min(g.size * g.dtype.itemsize // _PART_BYTES, len(g), _MOST_PARTS) if _on_cpu() else 1
    first, *rest = map(summed_over_batch, *[jnp.array_split(a, count or 1) for a in (x, g)])
    return jnp.moveaxis(sum(rest, first), 0, -2).reshape(shape)
