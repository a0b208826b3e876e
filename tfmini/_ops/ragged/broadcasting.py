"""Ops on each value of ragged tensors, with broadcasting."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfmini._core import nest
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatch_for, dispatch_for_elementwise
from tfmini._core.dtypes import DType
from tfmini._core.errors import ShapeError
from tfmini._core.tensor import Operand, Tensor, converts_to_tensor
from tfmini._ops import runs
from tfmini._ops.array.bitcast import bitcast
from tfmini._ops.array.cast import cast
from tfmini._ops.array.create import fill
from tfmini._ops.array.gather import take
from tfmini._ops.array.grids import one_hot
from tfmini._ops.array.masks import boolean_mask, where
from tfmini._ops.array.select import select
from tfmini._ops.array.shapes import stop_gradient
from tfmini._ops.debugging import assertions
from tfmini._ops.math import logic
from tfmini._ops.math.elementwise import add_n
from tfmini._ops.nn.layers import dropout, embedding_lookup
from tfmini._ops.ragged.conversion import coordinates
from tfmini._ops.ragged.indexing import grouped
from tfmini._ops.ragged.partition import RowPartition, uniform
from tfmini._ops.ragged.tensor import (
    Ragged,
    RaggedOperand,
    RaggedTensor,
    axis_of,
    common_splits_dtype,
    rank_of,
    row_count,
    with_ragged_rank,
)
from tfmini._ops.runs import Count, require


def with_partitions(values: Any, partitions: Sequence[RowPartition]) -> Any:
    for rows in reversed(partitions):
        values = RaggedTensor._checked("", values, rows, False)
    return values


def map_flat_values(op: Callable[..., Any], *args: object, **kwargs: object) -> Any:
    """Call `op` on the flat values of ragged arguments that are split alike, and split its result.

    >>> tf.ragged.map_flat_values(tf.multiply, tf.ragged.constant([[1, 2], [3]]), 10)
    <tf.RaggedTensor [[10, 20], [30]]>
    """
    found = [x for x in nest.flatten([args, kwargs]) if isinstance(x, RaggedTensor)]
    if not found:
        return op(*args, **kwargs)
    first = found[0].with_row_splits_dtype(common_splits_dtype(*found))
    for other in found[1:]:
        if other.ragged_rank != first.ragged_rank:
            raise ShapeError(
                f"map_flat_values: the arguments have the ragged ranks {first.ragged_rank} and "
                f"{other.ragged_rank}, but must be split alike."
            )
        for mine, theirs in zip(first._partitions, other._partitions):
            mine._require_same(theirs, "map_flat_values", "the arguments")
    args, kwargs = nest.map_structure(
        lambda x: x.flat_values if isinstance(x, RaggedTensor) else x, (args, kwargs)
    )
    result = op(*args, **kwargs)
    try:
        return first.with_flat_values(result)
    except ShapeError as error:
        raise error._reworded("map_flat_values: `op` must keep the first size. ") from None


def _is_one(size: Count | None) -> bool:
    return isinstance(size, int) and size == 1


def _stretched(sizes: Sequence[Count], op: str) -> Count:
    """The size that uniform sizes broadcast to."""
    others = [size for size in sizes if not _is_one(size)] or [1]
    known: list[Count] = [size for size in others if isinstance(size, int)]
    full = functools.reduce(lambda a, b: select(a == 1, b, a), known[:1] or others)
    for size in others:
        misfit = f"{op}: the sizes {{}} and {{}} do not broadcast. They must be equal, or one 1."
        require(size is full or (size == full) | (size == 1), misfit, full, size)
    return full


def _may_stretch(size: Count | None, among: Sequence[Count | None]) -> bool:
    """Whether a size may be 1 where another is not. A ragged one, None, never stretches."""
    if size is None or (isinstance(size, int) and size != 1):
        return False
    return not all(other is size or _is_one(other) for other in among)


def _unless_one(places: Tensor, size: Count) -> Tensor:
    return places * (int(size != 1) if isinstance(size, int) else cast(size != 1, places.dtype))


def broadcast(op: str, operands: Sequence[Ragged]) -> tuple[list[Tensor], list[RowPartition]]:
    """Flat values that broadcast as dense tensors do, and the partitions of their result.

    Going inwards, `at` holds which of its own rows each operand gives to each row of the result,
    or None while that is the same row.
    """
    dtype, rank = common_splits_dtype(*operands), max(rank_of(x, op) for x in operands)
    padded = [_with_rank(x, rank, dtype) for x in operands]
    depth = max(x.ragged_rank for x in padded if isinstance(x, RaggedTensor))
    inner: list[Any] = [with_ragged_rank(x, depth, dtype) for x in padded]
    counts = [row_count(x, dtype) for x in inner]
    count = _stretched(counts, op)
    at = [
        _unless_one(runs.counting(count, dtype), n) if _may_stretch(n, counts) else None
        for n in counts
    ]
    partitions = []
    for _ in range(depth):
        own = [x._rows for x in inner]
        rows = _common_rows(op, own, at, count, dtype)
        widths = [each._width for each in own]
        stretch = [_may_stretch(width, widths) for width in widths]
        kept = [x.values for x, ids, s in zip(inner, at, stretch) if ids is None and not s]
        count = row_count(kept[0], dtype) if kept else rows.nvals()
        if len(kept) < len(inner):
            owners, places = rows._coordinates(count)
            for i, (each, ids) in enumerate(zip(own, at)):
                if ids is not None or stretch[i]:
                    starts = take(each._splits, owners if ids is None else take(ids, owners, 0), 0)
                    at[i] = starts + (_unless_one(places, widths[i]) if stretch[i] else places)
        inner = [x.values for x in inner]
        partitions.append(rows)
    return [x if ids is None else take(x, ids, 0) for x, ids in zip(inner, at)], partitions


def _with_rank(x: Ragged, rank: int, dtype: DType) -> Ragged:
    for _ in range(rank - (x.shape.rank or 0)):
        x = grouped(x, 1, row_count(x)) if isinstance(x, RaggedTensor) else x[None]
    return x


def _common_rows(
    op: str, own: list[RowPartition], at: list[Tensor | None], count: Count, dtype: DType
) -> RowPartition:
    widths = [each._width for each in own if each._width is not None]
    if len(widths) == len(own):
        return uniform(count, _stretched(widths, op), dtype)
    first, *others = (
        each if ids is None else RowPartition(runs.splits_of(take(each.row_lengths(), ids, 0)))
        for each, ids in zip(own, at)
        if each._width is None
    )
    for other in others:
        first._require_same(other, op, "the ragged operands")
    for width in widths:
        if not _is_one(width):
            lengths = first.row_lengths()
            misfit = f"{op}: a ragged row of {{}} values does not broadcast with a size of {{}}."
            require((lengths == width) | (width == 1), misfit, lengths, width)
    return first


def _has_axes(value: object) -> bool:
    if converts_to_tensor(value):
        return as_tensor(value).ndim != 0
    return isinstance(value, list | tuple) or bool(getattr(value, "ndim", 0))


def on_flat_values(function: Callable[..., Any], named: dict[str, Any], op: str = "") -> Any:
    """`function(**named)`, whose arguments that have axes broadcast."""
    op = op or function.__name__.strip("<>").replace("lambda", "an operator")
    ragged = {key: x for key, x in named.items() if isinstance(x, RaggedTensor)}
    if not ragged:
        return NotImplemented
    first, *others = ragged.values()
    dense = {
        key: as_tensor(x, hint=first.dtype, op=op, argument=key)
        for key, x in named.items()
        if key not in ragged and _has_axes(x)
    }
    inner_rank = first.flat_values.ndim or 0
    if all(x._partitions == first._partitions for x in others) and all(
        x.ndim is not None and x.ndim < inner_rank for x in dense.values()
    ):
        flat, partitions = [x.flat_values for x in ragged.values()], list(first._partitions)
    else:
        flat, partitions = broadcast(op, [*ragged.values(), *dense.values()])
    result = function(**named | dense | dict(zip([*ragged, *dense], flat)))
    return with_partitions(result, partitions) if isinstance(result, Tensor) else result


dispatch_for_elementwise(RaggedTensor)(on_flat_values)

_COMPARING = ("equal", "greater", "greater_equal", "less", "less_equal", "near")
_ASSERTIONS: list[Any] = [getattr(assertions, f"assert_{name}") for name in _COMPARING]
for _function in _ASSERTIONS + [bitcast, stop_gradient]:
    dispatch_for(_function, RaggedTensor)(
        lambda function=_function, **named: on_flat_values(function, named)
    )


def _equality(operator: Callable[..., object], otherwise: bool) -> None:
    @dispatch_for(operator, RaggedTensor)
    def compare(x: Any, y: Any) -> object:
        try:
            return on_flat_values(operator, {"x": x, "y": y})
        except ShapeError:
            return fill([], otherwise)


_equality(logic.equal_operator, False)
_equality(logic.not_equal_operator, True)


@dispatch_for(where, RaggedTensor)
def _where(condition: Any, x: Any, y: Any) -> Ragged:
    if x is None and y is None:
        indices, truth = coordinates(condition)
        return cast(boolean_mask(indices, truth), condition._rows.dtype)
    hint = next((each.dtype for each in (x, y) if isinstance(each, RaggedTensor | Tensor)), None)
    given = {
        key: as_tensor(each, hint=hint) if isinstance(each, list | tuple) else each
        for key, each in (("x", x), ("y", y))
    }
    if isinstance(condition, list | tuple | np.ndarray):
        condition = as_tensor(condition, op="where", argument="condition")
    return on_flat_values(where, {"condition": condition, **given})


@dispatch_for(add_n, RaggedTensor)
def _add_n(inputs: Sequence[Ragged]) -> Ragged:
    return map_flat_values(add_n, list(inputs))


@dispatch_for(dropout, RaggedTensor)
def _dropout(x: Any, rate: Operand, noise_shape: Operand | None, seed: int | None) -> Ragged:
    if noise_shape is not None:
        raise ShapeError("dropout: a RaggedTensor takes no `noise_shape`.")
    return x.with_flat_values(dropout(x.flat_values, rate, seed=seed))


@dispatch_for(one_hot, RaggedTensor)
def _one_hot(indices: RaggedTensor, axis: int | None, **rest: Any) -> RaggedTensor:
    at = axis_of(indices, -1 if axis is None else axis, "one_hot", new=True)
    inner = at - indices.ragged_rank
    if inner < 1:
        raise ShapeError(f"one_hot: `axis` is {axis}, but must come after the ragged axes.")
    return indices.with_flat_values(one_hot(indices.flat_values, axis=inner, **rest))


@dispatch_for(embedding_lookup, RaggedTensor)
def _embedding_lookup(
    params: RaggedOperand, ids: RaggedOperand, max_norm: Operand | None
) -> Ragged:
    if not isinstance(ids, RaggedTensor):
        return NotImplemented
    return ids.with_flat_values(embedding_lookup(params, ids.flat_values, max_norm))
