"""What tf.shape gives for a RaggedTensor, and the ops that take it."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from tfmini._core.composite import Composite
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatch_for
from tfmini._core.dtypes import DType, DTypeLike, int32, int64
from tfmini._core.errors import ArgumentError, ShapeError, brief, must_be
from tfmini._core.shapes import ShapeLike, TensorShape
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops.array import create, shapes
from tfmini._ops.array.cast import cast
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.tile import broadcast_to
from tfmini._ops.ragged.broadcasting import broadcast, with_partitions
from tfmini._ops.ragged.partition import RowPartition, splits_dtype, uniform
from tfmini._ops.ragged.tensor import RaggedOperand, RaggedTensor, as_ragged_or_tensor
from tfmini._ops.runs import in_dtype, require


class DynamicRaggedShape(Composite):
    """The partitions of a RaggedTensor and the shape of its flat values. `[axis]` gives a size.

    >>> shape = tf.shape(tf.ragged.constant([[1, 2], [3]]))
    >>> shape.static_lengths(), tf.ones(shape, tf.int32)
    ([2, (2, 1)], <tf.RaggedTensor [[1, 1], [1]]>)
    """

    _to_dense = "Take one size from it, as in tf.shape(x)[0], or use x.bounding_shape()."

    def __init__(
        self, row_partitions: Sequence[RowPartition], inner_shape: Any, dtype: DTypeLike = None
    ) -> None:
        own = row_partitions[0].dtype if row_partitions else getattr(inner_shape, "dtype", int64)
        kind = splits_dtype(dtype or own, "DynamicRaggedShape")
        self.row_partitions = tuple(rows.with_dtype(kind) for rows in row_partitions)
        self.inner_shape: Tensor = cast(as_tensor(inner_shape, hint=kind), kind)

    @classmethod
    def from_tensor(cls, t: RaggedOperand, dtype: DTypeLike = None) -> DynamicRaggedShape:
        """The shape of a tensor, ragged or not."""
        x = as_ragged_or_tensor(t, "from_tensor", "t")
        if isinstance(x, RaggedTensor):
            return _shape(x, dtype or x._rows.dtype)
        return cls((), shapes.shape(x, dtype or int32))

    @classmethod
    def from_row_partitions(
        cls, row_partitions: Sequence[RowPartition], dtype: DTypeLike = None
    ) -> DynamicRaggedShape:
        """The shape whose flat values are scalars."""
        if not row_partitions:
            raise ArgumentError("from_row_partitions: `row_partitions` is empty. Pass one or more.")
        misfit = "A row partition has {} values, but the next has {} rows."
        for outer, inner in itertools.pairwise(row_partitions):
            count = in_dtype(inner._count(), outer.dtype)
            require(outer.nvals() == count, misfit, outer.nvals(), count)
        return cls(row_partitions, row_partitions[-1].nvals()[None], dtype)

    @classmethod
    def from_lengths(
        cls, lengths: Sequence[Any], num_row_partitions: int | None = None, dtype: DTypeLike = int64
    ) -> DynamicRaggedShape:
        """From a size for each axis, or for a ragged one the tuple of its sizes."""
        op, ragged = "from_lengths", [at for at, n in enumerate(lengths) if isinstance(n, tuple)]
        least, most = max(ragged, default=0), max(len(lengths) - 1, 0)
        depth = least if num_row_partitions is None else num_row_partitions
        sizes = [n for each in lengths for n in (each if isinstance(each, tuple) else [each])]
        if 0 in ragged or not all(isinstance(n, int) and n >= 0 for n in sizes):
            raise must_be(op, "lengths", lengths, "a size, then sizes or tuples of them")
        if not least <= depth <= most:
            raise ArgumentError(f"{op}: `num_row_partitions` is {depth}, not {least} to {most}.")
        if not depth:
            return cls((), list(lengths), dtype)
        count, partitions = lengths[0], []
        for each in lengths[1 : depth + 1]:
            if not isinstance(each, tuple):
                partitions.append(uniform(count, each))
            elif len(each) == count:
                partitions.append(RowPartition.from_row_lengths(list(each)))
            else:
                raise ShapeError(f"{op}: `lengths` has {brief(each)}, for {count} rows.")
            count = sum(each) if isinstance(each, tuple) else count * each
        return cls(partitions, [count, *lengths[depth + 1 :]], dtype)

    def with_dtype(self, dtype: DTypeLike) -> DynamicRaggedShape:
        return DynamicRaggedShape(self.row_partitions, self.inner_shape, dtype)

    @property
    def dtype(self) -> DType:
        return self.inner_shape.dtype

    @property
    def num_row_partitions(self) -> int:
        return len(self.row_partitions)

    @property
    def inner_rank(self) -> int | None:
        return self.inner_shape.shape[0]

    @property
    def rank(self) -> int | None:
        return self.inner_rank and self.inner_rank + self.num_row_partitions

    def is_uniform(self, axis: int) -> bool:
        return not 0 < axis <= self.num_row_partitions or self.row_partitions[axis - 1].is_uniform()

    def static_lengths(self, ragged_lengths: bool = True) -> list[object]:
        """Each size that is known, or for a ragged axis the tuple of its sizes, or else None."""

        def known(axis: int) -> object:
            if self.is_uniform(axis):
                size = create.get_static_value(self[axis])
                return None if size is None else int(size)
            sizes = create.get_static_value(self.row_partitions[axis - 1].row_lengths())
            return tuple(sizes.tolist()) if ragged_lengths and sizes is not None else None

        return [*map(known, range(self.rank))] if self.rank else [...]

    def __getitem__(self, axis: Any) -> Any:
        if isinstance(axis, slice) and self.rank:
            return as_tensor([self[each] for each in range(self.rank)[axis]], self.dtype)
        axis = range(self.rank)[axis] if self.rank else axis
        if axis < 0 or not self.is_uniform(axis):
            raise ShapeError(
                f"shape: axis {axis} is ragged, so it has no one size. Use row_lengths or "
                "bounding_shape."
            )
        if axis > self.num_row_partitions or not self.row_partitions:
            return self.inner_shape[axis - self.num_row_partitions]
        rows = self.row_partitions[max(axis - 1, 0)]
        return rows.uniform_row_length() if axis else rows.nrows()

    def _around(self, flat_values: Tensor) -> RaggedTensor:
        return with_partitions(flat_values, self.row_partitions)

    def _components(self) -> Sequence[Any]:
        return [self.inner_shape, *(rows.row_splits() for rows in self.row_partitions)]

    def _with_components(self, components: Sequence[Any]) -> DynamicRaggedShape:
        made = object.__new__(DynamicRaggedShape)
        made.inner_shape = components[0]
        made.row_partitions = tuple(map(RowPartition, components[1:], self._signature()))
        return made

    def _signature(self) -> tuple[int | None, ...]:
        return tuple(rows.static_uniform_row_length for rows in self.row_partitions)

    def __repr__(self) -> str:
        return (
            f"<DynamicRaggedShape lengths={self.static_lengths()} "
            f"num_row_partitions={self.num_row_partitions}>"
        )


@dispatch_for(shapes.shape, RaggedTensor)
def _shape(input: RaggedTensor, out_type: DTypeLike) -> DynamicRaggedShape:
    x = input.with_row_splits_dtype(out_type or int32)
    return DynamicRaggedShape(x._partitions, shapes.shape(x.flat_values, x._rows.dtype))


@dispatch_for(shapes.size, RaggedTensor)
def _size(input: RaggedTensor, out_type: DTypeLike) -> Tensor:
    return shapes.size(input.flat_values, out_type)


@dispatch_for(shapes.rank, RaggedTensor)
def _rank(input: RaggedTensor) -> Tensor:
    return cast(shapes.rank(input.flat_values) + input.ragged_rank, int32)


@dispatch_for(shapes.ensure_shape, RaggedTensor)
def _ensure_shape(x: Any, shape: ShapeLike) -> RaggedTensor:
    wanted, rows = TensorShape(shape), x._rows
    if wanted.rank is None:
        return x
    if not x.shape.is_compatible_with(wanted):
        raise ShapeError(f"ensure_shape: `x` has shape {x.shape}, which does not fit {wanted}.")
    splits = rows.row_splits()
    splits = splits if wanted[0] is None else shapes.ensure_shape(splits, [wanted[0] + 1])
    if wanted[1] is not None:
        lengths = rows.row_lengths()
        misfit = "ensure_shape: `x` has a row of {} values, where `shape` has {}."
        require(lengths == wanted[1], misfit, lengths, wanted[1])
    inner = shapes.ensure_shape(x.values, TensorShape([None]) + wanted[2:])
    width = rows._width if wanted[1] is None else wanted[1]
    return RaggedTensor(inner, RowPartition(splits, width))


for _function in (create.zeros, create.ones):
    dispatch_for(_function, DynamicRaggedShape)(
        lambda shape, function=_function, **rest: shape._around(function(shape.inner_shape, **rest))
    )


@dispatch_for(create.fill, DynamicRaggedShape)
def _fill(dims: DynamicRaggedShape, value: Operand, layout: object) -> RaggedTensor:
    return dims._around(create.fill(dims.inner_shape, value, layout=layout))


@dispatch_for(reshape, RaggedTensor, DynamicRaggedShape)
def _reshape(tensor: RaggedOperand, shape: Any) -> Any:
    flat = tensor.flat_values if isinstance(tensor, RaggedTensor) else tensor
    if isinstance(shape, DynamicRaggedShape):
        return shape._around(reshape(flat, shape.inner_shape))
    return reshape(flat, shape)


@dispatch_for(broadcast_to, DynamicRaggedShape)
def _broadcast_to(input: RaggedOperand, shape: DynamicRaggedShape) -> RaggedTensor:
    x, like = as_ragged_or_tensor(input, "broadcast_to", "input"), create.zeros(shape.inner_shape)
    (flat, _), _ = broadcast("broadcast_to", [x, shape._around(like)])
    return shape._around(broadcast_to(flat, shape.inner_shape))
