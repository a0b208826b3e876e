"""Histograms of integers, and of pairs of them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tfmini._core import rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import INDEX, SHAPE_OF, DTypeLike, DTypeSet, as_dtype, int32, int64
from tfmini._core.errors import ArgumentError, ShapeError
from tfmini._core.op import Array, Check, Fault, Namespace, Op
from tfmini._core.sizes import Shape, Size, is_known, is_nonnegative, show, unknown
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.arguments import count_in, fault_in, one_of
from tfmini._ops.array.cast import cast
from tfmini._ops.array.checked import one_index
from tfmini._ops.array.create import ones_like
from tfmini._ops.array.join import concat
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.shapes import shape
from tfmini._ops.math.elementwise import maximum, minimum
from tfmini._ops.math.reductions import reduce_prod
from tfmini._ops.math.segments import unsorted_segment_sum

_WIDE = DTypeSet(int64)


# On the host, so that programs are keyed by this count, and not by all the data.
_BINS_NEEDED = Op(
    "bins_needed",
    {"x": INDEX},
    lambda x: Value(int64, ()),
    lambda xp, x: min(int(x.max(initial=-1)) + 1, int64.max),
    runs_on="host",
)


def _bins_rule(arr: Value, weights: Value, *, length: Shape, per_row: bool) -> Shape:
    if per_row and arr.shape is not None and len(arr.shape) > 2:
        raise ShapeError(
            f"with axis=-1, `arr` must be a vector or a matrix, but has shape {show(arr.shape)}. "
            "Use tf.reshape."
        )
    rules.as_sizes(length, "maxlength")
    return rules.merge(arr.shape, weights.shape, "`arr` and `weights`")


def _bins_kernel(
    xp: Namespace, arr: Array, weights: Value, *, length: tuple[int], per_row: bool
) -> Array:
    if xp is np and not per_row and arr.max() < length[0]:
        return arr
    first = xp.arange(len(arr))[:, None] * length[0] if per_row and arr.ndim == 2 else 0
    return xp.where((arr >= 0) & (arr < length[0]), first + arr, -1)


def _find_negative(xp: Namespace, arr: Array, *weights: Value, **_: object) -> Fault:
    return fault_in(arr < 0, "arr", arr, "there is no bin below 0. Add an offset.")


# Each element's place in the flattened histogram, or -1.
_BINS = Op(
    "bincount",
    {"arr": _WIDE, "weights": SHAPE_OF},
    _bins_rule,
    _bins_kernel,
    indices=("length",),
    check=Check((0,), _find_negative),
)


def _counts_rule(arr: Value, *, length: Shape) -> Value:
    count = count_in(length, "maxlength")
    return Value(int64, (count if is_nonnegative(count) else unknown(),))


def _counts_kernel(xp: Namespace, arr: Array, *, length: tuple[int]) -> Array:
    if xp is not np:
        bins = xp.zeros(length, np.int32 if arr.size < 2**31 else np.int64)
        return bins.at[arr].add(1, mode="drop", wrap_negative_indices=False)
    if arr.min(initial=0) < 0 or arr.max(initial=0) >= length[0]:
        arr = arr[(arr >= 0) & (arr < length[0])]
    return np.bincount(arr.ravel(), minlength=length[0])


# The plain histogram, which needs no array of ones.
_COUNTS = Op(
    "bincount",
    {"arr": INDEX},
    _counts_rule,
    _counts_kernel,
    id="counts",
    indices=("length",),
    check=Check((0,), _find_negative),
)


@dispatchable
def bincount(
    arr: Operand,
    weights: Operand | None = None,
    minlength: Operand | None = None,
    maxlength: Operand | None = None,
    dtype: DTypeLike = int32,
    name: str | None = None,
    axis: int | None = None,
    binary_output: bool = False,
) -> Tensor:
    """How often each integer occurs, or the sum of its weights; with axis=-1, in each row.

    Equal `minlength` and `maxlength` make the result's shape static, and save a wait for the data.

    >>> tf.math.bincount([1, 1, 3]).numpy().tolist()
    [0, 2, 0, 1]
    """
    one_of("bincount", "axis", axis, (None, 0, -1))
    if binary_output and weights is not None:
        raise ArgumentError("bincount: give either `weights` or `binary_output`, and not both.")
    arr = as_tensor(arr, op="bincount", argument="arr")
    if weights is None and axis != -1:
        arr = arr if arr.dtype is int32 else cast(arr, int64)
        counts = _COUNTS(arr, length=_bin_count(arr, minlength, maxlength))
        return cast(counts != 0 if binary_output else counts, dtype)
    arr = cast(arr, int64)
    if weights is not None:
        weights = as_tensor(weights, op="bincount", argument="weights")
        dtype = weights.dtype
    if weights is None or 0 in (weights._value.shape or ()):  # no weights at all count as ones
        weights = ones_like(arr, as_dtype(dtype))
    length = _bin_count(arr, minlength, maxlength)
    bins = _BINS(arr, weights, length=length, per_row=axis == -1)
    sizes: Any = [length]
    if axis == -1:
        sizes = concat([shape(arr, int64)[:-1], sizes], 0)
    count = reduce_prod(sizes) if axis == -1 else length
    flat = unsorted_segment_sum(reshape(weights, [-1]), reshape(bins, [-1]), count)
    totals = reshape(flat, sizes)
    return cast(totals != 0, totals.dtype) if binary_output else totals


def _bin_count(arr: Tensor, minlength: Operand | None, maxlength: Operand | None) -> Any:
    least = 0 if minlength is None else one_index(minlength, "bincount", "minlength")
    most = None if maxlength is None else one_index(maxlength, "bincount", "maxlength", 0)
    if isinstance(least, int) and isinstance(most, int) and least >= most:
        if least > most:
            raise ShapeError(
                f"bincount: `minlength` {least} is above `maxlength` {most}. Swap them."
            )
        return most
    length = maximum(_BINS_NEEDED(arr), least)
    return length if most is None else minimum(length, most)


def _cells_rule(labels: Value, predictions: Value, weights: Value, *, classes: Shape) -> Shape:
    rules.as_sizes(classes, "num_classes")
    count: Size = unknown()
    for argument, x in (("labels", labels), ("predictions", predictions), ("weights", weights)):
        if x.shape is None:
            continue
        if len(x.shape) not in (1, 2) or rules.differ(math.prod(x.shape[1:]), 1):
            raise ShapeError(
                f"`{argument}` must be a vector of class ids, but has shape {show(x.shape)}. Use "
                "tf.reshape, or tf.argmax if it holds scores."
            )
        count = rules.merge_size(count, x.shape[0], "the lengths of `labels` and the rest")
    return (count if is_known(count) else unknown(),)


def _cells_kernel(
    xp: Namespace, labels: Array, predictions: Array, weights: Value, *, classes: tuple[int]
) -> Array:
    return labels.ravel() * classes[0] + predictions.ravel()


def _find_bad_class(
    xp: Namespace, labels: Array, predictions: Array, weights: Value, *, classes: tuple[int]
) -> Fault:
    both = xp.stack([labels.ravel(), predictions.ravel()])
    return Fault(
        (both < 0) | (both >= classes[0]),
        lambda at, found: (
            f"`{('labels', 'predictions')[at[0]]}`{at[1:]} = {found} is no class. It must be in "
            f"[0, {classes[0]})."
        ),
        (both,),
    )


_CELLS = Op(
    "confusion_matrix",
    {"labels": _WIDE, "predictions": _WIDE, "weights": SHAPE_OF},
    _cells_rule,
    _cells_kernel,
    indices=("classes",),
    check=Check((0, 1), _find_bad_class),
)


@dispatchable
def confusion_matrix(
    labels: Operand,
    predictions: Operand,
    num_classes: Operand | None = None,
    weights: Operand | None = None,
    dtype: DTypeLike = int32,
    name: str | None = None,
) -> Tensor:
    """How often each label, by row, met each prediction, by column.

    >>> tf.math.confusion_matrix([0, 1, 1], [1, 1, 1]).numpy().tolist()
    [[0, 1], [0, 2]]
    """
    op = "confusion_matrix"
    labels = cast(as_tensor(labels, op=op, argument="labels"), int64)
    predictions = cast(as_tensor(predictions, op=op, argument="predictions"), int64)
    classes: Any
    if num_classes is None:
        classes = maximum(_BINS_NEEDED(labels), _BINS_NEEDED(predictions))
    else:
        classes = one_index(num_classes, op, "num_classes", 0)
    if weights is None:
        weights = ones_like(labels, dtype)
    weights = cast(as_tensor(weights, op=op, argument="weights"), dtype)
    cells = _CELLS(labels, predictions, weights, classes=classes)
    totals = unsorted_segment_sum(reshape(weights, [-1]), cells, classes * classes)
    return reshape(totals, [classes, classes])
