"""concat, stack and unstack."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from tfmini._core import rows, rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import ANY, INDEX, SHAPE_OF, int64
from tfmini._core.errors import ArgumentError, ShapeError, must_be
from tfmini._core.indices import static_int
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.sizes import Shape, is_known, show, unknown
from tfmini._core.tensor import Operand, Tensor, converts_to_tensor
from tfmini._core.values import Value
from tfmini._ops.array.create import convert_to_tensor, zeros_like
from tfmini._ops.array.shapes import ensure_shape


def or_zeros(upstreams: Sequence[Tensor | None], results: Sequence[Tensor]) -> list[Tensor]:
    """The gradients of an op's several results, with zeros for those that have none."""
    return [zeros_like(result) if g is None else g for g, result in zip(upstreams, results)]


def _concat_rule(*values: Value, axis: Shape) -> Shape:
    position = rules.only(axis, "axis")
    ranked = [value.shape for value in values if value.shape is not None]
    if not ranked:
        return None
    first = ranked[0]
    if not first:
        raise ShapeError("scalars have no axis to be joined along. Use tf.stack.")
    if not is_known(position):
        return rules.unknown_sizes(len(first))
    position = rules.axis_in(position, first)
    rest = rules.replaced(first, position)
    for sizes in ranked[1:]:
        if len(sizes) != len(first) or not rules.compatible(rest, rules.replaced(sizes, position)):
            raise ShapeError(
                f"shapes {show(first)} and {show(sizes)} must be equal but for axis {position}."
            )
        rest = rules.merge(rest, rules.replaced(sizes, position), "")
    length = sum(sizes[position] for sizes in ranked) if len(ranked) == len(values) else unknown()
    return (*rest[:position], length, *rest[position:])


def _concat_kernel(xp: Namespace, *arrays: Array, axis: tuple[int]) -> Array:
    return xp.concatenate(arrays, axis[0])


def _split_like_kernel(xp: Namespace, x: Array, *parts: Value, axis: tuple[int]) -> list[Array]:
    offsets = list(itertools.accumulate(part.known_shape[axis[0]] for part in parts[:-1]))
    return list(xp.split(x, offsets, axis[0]))


_CONCAT: Op = Op(
    "concat",
    {"*values": ANY},
    _concat_rule,
    _concat_kernel,
    indices=("axis",),
    pullback=lambda gs, _, parts, wanted, *, axis: _SPLIT_LIKE(gs[0], *parts, axis=axis),
    elements=_concat_kernel,
    rows=rows.along_axis(),
)
_SPLIT_LIKE: Op = Op(
    "split_like",
    {"x": ANY, "*parts": SHAPE_OF},
    lambda x, *parts, axis: [Value(x.dtype, part.shape) for part in parts],
    _split_like_kernel,
    indices=("axis",),
    pullback=lambda gs, parts, *_, axis: [_CONCAT(*or_zeros(gs, parts), axis=axis)],
    rows=rows.along_axis(),
)


@dispatchable
def concat(values: Any, axis: Operand, name: str | None = "concat") -> Tensor:
    """Join tensors along an axis that they have.

    >>> tf.concat([tf.ones([2, 3]), tf.ones([2, 1])], axis=1).shape
    TensorShape([2, 4])
    """
    values = values if isinstance(values, list | tuple) else [values]
    if not values:
        raise ArgumentError("concat: `values` is empty. Pass at least one tensor.")
    return convert_to_tensor(values[0]) if len(values) == 1 else _CONCAT(*values, axis=axis)


def _stack_rule(*values: Value, axis: int) -> Shape:
    merge = functools.partial(rules.merge, what="`values`")
    sizes = functools.reduce(merge, [value.shape for value in values])
    if sizes is None:
        return None
    axis = rules.axis_in(axis, sizes, new=True)
    return (*sizes[:axis], len(values), *sizes[axis:])


def _stack_kernel(xp: Namespace, *arrays: Array, axis: int) -> Array:
    return xp.stack(arrays, axis)


def _unstack_rule(x: Value, *, num: int, axis: int) -> list[Value]:
    rules.as_sizes((num,), "num")
    if x.shape is None:
        return [Value(x.dtype, None)] * num
    axis = rules.axis_in(axis, x.shape)
    rules.merge_size(x.shape[axis], num, f"`num` and axis {axis} of shape {show(x.shape)}")
    return [Value(x.dtype, rules.replaced(x.shape, axis))] * num


def _unstack_kernel(xp: Namespace, x: Array, *, num: int, axis: int) -> list[Array]:
    if xp is np:
        return [np.moveaxis(x, axis, 0)[index, ...] for index in range(num)]
    return [jax.lax.index_in_dim(x, index, axis, keepdims=False) for index in range(num)]


_STACK: Op = Op(
    "stack",
    {"*values": ANY},
    _stack_rule,
    _stack_kernel,
    pullback=lambda gs, _, parts, wanted, *, axis: _UNSTACK(gs[0], num=len(parts), axis=axis),
    elements=_stack_kernel,
    rows=rows.apart,
)
_UNSTACK: Op = Op(
    "unstack",
    {"value": ANY},
    _unstack_rule,
    _unstack_kernel,
    pullback=lambda gs, parts, *_, num, axis: [_STACK(*or_zeros(gs, parts), axis=axis)],
    elements=_unstack_kernel,
    rows=rows.along_axis(),
)


@dispatchable
def stack(values: Any, axis: object = 0, name: str | None = "stack") -> Tensor:
    """Join tensors of one shape along a new axis.

    >>> tf.stack([[1, 2], [3, 4]], axis=1).numpy().tolist()
    [[1, 3], [2, 4]]
    """
    axis = static_int(axis, "stack", "axis")
    has_tensors = isinstance(values, list | tuple) and any(map(converts_to_tensor, values))
    if axis == 0 and not has_tensors:
        return convert_to_tensor(values)
    if not hasattr(values, "__len__") or not len(values):
        raise must_be("stack", "values", values, "a list of tensors")
    return _STACK(*values, axis=axis)


@dispatchable
def unstack(
    value: Operand, num: object = None, axis: Operand | None = 0, name: str | None = "unstack"
) -> list[Tensor]:
    """The slices of a tensor along an axis, whose size must be static or given as `num`.

    >>> rows, columns = tf.unstack(tf.shape(tf.ones([2, 3])))
    >>> int(rows), int(columns)
    (2, 3)
    """
    value, axis = as_tensor(value, op="unstack"), static_int(axis, "unstack", "axis")
    if num is None and (rank := value.shape.rank) is not None:
        num = value.shape[axis] if -rank <= axis < rank else 0  # the rule refuses that axis
    if num is None:
        raise ShapeError(
            f"unstack: axis {axis} of shape {value.shape} has no static size. Pass `num`, or use "
            "tf.map_fn."
        )
    return _UNSTACK(value, num=static_int(num, "unstack", "num"), axis=axis)


def pack_index_rule(*items: Value) -> Value:
    for position, item in enumerate(items):
        rules.with_rank(item.shape, 0, f"items[{position}]")
    return Value(int64, (len(items),))


_PACK_INDEX = Op(
    "pack_index",
    {"*items": INDEX},
    pack_index_rule,
    lambda xp, *items: xp.asarray(items, np.int64),
    elements=lambda xp, *items: np.stack(items),
)


def _as_scalar(item: int | Tensor) -> int | Tensor:
    """An item of unknown rank would hide the values of the others."""
    return ensure_shape(item, []) if isinstance(item, Tensor) and item.ndim is None else item


def pack_index(items: Sequence[int | Tensor]) -> Tensor:
    """An index operand from Python ints and scalars of any integer dtypes."""
    return _PACK_INDEX(*[_as_scalar(item) for item in items])
