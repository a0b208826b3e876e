"""Subscripts, gathers and masks of ragged tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tfmini._core.context import context
from tfmini._core.dispatch import dispatch_for, dispatchable
from tfmini._core.dtypes import DType
from tfmini._core.dtypes import bool as bool_
from tfmini._core.errors import ArgumentError, ShapeError, brief
from tfmini._core.indices import static_int
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops import runs
from tfmini._ops.array import masks
from tfmini._ops.array.cast import cast
from tfmini._ops.array.create import zeros
from tfmini._ops.array.gather import as_indices, gather, gather_nd, take
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.select import select
from tfmini._ops.math.clip import clip_by_value
from tfmini._ops.math.elementwise import maximum
from tfmini._ops.ragged.partition import RowPartition, uniform
from tfmini._ops.ragged.tensor import (
    Ragged,
    RaggedOperand,
    RaggedTensor,
    as_ragged_or_tensor,
    axis_of,
    common_splits_dtype,
    rank_of,
    row_count,
    with_ragged_rank,
)
from tfmini._ops.runs import Count, require

_ALL = slice(None)


class RowIndexError(ShapeError, IndexError):
    """There is no such row. TensorFlow raises an IndexError eagerly."""


def take_rows(x: Ragged, ids: Tensor) -> Any:
    """The rows of `x` that a vector of ids names, which are surely in range."""
    if not isinstance(x, RaggedTensor):
        return take(x, ids, 0)
    starts = take(x.row_splits, ids, 0)
    places, splits = runs.spans(starts, take(x.row_splits, ids + 1, 0) - starts)
    return RaggedTensor(take_rows(x.values, places), RowPartition(splits, x._rows._width))


def _checked_rows(x: Ragged, ids: Tensor, op: str) -> Ragged:
    count = row_count(x, ids.dtype)
    outside = f"{op}: `indices` has {{}}, which is out of range for {{}} rows."
    require((ids >= 0) & (ids < count), outside, ids, count)
    return take_rows(x, ids)


def within_rows(
    x: RaggedTensor, starts: Count, lengths: Tensor, step: Count = 1, width: Count | None = None
) -> RaggedTensor:
    """Of each row, `lengths` items from `starts` on."""
    places, splits = runs.spans(x.row_starts() + starts, lengths, step)
    return RaggedTensor(take_rows(x.values, places), RowPartition(splits, width))


def _between(x: Ragged, start: Tensor, stop: Tensor) -> Ragged:
    if not isinstance(x, RaggedTensor):
        return x[start:stop]
    splits = x.row_splits[start : stop + 1]
    first = splits[0]
    rows = RowPartition(splits - first, x._rows._width)
    return RaggedTensor(_between(x.values, first, splits[-1]), rows)


def grouped(x: Ragged, count: Count, width: Count, dtype: DType | None = None) -> RaggedTensor:
    """The rows of `x` in `count` groups of `width`."""
    return RaggedTensor(x, uniform(count, width, dtype or common_splits_dtype(x)))


def subscript(x: RaggedTensor, key: object) -> Ragged:
    keys = list(key) if isinstance(key, list | tuple) else [key]
    used = sum(each is not None and each is not ... for each in keys)
    gaps = [at for at, each in enumerate(keys) if each is ...]
    if len(gaps) > 1 or used > (x.shape.rank or used):
        raise RowIndexError(f"subscript: {brief(key)} has too many items for shape {x.shape}.")
    for at in gaps:
        keys[at : at + 1] = [_ALL] * (rank_of(x, "subscript") - used) if keys[at + 1 :] else []
    return _from_first_axis(x, keys)


def _index(key: Any, size: Count, dtype: DType) -> Count:
    index = runs.as_count(key, dtype, "subscript", "an index")
    message = "subscript: the index {} is out of range for an axis of size {}."
    try:
        require((index >= -size) & (index < size), message, index, size)
    except ShapeError as error:
        raise RowIndexError(str(error)) from None
    return index + size * (index < 0 if isinstance(index, int) else cast(index < 0, dtype))


def _from_first_axis(x: Ragged, keys: list[Any]) -> Ragged:
    if not keys or not isinstance(x, RaggedTensor):
        return x[tuple(keys)] if keys else x
    key, *rest = keys
    dtype = x._rows.dtype
    if key is None:
        inner = _from_first_axis(x, rest)
        if not isinstance(inner, RaggedTensor) and inner.ndim == 0:
            return inner[None]
        return grouped(inner, 1, row_count(inner), dtype)
    if isinstance(key, slice):
        chosen = x if _is_all(key) else take_rows(x, runs.counting(x._rows._count())[key])
        return _from_second_axis(chosen, rest)
    row = _index(key, x._rows._count(), dtype)
    items = _between(x.values, x.row_splits[row], x.row_splits[row + 1])
    width = x._rows.static_uniform_row_length
    if width is not None and context.graph is not None:
        items = take_rows(items, runs.counting(width))  # whose number is static
    return _from_first_axis(items, rest)


def _is_all(key: slice) -> bool:
    return key.start is None and key.stop is None and key.step is None


def _from_second_axis(x: Ragged, keys: list[Any]) -> Ragged:
    if not keys or not isinstance(x, RaggedTensor):
        return x[(_ALL, *keys)] if keys else x
    key, *rest = keys
    dtype = x._rows.dtype
    if key is None:
        return grouped(_from_second_axis(x, rest), x._rows._count(), 1, dtype)
    if isinstance(key, slice):
        x = x if _is_all(key) else _sliced_rows(x, key)
        return RaggedTensor(_from_second_axis(x.values, rest), x._rows)
    if x._rows._width is None:
        raise ShapeError(
            f"subscript: the index {brief(key)} is into a ragged axis, where some rows may lack "
            "it. Write a slice, such as x[:, :1], or use tf.gather with batch_dims=1."
        )
    column = _index(key, x._rows._width, dtype)
    return _from_second_axis(take_rows(x.values, x.row_starts() + column), rest)


def _sliced_rows(x: RaggedTensor, key: slice) -> RaggedTensor:
    dtype = x._rows.dtype
    start, stop, step = (
        None if each is None else runs.as_count(each, dtype, "subscript", "a bound of the slice")
        for each in (key.start, key.stop, key.step)
    )
    stride = 1 if step is None else step
    require(stride != 0, "subscript: the step of a slice cannot be 0.")
    back = int(stride < 0) if isinstance(stride, int) else cast(stride < 0, dtype)

    def bound(given: Count, sizes: Tensor) -> Tensor:
        given = max(dtype.min // 2, min(given, dtype.max // 2)) if isinstance(given, int) else given
        return clip_by_value(select(given < 0, sizes + given, given), -back, sizes - back)

    def extent(sizes: Tensor) -> tuple[Tensor, Tensor]:
        first = (sizes - 1) * back if start is None else bound(start, sizes)
        end = sizes - (sizes + 1) * back if stop is None else bound(stop, sizes)
        return first, maximum(-((first - end) // stride), 0)

    width = x._rows.uniform_row_length()
    new = None if width is None else runs.as_count(extent(width)[1], dtype, "subscript", "size")
    return within_rows(x, *extent(x._rows.row_lengths()), stride, new)


def _indices(indices: RaggedOperand, op: str) -> Ragged:
    return indices if isinstance(indices, RaggedTensor) else as_indices(indices, op)


def _each(indices: Ragged, rank: int, find: Callable[..., Ragged], dtype: DType) -> Ragged:
    """`find` of the items along the first `rank` axes of `indices`, nested as those are."""
    if rank == 0:
        return find(indices[None])[0]
    if rank == 1:
        return find(indices)
    rows = with_ragged_rank(indices, 1, dtype)
    return RaggedTensor._checked("", _each(rows.values, rank - 1, find, dtype), rows._rows, False)


def _positions(x: RaggedTensor, rows: Tensor, columns: Tensor, op: str) -> Tensor:
    """Where in `x.values` the items at these coordinates are."""
    lengths, columns = gather(x._rows.row_lengths(), rows), cast(columns, x._rows.dtype)
    outside = f"{op}: `indices` has {{}}, which is out of range for a row of {{}}."
    require((columns >= 0) & (columns < lengths), outside, columns, lengths)
    return take(x.row_splits, rows, 0) + columns


def _gathered(x: Ragged, indices: Ragged, axis: int, batch: int) -> Ragged:
    if not isinstance(x, RaggedTensor) and not isinstance(indices, RaggedTensor):
        return gather(x, indices, axis=axis, batch_dims=batch)
    dtype, rank = common_splits_dtype(x, indices), rank_of(indices, "gather")
    if axis == 0:
        if isinstance(indices, RaggedTensor):
            return indices.with_flat_values(_gathered(x, indices.flat_values, 0, 0))
        return _each(indices, rank, lambda ids: _checked_rows(x, ids, "gather"), dtype)
    x = with_ragged_rank(x, 1, dtype)
    if batch > 1:
        indices = with_ragged_rank(indices, 1, dtype)
        x._rows._require_same(indices._rows, "gather", "`params` and `indices`")
        return x.with_values(_gathered(x.values, indices.values, axis - 1, batch - 1))
    count = x._rows._count()
    if batch:
        found = row_count(indices, dtype)
        require(found == count, "gather: `params` has {} rows, and `indices` {}.", count, found)
    if axis > 1:
        indices = take_rows(indices, x.value_rowids()) if batch else indices
        return x.with_values(_gathered(x.values, indices, axis - 1, batch))
    if not batch:
        indices, rank = take_rows(indices[None], zeros([count], dtype)), rank + 1
    rows, inner = runs.counting(count, dtype), indices
    for _ in range(rank - 1):
        level = with_ragged_rank(inner, 1, dtype)
        rows, inner = take(rows, level.value_rowids(), 0), level.values
    assert isinstance(inner, Tensor)
    places = _positions(x, rows, inner, "gather")
    if isinstance(indices, Tensor):
        return _gathered(x.values, reshape(places, runs.sizes_of(indices)), 0, 0)
    flat = reshape(places, runs.sizes_of(indices.flat_values))
    return _gathered(x.values, indices.with_flat_values(flat), 0, 0)


@dispatch_for(gather, RaggedTensor)
def _gather(params: Any, indices: Any, validate_indices: Any, axis: Any, batch_dims: Any) -> Ragged:
    x, ids = as_ragged_or_tensor(params, "gather", "params"), _indices(indices, "gather")
    may_be_all = static_int(batch_dims, "gather", "batch_dims") >= 0
    batch = axis_of(ids, batch_dims, "gather", "batch_dims", new=may_be_all)
    axis = axis_of(x, batch if axis is None else axis, "gather")
    if axis < batch:
        raise ShapeError(f"gather: `axis` is {axis}, but cannot be below `batch_dims`, {batch}.")
    return _gathered(x, ids, axis, batch)


@dispatch_for(gather_nd, RaggedTensor)
def _gather_nd(
    params: RaggedOperand, indices: RaggedOperand, batch_dims: int, bad_indices_policy: str
) -> Ragged:
    op = "gather_nd"
    x, ids = as_ragged_or_tensor(params, op, "params"), _indices(indices, op)
    if batch_dims or bad_indices_policy not in ("", "DEFAULT", "ERROR"):
        raise ArgumentError(f"{op}: ragged tensors take no `batch_dims` or `bad_indices_policy`.")
    rank, dtype = rank_of(ids, op), common_splits_dtype(x, ids)
    depth = ids.shape[-1] if rank else None
    if depth is None or depth > rank_of(x, op):
        raise ShapeError(
            f"{op}: `indices` has shape {ids.shape}, but its last size must be known, and at most "
            f"the rank of `params`, whose shape is {x.shape}."
        )

    def find(coordinates: Tensor) -> Ragged:
        if not isinstance(x, RaggedTensor):
            return gather_nd(x, coordinates)
        if not depth:
            return take_rows(x[None], zeros([runs.length(coordinates)], dtype))
        inner: Ragged = x
        at = coordinates[:, 0]
        for axis in range(1, depth):
            level = with_ragged_rank(inner, 1, dtype)
            inner, at = level.values, _positions(level, at, coordinates[:, axis], op)
        return _checked_rows(inner, at, op)

    return _each(ids, rank - 1, find, dtype)


@dispatchable
def boolean_mask(data: RaggedOperand, mask: RaggedOperand, name: str | None = None) -> Ragged:
    """The items where `mask` holds, each in its row. `mask` covers the first axes of `data`.

    >>> tf.ragged.boolean_mask([[1, 2], [3, 4]], [[True, False], [True, True]])
    <tf.RaggedTensor [[1], [3, 4]]>
    """
    op = "boolean_mask"
    x, keep = as_ragged_or_tensor(data, op, "data"), as_ragged_or_tensor(mask, op, "mask", bool_)
    if keep.dtype is not bool_ or not 0 < rank_of(keep, op) <= (x.shape.rank or rank_of(keep, op)):
        raise ShapeError(
            f"{op}: `mask` is {keep.dtype.name} of shape {keep.shape}, but must be bool, and have "
            f"the first axes of `data`, whose shape is {x.shape}."
        )
    if isinstance(keep, Tensor) and keep.ndim == 1:
        found, count = runs.length(keep), row_count(x)
        require(found == count, f"{op}: `mask` has {{}} items for {{}} rows.", found, count)
        return take_rows(x, masks.boolean_mask(runs.counting(count), keep))
    dtype = common_splits_dtype(x, keep)
    x, keep = with_ragged_rank(x, 1, dtype), with_ragged_rank(keep, 1, dtype)
    x._rows._require_same(keep._rows, op, "`data` and `mask`")
    splits = x.row_splits
    if keep.values.shape.rank == 1:
        splits = take(runs.splits_of(cast(keep.flat_values, dtype)), splits, 0)
    values = boolean_mask(x.values, keep.values)
    return RaggedTensor._checked(op, values, RowPartition(splits), False)


@dispatch_for(masks.boolean_mask, RaggedTensor)
def _boolean_mask(tensor: RaggedOperand, mask: RaggedOperand, axis: Operand) -> Ragged:
    keep = as_ragged_or_tensor(mask, "boolean_mask", "mask")
    if axis or not keep.shape.rank:
        return NotImplemented
    kept = boolean_mask(tensor, keep)
    return kept.merge_dims(0, keep.shape.rank - 1) if isinstance(kept, RaggedTensor) else kept
