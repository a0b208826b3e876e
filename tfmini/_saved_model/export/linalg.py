"""Exporters of products and factorisations."""

from __future__ import annotations

import tfmini as tf
from tfmini._core.tensor import Tensor
from tfmini._ops.array.broadcast import sum_like
from tfmini._saved_model.export.table import (
    Index,
    complex_like,
    export,
    exports,
    first,
    joined,
    raw,
    sizes,
    split_axes,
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


@exports("tensordot_result")
def _tensordot_result(
    product: Tensor, a: Tensor, b: Tensor, a_axes: Index, b_axes: Index
) -> Tensor:
    free = [tf.gather(sizes(x), split_axes(x, axes)[0]) for x, axes in ((a, a_axes), (b, b_axes))]
    return tf.reshape(product, joined(*free))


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


export(
    {
        "solve": lambda *system, adjoint: [raw.MatrixSolve(*system, adjoint=adjoint), False],
        "inv": lambda x, adjoint: [raw.MatrixInverse(x, adjoint=adjoint), False],
        "gradient": first,
        "triangular_solve": "MatrixTriangularSolve",
        "det": "MatrixDeterminant",
        "slogdet": "LogMatrixDeterminant",
        "cholesky": lambda x: raw.MatrixBandPart(raw.Cholesky(x), -1, 0),  # a failure fills all
        "lu": lambda x, dtype: raw.Lu(x, output_idx_type=dtype),
        "sqrtm": "MatrixSquareRoot",
        "eig": lambda x: raw.Eig(x, Tout=complex_like(x)),
        "eigh": "SelfAdjointEigV2",
        "qr": lambda x, full: raw.Qr(x, full_matrices=full),
        "svd": lambda x, full, vectors: raw.Svd(x, full_matrices=full, compute_uv=vectors),
    }
)
