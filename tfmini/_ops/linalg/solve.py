"""Linear systems, inverses and determinants. 16-bit floats are solved in float32."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import numpy as np

from tfmini._core import dtypes, rules
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import BOOL, INEXACT
from tfmini._core.errors import ShapeError
from tfmini._core.op import Array, Check, Fault, Namespace, Op
from tfmini._core.sizes import Shape, show
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.array.broadcast import sum_like
from tfmini._ops.array.checked import checker
from tfmini._ops.array.join import or_zeros
from tfmini._ops.linalg.diagonals import band_part
from tfmini._ops.linalg.elimination import are_many_and_small, eliminated
from tfmini._ops.linalg.lapack import in_small_batches, near_singular
from tfmini._ops.linalg.matmul import matmul
from tfmini._ops.math.arithmetic import conj
from tfmini._ops.math.precision import not_finite, rounded_once, widened


def square_shape(shape: Shape, argument: str) -> Shape:
    """`shape`, which must be that of square matrices."""
    rules.at_least(shape, 2, argument)
    if shape is None:
        return None
    if rules.differ(*shape[-2:]):
        raise ShapeError(
            f"`{argument}` has shape {show(shape)}, but must be square in its last two axes."
        )
    size = rules.merge_size(shape[-2], shape[-1], "")
    return (*shape[:-2], size, size)


def decomposing(
    name: str, rule: Any, kernel: Any, pullback: Any, *operands: str, **options: Any
) -> Op:
    """Declare an op that factorises matrices, whose one operand is by default `input`."""
    options = {"pullback": pullback, "in_doubt": near_singular, "costly": True} | options
    return Op(name, dict.fromkeys(operands or ["input"], INEXACT), rule, kernel, **options)


def _system_rule(matrix: Value, rhs: Value, **_: object) -> Shape:
    left, right = square_shape(matrix.shape, "matrix"), rules.at_least(rhs.shape, 2, "rhs")
    if left is None or right is None:
        return None
    if rules.differ(left[-1], right[-2]):
        raise ShapeError(
            f"`matrix` {show(left)} has {left[-1]} rows, and `rhs` {show(right)} has {right[-2]}. "
            "Each right-hand side is a column of `rhs`."
        )
    size = rules.merge_size(left[-1], right[-2], "")
    return (*rules.broadcast(left[:-2], right[:-2]), size, right[-1])


def _with_flags(x: Value, shape: Shape) -> list[Value]:
    """A result, and for each matrix of `x` whether it is singular."""
    return [Value(x.dtype, shape), Value(dtypes.bool, None if x.shape is None else x.shape[:-2])]


def _solve_rule(matrix: Value, rhs: Value, *, adjoint: bool) -> list[Value]:
    shape = _system_rule(matrix, rhs)
    if shape and matrix.shape and rhs.shape:
        what = "the batch axes of `matrix` and `rhs`"
        shape = (*rules.merge(matrix.shape[:-2], rhs.shape[:-2], what), *shape[-2:])
    return _with_flags(matrix, shape)


def _inverse_rule(x: Value, *, adjoint: bool) -> list[Value]:
    return _with_flags(x, square_shape(x.shape, "input"))


def _solve_kernel(xp: Namespace, matrix: Array, rhs: Array, *, adjoint: bool) -> list[Array]:
    if xp is np or not are_many_and_small(rhs):
        return list(_by_lapack(xp, matrix, rhs, adjoint=adjoint))
    return eliminated(widened(matrix.mT if adjoint else matrix), widened(rhs))


@in_small_batches
def _by_lapack(xp: Namespace, matrix: Array, rhs: Array, *, adjoint: bool) -> list[Array]:
    if not rhs.size:
        return [rhs, xp.zeros(matrix.shape[:-2], bool)]
    matrix, rhs = widened(matrix.conj().mT if adjoint else matrix), widened(rhs)
    if xp is not np:
        lu, _, order = jax.lax.linalg.lu(matrix)
        x = xp.take_along_axis(rhs, order[..., None], -2, mode="promise_in_bounds")
        x = jax.lax.linalg.triangular_solve(lu, x, left_side=True, lower=True, unit_diagonal=True)
        x = jax.lax.linalg.triangular_solve(lu, x, left_side=True)
        return [x, (xp.diagonal(lu, 0, -2, -1) == 0).any(-1)]
    try:
        return [np.linalg.solve(matrix, rhs), np.zeros(matrix.shape[:-2], bool)]
    except np.linalg.LinAlgError:
        singular = np.asarray(np.linalg.slogdet(matrix).sign == 0)
        x = np.full_like(rhs, np.nan)
        x[~singular] = np.linalg.solve(matrix[~singular], rhs[~singular])
        return [x, singular]


def _inverse_kernel(xp: Namespace, x: Array, *, adjoint: bool) -> list[Array]:
    identity = xp.broadcast_to(xp.eye(x.shape[-1], dtype=x.dtype), x.shape)
    return _solve_kernel(xp, x, identity, adjoint=adjoint)


def _for_matrix(x: Tensor, of_rhs: Tensor, adjoint: bool) -> Tensor:
    """The gradient of a system's matrix, from its solution and the gradient of its right side."""
    return -matmul(x, of_rhs, adjoint_b=True) if adjoint else -matmul(of_rhs, x, adjoint_b=True)


def _solve_pullback(gs: Any, results: Any, operands: Any, wanted: Any, *, adjoint: bool) -> Any:
    of_rhs = _SOLVE(operands[0], gs[0], adjoint=not adjoint)[0]
    return [_for_matrix(results[0], of_rhs, adjoint) if wanted[0] else None, of_rhs]


def _inverse_pullback(gs: Any, results: Any, *_: object, adjoint: bool) -> list[Tensor]:
    return [_for_matrix(results[0], matmul(results[0], gs[0], adjoint_a=True), adjoint)]


_SOLVE = decomposing("solve", _solve_rule, _solve_kernel, _solve_pullback, "matrix", "rhs")
_INVERSE = decomposing("inv", _inverse_rule, _inverse_kernel, _inverse_pullback)


def refusing_singular(name: str, argument: str) -> Op:
    """An op that passes a result on. Only the factorisation shows a matrix to be singular."""
    way_out = "Add a small multiple of tf.eye to it, or work with tf.linalg.svd."

    def find(xp: Namespace, result: Value, singular: Array) -> Fault:
        return Fault(singular, lambda at: f"`{argument}`{at or ''} is not invertible. {way_out}")

    return checker(name, rules.same_shape, check=Check((1,), find), result=INEXACT, singular=BOOL)


_SOLVED, _INVERTED = refusing_singular("solve", "matrix"), refusing_singular("inv", "input")


@dispatchable
def solve(matrix: Operand, rhs: Operand, adjoint: bool = False, name: str | None = None) -> Tensor:
    """The x for which matrix @ x is rhs. A singular matrix raises, also in compiled code.

    >>> tf.linalg.solve([[2.0, 0.0], [0.0, 4.0]], [[1.0], [1.0]]).numpy().tolist()
    [[0.5], [0.25]]
    """
    return _SOLVED(*_SOLVE(matrix, rhs, adjoint=bool(adjoint)))


@dispatchable
def inv(input: Operand, adjoint: bool = False, name: str | None = None) -> Tensor:
    """The inverse of each matrix, or of its adjoint. A singular one raises, also when compiled.

    >>> tf.linalg.inv([[1.0, 2.0], [0.0, 1.0]]).numpy().tolist()
    [[1.0, -2.0], [0.0, 1.0]]
    """
    return _INVERTED(*_INVERSE(input, adjoint=bool(adjoint)))


@in_small_batches
def _triangular_kernel(
    xp: Namespace, matrix: Array, rhs: Array, *, lower: bool, adjoint: bool
) -> Array:
    matrix, lower = (matrix.conj().mT, not lower) if adjoint else (matrix, lower)
    shape = (*xp.broadcast_shapes(matrix.shape[:-2], rhs.shape[:-2]), *rhs.shape[-2:])
    size = matrix.shape[-1]
    x = xp.broadcast_to(rhs, shape)
    if xp is not np:
        matrix = xp.broadcast_to(matrix, (*shape[:-1], size))
        return jax.lax.linalg.triangular_solve(matrix, x, left_side=True, lower=lower)
    x = x.copy()  # substitution, a row at a time in every matrix of the batch at once
    for i in range(size) if lower else reversed(range(size)):
        row, done = slice(i, i + 1), slice(0, i) if lower else slice(i + 1, size)
        x[..., row, :] -= matrix[..., row, done] @ x[..., done, :]
        x[..., row, :] /= matrix[..., row, row]
    return x


def _triangular_pullback(
    gs: Any, results: Any, operands: Any, wanted: Any, *, lower: bool, adjoint: bool
) -> list[Tensor | None]:
    matrix, rhs = operands
    of_rhs, of_matrix = _TRIANGULAR(matrix, gs[0], lower=lower, adjoint=not adjoint), None
    if wanted[0]:
        whole = sum_like(_for_matrix(results[0], of_rhs, adjoint), matrix)
        of_matrix = band_part(whole, -1, 0) if lower else band_part(whole, 0, -1)
    return [of_matrix, sum_like(of_rhs, rhs)]


_TRIANGULAR = Op(
    "triangular_solve",
    {"matrix": INEXACT, "rhs": INEXACT},
    _system_rule,
    rounded_once(_triangular_kernel),
    pullback=_triangular_pullback,
    in_doubt=not_finite,
    costly=True,
)


@dispatchable
def triangular_solve(
    matrix: Operand,
    rhs: Operand,
    lower: bool = True,
    adjoint: bool = False,
    name: str | None = None,
) -> Tensor:
    """solve, reading only the lower or the upper triangle of the matrix. Batch axes broadcast.

    >>> tf.linalg.triangular_solve([[1.0, 9.0], [2.0, 1.0]], [[1.0], [5.0]]).numpy().tolist()
    [[1.0], [3.0]]
    """
    return _TRIANGULAR(matrix, rhs, lower=bool(lower), adjoint=bool(adjoint))


@in_small_batches
def _det_kernel(xp: Namespace, x: Array) -> Array:
    return xp.linalg.det(x)


_DET = Op(
    "det",
    {"input": INEXACT},
    lambda x: square_shape(x.shape, "input") and x.shape[:-2],
    rounded_once(_det_kernel),
    in_doubt=near_singular,
    gradients=[lambda g, y, x: (g * conj(y))[..., None, None] * inv(x, adjoint=True)],
    costly=True,
)


@dispatchable
def det(input: Operand, name: str | None = None) -> Tensor:
    """The determinant of each matrix. Its gradient needs the inverse, as in TensorFlow.

    >>> round(float(tf.linalg.det([[1.0, 2.0], [3.0, 4.0]])), 4)
    -2.0
    """
    return _DET(input)


class LogMatrixDeterminant(NamedTuple):
    """What slogdet returns."""

    sign: Tensor
    log_abs_determinant: Tensor


def _slogdet_rule(x: Value) -> list[Value]:
    shape = square_shape(x.shape, "input")
    return [Value(x.dtype, shape and shape[:-2]) for _ in range(2)]


@in_small_batches
def _slogdet_kernel(xp: Namespace, x: Array) -> list[Array]:
    return list(xp.linalg.slogdet(widened(x)))


def _slogdet_pullback(gs: Any, results: Any, operands: Any, _: Any) -> list[Tensor | None]:
    (x,), (of_sign, of_log) = operands, or_zeros(gs, results)
    if x.dtype.is_complex:  # the logarithm is real, and the sign turns with the imaginary part
        turn = of_sign * conj(results[0])
        of_log = (of_log + conj(of_log) + turn - conj(turn)) / 2
    return [of_log[..., None, None] * inv(x, adjoint=True)]


_SLOGDET = decomposing("slogdet", _slogdet_rule, _slogdet_kernel, _slogdet_pullback)


@dispatchable
def slogdet(input: Operand, name: str | None = None) -> LogMatrixDeterminant:
    """The sign of each determinant and the logarithm of its magnitude, with no overflow.

    >>> [round(float(each), 4) for each in tf.linalg.slogdet([[1.0, 2.0], [3.0, 4.0]])]
    [-1.0, 0.6931]
    """
    return LogMatrixDeterminant(*_SLOGDET(input))


@dispatchable
def logdet(matrix: Operand, name: str | None = None) -> Tensor:
    """The logarithm of the determinant of each positive definite matrix.

    >>> round(float(tf.linalg.logdet([[2.0, 0.0], [0.0, 1.0]])), 4)
    0.6931
    """
    return slogdet(matrix)[1]


@dispatchable
def cholesky_solve(chol: Operand, rhs: Operand, name: str | None = None) -> Tensor:
    """solve, given the matrix's Cholesky factor.

    >>> tf.linalg.cholesky_solve([[2.0]], [[8.0]]).numpy().tolist()
    [[2.0]]
    """
    return triangular_solve(chol, triangular_solve(chol, rhs), adjoint=True)
