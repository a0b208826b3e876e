"""The primitives of max and average pooling, and their gradients."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.export import is_symbolic_dim

from tfmini._core import rules
from tfmini._core.devices import on_cpu
from tfmini._core.dtypes import FLOAT, REAL, SHAPE_OF
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.rows import Rows
from tfmini._core.sizes import KnownShape, Shape, Sizes, is_above
from tfmini._core.values import Value
from tfmini._ops.array.create import zeros_like
from tfmini._ops.math.arithmetic import quotient
from tfmini._ops.math.precision import widened
from tfmini._ops.nn import pooling_on_numpy as on_numpy
from tfmini._ops.nn import sliding

# Up to this many elements, a window is unrolled into elementwise steps, which XLA fuses. On the CPU
# that makes the gradient of max pooling many times faster than XLA's select-and-scatter.
_MOST_UNROLLED = 25


class Window(NamedTuple):
    """Each field holds an item for every axis."""

    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    padding: tuple[sliding.Padding, ...]

    def pads(self, shape: KnownShape) -> list[tuple[int, int]]:
        return list(map(sliding.amounts, shape, *self))

    def pooled(self, shape: Sizes) -> tuple[Any, ...]:
        return tuple(map(sliding.positions, shape, *self))

    def trimmed(self, shape: KnownShape) -> Window:
        """The same windows, less the places that lie in the padding wherever they slide."""
        axes = []
        for n, count, size, stride, (before, after) in zip(
            shape, self.pooled(shape), *self[:2], self.pads(shape)
        ):
            if is_symbolic_dim(n):
                axes.append((size, stride, (before, after)))
                continue
            travel = max(count - 1, 0) * stride
            size = max(min(size - before, n) + min(before, travel), 1)
            before = min(before, travel)
            after = max(travel + size - before - n, 0)
            axes.append((size, stride if count > 1 else max(size, before + n), (before, after)))
        return Window(*zip(*axes))

    def overlaps(self, shape: KnownShape) -> on_numpy.Axes:
        axes = zip(shape, self.pooled(shape), *self[:2], self.pads(shape))
        return [
            None
            if size == stride == 1
            else sliding.overlaps(n, count, stride, range(-before, size - before))
            for n, count, size, stride, (before, _) in axes
        ]

    @property
    def unrolled(self) -> bool:
        return math.prod(self.sizes) <= _MOST_UNROLLED


def _rule(x: Value, *_: Value, window: Window) -> Shape:
    return window.pooled(rules.with_rank(x.shape, len(window.sizes), "input"))


def _rows(*values: Value, window: Window) -> Rows:
    slid = [axis for axis, pair in enumerate(zip(window.sizes, window.strides)) if pair != (1, 1)]
    return Rows(whole=[slid] * len(values))


def _lowest(x: Array) -> Array:
    return np.asarray(np.iinfo(x.dtype).min if x.dtype.kind in "iu" else -np.inf, x.dtype)


def _taps(x: Array, window: Window) -> list[Array]:
    x = sliding.padded(x, window.pads(x.shape), _lowest(x))
    return sliding.taps(x, window.sizes, window.strides)


def _spread(
    share: Callable[..., Array], arrays: list[Array], shape: KnownShape, window: Window
) -> Array:
    """The sum, in the input's shape, of what each window gives to each of its places.

    `share` gives that from the place's number and the pooled `arrays`, lined up with the place.
    """
    pooled, before = arrays[0].shape, [pad[0] for pad in window.pads(shape)]
    if window.sizes == window.strides:  # the windows tile the input
        place: Any = np.arange(math.prod(window.sizes), dtype=np.int32)
        place = place.reshape([n for size in window.sizes for n in (1, size)])
        tiles = share(place, *[jnp.expand_dims(y, range(1, 2 * y.ndim, 2)) for y in arrays])
        tiles = jnp.broadcast_to(tiles, [n for pair in zip(pooled, window.sizes) for n in pair])
        whole = tiles.reshape([n * size for n, size in zip(pooled, window.sizes)])
        return sliding.padded(
            whole, [(-b, n + b - m) for b, n, m in zip(before, shape, whole.shape)]
        )
    pads = [
        (size - 1 - b, n + b - (count - 1) * stride - 1, stride - 1)
        for b, n, count, size, stride in zip(before, shape, pooled, *window[:2])
    ]
    # One padded array serves all places, or XLA would compute it anew for each.
    wide = [jax.lax.pad(y, y.dtype.type(0), pads) for y in arrays]
    seen = [sliding.taps(y, window.sizes, [1] * y.ndim)[::-1] for y in wide]
    return functools.reduce(jnp.add, map(share, range(math.prod(window.sizes)), *seen))


def _first_maxima(x: Array, window: Window) -> tuple[Array, Array]:
    """Each window's greatest element and its flat position. NaN wins, and the first of equals."""

    def better(a: Any, b: Any) -> Any:
        wins = (a[0] > b[0]) | (a[0] != a[0]) | ((a[0] == b[0]) & (a[1] < b[1]))
        return jax.lax.select(wins, a[0], b[0]), jax.lax.select(wins, a[1], b[1])

    whole = np.int32 if is_above(2**31 - x.size, 0) else np.int64
    pairs, start = (
        (x, jnp.arange(x.size, dtype=whole).reshape(x.shape)),
        (_lowest(x), jnp.asarray(x.size).astype(whole)),
    )
    pads = window.pads(x.shape)
    return jax.lax.reduce_window(pairs, start, better, window.sizes, window.strides, pads)


def _on_numpy(combine: np.ufunc, start: Array, x: Array, window: Window) -> Array:
    return on_numpy.reduced(combine, start, x, window.pooled(x.shape), window.overlaps(x.shape))


def _positions(xp: Namespace, x: Array, window: Window) -> Array:
    if xp is np:
        return on_numpy.first_maxima(widened(x), window.pooled(x.shape), window.overlaps(x.shape))
    return _first_maxima(x, window)[1]


def _max_kernel(xp: Namespace, x: Array, *, window: Window) -> Array:
    window = window.trimmed(x.shape)
    if xp is np:
        return _on_numpy(np.maximum, _lowest(x), widened(x), window)
    if window.unrolled:
        return functools.reduce(jnp.maximum, _taps(x, window))
    return _first_maxima(x, window)[0]


def _first_inside(shape: KnownShape, window: Window) -> Array:
    """The first place in each window that is no padding."""
    places = [
        np.maximum(before - np.arange(count if before else 1) * stride, 0)
        for count, stride, (before, _) in zip(
            window.pooled(shape), window.strides, window.pads(shape)
        )
    ]
    return np.ravel_multi_index(np.ix_(*places), window.sizes, "clip").astype(np.int32)


def _max_backward_kernel(xp: Namespace, x: Array, g: Array, *, window: Window) -> Array:
    if not g.size:
        return xp.zeros_like(x)
    window = window.trimmed(x.shape)
    if xp is np:
        return np.bincount(_positions(np, x, window).ravel(), g.ravel(), x.size).reshape(x.shape)
    if not window.unrolled:
        flat = jnp.zeros(x.size, g.dtype).at[_first_maxima(x, window)[1]].add(g, mode="drop")
        return flat.reshape(x.shape)
    # Not by comparing with the saved maxima: `x` may be computed again, and round differently.
    best, *others = _taps(x, window)
    winner: Array = _first_inside(x.shape, window)
    for place, tap in enumerate(others, 1):
        wins = ~(tap <= best) & (best == best)
        winner, best = jnp.where(wins, place, winner), jnp.maximum(best, tap)
    winner = jnp.broadcast_to(winner, g.shape)
    return _spread(
        lambda place, winner, g: jnp.where(winner == place, g, 0), [winner, g], x.shape, window
    )


def _at_maxima_kernel(xp: Namespace, x: Array, h: Array, *, window: Window) -> Array:
    return xp.take(h.ravel(), _positions(xp, x, window.trimmed(x.shape)), mode="clip")


def _linear_in_second(name: str, rule: Any, kernel: Any, transpose: Callable[[], Op]) -> Op:
    return Op(
        name,
        {"input": REAL, "gradients": REAL},
        rule,
        kernel,
        gradients=[
            lambda h, _, x, *__, window: zeros_like(x),
            lambda h, _, x, g, *, window: transpose()(x, h, window=window),
        ],
        rows=_rows,
    )


# The first sends each window's gradient to its maximum; the second fetches from there.
_TO_MAXIMA: Op = _linear_in_second(
    "max_pool_gradient", rules.same_shape, _max_backward_kernel, lambda: _AT_MAXIMA
)
_AT_MAXIMA: Op = _linear_in_second("max_pool_at", _rule, _at_maxima_kernel, lambda: _TO_MAXIMA)
MAX_POOL = Op(
    "max_pool",
    {"input": REAL},
    _rule,
    _max_kernel,
    gradients=[lambda g, _, x, *, window: _TO_MAXIMA(x, g, window=window)],
    costly=True,
    rows=_rows,
)


def _shared(xp: Namespace, y: Array, shape: KnownShape, window: Window) -> Array:
    """`y` divided by the number of elements, padding aside, in each window."""
    counts = []
    for size, places, length, stride, pad in zip(shape, y.shape, *window[:2], window.pads(shape)):
        starts = np.arange(places if any(pad) else 1) * stride - pad[0]
        counts.append((np.minimum(starts + length, size) - np.maximum(starts, 0)).astype(y.dtype))
    return quotient(xp, y, math.prod(xp.ix_(*counts)))


def _sums(x: Array, window: Window) -> Array:
    zero, pads = x.dtype.type(0), window.pads(x.shape)
    return jax.lax.reduce_window(x, zero, jax.lax.add, window.sizes, window.strides, pads)


def _average_kernel(xp: Namespace, x: Array, *, window: Window) -> Array:
    window = window.trimmed(x.shape)
    if xp is np:
        sums = _on_numpy(np.add, 0, widened(x), window)
    elif window.unrolled and on_cpu():
        padded = sliding.padded(widened(x), window.pads(x.shape))
        sums = sum(sliding.taps(padded, window.sizes, window.strides))
    else:
        sums = _sums(widened(x), window)
    return _shared(xp, sums, x.shape, window)


def _average_backward_kernel(xp: Namespace, x: Array, g: Array, *, window: Window) -> Array:
    if not g.size:
        return xp.zeros(x.shape, g.dtype)
    window = window.trimmed(x.shape)
    g = _shared(xp, widened(g), x.shape, window)
    if xp is np:
        return on_numpy.spread(g, x.shape, window.overlaps(x.shape))
    if window.unrolled or window.sizes == window.strides:
        return _spread(lambda _, g: g, [g], x.shape, window)
    like = jax.ShapeDtypeStruct(x.shape, g.dtype)
    return jax.linear_transpose(lambda x: _sums(x, window), like)(g)[0]


AVG_POOL: Op = Op(
    "avg_pool",
    {"input": FLOAT},
    _rule,
    _average_kernel,
    gradients=[lambda g, _, x, *, window: _AVG_BACKWARD(x, g, window=window)],
    rows=_rows,
)
_AVG_BACKWARD: Op = Op(
    "avg_pool_gradient",
    {"input": SHAPE_OF, "gradients": FLOAT},
    lambda x, g, *, window: Value(g.dtype, x.shape),
    _average_backward_kernel,
    gradients=[None, lambda h, *_, window: AVG_POOL(h, window=window)],
    rows=_rows,
)
