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
from tfmini._core.op import Op
from tfmini._core.sizes import Shape, show
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.arguments import checked_dtype, count_in, typed
from tfmini._ops.array import create
from tfmini._ops.array.cast import cast
from tfmini._ops.array.checked import checker
from tfmini._ops.array.create import get_static_value, ones_like, zeros
from tfmini._ops.array.gather import as_indices, take
from tfmini._ops.array.join import concat, unstack
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.select import select
from tfmini._ops.array.shapes import ensure_shape, shape, size_along, view
from tfmini._ops.array.split import split
from tfmini._ops.debugging.assertions import assert_non_negative
from tfmini._ops.linalg.matmul import MOVE_AXES
from tfmini._ops.math.arithmetic import for_true_division
from tfmini._ops.math.cumulative import cumprod
from tfmini._ops.math.elementwise import maximum, minimum
from tfmini._ops.math.reductions import reduce_max, reduce_prod
from tfmini._ops.math.rounding import floor
from tfmini._ops.math.segments import unsorted_segment_max, unsorted_segment_sum
from tfmini._ops.math.sorting import argsort
from tfmini._ops.random.bits import WHOLE
from tfmini._ops.runs import require, tally


def _flattening(op: str, argument: str) -> Op:
    """A view of the data with one axis in place of those that the integers cover."""

    def rule(data: Value, ids: Value) -> Shape:
        row = rules.under_ids(data.shape, ids.shape, ("data", argument))
        return None if row is None else (math.prod(ids.shape or ()), *row)

    return view(op, rule, f"{op}_rows", data=ANY, **{argument: SHAPE_OF})


_DEALT = _flattening("dynamic_partition", "partitions")
_WOVEN = _flattening("dynamic_stitch", "indices")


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
    rows, ids = _DEALT(data, ids), cast(reshape(typed(op, "partitions", ids, INDEX), [-1]), int64)
    outside = f"{op}: `partitions` has {{}}, but must be in [0, {{}})."
    require((ids >= 0) & (ids < count), outside, ids, count)
    ordered = take(rows, argsort(ids), 0)
    return split(ordered, tally(ids, count), num=count)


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


_FLAT = Op(
    "unravel_index", {"indices": INTEGER, "dims": INTEGER}, _unravel_rule, id="unravel_input"
)


@dispatchable
def unravel_index(indices: Operand, dims: Operand, name: str | None = None) -> Tensor:
    """The coordinates in a shape of positions in its flattened form, with a row for each axis.

    >>> tf.unravel_index([1, 5], [2, 3]).numpy().tolist()
    [[0, 1], [1, 2]]
    """
    given, sizes = as_tensors("unravel_index", indices=indices, dims=dims)
    flat, sizes = cast(_FLAT(given, sizes), int64), cast(ensure_shape(sizes, [None]), int64)
    count, sizes = reduce_prod(maximum(sizes, 0)), maximum(sizes, 1)
    outside = "unravel_index: `indices` has {}, but `dims` holds {} elements."
    require((flat >= 0) & (flat < count), outside, flat, count)
    found = flat[..., None] // cumprod(sizes, exclusive=True, reverse=True) % sizes
    return cast(MOVE_AXES(found, source=(-1,), destination=(0,)), given.dtype)


def _range_rule(values: Value, limits: Value, *, nbins: Shape) -> Shape:
    rules.merge(limits.shape, (2,), "`value_range` and (least, greatest)")
    count_in(nbins, "nbins", 1)
    return values.shape


_BINNED = checker("histogram_fixed_width", _range_rule, ("nbins",), values=REAL, value_range=REAL)


def _bins(values: Operand, value_range: Operand, nbins: Operand, wide: DType | None) -> Tensor:
    x, limits = as_tensors(_BINNED.name, values=values, value_range=value_range)
    x, wide = _BINNED(x, limits, nbins=nbins), wide or for_true_division(x).dtype
    low, high = unstack(cast(ensure_shape(limits, [2]), wide))
    require(low < high, f"{_BINNED.name}: `value_range` is [{{}}, {{}}], but must rise.", low, high)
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
