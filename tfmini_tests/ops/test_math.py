"""What the op table cannot say of the mathematical ops: large inputs, sizes, and life under JAX."""

import jax
import numpy as np
import pytest

import tfmini as tf
from tfmini_tests.support import on_numpy

RANDOM = np.random.default_rng(0)


def on_both_engines(function):
    with on_numpy():
        first = np.asarray(function())
    tf.config.set_engine("xla")
    return first, np.asarray(function())


def gradient(function, x):
    x = tf.convert_to_tensor(x)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    return tape.gradient(y, x)


@pytest.mark.parametrize(
    ("reduce", "reference"), [(tf.reduce_max, np.max), (tf.reduce_min, np.min)]
)
@pytest.mark.parametrize("axis", [None, 0, -1])
def test_large_extremes_keep_nan(reduce, reference, axis):
    x = RANDOM.normal(size=(70, 90)).astype("float32")
    x[33, 47] = np.nan
    for found in on_both_engines(lambda: reduce(x, axis, keepdims=True)):
        np.testing.assert_array_equal(found, reference(x, axis, keepdims=True))


def test_a_large_logsumexp_keeps_nan():
    x = np.zeros(5000, "float32")
    x[777] = np.nan
    assert np.isnan(on_both_engines(lambda: tf.reduce_logsumexp(x))).all()


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16])
def test_16_bit_floats_are_added_up_in_float32(dtype):
    ids = np.zeros(70_000, "int32")

    def totals():
        x = tf.ones([70_000], dtype)
        counted = [tf.cumsum(x)[4095], tf.math.unsorted_segment_sum(x[:4096], ids[:4096], 1)[0]]
        return tf.stack(
            [tf.reduce_mean(x), *counted, gradient(lambda x: tf.reduce_mean(x) * 7e3, x)[0]]
        )

    for found in on_both_engines(totals):
        np.testing.assert_allclose(found.astype(float), [1, 4096, 4096, 0.1], rtol=1e-2)


def test_a_mean_of_equal_elements_is_exact():
    assert on_both_engines(lambda: tf.reduce_mean(tf.ones([41]))) == (1, 1)


@pytest.mark.parametrize("dtype", ["int8", "int64"])
def test_integer_powers_wrap_alike(dtype):
    x, y = np.array([[3], [-1], [0], [2]], dtype), np.array([0, 5, 64, 127], dtype)
    exact = [[pow(int(a), int(b), 2**64) for b in y] for a in x[:, 0]]
    for found in on_both_engines(lambda: tf.pow(x, y)):
        np.testing.assert_array_equal(found, np.array(exact, "uint64").astype(dtype))


@pytest.mark.parametrize("distinct", [5, 10_000])
def test_top_k_of_long_rows_is_stable(distinct):
    x = RANDOM.integers(distinct, size=(3, 400)).astype("float32")
    x[0, 7], x[1, 9] = np.nan, -np.nan
    expected = np.argsort(-np.nan_to_num(x, nan=np.inf), stable=True)[:, :6]
    for found in on_both_engines(lambda: tf.math.top_k(x, 6).indices):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("dtype", ["float32", "float16", "int32", "uint8"])
@pytest.mark.parametrize("size", [4096, 5003])
def test_searches_of_very_long_rows_find_the_first_of_equals(dtype, size):
    x = RANDOM.integers(1, 200, (2, 3, size)).astype(dtype)
    x[0, 0, -1], x[0, 1, -1], x[0, 2] = 250, 0, 7
    if "float" in dtype:
        x[1, 0, [5, 2000]] = np.nan

    def search():
        top = tf.math.top_k(x, 3, index_type=tf.int64).indices
        return tf.concat([tf.stack([tf.argmax(x, -1), tf.argmin(x, -1)], -1), top], -1)

    ranked = np.argsort(-np.nan_to_num(x.astype(float), nan=np.inf), stable=True)[..., :3]
    extremes = [find(x.astype(float), -1, keepdims=True) for find in (np.nanargmax, np.nanargmin)]
    for found in on_both_engines(search):
        np.testing.assert_array_equal(found, np.concatenate([*extremes, ranked], -1))


def test_a_long_argsort_is_stable():
    x = RANDOM.choice(np.float32([-2.5, -0.0, 0, 1e-3, np.inf, -np.inf]), (3, 700))
    for found in on_both_engines(lambda: [tf.argsort(x), tf.argsort(x, direction="DESCENDING")]):
        np.testing.assert_array_equal(found, np.argsort([x, -x], stable=True))


def test_bincount_leaves_out_what_is_past_maxlength():
    x = RANDOM.integers(12, size=(40, 5))
    for found in on_both_engines(lambda: tf.math.bincount(x, maxlength=9)):
        np.testing.assert_array_equal(found, np.bincount(x.ravel())[:9])


def test_sorting_takes_nan_for_the_greatest():
    x = [1.0, -np.nan, np.inf, -1.0, np.nan]
    for found in on_both_engines(lambda: [tf.argsort(x), tf.argsort(x, direction="DESCENDING")]):
        assert found.tolist() == [[3, 0, 2, 1, 4], [1, 4, 2, 0, 3]]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "int32", "uint32"])
@pytest.mark.parametrize("direction", ["ASCENDING", "DESCENDING"])
def test_both_engines_sort_extremes_and_ties_alike(dtype, direction):
    info = (np.finfo if "float" in dtype else np.iinfo)(dtype)
    odd = [-0.0, np.nan, -np.nan, np.inf, -np.inf, -1.5] if "float" in dtype else []
    x = RANDOM.choice(np.array([info.min, info.max, 0, 1, *odd], dtype), (40, 3))
    for order in (tf.sort, tf.argsort):
        tf.config.set_engine("auto")
        expected, found = on_both_engines(lambda order=order: order(x, 0, direction))
        np.testing.assert_array_equal(found, expected, strict=True)


def test_a_position_that_the_dtype_cannot_hold_is_refused():
    with pytest.raises(ValueError, match="argmax: `output_type` is int16.*39999"):
        tf.argmax(tf.zeros([40_000]), output_type=tf.int16)


def test_an_unused_root_adds_no_nan_to_a_gradient():
    found = gradient(
        lambda x: tf.where(x > 0, tf.sqrt(x) + tf.math.rsqrt(x), 0.0), [-1.0, 0.0, 1.0]
    )
    assert found.numpy().tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    "function",
    [
        tf.reduce_prod,
        tf.reduce_logsumexp,
        tf.math.cumprod,
        tf.math.lgamma,
        tf.math.rsqrt,
        lambda x: tf.reduce_mean(x) ** 3,
        lambda x: tf.sort(x) ** 3 * [1, 2, 3],
        lambda x: tf.math.top_k(x, 2).values ** 3,
        lambda x: tf.math.segment_mean(x, [0, 0, 2]) ** 3,
        lambda x: tf.math.unsorted_segment_max(x, [1, 1, -1], 2) ** 3,
    ],
)
def test_second_derivatives_match_finite_differences(function):
    x, direction = np.array([1.5, 0.7, 2.2]), np.array([0.3, -1.0, 0.6])
    with on_numpy():
        found = gradient(lambda x: gradient(function, x) * direction, x)
        ends = [gradient(function, x + step * direction).numpy() for step in (-1e-6, 1e-6)]
    np.testing.assert_allclose(found, (ends[1] - ends[0]) / 2e-6, rtol=1e-5, atol=1e-7)


def test_weights_of_a_histogram_have_a_gradient():
    found = gradient(lambda w: tf.math.bincount([0, 1, 5], w, maxlength=2) * [2, 3], [1.0] * 3)
    assert found.numpy().tolist() == [2, 3, 0]


def test_a_vast_limit_on_a_norm_changes_nothing():
    x = tf.constant([100.0, 4.0], tf.float16)
    assert tf.clip_by_norm(x, 1000.0).numpy().tolist() == [100, 4]


def test_clipping_keeps_gradients_sparse():
    rows = tf.IndexedSlices(tf.constant([[6.0, 8.0]]), tf.constant([2]), tf.constant([4, 2]))
    clipped = [
        tf.clip_by_value(rows, 0, 4),
        tf.clip_by_norm(rows, 5),
        tf.clip_by_global_norm([rows], 5)[0][0],
    ]
    assert [each.values.numpy().tolist() for each in clipped] == [[[4, 4]], [[3, 4]], [[3, 4]]]
    assert tf.identity(tf.IndexedSlices(rows.values, rows.indices)).dense_shape is None
    assert tf.add_n([rows, rows]).numpy()[2].tolist() == [12, 16]


@pytest.mark.parametrize(
    "count",
    [
        lambda sizes: tf.reduce_prod(sizes[:2]),
        lambda sizes: tf.maximum(sizes[0], 0) * tf.minimum(sizes[1], sizes[1] + 1),
        lambda sizes: tf.reduce_max([sizes[0], 0]) * tf.where(True, sizes[1], 1),
    ],
)
def test_sizes_keep_their_identity(count):
    flatten = tf.function(lambda x: tf.reshape(x, [count(tf.shape(x)), -1]), autograph=False)
    concrete = flatten.get_concrete_function(tf.TensorSpec([None, None, 6]))
    assert concrete.structured_outputs.shape.as_list() == [None, 6]
    assert concrete(tf.ones([2, 3, 6])).shape == [6, 6]


def test_a_size_that_may_be_either_is_not_guessed():
    make = tf.function(lambda x: tf.zeros([tf.minimum(tf.shape(x)[0], 3)]), autograph=False)
    concrete = make.get_concrete_function(tf.TensorSpec([None]))
    assert [len(concrete(tf.ones([n]))) for n in (2, 5)] == [2, 3]


X = RANDOM.normal(size=(3, 5)).astype("float32")


def many_ops(x):
    ids = [1, 0, 1, -1, 0]
    tf.debugging.assert_less(x, 100.0)
    parts = [
        tf.sigmoid(x * 500) + tf.math.softplus(x) + tf.math.erf(x) + tf.abs(x) ** 1.5,
        tf.math.divide_no_nan(x, tf.floor(x))
        + tf.clip_by_norm(x, 1.0)
        + tf.cumsum(x, reverse=True),
        tf.reduce_max(x[:, None] * np.linspace(1, 2, 1000, dtype="float32")),
        tf.reduce_mean(x) + tf.reduce_logsumexp(x) + tf.reduce_prod(x) + tf.math.reduce_std(x),
        tf.sort(x) * tf.cast(tf.argsort(x) + tf.searchsorted(tf.sort(x), x), tf.float32),
        tf.math.top_k(x, 2).values * tf.cast(tf.argmax(x) + tf.math.count_nonzero(x), tf.float32),
        tf.math.unsorted_segment_mean(x, ids, 2) + tf.math.segment_max(x, [0, 0, 1, 1, 1]),
    ]
    return tf.add_n([tf.reduce_sum(part) for part in parts])


def test_ops_work_under_jit_vmap_and_grad_with_x64_off():
    with on_numpy():
        values, slopes = [many_ops(tf.constant(x)) for x in X], [gradient(many_ops, x) for x in X]
    both = jax.value_and_grad(lambda x: many_ops(tf.convert_to_tensor(x)).to_jax())
    found = jax.jit(jax.vmap(both))(X)
    np.testing.assert_allclose(found[0], values, rtol=1e-5)
    np.testing.assert_allclose(found[1], slopes, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("function", "bad", "words"),
    [
        (lambda y: 2**y, [1, -7], r"pow: `y`\[1\] is -7"),
        (lambda i: tf.math.unsorted_segment_sum([1, 2], i, 3), [0, 977], r"\[1\] is 977"),
        (lambda i: tf.math.segment_sum([1, 2], i), [5, 4], r"segment_sum: .*\[1\] is 4"),
        (lambda x: tf.math.bincount(x, minlength=2, maxlength=2), [0, -9], r"`arr`\[1\] is -9"),
        (lambda p: tf.math.confusion_matrix([0, 1], p, 2), [0, 977], r"`predictions`\[1\] = 977"),
        (tf.math.invert_permutation, [1, 1], "1 occurs twice"),
        (tf.math.invert_permutation, [0, 2], "2 is out of range"),
    ],
)
def test_compiled_checks_name_the_value_and_can_be_turned_off(function, bad, words):
    compiled = tf.function(lambda x: function(x + 0), jit_compile=True, autograph=False)
    with pytest.raises(tf.errors.InvalidArgumentError, match=words):
        compiled(tf.constant(bad))
    tf.config.set_runtime_checks(False)
    with on_numpy():
        assert compiled(tf.constant(bad)).shape == function(tf.constant(bad)).shape


@pytest.mark.engine("xla")
@pytest.mark.parametrize("size, dtype", [(1, "f"), (3, "d"), (8, "f"), (16, "f")])
def test_many_small_systems_are_solved_with_pivots(size, dtype):
    rng = np.random.default_rng(size)
    matrices = np.linalg.qr(rng.normal(size=(2, 40, size, size)))[0].astype(dtype)
    matrices[0, 0] = np.eye(size)[::-1]
    x = rng.normal(size=(2, 40, size, 2)).astype(dtype)
    np.testing.assert_allclose(tf.linalg.solve(matrices, matrices @ x), x, atol=1e-5)
    np.testing.assert_allclose(tf.linalg.solve(matrices, matrices.mT @ x, True), x, atol=1e-5)
    np.testing.assert_allclose(tf.linalg.inv(matrices), matrices.mT, atol=1e-5)
    matrices[1, 7, 0] = 0
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"\[1, 7\]"):
        tf.linalg.solve(matrices, x)


def test_compiled_zeta_vanishes_at_infinity():
    tf.config.set_engine("xla")
    assert tf.math.zeta([2.0, 3.0], np.inf).numpy().tolist() == [0, 0]
