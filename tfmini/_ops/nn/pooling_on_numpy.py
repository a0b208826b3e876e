"""Pooling on NumPy. A window is a box, so it is reduced one axis at a time.

`axes` holds, for each axis, the overlap of each of the window's taps; or None to leave it alone.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from tfmini._core.op import Array
from tfmini._core.sizes import KnownShape
from tfmini._ops.array.dynamic_slices import along

Axes: TypeAlias = Sequence[Sequence[tuple[slice, slice]] | None]


def _passes(axes: Axes, shape: KnownShape) -> Iterator[tuple[int, int, list[tuple[Any, Any]]]]:
    """Last axis first, so that the first of equals in each pass is the first row by row."""
    for axis in reversed(range(len(axes))):
        if (taps := axes[axis]) is not None:
            keys = [(along(axis, len(axes), a), along(axis, len(axes), b)) for a, b in taps]
            yield axis, shape[axis], keys


def _resized(x: Array, axis: int, size: int) -> KnownShape:
    return (*x.shape[:axis], size, *x.shape[axis + 1 :])


def reduced(combine: np.ufunc, start: Array, x: Array, shape: KnownShape, axes: Axes) -> Array:
    for axis, size, taps in _passes(axes, shape):
        y = np.full(_resized(x, axis, size), start, x.dtype)
        for places, seen in taps:
            combine(y[places], x[seen], out=y[places])
        x = y
    return x


def spread(g: Array, shape: KnownShape, axes: Axes) -> Array:
    """The transpose of the windows' sums."""
    for axis, size, taps in _passes(axes, shape):
        x = np.zeros(_resized(g, axis, size), g.dtype)
        for places, seen in taps:
            x[seen] += g[places]
        g = x
    return g


def first_maxima(x: Array, shape: KnownShape, axes: Axes) -> Array:
    """The flat position of each window's greatest element. NaN wins, and the first of equals."""
    positions = np.arange(x.size).reshape(x.shape)
    for axis, size, taps in _passes(axes, shape):
        best, found = np.zeros(new := _resized(x, axis, size), x.dtype), np.full(new, -1)
        for places, seen in taps:
            old = best[places]
            wins = (found[places] < 0) | ~((x[seen] <= old) | (old != old))
            best[places] = np.where(wins, x[seen], old)
            found[places] = np.where(wins, positions[seen], found[places])
        x, positions = best, found
    return positions
