"""What a square matrix with no symmetry has: LU factors, eigenvalues, exponential and root."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from tfmini._core import dtypes
from tfmini._core.convert import as_tensor, as_tensors
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import COMPLEX, INEXACT, DType, DTypeSet, as_dtype, float64, int32, int64
from tfmini._core.errors import ArgumentError
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.array.cast import cast
from tfmini._ops.array.create import ones_like, zeros_like
from tfmini._ops.array.gather import as_indices
from tfmini._ops.array.grids import eye, one_hot
from tfmini._ops.array.join import concat, or_zeros
from tfmini._ops.array.select import select
from tfmini._ops.array.shapes import size_along, stop_gradient
from tfmini._ops.linalg.diagonals import band_part, diag, diag_part, set_diag
from tfmini._ops.linalg.factorise import if_finite, over_gaps
from tfmini._ops.linalg.lapack import in_small_batches
from tfmini._ops.linalg.matmul import adjoint, matmul
from tfmini._ops.linalg.solve import (
    decomposing,
    refusing_singular,
    solve,
    square_shape,
    triangular_solve,
)
from tfmini._ops.math.arithmetic import conj
from tfmini._ops.math.complex_numbers import real
from tfmini._ops.math.elementwise import abs as magnitude
from tfmini._ops.math.precision import widened
from tfmini._ops.math.reductions import reduce_any, reduce_max


class Lu(NamedTuple):
    """What lu returns."""

    lu: Tensor
    p: Tensor


def _lu_rule(x: Value, *, dtype: DType) -> list[Value]:
    if dtype is not int32 and dtype is not int64:
        raise ArgumentError(f"`output_idx_type` is {dtype.name}, but must be int32 or int64.")
    sizes = square_shape(x.shape, "input")
    return [Value(x.dtype, sizes), Value(dtype, sizes and sizes[:-1])]


def _triangles(both: Tensor) -> tuple[Tensor, Tensor]:
    return set_diag(band_part(both, -1, 0), ones_like(diag_part(both))), band_part(both, 0, -1)


def _permuted(x: Tensor, order: Tensor, undo: bool = False) -> Tensor:
    """The rows of `x` in `order`. Unlike gather's, the batch axes of a product broadcast."""
    return matmul(one_hot(order, size_along(order, -1), dtype=x.dtype), x, transpose_a=undo)


def _lu_pullback(gs: Any, results: Any, *_: object, dtype: DType) -> list[Tensor]:
    lower, upper = _triangles(results[0])
    left, right = matmul(lower, gs[0], adjoint_a=True), matmul(gs[0], upper, adjoint_b=True)
    inner = triangular_solve(lower, left - band_part(left - right, 0, -1), adjoint=True)
    whole = adjoint(triangular_solve(upper, adjoint(inner), lower=False))
    return [_permuted(whole, results[1], undo=True)]


_lu_kernel = in_small_batches(lambda xp, x, dtype: list(jax.lax.linalg.lu(widened(x))[::2]))
_LU = decomposing("lu", _lu_rule, _lu_kernel, _lu_pullback, in_doubt=None, runs_on="xla")
_FACTORISED = refusing_singular("lu", "input")


@dispatchable
def lu(input: Operand, output_idx_type: object = int32, name: str | None = None) -> Lu:
    """Both triangles of each matrix's LU factors in one, and the order of its rows in L @ U.

    >>> [each.numpy().tolist() for each in tf.linalg.lu([[1.0, 2.0], [2.0, 2.0]])]
    [[[2.0, 2.0], [0.5, 1.0]], [1, 0]]
    """
    both, order = _LU(input, dtype=as_dtype(output_idx_type))
    return Lu(_FACTORISED(both, reduce_any(diag_part(both) == 0, -1)), order)


@dispatchable
def lu_solve(
    lower_upper: Operand,
    perm: Operand,
    rhs: Operand,
    validate_args: bool = False,
    name: str | None = None,
) -> Tensor:
    """solve, given what lu makes of the matrix. Batch axes broadcast; shapes are always checked.

    >>> tf.linalg.lu_solve(*tf.linalg.lu([[0.0, 2.0], [4.0, 0.0]]), [[2.0], [2.0]]).numpy().tolist()
    [[0.5], [1.0]]
    """
    both, rhs = as_tensors("lu_solve", lower_upper=lower_upper, rhs=rhs)
    lower, upper = _triangles(both)
    ordered = _permuted(rhs, as_indices(perm, "lu_solve", "perm"))
    return triangular_solve(upper, triangular_solve(lower, ordered), lower=False)


@dispatchable
def lu_matrix_inverse(
    lower_upper: Operand, perm: Operand, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """inv, given what lu makes of the matrix."""
    both = as_tensor(lower_upper, op="lu_matrix_inverse", argument="lower_upper")
    return lu_solve(both, perm, eye(size_along(both, -1), dtype=both.dtype))


@dispatchable
def lu_reconstruct(
    lower_upper: Operand, perm: Operand, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """The matrix that lu was given."""
    product = matmul(*_triangles(as_tensor(lower_upper, op="lu_reconstruct")))
    return _permuted(product, as_indices(perm, "lu_reconstruct", "perm"), undo=True)


def _eig_rule(x: Value) -> list[Value]:
    sizes = square_shape(x.shape, "tensor")
    dtype = dtypes.complex128 if x.dtype.real_dtype is float64 else dtypes.complex64
    return [Value(dtype, sizes and sizes[:-1]), Value(dtype, sizes)]


def _eig_kernel(xp: Namespace, x: Array) -> list[Array]:
    values, vectors = if_finite(np, np.linalg.eig, x)
    if x.dtype.kind != "c":
        return [values, vectors]
    order = np.argsort(abs(values))  # as TensorFlow does for complex matrices alone
    vectors = np.take_along_axis(vectors, order[..., None, :], -1)
    return [np.take_along_axis(values, order, -1), vectors]


def _eig_pullback(gs: Any, results: Any, operands: Any, _: Any) -> list[Tensor]:
    (values, vectors), (of_values, of_vectors) = results, or_zeros(gs, results)
    core = diag(of_values)
    if gs[1] is not None:
        turn = matmul(vectors, of_vectors, adjoint_a=True)
        stretch = cast(real(diag_part(turn)), turn.dtype)[..., None, :]  # the vectors keep length 1
        turn -= matmul(vectors, vectors * stretch, adjoint_a=True)
        core += over_gaps(turn, conj(values))
    whole = solve(vectors, matmul(core, vectors, adjoint_b=True), adjoint=True)
    return [cast(whole, operands[0].dtype)]


# Accelerators have no such factorisation.
_EIG = decomposing(
    "eig", _eig_rule, _eig_kernel, _eig_pullback, "tensor", in_doubt=None, runs_on="host"
)


@dispatchable
def eig(tensor: Operand, name: str | None = None) -> tuple[Tensor, Tensor]:
    """The complex eigenvalues of each matrix, and the eigenvectors as columns.

    The vectors' phases, and the order of a real matrix's values, may differ from TensorFlow's.

    >>> tf.linalg.eig([[2.0, 1.0], [0.0, 1.0]])[0].numpy().tolist()
    [(2+0j), (1+0j)]
    """
    values, vectors = _EIG(tensor)
    return values, vectors


@dispatchable
def eigvals(tensor: Operand, name: str | None = None) -> Tensor:
    """The eigenvalues that eig gives.

    >>> tf.linalg.eigvals([[0.0, -1.0], [1.0, 0.0]]).numpy().imag.tolist()
    [1.0, -1.0]
    """
    return eig(tensor)[0]


def _matrix_function(
    name: str,
    kernel: Callable[[Namespace, Array], Array],
    family: DTypeSet = INEXACT,
    **options: Any,
) -> Op:
    def gradient(g: Tensor, _: Tensor, x: Tensor) -> Tensor:
        """The function of [[x, g], [0, x]] holds its derivative along g in the corner."""
        scale = stop_gradient(reduce_max(magnitude(g), [-2, -1], keepdims=True))
        scale, x, count = cast(select(scale > 0, scale, 1), g.dtype), adjoint(x), size_along(x, -1)
        blocks = concat([concat([x, g / scale], -1), concat([zeros_like(x), x], -1)], -2)
        return op(blocks)[..., :count, count:] * scale

    op = Op(
        name,
        {"input": family},
        lambda x: square_shape(x.shape, "input"),
        lambda xp, x: if_finite(xp, lambda x: [kernel(xp, x)], x)[0],
        gradients=[gradient],
        costly=True,
        **options,
    )
    return op


@in_small_batches
def _expm_kernel(xp: Namespace, x: Array) -> Array:
    if xp is np:
        import scipy.linalg

        return scipy.linalg.expm(x)
    from jax.scipy.linalg import expm

    return expm(x, max_squarings=64)


def _sqrtm_kernel(xp: Namespace, x: Array) -> Array:
    import scipy.linalg

    roots = np.empty_like(x)
    for at in np.ndindex(x.shape[:-2]):
        root = scipy.linalg.sqrtm(x[at])
        is_real = x.dtype.kind == "c" or abs(root.imag).max() <= 1e-6 * abs(root).max()
        roots[at] = (root if x.dtype.kind == "c" else root.real) if is_real else np.nan
    return roots


def _logm_kernel(xp: Namespace, x: Array) -> Array:
    import scipy.linalg

    return np.vectorize(scipy.linalg.logm, [x.dtype], signature="(n,n)->(n,n)")(x.astype(complex))


_LOGM = _matrix_function("logm", _logm_kernel, COMPLEX, runs_on="host")
_EXPM = _matrix_function("expm", _expm_kernel)
_SQRTM = _matrix_function("sqrtm", _sqrtm_kernel, runs_on="host")


@dispatchable
def expm(input: Operand, name: str | None = None) -> Tensor:
    """The exponential of each matrix.

    >>> tf.linalg.expm([[0.0, 2.0], [0.0, 0.0]]).numpy().round(4).tolist()
    [[1.0, 2.0], [0.0, 1.0]]
    """
    return _EXPM(input)


@dispatchable
def sqrtm(input: Operand, name: str | None = None) -> Tensor:
    """The principal square root of each matrix. A real one with no real root gives NaN.

    >>> tf.linalg.sqrtm([[4.0, 0.0], [0.0, 9.0]]).numpy().tolist()
    [[2.0, 0.0], [0.0, 3.0]]
    """
    return _SQRTM(input)


@dispatchable
def logm(input: Operand, name: str | None = None) -> Tensor:
    """The principal logarithm of each complex matrix. Unlike TensorFlow's, it has a gradient."""
    return _LOGM(input)


matrix_square_root = sqrtm
