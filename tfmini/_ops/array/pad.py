"""pad, with a constant or with a mirror image."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

import jax
import numpy as np

from tfmini._core import rows, rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import ANY, int32
from tfmini._core.errors import ShapeError
from tfmini._core.indices import Index, as_index
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.rows import Rows
from tfmini._core.sizes import KnownShape, Shape, Size, Sizes, is_known, show
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.arguments import one_of
from tfmini._ops.array.broadcast import transpose_of
from tfmini._ops.array.create import zero_of
from tfmini._ops.array.dynamic_slices import along
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.shapes import ensure_shape, size_along

# How many elements at the edge each mode leaves out of its mirror image.
_SKIPPED = {"CONSTANT": 0, "SYMMETRIC": 0, "REFLECT": 1}


S = TypeVar("S", bound=Size)


def _pairs(paddings: tuple[S, ...]) -> list[tuple[S, S]]:
    return list(zip(paddings[::2], paddings[1::2]))


def _pad_rule(x: Value, value: Value, *, paddings: Shape, mode: str) -> Shape:
    rules.with_rank(value.shape, 0, "constant_values")
    if paddings is None:
        return x.shape and rules.unknown_sizes(len(x.shape))
    pairs = _pairs(paddings)
    sizes = rules.unknown_sizes(len(pairs)) if x.shape is None else x.shape
    if len(pairs) != len(sizes):
        raise ShapeError(
            f"`paddings` is {[list(pair) for pair in pairs]}, but must hold one [before, after] "
            f"for each axis of shape {show(sizes)}."
        )
    for axis, (size, pair) in enumerate(zip(sizes, pairs)):
        for amount in filter(is_known, pair):
            if amount < 0:
                raise ShapeError(
                    f"`paddings[{axis}]` is {list(pair)}, but cannot be negative. Slice to crop."
                )
            if mode != "CONSTANT" and is_known(size) and amount > max(size - _SKIPPED[mode], 0):
                raise ShapeError(
                    f"`paddings[{axis}]` is {list(pair)}, but {mode} can add at most "
                    f"{max(size - _SKIPPED[mode], 0)} to each side of that axis of {show(sizes)}."
                )
    return tuple(size + before + after for size, (before, after) in zip(sizes, pairs))


def _pad_rows(x: Value, _: Value, *, paddings: Sizes, mode: str) -> Rows:
    pairs = [*enumerate(_pairs(paddings))]
    whole = [axis for axis, (before, after) in pairs if after or (before and mode != "CONSTANT")]
    return Rows([whole], ordered=[rows.sizes_of(x)[axis] for axis, (before, _) in pairs if before])


def _inside(sizes: KnownShape, paddings: tuple[int, ...]) -> tuple[Any, ...]:
    return (*[slice(before, before + size) for size, before in zip(sizes, paddings[::2])], ...)


def _pad_kernel(
    xp: Namespace, x: Array, value: Array, *, paddings: tuple[int, ...], mode: str
) -> Array:
    pairs = _pairs(paddings)
    if not any(paddings):
        return x
    if mode != "CONSTANT":
        return xp.pad(x, pairs, mode.lower())
    if xp is not np:
        return jax.lax.pad(x, value, [(*pair, 0) for pair in pairs])
    result = np.empty([size + sum(pair) for size, pair in zip(x.shape, pairs)], x.dtype)
    result[...] = value
    result[_inside(x.shape, paddings)] = x
    return result


def _unpad_kernel(
    xp: Namespace, g: Array, x: Value, *, paddings: tuple[int, ...], mode: str
) -> Array:
    if mode == "CONSTANT":
        return g[_inside(x.known_shape, paddings)]
    skipped = _SKIPPED[mode]
    for axis, (size, (before, after)) in enumerate(zip(x.known_shape, _pairs(paddings))):
        left, g, right = xp.split(g, [before, before + size], axis)
        for margin, start in ((left, skipped), (right, size - skipped - after)):
            if margin.size:
                where = along(axis, g.ndim, slice(start, start + margin.shape[axis]))
                if xp is np:
                    g = g.copy()
                    g[where] += np.flip(margin, axis)
                else:
                    g = g.at[where].add(xp.flip(margin, axis))
    return g


_PAD: Op = Op(
    "pad",
    {"tensor": ANY, "constant_values": ANY},
    _pad_rule,
    _pad_kernel,
    indices=("paddings",),
    gradients=[lambda g, _, x, value, **attrs: _UNPAD(g, x, **attrs)],
    elements=_pad_kernel,
    rows=_pad_rows,
)
_UNPAD: Op = transpose_of(
    "unpad", _unpad_kernel, lambda g, **attrs: _PAD(g, 0, **attrs), "paddings", _pad_rows
)


def _flat_paddings(paddings: object) -> Index:
    if isinstance(paddings, list | tuple) and all(
        isinstance(pair, list | tuple) and len(pair) == 2 for pair in paddings
    ):
        return as_index([amount for pair in paddings for amount in pair], "pad", "paddings")
    matrix = as_tensor(paddings, hint=int32, op="pad", argument="paddings")
    if not matrix.shape.is_compatible_with([None, 2]):
        raise ShapeError(
            f"pad: `paddings` has shape {matrix.shape}, but must hold one [before, after] for "
            "each axis."
        )
    return as_index(reshape(ensure_shape(matrix, [None, 2]), [-1]), "pad", "paddings")


@dispatchable
def pad(
    tensor: Operand,
    paddings: Operand,
    mode: str = "CONSTANT",
    constant_values: Operand = 0,
    name: str | None = None,
) -> Tensor:
    """Add `[before, after]` elements to each axis: a constant, or a REFLECT or SYMMETRIC image.

    >>> tf.pad([1, 2, 3], [[2, 1]], "REFLECT").numpy().tolist()
    [3, 2, 1, 2, 3, 2]
    """
    tensor, mode = as_tensor(tensor, op="pad", argument="tensor"), str(mode).upper()
    one_of("pad", "mode", mode, _SKIPPED)
    if mode != "CONSTANT" or (np.isscalar(constant_values) and constant_values == 0):
        constant_values = zero_of(tensor.dtype)
    return _PAD(tensor, constant_values, paddings=_flat_paddings(paddings), mode=mode)


def _fitted_rule(x: Value, value: Value, *, starts: Shape, sizes: Shape, last: int) -> Shape:
    rules.with_rank(value.shape, 0, "pad_value")
    if x.shape is None or sizes is None:
        return x.shape and rules.unknown_sizes(len(x.shape))
    end = len(x.shape) + last + 1
    rules.at_least(x.shape, len(sizes) - last - 1, "input")
    rules.as_sizes(sizes, "size")
    return (*x.shape[: end - len(sizes)], *sizes, *x.shape[end:])


def _fitted_kernel(
    xp: Namespace, x: Array, value: Array, *, starts: KnownShape, sizes: KnownShape, last: int
) -> Array:
    first = x.ndim + last + 1 - len(sizes)
    kept, paddings = [slice(None)] * x.ndim, [0] * 2 * x.ndim
    for axis, (start, size) in enumerate(zip(starts, sizes), first):
        if start == 0 and size == x.shape[axis]:
            continue
        before = min(max(start, 0), size)
        kept[axis] = slice(max(-start, 0), max(size - start, 0))
        after = size - before - len(range(x.shape[axis])[kept[axis]])
        paddings[2 * axis : 2 * axis + 2] = before, after
    return _pad_kernel(xp, x[tuple(kept)], value, paddings=tuple(paddings), mode="CONSTANT")


def _fitted_gradient(
    g: Tensor, _: Tensor, x: Tensor, value: Tensor, *, starts: Index, sizes: Index, last: int
) -> Tensor:
    count = len(sizes) if isinstance(sizes, tuple) else sizes.shape[0]
    back = [-starts[i] for i in range(count)]
    return fitted(g, [size_along(x, last + 1 - count + i) for i in range(count)], back, last)


_FITTED = Op(
    "pad",
    {"input": ANY, "pad_value": ANY},
    _fitted_rule,
    _fitted_kernel,
    indices=("starts", "sizes"),
    gradients=[_fitted_gradient],
    id="fitted",
)


def fitted(
    x: Tensor,
    sizes: Sequence[int | Tensor],
    starts: Sequence[int | Tensor] | None = None,
    last: int = -1,
    value: Operand = 0,
) -> Tensor:
    """`x` padded or cut to `sizes`, along the axes up to `last`, which counts from the end.

    Its first element goes to `starts`. Unlike pad and slice, this needs no rank.
    """
    value = zero_of(x.dtype) if isinstance(value, int) and value == 0 else value
    return _FITTED(x, value, starts=starts or [0] * len(sizes), sizes=sizes, last=last)
