"""gather and gather_nd: reading at many indices."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from tfmini._core import rows, rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import ANY, INDEX, NUMBER, SHAPE_OF, int32, int64
from tfmini._core.errors import ShapeError
from tfmini._core.indices import static_int
from tfmini._core.op import Array, Check, Fault, Namespace, Op
from tfmini._core.rows import Rows
from tfmini._core.sizes import Shape, Sizes, is_above, is_known, show, unknown
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.array.dynamic_slices import Patch, along
from tfmini._ops.array.scatter import (
    GATHER_ND,
    ascend_within,
    clamped,
    combined_at,
    out_of_range,
    policy_attrs,
    row_slices,
)


def _batch_rank(batch_dims: int, indices: Sizes) -> int:
    if not -len(indices) <= batch_dims <= len(indices):
        raise ShapeError(
            f"`batch_dims` {batch_dims} is out of range for `indices` of shape {show(indices)}. "
            f"Use {-len(indices)} to {len(indices)}."
        )
    return batch_dims + len(indices) if batch_dims < 0 else batch_dims


def _gather_rule(x: Value, indices: Value, *, axis: Shape, batch_dims: int) -> Shape:
    position = rules.only(axis, "axis")
    rules.at_least(x.shape, 1, "params")
    if x.shape is not None and is_known(position):
        position = rules.axis_in(position, x.shape)
    if x.shape is None or indices.shape is None:
        return None
    batch = _batch_rank(batch_dims, indices.shape)
    if not is_known(position):
        return rules.unknown_sizes(len(x.shape) - 1 + len(indices.shape) - batch)
    if position < batch:
        raise ShapeError(
            f"`axis` {position} is one of the {batch} axes that `batch_dims` pairs up. Gather "
            "along a later one."
        )
    leading = rules.merge(
        x.shape[:batch], indices.shape[:batch], "the batch axes of `params` and `indices`"
    )
    return (*leading, *x.shape[batch:position], *indices.shape[batch:], *x.shape[position + 1 :])


def _find_bad_index(
    xp: Namespace, x: Value, indices: Array, *, axis: tuple[int], batch_dims: int
) -> Fault:
    position = axis[0] % len(x.known_shape)
    size = x.known_shape[position]
    return Fault(
        out_of_range(indices, size) & (math.prod(rules.replaced(x.known_shape, position)) != 0),
        lambda at, found: (
            f"`indices`{at or ''} = {found} is out of range for axis {position} of shape "
            f"{show(x.shape)}. It must be in [0, {size})."
        ),
        (indices,),
    )


def _batched(x: Array, indices: Array, axis: int, batch: int) -> tuple[Array, Array]:
    """`x` as (batch, before, axis, after), and `indices` as (batch, rest)."""
    groups = (x.shape[:batch], x.shape[batch:axis], x.shape[axis : axis + 1], x.shape[axis + 1 :])
    x = x.reshape([math.prod(group) for group in groups])
    return x, indices.reshape(x.shape[0], -1)


def _gather_kernel(
    xp: Namespace, x: Array, indices: Array, *, axis: tuple[int], batch_dims: int
) -> Array:
    if xp is np and x.size and not batch_dims and indices.dtype.kind == "i":
        return x.take(indices, axis[0], mode="clip")
    position, batch = axis[0] % x.ndim, _batch_rank(batch_dims, indices.shape)
    result_shape = rules.replaced(x.shape, position, *indices.shape[batch:])
    if x.size == 0:  # only with checks off, or after one has failed
        return xp.zeros(result_shape, x.dtype)
    indices = clamped(xp, indices, x.shape[position])
    if xp is not np and x.ndim > 1 and is_above(indices.size - x.shape[position], -1):
        x = jax.lax.optimization_barrier(x)  # or XLA would compute a row again for each reader
    if not batch:
        return xp.take(x, indices, position, mode="clip")
    x, indices = _batched(x, indices, position, batch)
    if xp is np:
        rows = x[np.arange(len(x))[:, None], :, indices]
        return rows.swapaxes(1, 2).reshape(result_shape)
    return jax.vmap(lambda x, i: xp.take(x, i, 1, mode="clip"))(x, indices).reshape(result_shape)


def _gather_elements(xp: Namespace, x: Array, indices: Array, **attrs: Any) -> Array:
    size = x.shape[attrs["axis"][0]]
    if not all(is_known(index) and 0 <= index < size for index in indices.flat):
        return None
    return _gather_kernel(np, x, indices.astype(np.int64), **attrs)


def _take_gradient(g: Tensor, _: Tensor, x: Tensor, indices: Tensor, **attrs: object) -> Patch:
    return Patch(lambda dense: _ADD_AT(dense, indices, g, **attrs))


def _gather_gradient(g: Tensor, y: Tensor, x: Tensor, indices: Tensor, **attrs: object) -> Any:
    if attrs["axis"].__class__ is tuple and attrs["axis"] == (0,):
        return row_slices(g, indices, x)
    return _take_gradient(g, y, x, indices, **attrs)


def _add_at_kernel(
    xp: Namespace, x: Array, indices: Array, updates: Array, *, axis: tuple[int], batch_dims: int
) -> Array:
    if updates.size == 0:
        return x
    position, batch = axis[0] % x.ndim, _batch_rank(batch_dims, indices.shape)
    if xp is np and position == 0 and indices.ndim == 1 and ascend_within(indices, len(x)):
        x = x.copy()
        x[indices] = x.take(indices, 0) + updates
        return x
    indices = clamped(xp, indices, x.shape[position])
    if xp is not np and not batch:
        return x.at[along(position, x.ndim, indices)].add(updates)
    blocks, indices = _batched(x, indices, position, batch)
    updates = updates.reshape(*blocks.shape[:2], -1, blocks.shape[3])
    if xp is np:
        rows, before, _ = np.indices(updates.shape[:3], sparse=True)
        where = (rows, before, indices[:, None])
        return combined_at(np.add, blocks, where, updates).reshape(x.shape)
    return jax.vmap(lambda x, i, u: x.at[:, i].add(u))(blocks, indices, updates).reshape(x.shape)


def _gather_rows(x: Value, *_: Value, axis: tuple[int], **__: object) -> Rows:
    return Rows(ordered=[rows.sizes_of(x)[axis[0]]])


def _add_at_rows(x: Value, indices: Value, updates: Value, **attrs: Any) -> Rows:
    return _gather_rows(x, **attrs)._replace(combined=[(), (), *rows.every_axis(updates)])


def _gathering(name: str, gradient: Callable[..., object], **options: Any) -> Op:
    options |= {"indices": ("axis",), "gradients": [gradient], "rows": _gather_rows}
    return Op(name, {"params": ANY, "indices": INDEX}, _gather_rule, _gather_kernel, **options)


GATHER = _gathering(
    "gather", _gather_gradient, check=Check((1,), _find_bad_index), elements=_gather_elements
)
_TAKE: Op = _gathering("take", _take_gradient)
_ADD_AT = Op(
    "add_at",
    {"x": NUMBER, "indices": INDEX, "updates": NUMBER},
    rules.same_shape,
    _add_at_kernel,
    indices=("axis",),
    gradients=[lambda g, *_, **__: g, None, lambda g, _, x, i, u, **attrs: _TAKE(g, i, **attrs)],
    rows=_add_at_rows,
)


def take(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """A gather with no check, for indices that are surely in range. Its gradient is dense."""
    return _TAKE(x, indices, axis=axis, batch_dims=0)


def as_indices(indices: Operand, op: str, argument: str = "indices") -> Tensor:
    """`indices` as a tensor; an empty list is one of integers."""
    tensor = as_tensor(indices, op=op, argument=argument)
    if isinstance(indices, list | tuple | range) and 0 in (tensor._value.shape or ()):
        return as_tensor(indices, hint=int32)
    return tensor


@dispatchable
def gather(
    params: Operand,
    indices: Operand,
    validate_indices: object = None,
    axis: Operand | None = None,
    batch_dims: object = 0,
    name: str | None = None,
) -> Tensor:
    """The slices at `indices` along an axis. The first `batch_dims` axes of both are paired.

    An index out of range raises on every device, and also when compiled.

    >>> tf.gather([[1, 2, 3], [4, 5, 6]], [2, 0], axis=1).numpy().tolist()
    [[3, 1], [6, 4]]
    """
    batch_dims = static_int(batch_dims, "gather", "batch_dims")
    if indices.__class__ is not Tensor:
        indices = as_indices(indices, "gather")
    return GATHER(params, indices, axis=batch_dims if axis is None else axis, batch_dims=batch_dims)


def _with_batch_rule(x: Value, indices: Value, *, batch_dims: int) -> Value:
    for argument, value in (("params", x), ("indices", indices)):
        rules.at_least(value.shape, batch_dims + 1, argument)
    if indices.shape is None:
        return Value(int64, None)
    leading = indices.shape[:batch_dims]
    if x.shape is not None:
        what = "the batch axes of `params` and `indices`"
        leading = rules.merge(leading, x.shape[:batch_dims], what)
    depth = indices.shape[-1] + batch_dims if is_known(indices.shape[-1]) else unknown()
    return Value(int64, (*leading, *indices.shape[batch_dims:-1], depth))


def _with_batch_kernel(xp: Namespace, x: Value, indices: Array, *, batch_dims: int) -> Array:
    column = (*indices.shape[:-1], 1)
    counters = xp.ix_(*map(xp.arange, column))[:batch_dims]
    parts = [xp.broadcast_to(counter, column) for counter in counters]
    return xp.concatenate([*parts, indices.astype(np.int64)], -1)


_PAIRED = {"params": SHAPE_OF, "indices": INDEX}
# Coordinates with those of the batch axes put in front.
_WITH_BATCH = Op(
    "gather_nd", _PAIRED, _with_batch_rule, _with_batch_kernel, id="indices_with_batch"
)


@dispatchable
def gather_nd(
    params: Operand,
    indices: Operand,
    batch_dims: object = 0,
    name: str | None = None,
    bad_indices_policy: str = "",
) -> Tensor:
    """The elements or slices at the coordinates that the last axis of `indices` holds.

    >>> tf.gather_nd([[1, 2], [3, 4]], [[0, 1], [1, 0]]).numpy().tolist()
    [2, 3]
    """
    params = as_tensor(params, op="gather_nd", argument="params")
    indices = as_indices(indices, "gather_nd")
    batch_dims = static_int(batch_dims, "gather_nd", "batch_dims")
    if batch_dims < 0:
        raise ShapeError(f"gather_nd: `batch_dims` is {batch_dims}, but cannot be negative.")
    if batch_dims:
        indices = _WITH_BATCH(params, indices, batch_dims=batch_dims)
    return GATHER_ND(params, indices, **policy_attrs("gather_nd", bad_indices_policy))
