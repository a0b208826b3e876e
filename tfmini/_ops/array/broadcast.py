"""Broadcasting to another tensor's shape, its inverse, and the declaration of elementwise ops."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfmini._core import rows, rules
from tfmini._core.dtypes import ANY, NUMBER, SHAPE_OF, VARIANT, DType, DTypeSet
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.rows import Rows, Rule
from tfmini._core.sizes import Shape
from tfmini._core.tensor import Tensor
from tfmini._core.values import Value
from tfmini._ops.array.shapes import surely_same_shape


def total(xp: Namespace, x: Array, axes: tuple[int, ...], keepdims: bool = False) -> Array:
    """A sum that adds 16-bit floats up in float32, and everything else in its own dtype."""
    wide = np.float32 if x.dtype.itemsize == 2 and x.dtype.kind not in "iu" else x.dtype
    return x.sum(axes, dtype=wide, keepdims=keepdims)


def spread(xp: Namespace, x: Array, shape: tuple[int, ...]) -> Array:
    """broadcast_to. NumPy's own takes longer than filling a small array does."""
    if xp is not np or math.prod(shape) > 2**13:
        return xp.broadcast_to(x, shape)
    result = np.empty(shape, x.dtype)
    result[...] = x
    return result


def _sum_like_kernel(xp: Namespace, x: Array, like: Value) -> Array:
    padded = (1,) * (x.ndim - len(like.known_shape)) + like.known_shape
    axes = tuple([axis for axis, size in enumerate(padded) if size != x.shape[axis]])
    return (total(xp, x, axes) if axes else x).reshape(like.shape)


def _sum_like_rows(x: Value, like: Value) -> Rows:
    mine, theirs = rows.sizes_of(x), (1,) * len(rows.sizes_of(x)) + rows.sizes_of(like)
    return Rows(combined=[[axis for axis in range(-len(mine), 0) if mine[axis] != theirs[axis]]])


_SUM_LIKE = Op(
    "sum_like",
    {"x": NUMBER | VARIANT, "like": SHAPE_OF},
    lambda x, like: like.shape,
    _sum_like_kernel,
    gradients=[lambda g, _, x, like: broadcast_like(g, x)],
    conforms=True,
    rows=_sum_like_rows,
)
_BROADCAST_LIKE = Op(
    "broadcast_like",
    {"x": ANY, "like": SHAPE_OF},
    lambda x, like: like.shape,
    lambda xp, x, like: spread(xp, x, like.shape),
    gradients=[lambda g, _, x, like: sum_like(g, x)],
    conforms=True,
    rows=rows.apart,
)


def sum_like(x: Tensor, like: Tensor) -> Tensor:
    """Undo broadcasting: sum `x` down to the shape of `like`."""
    return x if surely_same_shape(x, like) else _SUM_LIKE(x, like)


def broadcast_like(x: Tensor, like: Tensor) -> Tensor:
    """`x` in the shape of `like`, to which the caller knows that it broadcasts."""
    return x if surely_same_shape(x, like) else _BROADCAST_LIKE(x, like)


def elementwise(
    name: str,
    operands: dict[str, DTypeSet],
    kernel: Callable[..., Any],
    *gradients: Callable[..., Tensor] | None,
    dtype: DType | None = None,
    rule: Callable[..., Shape | Value] = rules.elementwise,
    **options: Any,
) -> Op:
    """Declare an op whose operands broadcast. Its gradients need not undo that themselves."""

    def typed_rule(*values: Value, **_: object) -> Value:
        return Value(dtype, rules.elementwise(*values))  # type: ignore[arg-type]

    def summed(position: int, gradient: Callable[..., Tensor]) -> Callable[..., Tensor]:
        return lambda g, y, *xs, **attrs: sum_like(gradient(g, y, *xs, **attrs), xs[position])

    each: Sequence[Any] = gradients
    if len(operands) > 1:
        each = [gradient and summed(i, gradient) for i, gradient in enumerate(gradients)]
    rule = rule if dtype is None else typed_rule
    return Op(name, operands, rule, kernel, gradients=each, rows=rows.apart, **options)


def transpose_of(
    name: str,
    kernel: Callable[..., Array],
    linear: Callable[..., Tensor],
    index: str,
    rows: Rule | None = None,
) -> Op:
    """Declare the gradient of a linear op, from the upstream and the shape of that op's operand."""
    options: Any = {"indices": (index,), "gradients": [lambda g, *_, **attrs: linear(g, **attrs)]}
    operands = {"upstream": NUMBER, "x": SHAPE_OF}
    return Op(name, operands, lambda g, x, **_: x.shape, kernel, rows=rows, **options)
