"""Resizing images. Along each axis, every method weighs a few neighbouring pixels."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tfmini._core import rows
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import BOOL, REAL, SHAPE_OF, float32
from tfmini._core.errors import ShapeError
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.sizes import Shape, Sizes, all_known, is_above, show, unknown
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.arguments import one_of
from tfmini._ops.array.cast import cast
from tfmini._ops.image.images import image_shape

_UNROLLED = 16  # taps, up to which a loop is cheaper than one array of them all
_LONGEST_SIDE = 2**24  # positions are float32, as in TensorFlow


class ResizeMethod:
    """The names of the methods of tf.image.resize.

    >>> tf.image.ResizeMethod.NEAREST_NEIGHBOR
    'nearest'
    """

    BILINEAR = "bilinear"
    NEAREST_NEIGHBOR = "nearest"
    BICUBIC = "bicubic"
    AREA = "area"
    LANCZOS3 = "lanczos3"
    LANCZOS5 = "lanczos5"
    GAUSSIAN = "gaussian"
    MITCHELLCUBIC = "mitchellcubic"


def _cubic(b: float, c: float) -> Callable[[Array], Array]:
    """Mitchell and Netravali's family of filters."""
    near = [12 - 9 * b - 6 * c, -18 + 12 * b + 6 * c, 0, 6 - 2 * b]
    far = [-b - 6 * c, 6 * b + 30 * c, -12 * b - 48 * c, 8 * b + 24 * c]
    return lambda x: np.where(x < 1, np.polyval(near, x), np.polyval(far, x))


# Each filter's radius, and its weight at a distance below that, up to a factor.
_FILTERS: dict[str, tuple[float, Callable[[Array], Array]]] = {
    "bilinear": (1, lambda x: 1 - x),
    "bicubic": (2, _cubic(0, 0.5)),
    "mitchellcubic": (2, _cubic(1 / 3, 1 / 3)),
    "lanczos3": (3, lambda x: np.sinc(x) * np.sinc(x / 3)),
    "lanczos5": (5, lambda x: np.sinc(x) * np.sinc(x / 5)),
    "gaussian": (1.5, lambda x: np.exp(-2 * x * x)),
}
_METHODS = (*_FILTERS, "nearest", "area")


class _Taps(NamedTuple):
    """Along one axis, result i is the sum over j of `x[sources[i, j]] * weights[i, j]`."""

    sources: np.ndarray
    weights: np.ndarray


def _centres(new: int, step: Any) -> Array:
    return (np.arange(new, dtype=np.float32) + np.float32(0.5)) * step


def _filter_taps(old: int, new: int, method: str, antialias: bool) -> tuple[Array, Array]:
    (radius, weigh), one = _FILTERS[method], np.float32(1)
    if method == "bicubic" and not antialias:  # TensorFlow has these weights in a table of 1024
        centres = _centres(new, np.float32(old) / np.float32(new)) - np.float32(0.5)
        centres, stretch = np.rint(centres.astype(np.float64) * 1024) / 1024 + 0.5, one
    else:
        step = one / (np.float32(new) / np.float32(old))
        centres, stretch = _centres(new, step), max(step, one) if antialias else one
    first = np.maximum(np.ceil(centres - radius * stretch - 0.5), 0).astype(np.int64)
    sources = first[:, None] + np.arange(min(int(2 * radius * stretch) + 1, old))
    distances = abs(((sources + 0.5).astype(centres.dtype) - centres[:, None]) * (one / stretch))
    weights = np.where((distances < radius) & (sources < old), weigh(distances), 0)
    return sources, weights / weights.sum(axis=1, keepdims=True)


@functools.lru_cache(1024)
def taps_of(old: int, new: int, method: str, antialias: bool) -> _Taps:
    step = np.float32(old) / np.float32(new)
    if method == "nearest":
        sources, weights = np.floor(_centres(new, step))[:, None], np.ones((new, 1))
    elif method == "bilinear" and not antialias:
        centres = _centres(new, step) - np.float32(0.5)
        sources = np.stack([np.floor(centres), np.ceil(centres)], axis=1)
        weights = np.stack([1 - (centres - sources[:, 0]), centres - sources[:, 0]], axis=1)
    elif method == "area":
        edges = (np.arange(new + 1, dtype=np.float32) * step)[:, None]
        sources = np.floor(edges[:-1]) + np.arange(int(np.ceil(step)) + 1)
        overlaps = np.minimum(sources + 1, edges[1:]) - np.maximum(sources, edges[:-1])
        weights = np.maximum(overlaps, 0) / step
    else:
        sources, weights = _filter_taps(old, new, method, antialias)
    # A tap with no weight reads a pixel that counts anyway, so that it spreads no NaN.
    heaviest = np.take_along_axis(sources, weights.argmax(axis=1)[:, None], axis=1)
    sources = np.clip(np.where(weights == 0, heaviest, sources), 0, old - 1)
    return _Taps(sources.astype(np.int32), weights.astype(np.float32))


def _transposed(taps: _Taps, old: int) -> _Taps:
    results, columns = np.nonzero(taps.weights)
    order = np.argsort(taps.sources[results, columns], kind="stable")
    results, columns = results[order], columns[order]
    rows = taps.sources[results, columns]
    places = np.arange(len(rows)) - np.searchsorted(rows, rows)
    shape = (old, places.max() + 1)
    sources, weights = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
    sources[rows, places], weights[rows, places] = results, taps.weights[results, columns]
    return _Taps(sources, weights)


def _take(xp: Namespace, x: Array, sources: np.ndarray, axis: int) -> Array:
    return xp.take(x, sources, axis, mode="clip")


def _weighed(xp: Namespace, x: Array, taps: _Taps, axis: int) -> Array:
    weights = taps.weights.reshape(taps.weights.shape + (1,) * (-1 - axis))
    if taps.sources.shape[1] > _UNROLLED:
        return (_take(xp, x, taps.sources, axis).astype(np.float32) * weights).sum(axis)
    terms = (
        _take(xp, x, sources, axis).astype(np.float32) * weights[:, tap]
        for tap, sources in enumerate(taps.sources.T)
    )
    return functools.reduce(xp.add, terms)


def _separably(xp: Namespace, x: Array, rows: _Taps, columns: _Taps) -> Array:
    """The axis that shrinks more goes first, so the image between is never the largest."""
    if len(rows.sources) * x.shape[-2] <= len(columns.sources) * x.shape[-3]:
        return _weighed(xp, _weighed(xp, x, rows, -3), columns, -2)
    return _weighed(xp, _weighed(xp, x, columns, -2), rows, -3)


def _corners(xp: Namespace, x: Array, rows: np.ndarray, columns: np.ndarray) -> Array:
    if len(rows) * x.shape[-2] <= len(columns) * x.shape[-3]:
        return _take(xp, _take(xp, x, rows, -3), columns, -2)
    return _take(xp, _take(xp, x, columns, -2), rows, -3)


def _interpolated_on_numpy(x: Array, rows: _Taps, columns: _Taps) -> Array:
    """With the channels folded into the width, since NumPy is slow along so short a last axis."""
    *batch, height, _, channels = x.shape
    lines = x.reshape(*batch, height, -1)
    skips = rows.sources.size < height  # so the rows that count are taken first
    lines = lines.take(rows.sources.T.ravel(), -2) if skips else lines
    places = (columns.sources.T[..., None] * channels + np.arange(channels)).reshape(2, -1)
    left, across = (lines.take(each, -1).astype(np.float32, copy=False) for each in places)
    across -= left
    across *= columns.weights[:, 1].repeat(channels)
    across += left
    count = len(rows.sources)
    halves = across[..., :count, :], across[..., count:, :]
    top, down = halves if skips else (across.take(each, -2) for each in rows.sources.T)
    down -= top
    down *= rows.weights[:, 1:]
    return (top + down).reshape(*batch, count, -1, channels)


def _interpolated(xp: Namespace, x: Array, rows: _Taps, columns: _Taps) -> Array:
    """TensorFlow's order of operations, under which a flat area keeps its value exactly."""
    if xp is np and len(rows.sources) * x.shape[-2] <= 4 * len(columns.sources) * x.shape[-3]:
        return _interpolated_on_numpy(x, rows, columns)

    def across(row: np.ndarray) -> Array:
        left, right = (_corners(xp, x, row, each).astype(np.float32) for each in columns.sources.T)
        return left + (right - left) * columns.weights[:, 1:]

    top, bottom = map(across, rows.sources.T)
    return top + (bottom - top) * rows.weights[:, 1:, None]


def _new_size(static_shape: Sizes, size: Shape, keep_aspect: bool) -> Sizes:
    if size is not None and (len(size) != 2 or not all(_is_side(n) for n in size)):
        raise ShapeError(
            f"`size` is {list(size)}, but must be a height and a width, from 1 to {_LONGEST_SIDE}."
        )
    old = static_shape[-3:-1]
    if size is not None and not keep_aspect:
        return size
    if not (all_known(size) and all_known(old)):
        return unknown(), unknown()
    factor = min(np.float32(n) / np.float32(m) for n, m in zip(size, old))
    height, width = (int(np.rint(factor * np.float32(m))) for m in old)
    if not (height and width):
        raise ShapeError(
            f"shape {show(static_shape)} shrinks to {height} x {width} within `size` {list(size)}. "
            "Pass a larger size, or preserve_aspect_ratio=False."
        )
    return height, width


def _is_side(size: Any) -> bool:
    return not (is_above(-size, -1) or is_above(size, _LONGEST_SIDE))


def _rule(x: Value, *, size: Shape, keep_aspect: bool, method: str, antialias: bool) -> Value:
    sizes = image_shape(x.shape, "images")
    if sizes is None:
        raise ShapeError(
            "the rank of `images` is unknown. If they come from tf.io.decode_image, pass it "
            "expand_animations=False; or else use tf.ensure_shape(images, [None, None, 3])."
        )
    if not all(map(_is_side, sizes[-3:-1])):
        raise ShapeError(
            f"`images` have shape {show(sizes)}, but no side may pass {_LONGEST_SIDE}."
        )
    shape = (*sizes[:-3], *_new_size(sizes, size, keep_aspect), sizes[-1])
    return Value(x.dtype if method == "nearest" else float32, shape)


def _kernel(
    xp: Namespace, x: Array, *, size: Shape, keep_aspect: bool, method: str, antialias: bool
) -> Array:
    pairs = zip(x.shape[-3:-1], _new_size(x.shape, size, keep_aspect))
    rows, columns = (taps_of(old, new, method, antialias) for old, new in pairs)
    if method == "nearest":
        return _corners(xp, x, rows.sources[:, 0], columns.sources[:, 0])
    plain = method == "bilinear" and not antialias
    return (_interpolated if plain else _separably)(xp, x, rows, columns)


def _back_kernel(
    xp: Namespace, g: Array, x: Value, *, method: str, antialias: bool, **_: object
) -> Array:
    pairs = zip(x.known_shape[-3:-1], g.shape[-3:-1])
    rows, columns = (_transposed(taps_of(old, new, method, antialias), old) for old, new in pairs)
    return _separably(xp, g, rows, columns)


def _rows(*values: Value, **_: object) -> rows.Rows:
    """A lone picture has no batch axis."""
    return rows.Rows(whole=[axes[-3:] for axes in rows.every_axis(*values)])


_RESIZE: Op = Op(
    "resize",
    {"images": REAL | BOOL},
    _rule,
    _kernel,
    indices=("size",),
    gradients=[lambda g, _, x, **attrs: _RESIZE_BACK(g, x, **attrs)],
    rows=_rows,
)
_RESIZE_BACK: Op = Op(
    "resize_gradient",
    {"upstream": REAL, "images": SHAPE_OF},
    lambda g, x, **_: Value(x.dtype, x.shape),
    _back_kernel,
    indices=("size",),
    gradients=[lambda h, _, g, x, **attrs: cast(_RESIZE(h, **attrs), g.dtype)],
    rows=_rows,
)


@dispatchable
def resize(
    images: Operand,
    size: Operand,
    method: str = ResizeMethod.BILINEAR,
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
    name: str | None = None,
) -> Tensor:
    """An image, or a batch, at another height and width: float32, unless `method` is "nearest".

    >>> tf.image.resize([[[0], [4]]], [1, 4]).numpy().ravel().tolist()
    [0.0, 1.0, 3.0, 4.0]
    """
    one_of("resize", "method", method, _METHODS)
    keep_aspect, antialias = bool(preserve_aspect_ratio), bool(antialias)
    return _RESIZE(images, size=size, keep_aspect=keep_aspect, method=method, antialias=antialias)
