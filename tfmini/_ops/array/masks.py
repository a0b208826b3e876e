"""Ops whose sizes follow from values: where, boolean_mask and unique.

Only the search for positions runs on the host. The data stays on its device, and is gathered there.
"""

from __future__ import annotations

import collections
import itertools
import math
from typing import NamedTuple

import numpy as np

from tfmini._core import dtypes, rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import ANY, BOOL, NUMBER, REAL, SHAPE_OF, STRING, DType, DTypeLike
from tfmini._core.errors import ArgumentError, ShapeError
from tfmini._core.indices import static_int
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.sizes import Shape, show, unknown
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.array.gather import take
from tfmini._ops.array.select import select
from tfmini._ops.array.shapes import view
from tfmini._ops.lookup import places

_TRUTH = BOOL | NUMBER


def _where_kernel(xp: Namespace, x: Array) -> Array:
    """NumPy finds positions in a vector of booleans several times sooner than coordinates."""
    flat = np.flatnonzero(x if x.dtype == bool else x != 0)
    found = np.empty((len(flat), x.ndim), np.int64)
    for axis in reversed(range(x.ndim)):
        outer = flat // (x.shape[axis] or 1)
        found[:, axis], flat = flat - outer * x.shape[axis], outer
    return found


def _where_rule(condition: Value) -> Value:
    return Value(
        dtypes.int64, (unknown(), unknown() if condition.shape is None else len(condition.shape))
    )


_WHERE = Op("where", {"condition": _TRUTH}, _where_rule, _where_kernel, runs_on="host")


@dispatchable
def where(
    condition: Operand, x: Operand | None = None, y: Operand | None = None, name: str | None = None
) -> Tensor:
    """`x` where `condition` holds and `y` elsewhere; with neither, the coordinates where it holds.

    >>> tf.where([True, False], 1, [5, 6]).numpy().tolist(), tf.where([0, 7, 7]).numpy().tolist()
    ([1, 6], [[1], [2]])
    """
    if x is None and y is None:
        return _WHERE(as_tensor(condition, op="where", argument="condition"))
    if x is None or y is None:
        raise ArgumentError(
            f"where: `{'x' if x is None else 'y'}` is None. Give both `x` and `y` to choose "
            "between them, or neither to find coordinates."
        )
    return select(condition, x, y)


def _masked_rule(x: Value, mask: Value, *, axis: int) -> Shape:
    rules.at_least(mask.shape, 1, "mask")
    if x.shape is None or mask.shape is None:
        return None
    start = rules.axis_in(axis, x.shape)
    end = start + len(mask.shape)
    if not rules.compatible(x.shape[start:end], mask.shape):
        raise ShapeError(
            f"`mask` has shape {show(mask.shape)}, but must match `tensor`, of shape "
            f"{show(x.shape)}, from axis {start} on."
        )
    return (*x.shape[:start], math.prod(x.shape[start:end]), *x.shape[end:])


# The tensor with the axes that the mask covers merged into one.
_MASKED = view("boolean_mask", _masked_rule, "masked_rows", tensor=ANY, mask=SHAPE_OF)
_POSITIONS = Op(
    "boolean_mask",
    {"mask": _TRUTH},
    lambda mask: Value(dtypes.int64, (unknown(),)),
    lambda xp, mask: mask.ravel().nonzero()[0],
    runs_on="host",
    id="mask_positions",
)


@dispatchable
def boolean_mask(
    tensor: Operand, mask: Operand, axis: Operand | None = None, name: str | None = "boolean_mask"
) -> Tensor:
    """The slices where `mask` holds. It covers as many axes as it has, from `axis` on.

    >>> tf.boolean_mask([[1, 2], [3, 4], [5, 6]], [True, False, True]).numpy().tolist()
    [[1, 2], [5, 6]]
    """
    tensor = as_tensor(tensor, op="boolean_mask", argument="tensor")
    mask = as_tensor(mask, op="boolean_mask", argument="mask")
    axis = 0 if axis is None else static_int(axis, "boolean_mask", "axis")
    if axis < 0 and mask.shape.rank is None:
        raise ShapeError(f"boolean_mask: `axis` {axis} needs a `mask` of static rank.")
    merged = _MASKED(tensor, mask, axis=axis)
    return take(merged, _POSITIONS(mask), axis + len(mask.shape) - 1 if axis < 0 else axis)


class Unique(NamedTuple):
    y: Tensor
    idx: Tensor


class UniqueWithCounts(NamedTuple):
    y: Tensor
    idx: Tensor
    count: Tensor  # type: ignore[assignment]


def _unique_rule(x: Value, *, out_idx: DType) -> list[Value]:
    if out_idx is not dtypes.int32 and out_idx is not dtypes.int64:
        raise ArgumentError(f"`out_idx` is {out_idx.name}, but must be int32 or int64.")
    distinct = (unknown(),)
    length = rules.with_rank(x.shape, 1, "x")
    return [Value(x.dtype, distinct), Value(out_idx, length), Value(out_idx, distinct)]


def _unique_by_table(x: Array, slots: Array) -> list[Array]:
    """Integers from a narrow range need no sorting."""
    counts = np.bincount(slots)
    table = np.full(len(counts), len(x), np.int32 if len(x) < 2**31 else np.int64)
    np.minimum.at(table, slots, np.arange(len(x), dtype=table.dtype))
    firsts = np.sort(table[counts > 0])
    table[slots[firsts]] = np.arange(len(firsts))
    return [x[firsts], table.take(slots), counts[slots[firsts]]]


def _unique_kernel(xp: Namespace, x: Array, *, out_idx: DType) -> list[Array]:
    if x.dtype.hasobject:  # hashing strings beats sorting them
        seen = collections.defaultdict[bytes, int](itertools.count().__next__)
        idx = np.fromiter(map(seen.__getitem__, x.tolist()), np.int64, len(x))
        return [np.array(list(seen), object), idx, np.bincount(idx)]
    if x.dtype.kind == "i" and x.size and int(x.max()) - int(least := x.min()) < 4 * x.size:
        return _unique_by_table(x, np.subtract(x, least, dtype=np.intp))
    keys = x.astype(np.float32) if x.dtype.name == "bfloat16" else x  # which sorts NaN last
    _, firsts, groups, counts = np.unique(keys, True, True, True, equal_nan=False)
    order = firsts.argsort()
    return [x[firsts[order]], order.argsort()[groups], counts[order]]


_UNIQUE = Op(
    "unique",
    {"x": REAL | BOOL | STRING},
    _unique_rule,
    _unique_kernel,
    runs_on="host",
    packed=places.unique,
)


@dispatchable
def unique(x: Operand, out_idx: DTypeLike = dtypes.int32, name: str | None = None) -> Unique:
    """A vector's distinct elements in order of appearance, and where in those each element is.

    >>> [part.numpy().tolist() for part in tf.unique([5, 3, 5])]
    [[5, 3], [0, 1, 0]]
    """
    return Unique(*_UNIQUE(x, out_idx=dtypes.as_dtype(out_idx))[:2])


@dispatchable
def unique_with_counts(
    x: Operand, out_idx: DTypeLike = dtypes.int32, name: str | None = None
) -> UniqueWithCounts:
    """As tf.unique, and also how often each distinct element occurs.

    >>> tf.unique_with_counts([5, 3, 5]).count.numpy().tolist()
    [2, 1]
    """
    return UniqueWithCounts(*_UNIQUE(x, out_idx=dtypes.as_dtype(out_idx)))
