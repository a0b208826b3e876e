"""The order of elements: the greatest, the k greatest, sorting and searching.

NaN is skipped by argmax and argmin, and counts as the greatest number everywhere else.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from tfmini._core import dtypes, rows, rules
from tfmini._core.convert import as_tensor
from tfmini._core.devices import on_cpu
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import BOOL, FLOAT, INDEX, REAL, SHAPE_OF, DType, DTypeLike, DTypeSet
from tfmini._core.errors import ArgumentError, ShapeError
from tfmini._core.indices import static_int
from tfmini._core.op import Array, Check, Fault, Namespace, Op
from tfmini._core.rows import Rows
from tfmini._core.sizes import Shape, Size, is_above, is_known, is_nonnegative, show, unknown
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.arguments import count_in, one_of
from tfmini._ops.families import named
from tfmini._ops.math.precision import widened
from tfmini._ops.math.reduce import reduced_shape

_POSITIONS = DTypeSet(dtypes.int16, dtypes.uint16, dtypes.int32, dtypes.int64)
_NARROWEST_BLOCK = 32
_VECTORISED = ("float32", "float64", "int32", "int64")


def _must_hold(dtype: DType, argument: str, position: Size = 0) -> None:
    if dtype not in _POSITIONS:
        raise ArgumentError(f"`{argument}` is {dtype.name}, but must be one of {_POSITIONS}.")
    if is_above(position, dtype.max):
        raise ShapeError(
            f"`{argument}` is {dtype.name}, which cannot hold position {position}. Use a wider one."
        )


def _arg_rule(x: Value, *, axis: Shape, output_type: DType) -> Value:
    position = rules.only(axis, "axis")
    size: Size = unknown()
    if x.shape is not None and (is_known(position) or not x.shape):
        size = x.shape[rules.axis_in(position if is_known(position) else 0, x.shape)]
    if size == 0:
        raise ShapeError(
            f"axis {position} of shape {show(x.shape)} is empty, so there is no element to choose. "
            "Test tf.size first."
        )
    _must_hold(output_type, "output_type", size - 1)
    return Value(output_type, reduced_shape(x.shape, (position,), False))


def _shortlist(xp: Namespace, x: Array, k: int, best: Callable[[Array], Array]) -> Array:
    """The positions, in order, of a few blocks of the last axis that hold its `k` best elements.

    XLA's CPU code finds a block's maximum many times sooner than a position. `best(blocks)` gives
    the numbers of the `k` blocks to search, and what is left beyond the last block is added.
    """
    *batch, size = x.shape
    width = max(math.isqrt(size // k), _NARROWEST_BLOCK)
    count = size // width
    chosen = xp.sort(best(x[..., : count * width].reshape(*batch, count, width)))
    within = (chosen[..., None] * width + xp.arange(width, dtype=np.int32)).reshape(*batch, -1)
    rest = xp.broadcast_to(xp.arange(count * width, size, dtype=np.int32), (*batch, size % width))
    return xp.concatenate([within, rest], -1)


def _is_long(x: Array, k: int) -> bool:
    fits = is_above(x.shape[-1] + 1, 8 * _NARROWEST_BLOCK * k) and x.shape[-1] < 2**31
    return fits and x.dtype != bool and on_cpu()


def _along(xp: Namespace, x: Array, positions: Array) -> Array:
    return xp.take_along_axis(x, positions, -1, mode="promise_in_bounds")


def _has_long_rows(x: Value, *, axis: Any, **_: object) -> bool:
    """Whether NumPy's vectorised sorts and searches apply."""
    last = (axis if isinstance(axis, int) else axis[0]) in (-1, len(x.known_shape) - 1)
    return last and x.dtype.name in _VECTORISED and math.prod(x.known_shape[-1:]) >= 64


def _position_of(name: str, worst: float, *doc: Any) -> Callable[..., Tensor]:
    def kernel(xp: Namespace, x: Array, *, axis: tuple[int], output_type: DType) -> Array:
        position = axis[0] % x.ndim
        x, is_float = widened(x), x.dtype.kind not in "biu"
        if xp is np:
            found = getattr(x, name)(position, keepdims=True)
            if not (is_float and np.isnan(np.take_along_axis(x, found, position)).any()):
                return found.squeeze(position)
        x = xp.where(xp.isnan(x), worst, x) if is_float else x
        if xp is np:
            return getattr(x, name)(position)
        # An int64 result fails under a user's jax.jit with x64 off.
        find = getattr(jax.lax, name)
        whole = int if is_above(x.shape[position], 2**31 - 1) else np.int32
        if position < x.ndim - 1 or not _is_long(x, 1):
            return find(x, position, whole)

        def first(x: Array) -> Array:
            return find(x, position, whole)[..., None]

        places = _shortlist(xp, x, 1, lambda blocks: first(getattr(blocks, name[3:])(-1)))
        return _along(xp, places, first(_along(xp, x, places)))[..., 0]

    def padding(x: Value, *, axis: tuple[int], **_: object) -> Rows:
        return Rows(combined=[axis], neutral=worst, ordered=[rows.sizes_of(x)[axis[0]]])

    op = Op(
        name,
        {"input": REAL | BOOL},
        _arg_rule,
        kernel,
        indices=("axis",),
        rows=padding,
        quick_on_numpy=_has_long_rows,
    )

    @dispatchable
    @named(name, *doc)
    def function(
        input: Operand,
        axis: Operand | None = None,
        output_type: DTypeLike = dtypes.int64,
        name: str | None = None,
    ) -> Tensor:
        return op(input, axis=0 if axis is None else axis, output_type=dtypes.as_dtype(output_type))

    return function


_FIRST = "The position of the first {} element along an axis, by default 0. NaN is skipped."
argmax = _position_of(
    "argmax", -np.inf, _FIRST.format("greatest"), "tf.argmax([[1, 5], [7, 5]])", [1, 0]
)
argmin = _position_of(
    "argmin", np.inf, _FIRST.format("least"), "tf.argmin([[1, 5], [7, 5]], axis=1)", [0, 1]
)


def _put_kernel(xp: Namespace, values: Array, positions: Array, like: Value, *, axis: int) -> Array:
    result = xp.zeros(like.shape, values.dtype)
    if xp is not np:
        return xp.put_along_axis(result, positions.astype(np.int32), values, axis, inplace=False)
    np.put_along_axis(result, positions, values, axis)
    return result


# For gradients. The positions along `axis` are in range, and distinct in each row.
_TAKE: Op = Op(
    "take_along",
    {"x": FLOAT, "positions": INDEX},
    lambda x, positions, *, axis: positions.shape,
    lambda xp, x, positions, *, axis: xp.take_along_axis(x, positions, axis),
    gradients=[lambda g, _, x, positions, *, axis: _PUT(g, positions, x, axis=axis)],
    rows=rows.along_axis(),
)
_PUT: Op = Op(
    "put_along",
    {"values": FLOAT, "positions": INDEX, "like": SHAPE_OF},
    lambda values, positions, like, *, axis: like.shape,
    _put_kernel,
    gradients=[lambda g, _, values, positions, like, *, axis: _TAKE(g, positions, axis=axis)],
    rows=rows.along_axis(),
)


def _packs(xp: Namespace, x: Array) -> bool:
    fits = x.dtype.itemsize <= 4 and is_above(2**31 - x.size, 0)
    return fits and (x.size > 512 if xp is np else on_cpu())


def _packed_argsort(xp: Namespace, x: Array, axis: int, descending: bool) -> Array:
    """Each position rides below its key: the CPU sorts one array of integers five times sooner."""
    if x.dtype.kind not in "iu":  # as integers in the same order, with both zeros and all NaN equal
        bits = xp.where(x == 0, 0, widened(x).view(np.int32))  # denormals too
        x = xp.where(
            x != x, dtypes.int32.max, ((bits & dtypes.int32.max) ^ (bits >> 31)) - (bits >> 31)
        )
    keys = x.astype(np.int64) * (-(2**31) if descending else 2**31)
    positions = xp.arange(x.shape[axis], dtype=np.int64).reshape(-1, *[1] * (~axis % x.ndim))
    return (xp.sort(keys | positions, axis, stable=False) & dtypes.int32.max).astype(np.int32)


def _sort_rule(x: Value, *, axis: int, descending: bool) -> Shape:
    if x.shape is not None:
        rules.axis_in(axis, x.shape)
    return x.shape


def _sort_kernel(xp: Namespace, x: Array, *, axis: int, descending: bool) -> Array:
    if xp is not np and x.dtype.kind not in "iu" and _packs(xp, x):
        positions = _packed_argsort(xp, x, axis, descending)
        return xp.take_along_axis(x, positions, axis, mode="promise_in_bounds")
    ascending = xp.sort(widened(x), axis)
    return xp.flip(ascending, axis) if descending else ascending


def _argsort_rule(x: Value, *, axis: int, descending: bool) -> Value:
    if x.shape is not None:
        _must_hold(dtypes.int32, "result", x.shape[rules.axis_in(axis, x.shape)] - 1)
    return Value(dtypes.int32, x.shape)


def _argsort_kernel(xp: Namespace, x: Array, *, axis: int, descending: bool) -> Array:
    if _packs(xp, x):
        return _packed_argsort(xp, x, axis, descending)
    if xp is not np:
        return xp.argsort(x, axis, descending=descending, dtype=np.int32)
    if not descending:
        return np.argsort(widened(x), axis, stable=True)
    backwards = np.argsort(np.flip(widened(x), axis), axis, stable=True)
    return x.shape[axis] - 1 - np.flip(backwards, axis)


def _unsort(g: Tensor, _: Tensor, x: Tensor, *, axis: int, descending: bool) -> Tensor:
    return _PUT(g, _ARGSORT(x, axis=axis, descending=descending), x, axis=axis)


_SORTING: Any = {"quick_on_numpy": _has_long_rows, "costly": True, "rows": rows.along_axis()}
_ARGSORT = Op("argsort", {"values": REAL}, _argsort_rule, _argsort_kernel, **_SORTING)
_SORT = Op("sort", {"values": REAL}, _sort_rule, _sort_kernel, gradients=[_unsort], **_SORTING)


def _ordered(op: Op, values: Operand, axis: Operand | None, direction: str) -> Tensor:
    one_of(op.name, "direction", direction, ("ASCENDING", "DESCENDING"))
    return op(values, axis=static_int(axis, op.name, "axis"), descending=direction == "DESCENDING")


@dispatchable
def sort(
    values: Operand,
    axis: Operand | None = -1,
    direction: str = "ASCENDING",
    name: str | None = None,
) -> Tensor:
    """Sort along an axis. NaN counts as the greatest; TensorFlow leaves such data unsorted.

    >>> tf.sort([3.0, np.nan, 1.0]).numpy().tolist()
    [1.0, 3.0, nan]
    """
    return _ordered(_SORT, values, axis, direction)


@dispatchable
def argsort(
    values: Operand,
    axis: Operand | None = -1,
    direction: str = "ASCENDING",
    stable: bool = False,
    name: str | None = None,
) -> Tensor:
    """The int32 positions that sort along an axis. Equal elements always keep their order.

    >>> tf.argsort([1, 3, 1], direction="DESCENDING").numpy().tolist()
    [1, 0, 2]
    """
    return _ordered(_ARGSORT, values, axis, direction)


class TopKV2(NamedTuple):
    """What top_k returns."""

    values: Tensor
    indices: Tensor


def _top_k_rule(x: Value, *, k: Shape, index_type: DType) -> list[Value]:
    count = count_in(k, "k")
    shape = rules.at_least(x.shape, 1, "input")
    size = unknown() if shape is None else shape[-1]
    _must_hold(index_type, "index_type", size - 1)
    if is_known(count) and is_known(size) and count > size:
        raise ShapeError(
            f"`k` is {count}, but the last axis of shape {show(shape)} has only {size} elements. "
            "Use tf.minimum(k, tf.shape(input)[-1])."
        )
    shape = shape and (*shape[:-1], count if is_nonnegative(count) else unknown())
    return [Value(x.dtype, shape), Value(index_type, shape)]


def _top_positions(x: np.ndarray, k: int) -> Array:
    if k == 1:
        return x.argmax(-1, keepdims=True)
    if x.size > 512 and x.shape[-1] > 4 * k:
        chosen = np.argpartition(x, -k)[..., -k:]
        # Partitioning is many times quicker than sorting, but breaks a tie at the cut at random.
        below = x < np.take_along_axis(x, chosen[..., :1], -1)
        if np.count_nonzero(below) == x.size - chosen.size:
            chosen = np.sort(chosen)
            order = _argsort_kernel(np, np.take_along_axis(x, chosen, -1), axis=-1, descending=True)
            return np.take_along_axis(chosen, order, -1)
    return _argsort_kernel(np, x, axis=-1, descending=True)[..., :k]


def _top_k_kernel(xp: Namespace, x: Array, *, k: tuple[int], index_type: DType) -> list[Array]:
    keys = widened(x)

    def top(keys: Array) -> Array:
        if x.dtype.kind not in "iu":  # XLA goes by the sign bit of a zero or a NaN
            keys = xp.where(xp.isnan(keys), np.nan, xp.where(keys == 0, 0, keys))
        return jax.lax.top_k(keys, k[0])[1]

    def greatest(blocks: Array) -> Array:
        """XLA's maximum may pass over a NaN, which a sum of magnitudes does not."""
        if x.dtype.kind in "iu":
            return blocks.max(-1)
        return xp.where(xp.isnan(abs(blocks).sum(-1)), np.nan, blocks.max(-1))

    if xp is np:
        positions = _top_positions(keys, k[0])
    elif _is_long(x, k[0]):
        places = _shortlist(xp, keys, k[0], lambda blocks: top(greatest(blocks)))
        positions = _along(xp, places, top(_along(xp, keys, places)))
    else:
        positions = top(keys)
    return [xp.take_along_axis(x, positions, -1), positions]


_TOP_K = Op(
    "top_k",
    {"input": REAL},
    _top_k_rule,
    _top_k_kernel,
    indices=("k",),
    pullback=lambda gs, results, xs, wanted, **_: [_PUT(gs[0], results[1], xs[0], axis=-1)],
    costly=True,
    rows=rows.always(Rows(whole=[[-1]])),
)


@dispatchable
def top_k(
    input: Operand,
    k: object = 1,
    sorted: bool = True,
    index_type: object = dtypes.int32,
    name: str | None = None,
) -> TopKV2:
    """The `k` greatest elements along the last axis, always in falling order, and their positions.

    >>> values, indices = tf.math.top_k([1, 7, 3, 7], k=3)
    >>> values.numpy().tolist(), indices.numpy().tolist()
    ([7, 7, 3], [1, 3, 2])
    """
    return TopKV2(*_TOP_K(input, k=k, index_type=dtypes.as_dtype(index_type)))


def _searchsorted_rule(sequence: Value, values: Value, *, side: str, out_type: DType) -> Value:
    rows = rules.at_least(sequence.shape, 1, "sorted_sequence")
    sought = rules.at_least(values.shape, 1, "values")
    _must_hold(out_type, "out_type", rows[-1] if rows else 0)
    if rows and sought and rules.differ(math.prod(rows[:-1]), math.prod(sought[:-1])):
        raise ShapeError(
            f"`sorted_sequence` has shape {show(rows)} and `values` {show(sought)}, but they may "
            "differ only in the last axis. To search one vector, flatten `values` with tf.reshape."
        )
    return Value(out_type, sought)


def _searchsorted_kernel(
    xp: Namespace, sequence: Array, values: Array, *, side: str, out_type: DType
) -> Array:
    if sequence.size == 0:
        return xp.zeros(values.shape, np.int32)
    rows, sought = (widened(x).reshape(-1, x.shape[-1]) for x in (sequence, values))
    if xp is np:
        found = np.array([row.searchsorted(each, side) for row, each in zip(rows, sought)])
    else:
        found = jax.vmap(lambda row, each: xp.searchsorted(row, each, side))(rows, sought)
    if side == "left":  # no element is less than NaN
        found = xp.where(sought != sought, 0, found)
    return found.reshape(values.shape)


_SEARCHSORTED = Op(
    "searchsorted",
    {"sorted_sequence": REAL, "values": REAL},
    _searchsorted_rule,
    _searchsorted_kernel,
)


@dispatchable
def searchsorted(
    sorted_sequence: Operand,
    values: Operand,
    side: str = "left",
    out_type: DTypeLike = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """Where in each sorted row the values would go: before their equals, or "right" of them.

    >>> tf.searchsorted([10, 20, 30], [20, 35]).numpy().tolist()
    [1, 3]
    """
    one_of("searchsorted", "side", side, ("left", "right"))
    return _SEARCHSORTED(sorted_sequence, values, side=side, out_type=dtypes.as_dtype(out_type))


def _inverse(xp: Namespace, x: Array) -> Array:
    places, counter = xp.clip(x, 0, len(x) - 1), xp.arange(len(x), dtype=x.dtype)
    inverse = xp.zeros_like(x)
    if xp is not np:
        return inverse.at[places].max(counter)
    np.maximum.at(inverse, places, counter)
    return inverse


def _find_misfit(xp: Namespace, x: Array) -> Fault:
    bad = (x < 0) | (x >= len(x))
    if x.size:
        bad = xp.where(bad.any(), bad, _inverse(xp, x).take(x, mode="clip") != xp.arange(len(x)))
    return Fault(
        bad,
        lambda at, found: (
            f"`x`{at} = {found} {'occurs twice' if 0 <= found < len(x) else 'is out of range'}. "
            f"A permutation holds each integer of [0, {len(x)}) once."
        ),
        (x,),
    )


_INVERT_PERMUTATION = Op(
    "invert_permutation",
    {"x": DTypeSet(dtypes.int32, dtypes.int64)},
    lambda x: rules.with_rank(x.shape, 1, "x"),
    _inverse,
    check=Check((0,), _find_misfit),
)


@dispatchable
def invert_permutation(x: Operand, name: str | None = None) -> Tensor:
    """The permutation that undoes `x`.

    >>> tf.math.invert_permutation([1, 2, 0]).numpy().tolist()
    [2, 0, 1]
    """
    return _INVERT_PERMUTATION(
        as_tensor(x, hint=dtypes.int32, op="invert_permutation", argument="x")
    )
