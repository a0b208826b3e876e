"""repeat: each element several times over."""

from __future__ import annotations

import numpy as np

from tfmini._core import rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import ANY, INDEX, int64
from tfmini._core.errors import ArgumentError, ShapeError
from tfmini._core.indices import static_int
from tfmini._core.op import Array, Check, Fault, Namespace, Op
from tfmini._core.sizes import Shape, is_known, show
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.arguments import errors_of, fault_in
from tfmini._ops.array.cast import cast
from tfmini._ops.array.gather import as_indices, take
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.shapes import expand_dims, size_along, view
from tfmini._ops.array.tile import broadcast_to
from tfmini._ops.math.reduce import reduce_sum

_AT_LEAST_VECTOR = view(
    "repeat", lambda x: (1,) if x.shape == () else x.shape, "repeat_input", input=ANY
)


def _counts_rule(repeats: Value, *, size: Shape) -> Shape:
    length, given = rules.only(size, "size"), repeats.shape or (1,)
    if len(given) > 1 or (is_known(given[0]) and given != (1,) and rules.differ(given[0], length)):
        raise ShapeError(
            f"`repeats` has shape {show(given)}, but must be one count, or one for each of the "
            f"{length} elements along `axis`."
        )
    return (length,)


def _counts_kernel(xp: Namespace, repeats: Array, *, size: tuple[int]) -> Array:
    return xp.broadcast_to(repeats, size)


def _find_negative(xp: Namespace, repeats: Array, *, size: tuple[int]) -> Fault:
    return fault_in(repeats < 0, "repeats", repeats, "a count cannot be negative.")


_COUNTS = Op(
    "repeat",
    {"repeats": INDEX},
    _counts_rule,
    _counts_kernel,
    indices=("size",),
    check=Check((0,), _find_negative),
    elements=_counts_kernel,
    id="repeat_counts",
)


def _sources_rule(counts: Value, *, total: Shape) -> Value:
    return Value(int64, rules.as_sizes((rules.only(total, "total"),), "sum(repeats)"))


def sources_kernel(xp: Namespace, counts: Array, *, total: tuple[int]) -> Array:
    if xp is np and 0 <= counts.min(initial=0) <= counts.max(initial=0) <= total[0] == counts.sum():
        return np.repeat(np.arange(len(counts)), counts)
    if xp is np:
        return np.searchsorted(counts.cumsum(), np.arange(total[0]), "right")
    return xp.zeros(total, np.int64).at[counts.cumsum()].add(1, mode="drop").cumsum()


# For each element of the result, the one that it copies. Only their number is compiled in.
SOURCES = Op(
    "repeat",
    {"counts": INDEX},
    _sources_rule,
    sources_kernel,
    indices=("total",),
    quick_on_numpy=lambda *_, **__: True,
    id="repeat_sources",
)


@dispatchable
def repeat(
    input: Operand, repeats: Operand, axis: Operand | None = None, name: str | None = None
) -> Tensor:
    """Repeat each slice along an axis, or each element, a number of times: one for all, or its own.

    >>> tf.repeat([1, 2, 3], [2, 0, 1]).numpy().tolist()
    [1, 1, 3]
    """
    x = as_tensor(input, op="repeat", argument="input")
    counts = as_indices(repeats, "repeat", "repeats")
    if not counts.dtype.is_integer:
        raise ArgumentError(f"repeat: `repeats` is {counts.dtype.name}, but must hold integers.")
    x = reshape(x, [-1]) if axis is None else x if x.ndim else _AT_LEAST_VECTOR(x)
    axis = 0 if axis is None else static_int(axis, "repeat", "axis")
    with errors_of("repeat"):
        axis = axis if x._value.shape is None else rules.axis_in(axis, x._value.shape)
    if counts._value.shape not in ((), (1,)) or x.ndim is None:
        counts = _COUNTS(cast(counts, int64), size=size_along(x, axis))
        return take(x, SOURCES(counts, total=reduce_sum(counts)), axis)
    # One count for all is a broadcast, whose gradient is a sum and no scatter.
    count = repeats if repeats.__class__ is int else cast(reshape(counts, []), int64)
    if count.__class__ is int and count < 0:
        raise ShapeError(f"repeat: `repeats` is {count}, but a count cannot be negative.")
    sizes = [size_along(x, each) for each in range(x.ndim)]
    copies = broadcast_to(expand_dims(x, axis + 1), [*sizes[: axis + 1], count, *sizes[axis + 1 :]])
    return reshape(copies, [*sizes[:axis], sizes[axis] * count, *sizes[axis + 1 :]])
