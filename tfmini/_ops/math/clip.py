"""Limits on values and on norms."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from tfmini._core import rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable, elementwise_dispatchable
from tfmini._core.dtypes import ANY, FLOAT, SHAPE_OF, DType, DTypeLike, as_dtype, float32
from tfmini._core.errors import ArgumentError, ShapeError, must_be
from tfmini._core.sizes import Shape, show
from tfmini._core.tensor import Operand, Tensor, converts_to_tensor
from tfmini._core.values import Value
from tfmini._ops.arguments import typed
from tfmini._ops.array.cast import cast
from tfmini._ops.array.checked import checker
from tfmini._ops.array.create import constant
from tfmini._ops.array.scatter import IndexedSlices
from tfmini._ops.array.select import select
from tfmini._ops.math.arithmetic import conj
from tfmini._ops.math.complex_numbers import complex, imag, real
from tfmini._ops.math.elementwise import add_n, maximum, minimum, rsqrt, sqrt, square
from tfmini._ops.math.reduce import reduce_sum


def _values(t: Any) -> Operand:
    return t.values if isinstance(t, IndexedSlices) else t


def _with_values(t: object, values: Tensor) -> Any:
    return t._with_values(values) if isinstance(t, IndexedSlices) else values


def _fits_rule(limit: Value, t: Value, *, argument: str) -> Shape:
    if not rules.compatible(t.shape, rules.broadcast(t.shape, limit.shape)):
        raise ShapeError(
            f"`{argument}` has shape {show(limit.shape)}, and would enlarge `t`, which has "
            f"{show(t.shape)}. Use tf.broadcast_to on `t` if that is meant."
        )
    return limit.shape


_FITS = {
    op: checker(op, _fits_rule, limit=ANY, t=SHAPE_OF) for op in ("clip_by_value", "clip_by_norm")
}


def _fitting(op: str, t: Tensor, argument: str, limit: Tensor) -> Tensor:
    """`limit`, which must broadcast to the shape of `t`."""
    return limit if limit._value.shape == () else _FITS[op](limit, t, argument=argument)


@elementwise_dispatchable
def clip_by_value(
    t: object, clip_value_min: Operand, clip_value_max: Operand, name: str | None = None
) -> Any:
    """Hold each element between two limits. The gradient at a limit is 1.

    >>> tf.clip_by_value([-5, 1, 5], 0, 2).numpy().tolist()
    [0, 1, 2]
    """
    values = as_tensor(_values(t), op="clip_by_value", argument="t")
    for argument, limit, apply in (
        ("clip_value_max", clip_value_max, minimum),
        ("clip_value_min", clip_value_min, maximum),
    ):
        if limit.__class__ is not float or not values.dtype.is_floating:
            limit = as_tensor(limit, values.dtype, op="clip_by_value", argument=argument)
            limit = _fitting("clip_by_value", values, argument, limit)
        values = apply(values, limit)
    return _with_values(t, values)


def _cast_limit(op: str, clip_norm: Operand, dtype: DType) -> Tensor:
    return cast(as_tensor(clip_norm, hint=dtype, op=op, argument="clip_norm"), dtype)


@dispatchable
def clip_by_norm(
    t: object, clip_norm: Operand, axes: Operand | None = None, name: str | None = None
) -> Any:
    """Scale down so that the Euclidean norm over `axes`, or over all, is at most `clip_norm`.

    >>> tf.clip_by_norm([6.0, 8.0], 5.0).numpy().tolist()
    [3.0, 4.0]
    """
    values = typed("clip_by_norm", "t", _values(t), FLOAT)
    limit = maximum(_cast_limit("clip_by_norm", clip_norm, values.dtype), 0)
    limit = _fitting("clip_by_norm", values, "clip_norm", limit)
    squares = reduce_sum(square(values), axes, keepdims=True)
    within = sqrt(squares) < limit  # at the limit, the slope is that of the clipped side
    scale = select(within, 1, limit / sqrt(select(within, 1, squares)))  # no root of 0
    return _with_values(t, values * scale)


def _listed(op: str, t_list: object) -> list[Any]:
    is_one = converts_to_tensor(t_list) or isinstance(t_list, str | dict)
    if is_one or not isinstance(t_list, Iterable):
        wanted = "a list of tensors. Put a single one in a list, or use tf.nest.flatten"
        raise must_be(op, "t_list", t_list, wanted)
    return list(t_list)


@dispatchable
def global_norm(t_list: object, name: str | None = None) -> Tensor:
    """The Euclidean norm of all the elements of several tensors. A None among them is skipped.

    >>> float(tf.linalg.global_norm([[3.0], None, [[4.0]]]))
    5.0
    """
    present = [_values(t) for t in _listed("global_norm", t_list) if t is not None]
    sums = [reduce_sum(square(typed("global_norm", "t_list", t, FLOAT))) for t in present]
    return sqrt(add_n(sums)) if sums else constant(0.0)


@dispatchable
def clip_by_global_norm(
    t_list: object, clip_norm: Operand, use_norm: Operand | None = None, name: str | None = None
) -> tuple[list[Any], Tensor]:
    """Scale tensors alike so that their global norm is at most `clip_norm`; also give that norm.

    If the norm is infinite or NaN, every element becomes NaN.

    >>> clipped, norm = tf.clip_by_global_norm([[6.0], [8.0]], 5.0)
    >>> [t.numpy().tolist() for t in clipped], float(norm)
    ([[3.0], [4.0]], 10.0)
    """
    t_list = _listed("clip_by_global_norm", t_list)
    norm = global_norm(t_list) if use_norm is None else use_norm
    norm = as_tensor(norm, hint=float32, op="clip_by_global_norm", argument="use_norm")
    limit = _cast_limit("clip_by_global_norm", clip_norm, norm.dtype)
    over = (norm >= limit) & (norm > 0)  # at the limit, the slope is that of the clipped side
    scale = select(over, maximum(limit, 0) / select(over, norm, 1), 1) + (norm - norm)

    def scaled(t: object) -> Any:
        values = as_tensor(_values(t), op="clip_by_global_norm", argument="t_list")
        return _with_values(t, values * cast(scale, values.dtype))

    return [t if t is None else scaled(t) for t in t_list], norm


@dispatchable
def l2_normalize(
    x: Operand,
    axis: Operand | None = None,
    epsilon: Operand = 1e-12,
    name: str | None = None,
    dim: Any = None,
) -> Tensor:
    """Divide by the Euclidean norm over `axis`, or by sqrt(epsilon) if that is greater.

    >>> tf.math.l2_normalize([[0.0, 2.0], [0.0, 0.0]], axis=1).numpy().tolist()
    [[0.0, 1.0], [0.0, 0.0]]
    """
    if dim is not None and axis is not None:
        raise ArgumentError("l2_normalize: `dim` is the old name of `axis`. Give only `axis`.")
    x = as_tensor(x, op="l2_normalize", argument="x")
    squares = real(x * conj(x)) if x.dtype.is_complex else square(x)
    total = reduce_sum(squares, axis if dim is None else dim, keepdims=True)
    return x * cast(rsqrt(maximum(total, epsilon)), x.dtype)


def _limit_within(limit: Any, dtype: DType) -> Any:
    """The number of `dtype` that is nearest to `limit` and no further from zero."""
    if dtype.is_integer:
        return int(limit)
    nearest = dtype.numpy.type(float(limit))
    if abs(float(nearest)) > abs(limit):
        nearest = np.nextafter(nearest, dtype.numpy.type(0))
    return float(nearest)


def _exact_range(dtype: DType) -> tuple[Any, Any]:
    number = int if dtype.is_integer else float
    return number(dtype.min), number(dtype.max)


@elementwise_dispatchable
def saturate_cast(value: Operand, dtype: DTypeLike, name: str | None = None) -> Tensor:
    """tf.cast, but a value beyond the range of `dtype` becomes its least or greatest.

    >>> tf.saturate_cast([-5, 100, 300], tf.uint8).numpy().tolist()
    [0, 100, 255]
    """
    x, dtype = as_tensor(value, op="saturate_cast", argument="value"), as_dtype(dtype)
    if not (x.dtype.is_numeric and dtype.is_numeric):
        raise ArgumentError(
            f"saturate_cast: {x.dtype.name} to {dtype.name} has no range to keep to. Use tf.cast."
        )
    if x.dtype.is_complex and dtype.is_complex:
        narrow = dtype.real_dtype
        return complex(saturate_cast(real(x), narrow), saturate_cast(imag(x), narrow))
    x = real(x)
    (least, greatest), (low, high) = _exact_range(x.dtype), _exact_range(dtype.real_dtype)
    if least < low or greatest > high or x.dtype.is_floating:
        low, high = max(least, low), min(greatest, high)
        x = clip_by_value(x, _limit_within(low, x.dtype), _limit_within(high, x.dtype))
    return cast(x, dtype)
