"""Joining, splitting and rearranging ragged tensors."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from tfmini._core import nest
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatch_for, dispatchable
from tfmini._core.dtypes import int64
from tfmini._core.errors import ArgumentError, ShapeError, brief
from tfmini._core.indices import static_index, static_int
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops import runs
from tfmini._ops.array import join, shapes
from tfmini._ops.array.gather import take
from tfmini._ops.array.reorder import reverse, transpose
from tfmini._ops.array.repeat import repeat
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.split import split
from tfmini._ops.array.tile import tile
from tfmini._ops.ragged.indexing import grouped, take_rows
from tfmini._ops.ragged.partition import RowPartition
from tfmini._ops.ragged.tensor import (
    Ragged,
    RaggedTensor,
    as_ragged_or_tensor,
    axis_of,
    common_splits_dtype,
    rank_of,
    row_count,
    with_ragged_rank,
)
from tfmini._ops.runs import Count, require


def merged(x: Ragged, outer: int, inner: int) -> Ragged:
    """`x` with the axes from `outer` to `inner` as one."""
    if outer == inner:
        return x
    if not isinstance(x, RaggedTensor):
        sizes = [runs.length(x, axis=axis) for axis in range(x.ndim or inner + 1)]
        sizes[outer : inner + 1] = [runs.product(sizes[outer : inner + 1])]
        rest = None if x.ndim else runs.sizes_of(x)[inner + 1 :]
        return reshape(x, sizes if rest is None else join.concat([sizes, rest], 0))
    if outer == 0:
        return merged(x.values, 0, inner - 1)
    if outer > 1:
        return RaggedTensor(merged(x.values, outer - 1, inner - 1), x._rows)
    items = with_ragged_rank(x.values, 1, x._rows.dtype)
    widths = x._rows._width, items._rows._width
    width = None if widths[0] is None or widths[1] is None else widths[0] * widths[1]
    rows = RowPartition(take(items.row_splits, x.row_splits, 0), width)
    return merged(RaggedTensor(items.values, rows), 1, inner - 1)


def _operands(values: object, op: str) -> list[Ragged]:
    given = nest.listed(values)
    if not given:
        raise ArgumentError(f"{op}: `values` is empty. Pass at least one tensor.")
    hint = next((x.dtype for x in given if isinstance(x, RaggedTensor | Tensor)), None)
    found = [as_ragged_or_tensor(x, op, "values", hint) for x in given]
    if len({x.shape.rank for x in found} - {None}) > 1:
        listed = ", ".join(str(x.shape) for x in found)
        raise ShapeError(f"{op}: `values` must have one rank, but have the shapes {listed}.")
    return found


def _joined(values: Sequence[Ragged], axis: int, op: str) -> Ragged:
    if not any(isinstance(x, RaggedTensor) for x in values):
        return join.concat(values, axis)
    dtype = common_splits_dtype(*values)
    parts = [with_ragged_rank(x, 1, dtype) for x in values]
    first, inner = parts[0], [x.values for x in parts]
    if axis > 1:
        for other in parts[1:]:
            first._rows._require_same(other._rows, op, "the `values`")
        return RaggedTensor(_joined(inner, axis - 1, op), first._rows)
    lengths = [x._rows.row_lengths() for x in parts]
    rows = RowPartition(runs.splits_of(join.concat(lengths, 0)))
    whole = RaggedTensor(_joined(inner, 0, op), rows)
    if axis == 0:
        return whole
    count = first._rows._count()
    for other in parts[1:]:
        found = other._rows._count()
        require(found == count, f"{op}: the `values` have {{}} and {{}} rows.", count, found)
    turns = transpose(reshape(runs.counting(count * len(parts)), [len(parts), count]))
    mixed = take_rows(whole, reshape(turns, [-1]))
    return RaggedTensor(mixed.values, RowPartition(mixed.row_splits[:: len(parts)]))


@dispatch_for(join.concat, RaggedTensor)
def _concat(values: object, axis: Operand) -> Ragged:
    parts = _operands(values, "concat")
    axis = axis_of(parts[0], axis, "concat")
    return parts[0] if len(parts) == 1 else _joined(parts, axis, "concat")


@dispatchable
def stack(values: Sequence[Ragged], axis: int = 0, name: str | None = None) -> Ragged:
    """Stack tensors, ragged or not, whose sizes may differ.

    >>> tf.ragged.stack([tf.range(2), tf.range(3)])
    <tf.RaggedTensor [[0, 1], [0, 1, 2]]>
    """
    parts = _operands(values, "stack")
    axis, rank = axis_of(parts[0], axis, "stack", new=True), rank_of(parts[0], "stack")
    dtype = common_splits_dtype(*parts)
    if not any(isinstance(x, RaggedTensor) for x in parts):
        if axis >= max(rank - 1, min(rank, 1)):
            return join.stack(parts, axis)
        parts = [with_ragged_rank(x, 1, dtype) if rank > 1 else x for x in parts]
    if axis == 0:
        counts = as_tensor([row_count(x, dtype) for x in parts], dtype)
        return RaggedTensor(_joined(parts, 0, "stack"), RowPartition(runs.splits_of(counts)))
    return _joined([_expand_dims(x, axis) for x in parts], axis, "stack")


dispatch_for(join.stack, RaggedTensor)(lambda values, axis: stack.__wrapped__(values, axis))  # type: ignore[attr-defined]


@dispatch_for(shapes.expand_dims, RaggedTensor)
def _expand_dims(input: Ragged, axis: Operand) -> Ragged:
    if not isinstance(input, RaggedTensor):
        return shapes.expand_dims(input, axis)
    axis, count = axis_of(input, axis, "expand_dims", new=True), input._rows._count()
    if axis > 1:
        return RaggedTensor(_expand_dims(input.values, axis - 1), input._rows)
    return grouped(input, count, 1) if axis else grouped(input, 1, count)


@dispatch_for(shapes.squeeze, RaggedTensor)
def _squeeze(input: RaggedTensor, axis: Operand) -> Ragged:
    if axis is None:
        raise ShapeError("squeeze: a RaggedTensor needs `axis`.")
    x: Ragged = input
    axes = {axis_of(x, each, "squeeze") for each in static_index(axis, "squeeze", "axis")}
    for each in sorted(axes, reverse=True):
        x = _without_axis(x, each)
    return x


def _without_axis(x: Ragged, axis: int) -> Ragged:
    if not isinstance(x, RaggedTensor):
        return shapes.squeeze(x, axis)
    if axis > 1:
        return RaggedTensor(_without_axis(x.values, axis - 1), x._rows)
    sizes = x._rows.row_lengths() if axis else x._rows._count()
    require(sizes == 1, "squeeze: an axis has size {}, and only one of size 1 can go.", sizes)
    return x.values


@dispatch_for(reverse, RaggedTensor)
def _reverse(tensor: RaggedTensor, axis: Operand) -> Ragged:
    axes = {axis_of(tensor, each, "reverse") for each in static_index(axis, "reverse", "axis")}
    steps = [-1 if each in axes else None for each in range(max(axes, default=0) + 1)]
    return tensor[tuple(slice(None, None, step) for step in steps)]


def _tiled(x: Ragged, times: list[Count]) -> Ragged:
    if not isinstance(x, RaggedTensor):
        return tile(x, times)
    rows, dtype = runs.counting(x._rows._count()), x._rows.dtype
    x = RaggedTensor(_tiled(x.values, [1, *times[2:]]), x._rows)
    again, width = runs.in_dtype(times[1], dtype), x._rows._width
    longer = RowPartition(x.row_splits * again, None if width is None else width * again)
    x = RaggedTensor(take_rows(x, repeat(rows, again)).values, longer)
    return take_rows(x, tile(rows, times[:1]))


@dispatch_for(tile, RaggedTensor)
def _tile(input: RaggedTensor, multiples: Operand) -> Ragged:
    given = as_tensor(multiples, hint=int64, op="tile", argument="multiples")
    if not given.shape.is_compatible_with([rank_of(input, "tile")]):
        raise ShapeError(f"tile: `multiples` is {brief(multiples)}, for the shape {input.shape}.")
    times = join.unstack(given, input.shape.rank)
    return _tiled(input, [runs.as_count(each, int64, "tile", "multiples") for each in times])


@dispatch_for(split, RaggedTensor)
def _split(value: Any, num_or_size_splits: Any, axis: Operand, num: Any) -> list[Ragged]:
    op = "split"
    axis = axis_of(value, axis, op)
    size: Count = shapes.shape(value, int64)[axis]  # which raises for a ragged axis
    given = as_tensor(num_or_size_splits, hint=int64, op=op, argument="num_or_size_splits")
    if given.ndim == 0:
        count = static_int(given, op, "num_or_size_splits")
        require(count > 0, f"{op}: `num_or_size_splits` is {{}}, but must be above 0.", count)
        sizes = [size // count] * count
    else:
        sizes = [runs.as_count(each, int64, op, "a size") for each in join.unstack(given, num)]
        rest = size - sum(sizes) - 1
        sizes = [rest if isinstance(each, int) and each == -1 else each for each in sizes]
    for each in sizes:
        require(each >= 0, f"{op}: a part would have the size {{}}.", each)
    ends = [0, *itertools.accumulate(sizes)]
    require(ends[-1] == size, f"{op}: the parts take {{}} of an axis of size {{}}.", ends[-1], size)
    return [value[(slice(None),) * axis + (slice(*each),)] for each in itertools.pairwise(ends)]
