"""Tensors made by counting: one_hot, sequence_mask, eye, linspace and meshgrid."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfmini._core import dtypes, rules
from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import ANY, INDEX, as_dtype
from tfmini._core.errors import ArgumentError, ShapeError
from tfmini._core.indices import static_int
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.sizes import Shape, show
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.gather import as_indices
from tfmini._ops.scatter import as_positions


def _one_hot_rule(indices: Value, on: Value, off: Value, *, depth: Shape, axis: int) -> Value:
    (size,) = rules.as_sizes((rules.only(depth, "depth"),), "depth")
    rules.with_rank(on.shape, 0, "on_value")
    rules.with_rank(off.shape, 0, "off_value")
    if axis < -1 or (indices.shape is not None and axis > len(indices.shape)):
        raise ShapeError(
            f"`axis` {axis} is out of range for `indices` of shape {show(indices.shape)}. Use 0 "
            "to their rank, or -1 for a new last axis."
        )
    if indices.shape is None:
        return Value(on.dtype, None)
    axis %= len(indices.shape) + 1
    return Value(on.dtype, (*indices.shape[:axis], size, *indices.shape[axis:]))


def _one_hot_kernel(
    xp: Namespace, indices: Array, on: Array, off: Array, *, depth: tuple[int], axis: int
) -> Array:
    axis %= indices.ndim + 1
    indices = xp.expand_dims(as_positions(indices), axis)
    places = xp.arange(depth[0], dtype=indices.dtype if depth[0] < 2**31 else np.int64)
    return xp.where(indices == places.reshape(-1, *[1] * (indices.ndim - axis - 1)), on, off)


_ONE_HOT = Op(
    "one_hot",
    {"indices": INDEX, "on_value": ANY, "off_value": ANY},
    _one_hot_rule,
    _one_hot_kernel,
    indices=("depth",),
)


def one_hot(
    indices: Operand,
    depth: Any,
    on_value: Operand = None,
    off_value: Operand = None,
    axis: Any = None,
    dtype: Any = None,
    name: str | None = None,
) -> Tensor:
    """A new axis that is `on_value` at each index and `off_value` elsewhere, or everywhere if the
    index is out of range.

    >>> tf.one_hot([2, -1], 3).numpy().tolist()
    [[0.0, 0.0, 1.0], [0.0, 0.0, 0.0]]
    """
    dtype = None if dtype is None else as_dtype(dtype)
    given = {
        argument: as_tensor(value, hint=dtype, op="one_hot", argument=argument)
        for argument, value in (("on_value", on_value), ("off_value", off_value))
        if value is not None
    }
    dtype = dtype or next((value.dtype for value in given.values()), dtypes.float32)
    for argument, value in given.items():
        if value.dtype is not dtype:
            raise ArgumentError(
                f"one_hot: `{argument}` is {value.dtype.name}, but the result is {dtype.name}. "
                "Give `on_value`, `off_value` and `dtype` one type."
            )
    if len(given) < 2 and dtype.numpy.hasobject:
        raise ArgumentError("one_hot: strings need both `on_value` and `off_value`.")
    on = given["on_value"] if "on_value" in given else as_tensor(np.ones((), dtype.numpy))
    off = given["off_value"] if "off_value" in given else as_tensor(np.zeros((), dtype.numpy))
    axis = -1 if axis is None else static_int(axis, "one_hot", "axis")
    return _ONE_HOT(as_indices(indices, "one_hot"), on, off, depth=depth, axis=axis)
