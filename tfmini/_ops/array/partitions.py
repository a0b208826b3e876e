"""Dealing rows out and weaving them together, and coordinates and histograms of flat values."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tfmini._core import dtypes, rules
from tfmini._core.convert import as_tensors
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import ANY, INDEX, INTEGER, REAL, SHAPE_OF, DType, DTypeLike, int32, int64
from tfmini._core.errors import ArgumentError, ShapeError
from tfmini._core.indices import static_int
from tfmini._core.op import Array, Check, Fault, Namespace, Op
from tfmini._core.sizes import Shape, show
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.arguments import checked_dtype, count_in, fault_in
from tfmini._ops.array import create
from tfmini._ops.array.cast import cast
from tfmini._ops.array.checked import checker
from tfmini._ops.array.create import get_static_value, ones_like, zeros
from tfmini._ops.array.gather import as_indices, take
from tfmini._ops.array.join import concat, unstack
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.scatter import out_of_range
from tfmini._ops.array.select import select
from tfmini._ops.array.shapes import ensure_shape, shape, size_along, view, view_gradient
from tfmini._ops.array.split import split
from tfmini._ops.debugging.assertions import assert_non_negative
from tfmini._ops.linalg.matmul import MOVE_AXES
from tfmini._ops.math.arithmetic import for_true_division
from tfmini._ops.math.cumulative import cumprod
from tfmini._ops.math.elementwise import maximum, minimum
from tfmini._ops.math.reductions import reduce_max
from tfmini._ops.math.rounding import floor
from tfmini._ops.math.segments import unsorted_segment_max, unsorted_segment_sum
from tfmini._ops.math.sorting import argsort
from tfmini._ops.random.bits import WHOLE


def _partition_rule(data: Value, ids: Value, **_: int) -> Shape:
    if data.shape is None or ids.shape is None:
        return None
    if not rules.compatible(ids.shape, data.shape[: len(ids.shape)]):
        raise ShapeError(
            f"the integers have shape {show(ids.shape)}, but that must be how the shape of `data`, "
            f"{show(data.shape)}, begins."
        )
    return (math.prod(ids.shape), *data.shape[len(ids.shape) :])


def _find_bad_partition(xp: Namespace, data: Value, ids: Array, *, count: int) -> Fault:
    return fault_in(out_of_range(ids, count), "partitions", ids, f"must be in [0, {count}).")


# Each gives the data with one axis in place of those that the integers cover.
_DEALT = Op(
    "dynamic_partition",
    {"data": ANY, "partitions": INDEX},
    _partition_rule,
    gradients=[view_gradient],
    check=Check((1,), _find_bad_partition),
    id="dynamic_partition_rows",
)
_WOVEN = view("dynamic_stitch", _partition_rule, "dynamic_stitch_rows", data=ANY, indices=SHAPE_OF)


@dispatchable
def dynamic_partition(
    data: Operand, partitions: Operand, num_partitions: int, name: str | None = None
) -> list[Tensor]:
    """For each number below `num_partitions`, the slices of `data` that `partitions` gives it.

    >>> [part.numpy().tolist() for part in tf.dynamic_partition([7, 8, 9], [1, 0, 1], 2)]
    [[8], [7, 9]]
    """
    op, ids = _DEALT.name, as_indices(partitions, _DEALT.name, "partitions")
    count = static_int(num_partitions, op, "num_partitions")
    if count < 1:
        raise ArgumentError(f"{op}: `num_partitions` is {count}, but must be positive.")
    rows, ids = _DEALT(data, ids, count=count), reshape(ids, [-1])
    ordered = take(rows, argsort(ids), 0)
    return split(ordered, unsorted_segment_sum(ones_like(ids, int64), ids, count), num=count)


@dispatchable
def dynamic_stitch(
    indices: Sequence[Operand], data: Sequence[Operand], name: str | None = None
) -> Tensor:
    """Rows at their `indices`, from several tensors. The last of equal indices wins; gaps are 0.

    >>> tf.dynamic_stitch([[1], [0, 2]], [[8], [7, 9]]).numpy().tolist()
    [7, 8, 9]
    """
    op = _WOVEN.name
    if len(indices) != len(data) or not len(data):
        raise ArgumentError(
            f"{op}: `indices` lists {len(indices)} tensors and `data` {len(data)}. Give as many, "
            "and one or more."
        )
    ids = [as_indices(each, op) for each in indices]
    parts = as_tensors(op, **{f"data[{i}]": part for i, part in enumerate(data)})
    rows = concat([_WOVEN(part, its) for part, its in zip(parts, ids)], 0)
    places = concat([reshape(cast(each, int64), [-1]) for each in ids], 0)
    known = [get_static_value(each) for each in ids]
    if all(each is not None for each in known):
        count: int | Tensor = max(int(np.max(each, initial=-1)) for each in known) + 1
    else:
        count = maximum(reduce_max(places), -1) + 1
    assert_non_negative(places, f"{op}: `indices` cannot be negative")
    numbers = create.range(1, size_along(places, 0) + 1, dtype=int64)  # row 0 stands for none
    rows = concat([zeros(concat([[1], shape(rows)[1:]], 0), rows.dtype), rows], 0)
    return take(rows, maximum(unsorted_segment_max(numbers, places, count), 0), 0)


def _unravel_rule(indices: Value, dims: Value) -> Shape:
    rules.with_rank(dims.shape, 1, "dims")
    if indices.shape is not None and len(indices.shape) > 1:
        raise ShapeError(
            f"`indices` must be a scalar or a vector, but has shape {show(indices.shape)}."
        )
    return indices.shape


def _find_bad_position(xp: Namespace, indices: Array, dims: Array) -> Fault:
    count = xp.maximum(dims, 0).astype(np.int64).prod()
    return Fault(
        (indices < 0) | (indices >= count),
        lambda at, found, count: (
            f"`indices`{at or ''} = {found}, but `dims` holds {count} elements."
        ),
        (indices, count),
    )


_FLAT = Op(
    "unravel_index",
    {"indices": INTEGER, "dims": INTEGER},
    _unravel_rule,
    check=Check((0, 1), _find_bad_position),
    id="unravel_index_input",
)


@dispatchable
def unravel_index(indices: Operand, dims: Operand, name: str | None = None) -> Tensor:
    """The coordinates in a shape of positions in its flattened form, with a row for each axis.

    >>> tf.unravel_index([1, 5], [2, 3]).numpy().tolist()
    [[0, 1], [1, 2]]
    """
    flat, sizes = as_tensors("unravel_index", indices=indices, dims=dims)
    flat, sizes = _FLAT(flat, sizes), maximum(ensure_shape(sizes, [None]), 1)
    steps = cumprod(cast(sizes, int64), exclusive=True, reverse=True)
    found = cast(flat, int64)[..., None] // steps % cast(sizes, int64)
    return cast(MOVE_AXES(found, source=(-1,), destination=(0,)), flat.dtype)


def _range_rule(values: Value, limits: Value, *, nbins: Shape) -> Shape:
    rules.merge(limits.shape, (2,), "`value_range` and (least, greatest)")
    count_in(nbins, "nbins", 1)
    return values.shape


def _find_empty_range(xp: Namespace, values: Value, limits: Array, *, nbins: Shape) -> Fault:
    return Fault(
        ~(limits[0] < limits[1]),
        lambda _, low, high: f"`value_range` is [{low}, {high}], but must rise.",
        (limits[0], limits[1]),
    )


_RANGED = {"values": REAL, "value_range": REAL}
_BINNED = checker(
    "histogram_fixed_width", _range_rule, ("nbins",), Check((1,), _find_empty_range), **_RANGED
)


def _bins(values: Operand, value_range: Operand, nbins: Operand, wide: DType | None) -> Tensor:
    x, limits = as_tensors(_BINNED.name, values=values, value_range=value_range)
    x, wide = _BINNED(x, limits, nbins=nbins), wide or for_true_division(x).dtype
    low, high = unstack(cast(ensure_shape(limits, [2]), wide))
    count, above = cast(reshape(nbins, []), wide), cast(x, wide) - low
    # Both as TensorFlow rounds them.
    places = count * (above / (high - low)) if wide is x.dtype else above / ((high - low) / count)
    return cast(select(places > 0, minimum(floor(places), count - 1), 0), int32)


@dispatchable
def histogram_fixed_width_bins(
    values: Operand,
    value_range: Operand,
    nbins: Operand = 100,
    dtype: DTypeLike = int32,
    name: str | None = None,
) -> Tensor:
    """Each value's bin among `nbins` equal ones. What lies beyond the range goes to the outermost.

    >>> tf.histogram_fixed_width_bins([-1.0, 1.5, 9.0], [0.0, 3.0], 3).numpy().tolist()
    [0, 1, 2]
    """
    return cast(_bins(values, value_range, nbins, None), dtype)


@dispatchable
def histogram_fixed_width(
    values: Operand,
    value_range: Operand,
    nbins: Operand = 100,
    dtype: DTypeLike = int32,
    name: str | None = None,
) -> Tensor:
    """How many values fall in each of `nbins` equal bins.

    >>> tf.histogram_fixed_width([-1.0, 0.5, 9.0], [0.0, 3.0], 3).numpy().tolist()
    [2, 0, 1]
    """
    bins = reshape(_bins(values, value_range, nbins, dtypes.float64), [-1])
    ones = ones_like(bins, checked_dtype(_BINNED.name, dtype, WHOLE))
    return unsorted_segment_sum(ones, bins, nbins)
