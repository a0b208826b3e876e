"""A convolution and its two transposes, in the forms that XLA runs quickly, or else on NumPy."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from tfmini._core.devices import on_cpu
from tfmini._core.op import Array, Namespace
from tfmini._core.sizes import KnownShape, Size, Sizes, is_above
from tfmini._ops.linalg.matmul import product
from tfmini._ops.math.precision import widened
from tfmini._ops.nn import convolution_on_numpy as on_numpy
from tfmini._ops.nn import sliding

# XLA's CPU convolution vectorises over input channels, and is several times slower than these
# plainer forms where there are few. The limits are on the weights in one filter.
_MOST_ADDED_UP, _MOST_STACKED = 25, 32
_MOST_ALONE = 128  # added up, where each channel has a single filter
_LONGEST_STEP, _MOST_PHASES = 16, 4
_CACHED, _ROWS_AT_ONCE = 2**21, 16  # more elements are transposed sooner a few rows at a time
Pads = Sequence[tuple[int, int]]
S = TypeVar("S", bound=Size)


class Geometry(NamedTuple):
    """How the filters slide. The first three hold an item for each spatial axis."""

    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    padding: tuple[sliding.Padding, ...]
    channels_first: bool
    depthwise: bool  # the filters' last axes are (channels, multiplier)
    batch_rank: int

    def parts(self, shape: tuple[S, ...]) -> tuple[tuple[S, ...], tuple[S, ...], S]:
        """The batch axes, the spatial axes and the channels."""
        batch, rest = shape[: self.batch_rank], shape[self.batch_rank :]
        return (batch, rest[1:], rest[0]) if self.channels_first else (batch, rest[:-1], rest[-1])

    def spans(self, filters: Sizes) -> list[Any]:
        return [(n - 1) * dilation + 1 for n, dilation in zip(filters, self.dilations)]

    def pads(self, x: KnownShape, filters: KnownShape) -> list[tuple[int, int]]:
        axes = self.parts(x)[1], self.spans(filters), self.strides, self.padding
        return list(map(sliding.amounts, *axes))

    def places(self, x: Sizes, filters: Sizes) -> tuple[Any, ...]:
        """The spatial sizes of the result."""
        axes = self.parts(x)[1], self.spans(filters), self.strides, self.padding
        return tuple(map(sliding.positions, *axes))


@functools.lru_cache(256)
def _overlaps(x: KnownShape, filters: KnownShape, geometry: Geometry) -> list[sliding.Overlap]:
    axes = geometry.pads(x, filters), geometry.spans(filters), geometry.dilations
    offsets = [range(-before, span - before, step) for (before, _), span, step in zip(*axes)]
    sizes, places = geometry.parts(x)[1], geometry.places(x, filters)
    taps = itertools.product(*map(sliding.overlaps, sizes, places, geometry.strides, offsets))
    return [(tuple(a for a, _ in tap), tuple(b for _, b in tap)) for tap in taps]


def _plain(x: Array, geometry: Geometry) -> Array:
    """`x` with one batch axis and its channels last."""
    x = x.reshape(math.prod(x.shape[: geometry.batch_rank]), *x.shape[geometry.batch_rank :])
    return x.transpose(0, *range(2, x.ndim), 1) if geometry.channels_first else x


def _laid_out(y: Array, batch: KnownShape, geometry: Geometry) -> Array:
    """The inverse of `_plain`."""
    y = y.transpose(0, y.ndim - 1, *range(1, y.ndim - 1)) if geometry.channels_first else y
    return y.reshape(*batch, *y.shape[1:])


def _grouped(filters: Array, geometry: Geometry) -> Array:
    """Depthwise filters are those of a group for each channel."""
    return filters.reshape(*filters.shape[:-2], 1, -1) if geometry.depthwise else filters


def _working(*arrays: Array) -> list[Array]:
    return [widened(x) if isinstance(x, np.ndarray) or on_cpu() else x for x in arrays]


def _spaced(x: Array, pads: Pads, steps: Sequence[int]) -> Array:
    """`x` padded along its spatial axes, with zeros between elements that lie `steps` apart."""
    edges = [(*pad, step - 1) for pad, step in zip(pads, steps)]
    return jax.lax.pad(x, x.dtype.type(0), [(0, 0, 0), *edges, (0, 0, 0)])


def _multiplied_out(
    x: Array, filters: Array, strides: Sequence[int], pads: Pads, **options: Any
) -> Array:
    """A convolution as a product for each tap, since accelerators convolve no integers."""
    gaps = options.get("lhs_dilation", [1] * len(pads))
    x = _spaced(x, pads, gaps)
    *window, each, count = filters.shape
    groups = x.shape[-1] // each
    seen = sliding.taps(x, *[(1, *axes, 1) for axes in (window, strides, options["rhs_dilation"])])
    y: Array = sum(
        (tap.reshape(*tap.shape[:-1], groups, each, 1) * weights.swapaxes(0, 1)).sum(-2, x.dtype)
        for tap, weights in zip(seen, filters.reshape(-1, each, groups, count // groups))
    )
    return y.reshape(*y.shape[:-2], count)


def _slid(x: Array, filters: Array, strides: Sequence[int], pads: Pads, **options: Any) -> Array:
    """XLA's convolution, always in this one order of axes.

    Inside a loop or a branch the CPU runs any other order tens of times slower. JAX's own
    transposes use other orders, and so the gradients are written out here.
    """
    if x.dtype.kind == "i" and not on_cpu():
        return _multiplied_out(x, filters, strides, pads, **options)
    axes = "DHW"[2 - x.ndim :]
    layouts = f"N{axes}C", f"{axes}IO", f"N{axes}C"
    return jax.lax.conv_general_dilated(
        x, filters, strides, pads, dimension_numbers=layouts, **options
    )


def _may_unroll(geometry: Geometry) -> bool:
    """The plainer forms pad the input in memory, which long steps could make vast."""
    return max(geometry.strides + geometry.dilations) <= _LONGEST_STEP and on_cpu()


def _adds_up(filters: KnownShape, channels: int, geometry: Geometry) -> bool:
    """Whether these filters each read one channel, and are small enough to unroll."""
    most = _MOST_ALONE if filters[-1] == channels else _MOST_ADDED_UP
    return filters[-2] == 1 and math.prod(filters[:-2]) <= most and _may_unroll(geometry)


def _is_product(filters: KnownShape, channels: int, pads: Pads) -> bool:
    """Whether the filters see one place and every channel. XLA's CPU code does not notice."""
    return math.prod(filters[:-1]) == filters[-2] == channels and not np.any(pads) and on_cpu()


def _has_few_outputs(filters: KnownShape, geometry: Geometry) -> bool:
    """As the last layer of a network that makes pictures has."""
    is_few = math.prod(filters[:-2]) * filters[-1] <= min(_MOST_STACKED, filters[-2])
    return is_few and max(geometry.strides) == 1 and _may_unroll(geometry)


def _matrix(x: Array) -> Array:
    return x.reshape(-1, x.shape[-1])


def _added_up(x: Array, weights: Array, strides: Sequence[int], dilations: Sequence[int]) -> Array:
    """A convolution within each channel, as a sum of shifted inputs.

    The last axes of both the padded `x` and of `weights` are channels and their multiples.
    """
    axes = weights.shape[:-2], strides, dilations
    seen = sliding.taps(x, *[(1, *each, 1, 1) for each in axes])
    weights = weights.reshape(len(seen), *weights.shape[-2:])
    y: Array = sum(tap * weights[i] for i, tap in enumerate(seen))
    # No value changes. But without it, a reduction of `y` would store every tap in memory.
    return y if y.dtype.kind == "i" else jnp.where(y != y, np.nan, y)


def forward(xp: Namespace, x: Array, filters: Array, *, geometry: Geometry) -> Array:
    x, filters = _working(x, filters)
    batch, pads = x.shape[: geometry.batch_rank], geometry.pads(x.shape, filters.shape)
    given, x, filters = x.shape, _plain(x, geometry), _grouped(filters, geometry)
    if xp is np:
        shape = (x.shape[0], *geometry.places(given, filters.shape), filters.shape[-1])
        y = on_numpy.forward(x, filters, shape, _overlaps(given, filters.shape, geometry))
        return _laid_out(y, batch, geometry)
    if _is_product(filters.shape, x.shape[-1], pads):
        x = x[:, *[slice(None, None, stride) for stride in geometry.strides]]
        y = _matrix(x) @ _matrix(filters)
        return _laid_out(y.reshape(*x.shape[:-1], -1), batch, geometry)
    if _adds_up(filters.shape, x.shape[-1], geometry):
        weights = filters.reshape(*filters.shape[:-2], x.shape[-1], -1)
        x = sliding.padded(x, [(0, 0), *pads, (0, 0)])[..., None]
        y = _added_up(x, weights, geometry.strides, geometry.dilations)
        return _laid_out(y.reshape(*y.shape[:-2], filters.shape[-1]), batch, geometry)
    if filters.shape[-2] == x.shape[-1] and _has_few_outputs(filters.shape, geometry):
        shares = product(jnp, _matrix(filters.mT), _matrix(x), (False, True))
        shares = shares.reshape(-1, filters.shape[-1], *x.shape[:-1])
        shares = sliding.padded(shares, [(0, 0)] * 3 + pads)
        axes = filters.shape[:-2], geometry.strides, geometry.dilations
        seen = sliding.taps(shares, *[(1, 1, 1, *each) for each in axes])
        y = sum(tap[number] for number, tap in enumerate(seen))
        return _laid_out(jnp.moveaxis(y, 0, -1), batch, geometry)
    options = {
        "rhs_dilation": geometry.dilations,
        "feature_group_count": x.shape[-1] // filters.shape[-2],
    }
    return _laid_out(_slid(x, filters, geometry.strides, pads, **options), batch, geometry)


def _margins(
    x: KnownShape, filters: KnownShape, g: KnownShape, geometry: Geometry
) -> list[tuple[int, int, int]]:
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


def _by_phase(g: Array, filters: Array, strides: Sequence[int], spans: Sequence[range]) -> Array:
    """The transpose of a strided convolution, within `spans` of its padded input.

    XLA would put zeros between the elements of `g`, and multiply by them. Here each place within
    a stride gets channels of its own in a dense convolution, and they are interleaved after it.
    Where a few places have unequal numbers of taps, each gets a convolution of its own.
    """
    *window, inputs, outputs = filters.shape
    rank, taps = len(window), [-(-n // stride) for n, stride in zip(window, strides)]
    beyond = [max(-(-a.stop // stride) - n, 0) for a, stride, n in zip(spans, strides, g.shape[1:])]

    def dense(weights: Array) -> Array:
        pads = [(m - 1, after) for m, after in zip(weights.shape, beyond)]
        return _slid(g, jnp.flip(weights, range(rank)), [1] * rank, pads)

    lacking = [(0, m * stride - n) for m, stride, n in zip(taps, strides, window)]
    if np.any(lacking) and min(taps) > 1 and math.prod(strides) <= _MOST_PHASES <= inputs:
        phases = [filters[*map(slice, at, window, strides)] for at in np.ndindex(*strides)]
        y = jnp.zeros((), g.dtype)
        for number, weights in enumerate(phases):  # a stack would be written out
            is_mine = jnp.arange(len(phases))[:, None] == number
            y = jnp.where(is_mine, dense(weights.mT)[..., None, :], y)
    else:
        split = jnp.pad(filters, [*lacking, (0, 0), (0, 0)])
        split = split.reshape(*itertools.chain(*zip(taps, strides)), inputs, outputs)
        split = split.transpose(*range(0, 2 * rank, 2), -1, *range(1, 2 * rank, 2), -2)
        y = dense(split.reshape(*taps, outputs, -1))
    places, pairs = y.shape[1 : rank + 1], zip(range(1, rank + 1), range(rank + 1, 2 * rank + 1))
    y = y.reshape(g.shape[0], *places, *strides, inputs).transpose(0, *itertools.chain(*pairs), -1)
    y = y.reshape(g.shape[0], *np.multiply(places, strides), inputs)
    return y[:, *[slice(span.start, span.stop) for span in spans]]


def for_input(
    xp: Namespace, g: Array, filters: Array, *, shape: KnownShape, geometry: Geometry
) -> Array:
    shape = (g.shape[0], *shape[1:])  # for a batch of -1
    if g.size == 0:
        return xp.zeros(shape, g.dtype)
    g, filters = _working(g, filters)
    margins = _margins(shape, filters.shape, g.shape, geometry)
    pads = [(span - 1 - before, beyond - 1) for span, before, beyond in margins]
    filters, (batch, sizes, channels) = _grouped(filters, geometry), geometry.parts(shape)
    (*window, each, _), g = filters.shape, _plain(g, geometry)
    if xp is np:
        taps = _overlaps(shape, filters.shape, geometry)
        x = on_numpy.for_input(g, filters, (g.shape[0], *sizes, channels), taps)
        return _laid_out(x, batch, geometry)
    if _is_product(filters.shape, channels, geometry.pads(shape, filters.shape)):
        x = product(jnp, _matrix(g), _matrix(filters), (False, True)).reshape(*g.shape[:-1], -1)
        return _laid_out(_spaced(x, pads, geometry.strides), batch, geometry)
    turned = jnp.flip(filters, range(len(window))).reshape(*window, each, channels // each, -1)
    if _adds_up(filters.shape, channels, geometry):
        g = _spaced(g, pads, geometry.strides)
        g = g.reshape(*g.shape[:-1], *turned.shape[-2:])
        x = _added_up(g, turned[..., 0, :, :], [1] * len(window), geometry.dilations)
        return _laid_out(x.sum(-1, g.dtype), batch, geometry)
    is_strided = max(geometry.strides) > 1 == max(geometry.dilations)
    if is_strided and each == channels and _may_unroll(geometry):
        spans = [range(before, before + n) for n, (_, before, _) in zip(sizes, margins)]
        return _laid_out(_by_phase(g, filters, geometry.strides, spans), batch, geometry)
    # XLA takes such an axis for one of groups, and aborts on a small image: start one place early.
    early = [int((n, s, p[0]) == (2, 2, 0)) for n, s, p in zip(window, geometry.strides, pads)]
    x = _slid(
        g,
        turned.swapaxes(-1, -3).reshape(*window, -1, channels),
        [1] * len(window),
        [(before + e, after) for e, (before, after) in zip(early, pads)],
        lhs_dilation=geometry.strides,
        rhs_dilation=geometry.dilations,
        feature_group_count=channels // each,
    )
    return _laid_out(x[:, *[slice(e, None) for e in early]], batch, geometry)


def _tap_by_tap(x: Array, g: Array, shape: KnownShape, geometry: Geometry) -> Array:
    """The gradient of filters that each read one channel: for each tap, a sum of products."""
    x = sliding.padded(_plain(x, geometry), [(0, 0), *geometry.pads(x.shape, shape), (0, 0)])
    g = _plain(g, geometry)
    reach = [(places - 1) * stride + 1 for places, stride in zip(g.shape[1:], geometry.strides)]
    x, sizes = jnp.repeat(x, g.shape[-1] // x.shape[-1], -1), (x.shape[0], *reach, g.shape[-1])

    def of_tap(start: Array) -> Array:
        seen = jax.lax.dynamic_slice(x, list(start), sizes, allow_negative_indices=False)
        seen = jax.lax.slice(seen, [0] * x.ndim, sizes, (1, *geometry.strides, 1))
        return (seen * g).sum(range(x.ndim - 1), g.dtype)

    starts = np.array(list(np.ndindex(1, *shape[:-2], 1))) * (1, *geometry.dilations, 1)
    return jax.lax.map(of_tap, starts.astype(np.int32)).reshape(shape)


def _stacked(x: Array, pads: Pads, window: KnownShape, geometry: Geometry) -> Array:
    """What the taps see of a few channels: a row for each tap and channel."""
    planes = sliding.padded(jnp.moveaxis(x, -1, 0), [(0, 0), (0, 0), *pads])
    axes = window, geometry.strides, geometry.dilations
    seen = jnp.stack(sliding.taps(planes, *[(1, 1, *each) for each in axes]))
    return seen.reshape(math.prod(window) * x.shape[-1], -1)


def _as_product(x: Array, g: Array, shape: KnownShape, geometry: Geometry) -> Array | None:
    """The gradient of ungrouped filters, if what their taps see is small enough to write out."""
    pads, window = geometry.pads(x.shape, shape), shape[:-2]
    x, g = _plain(x, geometry), _plain(g, geometry)
    if _is_product(shape, shape[-2], pads) or is_above(2 * shape[-1] - _matrix(g).shape[0], -1):
        axes = window, geometry.strides, geometry.dilations
        seen = sliding.taps(sliding.padded(x, [(0, 0), *pads, (0, 0)]), *[(1, *a, 1) for a in axes])
        return product(jnp, _matrix(jnp.concatenate(seen, -1)), _matrix(g), (True, False))
    if math.prod(shape[:-1]) <= _MOST_STACKED:
        return _stacked(x, pads, window, geometry) @ _matrix(g)
    if _has_few_outputs(shape, geometry):
        rest = [(n - 1 - a, n - 1 - b) for n, (a, b) in zip(geometry.spans(shape), pads)]
        if np.min(rest) >= 0:
            found = _stacked(g, rest, window, geometry) @ _matrix(x)
            return found.reshape(-1, shape[-1], shape[-2])[::-1].mT
    return None


def for_filters(
    xp: Namespace, x: Array, g: Array, *, shape: KnownShape, geometry: Geometry
) -> Array:
    if 0 in (g.size, x.size):
        return xp.zeros(shape, g.dtype)
    x, g = _working(x, g)
    channels = geometry.parts(x.shape)[2]
    groups = channels if geometry.depthwise else channels // shape[-2]
    if xp is np:
        taps, x, g = _overlaps(x.shape, shape, geometry), _plain(x, geometry), _plain(g, geometry)
        return on_numpy.for_filters(x, g, channels // groups, taps).reshape(shape)
    if groups == 1 and _may_unroll(geometry):
        found = _as_product(x, g, shape, geometry)
        if found is not None:
            return found.reshape(shape)
    if groups == channels > 1 and _may_unroll(geometry):
        return _tap_by_tap(x, g, shape, geometry)
    margins = _margins(x.shape, shape, g.shape, geometry)

    def of_rows(x: Array, g: Array) -> Array:
        found = _slid(
            x.swapaxes(0, -1),
            jnp.moveaxis(g, 0, -2),
            geometry.dilations,
            [(before, span - beyond) for span, before, beyond in margins],
            rhs_dilation=geometry.strides,
            batch_group_count=groups,
        )
        return jnp.moveaxis(found, 0, -2).reshape(shape)

    x, g = _plain(x, geometry), _plain(g, geometry)
    rows = math.gcd(len(x), _ROWS_AT_ONCE) if on_cpu() and is_above(x.size, _CACHED) else 0
    if not _ROWS_AT_ONCE // 2 <= rows < len(x):
        return of_rows(x, g)
    parts = [each.reshape(-1, rows, *each.shape[1:]) for each in (x, g)]
    start = jnp.zeros(shape, g.dtype)
    return jax.lax.scan(lambda total, part: (total + of_rows(*part), None), start, parts)[0]
