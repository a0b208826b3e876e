"""Magnitudes, powers, logarithms, the greater and the lesser, and products that avoid NaN."""

from __future__ import annotations

import operator
from collections.abc import Callable

import numpy as np
from jax.core import max_dim, min_dim

from tfmini._core import rows, rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable, elementwise_dispatchable
from tfmini._core.dtypes import COMPLEX, FLOAT, INEXACT, NUMBER, REAL, SIGNED, DTypeSet
from tfmini._core.errors import ArgumentError
from tfmini._core.op import Array, Check, Fault, Namespace, Op
from tfmini._core.sizes import Shape, Size, is_known, is_nonnegative, unknown
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.arguments import fault_in
from tfmini._ops.array.broadcast import elementwise
from tfmini._ops.array.cast import cast
from tfmini._ops.array.create import zeros_like
from tfmini._ops.array.select import select
from tfmini._ops.families import Binary, Unary, binary, unary
from tfmini._ops.math.arithmetic import conj, quotient, true_division
from tfmini._ops.math.complex_numbers import real_valued
from tfmini._ops.math.precision import opaque, rounded_once


def smooth(
    name: str,
    gradient: Callable[..., Tensor],
    kernel: Callable[..., Array] | str | None = None,
    family: DTypeSet = INEXACT,
) -> Op:
    """Declare a function of one float. Its kernel may be a name in `xp`, by default its own."""
    if not callable(kernel):
        spelling = kernel or name

        def kernel(xp: Namespace, x: Array) -> Array:
            return getattr(xp, spelling)(x)

    def alone(xp: Namespace, x: Array) -> Array:
        return kernel(xp, x) if xp is np else opaque(xp, kernel(xp, opaque(xp, x)))

    return elementwise(name, {"x": family}, rounded_once(alone), gradient, costly=True)


def greater_size(a: Size, b: Size) -> Size:
    if is_known(a) and is_known(b):
        return max_dim(a, b)
    if is_nonnegative(a - b) or is_nonnegative(b - a):
        return a if is_nonnegative(a - b) else b
    return unknown(signed=not (is_nonnegative(a) or is_nonnegative(b)))


def lesser_size(a: Size, b: Size) -> Size:
    if is_known(a) and is_known(b):
        return min_dim(a, b)
    if is_nonnegative(a - b) or is_nonnegative(b - a):
        return b if is_nonnegative(a - b) else a
    return unknown(signed=not (is_nonnegative(a) and is_nonnegative(b)))


GREATER_SIZE, LESSER_SIZE = np.frompyfunc(greater_size, 2, 1), np.frompyfunc(lesser_size, 2, 1)


def _pow_kernel(xp: Namespace, x: Array, y: Array) -> Array:
    if xp is np and x.dtype.kind == "f" and y.size == 1 and y == 0.5:  # NumPy would take the root
        return np.where(x == -np.inf, np.inf, np.power(x, y))
    if x.dtype.kind != "i":
        y = xp.where(y == 0, np.zeros((), y.dtype), y)  # a denormal too
        return opaque(xp, xp.power(opaque(xp, x), y))
    y = xp.maximum(y, 0)
    if xp is np:
        return np.power(x, y)
    result = xp.ones((), x.dtype)
    for bit in range(8 * x.dtype.itemsize - 1):  # jax.numpy reads only six bits of the exponent
        result, x = xp.where((y >> bit) & 1, result * x, result), x * x
    return result


def _find_negative_power(xp: Namespace, x: Value, y: Array) -> Fault:
    why = "an integer has no negative power. Use tf.cast to make both floats."
    return fault_in((y < 0) & (0 not in x.known_shape), "y", y, why)


def _exponent_gradient(g: Tensor, z: Tensor, x: Tensor, y: Tensor) -> Tensor:
    has_log = x != 0 if x.dtype.is_complex else x > 0
    return g * conj(z * log(select(has_log, x, 1)))


def _squared_difference_kernel(xp: Namespace, x: Array, y: Array) -> Array:
    gap = x - y
    return gap * (xp.conj(gap) if gap.dtype.kind == "c" else gap)


def _unless_zero(xp: Namespace, x: Array, result: Array) -> Array:
    return xp.where(x == 0, np.zeros((), result.dtype), result)


def _nonzero(xp: Namespace, x: Array) -> Array:
    """A harmless stand-in for zeros, whose NaN would otherwise come back under jax.grad."""
    return x if xp is np else xp.where(x == 0, 1, x)


def _add_n_rule(*inputs: Value) -> Shape:
    shape = None
    for value in inputs:
        shape = rules.merge(shape, value.shape, "`inputs`")
    return shape


def _extreme(name: str, x_wins: Callable[[Tensor, Tensor], Tensor], of_sizes: np.ufunc) -> Op:
    return elementwise(
        name,
        {"x": REAL, "y": REAL},
        lambda xp, x, y: getattr(xp, name)(x, y),
        lambda g, _, x, y: select(x_wins(x, y), g, 0),
        lambda g, _, x, y: select(x_wins(x, y), 0, g),
        elements=lambda xp, x, y: of_sizes(x, y),
    )


_ABS = elementwise(
    "abs", {"x": SIGNED | FLOAT}, lambda xp, x: xp.abs(x), lambda g, _, x: g * _SIGN(x)
)
_MODULUS = Op(
    "abs",
    {"x": COMPLEX},
    real_valued,
    lambda xp, x: xp.abs(x),
    gradients=[lambda g, y, x: divide_no_nan(cast(g, x.dtype) * x, cast(y, x.dtype))],
    id="complex_abs",
    rows=rows.apart,
)
_SIGN: Op = elementwise(
    "sign", {"x": SIGNED | FLOAT}, lambda xp, x: xp.sign(x), lambda g, _, x: zeros_like(x)
)
_SQUARE = elementwise(
    "square",
    {"x": NUMBER},
    lambda xp, x: x * x,
    lambda g, _, x: g * (conj(x) * 2),
    elements=lambda xp, x: x * x,
)
# As in TensorFlow, these three pass a zero gradient on as zero, even from a NaN or an infinity.
_SQRT = smooth("sqrt", lambda g, y, x: multiply_no_nan(0.5 * _RECIPROCAL(conj(y)), g))
_RSQRT = smooth(
    "rsqrt",
    # In this order, since the cube of `y` overflows long before the gradient does.
    lambda g, y, x: multiply_no_nan(conj(-0.5 * _SQUARE(y)), multiply_no_nan(conj(y), g)),
    lambda xp, x: 1 / xp.sqrt(x),
)
_RECIPROCAL: Op = smooth(
    "reciprocal", lambda g, y, x: multiply_no_nan(-conj(_SQUARE(y)), g), lambda xp, x: 1 / x
)
_EXP = smooth("exp", lambda g, y, x: g * conj(y))
_EXPM1 = smooth("expm1", lambda g, _, x: g * conj(exp(x)))
_LOG = smooth("log", lambda g, _, x: g / conj(x))
_LOG1P = smooth("log1p", lambda g, _, x: g / conj(1 + x))
_RAISABLE = SIGNED | INEXACT
_POW = elementwise(
    "pow",
    {"x": _RAISABLE, "y": _RAISABLE},
    rounded_once(_pow_kernel),
    lambda g, _, x, y: g * conj(y * x ** (y - 1)),
    _exponent_gradient,
    check=Check((1,), _find_negative_power, SIGNED),
    costly=True,
)
_MAXIMUM = _extreme("maximum", operator.ge, GREATER_SIZE)
_MINIMUM = _extreme("minimum", operator.le, LESSER_SIZE)
_SQUARED_DIFFERENCE = elementwise(
    "squared_difference",
    {"x": _RAISABLE, "y": _RAISABLE},
    _squared_difference_kernel,
    lambda g, _, x, y: (g + conj(g)) * (x - y),
    lambda g, _, x, y: (g + conj(g)) * (y - x),
)
# For a variance, in which the mean's gradient sums to zero. Higher ones still reach the mean.
SQUARED_DEVIATION = elementwise(
    "squared_difference",
    {"x": _RAISABLE, "mean": _RAISABLE},
    _squared_difference_kernel,
    lambda g, _, x, mean: (g + conj(g)) * (x - mean),
    None,
    id="squared_deviation",
)
_DIVIDE_NO_NAN = elementwise(
    "divide_no_nan",
    {"x": INEXACT, "y": INEXACT},
    lambda xp, x, y: _unless_zero(xp, y, quotient(xp, x, _nonzero(xp, y))),
    lambda g, _, x, y: divide_no_nan(g, conj(y)),
    lambda g, z, x, y: -g * conj(divide_no_nan(z, y)),
)
_MULTIPLY_NO_NAN = elementwise(
    "multiply_no_nan",
    {"x": INEXACT, "y": INEXACT},
    lambda xp, x, y: _unless_zero(xp, y, x * y),
    lambda g, _, x, y: multiply_no_nan(g, conj(y)),
    lambda g, _, x, y: multiply_no_nan(conj(x), g),
)
_XLOGY = elementwise(
    "xlogy",
    {"x": INEXACT, "y": INEXACT},
    rounded_once(lambda xp, x, y: _unless_zero(xp, x, x * xp.log(xp.where(x == 0, 1, y)))),
    lambda g, _, x, y: g * conj(log(y)),
    lambda g, _, x, y: g * conj(x / select(x == 0, 1, y)),
    costly=True,
)
_ADD_N = Op(
    "add_n",
    {"*inputs": NUMBER},
    _add_n_rule,
    lambda xp, first, *rest: sum(rest, first),
    pullback=lambda upstreams, results, operands, wanted: list(upstreams) * len(operands),
    elements=lambda xp, *terms: xp.stack(terms).sum(0),
    rows=rows.apart,
)


@elementwise_dispatchable
def abs(x: Operand, name: str | None = None) -> Tensor:
    """The magnitude, which is real also for complex numbers.

    >>> tf.abs([-2, 3]).numpy().tolist()
    [2, 3]
    """
    x = as_tensor(x, op="abs", argument="x")
    return _MODULUS(x) if x.dtype.is_complex else _ABS(x)


@elementwise_dispatchable
def sign(x: Operand, name: str | None = None) -> Tensor:
    """-1, 0 or 1; for complex numbers, x / |x|.

    >>> tf.sign([-2, 0, 3]).numpy().tolist()
    [-1, 0, 1]
    """
    x = as_tensor(x, op="sign", argument="x")
    return divide_no_nan(x, cast(_MODULUS(x), x.dtype)) if x.dtype.is_complex else _SIGN(x)


square = unary(_SQUARE, "x * x.", "[-2, 3]", [4, 9])
sqrt = unary(_SQRT, "The square root.", "[4.0, 9.0]", [2.0, 3.0])
rsqrt = unary(_RSQRT, "1 / sqrt(x).", "4.0", 0.5)
reciprocal = unary(_RECIPROCAL, "1 / x.", "[2.0, 4.0]", [0.5, 0.25])
exp: Unary = unary(_EXP, "e to the power of x.", "1.0", 2.7183)
expm1 = unary(_EXPM1, "exp(x) - 1, accurate also near 0.", "1.0", 1.7183)
log: Unary = unary(_LOG, "The natural logarithm.", "2.0", 0.6931)
log1p = unary(_LOG1P, "log(1 + x), accurate also near 0.", "1.0", 0.6931)
maximum = binary(
    _MAXIMUM,
    "The greater of x and y, or NaN if either is. At a tie the gradient goes to x.",
    "[1, 5], 3",
    [3, 5],
)
minimum = binary(
    _MINIMUM,
    "The lesser of x and y, or NaN if either is. At a tie the gradient goes to x.",
    "[1, 5], 3",
    [1, 3],
)
squared_difference = binary(_SQUARED_DIFFERENCE, "|x - y| squared.", "[1, 5], 2", [1, 9])
multiply_no_nan: Binary = binary(
    _MULTIPLY_NO_NAN,
    "x * y, or 0 where y is 0, even if x is infinite or NaN.",
    "[2.0, np.inf], [3.0, 0.0]",
    [6.0, 0.0],
)
xlogy = binary(_XLOGY, "x * log(y), or 0 where x is 0.", "[0.0, 2.0], [0.0, 1.0]", [0.0, 0.0])


@elementwise_dispatchable
def pow(x: Operand, y: Operand, name: str | None = None) -> Tensor:
    """x ** y. A negative power of an integer raises.

    >>> tf.pow([2, 3], 3).numpy().tolist()
    [8, 27]
    """
    # The commonest power. A general one costs ten times as much unless its exponent is compiled in.
    if y.__class__ is int and y == 2 and x.__class__ is Tensor and x.dtype in _RAISABLE:
        return _SQUARE(x)
    return _POW(x, y)


@elementwise_dispatchable
def divide_no_nan(x: Operand, y: Operand, name: str | None = None) -> Tensor:
    """x / y, or 0 where y is 0.

    >>> tf.math.divide_no_nan(3.0, [2.0, 0.0]).numpy().tolist()
    [1.5, 0.0]
    """
    return true_division(_DIVIDE_NO_NAN, x, y)


@dispatchable
def add_n(inputs: object, name: str | None = None) -> Tensor:
    """The sum of a list of tensors of one shape.

    >>> tf.add_n([[1, 2], [10, 20], [100, 200]]).numpy().tolist()
    [111, 222]
    """
    terms = list(inputs) if hasattr(inputs, "__iter__") else []
    if not terms:
        raise ArgumentError(f"add_n: `inputs` is {inputs!r}, but must list one tensor or more.")
    return _ADD_N(*terms)
