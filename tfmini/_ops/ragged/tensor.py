"""RaggedTensor: values, and a RowPartition that cuts them into rows."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, Self, TypeAlias

import numpy as np

from tfmini._core import hooks, rules
from tfmini._core.composite import Composite
from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import DType, DTypeLike, int64
from tfmini._core.errors import ArgumentError, OperatorNotAllowedInGraphError, ShapeError, brief
from tfmini._core.indices import static_int
from tfmini._core.operators import Operators
from tfmini._core.shapes import TensorShape
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Concrete
from tfmini._ops import ragged, runs
from tfmini._ops.arguments import errors_of
from tfmini._ops.array.cast import cast
from tfmini._ops.array.gather import gather
from tfmini._ops.array.join import concat
from tfmini._ops.array.shapes import shape as shape_of
from tfmini._ops.ragged.partition import RowPartition, splits_dtype
from tfmini._ops.ragged.spec import RaggedTensorSpec
from tfmini._ops.runs import Count, require
from tfmini._ops.sparse.tensor import SparseTensor

Ragged: TypeAlias = "RaggedTensor | Tensor"
RaggedOperand: TypeAlias = "RaggedTensor | Operand"


class RaggedTensor(Operators, Composite):
    """A tensor whose rows differ in length. Make one with tf.ragged.constant or a `from_` method.

    >>> x = tf.RaggedTensor.from_row_lengths([3, 1, 4], [2, 0, 1])
    >>> x * 2, x.shape, tf.reduce_sum(x, axis=1).numpy().tolist()
    (<tf.RaggedTensor [[6, 2], [], [8]]>, TensorShape([3, None]), [4, 0, 4])
    """

    _is_tensor, _to_dense = True, "Use its to_tensor method, or tf.ragged.map_flat_values."

    def __init__(self, values: Ragged, row_partition: RowPartition, internal: bool = False) -> None:
        if not isinstance(row_partition, RowPartition):
            raise ArgumentError("Make a RaggedTensor with tf.ragged.constant or a `from_` method.")
        self._values, self._rows = values, row_partition

    @classmethod
    def _checked(cls, op: str, values: Ragged, rows: RowPartition, validate: bool) -> Self:
        if isinstance(values, RaggedTensor):
            values = values.with_row_splits_dtype(rows.dtype)
        if validate:
            found, taken = row_count(values, rows.dtype), rows.nvals()
            differ = f"{op}: there are {{}} values, but the rows take {{}}."
            require(taken == found, differ, found, taken)
        return cls(values, rows)

    @classmethod
    def from_row_splits(
        cls, values: RaggedOperand, row_splits: Operand, name: Any = None, validate: bool = True
    ) -> Self:
        """Row `i` is `values[row_splits[i]:row_splits[i + 1]]`."""
        inner, hint = _values(values, op := "from_row_splits")
        rows = RowPartition.from_row_splits(row_splits, validate, dtype_hint=hint)
        return cls._checked(op, inner, rows, validate)

    @classmethod
    def from_row_lengths(
        cls, values: RaggedOperand, row_lengths: Operand, name: Any = None, validate: bool = True
    ) -> Self:
        inner, hint = _values(values, op := "from_row_lengths")
        rows = RowPartition.from_row_lengths(row_lengths, validate, dtype_hint=hint)
        return cls._checked(op, inner, rows, validate)

    @classmethod
    def from_row_limits(
        cls, values: RaggedOperand, row_limits: Operand, name: Any = None, validate: bool = True
    ) -> Self:
        inner, hint = _values(values, op := "from_row_limits")
        rows = RowPartition.from_row_limits(row_limits, validate, dtype_hint=hint)
        return cls._checked(op, inner, rows, validate)

    @classmethod
    def from_row_starts(
        cls, values: RaggedOperand, row_starts: Operand, name: Any = None, validate: bool = True
    ) -> Self:
        inner, hint = _values(values, op := "from_row_starts")
        rows = RowPartition.from_row_starts(row_starts, row_count(inner), validate, None, hint)
        return cls._checked(op, inner, rows, False)

    @classmethod
    def from_value_rowids(
        cls,
        values: RaggedOperand,
        value_rowids: Operand,
        nrows: Operand | None = None,
        name: str | None = None,
        validate: bool = True,
    ) -> Self:
        """Each value goes to the row that its id names. The ids must be sorted."""
        inner, hint = _values(values, op := "from_value_rowids")
        rows = RowPartition.from_value_rowids(value_rowids, nrows, validate, dtype_hint=hint)
        return cls._checked(op, inner, rows, validate)

    @classmethod
    def from_uniform_row_length(
        cls,
        values: RaggedOperand,
        uniform_row_length: Operand,
        nrows: Operand | None = None,
        validate: bool = True,
        name: str | None = None,
    ) -> Self:
        inner, hint = _values(values, op := "from_uniform_row_length")
        given = uniform_row_length, row_count(inner), nrows, validate, None, hint
        return cls._checked(op, inner, RowPartition.from_uniform_row_length(*given), False)

    @classmethod
    def from_nested_row_splits(
        cls, flat_values: Any, nested_row_splits: Any, name: Any = None, validate: bool = True
    ) -> Ragged:
        """With the splits of each ragged axis, the outermost first."""
        for splits in _levels(nested_row_splits, "nested_row_splits")[::-1]:
            flat_values = cls.from_row_splits(flat_values, splits, validate=validate)
        return as_ragged_or_tensor(flat_values, "from_nested_row_splits", "flat_values")

    @classmethod
    def from_nested_row_lengths(
        cls, flat_values: Any, nested_row_lengths: Any, name: Any = None, validate: bool = True
    ) -> Ragged:
        for lengths in _levels(nested_row_lengths, "nested_row_lengths")[::-1]:
            flat_values = cls.from_row_lengths(flat_values, lengths, validate=validate)
        return as_ragged_or_tensor(flat_values, "from_nested_row_lengths", "flat_values")

    @classmethod
    def from_nested_value_rowids(
        cls,
        flat_values: RaggedOperand,
        nested_value_rowids: Sequence[Operand],
        nested_nrows: Sequence[Operand] | None = None,
        name: str | None = None,
        validate: bool = True,
    ) -> Ragged:
        op, ids = "from_nested_value_rowids", _levels(nested_value_rowids, "nested_value_rowids")
        nrows = [None] * len(ids) if nested_nrows is None else nested_nrows
        counts = _levels(nrows, "nested_nrows")
        if len(counts) != len(ids):
            raise ArgumentError(f"{op}: `nested_nrows` has {len(counts)} items, not {len(ids)}.")
        for each, count in zip(ids[::-1], counts[::-1]):
            flat_values = cls.from_value_rowids(flat_values, each, count, validate=validate)
        return as_ragged_or_tensor(flat_values, op, "flat_values")

    @classmethod
    def from_tensor(
        cls,
        tensor: Operand,
        lengths: Any = None,
        padding: Operand | None = None,
        ragged_rank: int = 1,
        name: str | None = None,
        row_splits_dtype: Any = int64,
    ) -> RaggedTensor:
        """The rows of a tensor, cut to `lengths` or else less the `padding` at their ends."""
        dtype = splits_dtype(row_splits_dtype, "from_tensor")
        return ragged.conversion.from_tensor(tensor, lengths, padding, ragged_rank, dtype)

    @classmethod
    def from_sparse(
        cls, st_input: SparseTensor, name: str | None = None, row_splits_dtype: DTypeLike = int64
    ) -> RaggedTensor:
        """The rows of a sparse matrix in which each row's elements are its first ones."""
        dtype = splits_dtype(row_splits_dtype, "from_sparse")
        return ragged.conversion.from_sparse(st_input, dtype)

    def to_tensor(
        self, default_value: Operand | None = None, name: str | None = None, shape: object = None
    ) -> Tensor:
        """Padded with `default_value`, and padded or cut to the sizes in `shape` but None."""
        return ragged.conversion.to_tensor(self, default_value, shape)

    def to_sparse(self, name: str | None = None) -> SparseTensor:
        return ragged.conversion.to_sparse(self)

    @property
    def values(self) -> Ragged:
        """The items of all rows, one row after another."""
        return self._values

    @property
    def flat_values(self) -> Tensor:
        """The innermost values."""
        return self._values.flat_values if isinstance(self._values, RaggedTensor) else self._values

    @property
    def _partitions(self) -> tuple[RowPartition, ...]:
        inner = self._values._partitions if isinstance(self._values, RaggedTensor) else ()
        return self._rows, *inner

    @property
    def dtype(self) -> DType:
        return self._values.dtype

    @property
    def shape(self) -> TensorShape:
        outer = [self._rows.static_nrows, self._rows.static_uniform_row_length]
        return TensorShape(outer) + self._values.shape[1:]

    def get_shape(self) -> TensorShape:
        return self.shape

    @property
    def ragged_rank(self) -> int:
        return len(self._partitions)

    @property
    def row_splits(self) -> Tensor:
        return self._rows.row_splits()

    @property
    def nested_row_splits(self) -> tuple[Tensor, ...]:
        return tuple(rows.row_splits() for rows in self._partitions)

    @property
    def uniform_row_length(self) -> Tensor | None:
        return self._rows.uniform_row_length()

    def nrows(self, out_type: DTypeLike = None, name: str | None = None) -> Tensor:
        return cast(self._rows.nrows(), out_type or self._rows.dtype)

    def row_starts(self, name: str | None = None) -> Tensor:
        return self._rows.row_starts()

    def row_limits(self, name: str | None = None) -> Tensor:
        return self._rows.row_limits()

    def row_lengths(self, axis: int = 1, name: str | None = None) -> Ragged:
        """The sizes along `axis`, in the shape of the axes before it."""
        axis = axis_of(self, axis, "row_lengths")
        if axis < 2:
            return self._rows.row_lengths() if axis else self.nrows()
        inner = with_ragged_rank(self._values, 1, self._rows.dtype)
        return self.with_values(inner.row_lengths(axis - 1))

    def nested_row_lengths(self, name: str | None = None) -> tuple[Tensor, ...]:
        return tuple(rows.row_lengths() for rows in self._partitions)

    def value_rowids(self, name: str | None = None) -> Tensor:
        return runs.owners(self.row_splits, row_count(self._values, self._rows.dtype))

    def nested_value_rowids(self, name: str | None = None) -> tuple[Tensor, ...]:
        inner = self._values.nested_value_rowids() if isinstance(self._values, RaggedTensor) else ()
        return self.value_rowids(), *inner

    def _coordinates(self) -> tuple[Tensor, Tensor]:
        return self._rows._coordinates(row_count(self._values, self._rows.dtype))

    def _bounds(self) -> list[Count]:
        """The greatest size along the first axis and along each partitioned one."""
        return [self._rows._count()] + [
            runs.greatest(rows.row_lengths()) if rows._width is None else rows._width
            for rows in self._partitions
        ]

    def bounding_shape(self, axis: Any = None, name: Any = None, out_type: Any = None) -> Tensor:
        """The shape of the smallest tensor that holds it, or that shape's sizes at `axis`."""
        dtype = self._rows.dtype
        sizes = concat([as_tensor(self._bounds(), dtype), shape_of(self.flat_values, dtype)[1:]], 0)
        return cast(sizes if axis is None else gather(sizes, axis), out_type or dtype)

    def with_values(self, new_values: RaggedOperand) -> RaggedTensor:
        inner, _ = _values(new_values, "with_values")
        found, own = inner.shape[0], self._values.shape[0]
        if None not in (found, own) and found != own:
            raise ShapeError(f"with_values: there are {found} new values for {own} old ones.")
        return self._checked("with_values", inner, self._rows, False)

    def with_flat_values(self, new_values: RaggedOperand) -> RaggedTensor:
        inner = self._values
        if isinstance(inner, RaggedTensor):
            new_values = inner.with_flat_values(new_values)
        return self.with_values(new_values)

    def with_row_splits_dtype(self, dtype: DTypeLike) -> RaggedTensor:
        rows = self._rows.with_dtype(dtype)
        return self if rows is self._rows else self._checked("", self._values, rows, False)

    def merge_dims(self, outer_axis: int, inner_axis: int) -> Ragged:
        """The axes from `outer_axis` to `inner_axis` as one."""
        outer = axis_of(self, outer_axis, "merge_dims", "outer_axis")
        inner = axis_of(self, inner_axis, "merge_dims", "inner_axis")
        if outer > inner:
            raise ShapeError(f"merge_dims: `outer_axis` {outer} is after `inner_axis` {inner}.")
        return ragged.arranging.merged(self, outer, inner)

    def _split(self, values: Sequence[object] | np.ndarray) -> list[Any]:
        bounds = itertools.pairwise(self.row_splits.numpy().tolist())
        return [values[start:stop] for start, stop in bounds]

    def to_list(self) -> list[Any]:
        """Nested Python lists."""
        inner = self._values
        return self._split(inner.numpy().tolist() if isinstance(inner, Tensor) else inner.to_list())

    def numpy(self) -> np.ndarray:
        """An array of objects, which are the rows, unless these have one length."""
        values = self._values.numpy()
        rows = self._split(values)
        if len(set(map(len, rows))) > 1:
            return np.fromiter(rows, object, len(rows))
        return values.reshape(len(rows), len(rows[0]) if rows else 0, *values.shape[1:])

    _numpy = numpy

    def __getitem__(self, key: object) -> Ragged:
        if not isinstance(self, RaggedTensor):  # Keras 2 lends this method to its own tensors
            return hooks.getitem(self, key)
        return ragged.indexing.subscript(self, key)

    def __iter__(self) -> Iterator[Ragged]:
        if self.shape[0] is None:
            raise OperatorNotAllowedInGraphError(
                "The number of rows of this RaggedTensor is not known while tracing. Use "
                "tf.map_fn, or loop over tf.range(x.nrows())."
            )
        return (self[row] for row in range(self.shape[0]))

    def __bool__(self) -> bool:
        raise TypeError("A RaggedTensor is neither true nor false. Use tf.reduce_any or `is None`.")

    __hash__ = object.__hash__

    @property
    def _type_spec(self) -> RaggedTensorSpec:
        return RaggedTensorSpec(self.shape, self.dtype, self.ragged_rank, self._rows.dtype)

    def _components(self) -> Sequence[Any]:
        return [self.flat_values, *self.nested_row_splits]

    def _with_components(self, components: Sequence[Any]) -> RaggedTensor:
        return assembled(components[0], components[1:], self._signature())

    def _signature(self) -> tuple[int | None, ...]:
        return tuple(rows.static_uniform_row_length for rows in self._partitions)

    def _printed(self) -> dict[str, object]:
        return {"values": self._values, "row_splits": self.row_splits}

    def _repr_html_(self) -> str | None:
        return hooks.html(self)

    def __repr__(self) -> str:
        parts = self._components()
        if all(isinstance(x, Tensor) and isinstance(x._value, Concrete) for x in parts):
            return f"<tf.RaggedTensor {_text(self.numpy())}>"
        return f"tf.RaggedTensor(values={self._values!s}, row_splits={self.row_splits!s})"


def _text(item: object) -> str:
    if not isinstance(item, np.ndarray):
        return str(item)
    if not item.size:
        return str(item.tolist())
    return np.array2string(item, separator=", ", formatter={"all": _text})


def assembled(flat: Any, splits: Sequence[Any], widths: Sequence[int | None]) -> Any:
    """Unchecked, from components that need not be tensors."""
    for each, width in zip(splits[::-1], widths[::-1]):
        flat = RaggedTensor(flat, RowPartition(each, width))
    return flat


def as_ragged_or_tensor(
    value: RaggedOperand, op: str, argument: str, hint: DType | None = None
) -> Ragged:
    if isinstance(value, RaggedTensor):
        return value
    return as_tensor(value, hint=hint, op=op, argument=argument)


def _values(values: RaggedOperand, op: str) -> tuple[Ragged, DType | None]:
    """`values`, and the dtype of their splits."""
    found = as_ragged_or_tensor(values, op, "values")
    if isinstance(found, RaggedTensor):
        return found, found._rows.dtype
    if found.shape.rank == 0:
        raise ShapeError(f"{op}: `values` is a scalar, but needs an axis to split into rows.")
    return found, None


def _levels(given: object, argument: str) -> Sequence[Any]:
    if not isinstance(given, list | tuple):
        raise ArgumentError(f"`{argument}` is {brief(given)}, but must be a list, by ragged axis.")
    return given


def row_count(x: Ragged, dtype: DType = int64) -> Count:
    if isinstance(x, RaggedTensor):
        return runs.in_dtype(x._rows._count(), dtype)
    return runs.length(x, dtype)


def rank_of(x: Ragged, op: str) -> int:
    if x.shape.rank is None:
        raise ShapeError(f"{op}: a ragged op needs to know the rank. Use tf.ensure_shape.")
    return x.shape.rank


def axis_of(x: Ragged, axis: Operand, op: str, argument: str = "axis", new: bool = False) -> int:
    """A static axis of `x`, counted from the front."""
    axis = static_int(axis, op, argument)
    if axis >= 0 and x.shape.rank is None:
        return axis
    rank_of(x, op)
    with errors_of(op):
        return rules.axis_in(axis, x.shape._symbolic() or (), argument, new=new)


def with_ragged_rank(x: Ragged, depth: int, dtype: DType) -> RaggedTensor:
    """`x` with at least `depth` partitions of `dtype`, of which the new ones are uniform."""
    if not isinstance(x, RaggedTensor):
        if x.shape.rank is not None and x.shape.rank <= depth:
            raise ShapeError(f"A tensor of shape {x.shape} lacks the {depth} axes to be ragged.")
        rows = ragged.partition.uniform(runs.length(x), runs.length(x, axis=1), dtype)
        x = RaggedTensor(ragged.arranging.merged(x, 0, 1), rows)
    inner = with_ragged_rank(x._values, depth - 1, dtype) if depth > 1 else x._values
    return RaggedTensor._checked("", inner, x._rows.with_dtype(dtype), False)


def common_splits_dtype(*values: object) -> DType:
    found = {x._rows.dtype for x in values if isinstance(x, RaggedTensor)}
    return found.pop() if len(found) == 1 else int64
