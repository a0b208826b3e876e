"""cast, the one way from a dtype to another."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from tfmini._core import rows
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import elementwise_dispatchable
from tfmini._core.dtypes import ANY, DType, as_dtype, float32, float64, int64
from tfmini._core.errors import ArgumentError, UnimplementedError
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value


def _cast_rule(x: Value, *, dtype: DType) -> Value:
    if x.dtype.is_on_host or dtype.is_on_host:
        raise UnimplementedError(
            f"{x.dtype.name} cannot be cast to {dtype.name}. Use tf.strings.to_number or "
            "tf.as_string."
        )
    return Value(dtype, x.shape)


def _cast_kernel(xp: Namespace, x: Array, *, dtype: DType) -> Array:
    if dtype.is_bool:
        return x != 0
    if x.dtype.kind == "c" and not dtype.is_complex:
        x = x.real
    if dtype.is_integer and x.dtype.kind not in "biu":
        return _truncate(xp, x, dtype)
    return as_numbers(xp, x, dtype.numpy) if x.dtype == bool else x.astype(dtype.numpy)


def as_numbers(xp: Namespace, mask: Array, dtype: np.dtype) -> Array:
    """Ones and zeros. XLA turns a product with a converted mask into a choice, which loses NaN."""
    if xp is np or dtype.kind in "iu":
        return mask.astype(dtype)
    return xp.where(mask, np.ones((), dtype), np.zeros((), dtype))


def _truncate(xp: Namespace, x: Array, dtype: DType) -> Array:
    """Floats to integers as TensorFlow has it on x86, where XLA would saturate."""
    wide: Any = np.dtype(np.int64 if dtype.size == 8 or dtype.name == "uint32" else np.int32)
    x = x if x.dtype == np.float64 else x.astype(np.float32)
    limit = -float(np.iinfo(wide).min)
    fits = abs(x) < limit
    result = xp.where(fits, xp.where(fits, x, 0).astype(wide), wide.type(-int(limit)))
    if dtype.name == "uint64":
        high = (x >= limit) & (x < 2 * limit)
        return xp.where(high, xp.where(high, x, 0).astype(np.uint64), result.astype(np.uint64))
    return result.astype(dtype.numpy)


def _cast_elements(xp: Namespace, x: Array, *, dtype: DType) -> Array:
    return x if dtype.name in ("int32", "int64") else None


_CAST: Op = Op(
    "cast",
    {"x": ANY},
    _cast_rule,
    _cast_kernel,
    gradients=[lambda g, _, x, *, dtype: _CAST(g, dtype=x.dtype)],
    elements=_cast_elements,
    rows=rows.apart,
)


def _with_all_digits(x: Operand, target: DType) -> Tensor:
    """Python's numbers have more digits than the dtypes that they get by default."""
    if target.real_dtype.size == 8 and isinstance(x, int | float | list | tuple):
        for dtype in (target, int64, float64):
            with contextlib.suppress(ArgumentError):
                return as_tensor(x, dtype)
    return as_tensor(x, op="cast", argument="x")


@elementwise_dispatchable
def cast(x: Operand, dtype: object, name: str | None = None) -> Tensor:
    """Convert to another dtype. Fractions are cut off, and integers wrap.

    >>> tf.cast([1.7, -1.7], tf.int32).numpy().tolist()
    [1, -1]
    """
    dtype = as_dtype(dtype)
    x = x if isinstance(x, Tensor) else _with_all_digits(x, dtype)
    return x if x.dtype is dtype else _CAST(x, dtype=dtype)


def in_32_bits(x: Tensor) -> Tensor:
    """A 16-bit float tensor as float32, and any other as it is."""
    return cast(x, float32) if x.dtype.is_floating and x.dtype.size == 2 else x
