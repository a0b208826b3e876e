"""Checks of values survive compilation, and a call that fails changes no state."""

import numpy as np
import pytest

import tfmini as tf
from tfmini_tests.support import compiles, on_numpy, raises, values

InvalidArgumentError = tf.errors.InvalidArgumentError


def asserted(x, i):
    tf.debugging.assert_less(i, 3, message="too far")
    return x


# Each passes for i = 1. With the value beside it, it fails and names that value.
CHECKS = {
    "gather": (lambda x, i: tf.gather(x, [0, i]), 77),
    "negative gather": (lambda x, i: tf.gather(x, i), -1),
    "gather_nd": (lambda x, i: tf.gather_nd(x, [[i]]), 77),
    "subscript": (lambda x, i: x[i], -77),
    "scatter": (lambda x, i: tf.tensor_scatter_nd_add(x, [[i]], [1]), 77),
    "floor division": (lambda x, i: x // i, 0),
    "remainder": (lambda x, i: x % i, 0),
    "assertion": (asserted, 77),
}
WAYS = {
    "eager": lambda body: body,
    "function": lambda body: tf.function(body),
    "jit_compile": lambda body: tf.function(body, jit_compile=True),
    "found by the executable": lambda body: tf.function(lambda x, i: body(x, i + 0)),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", CHECKS)
def test_a_bad_value_raises(name, way):
    tf.config.set_engine("xla")
    body, bad = CHECKS[name]
    function, x = WAYS[way](body), tf.constant([4, 5, 6])
    with on_numpy():
        expected = values(body(x, tf.constant(1)))
    with raises(InvalidArgumentError, str(bad) if bad else "zero"):
        function(x, tf.constant(bad))
    assert values(function(x, tf.constant(1))) == expected


def test_a_64_bit_value_is_reported_whole_with_the_users_line():
    @tf.function(jit_compile=True)
    def pick(x, i):
        return tf.gather(x, i + 1)

    with raises(InvalidArgumentError, str(2**60 + 1), "return tf.gather(x, i + 1)"):
        pick(tf.ones([3]), tf.constant(2**60))


def test_the_first_failure_in_program_order_is_reported():
    function = tf.function(lambda x, i: (x[i + 10], x[i + 20]), jit_compile=True)
    with raises(InvalidArgumentError, "11"):
        function(tf.ones([3]), tf.constant(1))


def test_an_unused_op_does_not_raise():
    function = tf.function(lambda x, i: [tf.gather(x, i), x][1])
    assert values(function(tf.ones([1]), tf.constant(5))) == [1]


@pytest.mark.parametrize("size", [3, 2**19], ids=["small", "updated in place"])
@pytest.mark.parametrize("cut", [False, True], ids=["one piece", "cut"])
@pytest.mark.parametrize("engine", ["numpy", "xla"])
def test_a_failed_call_changes_no_variable(size, cut, engine):
    dense, sparse = tf.Variable(tf.zeros([size])), tf.Variable(tf.zeros([size]))

    @tf.function
    def step(i):
        dense.assign_add(tf.ones([size]))
        sparse.scatter_nd_add([[0]], [1.0])
        table = tf.range(tf.cast(dense[0], tf.int32) + 2) if cut else tf.range(3)
        return tf.gather(table, i + 0)

    with on_numpy() if engine == "numpy" else tf.device("CPU:0"):
        for count in (1, 2):
            step(tf.constant(0))
            with pytest.raises(InvalidArgumentError):
                step(tf.constant(99))
            assert (dense.numpy()[-1], sparse.numpy()[0]) == (count, count)


def test_a_failed_call_leaves_the_random_stream_where_it_was():
    generator = tf.random.Generator.from_seed(1)
    draw = tf.function(lambda i: generator.normal([3])[i + 0])
    with pytest.raises(InvalidArgumentError):
        draw(tf.constant(5))
    expected = tf.random.Generator.from_seed(1).normal([3])[0]
    np.testing.assert_allclose(draw(tf.constant(0)), expected, rtol=1e-5)


def test_a_misfit_found_in_the_call_changes_no_variable():
    count = tf.Variable(0)

    @tf.function(input_signature=[tf.TensorSpec([None])])
    def step(x):
        count.assign_add(1)
        return tf.reshape(x, [2, 2])

    with pytest.raises(InvalidArgumentError):
        step(tf.ones([3]))
    assert values(count) == 0


@pytest.mark.parametrize("name", CHECKS)
def test_with_checks_off_nothing_raises(name):
    body, bad = CHECKS[name]
    x, i = tf.constant([4, 5, 6]), tf.constant(bad)
    tf.config.set_runtime_checks(False)
    with on_numpy():
        assert tf.function(body)(x, i).shape == body(x, tf.constant(1)).shape


def test_checks_can_be_turned_off_and_on_for_a_compiled_function():
    function = tf.function(lambda x, i: tf.gather(x, i + 0), jit_compile=True)
    x, i = tf.ones([3]), tf.constant(5)
    with compiles(2):
        for _ in range(2):
            tf.config.set_runtime_checks(False)
            function(x, i)
            tf.config.set_runtime_checks(True)
            with pytest.raises(InvalidArgumentError):
                function(x, i)
    with raises(TypeError, "'no'"):
        tf.config.set_runtime_checks("no")
