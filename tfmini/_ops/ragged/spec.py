"""RaggedTensorSpec, and how ragged values stack in a dataset."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfmini._core import dtypes
from tfmini._core.dtypes import DType, DTypeLike, as_dtype, int64
from tfmini._core.errors import ArgumentError, ShapeError, must_be
from tfmini._core.shapes import ShapeLike, TensorShape
from tfmini._core.spec import BatchableSpec, Parts, TensorSpec
from tfmini._core.tensor import Tensor
from tfmini._ops.ragged.partition import splits_dtype


class RaggedTensorSpec(BatchableSpec):
    """The type of a RaggedTensor. With `ragged_rank` 0, that of a tensor that batches raggedly.

    >>> tf.RaggedTensorSpec([None, None], tf.int32).is_compatible_with(tf.ragged.constant([[1]]))
    True
    """

    def __init__(
        self,
        shape: ShapeLike = None,
        dtype: DTypeLike = dtypes.float32,
        ragged_rank: int | None = None,
        row_splits_dtype: Any = int64,
        flat_values_spec: None = None,
    ) -> None:
        op = "RaggedTensorSpec"
        self._shape, self._dtype = TensorShape(shape), as_dtype(dtype)
        rank = self._shape.rank
        if ragged_rank is None and rank is None:
            raise ArgumentError(f"{op}: pass `ragged_rank`, or a `shape` of known rank.")
        found = (rank or 0) - 1 if ragged_rank is None else ragged_rank
        if not isinstance(found, int) or found < 0 or (rank is not None and found >= rank):
            raise must_be(op, "ragged_rank", found, f"from 0 to below the rank of {self._shape}")
        if flat_values_spec is not None:
            raise ArgumentError(f"{op}: the values are tensors, so leave out `flat_values_spec`.")
        self._ragged_rank, self._splits_dtype = found, splits_dtype(row_splits_dtype, op)

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def ragged_rank(self) -> int:
        return self._ragged_rank

    @property
    def row_splits_dtype(self) -> DType:
        return self._splits_dtype

    @property
    def flat_values_spec(self) -> None:
        return None

    @property
    def value_type(self) -> type:
        return super().value_type if self._ragged_rank else Tensor

    def is_compatible_with(self, spec_or_value: object) -> bool:
        if not self._ragged_rank and isinstance(spec_or_value, Tensor | TensorSpec):
            return self._template().is_compatible_with(spec_or_value)
        return super().is_compatible_with(spec_or_value)

    def _template(self) -> Any:
        from tfmini._ops.ragged.tensor import assembled

        shape, depth = self._shape, self._ragged_rank
        if not depth:
            return TensorSpec(shape, self._dtype)
        counts = [None if shape[0] is None else shape[0] + 1] + [None] * (depth - 1)
        flat = TensorSpec(TensorShape([None]) + shape[depth + 1 :], self._dtype)
        splits = [TensorSpec([count], self._splits_dtype) for count in counts]
        return assembled(flat, splits, [shape[axis + 1] for axis in range(depth)])

    def _from_nested(self, lists: object) -> Any:
        """What a generator's nested lists stand for."""
        from tfmini._ops.ragged.creation import constant

        return constant(lists, self._dtype, self._ragged_rank, None, None, self._splits_dtype)

    def _batch(self, size: int | None) -> RaggedTensorSpec:
        shape = TensorShape([size]) + self._shape
        return RaggedTensorSpec(shape, self._dtype, self._ragged_rank + 1, self._splits_dtype)

    def _unbatch(self) -> BatchableSpec:
        shape, depth = self._shape[1:], self._ragged_rank - 1
        if depth < 0:
            return TensorSpec(shape, self._dtype)
        return RaggedTensorSpec(shape, self._dtype, depth, self._splits_dtype)

    def _stack(self, values: Sequence[Parts]) -> Parts:
        flats, *levels = zip(*values)
        if len(inner := {flat.shape[1:] for flat in flats}) > 1:
            raise ShapeError(f"is ragged, and its values have the shapes {inner} in one batch.")
        counts = [len(each) - 1 for each in levels[0]] if levels else [*map(len, flats)]
        lengths = [np.array(counts), *(np.concatenate([*map(np.diff, each)]) for each in levels)]
        dtype = self._splits_dtype.numpy
        return [np.concatenate(flats), *(np.append(0, n.cumsum()).astype(dtype) for n in lengths)]

    def _length(self, value: Parts) -> int | None:
        return len(value[1]) - 1 if self._ragged_rank else super()._length(value)

    def _unstack(self, value: Parts) -> Callable[[int], Parts]:
        if not self._ragged_rank:
            return super()._unstack(value)
        flat, outer, *levels = value

        def one(position: int) -> Parts:
            start, stop, found = outer[position], outer[position + 1], []
            for splits in levels:
                found.append(splits[start : stop + 1] - splits[start])
                start, stop = splits[start], splits[stop]
            return [flat[start:stop], *found]

        return one
