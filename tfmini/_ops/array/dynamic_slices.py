"""Reading and writing along one axis, from a position that is known only at run time.

Subscripts are made of these. Only a window's length is compiled in, so `x[i]` and `x[i : i + 32]`
share one executable for every `i`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from tfmini._core import rules
from tfmini._core.dtypes import ANY, INDEX
from tfmini._core.errors import ShapeError
from tfmini._core.op import Array, Check, Fault, Namespace, Op
from tfmini._core.rows import Rows
from tfmini._core.sizes import Shape, Sizes, is_above, is_known, show, unknown
from tfmini._core.tensor import Tensor
from tfmini._core.values import Value
from tfmini._ops.array.create import zeros_like
from tfmini._ops.array.shapes import expand_dims, size_along


class Patch(NamedTuple):
    """A gradient that is zero but for a part, and costs only that part to add to another."""

    add_to: Callable[[Tensor], Tensor]


def along(axis: int, ndim: int, key: object) -> tuple[Any, ...]:
    """The NumPy subscript that applies `key` to one axis."""
    return (*[slice(None)] * (axis % ndim), key, ...)


def as_start(start: Array, size: int) -> Array:
    """int32 where that reaches: with x64 off, jax.vmap and jax.grad warn of an int64."""
    return start.astype(np.int64 if is_above(size, 2**31 - 1) else np.int32)


def _subscripted_axis(sizes: Sizes, axis: int) -> int:
    if not -len(sizes) <= axis < len(sizes):
        raise ShapeError(f"there are too many indices for shape {show(sizes)}.")
    return axis % len(sizes)


def _pick_rule(x: Value, index: Value, *, axis: int) -> Shape:
    rules.with_rank(index.shape, 0, "index")
    return None if x.shape is None else rules.replaced(x.shape, _subscripted_axis(x.shape, axis))


def _pick_kernel(xp: Namespace, x: Array, index: Array, *, axis: int) -> Array:
    size = x.shape[axis]
    if size == 0:
        return xp.zeros(rules.replaced(x.shape, axis % x.ndim), x.dtype)
    if xp is np:
        return x[along(axis, x.ndim, int(index) % size)]
    return jax.lax.dynamic_index_in_dim(x, as_start(index, size), axis % x.ndim, keepdims=False)


def _pick_elements(xp: Namespace, x: Array, index: Array, *, axis: int) -> Array:
    fits = is_known(index.item()) and -x.shape[axis] <= index.item() < x.shape[axis]
    return x[along(axis, x.ndim, index.item())] if fits else None


def find_bad_index(xp: Namespace, x: Value, index: Array, *, axis: int) -> Fault:
    size = x.known_shape[axis]
    wide = index if index.dtype == np.uint64 else index.astype(np.int64)
    return Fault(
        (wide >= size) if index.dtype.kind == "u" else (wide < -size) | (wide >= size),
        lambda _, found: (
            f"index {found} is out of range for axis {axis} of shape {show(x.shape)}."
            + (f" Use {-size} to {size - 1}." if size else "")
        ),
        (index,),
    )


def _indexed(*_: Value, axis: int, **__: object) -> Rows:
    return Rows(indexed=axis, sized=True)


def _pick_gradient(g: Tensor, _: Tensor, x: Tensor, index: Tensor, *, axis: int) -> Patch:
    return Patch(lambda dense: PASTE(dense, expand_dims(g, axis), index, axis=axis, add=True))


PICK = Op(
    "subscript",
    {"tensor": ANY, "index": INDEX},
    _pick_rule,
    _pick_kernel,
    gradients=[_pick_gradient],
    check=Check((1,), find_bad_index),
    elements=_pick_elements,
    id="pick",
    rows=_indexed,
)


# The same for a caller that stays in range.
ROW = Op("row", PICK.operands, _pick_rule, _pick_kernel, gradients=[_pick_gradient], rows=_indexed)


def _window_rule(x: Value, start: Value, *, axis: int, length: Shape) -> Shape:
    if x.shape is None:
        return None
    return rules.replaced(x.shape, _subscripted_axis(x.shape, axis), rules.only(length, "length"))


def _clamped(start: Array, length: int, size: int) -> slice:
    first = int(start)
    first = max(0, min(first + size if first < 0 else first, size - length))
    return slice(first, first + length)


def _window_kernel(
    xp: Namespace, x: Array, start: Array, *, axis: int, length: tuple[int]
) -> Array:
    if is_above(length[0] - x.shape[axis], 0):  # in the body of a loop that takes no step
        return xp.zeros(rules.replaced(x.shape, axis % x.ndim, length[0]), x.dtype)
    if xp is np:
        return x[along(axis, x.ndim, _clamped(start, length[0], x.shape[axis]))]
    return jax.lax.dynamic_slice_in_dim(x, as_start(start, x.shape[axis]), length[0], axis % x.ndim)


def _window_elements(xp: Namespace, x: Array, start: Array, **attrs: Any) -> Array:
    return _window_kernel(np, x, start, **attrs) if is_known(start.item()) else None


def _window_gradient(
    g: Tensor, _: Tensor, x: Tensor, start: Tensor, *, axis: int, **__: object
) -> Patch:
    return Patch(lambda dense: PASTE(dense, g, start, axis=axis, add=True))


# WINDOW and PASTE trust their callers to stay inside the tensor.
WINDOW = Op(
    "slice",
    {"tensor": ANY, "start": INDEX},
    _window_rule,
    _window_kernel,
    indices=("length",),
    gradients=[_window_gradient],
    elements=_window_elements,
    id="window",
    rows=_indexed,
)


def _paste_in_place(
    xp: Namespace, ok: object, x: Array, part: Array, start: Array, *, axis: int, add: bool
) -> Array:
    axis, length = axis % x.ndim, part.shape[axis]
    if is_above(length - x.shape[axis], 0):  # only with checks off, or after one has failed
        return x
    if add or ok is not True:
        old = _window_kernel(xp, x, start, axis=axis, length=(length,))
        part = old + part if add else part
        part = part if ok is True else xp.where(ok, part, old)
    if xp is not np:
        return jax.lax.dynamic_update_slice_in_dim(x, part, as_start(start, x.shape[axis]), axis)
    x = x.copy()
    x[along(axis, x.ndim, _clamped(start, length, x.shape[axis]))] = part
    return x


def _paste_rows(*_: Value, axis: int, add: bool) -> Rows:
    part = [[], [axis]]
    return Rows(combined=part, indexed=axis) if add else Rows(whole=part, indexed=axis)


def _paste_gradient(
    g: Tensor, _: Tensor, x: Tensor, part: Tensor, start: Tensor, **attrs: object
) -> Tensor:
    return g if attrs["add"] else PASTE(g, zeros_like(part), start, **attrs)


def _part_gradient(
    g: Tensor, _: Tensor, x: Tensor, part: Tensor, start: Tensor, **attrs: Any
) -> Tensor:
    return WINDOW(g, start, axis=attrs["axis"], length=size_along(part, attrs["axis"]))


PASTE: Op = Op(
    "paste",
    {"tensor": ANY, "value": ANY, "start": INDEX},
    rules.same_shape,
    lambda xp, *arrays, **attrs: _paste_in_place(xp, True, *arrays, **attrs),
    gradients=[_paste_gradient, _part_gradient],
    in_place=_paste_in_place,
    rows=_paste_rows,
)


def _stride_rule(x: Value, *, axis: int, step: Shape) -> Shape:
    by = rules.only(step, "step")
    if x.shape is None:
        return None
    axis = _subscripted_axis(x.shape, axis)
    size = (x.shape[axis] + abs(by) - 1) // abs(by) if is_known(by) else unknown()
    return rules.replaced(x.shape, axis, size)


def _stride_kernel(xp: Namespace, x: Array, *, axis: int, step: tuple[int]) -> Array:
    if xp is np:
        return x[along(axis, x.ndim, slice(None, None, step[0]))]
    x = xp.flip(x, axis) if step[0] < 0 else x
    by = x.shape[axis] if is_above(abs(step[0]) - x.shape[axis], 0) else abs(step[0])
    return jax.lax.slice_in_dim(x, 0, None, by, axis % x.ndim)


def _spread_kernel(xp: Namespace, x: Array, part: Array, *, axis: int, step: tuple[int]) -> Array:
    key = along(axis, x.ndim, slice(None, None, step[0]))
    if xp is not np:
        return x.at[key].set(part)
    x = x.copy()
    x[key] = part
    return x


def _stride_rows(*values: Value, axis: int, step: Sizes) -> Rows:
    return Rows(mirrored=[axis]) if step == (-1,) else Rows(whole=[[axis]] * len(values))


STRIDE: Op = Op(
    "stride",
    {"tensor": ANY},
    _stride_rule,
    _stride_kernel,
    indices=("step",),
    gradients=[lambda g, _, x, **attrs: PASTE_STRIDED(zeros_like(x), g, **attrs)],
    elements=_stride_kernel,
    rows=_stride_rows,
)
PASTE_STRIDED: Op = Op(
    "paste_strided",
    {"tensor": ANY, "value": ANY},
    rules.same_shape,
    _spread_kernel,
    indices=("step",),
    gradients=[
        lambda g, _, x, part, **attrs: PASTE_STRIDED(g, zeros_like(part), **attrs),
        lambda g, _, x, part, **attrs: STRIDE(g, **attrs),
    ],
    rows=_stride_rows,
)
