"""vectorized_map, forward derivatives, recompute_grad, case and the folds, on either engine."""

import numpy as np
import pytest

import tfmini as tf
from tfmini_tests.support import compiles, raises, values

ROWS = np.sin(np.arange(12.0)).reshape(4, 3)


@pytest.fixture(autouse=True, params=["auto", "xla"])
def _engine(request, _default_settings):
    tf.config.set_engine(request.param)


def _per_example_gradient(row, w):
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(tf.sin(row * w))
    return tape.gradient(loss, w)


BODIES = {
    "dense": lambda row, w: tf.tanh(row * w)[::-1],
    "gradient": _per_example_gradient,
    "branch": lambda row, w: tf.cond(row[0] > 0, lambda: row * w, lambda: -row),
    "loop": lambda row, w: tf.while_loop(lambda x: x[0] < 2, lambda x: [x + w * w + 0.5], [row])[0],
    "mask": lambda row, w: tf.reduce_sum(tf.boolean_mask(row * w, row > 0)),
    "constant": lambda row, w: w * 2,
}


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("name", BODIES)
def test_vectorized_map_agrees_with_a_loop_and_so_do_its_gradients(name, traced):
    w = tf.Variable(np.array([0.5, -1.0, 2.0]))

    def results(mapper, x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = mapper(lambda row: BODIES[name](row, w), x)
            loss = tf.reduce_sum(y * y)
        return y, *tape.gradient(loss, [x, w], unconnected_gradients="zero")

    def vectorized(x):
        return results(tf.vectorized_map, x)

    run = tf.function(vectorized, [tf.TensorSpec([None, 3], tf.float64)]) if traced else vectorized
    expected = results(lambda f, x: tf.stack([f(row) for row in x]), tf.constant(ROWS))
    for found, wanted in zip(run(tf.constant(ROWS)), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-12)


def test_vectorized_map_is_one_program_without_a_loop():
    x = tf.constant(ROWS)
    outer = tf.function(lambda x: tf.vectorized_map(lambda r: r[:, None] * r, x), jit_compile=True)
    assert "while" not in outer.experimental_get_compiler_ir(x)("stablehlo")
    with compiles(1):
        assert outer(x).shape == (4, 3, 3)
    assert outer(x[:0]).shape == (0, 3, 3)


def test_vectorized_map_reports_the_first_failed_check():
    with raises(tf.errors.InvalidArgumentError, "7"):
        tf.vectorized_map(lambda i: tf.gather([1, 2, 3], i), tf.constant([0, 7, 9]))
    with raises(tf.errors.InvalidArgumentError, "assert_less"):
        tf.vectorized_map(lambda i: (tf.debugging.assert_less(i, 2), i)[1], tf.range(3))


def test_vectorized_map_takes_structures_broadcasts_and_falls_back():
    pair = {"a": tf.constant([1, 2, 3]), "b": tf.constant([10])}
    assert values(tf.vectorized_map(lambda p: (p["a"] + p["b"], None), pair)) == (
        [11, 12, 13],
        None,
    )
    assert len(set(values(tf.vectorized_map(lambda _: tf.random.normal([]), tf.range(5))))) == 5
    assert values(tf.vectorized_map(tf.strings.length, tf.constant(["a", "bc"]))) == [1, 2]
    with raises(ValueError, "strings", "fallback_to_while_loop"):
        tf.vectorized_map(tf.strings.length, tf.constant(["a"]), fallback_to_while_loop=False)


def test_forward_derivatives_nest_with_themselves_and_with_tapes():
    x, one = tf.Variable([1.0, 2.0]), tf.ones([2])
    with tf.autodiff.ForwardAccumulator(x, one) as outer:
        with tf.autodiff.ForwardAccumulator(x, one) as inner, tf.GradientTape() as tape:
            y = x**3
        slope = tape.gradient(y, x)
    assert values([inner.jvp(y), outer.jvp(inner.jvp(y)), outer.jvp(slope)]) == [
        [3, 12],
        [6, 12],
        [6, 12],
    ]
    assert inner.jvp(one) is None and values(inner.jvp(one, "zero")) == [0, 0]
    with raises(ValueError, "tangent", "(2,)", "(3,)"):
        tf.autodiff.ForwardAccumulator(x, tf.ones([3]))


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
def test_recompute_grad_runs_again_and_reaches_variables_and_keywords(wrap):
    w, runs = tf.Variable(3.0), []

    @tf.recompute_grad
    def block(x, *, shift, power):
        runs.append(0)
        return (x * w + shift) ** power

    @wrap
    def gradients(x, shift):
        with tf.GradientTape() as tape:
            tape.watch([x, shift])
            y = block(x, shift=shift, power=2)
        return tape.gradient(y, [x, shift, w])

    assert values(gradients(tf.constant(2.0), tf.constant(1.0))) == [42, 14, 28] and len(runs) == 2


def test_a_custom_gradient_may_answer_for_keywords_or_not():
    def slopes(answer):
        f = tf.custom_gradient(lambda x, y, flag=False: (x * y, answer))
        x, y = tf.constant(2.0), tf.constant(3.0)
        with tf.GradientTape() as tape:
            tape.watch([x, y])
            z = f(x, flag=True, y=y)
        return values(tape.gradient(z, [x, y]))

    assert slopes(lambda g: g * 5) == [5, None]
    assert slopes(lambda g: (g * 5, g * 7)) == slopes(lambda g: (g * 5, g * 7, None)) == [5, 7]


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
def test_case_and_the_folds(wrap):
    def choose(x, **options):
        return tf.case([(x < 0, lambda: -x), (x < 5, lambda: x * 2)], **options)

    found = [wrap(choose)(tf.constant(x), default=lambda: tf.constant(0)) for x in (-1, 3, 9)]
    assert values(found) == [1, 6, 0]
    for x, options, words in [(9, {}, "no predicate"), (-1, {"exclusive": True}, "several")]:
        with raises(tf.errors.InvalidArgumentError, words):
            wrap(choose)(tf.constant(x), **options)
    digits = wrap(lambda fold, x: fold(lambda total, d: total * 10 + d, x, 9))
    assert values([digits(fold, tf.constant([1, 2])) for fold in (tf.foldl, tf.foldr)]) == [
        912,
        921,
    ]


@pytest.mark.parametrize("sizes", [(4, 5), (None, None)])
@pytest.mark.parametrize("index", [0, 1, 2])
def test_gradients_through_branches_that_differ_in_shape(sizes, index):
    def slopes(x, y, k):
        with tf.GradientTape() as tape:
            tape.watch([x, y])
            branches = [
                lambda: y * y,
                lambda: tf.reduce_sum(tf.exp(x), 0),
                lambda: tf.pad(y, [[1, 2]]),
            ]
            z = tf.switch_case(k, branches)
            for _ in tf.range(2):
                z = tf.cond(k > 0, lambda z=z: tf.sin(z), lambda z=z: z * 2)
        return tape.gradient(z, [x, y], unconnected_gradients="zero")

    specs = [tf.TensorSpec([sizes[0]] * 2), tf.TensorSpec([sizes[1]]), tf.TensorSpec([], tf.int32)]
    arguments = tf.ones([4, 4]) / 2, tf.ones([5]) / 3, tf.constant(index)
    for found, wanted in zip(tf.function(slopes, specs)(*arguments), slopes(*arguments)):
        np.testing.assert_allclose(found, wanted, rtol=1e-4)


@pytest.mark.parametrize("dense", [False, True])
def test_branches_may_return_slices_of_other_widths_or_a_dense_tensor(dense):
    def slices(dtype):
        return tf.IndexedSlices([2.0], tf.constant([1], dtype), tf.constant([2], dtype))

    other = (lambda: tf.constant([0.0, 2.0])) if dense else lambda: slices(tf.int64)
    choose = tf.function(lambda p: tf.cond(p, lambda: slices(tf.int32), other))
    assert [values(choose(tf.constant(p))) for p in (True, False)] == [[0, 2]] * 2


def test_a_misfit_waits_in_a_branch_that_folded_sizes_rule_out():
    @tf.function
    def last(x):
        x = tf.repeat(x, tf.reduce_prod(tf.shape(x)) % 3)
        return tf.cond(tf.size(x) > 0, lambda: x[-1], lambda: 7.0), x[0] if tf.size(x) > 0 else 8.0

    assert values(last(tf.ones([3]))) == (7, 8)


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
def test_tensors_in_a_list_take_its_dtype_but_lose_no_fraction(wrap):
    halves = wrap(lambda x: tf.reshape(x, [tf.size(x) / 2, -1]))
    assert halves(tf.ones([4])).shape == (2, 2)
    with raises(tf.errors.InvalidArgumentError, "1.5", "//"):
        halves(tf.ones([3]))
    assert values(wrap(lambda n: tf.convert_to_tensor([[n], [2]], tf.float32))(tf.constant(1))) == [
        [1],
        [2],
    ]
    with raises(TypeError, "int32", "float32"):
        wrap(lambda n: tf.convert_to_tensor([[tf.ones([])], [n]]))(tf.constant(1))
