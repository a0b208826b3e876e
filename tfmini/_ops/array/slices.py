"""slice and strided_slice: subscripts whose bounds come as vectors."""

from __future__ import annotations

import builtins
from typing import Any

import jax
import numpy as np
from jax.core import max_dim, min_dim

from tfmini._core import rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import ANY, INDEX, NUMBER, int64
from tfmini._core.errors import ShapeError, UnimplementedError
from tfmini._core.indices import Index, as_index, sizes_in, static_int
from tfmini._core.op import Array, Check, Fault, Namespace, Op
from tfmini._core.sizes import (
    KnownShape,
    Shape,
    Size,
    Sizes,
    is_known,
    is_nonnegative,
    show,
    unknown,
)
from tfmini._core.tensor import Operand, Tensor, converts_to_tensor
from tfmini._core.values import Value
from tfmini._ops.array.cast import cast
from tfmini._ops.array.dynamic_slices import Patch
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.shapes import shape


def _length(have: Size, asked: Size, origin: Size) -> Size:
    if asked == -1:
        left = have - origin
        return max_dim(0, min_dim(left, have)) if is_known(left) and is_known(have) else left
    return asked if is_known(asked) or is_nonnegative(asked) else unknown()


def _lengths(sizes: Sizes, size: Sizes, origin: Shape) -> Sizes:
    return tuple(map(_length, sizes, size, origin or rules.unknown_sizes(len(sizes))))


def _slice_rule(x: Value, begin: Value, *, size: Shape, origin: Shape) -> Shape:
    (count,) = rules.with_rank(begin.shape, 1, "begin")
    ranks = {len(each) for each in (x.shape, size) if each is not None}
    ranks.update([count] if is_known(count) else [])
    if len(ranks) > 1:
        raise ShapeError(
            f"`begin` holds {count} numbers and `size` is {size and list(size)}, but both need "
            f"one for each axis of shape {show(x.shape)}."
        )
    if not ranks or size is None:
        return rules.unknown_sizes(*ranks) if ranks else None
    sizes = rules.unknown_sizes(len(size)) if x.shape is None else x.shape
    for have, asked in zip(sizes, size):
        if is_known(asked) and (asked < -1 or (is_known(have) and asked > have)):
            raise ShapeError(
                f"`size` is {list(size)}, which does not fit in shape {show(sizes)}. -1 takes "
                "whatever is left of an axis."
            )
    return _lengths(sizes, size, origin)


def _block(sizes: KnownShape, begin: Array, lengths: KnownShape) -> tuple[Any, ...]:
    """The subscript of a block, moved inside the tensor as XLA would move it."""
    starts = [max(0, min(at, n - length)) for at, n, length in zip(begin.tolist(), sizes, lengths)]
    return (*[builtins.slice(at, at + length) for at, length in zip(starts, lengths)], ...)


def _slice_kernel(
    xp: Namespace, x: Array, begin: Array, *, size: KnownShape, origin: Shape
) -> Array:
    lengths = tuple(filter(is_known, _lengths(x.shape, size, origin)))
    if xp is np:
        return x[_block(x.shape, begin, lengths)]
    return jax.lax.dynamic_slice(x, list(begin), lengths, allow_negative_indices=False)


def _find_overhang(
    xp: Namespace, x: Value, begin: Array, *, size: KnownShape, origin: Shape
) -> Fault:
    last = np.array([n - max(length, 0) for n, length in zip(x.known_shape, size)], np.int64)
    return Fault(
        (begin < 0) | (begin > last),
        lambda at, found: (
            f"`begin`{at} is {found}, but must be from 0 to {last[at[0]]} for `size` {list(size)} "
            f"to lie inside shape {show(x.shape)}."
        ),
        (begin,),
    )


def _slice_elements(xp: Namespace, x: Array, begin: Array, **attrs: Any) -> Array:
    return _slice_kernel(np, x, begin, **attrs) if all(map(is_known, begin.flat)) else None


def _add_block_kernel(xp: Namespace, x: Array, part: Array, begin: Array) -> Array:
    if xp is np:
        x = x.copy()
        x[_block(x.shape, begin, part.shape)] += part
        return x
    old = _slice_kernel(xp, x, begin, size=part.shape, origin=())
    return jax.lax.dynamic_update_slice(x, old + part, list(begin), allow_negative_indices=False)


# `begin` stays a run-time operand. `origin` repeats those of its elements that decide a length.
_SLICE: Op = Op(
    "slice",
    {"input_": ANY, "begin": INDEX},
    _slice_rule,
    _slice_kernel,
    indices=("size", "origin"),
    gradients=[lambda g, _, x, begin, **__: Patch(lambda dense: _ADD_BLOCK(dense, g, begin))],
    check=Check((1,), _find_overhang),
    elements=_slice_elements,
)
_ADD_BLOCK: Op = Op(
    "add_block",
    {"x": NUMBER, "part": NUMBER, "begin": INDEX},
    rules.same_shape,
    _add_block_kernel,
    gradients=[
        lambda g, _, x, part, begin: g,
        lambda g, _, x, part, begin: _SLICE(g, begin, size=shape(part, int64), origin=()),
    ],
)


def _elements(index: Index, argument: str) -> Shape:
    return index if isinstance(index, tuple) else sizes_in(index._value, argument)


def _item(index: Index, position: int) -> Any:
    """One element of an index operand: an int if it is known, else a scalar."""
    elements = _elements(index, "index")
    if elements is not None and is_known(elements[position]):
        return elements[position]
    return reshape(index, [-1])[position]


@dispatchable
def slice(input_: Operand, begin: Operand, size: Operand, name: str | None = None) -> Tensor:
    """The block of shape `size` at `begin`. A size of -1 reaches to the end of its axis.

    A new `begin` needs no new compile, and a block that overhangs raises also when compiled.

    >>> tf.slice([[1, 2, 3], [4, 5, 6]], [0, 1], [1, -1]).numpy().tolist()
    [[2, 3]]
    """
    size = as_index(size, "slice", "size")
    asked = _elements(size, "size")
    if asked is not None and all(map(is_nonnegative, asked)):
        origin: Any = ()
        if not hasattr(begin, "dtype"):
            begin = as_index(begin, "slice", "begin")
    else:
        origin = begin = as_index(begin, "slice", "begin")
        starts = _elements(begin, "begin")
        if asked is not None and starts is not None and len(asked) == len(starts):
            origin = [0 if is_nonnegative(n) else _item(begin, i) for i, n in enumerate(asked)]
    begin = as_tensor(begin, None if hasattr(begin, "dtype") else int64, op="slice")
    if begin.dtype.is_integer and begin.dtype.name not in ("int32", "int64"):
        begin = cast(begin, int64)
    return _SLICE(input_, begin, size=size, origin=origin)


@dispatchable
def strided_slice(
    input_: Operand,
    begin: Operand,
    end: object,
    strides: Operand | None = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    var: object = None,
    name: str | None = None,
) -> Tensor:
    """`input_[begin[0]:end[0]:strides[0], ...]`, where bit i of each mask alters item i.

    The number of items must be known while tracing.

    >>> tf.strided_slice([[1, 2, 3], [4, 5, 6]], [1, 0], [2, 3], [1, 2], shrink_axis_mask=1).numpy()
    array([4, 6], dtype=int32)
    """
    op = "strided_slice"
    if var is not None and var is not input_:
        raise UnimplementedError(f"{op}: `var` must be `input_` itself. Write var[...].assign.")
    given = {"begin": begin, "end": end} | ({} if strides is None else {"strides": strides})
    bounds = {argument: as_index(value, op, argument) for argument, value in given.items()}
    counts = {len(each) for k, v in bounds.items() if (each := _elements(v, k)) is not None}
    if len(counts) != 1:
        raise ShapeError(
            f"{op}: `begin`, `end` and `strides` must have one length, known while tracing, but "
            f"are {', '.join(map(repr, bounds.values()))}."
        )
    (count,) = counts
    vectors = [v if isinstance(v, tuple) else reshape(v, [count]) for v in bounds.values()]
    masks = [
        static_int(mask, op, "mask")
        for mask in (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    ]
    key: list[Any] = []
    for position in range(count):
        start, stop, step = [*(_item(vector, position) for vector in vectors), 1][:3]
        no_start, no_stop, ellipsis, new_axis, shrink = (mask >> position & 1 for mask in masks)
        if ellipsis or new_axis:
            key.append(... if ellipsis else None)
        elif not shrink:
            key.append(builtins.slice(None if no_start else start, None if no_stop else stop, step))
        elif not converts_to_tensor(step) and step <= 0:
            raise ShapeError(f"{op}: `strides[{position}]` is {step}, but must be 1 for an index.")
        else:
            key.append(start)
    return (input_ if converts_to_tensor(input_) else as_tensor(input_, op=op))[tuple(key)]
