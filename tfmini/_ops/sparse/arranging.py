"""Ops that move, select and add the elements of sparse tensors, and compute no values."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from tfmini._core import dtypes, nest, rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import DTypeLike, int64
from tfmini._core.errors import ArgumentError, ShapeError, brief
from tfmini._core.indices import static_index, static_int
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops import runs
from tfmini._ops.arguments import errors_of
from tfmini._ops.array import join
from tfmini._ops.array.cast import cast
from tfmini._ops.array.checked import greater_of, lesser_of
from tfmini._ops.array.create import fill, ones, ones_like
from tfmini._ops.array.gather import take
from tfmini._ops.array.masks import boolean_mask, where
from tfmini._ops.array.pad import pad
from tfmini._ops.array.select import select
from tfmini._ops.array.shapes import ensure_shape
from tfmini._ops.math.cumulative import cumprod
from tfmini._ops.math.elementwise import maximum
from tfmini._ops.math.reduce import reduce_sum
from tfmini._ops.math.reductions import reduce_all, reduce_max
from tfmini._ops.runs import Count, require
from tfmini._ops.sparse.tensor import SparseTensor, reorder, sizes_of, sparse_input, to_dense


def axis_in(x: SparseTensor, axis: Operand | None, op: str, new: bool = False) -> int:
    axis, rank = static_int(axis, op, "axis"), len(sizes_of(x, op))
    with errors_of(op):
        return rules.axis_in(axis, x.shape.with_rank(rank)._symbolic() or (), new=new)


def _counts(given: Operand, op: str, argument: str, length: int | None = None) -> list[Count]:
    vector = as_tensor(given, hint=int64, op=op, argument=argument)
    if not vector.shape.is_compatible_with([length]) or (length or vector.shape[0]) is None:
        raise ShapeError(
            f"{op}: `{argument}` has shape {vector.shape}, but must be a vector of known length, "
            "with a number for each axis."
        )
    items = join.unstack(vector, length or vector.shape[0])
    return [runs.as_count(each, int64, op, argument) for each in items]


@dispatchable
def eye(
    num_rows: Operand,
    num_columns: Operand | None = None,
    dtype: DTypeLike = dtypes.float32,
    name: str | None = None,
) -> SparseTensor:
    """A matrix with ones on its diagonal.

    >>> tf.sparse.eye(2, 3).indices.numpy().tolist()
    [[0, 0], [1, 1]]
    """
    rows = columns = runs.as_count(num_rows, int64, "eye", "num_rows")
    if num_columns is not None:
        columns = runs.as_count(num_columns, int64, "eye", "num_columns")
    count = lesser_of(rows, columns)
    require(count >= 0, "eye: a size is {}, which is negative.", count)
    diagonal = runs.counting(count)
    return SparseTensor(join.stack([diagonal, diagonal], 1), ones([count], dtype), [rows, columns])


@dispatchable
def expand_dims(sp_input: SparseTensor, axis: Any = None, name: str | None = None) -> SparseTensor:
    """Insert an axis of size 1, by default at the end.

    >>> tf.sparse.expand_dims(tf.sparse.eye(2), 1).shape
    TensorShape([2, 1, 2])
    """
    x = sparse_input(sp_input, op := "expand_dims")
    at, sizes = axis_in(x, -1 if axis is None else axis, op, new=True), sizes_of(x, op)
    indices = join.concat([pad(x.indices[:, :at], [[0, 0], [0, 1]]), x.indices[:, at:]], 1)
    return SparseTensor(indices, x.values, [*sizes[:at], 1, *sizes[at:]])


@dispatchable
def transpose(sp_input: SparseTensor, perm: Any = None, name: str | None = None) -> SparseTensor:
    """Permute the axes, or by default reverse their order.

    >>> tf.sparse.transpose(tf.SparseTensor([[0, 2]], [7], [1, 3])).indices.numpy().tolist()
    [[2, 0]]
    """
    x = sparse_input(sp_input, op := "transpose")
    sizes = sizes_of(x, op)
    axes = range(len(sizes))[::-1] if perm is None else static_index(perm, op, "perm")
    if sorted(axes) != [*range(len(sizes))]:
        raise ShapeError(
            f"{op}: `perm` is {list(axes)}, but must name each axis of {x.shape} once."
        )
    indices = take(x.indices, as_tensor(list(axes), int64), 1)
    return reorder(SparseTensor(indices, x.values, [sizes[axis] for axis in axes]))


def strides(sizes: Sequence[Count] | Tensor) -> Tensor:
    return cumprod(maximum(as_tensor(sizes, int64), 1), exclusive=True, reverse=True)


@dispatchable
def reshape(sp_input: SparseTensor, shape: Operand, name: str | None = None) -> SparseTensor:
    """The same elements in row-major order, in another shape, where one size may be -1.

    >>> tf.sparse.reshape(tf.sparse.eye(2), [-1]).indices.numpy().tolist()
    [[0], [3]]
    """
    x = sparse_input(sp_input, op := "reshape")
    old, new = sizes_of(x, op), _counts(shape, op, "shape")
    total, given = runs.product(old), runs.product([greater_of(n, -n) for n in new])
    free = total // greater_of(given, 1)
    wanted = as_tensor(new, int64)
    valid = reduce_all(wanted >= -1) & (reduce_sum(cast(wanted < 0, int64)) < 2)
    require(valid, f"{op}: in `shape`, one size may be -1, and no other negative.")
    new = [(free if n == -1 else n) if isinstance(n, int) else select(n < 0, free, n) for n in new]
    misfit = f"{op}: `sp_input` has {{}} places, and `shape` would have {{}}."
    require(runs.product(new) == total, misfit, total, runs.product(new))
    flat = reduce_sum(x.indices * strides(old), 1, keepdims=True)
    return SparseTensor(flat // strides(new) % maximum(as_tensor(new, int64), 1), x.values, new)


@dispatchable
def reset_shape(sp_input: SparseTensor, new_shape: Operand | None = None) -> SparseTensor:
    """The same elements in a shape that is no smaller, or by default in the least that holds them.

    >>> tf.sparse.reset_shape(tf.SparseTensor([[1]], [7], [9])).shape
    TensorShape([2])
    """
    x = sparse_input(sp_input, op := "reset_shape")
    if new_shape is None:
        return SparseTensor(x.indices, x.values, maximum(reduce_max(x.indices, 0), -1) + 1)
    old = sizes_of(x, op)
    new = _counts(new_shape, op, "new_shape", len(old))
    for before, after in zip(old, new):
        require(after >= before, f"{op}: `new_shape` has {{}} for a size of {{}}.", after, before)
    return SparseTensor(x.indices, x.values, new)


@dispatchable
def retain(sp_input: SparseTensor, to_retain: Operand) -> SparseTensor:
    """The elements for which a vector of bools is true.

    >>> tf.sparse.retain(tf.sparse.eye(2), [False, True]).indices.numpy().tolist()
    [[1, 1]]
    """
    x = sparse_input(sp_input, "retain")
    keep = as_tensor(to_retain, dtypes.bool, op="retain", argument="to_retain")
    if not keep.shape.is_compatible_with(x.values.shape):
        raise ShapeError(
            f"retain: `to_retain` has shape {keep.shape}, for {x.values.shape} values."
        )
    kept = boolean_mask(runs.counting(runs.length(x.values)), ensure_shape(keep, [None]))
    return x._with_components([take(x.indices, kept, 0), take(x.values, kept, 0), x.dense_shape])


@dispatchable
def slice_(
    sp_input: SparseTensor, start: Operand, size: Operand, name: str | None = None
) -> SparseTensor:
    """The box of `size` at `start`, as far as it lies inside.

    >>> tf.sparse.slice(tf.sparse.eye(3), [1, 0], [9, 2]).indices.numpy().tolist()
    [[0, 1]]
    """
    x = sparse_input(sp_input, op := "slice")
    old = sizes_of(x, op)
    corner, wanted = _counts(start, op, "start", len(old)), _counts(size, op, "size", len(old))
    for each in corner + wanted:
        require(each >= 0, f"{op}: `start` or `size` has {{}}, which is negative.", each)
    sizes = [greater_of(lesser_of(n, whole - at), 0) for n, whole, at in zip(wanted, old, corner)]
    moved = SparseTensor(x.indices - as_tensor(corner, int64), x.values, sizes)
    return retain(moved, reduce_all((moved.indices >= 0) & (moved.indices < moved.dense_shape), 1))


@dispatchable
def split(
    sp_input: SparseTensor | None = None,
    num_split: int | None = None,
    axis: Operand | None = None,
    name: str | None = None,
) -> list[SparseTensor]:
    """`num_split` parts along an axis. If it does not divide evenly, the first ones are longer.

    >>> [part.shape for part in tf.sparse.split(tf.sparse.eye(3), 2, 0)]
    [TensorShape([2, 3]), TensorShape([1, 3])]
    """
    x = sparse_input(sp_input, op := "split")
    count, at, sizes = static_int(num_split, op, "num_split"), axis_in(x, axis, op), sizes_of(x, op)
    misfit = f"{op}: `num_split` is {{}}, but must be from 1 to the size of the axis, {{}}."
    require(count > 0 and sizes[at] >= count, misfit, count, sizes[at])
    edges = [sizes[at] // count * i + lesser_of(sizes[at] % count, i) for i in range(count + 1)]
    before, after = [0] * at, [0] * (len(sizes) - at - 1)
    return [
        slice_(x, [*before, a, *after], [*sizes[:at], b - a, *sizes[at + 1 :]])
        for a, b in itertools.pairwise(edges)
    ]


@dispatchable
def concat(
    axis: Operand, sp_inputs: Any, expand_nonconcat_dims: bool = False, name: str | None = None
) -> SparseTensor:
    """Join along an axis. The other sizes must agree, unless the largest is to be taken.

    >>> tf.sparse.concat(1, [tf.sparse.eye(2), tf.sparse.eye(2)]).shape
    TensorShape([2, 4])
    """
    op = "concat"
    parts = [sparse_input(each, op, "sp_inputs") for each in nest.listed(sp_inputs)]
    shapes = [sizes_of(each, op) for each in parts]
    if len(set(map(len, shapes))) != 1:
        raise ShapeError(f"{op}: `sp_inputs` must have one rank: {[x.shape for x in parts]}.")
    at, columns = axis_in(parts[0], axis, op), list(zip(*shapes))
    if len(parts) == 1:
        return parts[0]
    for first, *others in [] if expand_nonconcat_dims else columns[:at] + columns[at + 1 :]:
        for other in others:
            differ = f"{op}: `sp_inputs` have the sizes {{}} and {{}}. Pass expand_nonconcat_dims."
            require(first == other, differ, first, other)
    sizes = [functools.reduce(greater_of, each) for each in columns]
    *offsets, sizes[at] = 0, *itertools.accumulate(columns[at])
    unit = as_tensor([int(i == at) for i in range(len(sizes))], int64)
    indices = join.concat([x.indices + unit * offset for x, offset in zip(parts, offsets)], 0)
    return reorder(SparseTensor(indices, join.concat([x.values for x in parts], 0), sizes))


@dispatchable
def fill_empty_rows(
    sp_input: SparseTensor, default_value: Operand, name: str | None = None
) -> tuple[SparseTensor, Tensor]:
    """A matrix with `default_value` first in each row that was empty, and which rows were.

    >>> tf.sparse.fill_empty_rows(tf.SparseTensor([[1, 1]], [7], [2, 2]), 5)[0].values.numpy()
    array([5, 7], dtype=int32)
    """
    x = sparse_input(sp_input, op := "fill_empty_rows")
    count, *inner = sizes_of(x, op)
    default = ensure_shape(as_tensor(default_value, x.dtype, op=op, argument="default_value"), [])
    empty = runs.tally(x.indices[:, 0], count) == 0
    rows = where(empty)
    indices = join.concat([x.indices, pad(rows, [[0, 0], [0, len(inner)]])], 0)
    values = join.concat([x.values, fill([runs.length(rows)], default)], 0)
    places = runs.counting(runs.length(values))
    order = reorder(SparseTensor(indices[:, :1], places, [count])).values
    parts = take(indices, order, 0), take(values, order, 0), x.dense_shape
    return x._with_components(parts), empty


@dispatchable
def to_indicator(sp_input: SparseTensor, vocab_size: Operand, name: str | None = None) -> Tensor:
    """Dense bools, whose last axis says which of `vocab_size` ids occur along that of the input.

    >>> tf.sparse.to_indicator(tf.SparseTensor([[0, 0]], [2], [1, 1]), 3).numpy().tolist()
    [[False, False, True]]
    """
    x = sparse_input(sp_input, op := "to_indicator")
    if not x.dtype.is_integer:
        raise ArgumentError(f"{op}: `sp_input` is {x.dtype.name}, but must hold integer ids.")
    indices = join.concat([x.indices[:, :-1], cast(x.values, int64)[:, None]], 1)
    sizes = [*sizes_of(x, op)[:-1], runs.as_count(vocab_size, int64, op, "vocab_size")]
    return to_dense(SparseTensor(indices, ones_like(x.values, dtypes.bool), sizes), None, False)


def map_values(op: Callable[..., Operand], *args: object, **kwargs: object) -> SparseTensor:
    """Call `op` with the values of sparse arguments, which have the same indices, and keep those.

    >>> tf.sparse.map_values(tf.add, tf.sparse.eye(2), 1.0).values.numpy().tolist()
    [2.0, 2.0]
    """
    found = [x for x in nest.flatten([args, kwargs]) if isinstance(x, SparseTensor)]
    if not found:
        raise ArgumentError(f"map_values: there is no SparseTensor in {brief([args, kwargs])}.")
    first = found[0]
    for other in found[1:]:
        differ = "map_values: the arguments must have the same shape and indices: {} against {}."
        for mine, theirs in zip(_layout(first), _layout(other)):
            require(mine == theirs, differ, mine, theirs)
    args, kwargs = nest.map_structure(
        lambda x: x.values if isinstance(x, SparseTensor) else x, (args, kwargs)
    )
    return first.with_values(op(*args, **kwargs))


def _layout(x: SparseTensor) -> list[Tensor]:
    return [runs.sizes_of(x.indices), x.dense_shape, x.indices]
