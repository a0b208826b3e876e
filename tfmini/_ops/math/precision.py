"""What keeps the two engines, and TensorFlow, in step on 16-bit floats and at extremes."""

from __future__ import annotations

from collections.abc import Callable

import jax
import numpy as np

from tfmini._core.devices import on_cpu
from tfmini._core.op import Array, Namespace


def widened(x: Array) -> Array:
    """A 16-bit float array as float32, and any other as it is."""
    return x.astype(np.float32) if x.dtype.itemsize == 2 and x.dtype.kind not in "iu" else x


def rounded_once(kernel: Callable[..., Array]) -> Callable[..., Array]:
    """The kernel, computing 16-bit floats in float32. The engine rounds its result."""

    def wide(xp: Namespace, *arrays: Array, **attrs: object) -> Array:
        if arrays[0].dtype.itemsize == 2:
            return kernel(xp, *map(widened, arrays), **attrs)
        return kernel(xp, *arrays, **attrs)

    return wide


def opaque(xp: Namespace, x: Array) -> Array:
    """`x`, at no cost, behind a step through which XLA's algebra cannot see.

    It would take log(exp(x)) for x, and (a / b) / c for a / (b * c), which overflow elsewhere.
    """
    if xp is np or x.dtype not in (np.float32, np.float64) or not on_cpu():
        return x
    return jax.lax.reduce_precision(x, np.finfo(x.dtype).nexp, np.finfo(x.dtype).nmant)


def not_finite(*arrays: Array, **_: object) -> bool:
    return not all([np.isfinite(x).all() for x in arrays])
