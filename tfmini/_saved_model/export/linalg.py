"""Exporters of products and factorisations."""

from __future__ import annotations

from typing import Any

import tfmini as tf
from tfmini._core.dtypes import DType
from tfmini._core.tensor import Tensor
from tfmini._ops.array.broadcast import sum_like
from tfmini._saved_model.export.numbers import from_rows, rows
from tfmini._saved_model.export.table import (
    Index,
    counting,
    export,
    exports,
    first,
    joined,
    raw,
    sizes,
    split_axes,
    vector,
)

_TAYLOR_TERMS = 16  # enough for float64, once the norm is below a half


@exports("matmul")
def _matmul(a: Tensor, b: Tensor, transposed: tuple[bool, bool]) -> Tensor:
    if a.shape.rank == b.shape.rank == 2:
        return raw.MatMul(a, b, transpose_a=transposed[0], transpose_b=transposed[1])
    a, b = (tf.math.conj(x) if flipped else x for x, flipped in zip((a, b), transposed))
    return raw.BatchMatMulV2(a, b, adj_x=transposed[0], adj_y=transposed[1])


@exports("einsum")
def _einsum(*inputs: Tensor, terms: tuple[str, ...]) -> Tensor:
    equation = f"{','.join(terms[:-1])}->{terms[-1]}"
    return raw.Einsum(inputs, equation=equation.replace(".", "..."))


@exports("einsum_gradient")
def _einsum_like(like: Tensor, *inputs: Tensor, terms: tuple[str, ...]) -> Tensor:
    """The result may repeat a letter, have one that no input has, or have been broadcast."""
    given, term = "".join(terms[:-1]), terms[-1]
    letters = "".join(dict.fromkeys(term.replace(".", "")))
    own, found = "." * ("." in term) + letters, "".join(c for c in f".{letters}" if c in given)
    if found == term == letters:
        return _einsum(*inputs, terms=terms)
    ones = _einsum(tf.ones_like(like), terms=(term, own))
    product = _einsum(*inputs, terms=(*terms[:-1], found))
    whole = _einsum(product, ones, terms=(found, own, "." * ("." in found + own) + letters))
    return _einsum(sum_like(whole, ones), terms=(own, term))


def _paired(a_axes: Index, b_axes: Index, packed: bool) -> tuple[Any, Any]:
    if not packed:
        return a_axes, b_axes
    axes = a_axes if isinstance(a_axes, tuple) else vector(a_axes)
    if isinstance(axes, tuple) and len(axes) == 1:
        return tuple(range(-axes[0], 0)), tuple(range(axes[0]))
    if isinstance(axes, tuple):
        return axes[: len(axes) // 2], axes[len(axes) // 2 :]
    half = tf.size(axes) // 2
    counted = lambda: (counting(axes[0]) - axes[0], counting(axes[0]))  # noqa: E731
    return tf.cond(tf.size(axes) == 1, counted, lambda: (axes[:half], axes[half:]))


@exports("tensordot")
def _tensordot(a: Tensor, b: Tensor, **axes: Any) -> Tensor:
    pairs = list(zip((a, b), _paired(**axes)))
    free = [tf.gather(sizes(x), split_axes(x, summed)[0]) for x, summed in pairs]
    left, right = (rows(*pair) for pair in pairs)
    return tf.reshape(tf.matmul(left, right, transpose_b=True), joined(*free))


@exports("tensordot_gradient")
def _tensordot_like(like: Tensor, x: Tensor, y: Tensor, term: int, **axes: Any) -> Tensor:
    if term == 2:
        return _tensordot(x, y, **axes)
    mine, theirs = _paired(**axes)[:: -1 if term else 1]
    other, count = (
        rows(x, theirs),
        tf.reduce_prod(tf.gather(sizes(like), split_axes(like, mine)[0])),
    )
    g = tf.reshape(y, [count, sizes(other)[0]][:: -1 if term else 1])
    return from_rows(tf.matmul(g, other, transpose_a=bool(term)), like, mine)


@exports("expm")
def _expm(x: Tensor) -> Tensor:
    """TensorFlow has no one op for it: a series for a fraction of `x`, squared back."""
    norm = tf.reduce_max(tf.reduce_sum(tf.cast(abs(x), tf.float32), -1))
    halvings = tf.stop_gradient(tf.minimum(tf.math.ceil(tf.math.log(2 * norm + 1) * 1.443), 64))
    part, result = x / tf.cast(2**halvings, x.dtype), tf.zeros_like(x)
    unit = tf.eye(sizes(x)[-1], dtype=x.dtype)
    for term in range(_TAYLOR_TERMS, 0, -1):
        result = part @ (unit + result) / term
    square = lambda i, y: (i + 1, tf.ensure_shape(y @ y + 2 * y, y.shape))  # noqa: E731
    return unit + tf.while_loop(lambda i, _: i < halvings, square, (0.0, result))[1]


@exports("eig")
def _eig(x: Tensor) -> list[Tensor]:
    return raw.Eig(x, Tout=tf.complex128 if x.dtype.real_dtype is tf.float64 else tf.complex64)


@exports("lu")
def _lu(x: Tensor, dtype: DType) -> list[Tensor]:
    return raw.Lu(x, output_idx_type=dtype)


export(
    {
        "solve": lambda matrix, rhs, adjoint: [
            raw.MatrixSolve(matrix, rhs, adjoint=adjoint),
            False,
        ],
        "inv": lambda x, adjoint: [raw.MatrixInverse(x, adjoint=adjoint), False],
        "solve_check inv_check lu_check gradient": first,
        "triangular_solve": "MatrixTriangularSolve",
        "det": "MatrixDeterminant",
        "slogdet": "LogMatrixDeterminant",
        "cholesky": lambda x: raw.MatrixBandPart(raw.Cholesky(x), -1, 0),  # a failure fills all
        "sqrtm": "MatrixSquareRoot",
        "eigh": "SelfAdjointEigV2",
        "qr": lambda x, full: raw.Qr(x, full_matrices=full),
        "svd": lambda x, full, vectors: raw.Svd(x, full_matrices=full, compute_uv=vectors),
    }
)
