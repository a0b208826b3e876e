"""Counting the values of dense, ragged and sparse tensors."""

from __future__ import annotations

from typing import Any

from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatch_for, dispatchable
from tfmini._core.dtypes import DTypeLike, as_dtype, int64
from tfmini._core.errors import ArgumentError, ShapeError
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops import runs
from tfmini._ops.array.cast import cast
from tfmini._ops.array.create import ones, ones_like
from tfmini._ops.array.join import concat
from tfmini._ops.array.masks import boolean_mask, where
from tfmini._ops.array.reshape import reshape
from tfmini._ops.math import counting
from tfmini._ops.math.elementwise import maximum, minimum
from tfmini._ops.math.segments import unsorted_segment_sum
from tfmini._ops.runs import require
from tfmini._ops.sparse.tensor import DISTINCT, SparseTensor, sizes_of


def as_sparse(x: Any) -> Any:
    """A RaggedTensor as a SparseTensor, and anything else as it is."""
    return x.to_sparse() if hasattr(type(x), "to_sparse") else x


def all_present(x: object, op: str, argument: str) -> SparseTensor:
    """A dense, ragged or sparse tensor as a SparseTensor that has even its zeros."""
    if isinstance(x := as_sparse(x), SparseTensor):
        return x
    dense = as_tensor(x, op=op, argument=argument)
    sizes = runs.sizes_of(dense)
    return SparseTensor(where(ones(sizes, "bool")), reshape(dense, [-1]), sizes)


def _counted(
    values: object, weights: object, axis: int | None, binary_output: bool
) -> tuple[list[runs.Count], Tensor, Tensor, Tensor]:
    """The sizes that are kept; and for each value its index along those, its bin and its share."""
    op = "bincount"
    x = all_present(values, op, "values")
    sizes = sizes_of(x, op)
    if not x.dtype.is_integer or axis not in (None, 0, -1) or (axis and len(sizes) > 2):
        raise ArgumentError(
            f"{op}: `values` is {x.dtype.name} of shape {x.shape}, and `axis` is {axis}. It takes "
            "integers, and the axis 0, or for a vector or a matrix -1."
        )
    if weights is not None and binary_output:
        raise ArgumentError(f"{op}: pass `weights` or `binary_output`, but not both.")
    bins, outer = cast(x.values, int64), len(sizes) - 1 if axis else 0
    require(bins >= 0, f"{op}: `values` has {{}}, but only 0 and above are counted.", bins)
    shares = ones_like(x.values) if weights is None else all_present(weights, op, "weights").values
    if not shares.shape.is_compatible_with(bins.shape):
        raise ShapeError(f"{op}: there are {shares.shape} weights for {bins.shape} values.")
    return [*sizes[:outer]], x.indices[:, :outer], bins, shares


@dispatchable
def bincount(
    values: object,
    weights: object = None,
    axis: int | None = 0,
    minlength: Operand | None = None,
    maxlength: Operand | None = None,
    binary_output: bool = False,
    name: str | None = None,
) -> SparseTensor:
    """How often each integer occurs: in all, or with `axis=-1` in each row.

    With `maxlength` the result has that length, and values from there on are left out.

    >>> counts = tf.sparse.bincount([7, 2, 7])
    >>> counts.indices.numpy().tolist(), counts.values.numpy().tolist()
    ([[2], [7]], [1, 2])
    """
    op, (sizes, rows, bins, shares) = "bincount", _counted(values, weights, axis, binary_output)
    indices, size = concat([rows, bins[:, None]], 1), runs.greatest(bins) + 1
    if minlength is not None:
        size = maximum(size, runs.as_count(minlength, int64, op, "minlength"))
    if maxlength is not None:
        size = as_tensor(runs.as_count(maxlength, int64, op, "maxlength"), int64)
        indices, shares = (boolean_mask(each, bins < size) for each in (indices, shares))
    indices, places = DISTINCT(indices)
    totals = unsorted_segment_sum(shares, places, runs.length(indices))
    totals = minimum(totals, 1) if binary_output else totals
    return SparseTensor(indices, totals, [*sizes, size])


@dispatch_for(counting.bincount, SparseTensor)
def dense_bincount(
    arr: object, weights: object, dtype: DTypeLike, maxlength: Operand | None, **how: Any
) -> Tensor:
    sizes, rows, bins, shares = _counted(arr, weights, how["axis"], how["binary_output"])
    size = runs.greatest(bins, -1) + 1
    size = size if how["minlength"] is None else maximum(size, cast(how["minlength"], int64))
    size = size if maxlength is None else minimum(size, cast(maxlength, int64))
    places = where(bins < size, rows[:, 0] * size + bins if sizes else bins, -1)
    counts = reshape(
        unsorted_segment_sum(shares, places, runs.product(sizes) * size), [*sizes, size]
    )
    counts = minimum(counts, 1) if how["binary_output"] else counts
    return cast(counts, as_dtype(dtype)) if weights is None else counts
