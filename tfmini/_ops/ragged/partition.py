"""RowPartition: how a sequence of values is cut into rows."""

from __future__ import annotations

from typing import Any

from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import DType, DTypeLike, as_dtype, int32, int64
from tfmini._core.errors import ArgumentError, ShapeError
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops import runs
from tfmini._ops.array.cast import cast
from tfmini._ops.array.checked import greater_of
from tfmini._ops.array.create import get_static_value
from tfmini._ops.array.gather import take
from tfmini._ops.array.join import concat
from tfmini._ops.array.pad import pad
from tfmini._ops.array.shapes import ensure_shape
from tfmini._ops.runs import Count, require


def splits_dtype(dtype: DTypeLike, op: str) -> DType:
    if (found := as_dtype(dtype)) not in (int32, int64):
        raise ArgumentError(f"{op}: rows are split by int32 or int64, and not by {found.name}.")
    return found


def _vector(value: Operand, dtype: DTypeLike, hint: DTypeLike, op: str, argument: str) -> Tensor:
    own = int32 if getattr(value, "dtype", None) == "int32" else None
    wanted = as_dtype(dtype or own or hint or int64)
    tensor = as_tensor(value, hint=wanted, op=op, argument=argument)
    splits_dtype(tensor.dtype, f"{op}: `{argument}`")
    if tensor.shape.rank not in (1, None):
        raise ShapeError(f"{op}: `{argument}` must be a vector, but has shape {tensor.shape}.")
    tensor = tensor if tensor.shape.rank else ensure_shape(tensor, [None])
    return tensor if dtype is None else cast(tensor, dtype)


def _from_splits(splits: Tensor, op: str, validate: bool) -> RowPartition:
    if validate:
        argument = op.removeprefix("from_")
        first, before, after = splits[0], splits[:-1], splits[1:]
        require(first == 0, f"{op}: `{argument}` must start at 0, but starts at {{}}.", first)
        fall = "must rise from 0 to the number of values, but has {} before {}."
        require(before <= after, f"{op}: `{argument}` {fall}", before, after)
    return RowPartition(splits)


class RowPartition:
    """The rows of a RaggedTensor without their values.

    >>> tf.experimental.RowPartition.from_value_rowids([0, 0, 2]).row_splits().numpy().tolist()
    [0, 2, 2, 3]
    """

    __slots__ = ("_splits", "_width")

    def __init__(self, row_splits: Tensor, uniform_row_length: Count | None = None) -> None:
        self._splits, self._width = row_splits, uniform_row_length

    @classmethod
    def from_row_splits(
        cls, row_splits: Operand, validate: bool = True, dtype: Any = None, dtype_hint: Any = None
    ) -> RowPartition:
        op = "from_row_splits"
        splits = _vector(row_splits, dtype, dtype_hint, op, "row_splits")
        if splits.shape[0] == 0:
            raise ShapeError(f"{op}: `row_splits` is empty. For no rows, pass [0].")
        return _from_splits(splits, op, validate)

    @classmethod
    def from_row_lengths(
        cls, row_lengths: Operand, validate: bool = True, dtype: Any = None, dtype_hint: Any = None
    ) -> RowPartition:
        op = "from_row_lengths"
        lengths = _vector(row_lengths, dtype, dtype_hint, op, "row_lengths")
        if validate:
            require(lengths >= 0, f"{op}: `row_lengths` has {{}}, which is negative.", lengths)
        return cls(runs.splits_of(lengths))

    @classmethod
    def from_row_limits(
        cls, row_limits: Operand, validate: bool = True, dtype: Any = None, dtype_hint: Any = None
    ) -> RowPartition:
        op = "from_row_limits"
        splits = pad(_vector(row_limits, dtype, dtype_hint, op, "row_limits"), [[1, 0]])
        return _from_splits(splits, op, validate)

    @classmethod
    def from_row_starts(
        cls,
        row_starts: Operand,
        nvals: Operand,
        validate: bool = True,
        dtype: DTypeLike = None,
        dtype_hint: DTypeLike = None,
    ) -> RowPartition:
        op = "from_row_starts"
        starts = _vector(row_starts, dtype, dtype_hint, op, "row_starts")
        splits = concat([starts, [runs.as_count(nvals, starts.dtype, op, "nvals")]], 0)
        return _from_splits(splits, op, validate)

    @classmethod
    def from_value_rowids(
        cls,
        value_rowids: Operand,
        nrows: Operand | None = None,
        validate: bool = True,
        dtype: DTypeLike = None,
        dtype_hint: DTypeLike = None,
    ) -> RowPartition:
        op = "from_value_rowids"
        ids = _vector(value_rowids, dtype, dtype_hint, op, "value_rowids")
        needed = runs.greatest(ids, -1) + 1
        count = runs.as_count(needed if nrows is None else nrows, ids.dtype, op, "nrows")
        if validate:
            before = pad(ids, [[1, 0]])[:-1]
            fall = f"{op}: `value_rowids` must be sorted and not negative, but has {{}} after {{}}."
            require(ids >= before, fall, ids, before)
            few = f"{op}: `nrows` is {{}}, but `value_rowids` needs {{}}."
            require(needed <= count, few, count, needed)
        return cls(runs.splits_of(runs.tally(ids, count)))

    @classmethod
    def from_uniform_row_length(
        cls,
        uniform_row_length: Operand,
        nvals: Operand | None = None,
        nrows: Operand | None = None,
        validate: bool = True,
        dtype: DTypeLike = None,
        dtype_hint: DTypeLike = None,
    ) -> RowPartition:
        op = "from_uniform_row_length"
        own = uniform_row_length.dtype if isinstance(uniform_row_length, Tensor) else None
        kind = splits_dtype(dtype or own or dtype_hint or int64, op)
        width = runs.as_count(uniform_row_length, kind, op, "uniform_row_length")
        require(width >= 0, f"{op}: `uniform_row_length` is {{}}, which is negative.", width)
        total = None if nvals is None else runs.as_count(nvals, kind, op, "nvals")
        if nrows is not None:
            count = runs.as_count(nrows, kind, op, "nrows")
            require(count >= 0, f"{op}: `nrows` is {{}}, which is negative.", count)
        elif total is not None:
            count = total // greater_of(width, 1)
        else:
            raise ArgumentError(f"{op}: pass `nvals` or `nrows`.")
        if validate and total is not None:
            uneven = f"{op}: there are {{}} values, but the rows take {{}}."
            require(count * width == total, uneven, total, count * width)
        return uniform(count, width, kind)

    @property
    def dtype(self) -> DType:
        return self._splits.dtype

    @property
    def static_nrows(self) -> int | None:
        count = self._splits.shape[0]
        return None if count is None else count - 1

    @property
    def static_nvals(self) -> int | None:
        splits = get_static_value(self._splits)
        return None if splits is None else int(splits[-1])

    @property
    def static_uniform_row_length(self) -> int | None:
        return self._width if isinstance(self._width, int) else None

    def is_uniform(self) -> bool:
        return self._width is not None

    def uniform_row_length(self) -> Tensor | None:
        return None if self._width is None else as_tensor(self._width, self.dtype)

    def nrows(self) -> Tensor:
        return as_tensor(self._count(), self.dtype)

    def nvals(self) -> Tensor:
        return self._splits[-1]

    def row_splits(self) -> Tensor:
        return self._splits

    def row_starts(self) -> Tensor:
        return self._splits[:-1]

    def row_limits(self) -> Tensor:
        return self._splits[1:]

    def row_lengths(self) -> Tensor:
        return self._splits[1:] - self._splits[:-1]

    def value_rowids(self) -> Tensor:
        return runs.owners(self._splits, self.nvals())

    def offsets_in_rows(self) -> Tensor:
        return self._coordinates(self.nvals())[1]

    def with_dtype(self, dtype: DTypeLike) -> RowPartition:
        kind = splits_dtype(dtype, "with_row_splits_dtype")
        if kind is self.dtype:
            return self
        width = None if self._width is None else runs.in_dtype(self._width, kind)
        return RowPartition(cast(self._splits, kind), width)

    def _count(self) -> Count:
        return runs.length(self._splits, self.dtype) - 1

    def _coordinates(self, total: Count) -> tuple[Tensor, Tensor]:
        """The row of each of the `total` values, and its place in that row."""
        rows = runs.owners(self._splits, total)
        return rows, runs.counting(total, self.dtype) - take(self._splits, rows, 0)

    def _require_same(self, other: RowPartition, op: str, what: str) -> None:
        if self._splits is not other._splits:
            mine, theirs = self._count(), runs.in_dtype(other._count(), self.dtype)
            require(mine == theirs, f"{op}: {what} have {{}} and {{}} rows.", mine, theirs)
            mine, theirs = self.row_lengths(), cast(other.row_lengths(), self.dtype)
            differ = f"{op}: {what} must be split alike, but have rows of {{}} and of {{}} values."
            require(mine == theirs, differ, mine, theirs)

    def __repr__(self) -> str:
        return f"tf.RowPartition(row_splits={self._splits!s})"


def uniform(count: Count, width: Count, dtype: DType = int64) -> RowPartition:
    """`count` rows of one length."""
    width = runs.in_dtype(width, dtype)
    return RowPartition(runs.counting(count + 1, dtype) * width, width)


@dispatchable
def row_splits_to_segment_ids(
    splits: Operand, name: str | None = None, out_type: DTypeLike = None
) -> Tensor:
    """The row of each value, from where the rows start.

    >>> tf.ragged.row_splits_to_segment_ids([0, 2, 2, 3]).numpy().tolist()
    [0, 0, 2]
    """
    ids = RowPartition.from_row_splits(splits).value_rowids()
    return cast(ids, out_type or ids.dtype)


@dispatchable
def segment_ids_to_row_splits(
    segment_ids: Operand,
    num_segments: Operand | None = None,
    out_type: DTypeLike = None,
    name: str | None = None,
) -> Tensor:
    """Where the rows start, from the row of each value.

    >>> tf.ragged.segment_ids_to_row_splits([0, 0, 2]).numpy().tolist()
    [0, 2, 2, 3]
    """
    given = [x.dtype for x in (segment_ids, num_segments) if isinstance(x, Tensor)]
    dtype = out_type or next(iter(given), int64)
    return RowPartition.from_value_rowids(segment_ids, num_segments, dtype=dtype).row_splits()
