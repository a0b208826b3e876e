"""A convolution and its two transposes as matrix products, on NumPy.

Arrays have one batch axis and their channels last. Filters are (*window, inputs of a group,
outputs). What the taps see is laid out in columns, for as many taps at a time as stay small.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from tfmini._core.op import Array
from tfmini._core.sizes import KnownShape
from tfmini._ops.nn.sliding import Overlap

_MOST_COLUMNS = 2**22  # elements


def _runs(x: KnownShape, y: KnownShape, taps: Sequence[Overlap]) -> list[slice]:
    step = max(1, _MOST_COLUMNS // (math.prod(y[:-1]) * x[-1]))
    return [slice(start, start + step) for start in range(0, len(taps), step)]


def _columns(x: Array, y: KnownShape, taps: Sequence[Overlap], each: int) -> Array:
    """(groups, places, taps * each)."""
    groups = x.shape[-1] // each
    by_group: Array = np.moveaxis(x.reshape(*x.shape[:-1], groups, each), -2, 0)
    columns: Array = np.zeros((groups, *y[:-1], len(taps), each), x.dtype)
    for number, (places, seen) in enumerate(taps):
        columns[:, :, *places, number] = by_group[:, :, *seen]
    return columns.reshape(groups, -1, len(taps) * each)


def _by_group(x: Array, groups: int) -> Array:
    """(groups, all but the last axis, a group's share of the last)."""
    return x.reshape(-1, groups, x.shape[-1] // groups).swapaxes(0, 1)


def forward(x: Array, filters: Array, shape: KnownShape, taps: Sequence[Overlap]) -> Array:
    each, filters = filters.shape[-2], filters.reshape(-1, *filters.shape[-2:])
    if each == 1 and shape[-1] == x.shape[-1]:
        y = np.zeros(shape, x.dtype)
        for weights, (places, seen) in zip(filters, taps):
            y[:, *places] += x[:, *seen] * weights[0]
        return y
    parts = (
        _columns(x, shape, taps[run], each) @ _by_group(filters[run], x.shape[-1] // each)
        for run in _runs(x.shape, shape, taps)
    )
    return functools.reduce(np.add, parts).swapaxes(0, 1).reshape(shape)


def for_input(g: Array, filters: Array, shape: KnownShape, taps: Sequence[Overlap]) -> Array:
    each, filters = filters.shape[-2], filters.reshape(-1, *filters.shape[-2:])
    groups = shape[-1] // each
    x, rows = np.zeros((groups, *shape[:-1], each), g.dtype), _by_group(g, groups)
    for run in _runs(shape, g.shape, taps):
        columns = rows @ _by_group(filters[run], groups).mT
        columns = columns.reshape(groups, *g.shape[:-1], -1, each)
        for number, (places, seen) in enumerate(taps[run]):
            x[:, :, *seen] += columns[:, :, *places, number]
    return np.moveaxis(x, 0, -2).reshape(shape)


def for_filters(x: Array, g: Array, each: int, taps: Sequence[Overlap]) -> Array:
    rows = _by_group(g, x.shape[-1] // each)
    parts = [
        _columns(x, g.shape, taps[run], each).mT @ rows for run in _runs(x.shape, g.shape, taps)
    ]
    return np.concatenate(parts, 1).swapaxes(0, 1)
