"""Linear operators, against the algebra of their dense matrices."""

import numpy as np
import pytest
import scipy.linalg

import tfmini as tf
from tfmini_tests.support import raises

L = tf.linalg


def numbers(*shape, seed=0):
    real, imaginary = np.random.default_rng([seed, *shape]).normal(size=(2, *shape))
    return real + 1j * imaginary


def adjoint(x):
    return np.conj(np.swapaxes(x, -1, -2))


def close(found, wanted):
    assert found.shape == wanted.shape
    np.testing.assert_allclose(found, wanted, atol=1e-9)


A, B, C, D = numbers(2, 4, 4), numbers(2, 2), numbers(2, 2, 2), numbers(2, 4)
U, V, E, WIDE = numbers(4, 2), numbers(2, 4, 2), numbers(2), numbers(2, 3)
EYE, POSITIVE = np.eye(4), A @ adjoint(A) + np.eye(4)
full, diag, tril = L.LinearOperatorFullMatrix, L.LinearOperatorDiag, L.LinearOperatorLowerTriangular
# For each: a function of tensors, the arrays to give it, and the matrix.
CASES = {
    "full": (full, [A], A),
    "positive": (lambda x: full(x, None, True, True), [POSITIVE], POSITIVE),
    "tril": (tril, [A], np.tril(A)),
    "diag": (diag, [D], D[..., None] * EYE),
    "scaled": (lambda x: L.LinearOperatorScaledIdentity(4, x), [E], E[:, None, None] * EYE),
    "identity": (lambda: L.LinearOperatorIdentity(4, [2], A.dtype), [], np.stack([EYE, EYE])),
    "adjoint": (lambda x: full(x).H, [A], adjoint(A)),
    "inverse": (lambda x: tril(x).inverse(), [A], np.linalg.inv(np.tril(A))),
    "product": (lambda x, y: full(x) @ diag(y), [A, D], A * D[:, None]),
    "kronecker": (
        lambda x, y: L.LinearOperatorKronecker([full(x), tril(y)]),
        [B, C],
        np.stack([np.kron(B, np.tril(c)) for c in C]),
    ),
    "update": (
        lambda d, u, e, v: L.LinearOperatorLowRankUpdate(diag(d), u, e, v),
        [D, U, E, V],
        D[..., None] * EYE + U * E @ adjoint(V),
    ),
    "block diagonal": (
        lambda x, y: L.LinearOperatorBlockDiag([full(x), full(y)]),
        [B, C],
        np.stack([scipy.linalg.block_diag(B, c) for c in C]),
    ),
    "block triangle": (
        lambda x, y: L.LinearOperatorBlockLowerTriangular([[full(x)], [full(y), tril(x)]]),
        [B, C],
        np.stack([np.block([[B, 0 * B], [c, np.tril(B)]]) for c in C]),
    ),
}
X = numbers(3, 1, 4, 2)


def results(operator):
    found = [operator.to_dense(), operator.diag_part(), L.trace(operator), L.det(operator)]
    found += [operator.log_abs_determinant(), operator.add_to_tensor(A), operator.shape_tensor()]
    found += [tf.matmul(operator, X), operator.matmul(adjoint(X), True, True)]
    found += [L.solve(operator, X), operator.solve(adjoint(X), True, True)]
    found += [operator.matvec(D), operator.solvevec(D), tf.matmul(adjoint(X), operator)]
    return [*found, operator.H.to_dense(), L.inv(operator).to_dense()]


def dense_results(a):
    inverse, diagonal = np.linalg.inv(a), np.diagonal(a, 0, -2, -1)
    found = [a, diagonal, diagonal.sum(-1), np.linalg.det(a), np.linalg.slogdet(a)[1], a + A]
    found += [np.array(a.shape), a @ X, adjoint(a) @ X, inverse @ X, adjoint(inverse) @ X]
    found += [(a @ D[..., None])[..., 0], (inverse @ D[..., None])[..., 0], adjoint(X) @ a]
    return [*found, adjoint(a), inverse]


@pytest.mark.parametrize("traced", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", CASES)
def test_it_acts_as_its_matrix(name, traced):
    make, arrays, dense = CASES[name]
    run = lambda *xs: results(make(*xs))
    if traced:
        run = tf.function(run, [tf.TensorSpec([None] * x.ndim, x.dtype) for x in arrays])
    for found, wanted in zip(run(*arrays), dense_results(dense), strict=True):
        close(found, wanted)


@pytest.mark.parametrize("name", CASES)
def test_it_crosses_a_function_and_a_loop(name):
    make, arrays, dense = CASES[name]

    @tf.function
    def same(operator):
        return tf.while_loop(lambda i, _: i < 2, lambda i, x: (i + 1, x), (0, operator))[1]

    same(make(*[2 * x for x in arrays]))
    close(same(make(*arrays)).to_dense(), dense)
    assert same.experimental_get_tracing_count() == 1


@pytest.mark.parametrize("name", CASES)
def test_an_index_is_of_the_batch(name):
    make, arrays, dense = CASES[name]
    operator = make(*arrays)
    for key in (1, np.s_[::-1], np.s_[None, :1], np.s_[..., None]):
        assert type(operator[key]) is type(operator)
        close(operator[key].to_dense(), dense[np.arange(2)[key]])
    specs = [tf.TensorSpec([None] * x.ndim, x.dtype) for x in arrays]
    last = tf.function(lambda *xs: make(*xs)[tf.constant(-1)].to_dense(), specs)
    close(last(*arrays), dense[-1])


def test_products_of_operators():
    made = [(make(*arrays), dense) for make, arrays, dense in CASES.values()]
    for left, a in made:
        for right, b in made:
            close((left @ right).to_dense(), a @ b)
        close(left.solve(diag(D), True).to_dense(), adjoint(np.linalg.inv(a)) * D[:, None])
    assert isinstance(diag(D) @ diag(D), diag)


def test_oblong_ones():
    zeros = L.LinearOperatorZeros(2, 3, dtype=A.dtype, is_self_adjoint=False, is_square=False)
    for operator, dense in [
        (L.LinearOperatorKronecker([full(WIDE), full(U)]), np.kron(WIDE, U)),
        (L.LinearOperatorBlockDiag([zeros, full(U)]), scipy.linalg.block_diag(0 * WIDE, U)),
    ]:
        close(operator.to_dense(), dense)
        close(operator.matmul(dense, adjoint=True), adjoint(dense) @ dense)
        close(operator.diag_part(), np.diagonal(dense))
        with raises(NotImplementedError, "square"):
            operator.determinant()


def test_cholesky_eigenvalues_and_assertions():
    factor = tril(A.real, is_non_singular=True)
    positive = full(POSITIVE.real, None, True, True)
    for operator in (factor @ factor.H, L.LinearOperatorKronecker([positive, positive])):
        dense = operator.to_dense().numpy()
        close(L.cholesky(operator).to_dense(), np.linalg.cholesky(dense))
        close(np.sort(operator.eigvals()), np.linalg.eigvalsh(dense))
        operator.assert_positive_definite()
    close(full(A).cond(), np.linalg.cond(A))
    for operator in (diag([1.0, 0.0]), full([[1.0, 1.0], [1.0, 1.0]])):
        with raises(tf.errors.InvalidArgumentError, "Singular operator"):
            operator.assert_non_singular()


def test_blocks_take_lists():
    make, arrays, dense = CASES["block triangle"]
    parts = make(*arrays).solvevec([D[:, :2], D[:, 2:]])
    close(tf.concat(parts, -1), np.linalg.solve(dense, D[..., None])[..., 0])


def test_structure_spares_the_dense_matrix():
    ones, half = tf.ones([360_000], tf.float64), diag(tf.fill([600], np.float64(2)))
    big = L.LinearOperatorKronecker([half, half])
    big = L.LinearOperatorLowRankUpdate(big, ones[:, None] / 600)
    big = L.LinearOperatorBlockDiag([big, big.H])
    np.testing.assert_allclose(big.solvevec(tf.tile(ones, [2])), 0.2)
    np.testing.assert_allclose(big.log_abs_determinant(), 2 * (359_999 * np.log(4) + np.log(5)))


def test_structure_outlasts_products_inverses_and_assertions():
    twos = diag(tf.fill([200_000], 2.0), True, True, True)
    blocks, zeros = L.LinearOperatorBlockDiag([twos, twos]), L.LinearOperatorZeros(400_000)
    triangle = L.LinearOperatorBlockLowerTriangular([[twos], [twos, twos]])
    traces = [x.trace() for x in (blocks @ blocks, zeros @ blocks, triangle.inverse())]
    assert [*map(float, traces)] == [1_600_000, 0, 200_000]
    assert float(diag(tf.fill([200_000], 2j)).cond()) == 1
    blocks.assert_positive_definite()
    L.LinearOperatorKronecker([twos, twos]).assert_self_adjoint()
    L.LinearOperatorLowRankUpdate(blocks, tf.ones([400_000, 1])).assert_self_adjoint()
    with raises(tf.errors.InvalidArgumentError, "Not a self-adjoint"):
        L.LinearOperatorBlockDiag([full(B), full(B)]).assert_self_adjoint()


def test_variables_are_read_at_each_use():
    scale = tf.Variable([1.0, 2.0])
    operator = L.LinearOperatorBlockDiag([diag(scale)])
    scale.assign([3.0, 4.0])
    with tf.GradientTape() as tape:
        found = tf.function(L.det)(operator)
    assert tape.gradient(found, operator.trainable_variables)[0].numpy().tolist() == [4, 3]


def test_a_subclass_needs_two_methods():
    class Flip(L.LinearOperator):
        def __init__(self, size):
            self._size = size
            super().__init__(tf.float32, is_self_adjoint=True)

        def _shape(self):
            return tf.TensorShape([self._size] * 2)

        def _matmul(self, x, adjoint=False, adjoint_arg=False):
            return (L.adjoint(x) if adjoint_arg else x)[..., ::-1, :]

    assert tf.function(lambda x: x.solvevec([1.0, 2.0]))(Flip(2)).numpy().tolist() == [2, 1]


def test_bad_input():
    with raises(ValueError, "matmul", "size 2", "(3, 1)"):
        diag([1.0, 2.0]).matmul(tf.ones([3, 1]))
    with raises(TypeError, "float64", "Cast"):
        diag([1.0]).matvec(tf.ones([1], tf.float64))
    with raises(ValueError, "is_non_singular"):
        diag([1.0], is_non_singular=False, is_positive_definite=True)
    with raises(ValueError, "`num_rows` is -1"):
        L.LinearOperatorIdentity(-1)
    with raises(ValueError, "to_dense()"):
        tf.exp(diag([1.0]))
