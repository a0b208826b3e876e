"""The primitives that read and write at many indices, and IndexedSlices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from tfmini._core import dtypes, rows, rules
from tfmini._core.composite import Composite
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatch_for
from tfmini._core.dtypes import ANY, INDEX, NUMBER, REAL, SHAPE_OF, DType, DTypeLike, as_dtype
from tfmini._core.errors import ArgumentError, ShapeError
from tfmini._core.op import Array, Check, Fault, Namespace, Op
from tfmini._core.rows import Rows
from tfmini._core.shapes import ShapeLike, TensorShape
from tfmini._core.sizes import Shape, is_above, is_known, show, unknown
from tfmini._core.spec import TensorSpec, TypeSpec
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.arguments import one_of
from tfmini._ops.array.cast import cast
from tfmini._ops.array.create import get_static_value, zeros, zeros_like
from tfmini._ops.array.dynamic_slices import Patch
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.shapes import expand_dims, shape, view


def policy_attrs(op: str, policy: str) -> dict[str, bool]:
    """The attributes of GATHER_ND and SCATTER for a `bad_indices_policy`."""
    one_of(op, "bad_indices_policy", policy, ("", "DEFAULT", "ERROR", "IGNORE"))
    return {"ignore": True} if policy == "IGNORE" else {}


def _addressed_shape(x: Value, indices: Value, **_: object) -> Shape:
    """The shape of what `indices`, whose last axis holds coordinates, address in `x`."""
    rules.at_least(indices.shape, 1, "indices")
    if x.shape is None or indices.shape is None or not is_known(indices.shape[-1]):
        return None
    if indices.shape[-1] > len(x.shape):
        raise ShapeError(
            f"`indices` of shape {show(indices.shape)} hold {indices.shape[-1]} coordinates each, "
            f"which is too many for shape {show(x.shape)}."
        )
    return (*indices.shape[:-1], *x.shape[indices.shape[-1] :])


def out_of_range(indices: Array, size: object) -> Array:
    """Where indices are not in [0, size). As unsigned numbers, negative ones are too large."""
    return indices.astype(np.uint64) >= size


def _outside(x: Array, indices: Array) -> Array:
    return out_of_range(indices, np.array(x.shape[: indices.shape[-1]], np.uint64))


def _find_bad_coordinate(
    xp: Namespace, x: Value, indices: Array, *_: Value, ignore: bool = False, **__: object
) -> Fault:
    return Fault(
        np.False_ if ignore else _outside(x, indices),
        lambda at, found: (
            f"`indices`{at[:-1] or ''} holds {found}, which is out of range for axis "
            f"{at[-1]} of shape {show(x.known_shape)}. It must be in [0, {x.known_shape[at[-1]]})."
        ),
        () if ignore else (indices,),
    )


def as_positions(indices: Array) -> Array:
    """Indices in a dtype that holds any size."""
    return indices if indices.dtype == np.int32 else indices.astype(np.int64, copy=False)


def clamped(xp: Namespace, indices: Array, size: int) -> Array:
    """Indices moved into an axis. For XLA they are int32, as jax.grad needs with x64 off."""
    small = not is_above(size, 2**31 - 1)
    wide = as_positions(indices) if small else indices.astype(np.int64)
    inside = xp.minimum(xp.maximum(wide, 0), size - 1)
    return inside.astype(np.int32) if small and xp is not np else inside


def ascend_within(rows: np.ndarray, size: int) -> bool:
    """Whether row numbers are in range and rise, as those of a mask do, so that none repeats."""
    if rows.dtype.kind != "i" or not rows.size or rows[0] < 0 or int(rows[-1]) >= size:
        return False
    return not np.count_nonzero(rows[1:] <= rows[:-1])


def combined_at(combine: np.ufunc, x: Array, where: tuple[Array, ...], updates: Array) -> Array:
    """`combine.at` on a copy of `x`. It is many times quicker on vectors, so all is flattened."""
    if x.ndim == len(where) == 1:
        combine.at(result := x.copy(), where[0].ravel(), updates.ravel())
        return result
    width = math.prod(x.shape[len(where) :])
    rows = np.ravel_multi_index(where, x.shape[: len(where)]).reshape(-1, 1)
    result = x.flatten()
    if width > 1 and ascend_within(rows.ravel(), x.size // width):
        table, at = result.reshape(-1, width), rows.ravel()
        table[at] = combine(table[at], updates.reshape(-1, width))
    else:
        combine.at(result, (rows * width + np.arange(width)).ravel(), updates.ravel())
    return result.reshape(x.shape)


def _coordinates(xp: Namespace, x: Array, indices: Array) -> tuple[Array, ...]:
    return tuple(clamped(xp, indices[..., i], x.shape[i]) for i in range(indices.shape[-1]))


def _gather_nd_kernel(xp: Namespace, x: Array, indices: Array, *, ignore: bool = False) -> Array:
    result_shape = (*indices.shape[:-1], *x.shape[indices.shape[-1] :])
    zero = np.array(b"" if x.dtype.hasobject else 0, x.dtype)
    if x.size == 0 or indices.shape[-1] == 0:
        return xp.broadcast_to(x if x.size else zero, result_shape)
    result = x[(*_coordinates(xp, x, indices), ...)]
    if not ignore:
        return result
    missed = _outside(x, indices).any(-1)
    return xp.where(missed.reshape(missed.shape + (1,) * (result.ndim - missed.ndim)), zero, result)


def _gather_nd_gradient(g: Tensor, _: Tensor, x: Tensor, indices: Tensor, **policy: bool) -> Any:
    sizes = indices._value.shape
    if sizes is not None and sizes[1:] == (1,) and not policy:  # as in TensorFlow
        return row_slices(g, reshape(indices, [-1]), x)
    return Patch(lambda dense: SCATTER(dense, indices, g, how="add", **policy))


def _scatter_rule(x: Value, indices: Value, updates: Value, *, how: str, **_: object) -> Shape:
    wanted = _addressed_shape(x, indices)
    if not rules.compatible(wanted, updates.shape):
        raise ShapeError(
            f"`indices` of shape {show(indices.shape)} address {show(wanted)} in shape "
            f"{show(x.shape)}, but `updates` has shape {show(updates.shape)}."
        )
    if how != "set" and x.dtype not in _COMBINE[how][1]:
        raise ArgumentError(f"{x.dtype.name} values have no {how}. Use tf.cast.")
    return x.shape


_COMBINE: dict[str, tuple[np.ufunc, dtypes.DTypeSet]] = {
    "add": (np.add, NUMBER | dtypes.STRING),
    "subtract": (np.subtract, NUMBER),
    "multiply": (np.multiply, NUMBER),
    "divide": (np.divide, dtypes.INEXACT),
    "min": (np.minimum, REAL | dtypes.BOOL),
    "max": (np.maximum, REAL | dtypes.BOOL),
}


def _scatter_in_place(
    xp: Namespace, ok: object, *arrays: Array, how: str, ignore: bool = False
) -> Array:
    x, indices, updates = arrays
    if indices.shape[-1] == 0:  # each update addresses the whole tensor
        first = xp.zeros((*indices.shape[:-1], 1), np.int64)
        return _scatter_in_place(xp, ok, x[None], first, updates, how=how)[0, ...]
    if ignore and xp is np:
        kept = ~_outside(x, indices).any(-1)
        indices, updates = indices[kept], updates[kept]
    where = _coordinates(xp, x, indices)
    if xp is not np:
        ok = ok & ~_outside(x, indices).any(-1) if ignore else ok
        where = (xp.where(ok, where[0], x.shape[0]), *where[1:])
        return getattr(x.at[where], how)(updates, mode="drop")
    if how != "set":
        return combined_at(_COMBINE[how][0], x, where, updates)
    x = x.copy()
    x[(*where, ...)] = updates
    return x


def _scatter_pullback(
    upstreams: Any, results: Any, operands: Any, wanted: Any, *, how: str, **policy: bool
) -> list[Tensor | None]:
    (g,), (y,), (x, indices, updates) = upstreams, results, operands
    if how in ("min", "max"):  # values that tie share the gradient
        kept = cast(x == y, g.dtype)
        won = cast(updates == GATHER_ND(y, indices, **policy), g.dtype)
        share = g / SCATTER(kept, indices, won, how="add", **policy)
        return [share * kept, None, GATHER_ND(share, indices, **policy) * won]
    if how not in ("set", "add", "subtract"):
        raise ArgumentError(f"scatter: no gradient is defined for {how}.")
    to_updates = GATHER_ND(g, indices, **policy) if wanted[2] else None
    if how == "set" and wanted[0]:
        g = SCATTER(g, indices, zeros_like(updates), how=how, **policy)
    return [g, None, -to_updates if how == "subtract" and to_updates is not None else to_updates]


def _gather_nd_rows(x: Value, indices: Value, **_: object) -> Rows:
    depth = rows.sizes_of(indices)[-1]
    return Rows(whole=[range(depth) if is_known(depth) else (), [-1]])


def _scatter_rows(x: Value, indices: Value, updates: Value, *, how: str, **_: object) -> Rows:
    if how not in ("add", "subtract"):
        return Rows(whole=rows.every_axis(x, indices))
    return _gather_nd_rows(x, indices)._replace(combined=[(), (), *rows.every_axis(updates)])


GATHER_ND: Op = Op(
    "gather_nd",
    {"params": ANY, "indices": INDEX},
    _addressed_shape,
    _gather_nd_kernel,
    gradients=[_gather_nd_gradient],
    check=Check((1,), _find_bad_coordinate),
    rows=_gather_nd_rows,
)
# `how` is "set", or a key of _COMBINE.
SCATTER: Op = Op(
    "scatter",
    {"tensor": ANY, "indices": INDEX, "updates": ANY},
    _scatter_rule,
    lambda xp, *arrays, **attrs: _scatter_in_place(xp, True, *arrays, **attrs),
    pullback=_scatter_pullback,
    check=Check((1,), _find_bad_coordinate),
    in_place=_scatter_in_place,
    rows=_scatter_rows,
)


class IndexedSlices(Composite):
    """A tensor that is zero but for some rows, as the gradient of tf.gather is. Rows may repeat.

    >>> rows = tf.IndexedSlices(tf.constant([1.0, 2.0]), tf.constant([2, 2]), tf.constant([3]))
    >>> tf.convert_to_tensor(rows).numpy().tolist()
    [0.0, 0.0, 3.0]
    """

    _is_tensor = True

    def __init__(
        self, values: Operand, indices: Operand, dense_shape: Operand | None = None
    ) -> None:
        self.values = as_tensor(values, op="IndexedSlices", argument="values")
        self.indices = as_tensor(indices, op="IndexedSlices", argument="indices")
        self.dense_shape = dense_shape if dense_shape is None else as_tensor(dense_shape)

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def device(self) -> str:
        return self.values.device

    @property
    def shape(self) -> TensorShape:
        return TensorShape(get_static_value(self.dense_shape, partial=True))

    def add_to(self, dense: Tensor) -> Tensor:
        return SCATTER(dense, expand_dims(self.indices, -1), self.values, how="add")

    def __tf_tensor__(self, dtype: DType | None = None, name: str | None = None) -> Tensor:
        if self.dense_shape is None:
            raise ArgumentError(
                "is an IndexedSlices with no dense_shape, so it cannot be a tensor."
            )
        return self.add_to(zeros(self.dense_shape, self.dtype))

    def _with_values(self, values: Tensor) -> IndexedSlices:
        return IndexedSlices(values, self.indices, self.dense_shape)

    def __neg__(self) -> IndexedSlices:
        return self._with_values(-self.values)

    def _printed(self) -> dict[str, Any]:
        return {"indices": self.indices, "values": self.values, "shape": self.dense_shape}

    def _components(self) -> Sequence[Any]:
        return [self.values, self.indices, self.dense_shape]

    def _with_components(self, components: Sequence[Any]) -> Self:
        made = object.__new__(type(self))
        made.values, made.indices, made.dense_shape = components
        return made

    @property
    def _type_spec(self) -> IndexedSlicesSpec:
        shape = self.shape.merge_with(TensorShape([None]) + self.values.shape[1:])
        sizes = None if self.dense_shape is None else self.dense_shape.dtype
        return IndexedSlicesSpec(shape, self.dtype, self.indices.dtype, sizes, self.indices.shape)

    def __repr__(self) -> str:
        return (
            f"IndexedSlices(indices={self.indices}, values={self.values}, "
            f"dense_shape={self.dense_shape})"
        )


class IndexedSlicesSpec(TypeSpec):
    """The type of IndexedSlices. Without `dense_shape_dtype`, they have no `dense_shape`."""

    def __init__(
        self,
        shape: ShapeLike = None,
        dtype: DType = dtypes.float32,
        indices_dtype: DType = dtypes.int64,
        dense_shape_dtype: DType | None = None,
        indices_shape: ShapeLike = None,
    ) -> None:
        self._shape, self._dtype = TensorShape(shape), as_dtype(dtype)
        self._indices_dtype = as_dtype(indices_dtype)
        self._sizes_dtype = None if dense_shape_dtype is None else as_dtype(dense_shape_dtype)
        self._indices_shape = TensorShape(indices_shape).with_rank(1)

    def _template(self) -> IndexedSlices:
        values = TensorSpec(self._indices_shape + self._shape[1:], self._dtype)
        indices = TensorSpec(self._indices_shape, self._indices_dtype)
        sizes = self._sizes_dtype and TensorSpec([self._shape.rank], self._sizes_dtype)
        return object.__new__(IndexedSlices)._with_components([values, indices, sizes])


@dispatch_for(cast, IndexedSlices)
def _cast_slices(x: IndexedSlices, dtype: DTypeLike) -> IndexedSlices:
    return x._with_values(cast(x.values, dtype))


def _rows_rule(values: Value, indices: Value, x: Value) -> Shape:
    count = unknown() if indices.shape is None else math.prod(indices.shape)
    return None if x.shape is None else (count, *x.shape[1:])


_ROWS = view("rows", _rows_rule, "slice_rows", values=ANY, indices=SHAPE_OF, x=SHAPE_OF)


def row_slices(values: Tensor, indices: Tensor, x: Tensor) -> IndexedSlices:
    """The gradient of reading the rows of `x` at `indices`, which may have any shape."""
    if indices.shape.rank != 1:
        values, indices = _ROWS(values, indices, x), reshape(indices, [-1])
    return IndexedSlices(values, indices, shape(x))
