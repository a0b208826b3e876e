"""TensorShape, Dimension, TensorSpec, and the polynomials behind unknown sizes."""

import itertools
import math
import pickle

import numpy as np
import pytest

import tfmini as tf
from tfmini._core import sizes
from tfmini_tests.op_table import Draw
from tfmini_tests.support import raises

Dimension, TensorShape, TensorSpec = tf.compat.v1.Dimension, tf.TensorShape, tf.TensorSpec


def test_ways_to_make_a_shape():
    for dims in ([2, 3], (2, 3), np.array([2, 3]), tf.constant([2, 3]), [Dimension(2), np.int8(3)]):
        assert TensorShape(dims).as_list() == [2, 3]
        assert {type(size) for size in TensorShape(dims)} == {int}
    assert TensorShape(5) == [5] and TensorShape([Dimension(None)]) == [None]
    for dims, error in [([-1], ValueError), ([1.5], TypeError), ([[1]], TypeError)]:
        with pytest.raises(error):
            TensorShape(dims)


def test_a_partly_known_shape():
    shape = TensorShape([None, 3, 4])
    assert (shape.rank, shape.ndims, len(shape), list(shape)) == (3, 3, 3, [None, 3, 4])
    assert (shape[0], shape[-1], shape[1:], shape[::-1]) == (None, 4, [3, 4], [4, 3, None])
    assert (shape.num_elements(), shape[1:].num_elements()) == (None, 12)
    assert not shape.is_fully_defined() and shape[1:].is_fully_defined()
    assert [dim.value for dim in shape.dims] == [None, 3, 4]
    assert (shape + [5], [5] + shape) == ([None, 3, 4, 5], [5, None, 3, 4])
    assert (repr(shape), str(shape)) == ("TensorShape([None, 3, 4])", "(None, 3, 4)")
    assert {shape: 1}[pickle.loads(pickle.dumps(shape))] == 1
    with pytest.raises(IndexError):
        shape[3]


def test_a_shape_of_unknown_rank():
    shape = TensorShape(None)
    assert (shape.rank, shape.dims, shape[2], shape.num_elements()) == (None,) * 4
    assert not shape and TensorShape([])
    assert (shape[1:].rank, shape.concatenate([1]).rank) == (None, None)
    assert shape.with_rank(2) == [None, None]
    assert (repr(shape), str(shape)) == ("TensorShape(None)", "<unknown>")
    for use in (len, list, TensorShape.as_list):
        with raises(ValueError, "unknown rank", "tf.shape(x)"):
            use(shape)


@pytest.mark.parametrize(
    ("method", "fits", "misfit"),
    [
        ("with_rank", 2, 3),
        ("with_rank_at_least", 2, 3),
        ("with_rank_at_most", 2, 1),
        ("assert_has_rank", 2, 1),
        ("assert_same_rank", [1, 1], [1]),
        ("assert_is_compatible_with", [5, 3], [5, 4]),
        ("merge_with", None, [None]),
    ],
)
def test_assertions_on_shapes(method, fits, misfit):
    method = getattr(TensorShape([None, 3]), method)
    method(fits)
    with pytest.raises(ValueError):
        method(misfit)


def test_shapes_relate_as_the_sets_of_tensors_that_they_admit():
    def of_ranks(choices, ranks):
        return [list(s) for rank in ranks for s in itertools.product(choices, repeat=rank)]

    def admitted(static):
        return {
            tuple(shape)
            for shape in of_ranks([0, 1, 2], range(4))
            if static.rank is None
            or (len(shape) == static.rank and all(a in (None, b) for a, b in zip(static, shape)))
        }

    statics = [TensorShape(dims) for dims in [None, *of_ranks([None, 0, 1], range(3))]]
    for a, b in itertools.product(statics, repeat=2):
        mine, theirs = admitted(a), admitted(b)
        assert (a == b) == (mine == theirs)
        assert a.is_subtype_of(b) == (mine <= theirs)
        assert a.is_compatible_with(b) == bool(mine & theirs)
        if mine & theirs:
            assert admitted(a.merge_with(b)) == mine & theirs
        covers = [admitted(s) for s in statics if admitted(s) >= mine | theirs]
        assert admitted(a.most_specific_compatible_shape(b)) == min(covers, key=len)


def test_dimensions():
    six, unknown = Dimension(6), Dimension(None)
    results = [six + 1, 7 - six, six * six, six // 4, 13 % six, unknown * 2, six + unknown]
    assert [result.value for result in results] == [7, 1, 36, 1, 1, None, None]
    assert (six == 6, six < 7, unknown == 6, unknown < 7) == (True, True, None, None)
    assert (int(six), len(range(six)), str(unknown), repr(six)) == (6, 6, "?", "Dimension(6)")
    assert unknown.merge_with(6).value == 6 and not six.is_compatible_with(5)
    assert [tf.compat.dimension_value(x) for x in (six, unknown, 3)] == [6, None, 3]
    for mistake in (lambda: Dimension(-1), lambda: six - 7, lambda: six.merge_with(5)):
        with pytest.raises(ValueError):
            mistake()
    with raises(TypeError, "tf.shape(x)"):
        int(unknown)


def test_tensor_specs():
    spec = TensorSpec([None, 3], tf.int64, "x")
    assert (spec.shape, spec.dtype, spec.name) == ([None, 3], tf.int64, "x")
    assert repr(spec) == "TensorSpec(shape=(None, 3), dtype=tf.int64, name='x')"
    assert {spec: 1}[pickle.loads(pickle.dumps(spec))] == 1 and TensorSpec.from_spec(spec) == spec
    assert TensorSpec.from_tensor(tf.ones([2])) == TensorSpec([2]) != TensorSpec([None])
    assert spec.is_compatible_with(tf.zeros([5, 3], tf.int64))
    assert spec.is_compatible_with(TensorSpec(None, tf.int64))
    assert not spec.is_compatible_with(tf.zeros([5, 3]))
    assert not spec.is_compatible_with(tf.zeros([5, 4], tf.int64))
    assert TensorSpec([2]).is_subtype_of(TensorSpec([None]))
    assert not TensorSpec([None]).is_subtype_of(TensorSpec([2]))


def test_set_shape_sharpens_the_static_shape_and_is_checked():
    @tf.function(input_signature=[tf.TensorSpec(None)])
    def declare(x):
        x.set_shape([None, 3])
        assert x.shape == [None, 3] and tf.ensure_shape(x, [2, None]).shape == [2, 3]
        with pytest.raises(ValueError):
            x.set_shape([None, 4])
        return x + 1

    assert declare(tf.ones([2, 3])).shape == [2, 3]
    with raises(tf.errors.InvalidArgumentError, "(2, 4)", "x.set_shape([None, 3])"):
        declare(tf.ones([2, 4]))
    with pytest.raises(ValueError):
        tf.ones([2]).set_shape([3])


def test_tf_shape_holds_the_sizes_that_the_static_shape_lacks():
    @tf.function(input_signature=[tf.TensorSpec([None, 3])])
    def measure(x):
        assert x.shape == [None, 3] and tf.shape(x).shape == [2]
        assert tf.get_static_value(tf.shape(x)[0]) is None
        assert tf.get_static_value(tf.shape(x)[1]) == 3
        return tf.shape(x, tf.int64), tf.size(x), tf.rank(x)

    shape, size, rank = measure(tf.ones([5, 3]))
    assert (shape.dtype, shape.numpy().tolist(), int(size), int(rank)) == (tf.int64, [5, 3], 15, 2)


def test_a_size_is_never_narrowed():
    wide = tf.zeros([0, 2**40])
    assert tf.shape(wide, tf.int64).numpy().tolist() == [0, 2**40]
    for shape in (tf.shape, tf.function(tf.shape)):
        with raises(tf.errors.InvalidArgumentError, "int64"):
            shape(wide)


SYMBOLS = [sizes.unknown(name) for name in "abc"]
POINTS = list(itertools.product([0, 1, 2, 3, 7], repeat=3))


def polynomial(r, depth=2):
    """A random size, and a function that computes it from the values of the symbols."""
    if depth == 0:
        i, constant = r.int(0, 2), r.int(-1, 4)
        return (SYMBOLS[i], lambda at: at[i]) if r.chance(0.6) else (constant, lambda at: constant)
    (a, f), (b, g) = polynomial(r, depth - 1), polynomial(r, r.int(0, depth - 1))
    combine = r.choice([lambda x, y: x + y, lambda x, y: x * y, lambda x, y: x - y])
    return combine(a, b), lambda at: combine(f(at), g(at))


def evaluate(size, at):
    if sizes.is_known(size):
        return size
    value = {symbol.symbols[0]: n for symbol, n in zip(SYMBOLS, at)}
    return sum(factor * math.prod(map(value.get, term)) for term, factor in size.terms.items())


@pytest.mark.parametrize("seed", range(5))
def test_what_is_proved_of_polynomials_holds_at_every_point(seed):
    r = Draw(seed)
    for _ in range(60):
        (a, f), (b, g) = polynomial(r), polynomial(r)
        assert [evaluate(a, at) for at in POINTS] == [f(at) for at in POINTS]
        assert (a == b) == all(f(at) == g(at) for at in POINTS)
        assert a * b == b * a and hash(a + b) == hash(b + a) and (a + b) - b == a
        if sizes.is_nonnegative(a):
            assert min(map(f, POINTS)) >= 0
        if sizes.never_equal(a, b):
            assert all(f(at) != g(at) for at in POINTS if 0 not in at)
        if b != 0:
            assert sizes.exact_quotient(a * b, b) == a
        if (quotient := sizes.exact_quotient(a, b)) is not None:
            assert quotient * b == a


def test_what_is_no_polynomial_equals_nothing_else():
    a, b, _ = SYMBOLS
    assert a // 2 != a // 2 and (a // b) * b != a
    assert sizes.is_nonnegative(a // 2) and not sizes.is_nonnegative((a - b) // 2)
    assert not sizes.is_nonnegative(sizes.unknown(signed=True))


def test_polynomials_stay_small():
    size = sum(SYMBOLS)
    for _ in range(200):
        size = size * size + SYMBOLS[0]
        assert len(size.terms) <= 32
