"""bitcast: the same bytes as another dtype."""

from __future__ import annotations

import jax
import numpy as np

from tfmini._core import rules
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import NUMBER, DType, as_dtype
from tfmini._core.errors import ArgumentError, ShapeError
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.sizes import Sizes, show
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value


def _recast_shape(sizes: Sizes, old: int, new: int) -> Sizes:
    return sizes if old == new else (*sizes, old // new) if old > new else sizes[:-1]


def _bitcast_rule(x: Value, *, dtype: DType) -> Value:
    if dtype not in NUMBER:
        raise ArgumentError(f"`type` is {dtype.name}, but must be one of {NUMBER}.")
    if x.shape is None:
        return Value(dtype, None)
    parts = dtype.size // x.dtype.size
    if parts > 1 and not (x.shape and rules.compatible(x.shape[-1:], (parts,))):
        raise ShapeError(
            f"it takes {parts} {x.dtype.name} values to make one {dtype.name}, so the last size of "
            f"shape {show(x.shape)} must be {parts}. Use tf.reshape."
        )
    return Value(dtype, _recast_shape(x.shape, x.dtype.size, dtype.size))


def _bitcast_kernel(xp: Namespace, x: Array, *, dtype: DType) -> Array:
    sizes = _recast_shape(x.shape, x.dtype.itemsize, dtype.size)
    if xp is np:
        return np.ascontiguousarray(x).ravel().view(dtype.numpy).reshape(sizes)
    # XLA reinterprets real numbers only.
    x = xp.stack([x.real, x.imag], -1) if x.dtype.kind == "c" else x
    real = dtype.real_dtype.numpy
    x = x.reshape(-1, real.itemsize // x.dtype.itemsize) if real.itemsize > x.dtype.itemsize else x
    x = jax.lax.bitcast_convert_type(x, real)
    return (jax.lax.complex(*x.reshape(-1, 2).T) if dtype.is_complex else x).reshape(sizes)


_BITCAST = Op("bitcast", {"input": NUMBER}, _bitcast_rule, _bitcast_kernel)


@dispatchable
def bitcast(input: Operand, type: object, name: str | None = None) -> Tensor:
    """The same bytes as another dtype. A narrower one adds a last axis, and a wider one takes it.

    >>> tf.bitcast(1.0, tf.uint8).numpy().tolist()
    [0, 0, 128, 63]
    """
    return _BITCAST(input, dtype=as_dtype(type))
