"""Tensors made by counting: one_hot, sequence_mask, eye, linspace and meshgrid."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfmini._core import dtypes, rules
from tfmini._core.convert import as_tensor, as_tensors
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import ANY, INDEX, INEXACT, DType, DTypeLike, as_dtype
from tfmini._core.errors import ArgumentError, ShapeError, must_be
from tfmini._core.indices import static_int
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.rows import Rows
from tfmini._core.sizes import KnownShape, Shape, is_known, show
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.arguments import count_in, one_of
from tfmini._ops.array import create
from tfmini._ops.array.broadcast import sum_like
from tfmini._ops.array.cast import cast
from tfmini._ops.array.gather import as_indices
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.scatter import as_positions
from tfmini._ops.array.shapes import expand_dims, size_along
from tfmini._ops.array.tile import broadcast_to
from tfmini._ops.math.arithmetic import for_true_division, quotient
from tfmini._ops.math.elementwise import maximum
from tfmini._ops.math.precision import rounded_once
from tfmini._ops.math.reduce import reduce_sum
from tfmini._ops.math.reductions import reduce_max


def _one_hot_rule(indices: Value, on: Value, off: Value, *, depth: Shape, axis: int) -> Value:
    size = count_in(depth, "depth")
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
    rows=lambda *_, depth, **__: Rows(ordered=depth, sized=True),
)


@dispatchable
def one_hot(
    indices: Operand,
    depth: Operand,
    on_value: Operand | None = None,
    off_value: Operand | None = None,
    axis: Operand | None = None,
    dtype: DTypeLike = None,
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
    if len(given) < 2 and dtype.is_on_host:
        raise ArgumentError("one_hot: strings need both `on_value` and `off_value`.")
    on = given["on_value"] if "on_value" in given else as_tensor(np.ones((), dtype.numpy))
    off = given["off_value"] if "off_value" in given else as_tensor(np.zeros((), dtype.numpy))
    axis = -1 if axis is None else static_int(axis, "one_hot", "axis")
    return _ONE_HOT(as_indices(indices, "one_hot"), on, off, depth=depth, axis=axis)


@dispatchable
def sequence_mask(
    lengths: Operand,
    maxlen: Operand | None = None,
    dtype: DTypeLike = dtypes.bool,
    name: str | None = None,
) -> Tensor:
    """A new last axis that is true at the first `lengths` of `maxlen` steps, or of the longest's.

    >>> tf.sequence_mask([1, 2], 3).numpy().tolist()
    [[True, False, False], [True, True, False]]
    """
    lengths = as_tensor(lengths, op="sequence_mask", argument="lengths")
    if maxlen is None:
        known = create.get_static_value(lengths) if lengths.dtype.is_numeric else None
        maxlen = maximum(reduce_max(lengths), 0) if known is None else np.max(known, initial=0)
    maxlen = as_tensor(maxlen, op="sequence_mask", argument="maxlen")
    if maxlen.ndim or not (maxlen.dtype.is_integer or maxlen.dtype.is_floating):
        raise must_be("sequence_mask", "maxlen", maxlen, "one number")
    if maxlen.dtype.is_integer and (maxlen.dtype, lengths.dtype) != (dtypes.int32, dtypes.int32):
        maxlen = cast(maxlen, dtypes.int64)
    mask = create.range(maxlen, dtype=maxlen.dtype) < expand_dims(cast(lengths, maxlen.dtype), -1)
    return mask if dtype is None else cast(mask, dtype)


def _eye_rule(*, num_rows: Shape, num_columns: Shape, batch_shape: Shape, dtype: DType) -> Value:
    if dtype.is_on_host:
        raise ArgumentError(f"`dtype` is {dtype.name}, which has no 1.")
    matrix = count_in(num_rows, "num_rows"), count_in(num_columns, "num_columns")
    batch = rules.as_sizes(batch_shape, "batch_shape")
    return Value(dtype, None if batch is None else (*batch, *matrix))


def _eye_kernel(xp: Namespace, *, dtype: DType, **sizes: KnownShape) -> Array:
    matrix = xp.eye(*sizes["num_rows"], *sizes["num_columns"], dtype=dtype.numpy)
    return xp.broadcast_to(matrix, (*sizes["batch_shape"], *matrix.shape))


_EYE = Op("eye", {}, _eye_rule, _eye_kernel, indices=("num_rows", "num_columns", "batch_shape"))


@dispatchable
def eye(
    num_rows: Operand,
    num_columns: Operand | None = None,
    batch_shape: Operand | None = None,
    dtype: DTypeLike = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """Matrices with ones on the diagonal and zeros elsewhere.

    >>> tf.eye(2, 3, dtype=tf.int32).numpy().tolist()
    [[1, 0, 0], [0, 1, 0]]
    """
    columns = num_rows if num_columns is None else num_columns
    batch = () if batch_shape is None else batch_shape
    return _EYE(num_rows=num_rows, num_columns=columns, batch_shape=batch, dtype=as_dtype(dtype))


def _linspace_rule(start: Value, stop: Value, *, num: Shape, axis: Shape) -> Shape:
    count, position = count_in(num, "num"), rules.only(axis, "axis")
    sizes = rules.elementwise(start, stop)
    if sizes is None or not is_known(position):
        return None if sizes is None else rules.unknown_sizes(len(sizes) + 1)
    position = rules.axis_in(position, sizes, new=True)
    return (*sizes[:position], count, *sizes[position:])


def _linspace_kernel(
    xp: Namespace, start: Array, stop: Array, *, num: tuple[int], axis: tuple[int]
) -> Array:
    last = max(num[0] - 1, 1)
    delta = quotient(xp, stop - start, xp.asarray(last, start.dtype))
    steps = xp.arange(num[0]).reshape(-1, *[1] * delta.ndim)
    inside = start + steps.astype(start.dtype) * delta
    result = xp.where(steps == 0, start, xp.where(steps == last, stop, inside))
    return xp.moveaxis(result, 0, axis[0])


def _linspace_pullback(gs: Any, _: object, ends: Any, wanted: object, **attrs: Any) -> list[Tensor]:
    rising = _LINSPACE(create.zeros_like(ends[0]), create.ones_like(ends[1]), **attrs)
    return [
        sum_like(reduce_sum(gs[0] * weights, attrs["axis"]), end)
        for weights, end in zip((1 - rising, rising), ends)
    ]


_LINSPACE: Op = Op(
    "linspace",
    {"start": INEXACT, "stop": INEXACT},
    _linspace_rule,
    rounded_once(_linspace_kernel),
    indices=("num", "axis"),
    pullback=_linspace_pullback,
)


@dispatchable
def linspace(
    start: Operand, stop: Operand, num: object, name: str | None = None, axis: Operand | None = 0
) -> Tensor:
    """`num` evenly spaced numbers from exactly `start` to exactly `stop`, along a new axis.

    >>> tf.linspace(0.0, 1.0, 3).numpy().tolist()
    [0.0, 0.5, 1.0]
    """
    ends = as_tensors("linspace", start=start, stop=stop)
    if ends[0].dtype is ends[1].dtype:
        ends = [for_true_division(x) for x in ends]
    return _LINSPACE(*ends, num=num, axis=axis)


@dispatchable
def meshgrid(*args: Operand, indexing: str = "xy", name: str | None = "meshgrid") -> list[Tensor]:
    """Each vector along an axis of its own, repeated to fill one grid. "xy" swaps the first two.

    >>> [grid.numpy().tolist() for grid in tf.meshgrid([1, 2], [7])]
    [[[1, 2]], [[7, 7]]]
    """
    one_of("meshgrid", "indexing", indexing, ("xy", "ij"))
    vectors = [reshape(as_tensor(x, op="meshgrid", argument="args"), [-1]) for x in args]
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    sizes = [size_along(vectors[axis], 0) for axis in axes]
    return [
        broadcast_to(reshape(x, [n if i == axis else 1 for i, n in enumerate(sizes)]), sizes)
        for x, axis in zip(vectors, axes)
    ]
