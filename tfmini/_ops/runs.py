"""Arithmetic on runs of consecutive positions, which ragged and sparse ops are made of.

`splits` holds where each run starts, and last where the last one ends.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from tfmini._core import rows, rules
from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import BOOL, EACH, INTEGER, DType, int64
from tfmini._core.errors import ShapeError
from tfmini._core.op import Array, Check, Fault, Namespace, Op
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops.array import create
from tfmini._ops.array.cast import cast
from tfmini._ops.array.gather import take
from tfmini._ops.array.pad import pad
from tfmini._ops.array.repeat import SOURCES, sources_kernel
from tfmini._ops.array.shapes import shape, size_along
from tfmini._ops.math.cumulative import cumsum
from tfmini._ops.math.elementwise import maximum
from tfmini._ops.math.reductions import reduce_max
from tfmini._ops.math.segments import unsorted_segment_sum

Count: TypeAlias = int | Tensor  # an int wherever it is static


def _find_unmet(xp: Namespace, holds: Array, a: Array, b: Array, *, message: str) -> Fault:
    return Fault(~holds, lambda at, *found: message.format(*found), (a, b))


_REQUIRE = Op(
    "check",
    {"holds": BOOL, "a": EACH, "b": EACH},
    lambda *_, message: [],
    check=Check((0, 1, 2), _find_unmet),
    effect=True,
    id="require",
    rows=rows.apart,
)


def require(holds: bool | Tensor, message: str, a: Operand = 0, b: Operand = 0) -> None:
    """Raise unless all of `holds` is true. `message` may show the elements of `a` and `b` there."""
    known = holds if isinstance(holds, bool) else create.get_static_value(holds)
    if known is None:
        _REQUIRE(holds, a, b, message=message)
    elif not np.all(known):
        shown = [create.get_static_value(as_tensor(x)) for x in (a, b)]
        first = np.argmin(known)
        raise ShapeError(
            message.format(*[np.broadcast_to(x, np.shape(known)).flat[first] for x in shown])
        )


def as_count(value: Any, dtype: DType, op: str, argument: str) -> Count:
    """An integer scalar, as an int if it is known, and else in `dtype`."""
    if value.__class__ is int:
        return value
    tensor = as_tensor(value, hint=int64, op=op, argument=argument)
    if not tensor.dtype.is_integer or tensor.shape.rank:
        raise ShapeError(
            f"{op}: `{argument}` must be one integer, but is {tensor.dtype.name} of shape "
            f"{tensor.shape}."
        )
    known = create.get_static_value(tensor)
    return cast(tensor, dtype) if known is None else int(known)


def in_dtype(count: Count, dtype: DType) -> Count:
    return count if isinstance(count, int) else cast(count, dtype)


def length(x: Tensor, dtype: DType = int64, axis: int = 0) -> Count:
    return in_dtype(size_along(x, axis), dtype)


def sizes_of(x: Tensor) -> Tensor:
    return shape(x, int64)


def product(counts: Iterable[Count]) -> Count:
    return functools.reduce(operator.mul, counts, 1)


def counting(count: Count, dtype: DType = int64) -> Tensor:
    return create.range(in_dtype(count, dtype), dtype=dtype)


def greatest(x: Tensor, at_least: int = 0) -> Tensor:
    return maximum(reduce_max(x), at_least)


def rows_at(x: Tensor, ids: Tensor, op: str) -> Tensor:
    """As tf.gather, with a dense gradient."""
    count = length(x, ids.dtype)
    outside = f"{op}: the index {{}} is out of range for {{}} rows."
    require((ids >= 0) & (ids < count), outside, ids, count)
    return take(x, ids, 0)


def splits_of(lengths: Tensor) -> Tensor:
    return pad(cumsum(lengths), [[1, 0]])


def tally(ids: Tensor, count: Count) -> Tensor:
    """How often each of `count` ids occurs."""
    return unsorted_segment_sum(create.ones_like(ids), ids, count)


def owners(splits: Tensor, total: Count) -> Tensor:
    """The run that each of the `total` positions is in."""
    return cast(SOURCES(splits[1:] - splits[:-1], total=total), splits.dtype)


def _spans_kernel(
    xp: Namespace, starts: Array, lengths: Array, step: Array, *, total: tuple[int]
) -> Array:
    shifts = starts - (lengths.cumsum() - lengths) * step
    places = xp.take(shifts, sources_kernel(xp, lengths, total=total), mode="clip")
    places += xp.arange(total[0]) * step
    return places


_SPANS = Op(
    "spans",
    dict.fromkeys(("starts", "lengths", "step"), INTEGER),
    lambda *_, total: rules.as_sizes((rules.only(total, "total"),), "total"),
    _spans_kernel,
    indices=("total",),
    quick_on_numpy=SOURCES.quick_on_numpy,
)


def spans(starts: Tensor, lengths: Tensor, step: Count = 1) -> tuple[Tensor, Tensor]:
    """The positions in the runs that begin at `starts`, all in one vector, and its splits."""
    splits = splits_of(lengths)
    return _SPANS(starts, lengths, step, total=splits[-1]), splits
