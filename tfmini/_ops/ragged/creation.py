"""tf.ragged.constant and tf.ragged.range."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from tfmini._core import dtypes, limits
from tfmini._core.convert import as_tensor, wrap
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import DTypeLike, as_dtype, int64
from tfmini._core.errors import ArgumentError, ShapeError, must_be
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops import runs
from tfmini._ops.array.cast import cast
from tfmini._ops.array.gather import take
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.shapes import stop_gradient
from tfmini._ops.array.tile import broadcast_to
from tfmini._ops.math.elementwise import maximum
from tfmini._ops.math.rounding import ceil
from tfmini._ops.ragged.partition import RowPartition, splits_dtype
from tfmini._ops.ragged.tensor import Ragged, RaggedTensor, assembled
from tfmini._ops.runs import require


def _is_row(item: object) -> bool:
    return isinstance(item, list | tuple) or bool(getattr(item, "ndim", 0))


def _opened(rows: list[Any]) -> list[Any] | np.ndarray:
    vectors = all(isinstance(row, np.ndarray) and row.ndim == 1 for row in rows)
    if vectors and len({row.dtype for row in rows}) == 1 and rows[0].dtype.kind in "biufc":
        return np.concatenate(rows)
    opened = (row.numpy() if isinstance(row, Tensor) else row for row in rows)
    return [*itertools.chain.from_iterable(opened)]


@dispatchable
def constant(
    pylist: object,
    dtype: Any = None,
    ragged_rank: int | None = None,
    inner_shape: Any = None,
    name: str | None = None,
    row_splits_dtype: DTypeLike = int64,
) -> Ragged:
    """Nested lists as a RaggedTensor. All axes but the first are ragged, or the next `ragged_rank`.

    >>> tf.ragged.constant([[[1, 2]], [[3, 4], [5, 6]]], ragged_rank=1).shape
    TensorShape([2, None, 2])
    """
    op = "constant"
    kind = splits_dtype(row_splits_dtype, op)
    if isinstance(pylist, RaggedTensor):
        raise ArgumentError(f"{op}: `pylist` is a RaggedTensor already. Pass nested lists.")
    items: Any = [pylist]
    levels: list[np.ndarray] = []  # the lengths of the lists at each depth
    while len(items) and not isinstance(items, np.ndarray):
        kinds = {_is_row(items[0])} | {
            issubclass(each, list | tuple) for each in set(map(type, items)) - {np.ndarray, Tensor}
        }
        if len(kinds) > 1 or len(levels) > limits.HIGHEST_RANK:
            raise ShapeError(f"{op}: `pylist` must have all its scalars at one depth, below 65.")
        if not kinds.pop():
            break
        levels.append(np.fromiter(map(len, items), kind.numpy, len(items)))
        items = _opened(items)
    inner = None if inner_shape is None else tuple(inner_shape)
    depth = ragged_rank
    if depth is None:
        depth = max(len(levels) - 1 - len(inner or ()), int(bool(inner) and not len(items)))
    if not len(items):  # nothing tells the rank, so the arguments do
        levels += [np.zeros(0, kind.numpy)] * (depth + 1 + len(inner or ()) - len(levels))
    if not isinstance(depth, int) or not 0 <= depth < max(len(levels), 1):
        raise must_be(op, "ragged_rank", depth, f"below the depth of `pylist`, {len(levels)}")
    sizes = [set(each.tolist()) for each in levels[depth + 1 :]]
    inner = tuple(max(each, default=0) for each in sizes) if inner is None else inner
    if len(inner) != len(sizes) or any(each - {size} for each, size in zip(sizes, inner)):
        raise ShapeError(
            f"{op}: the axes after the {depth} ragged ones must have the sizes {list(inner)}, but "
            f"have {[sorted(each) for each in sizes]}. Correct `ragged_rank` or `inner_shape`."
        )
    if isinstance(items, np.ndarray) and dtype is None:
        items = [items]  # as a list of arrays, it gets the dtype that a list of its numbers would
    flat = as_tensor(items, None if dtype is None else as_dtype(dtype), op=op, argument="pylist")
    flat = wrap(flat.numpy().reshape([levels[depth].sum(), *inner] if levels else []), flat.dtype)
    splits = [
        wrap(np.append(0, n.cumsum()).astype(kind.numpy), kind) for n in levels[1 : depth + 1]
    ]
    return assembled(flat, splits, [None] * depth)


_WIDENING = [dtypes.int32, int64, dtypes.float32, dtypes.float64]


@dispatchable
def range_(
    starts: Operand,
    limits: Operand | None = None,
    deltas: Operand = 1,
    dtype: Any = None,
    name: str | None = None,
    row_splits_dtype: Any = int64,
) -> RaggedTensor:
    """A row of tf.range for each start, limit and delta, which are vectors or scalars.

    >>> tf.ragged.range([2, 0, 3])
    <tf.RaggedTensor [[0, 1], [], [0, 1, 2]]>
    """
    op, kind = "range", splits_dtype(row_splits_dtype, "range")
    starts, limits = (0, starts) if limits is None else (starts, limits)
    given = {"starts": starts, "limits": limits, "deltas": deltas}
    found = [as_tensor(x, dtype and as_dtype(dtype), op=op, argument=k) for k, x in given.items()]
    if any(x.dtype not in _WIDENING or (x.ndim or 0) > 1 for x in found) or (
        len({x.shape[0] for x in found if x.ndim} - {None}) > 1
    ):
        raise ArgumentError(
            f"{op}: `starts`, `limits` and `deltas` are {[x._value for x in found]}, but must be "
            "scalars or vectors of one length, of int32, int64, float32 or float64."
        )
    widest = max((x.dtype for x in found), key=_WIDENING.index)
    start, limit, delta = (reshape(cast(stop_gradient(x), widest), [-1]) for x in found)
    require(delta != 0, f"{op}: `deltas` has 0, so a row would never end.")
    if widest.is_integer:
        counts = -((cast(start, int64) - cast(limit, int64)) // cast(delta, int64))
    else:
        counts = ceil((limit - start) / delta)
    require(counts < kind.max, f"{op}: a row would have {{}} values.", counts)
    rows = RowPartition(runs.splits_of(maximum(cast(counts, kind), 0)))
    owners, places = rows._coordinates(rows.nvals())
    start, delta = (take(broadcast_to(x, runs.sizes_of(counts)), owners, 0) for x in (start, delta))
    return RaggedTensor(start + cast(places, widest) * delta, rows)
