"""Short formulas on each element, or on all: truncated division, guarded products, polynomials."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from tfmini._core import dtypes, rules
from tfmini._core.convert import as_tensor, as_tensors
from tfmini._core.dispatch import dispatchable, elementwise_dispatchable
from tfmini._core.dtypes import FLOAT, INDEX, NUMBER, REAL, DTypeLike, DTypeSet, as_dtype, float32
from tfmini._core.errors import ArgumentError, must_be
from tfmini._core.sizes import Shape
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.array.broadcast import elementwise
from tfmini._ops.array.cast import cast, in_32_bits
from tfmini._ops.array.checked import checker, of_rank
from tfmini._ops.array.create import zeros_like
from tfmini._ops.array.gather import as_indices
from tfmini._ops.array.grids import one_hot
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.scatter import IndexedSlices
from tfmini._ops.array.select import select
from tfmini._ops.array.shapes import ensure_shape, size, size_along, stop_gradient
from tfmini._ops.linalg.matmul import MOVE_AXES
from tfmini._ops.math.arithmetic import NO_ZERO_DIVISOR, conj, realdiv
from tfmini._ops.math.complex_numbers import imag, real
from tfmini._ops.math.elementwise import abs as magnitude
from tfmini._ops.math.elementwise import add_n, divide_no_nan, log1p, sqrt
from tfmini._ops.math.logic import less, less_equal
from tfmini._ops.math.precision import rounded_once
from tfmini._ops.math.reduce import reduce_sum, reducer
from tfmini._ops.math.reductions import count_nonzero, reduce_all, reduce_any, reduce_max
from tfmini._ops.math.rounding import ceil, floor, is_finite
from tfmini._ops.math.sorting import top_k
from tfmini._ops.math.trigonometry import atan2

_TRUNCATEMOD = elementwise(
    "truncatemod",
    {"x": REAL, "y": REAL},
    rounded_once(lambda xp, x, y: xp.fmod(x, y)),
    lambda g, *_: g,
    lambda g, _, x, y: -g * truncatediv(x, y),
    check=NO_ZERO_DIVISOR,
)
_WIDE = DTypeSet(float32, dtypes.float64)
_NEXTAFTER = elementwise(
    "nextafter",
    {"x1": _WIDE, "x2": _WIDE},
    lambda xp, x1, x2: xp.nextafter(x1, x2),
    lambda g, *_: g,
    lambda g, *_: zeros_like(g),
)


@elementwise_dispatchable
def truncatemod(x: Operand, y: Operand, name: str | None = None) -> Tensor:
    """The remainder of truncatediv, which has the sign of x.

    >>> tf.truncatemod([7, -7], 2).numpy().tolist()
    [1, -1]
    """
    return _TRUNCATEMOD(x, y)


@elementwise_dispatchable
def truncatediv(x: Operand, y: Operand, name: str | None = None) -> Tensor:
    """x / y, rounded towards zero.

    >>> tf.truncatediv([7, -7], 2).numpy().tolist()
    [3, -3]
    """
    x, y = as_tensors("truncatediv", x=x, y=y)
    if x.dtype.is_integer:
        return (x - _TRUNCATEMOD(x, y)) // y
    exact = realdiv(x, y)
    return stop_gradient(select(exact < 0, ceil(exact), floor(exact)))


@elementwise_dispatchable
def nextafter(x1: Operand, x2: Operand, name: str | None = None) -> Tensor:
    """The float next to x1 in the direction of x2.

    >>> float(tf.math.nextafter(1.0, 2.0)) - 1 == 2**-23
    True
    """
    return _NEXTAFTER(x1, x2)


@elementwise_dispatchable
def angle(input: Operand, name: str | None = None) -> Tensor:
    """The argument of each complex number; for a real one, pi if it is negative and else 0.

    >>> round(float(tf.math.angle(1j)), 4)
    1.5708
    """
    x = as_tensor(input, op="angle", argument="input")
    if x.dtype.is_complex:
        return atan2(imag(x), real(x))
    return select(x < 0, as_tensor(math.pi, x.dtype, op="angle", argument="input"), 0)


@elementwise_dispatchable
def softsign(features: Operand, name: str | None = None) -> Tensor:
    """features / (1 + abs(features)).

    >>> tf.nn.softsign([-3.0, 1.0]).numpy().tolist()
    [-0.75, 0.5]
    """
    x = as_tensor(features, op="softsign", argument="features")
    return realdiv(x, 1 + magnitude(x))


@elementwise_dispatchable
def reciprocal_no_nan(x: Operand, name: str | None = None) -> Tensor:
    """1 / x, or 0 where x is 0.

    >>> tf.math.reciprocal_no_nan([2.0, 0.0]).numpy().tolist()
    [0.5, 0.0]
    """
    return divide_no_nan(1, as_tensor(x, op="reciprocal_no_nan", argument="x"))


@elementwise_dispatchable
def xdivy(x: Operand, y: Operand, name: str | None = None) -> Tensor:
    """x / y, or 0 where x is 0.

    >>> tf.math.xdivy([0.0, 1.0], [0.0, 2.0]).numpy().tolist()
    [0.0, 0.5]
    """
    x, y = as_tensors("xdivy", x=x, y=y)
    undefined = (x == 0) & ((y == 0) | (y != y))
    return realdiv(select(undefined, 0, x), select(undefined, 1, y))


@elementwise_dispatchable
def xlog1py(x: Operand, y: Operand, name: str | None = None) -> Tensor:
    """x * log1p(y), or 0 where x is 0.

    >>> tf.math.xlog1py([0.0, 2.0], [-1.0, 0.0]).numpy().tolist()
    [0.0, 0.0]
    """
    x, y = as_tensors("xlog1py", x=x, y=y)
    return x * log1p(select((x == 0) & ~is_finite(magnitude(log1p(y))), 0, y))


_SCALAR = of_rank("scalar_mul", 0, scalar=NUMBER)


@dispatchable
def scalar_mul(scalar: Operand, x: Operand, name: str | None = None) -> Tensor | IndexedSlices:
    """A scalar times a tensor, or times IndexedSlices, which stay sparse.

    >>> tf.scalar_mul(2, tf.constant([1.0, 3.0])).numpy().tolist()
    [2.0, 6.0]
    """
    if isinstance(x, IndexedSlices):
        return x._with_values(as_tensor(scalar_mul(scalar, x.values)))
    x, scalar = as_tensors("scalar_mul", x=x, scalar=scalar)
    return _SCALAR(scalar) * x


@dispatchable
def polyval(coeffs: list[Operand], x: Operand, name: str | None = None) -> Tensor:
    """The polynomial with a list of coefficients, the highest power's first, at each x.

    >>> tf.math.polyval([1.0, 0.0, -1.0], [2.0, 3.0]).numpy().tolist()
    [3.0, 8.0]
    """
    if not isinstance(coeffs, list):
        raise must_be("polyval", "coeffs", coeffs, "a list. Use list(coeffs)")
    x = as_tensor(x, op="polyval", argument="x")
    if len(coeffs) < 2:
        return x * 0 + coeffs[0] if coeffs else zeros_like(x)
    result = x * coeffs[0] + coeffs[1]
    for coefficient in coeffs[2:]:
        result = result * x + coefficient
    return result


@dispatchable
def accumulate_n(
    inputs: Sequence[Operand],
    shape: object = None,
    tensor_dtype: DTypeLike = None,
    name: str | None = None,
) -> Tensor:
    """add_n, checked against a shape and a dtype if those are given.

    >>> tf.math.accumulate_n([[1, 2], [10, 20]], shape=[2]).numpy().tolist()
    [11, 22]
    """
    result = add_n(inputs)
    if tensor_dtype is not None and result.dtype is not as_dtype(tensor_dtype):
        raise ArgumentError(
            f"accumulate_n: `tensor_dtype` is {as_dtype(tensor_dtype).name}, but `inputs` are "
            f"{result.dtype.name}. Use tf.cast."
        )
    return result if shape is None else ensure_shape(result, shape)


def _reduce_euclidean_norm(x: Operand, axis: Operand | None, keepdims: bool) -> Tensor:
    x = as_tensor(x, op="reduce_euclidean_norm", argument="input_tensor")
    wide = cast(x, dtypes.float64) if x.dtype.is_integer else in_32_bits(x)
    return cast(sqrt(reduce_sum(wide * conj(wide), axis, keepdims)), x.dtype)


reduce_euclidean_norm = reducer(
    _reduce_euclidean_norm,
    "The root of the sum of squared magnitudes over some axes, in the input's dtype.",
    "[3.0, 4.0]",
    5.0,
)


@dispatchable
def zero_fraction(value: Operand, name: str | None = None) -> Tensor:
    """The share of the elements that are zero, as float32.

    >>> float(tf.math.zero_fraction([0, 1, 2, 3]))
    0.25
    """
    x = as_tensor(value, op="zero_fraction")
    count = size(x, dtypes.int64)
    return cast(count - count_nonzero(x), float32) / cast(count, float32)


def _neighbours(op: str, x: Operand) -> tuple[Tensor, Tensor]:
    flat = reshape(as_tensor(x, op=op, argument="x"), [-1])
    return flat[:-1], flat[1:]


@dispatchable
def is_non_decreasing(x: Operand, name: str | None = None) -> Tensor:
    """Whether no element, row by row, is less than the one before.

    >>> bool(tf.math.is_non_decreasing([1, 1, 2]))
    True
    """
    return reduce_all(less_equal(*_neighbours("is_non_decreasing", x)))


@dispatchable
def is_strictly_increasing(x: Operand, name: str | None = None) -> Tensor:
    """Whether each element, row by row, is greater than the one before.

    >>> bool(tf.math.is_strictly_increasing([1, 1, 2]))
    False
    """
    return reduce_all(less(*_neighbours("is_strictly_increasing", x)))


def _in_top_k_rule(predictions: Value, targets: Value, k: Value) -> Shape:
    rules.with_rank(k.shape, 0, "k")
    rows, classes = rules.with_rank(predictions.shape, 2, "predictions")
    (count,) = rules.with_rank(targets.shape, 1, "targets")
    return rules.merge_size(rows, count, "the lengths of `predictions` and `targets`"), classes


_PREDICTIONS = checker("in_top_k", _in_top_k_rule, predictions=FLOAT, targets=INDEX, k=INDEX)


@dispatchable
def in_top_k(targets: Operand, predictions: Operand, k: Operand, name: str | None = None) -> Tensor:
    """For each row, whether fewer than `k` classes score above the target.

    It is False for a target that is no class, and for a row that is not all finite.

    >>> tf.math.in_top_k([0, 0], [[0.9, 0.1], [0.2, 0.8]], 1).numpy().tolist()
    [True, False]
    """
    targets = as_indices(targets, "in_top_k", "targets")
    scores = stop_gradient(_PREDICTIONS(predictions, targets, k))
    is_target = one_hot(ensure_shape(targets, [None]), size_along(scores, 1), True, False)
    above = scores > reduce_max(select(is_target, scores, -math.inf), 1, keepdims=True)
    few = reduce_sum(cast(above, dtypes.int32), 1) < ensure_shape(cast(k, dtypes.int32), [])
    return few & reduce_any(is_target, 1) & reduce_all(is_finite(scores), 1)


class ApproxTopK(NamedTuple):
    """What approx_max_k returns."""

    values: Tensor
    indices: Tensor


@dispatchable
def approx_max_k(
    operand: Operand,
    k: int,
    reduction_dimension: int = -1,
    recall_target: float = 0.95,
    reduction_input_size_override: int = -1,
    aggregate_to_topk: bool = True,
    name: str | None = None,
) -> ApproxTopK:
    """top_k along any axis. It is exact, and so meets every `recall_target`."""
    axis = (reduction_dimension,)
    found = top_k(MOVE_AXES(operand, source=axis, destination=(-1,)), k)
    return ApproxTopK(*[MOVE_AXES(each, source=(-1,), destination=axis) for each in found])
