"""Systems that are not square: least squares, the pseudo-inverse and the rank."""

from __future__ import annotations

from collections.abc import Callable

import ml_dtypes
import numpy as np

from tfmini._core import rules
from tfmini._core.convert import as_tensor, as_tensors
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import INEXACT, SHAPE_OF, float32, int32, int64
from tfmini._core.errors import ArgumentError
from tfmini._core.sizes import Shape
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.arguments import typed
from tfmini._ops.array.cast import cast
from tfmini._ops.array.checked import checker
from tfmini._ops.array.create import get_static_value
from tfmini._ops.array.join import concat
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.select import select
from tfmini._ops.array.shapes import shape, size_along
from tfmini._ops.linalg.diagonals import diag_part, set_diag
from tfmini._ops.linalg.factorise import cholesky, svd
from tfmini._ops.linalg.matmul import matmul
from tfmini._ops.linalg.solve import cholesky_solve
from tfmini._ops.math.formulas import reciprocal_no_nan
from tfmini._ops.math.logic import equal, greater_equal
from tfmini._ops.math.reduce import reduce_sum
from tfmini._ops.math.reductions import reduce_max, reduce_min


def _floats(op: str, a: Operand) -> Tensor:
    x = as_tensor(a, hint=None if isinstance(a, np.ndarray) else float32, op=op, argument="a")
    return typed(op, "a", x, INEXACT)


def _rounding(x: Tensor, side: Callable[[Tensor], Tensor] = reduce_max) -> Tensor:
    """The share of the greatest singular value that rounding may leave of a zero one."""
    real = x.dtype.real_dtype
    return cast(side(shape(x)[-2:]), real) * float(ml_dtypes.finfo(real.numpy).eps)


@dispatchable
def matrix_rank(
    a: Operand, tol: Operand | None = None, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """How many singular values are above `tol`, by default what rounding may leave of a zero.

    >>> int(tf.linalg.matrix_rank([[1.0, 2.0], [2.0, 4.0]]))
    1
    """
    x = _floats("matrix_rank", a)
    values = svd(x, compute_uv=False)
    if tol is None:
        tol = _rounding(x) * reduce_max(values, -1, keepdims=True)
    return reduce_sum(cast(values > tol, int32), -1)


@dispatchable
def pinv(
    a: Operand, rcond: Operand | None = None, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """The pseudo-inverse. Singular values up to `rcond` times the greatest count as zero.

    >>> tf.linalg.pinv([[2.0], [0.0]]).numpy().tolist()
    [[0.5, 0.0]]
    """
    x = _floats("pinv", a)
    values, u, v = svd(x)
    cutoff = reduce_max(values, -1) * (10 * _rounding(x) if rcond is None else rcond)
    inverses = reciprocal_no_nan(select(values > cutoff[..., None], values, 0))
    return matmul(v * cast(inverses, x.dtype)[..., None, :], u, adjoint_b=True)


def _system_rule(matrix: Value, rhs: Value) -> Shape:
    left, right = rules.at_least(matrix.shape, 2, "matrix"), rules.at_least(rhs.shape, 2, "rhs")
    if left is None or right is None:
        return left
    outer = rules.merge(left[:-1], right[:-1], "the batches and rows of `matrix` and `rhs`")
    return (*outer, left[-1])


_SYSTEM = checker("lstsq", _system_rule, matrix=INEXACT, rhs=SHAPE_OF)


def _by_normal_equations(a: Tensor, b: Tensor, ridge: Tensor, tall: bool) -> Tensor:
    gram = matmul(a, a, adjoint_a=tall, adjoint_b=not tall)
    factor = cholesky(set_diag(gram, diag_part(gram) + ridge))
    if tall:
        return cholesky_solve(factor, matmul(a, b, adjoint_a=True))
    return matmul(a, cholesky_solve(factor, b), adjoint_a=True)


@dispatchable
def lstsq(
    matrix: Operand,
    rhs: Operand,
    l2_regularizer: Operand = 0.0,
    fast: bool = True,
    name: str | None = None,
) -> Tensor:
    """The least x among those that minimise |matrix @ x - rhs|**2 + l2_regularizer * |x|**2.

    `fast` needs a matrix of full rank. Without it any will do, but with no regulariser.

    >>> tf.linalg.lstsq([[1.0], [1.0]], [[1.0], [3.0]]).numpy().round(4).tolist()
    [[2.0]]
    """
    a, b = as_tensors("lstsq", matrix=matrix, rhs=rhs)
    a = _SYSTEM(a, b)
    if not fast:
        if get_static_value(l2_regularizer) != 0:
            raise ArgumentError("lstsq: `l2_regularizer` needs fast=True.")
        return pinv(a, _rounding(a, reduce_min)) @ b  # or a tall system would lose real columns
    ridge = cast(l2_regularizer, a.dtype)
    rows, columns = size_along(a, -2), size_along(a, -1)
    if isinstance(rows, int) and isinstance(columns, int):
        return _by_normal_equations(a, b, ridge, rows >= columns)
    # Which form applies is known only with the sizes. The other one gets an empty system.
    parts = []
    for tall in (True, False):
        used = cast(equal(greater_equal(rows, columns), tall), int64)
        system = a[..., : rows * used, : columns * used], b[..., : rows * used, :]
        parts.append(_by_normal_equations(*system, ridge, tall))
    sizes = concat([shape(a, int64)[:-2], [columns, size_along(b, -1)]], 0)
    return reshape(concat(parts, -2), sizes)
