"""GradientTape: eagerly, inside a function, and around a call of one."""

import numpy as np
import pytest

import tfmini as tf
from tfmini_tests.support import on_numpy, raises, values


@pytest.fixture(params=["eager", "traced"])
def run(request):
    """Gives the values of `body(*tensors)`."""

    def run(body, *arguments):
        with on_numpy():
            body = body if request.param == "eager" else tf.function(body)
            return values(body(*map(tf.constant, arguments)))

    return run


def gradient(function, x, **options):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    return tape.gradient(y, x, **options)


def test_what_is_watched(run):
    trained, frozen, unused = tf.Variable(2.0), tf.Variable(3.0, trainable=False), tf.Variable(1.0)

    def body(x, watch, automatic=True):
        with tf.GradientTape(watch_accessed_variables=automatic) as tape:
            tape.watch(watch)
            y = trained * frozen * x
        return tape.gradient(y, [trained, frozen, x, unused]), list(tape.watched_variables())

    assert run(lambda x: body(x, []), 5.0) == ([15, None, None, None], [2])
    assert run(lambda x: body(x, {"a": [x, frozen]}), 5.0) == ([15, 10, 6, None], [2, 3])
    assert run(lambda x: body(x, frozen, False), 5.0) == ([None, 10, None, None], [3])


def test_gradients_are_nested_as_the_sources(run):
    def body(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = x * x
            targets = {"a": y * 2, "b": [x]}
        return tape.gradient(targets, {"x": x, "inner": (y, x)})

    assert run(body, 3.0) == {"x": 13, "inner": (2, 13)}


def test_output_gradients(run):
    def body(x):
        return gradient(lambda x: [x * x, x * 10], x, output_gradients=[x, None])

    assert run(body, [1.0, 2.0]) == [12, 18]


def test_output_gradients_must_fit():
    with raises(tf.errors.InvalidArgumentError, "output_gradients", "(3,)", "(2,)"):
        gradient(tf.square, tf.ones([2]), output_gradients=tf.ones([3]))


@pytest.mark.parametrize(
    "cut",
    [
        lambda x: tf.stop_gradient(x) * 2,
        lambda x: tf.floor(x),
        lambda x: tf.cast(tf.cast(x, tf.int32), tf.float32),
        lambda x: tf.zeros_like(x),
        lambda x: tf.cast(tf.shape(x), tf.float32),
    ],
)
def test_unconnected_gradients(run, cut):
    for function in (cut, tf.function(cut)):
        for option, expected in [("none", None), (tf.UnconnectedGradients.ZERO, [0, 0])]:
            body = lambda x: gradient(function, x, unconnected_gradients=option)  # noqa: B023
            assert run(body, [1.5, 2.5]) == expected


def test_integers_have_no_gradient(run):
    assert run(lambda x: gradient(lambda x: x * x, x), 3) is None


def test_complex_gradients_are_conjugated(run):
    assert run(lambda z: gradient(lambda z: z * z, z), 1 + 2j) == 2 - 4j


def test_stop_recording_and_reset(run):
    def body(x):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            forgotten = x * 100
            tape.reset()
            tape.watch(x)
            with tape.stop_recording():
                hidden = x * x
            y = hidden * x
        return tape.gradient(forgotten, x), tape.gradient(y, x)

    assert run(body, 3.0) == (None, 9)


def test_a_tape_may_be_entered_again(run):
    def body(x):
        tape = tf.GradientTape()
        with tape:
            tape.watch(x)
            y = x * x
        with tape:
            z = y * x
        return tape.gradient(z, x)

    assert run(body, 2.0) == 12


def test_misuse():
    x = tf.Variable(1.0)
    with tf.GradientTape() as tape:
        y = x * x
        with pytest.raises(ValueError):
            tape.__enter__()
        with raises(ValueError, "1.0", "tf.constant"):
            tape.watch(1.0)
    with pytest.raises(ValueError):
        tape.gradient(y, x, unconnected_gradients="zeros")
    with pytest.raises(TypeError):
        tape.gradient(None, x)
    assert values(tape.gradient(y, x)) == 2
    with raises(RuntimeError, "persistent=True"):
        tape.gradient(y, x)


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: tf.function(f)], ids=["plain", "call"])
def test_nested_tapes_give_higher_derivatives(run, wrap):
    power = wrap(lambda x: x * x * x * x)

    def derivative(function):
        return lambda x: gradient(function, x)

    assert run(derivative(derivative(power)), 2.0) == 48
    assert run(derivative(derivative(derivative(power))), 2.0) == 48


def test_a_persistent_tape_records_its_own_gradient(run):
    def body(x):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            slope = tape.gradient(x * x * x, x)
        return slope, tape.gradient(slope, x)

    assert run(body, 2.0) == (12, 12)


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: tf.function(f)], ids=["plain", "call"])
def test_the_gradient_uses_the_value_that_was_read(run, wrap):
    v = tf.Variable(3.0)
    square = wrap(lambda: v * v)

    def body():
        with tf.GradientTape() as tape:
            y = square()
            v.assign(10.0)
            y += square()
        v.assign(0.0)
        return tape.gradient(y, v)

    assert run(body) == 26


def test_gather_gives_indexed_slices(run):
    table = tf.Variable(tf.ones([3, 2]))

    def body(ids):
        with tf.GradientTape(persistent=True) as tape:
            rows = tf.gather(table, ids) * 2 + tf.gather(table, [1])
            mixed = tf.reduce_sum(rows) + tf.reduce_sum(table)
        sparse = tape.gradient(rows, table)
        assert isinstance(sparse, tf.IndexedSlices) and sparse.values.shape == [3, 2]
        return sparse.dense_shape, tf.convert_to_tensor(sparse), tape.gradient(mixed, table)

    assert run(body, [2, 2]) == ([3, 2], [[0, 0], [2, 2], [4, 4]], [[1, 1], [3, 3], [5, 5]])


def test_indexed_slices_come_out_of_a_call():
    table = tf.Variable(tf.ones([3, 2]))
    with tf.GradientTape() as tape:
        rows = tf.function(lambda ids: tf.gather(table, ids))(tf.constant([2]))
    sparse = tape.gradient(rows, table)
    assert isinstance(sparse, tf.IndexedSlices) and values(sparse) == [[0, 0], [0, 0], [1, 1]]


@pytest.mark.parametrize("pfor", [True, False])
def test_jacobian(run, pfor):
    w = tf.Variable(2.0)

    def body(x):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            y = tf.stack([x[0] * x[1], x[1], w * x[0]])
        return tape.jacobian(y, {"x": x, "w": w}, experimental_use_pfor=pfor)

    assert run(body, [3.0, 5.0]) == {"x": [[5, 3], [0, 1], [2, 0]], "w": [0, 0, 3]}


def test_jacobians_of_unconnected_and_empty_tensors(run):
    def body(x, other):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch([x, other])
            y, empty = x * 2, x[:0]
        zeros = tape.jacobian(y, other, unconnected_gradients="zero")
        return tape.jacobian(y, other), zeros, tf.shape(tape.jacobian(empty, x))

    assert run(body, [1.0, 2.0], [1.0]) == (None, [[0], [0]], [0, 2])


def test_a_hessian(run):
    def body(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            slope = gradient(lambda x: x[0] * x[0] * x[1], x)
        return tape.jacobian(slope, x)

    assert run(body, [3.0, 5.0]) == [[10, 6], [6, 0]]


def test_batch_jacobian_with_an_unknown_batch():
    def body(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = x * tf.reverse(x, [1])
        return tape.batch_jacobian(y, x)

    traced = tf.function(body, input_signature=[tf.TensorSpec([None, 2])])
    assert traced.get_concrete_function().structured_outputs.shape == [None, 2, 2]
    for function in (body, traced):
        result = function(tf.constant([[1.0, 2.0], [3.0, 4.0]]))
        assert values(result) == [[[2, 1], [2, 1]], [[4, 3], [4, 3]]]
    with pytest.raises(ValueError), tf.GradientTape() as tape:
        tape.batch_jacobian(tf.ones([2, 2]), tf.ones([3, 2]))


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: tf.function(f)], ids=["plain", "call"])
def test_custom_gradient(run, wrap):
    @tf.custom_gradient
    def rounded(x):
        return tf.floor(x), lambda upstream: upstream * x

    assert run(lambda x: gradient(wrap(lambda x: rounded(x) * 3), x), 2.5) == 7.5


def test_around_a_call_the_backward_pass_sees_the_same_draws_and_repeats_no_effect():
    calls, weight = tf.Variable(0), tf.Variable(tf.ones([50]))

    @tf.function
    def noisy():
        calls.assign_add(1)
        return weight * tf.random.normal([50])

    with tf.GradientTape(persistent=True) as tape:
        first, second = noisy(), noisy()
    assert values(first) != values(second)
    for result in (first, second, first):
        np.testing.assert_allclose(tape.gradient(result, weight), result, rtol=1e-6)
    assert values(calls) == 2


def test_around_a_call_captured_tensors_and_unknown_sizes_get_gradients():
    scale = tf.constant([2.0, 3.0])
    function = tf.function(
        lambda x, unused: tf.reshape(x * scale, [-1]), input_signature=[tf.TensorSpec(None)] * 2
    )
    for batch in (1, 3):
        x, unused = tf.ones([batch, 1]), tf.ones([])
        with tf.GradientTape() as tape:
            tape.watch([x, unused, scale])
            y = function(x, unused)
        found = values(tape.gradient(y, [x, unused, scale]))
        assert found == [[[5]] * batch, None, [batch, batch]]


def test_a_long_chain_does_not_exhaust_the_stack():
    def chain(x):
        for _ in range(3000):
            x = x + 1
        return x

    assert values(gradient(chain, tf.constant(0.0))) == 1


def test_a_gradient_has_the_shape_that_was_read_of_a_resized_variable():
    v = tf.Variable([1.0, 2.0, 3.0], shape=[None])
    with tf.GradientTape() as tape:
        y = v[1] * 5
    v.assign([1.0] * 7)
    assert values(tape.gradient(y, v)) == [0, 5, 0]


_TWO_RESULTS = {
    "call": lambda a, b: tf.function(lambda x, y: (x * 2, tf.sqrt(y - 1) + tf.sqrt(x - 1)))(
        a + 0, b + 0
    ),
    "captures": lambda a, b: tf.function(lambda: (a * 2, b * 3))(),
    "cond": lambda a, b: tf.function(
        lambda: tf.cond(a > 0, lambda: (a * 2, b * 3), lambda: (a + 0, b + 0))
    )(),
    "loop": lambda a, b: tf.function(
        lambda: tf.while_loop(lambda x, _: x < 2, lambda x, y: (x * 2, y * b), (a + 0, 1.0))
    )(),
}


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "traced"])
@pytest.mark.parametrize("kind", _TWO_RESULTS)
def test_what_reaches_only_an_unused_result_gets_zeros(kind, wrap):
    a, b, apart = tf.Variable(1.0), tf.Variable(1.0), tf.Variable(1.0)

    def gradients():
        with tf.GradientTape() as tape:
            first, _ = _TWO_RESULTS[kind](a, b)
            first += tf.function(
                lambda: (a * 0, tf.cast(apart, tf.int32), tf.stop_gradient(apart))
            )()[0]
        return tape.gradient(first, [a, b, apart])

    assert values(wrap(gradients)()) == [2, 0, None]


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["outside", "inside"])
def test_a_custom_gradient_calls_its_own_function_twice(wrap):
    calls = []

    @tf.custom_gradient
    def growth(x):
        calls.append(x)
        return (y := tf.exp(x)), lambda upstream: upstream * (growth(x) + growth(x) + 0 * y)

    def slopes(x):
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                y = tf.function(growth)(x)
            first = inner.gradient(y, x)
        return first, outer.gradient(first, x)

    assert values(wrap(slopes)(tf.constant(0.0))) == (2, 4) and len(calls) < 10


def test_endless_recursion_in_a_custom_gradient_is_raised():
    def endless(upstream):
        return endless(upstream)

    same = tf.custom_gradient(lambda x: (x, endless))
    with pytest.raises(RecursionError):
        tf.function(same)(tf.constant(1.0))
