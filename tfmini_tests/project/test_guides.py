"""Short programs of the kinds that introductions to TensorFlow teach."""

import numpy as np

import tfmini as tf


def test_python_runs_once_for_each_kind_of_argument():
    traces = []

    @tf.function
    def twice(x):
        traces.append(x.dtype if tf.is_tensor(x) else x)
        return x + x

    results = [twice(x).numpy() for x in (tf.constant(1), tf.constant(2), tf.constant("a"), 3, 4)]
    assert results == [2, 4, b"aa", 6, 8]
    assert traces == [tf.int32, tf.string, 3, 4]


def test_a_hessian_solves_a_quadratic_in_one_newton_step():
    point = tf.Variable([5.0, -3.0])
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            height = (point[0] - 1) ** 2 + 4 * (point[0] + point[1]) ** 2
        slope = inner.gradient(height, point)
    point.assign_sub(tf.linalg.solve(outer.jacobian(slope, point), slope[:, None])[:, 0])
    np.testing.assert_allclose(point, [1, -1], atol=1e-5)


def test_a_recurrence_collects_its_states_for_any_length():
    @tf.function(input_signature=[tf.TensorSpec([None, None])])
    def running_total(rows):
        states, state = tf.TensorArray(tf.float32, tf.shape(rows)[1]), tf.zeros_like(rows[:, 0])
        for t in tf.range(tf.shape(rows)[1]):
            state += rows[:, t]
            states = states.write(t, state)
        return tf.transpose(states.stack())

    for shape in [(2, 3), (1, 5)]:
        np.testing.assert_array_equal(running_total(tf.ones(shape)), np.ones(shape).cumsum(1))
    assert running_total.experimental_get_tracing_count() == 1


def test_a_function_adds_up_what_a_generator_yields():
    @tf.function
    def distance(pairs):
        total = tf.constant(0)
        for a, b in pairs:
            total += tf.abs(a - b)
        return total

    pairs = tf.data.Dataset.from_generator(lambda: [(1, 4), (5, 3)], (tf.int32, tf.int32))
    assert int(distance(pairs)) == 5


def test_a_session_descends_a_gradient():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        x, centre = tf.compat.v1.placeholder(tf.float32, [None]), tf.Variable(0.0)
        (slope,) = tf.gradients(tf.reduce_mean((x - centre) ** 2), [centre])
        update = centre.assign_sub(0.25 * slope)
        session.run(centre.initializer)
        assert [session.run(update, {x: [2, 6]}) for _ in range(3)] == [2, 3, 3.5]
