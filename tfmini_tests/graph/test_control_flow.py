"""Branches, loops and TensorArrays: traced against eager, with first and second gradients."""

import tracemalloc

import numpy as np
import pytest

import tfmini as tf
from tfmini._core.context import HOST, setting
from tfmini._engine import xla
from tfmini_tests.support import values

X = np.linspace(0.2, 1.4, 6).reshape(3, 2)


def branch(x):
    return tf.cond(x[0, 0] > 0, lambda: x * x * x, lambda: -x)


def branch_of_other_shape(x):
    return tf.cond(x[0, 0] > 0, lambda: (x @ tf.transpose(x))[:1] ** 2, lambda: x)


def branch_on_shape(x):
    return tf.cond(tf.shape(x)[0] > 2, lambda: x[2] ** 3, lambda: x[7])


def switch(x):
    index = tf.cast(x[2, 1], tf.int32)
    return tf.switch_case(index, [lambda: x, lambda: tf.sin(x) * x], default=lambda: x * 0)


def counted(x):
    weights = tf.transpose(x) @ x
    body = lambda i, h: (i + 1, tf.tanh(h @ weights * 0.3) + x)
    return tf.while_loop(lambda i, h: i < tf.shape(x)[0], body, (0, x))[1]


def until(x):
    return tf.while_loop(lambda h: tf.reduce_sum(h) < 40, lambda h: [h * x + 1], [x])[0]


def growing(x):
    return tf.while_loop(
        lambda h: tf.shape(h)[0] < 10,
        lambda h: [tf.concat([h, tf.sin(h) * x[0]], 0)],
        [x],
        shape_invariants=[tf.TensorShape([None, 2])],
    )[0]


def nested(x):
    def outer(i, h):
        def inner(j, g):
            return j + 1, tf.cond(j % 2 == 0, lambda: tf.sin(g) * x, lambda: g + g * g)

        return i + 1, tf.while_loop(lambda j, g: j <= i, inner, (0, h))[1]

    return tf.while_loop(lambda i, h: i < 3, outer, (0, x))[1]


def nested_with_fixed_counts(x):
    return tf.map_fn(lambda row: tf.scan(lambda total, y: tf.sin(total) * y, row), x)


def scanned_backwards(x):
    return tf.scan(lambda total, row: total * row + 1, x, x[0], reverse=True)


def _filled(x, **options):
    def body(i, array):
        value = tf.cond(i > 0, lambda: array.read(i - 1) * x[i], lambda: x[0] ** 2)
        return i + 1, array.write(i, value)

    array = tf.TensorArray(x.dtype, clear_after_read=False, **options)
    return tf.while_loop(lambda i, _: i < tf.shape(x)[0], body, (0, array))[1]


def fixed_array(x):
    return _filled(x, size=tf.shape(x)[0]).stack()


def declared_array(x):
    return _filled(x, size=tf.shape(x)[0], element_shape=[2]).stack()


def growing_array(x):
    return _filled(x, size=0, dynamic_size=True).concat()


def array_written_in_a_branch(x):
    def body(i, array):
        return i + 1, tf.cond(x[i, 0] > 0.5, lambda: array.write(i, x[i] ** 3), lambda: array)

    return tf.while_loop(lambda i, _: i < 3, body, (0, tf.TensorArray(x.dtype, 3)))[1].stack()


def ragged_array(x):
    array = tf.TensorArray(x.dtype, 2, infer_shape=False).split(x * x, [1, 2])
    return array.write(0, tf.sin(x)).concat()


def scattered_array(x):
    array = tf.TensorArray(x.dtype, 3).unstack(x * x).scatter([2, 0], tf.sin(x[:2]))
    return array.gather([1, 2, 2])


def slices_of_data_length(x):
    def body(i, total):
        return i + 1, total + tf.reduce_sum(x[: i + 1] ** 3)

    return tf.while_loop(lambda i, _: i < 3, body, (0, x[0, 0]))[1]


PROGRAMS = [
    *(branch, branch_of_other_shape, branch_on_shape, switch, counted, until, growing, nested),
    *(nested_with_fixed_counts, scanned_backwards, fixed_array, growing_array),
    *(array_written_in_a_branch, ragged_array, scattered_array, slices_of_data_length),
]


def derivatives(function):
    def both(x):
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                y = function(x)
            first = tf.convert_to_tensor(inner.gradient(y, x))
            penalty = tf.reduce_sum(first * first)
        return y, first, tf.convert_to_tensor(outer.gradient(penalty, x))

    return both


def traced(function, **options):
    return tf.function(function, [tf.TensorSpec([None, 2], tf.float64)], **options)


def assert_all_close(found, wanted):
    for mine, theirs in zip(found, wanted, strict=True):
        np.testing.assert_allclose(mine, theirs, rtol=1e-9, strict=True)


@pytest.mark.parametrize("program", PROGRAMS)
def test_traced_agrees_with_eager_to_second_order(program):
    x = tf.constant(X)
    with setting(device=HOST):
        wanted = derivatives(program)(x)
        assert_all_close(traced(derivatives(program))(x), wanted)
        assert_all_close(derivatives(traced(program))(x), wanted)
    assert_all_close(traced(derivatives(program), jit_compile=True)(x), wanted)


@pytest.mark.parametrize(
    "program", [branch, counted, until, declared_array, array_written_in_a_branch]
)
@pytest.mark.engine("xla")
def test_fixed_shapes_make_one_executable(program):
    x, function = tf.constant(X), traced(program)
    before = xla.cache.compilations
    found = function(x)
    assert xla.cache.compilations == before + 1
    np.testing.assert_allclose(found, program(x))


def test_a_differentiated_loop_is_not_unrolled():
    def lines(steps):
        @tf.function
        def gradient(x):
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = tf.while_loop(lambda i, h: i < steps, lambda i, h: (i + 1, h * x), (0, x))[1]
            return tape.gradient(y, x)

        return gradient.experimental_get_compiler_ir(tf.ones([2]))("stablehlo").count("\n")

    assert lines(5) == lines(5000)


@pytest.mark.engine("xla")
def test_a_run_time_count_compiles_once():
    power = tf.function(
        lambda n: tf.while_loop(lambda i, y: i < n, lambda i, y: (i + 1, y * 2.0), (0, 1.0))[1]
    )
    counts = [tf.constant(n) for n in (3, 0, -2, 10)]
    before = xla.cache.compilations
    assert [float(power(n)) for n in counts] == [8, 1, 1, 1024]
    assert xla.cache.compilations == before + 1


def test_variables_in_bodies_are_updated_in_order_and_differentiated():
    count, scale = tf.Variable(0.0), tf.Variable(2.0)

    @tf.function
    def run(x):
        def body(i, y):
            tf.cond(i > 0, lambda: count.assign_add(1.0), lambda: count)
            return i + 1, y * scale + count

        return tf.while_loop(lambda i, y: i < 3, body, (0, x))[1]

    with tf.GradientTape() as tape:
        y = run(tf.constant(1.0))
    assert (float(y), float(count)) == (12, 2)
    assert [float(g) for g in tape.gradient(y, [scale, count])] == [13, 7]
    assert float(count) == 2


def test_a_failed_check_stops_an_endless_loop_and_changes_nothing():
    steps = tf.Variable(0)

    @tf.function
    def walk(x):
        return tf.while_loop(lambda i: x[i] > 0, lambda i: [steps.assign_add(1) + 0], [0])

    with pytest.raises(tf.errors.InvalidArgumentError, match="index 3"):
        walk(tf.ones([3]))
    assert int(steps) == 0


def test_a_misfit_in_a_branch_raises_only_if_it_runs():
    @tf.function(input_signature=[tf.TensorSpec([None, 64]), tf.TensorSpec([], tf.bool)])
    def regroup(x, wrongly):
        return tf.cond(wrongly, lambda: tf.reshape(x, [tf.shape(x)[0], 8, 9]), lambda: x)

    assert regroup(tf.ones([2, 64]), False).shape == [2, 64]
    with pytest.raises(tf.errors.InvalidArgumentError, match="128 elements against 144"):
        regroup(tf.ones([2, 64]), True)


def test_a_loop_relaxes_a_size_that_only_tfmini_knew():
    @tf.function(input_signature=[tf.TensorSpec([None, 2, 3])])
    def widen(x):
        flat = tf.reshape(x, [tf.shape(x)[0], -1])
        body = lambda i, y: (i + 1, tf.concat([y, y], 1))
        return tf.while_loop(lambda i, y: i < 2, body, (0, flat))[1]

    assert widen(tf.ones([5, 2, 3])).shape == [5, 24]


def test_an_unconnected_source_has_no_gradient_through_control_flow():
    @tf.function
    def run(x, y):
        z = tf.cond(y > 0, lambda: x * 2, lambda: x + tf.stop_gradient(y))
        return tf.while_loop(lambda a, b: a < 9, lambda a, b: (a * 2, b * 2), (z, tf.floor(y)))[0]

    x, y = tf.constant(1.0), tf.constant(1.0)
    with tf.GradientTape() as tape:
        tape.watch([x, y])
        z = run(x, y)
    of_x, of_y = tape.gradient(z, [x, y])
    assert float(of_x) == 16 and of_y is None


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "traced"])
def test_jacobians(wrap):
    weights = tf.Variable(X.T)

    def jacobians(x):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            y = x @ weights
        return tape.jacobian(y, weights), tape.batch_jacobian(y, x)

    of_weights, of_rows = wrap(jacobians)(tf.constant(X))
    np.testing.assert_allclose(of_weights, np.einsum("bi,jk->bjik", X, np.eye(3)))
    np.testing.assert_allclose(of_rows, np.stack([X] * 3))


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "traced"])
def test_custom_gradient_in_a_loop_with_a_variable(wrap):
    scale = tf.Variable(3.0)

    @tf.custom_gradient
    def scaled(x):
        y = x * scale
        return y, lambda g, variables: (g * y, [g * 10])

    x = tf.constant(1.0)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = wrap(lambda x: tf.while_loop(lambda y: y < 5, lambda y: [scaled(y)], [x])[0])(x)
    assert [float(g) for g in tape.gradient(y, [x, scale])] == [27, 100]


def test_an_array_that_is_too_short_names_the_cure():
    write = tf.function(lambda i: tf.TensorArray(tf.int32, 2).write(i, 5).stack())
    assert write(tf.constant(1)).numpy().tolist() == [0, 5]
    for index in (2, -1):
        with pytest.raises(tf.errors.InvalidArgumentError, match=f"{index} .* dynamic_size"):
            write(tf.constant(index))


def test_loops_over_no_rows_and_over_strings():
    double = tf.function(lambda x: tf.map_fn(lambda y: y + y, x))
    assert double(tf.zeros([0, 2])).shape == [0, 2]
    assert double(tf.constant(["a", "b"])).numpy().tolist() == [b"aa", b"bb"]


def test_versions_of_a_growing_array_stay_apart():
    @tf.function
    def forks(x):
        array = tf.TensorArray(tf.float32, 0, dynamic_size=True)
        for i in range(4):
            array = array.write(i, x + i)
        left, right = array.write(4, x * 10), array.write(4, x * 20)
        return array.stack(), left.write(5, x).stack(), right.stack()

    x = tf.constant(1.0)
    with tf.GradientTape() as tape:
        tape.watch(x)
        found = forks(x)
    assert values(found) == ([1, 2, 3, 4], [1, 2, 3, 4, 10, 1], [1, 2, 3, 4, 20])
    assert float(tape.gradient(found, x)) == 3 * 4 + 10 + 1 + 20


@pytest.mark.parametrize("grows", [True, False])
@pytest.mark.engine("auto")  # "xla" would compile at each length
def test_the_gradient_of_a_long_list_takes_linear_memory(grows):
    @tf.function
    def total(x, n):
        array = tf.TensorArray(tf.float32, 0 if grows else n, grows, infer_shape=False)
        for i in tf.range(n):
            array = array.write(i, x * 2)
        return tf.reduce_sum(array.stack())

    def peak(n):
        x = tf.constant(1.0)
        tracemalloc.start()
        try:
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = total(x, tf.constant(n))
            assert float(tape.gradient(y, x)) == 2 * n
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    total(tf.constant(1.0), tf.constant(2))
    peak(2)
    assert peak(1600) < 6 * peak(400)


@pytest.mark.engine("xla")
def test_a_loop_that_the_host_drives_writes_large_carries_in_place(monkeypatch):
    @tf.function
    def scaled(x):
        return tf.map_fn(lambda row: row * tf.reduce_sum(tf.boolean_mask(row, row > 0.99)), x)

    table = np.random.default_rng(0).random((40, 2**13), np.float32)
    x, seed = tf.constant(table), tf.ones(table.shape) * 2
    copies, copy = [], xla._copy
    monkeypatch.setattr(xla, "_copy", lambda *args: copies.append(1) or copy(*args))
    donations, finish = [], xla.Executable._finish
    spy = lambda self, *args: donations.extend(self.donated) or finish(self, *args)
    monkeypatch.setattr(xla.Executable, "_finish", spy)
    sums = np.where(table > 0.99, table, 0).sum(1, keepdims=True)
    results = []
    for _ in range(2):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = scaled(x)
        results.append((y, tape.gradient(y, x, seed)))
    for y, gradient in results:
        np.testing.assert_allclose(y, table * sums, 1e-5)
        wanted = 2 * (sums + (table > 0.99) * table.sum(1, keepdims=True))
        np.testing.assert_allclose(gradient, wanted, 1e-5)
    assert len(donations) > 200 and len(copies) < 10
    assert (seed.numpy() == 2).all() and (x.numpy() == table).all()
