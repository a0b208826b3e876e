"""Cholesky, QR, singular value and Hermitian eigenvalue decompositions."""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from tfmini._core import rules
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import INEXACT
from tfmini._core.errors import UnimplementedError
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.sizes import Shape, is_known
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.array.cast import cast
from tfmini._ops.array.join import concat, or_zeros
from tfmini._ops.array.shapes import size_along
from tfmini._ops.linalg.diagonals import band_part, diag, diag_part
from tfmini._ops.linalg.lapack import in_small_batches, near_singular_below, repeats_a_value
from tfmini._ops.linalg.matmul import adjoint, matmul
from tfmini._ops.linalg.solve import decomposing, square_shape, triangular_solve
from tfmini._ops.math.elementwise import divide_no_nan, lesser_size
from tfmini._ops.math.precision import rounded_once, widened

Qr = collections.namedtuple("Qr", ["q", "r"])


class NoGradientError(UnimplementedError, NotImplementedError):
    """A result has no derivative."""


def _lower_half(x: Tensor) -> Tensor:
    """The lower triangle, with half the diagonal."""
    return band_part(x, -1, 0) - 0.5 * band_part(x, 0, 0)


@in_small_batches
def _cholesky_kernel(xp: Namespace, x: Array) -> Array:
    if xp is not np:
        return jax.lax.linalg.cholesky(x, symmetrize_input=False)
    try:
        return np.linalg.cholesky(x)
    except np.linalg.LinAlgError:
        if x.ndim == 2:
            return np.tril(np.full_like(x, np.nan))
        return np.stack([_cholesky_kernel(np, each) for each in x])


def _cholesky_gradient(g: Tensor, factor: Tensor, _: Tensor) -> Tensor:
    inner = triangular_solve(factor, _lower_half(matmul(factor, g, adjoint_a=True)), adjoint=True)
    whole = triangular_solve(factor, adjoint(inner), adjoint=True)
    return 0.5 * (whole + adjoint(whole))


_CHOLESKY = Op(
    "cholesky",
    {"input": INEXACT},
    lambda x: square_shape(x.shape, "input"),
    rounded_once(_cholesky_kernel),
    gradients=[_cholesky_gradient],
    in_doubt=near_singular_below,
    costly=True,
)


@dispatchable
def cholesky(input: Operand, name: str | None = None) -> Tensor:
    """The lower triangular L for which L @ adjoint(L) is the matrix, of which it reads that half.

    A matrix that is not positive definite gives a triangle of NaN. The gradient is symmetric.

    >>> tf.linalg.cholesky([[4.0, 2.0], [2.0, 10.0]]).numpy().tolist()
    [[2.0, 0.0], [1.0, 3.0]]
    """
    return _CHOLESKY(input)


def _completion_rule(extra: Value) -> Shape:
    if extra.shape is not None and is_known(extra.shape[-1]) and extra.shape[-1] > 1:
        raise NoGradientError(
            f"the {extra.shape[-1]} columns that `full_matrices` adds are one basis among many, "
            "and have no gradient. Pass full_matrices=False."
        )
    return extra.shape


_COMPLETION = Op("gradient", {"extra": INEXACT}, _completion_rule, passes_gradient=True)


def _thin(basis: Tensor, g: Tensor, count: object, is_used: bool) -> tuple[Tensor, Tensor]:
    """The first `count` columns of a full basis, and a gradient for them that stands for all."""
    kept, of_kept = basis[..., :count], g[..., :count]
    if not is_used:
        return kept, of_kept
    tilt = matmul(g[..., count:], kept, adjoint_a=True)
    return kept, of_kept - _COMPLETION(basis[..., count:]) @ tilt


def _qr_rule(x: Value, *, full: bool) -> list[Value]:
    rules.at_least(x.shape, 2, "input")
    if x.shape is None:
        return [Value(x.dtype, None), Value(x.dtype, None)]
    *batch, rows, columns = x.shape
    inner = rows if full else lesser_size(rows, columns)
    return [Value(x.dtype, (*batch, rows, inner)), Value(x.dtype, (*batch, inner, columns))]


@in_small_batches
def _qr_kernel(xp: Namespace, x: Array, *, full: bool) -> list[Array]:
    return list(xp.linalg.qr(widened(x), "complete" if full else "reduced"))


def _qr_pullback(upstreams: Any, results: Any, operands: Any, _: Any, *, full: bool) -> list[Any]:
    (q, r), (of_q, of_r) = results, or_zeros(upstreams, results)
    count = size_along(diag_part(r), -1)
    if full:
        q, of_q = _thin(q, of_q, count, upstreams[0] is not None)
        r, of_r = r[..., :count, :], of_r[..., :count, :]
    # A wide matrix is a square one, and beside it columns that Q merely turns.
    square, of_square, of_rest = r[..., :count], of_r[..., :count], of_r[..., count:]
    of_q += matmul(operands[0][..., count:], of_rest, adjoint_b=True)
    half = _lower_half(matmul(square, of_square, adjoint_b=True) - matmul(of_q, q, adjoint_a=True))
    left = triangular_solve(square, adjoint(of_q + q @ (half + adjoint(half))), lower=False)
    return [concat([adjoint(left), q @ of_rest], -1)]


_QR = decomposing("qr", _qr_rule, _qr_kernel, _qr_pullback)


@dispatchable
def qr(input: Operand, full_matrices: bool = False, name: str | None = None) -> Qr:
    """Each matrix as `q`, with orthonormal columns, times the upper triangular `r`.

    >>> [factor.shape.as_list() for factor in tf.linalg.qr(tf.ones([5, 3]))]
    [[5, 3], [3, 3]]
    """
    return Qr(*_QR(input, full=bool(full_matrices)))


def if_finite(xp: Namespace, factorise: Callable[[Array], Any], x: Array) -> list[Array]:
    """The factors, or NaN for a matrix that is not finite: LAPACK may raise or loop on those."""
    finite = xp.isfinite(x).all((-2, -1))

    def where_finite(y: Array, otherwise: float) -> Array:
        return xp.where(finite.reshape(finite.shape + (1,) * (y.ndim - finite.ndim)), y, otherwise)

    return [where_finite(y, np.nan) for y in factorise(where_finite(widened(x), 0))]


def over_gaps(x: Tensor, values: Tensor) -> Tensor:
    """x[i, j] / (values[j] - values[i]), and 0 where those are equal."""
    return divide_no_nan(x, values[..., None, :] - values[..., None])


def _svd_rule(x: Value, *, full: bool, vectors: bool) -> list[Value]:
    shapes: list[Shape] = [None] * 3
    rules.at_least(x.shape, 2, "tensor")
    if x.shape is not None:
        batch, count = x.shape[:-2], lesser_size(*x.shape[-2:])
        shapes = [(*batch, count), *[(*batch, n, n if full else count) for n in x.shape[-2:]]]
    bases = [Value(x.dtype, shape) for shape in shapes[1:] if vectors]
    return [Value(getattr(x.dtype, "real_dtype", x.dtype), shapes[0]), *bases]


@in_small_batches
def _svd_kernel(xp: Namespace, x: Array, *, full: bool, vectors: bool) -> list[Array]:
    if not vectors:
        return if_finite(xp, lambda x: [xp.linalg.svd(x, compute_uv=False)], x)
    u, s, adjoint_v = if_finite(xp, lambda x: xp.linalg.svd(x, full_matrices=full), x)
    return [s, u, adjoint_v.conj().mT]


def _svd_pullback(
    upstreams: Any, results: Any, operands: Any, _: Any, *, full: bool, vectors: bool
) -> list[Tensor]:
    dtype = operands[0].dtype
    if all(g is None for g in upstreams[1:]):
        __, u, v = results if vectors and not full else _SVD(*operands, full=False, vectors=True)
        return [matmul(u * cast(upstreams[0], dtype)[..., None, :], v, adjoint_b=True)]
    (s, u, v), (of_s, of_u, of_v) = results, or_zeros(upstreams, results)
    if full:
        u, of_u = _thin(u, of_u, size_along(s, -1), upstreams[1] is not None)
        v, of_v = _thin(v, of_v, size_along(s, -1), upstreams[2] is not None)
    s = cast(s, dtype)
    across, down = s[..., None, :], s[..., None]
    turn_u, turn_v = matmul(u, of_u, adjoint_a=True), matmul(v, of_v, adjoint_a=True)
    skew_u, skew_v = turn_u - adjoint(turn_u), turn_v - adjoint(turn_v)
    core = diag(cast(of_s, dtype)) + over_gaps(skew_u * across + down * skew_v, s * s)
    if dtype.is_complex:  # the phase that u and v share
        core += divide_no_nan(band_part(skew_u - skew_v, 0, 0), 4 * across)
    left = u @ core + divide_no_nan(of_u - u @ turn_u, across)
    right = divide_no_nan(of_v - v @ turn_v, across)
    return [matmul(left, v, adjoint_b=True) + matmul(u, right, adjoint_b=True)]


_SVD = decomposing("svd", _svd_rule, _svd_kernel, _svd_pullback, "tensor", in_doubt=repeats_a_value)


@dispatchable
def svd(
    tensor: Operand, full_matrices: bool = False, compute_uv: bool = True, name: str | None = None
) -> Any:
    """(s, u, v), where each matrix is u @ diag(s) @ adjoint(v) and s descends; or s alone.

    The signs of paired columns of u and v may differ from TensorFlow's.

    >>> tf.linalg.svd([[0.0, 2.0], [-3.0, 0.0]], compute_uv=False).numpy().tolist()
    [3.0, 2.0]
    """
    results = _SVD(tensor, full=bool(full_matrices), vectors=bool(compute_uv))
    return tuple(results) if compute_uv else results[0]


def _eigh_rule(x: Value) -> list[Value]:
    shape = square_shape(x.shape, "tensor")
    return [Value(x.dtype, shape and shape[:-1]), Value(x.dtype, shape)]


@in_small_batches
def _eigh_kernel(xp: Namespace, x: Array) -> list[Array]:
    options = {} if xp is np else {"symmetrize_input": False}
    return if_finite(xp, lambda x: xp.linalg.eigh(x, **options), xp.tril(x))


def _eigh_pullback(upstreams: Any, results: Any, *_: Any) -> list[Tensor]:
    values, vectors = results
    of_values, of_vectors = or_zeros(upstreams, results)
    core = diag(of_values)
    if upstreams[1] is not None:
        core += over_gaps(matmul(vectors, of_vectors, adjoint_a=True), values)
    whole = matmul(vectors @ core, vectors, adjoint_b=True)
    return [_lower_half(whole + adjoint(whole))]


_EIGH = decomposing(
    "eigh", _eigh_rule, _eigh_kernel, _eigh_pullback, "tensor", in_doubt=repeats_a_value
)


@dispatchable
def eigh(tensor: Operand, name: str | None = None) -> tuple[Tensor, Tensor]:
    """The ascending eigenvalues, and the eigenvectors as columns, of Hermitian matrices.

    Only the lower triangle is read. The signs of the vectors may differ from TensorFlow's.

    >>> tf.linalg.eigh([[2.0, 1.0], [1.0, 2.0]])[0].numpy().round(4).tolist()
    [1.0, 3.0]
    """
    values, vectors = _EIGH(tensor)
    return values, vectors


@dispatchable
def eigvalsh(tensor: Operand, name: str | None = None) -> Tensor:
    """The eigenvalues that eigh gives.

    >>> tf.linalg.eigvalsh([[2.0, 1.0], [1.0, 2.0]]).numpy().round(4).tolist()
    [1.0, 3.0]
    """
    return eigh(tensor)[0]
