"""tile and broadcast_to: whole copies of a tensor. And the shape that two shapes broadcast to."""

from __future__ import annotations

import numpy as np

from tfmini._core import rows, rules
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import ANY, DTypeSet, int32, int64
from tfmini._core.errors import ShapeError
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.rows import Rows
from tfmini._core.shapes import TensorShape
from tfmini._core.sizes import Shape, Sizes, is_known, show, unknown
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.arguments import errors_of
from tfmini._ops.array.broadcast import sum_like, total, transpose_of
from tfmini._ops.array.gather import as_indices


def _tile_rule(x: Value, *, multiples: Shape) -> Shape:
    rules.as_sizes(multiples, "multiples")
    if multiples is None:
        return x.shape and rules.unknown_sizes(len(x.shape))
    sizes = rules.unknown_sizes(len(multiples)) if x.shape is None else x.shape
    if len(multiples) != len(sizes):
        raise ShapeError(
            f"`multiples` is {list(multiples)}, but must hold one count for each axis of shape "
            f"{show(sizes)}. tf.expand_dims adds an axis."
        )
    return tuple(size * count for size, count in zip(sizes, multiples))


def _tile_kernel(xp: Namespace, x: Array, *, multiples: tuple[int, ...]) -> Array:
    return xp.tile(x, multiples)


def _untile_kernel(xp: Namespace, g: Array, x: Value, *, multiples: tuple[int, ...]) -> Array:
    for axis, count in enumerate(multiples):
        if count != 1:
            apart = g.reshape(rules.replaced(g.shape, axis, count, x.known_shape[axis]))
            g = total(xp, apart, (axis,))
    return g


def _tile_rows(x: Value, *, multiples: Sizes) -> Rows:
    pairs = [*zip(rows.sizes_of(x), multiples)]
    repeated = [axis for axis, (_, count) in enumerate(pairs) if count != 1]
    return Rows(whole=[repeated], sized=all(size == 1 or is_known(count) for size, count in pairs))


_TILE: Op = Op(
    "tile",
    {"input": ANY},
    _tile_rule,
    _tile_kernel,
    indices=("multiples",),
    gradients=[lambda g, _, x, **attrs: _UNTILE(g, x, **attrs)],
    elements=_tile_kernel,
    rows=_tile_rows,
)
_UNTILE: Op = transpose_of("untile", _untile_kernel, _TILE, "multiples")


@dispatchable
def tile(input: Operand, multiples: Operand, name: str | None = None) -> Tensor:
    """Lay `multiples[i]` copies of a tensor end to end along each axis i.

    >>> tf.tile([[1, 2]], [2, 2]).numpy().tolist()
    [[1, 2, 1, 2], [1, 2, 1, 2]]
    """
    return _TILE(input, multiples=multiples)


def _broadcast_to_rule(x: Value, *, shape: Shape) -> Shape:
    rules.as_sizes(shape, "shape")
    if shape is None or x.shape is None:
        return shape
    extra = len(shape) - len(x.shape)
    fixed = [(i, n) for i, n in enumerate(x.shape, extra) if is_known(n) and n != 1]
    if extra < 0 or any(rules.differ(size, shape[axis]) for axis, size in fixed):
        raise ShapeError(
            f"shape {show(x.shape)} does not broadcast to `shape` {list(shape)}. Counted from the "
            "right, each size must be 1 or the one asked for; tf.tile repeats other sizes."
        )
    return tuple(dict(fixed).get(axis, size) for axis, size in enumerate(shape))


def _broadcast_to_kernel(xp: Namespace, x: Array, *, shape: tuple[int, ...]) -> Array:
    return xp.broadcast_to(x, shape)


_BROADCAST_TO = Op(
    "broadcast_to",
    {"input": ANY},
    _broadcast_to_rule,
    _broadcast_to_kernel,
    indices=("shape",),
    gradients=[lambda g, _, x, *, shape: sum_like(g, x)],
    elements=_broadcast_to_kernel,
    rows=rows.sized,
)


@dispatchable
def broadcast_to(input: Operand, shape: Operand, name: str | None = None) -> Tensor:
    """Stretch the axes of size 1, and add leading ones, to reach `shape`.

    >>> tf.broadcast_to([1, 2], [2, 2]).numpy().tolist()
    [[1, 2], [1, 2]]
    """
    return _BROADCAST_TO(input, shape=shape)


def _common_shape_rule(x: Value, y: Value) -> Shape:
    (m,), (n,) = rules.with_rank(x.shape, 1, "shape_x"), rules.with_rank(y.shape, 1, "shape_y")
    return (max(m, n) if is_known(m) and is_known(n) else unknown(),)


def _common_shape_kernel(xp: Namespace, x: Array, y: Array) -> Array:
    with errors_of("broadcast_dynamic_shape"):
        first = rules.as_sizes(tuple(x.tolist()), "shape_x")
        second = rules.as_sizes(tuple(y.tolist()), "shape_y")
        return np.array(rules.broadcast(first, second), x.dtype)


_SIZES = DTypeSet(int32, int64)
_COMMON_SHAPE = Op(
    "broadcast_dynamic_shape",
    {"shape_x": _SIZES, "shape_y": _SIZES},
    _common_shape_rule,
    _common_shape_kernel,
    elements=_common_shape_kernel,
    runs_on="host",
)


def broadcast_dynamic_shape(shape_x: Operand, shape_y: Operand) -> Tensor:
    """The shape that two shapes broadcast to, as a tensor.

    >>> tf.broadcast_dynamic_shape([2, 1], [3]).numpy().tolist()
    [2, 3]
    """
    if not isinstance(shape_y, Tensor):
        shape_x = as_indices(shape_x, "broadcast_dynamic_shape", "shape_x")
    return _COMMON_SHAPE(shape_x, shape_y)


def broadcast_static_shape(shape_x: object, shape_y: object) -> TensorShape:
    """What is known of the shape that two static shapes broadcast to.

    >>> tf.broadcast_static_shape(tf.TensorShape([None, 1]), tf.TensorShape([3]))
    TensorShape([None, 3])
    """
    with errors_of("broadcast_static_shape"):
        sizes = rules.broadcast(TensorShape(shape_x)._symbolic(), TensorShape(shape_y)._symbolic())
    return TensorShape._of(sizes)
