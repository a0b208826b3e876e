"""Ragged tensors to and from dense and sparse ones."""

from __future__ import annotations

from typing import Any

from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import ANY, INDEX, DType, int64
from tfmini._core.errors import ArgumentError, ShapeError, brief, must_be
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.shapes import TensorShape
from tfmini._core.sizes import Shape
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops import runs
from tfmini._ops.arguments import count_in, errors_of
from tfmini._ops.array.cast import cast
from tfmini._ops.array.checked import greater_of
from tfmini._ops.array.create import zeros
from tfmini._ops.array.gather import take
from tfmini._ops.array.join import concat, unstack
from tfmini._ops.array.pad import pad
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.select import select
from tfmini._ops.array.shapes import shape as shape_of
from tfmini._ops.array.tile import broadcast_to
from tfmini._ops.math.clip import clip_by_value
from tfmini._ops.math.elementwise import minimum
from tfmini._ops.math.logic import not_equal
from tfmini._ops.math.reductions import reduce_any, reduce_max
from tfmini._ops.math.segments import unsorted_segment_sum
from tfmini._ops.ragged.indexing import within_rows
from tfmini._ops.ragged.partition import RowPartition
from tfmini._ops.ragged.tensor import RaggedTensor, rank_of, with_ragged_rank
from tfmini._ops.runs import Count, require
from tfmini._ops.sparse.tensor import SparseTensor


def from_tensor(
    tensor: Operand, lengths: Any, padding: Operand | None, depth: int, dtype: DType
) -> RaggedTensor:
    op = "from_tensor"
    x = as_tensor(tensor, op=op, argument="tensor")
    if lengths is not None and padding is not None:
        raise ArgumentError(f"{op}: pass `lengths` or `padding`, but not both.")
    nested = isinstance(lengths, list | tuple) and any(as_tensor(n).ndim for n in lengths[:1])
    if not isinstance(depth, int) or depth < 1 or (nested and depth not in (1, len(lengths))):
        wanted = "1 or more, and the number of nested `lengths` if there are any"
        raise must_be(op, "ragged_rank", depth, wanted)
    levels = list(lengths) if nested else [None] * (depth - 1) + [lengths]
    with errors_of(op):
        whole = with_ragged_rank(x, len(levels), dtype)
    return _cut(whole, levels, padding)


def _cut(x: RaggedTensor, levels: list[Any], padding: Operand | None) -> RaggedTensor:
    lengths, dtype = levels[0], x._rows.dtype
    if padding is not None and len(levels) == 1:
        fill = as_tensor(padding, x.dtype, op="from_tensor", argument="padding")
        rank = rank_of(x, "from_tensor")
        if (fill.ndim or 0) > rank - 2:
            raise ShapeError(f"from_tensor: `padding` has shape {fill.shape}, as no item has.")
        dense = reshape(x.flat_values, x.bounding_shape(out_type=int64))
        kept = reduce_any(not_equal(dense, fill), list(range(2, rank)))
        lengths = reduce_max(cast(kept, dtype) * (runs.counting(x._bounds()[1], dtype) + 1), 1)
    if lengths is not None:
        lengths = as_tensor(lengths, hint=dtype, op="from_tensor", argument="lengths")
        if lengths.ndim not in (1, None) or not lengths.dtype.is_integer:
            raise ShapeError(f"from_tensor: `lengths` is {brief(lengths)}, and no vector of sizes.")
        found, count = runs.length(lengths, dtype), x._rows._count()
        require(found == count, "from_tensor: there are {} `lengths` for {} rows.", found, count)
        x = within_rows(x, 0, clip_by_value(cast(lengths, dtype), 0, x._bounds()[1]))
    if isinstance(x.values, RaggedTensor):
        return x.with_values(_cut(x.values, levels[1:], padding))
    return x


def _wanted_sizes(shape: Any, x: RaggedTensor) -> list[Count | None]:
    """The sizes that to_tensor is asked for, with None or -1 where it is free."""
    if shape is None or (isinstance(shape, TensorShape) and shape.rank is None):
        return [None] * (x.ragged_rank + 1)
    given = unstack(shape) if isinstance(shape, Tensor) else list(shape)
    if len(given) != (x.shape.rank or len(given)) or len(given) <= x.ragged_rank:
        raise ShapeError(f"to_tensor: `shape` has {len(given)} sizes, for the shape {x.shape}.")
    return [None if n is None else runs.as_count(n, int64, "to_tensor", "shape") for n in given]


def _chosen(wanted: Count | None, own: Count) -> Count:
    if isinstance(wanted, Tensor):
        return select(wanted < 0, own, wanted)
    return own if wanted is None or wanted < 0 else wanted


def padded_places(splits: Tensor, rows: Tensor, width: Count) -> Tensor:
    """Where the first `width` items of some rows are. One that is missing is after all items."""
    places = take(splits, rows, 0)[..., None] + runs.counting(width)
    limits = take(concat([splits[1:], [0]], 0), rows, 0)
    return select(places < limits[..., None], places, splits[-1])


def _padded_rule(items: Value, splits: Value, rows: Value, *, width: Shape) -> Shape:
    if items.shape is None or rows.shape is None:
        return None
    return (*rows.shape, count_in(width, "shape"), *items.shape[1:])


def _padded_kernel(
    xp: Namespace, items: Array, splits: Array, rows: Array, *, width: tuple[int]
) -> Array:
    starts, limits = (xp.take(splits, at, mode="clip")[..., None] for at in (rows, rows + 1))
    places = starts + xp.arange(width[0])
    return xp.take(items, xp.where(places < limits, places, len(items) - 1), 0, mode="clip")


def _padded_gradient(
    g: Tensor, y: Tensor, items: Tensor, splits: Tensor, rows: Tensor, *, width: object
) -> Tensor:
    places = padded_places(splits, rows, runs.length(y, axis=len(rows.shape)))
    return unsorted_segment_sum(g, places, runs.length(items))


# The items at `padded_places`, in one pass: the places are several times the size of the result.
_PADDED = Op(
    "to_tensor",
    {"values": ANY, "row_splits": INDEX, "rows": INDEX},
    _padded_rule,
    _padded_kernel,
    indices=("width",),
    gradients=[_padded_gradient],
    id="padded_rows",
)


def to_tensor(x: RaggedTensor, default_value: Operand | None, shape: object) -> Tensor:
    x = x.with_row_splits_dtype(int64)
    flat, wanted, depth = x.flat_values, _wanted_sizes(shape, x), x.ragged_rank
    sizes = [*map(_chosen, wanted, x._bounds())]
    if default_value is None:
        fill = zeros([], x.dtype)
    else:
        fill = as_tensor(default_value, x.dtype, op="to_tensor", argument="default_value")
    try:
        fill = broadcast_to(fill, shape_of(flat)[1:])[None]
    except ShapeError:
        raise ShapeError(
            f"to_tensor: `default_value` has shape {fill.shape}, which does not broadcast to that "
            f"of an item, {flat.shape[1:]}."
        ) from None
    # Each level gains an empty last row, and the values the default, for the padding to point to.
    at = minimum(runs.counting(sizes[0]), x._rows._count())
    *outer, last = x._partitions
    for rows, size in zip(outer, sizes[1:]):
        at = padded_places(rows.row_splits(), at, size)
    items = concat([flat, fill], 0)
    for axis, asked in enumerate(wanted[depth + 1 :], 1):
        own = runs.length(items, axis=axis)
        if (size := _chosen(asked, own)) is not own:
            room: list[Any] = [[0, 0]] * len(wanted[depth:])
            room[axis] = [0, greater_of(size - own, 0)]
            items = pad(items, room, constant_values=reshape(fill, [-1])[0])
            items = items[(slice(None),) * axis + (slice(size),)]
    return _PADDED(items, last.row_splits(), at, width=sizes[-1])


def coordinates(x: RaggedTensor) -> tuple[Tensor, Tensor]:
    """The indices of each scalar in `x`, and those scalars."""
    inner: Any = with_ragged_rank(x, rank_of(x, "to_sparse") - 1, int64)
    indices = runs.counting(inner._rows._count())[:, None]
    while isinstance(inner, RaggedTensor):
        rows, places = inner._coordinates()
        indices, inner = concat([take(indices, rows, 0), places[:, None]], 1), inner.values
    return indices, inner


def to_sparse(x: RaggedTensor) -> SparseTensor:
    return SparseTensor(*coordinates(x), x.bounding_shape(out_type=int64))


def from_sparse(x: SparseTensor, dtype: DType) -> RaggedTensor:
    if not isinstance(x, SparseTensor) or x.shape.rank not in (2, None):
        raise ArgumentError(f"from_sparse: `st_input` is {brief(x)}, and no sparse matrix.")
    rows = RowPartition.from_value_rowids(x.indices[:, 0], x.dense_shape[0])
    columns = x.indices[:, 1]
    gap = "from_sparse: row {} of `st_input` has a gap before column {}. Use from_value_rowids."
    require(columns == rows._coordinates(runs.length(columns))[1], gap, x.indices[:, 0], columns)
    return RaggedTensor(x.values, rows.with_dtype(dtype))
