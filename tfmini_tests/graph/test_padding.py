"""A None size costs a few programs, and their padding never shows."""

import os
import random

import numpy as np
import pytest

import tfmini as tf
from tfmini._engine import xla
from tfmini._graph.plan import buckets
from tfmini_tests.support import compiles, padded_at_once, raises, run_python, values

pytestmark = pytest.mark.engine("auto")
RNG = np.random.default_rng(0)
WIDTH = 4
W = tf.constant(RNG.normal(size=[WIDTH, WIDTH]))
SPEC = tf.TensorSpec([None, None, WIDTH], tf.float64)


def sequences(batch, length):
    return tf.constant(RNG.normal(size=[batch, length, WIDTH]))


def _recurrent(x):
    def step(state, row):
        return tf.tanh(state @ W + row)

    return tf.transpose(
        tf.scan(step, tf.transpose(x, [1, 0, 2]), tf.zeros_like(x[:, 0])), [1, 0, 2]
    )


def _size(x, axis):
    return tf.cast(tf.shape(x)[axis], x.dtype)


def _checked(x):
    tf.debugging.assert_less(tf.abs(x), tf.constant(1e9, x.dtype))
    return tf.debugging.check_numerics(x, "x")


# Each keeps the shape [batch, length, WIDTH].
PADDABLE = {
    "dense": lambda x: tf.nn.gelu(x @ W),
    "flattened": lambda x: tf.reshape(tf.tanh(tf.reshape(x, [-1, WIDTH]) @ W), tf.shape(x)),
    "statistics": lambda x: (x - tf.reduce_mean(x, [0, 1])) / (1 + tf.math.reduce_variance(x, 0)),
    "extremes": lambda x: x - tf.reduce_max(x, 1, True) + tf.reduce_min(x),
    "attention": lambda x: tf.nn.softmax(tf.einsum("bik,bjk->bij", x, x)) @ x,
    "reversed": lambda x: tf.reverse(x, [0]) + x[:, ::-1],
    "last": lambda x: x + x[-1] * x[:, -1, None],
    "sizes": lambda x: x * _size(x, 0) / _size(x, 1),
    "positions": lambda x: x + tf.cast(tf.range(tf.shape(x)[1]), x.dtype)[:, None],
    "running": lambda x: tf.cumsum(x, 1, reverse=True) / 4,
    "dropout": lambda x: tf.nn.dropout(x, 0.3),
    "noise": lambda x: x + tf.random.normal(tf.shape(x), dtype=x.dtype),
    "convolution": lambda x: tf.nn.conv1d(x, tf.stack([W, -W, W]) / 4, 1, "SAME"),
    "recurrent": _recurrent,
    "branch": lambda x: tf.cond(tf.shape(x)[0] > 2, lambda: x * 2, lambda: -x),
    "checked": _checked,
}
OTHERS = {
    "sorted": lambda x: tf.sort(x, 1),
    "rolled": lambda x: tf.concat([x[1:], x[:1]], 0),
    "regrouped": lambda x: tf.reshape(tf.transpose(x), tf.shape(x)),
    "capped": lambda x: x + tf.reduce_sum(x[:3]),
}
LAYERS = PADDABLE | OTHERS


def _training(names):
    total = tf.Variable(tf.zeros([WIDTH], tf.float64))

    @tf.function(input_signature=[SPEC])
    def step(x):
        with tf.GradientTape() as tape:
            tape.watch([x, W])
            y = x @ W
            for name in names:
                y = LAYERS[name](y)
            loss = tf.reduce_mean(tf.sin(y))
        return y, loss, *tape.gradient(loss, [x, W]), total.assign_add(tf.reduce_sum(y, [0, 1]))

    return step


def _compare(names):
    """The padded runs."""
    calls = [sequences(*sizes) for sizes in [(5, 6), (3, 7), (1, 4), (2, 1), (4, 5), (5, 6)]]
    tf.random.set_seed(1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(buckets.Buckets, "meanwhile", lambda *arguments: arguments[-1])
        expected = [*map(_training(names), calls)]
    tf.random.set_seed(1)
    with padded_at_once() as runs:
        found = [*map(_training(names), calls)]
    for ours, theirs in zip(tf.nest.flatten(found), tf.nest.flatten(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-9, 1e-11, err_msg=str(names))
    return runs


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_and_its_gradient(name):
    assert (len(_compare([name])) >= 2) == (name in PADDABLE)


@pytest.mark.parametrize("seed", range(6))
def test_random_programs(seed):
    assert _compare(random.Random(seed).choices([*PADDABLE], k=5))


def test_a_check_sees_the_true_rows_alone():
    count = tf.Variable(0)

    @tf.function(input_signature=[SPEC, tf.TensorSpec([], tf.int32)])
    def pick(x, at):
        count.assign_add(1)
        return tf.reduce_sum(x[at] + tf.gather(x, at, axis=1)[0])

    with padded_at_once() as runs:
        for batch in (6, 5, 4):
            pick(sequences(batch, 9), 3)
        with raises(tf.errors.InvalidArgumentError, "index 3", "(3, 9, 4)"):
            pick(sequences(3, 9), 3)
        pick(sequences(3, 9), 2)
    assert len(runs) == 3 and values(count) == 4


def test_sizes_that_do_not_fit_raise_as_before():
    add = tf.function(lambda x, y: x + y, [tf.TensorSpec([None])] * 2)
    with padded_at_once() as runs:
        for size in (6, 5, 4):
            add(tf.ones([size]), tf.ones([size]))
        assert values(add(tf.ones([1]), tf.ones([3]))) == [2, 2, 2]
        with raises(tf.errors.InvalidArgumentError, "(3,)", "(4,)"):
            add(tf.ones([3]), tf.ones([4]))
    assert len(runs) == 2


def test_one_program_serves_every_batch_size_and_a_steady_one_earns_its_own():
    weights = tf.constant(RNG.normal(size=[3, 3, 32, 32]).astype("f") / 20)

    @tf.function(input_signature=[tf.TensorSpec([None, 48, 48, 32])])
    def serve(x):
        for _ in range(10):
            x = tf.nn.relu(tf.nn.conv2d(x, weights, 1, "SAME"))
        return tf.reduce_mean(x, [1, 2])

    x, before = RNG.random([14, 48, 48, 32], "f"), xla.cache.compilations
    found = {size: serve(x[:size]) for size in [1, 2, *RNG.permutation(np.arange(3, 15))]}
    assert xla.cache.compilations == before + 1
    for size, each in found.items():
        np.testing.assert_allclose(each, found[14][:size], 1e-4, 1e-6)
    for _ in range(20):
        serve(x[:1])
    assert xla.cache.compilations == before + 2


def test_a_training_step_is_padded_from_its_second_length():
    weights = tf.Variable(tf.eye(64) / 2)

    @tf.function(reduce_retracing=True)
    def train(x):
        with tf.GradientTape() as tape:
            last = tf.scan(lambda state, row: tf.tanh(state @ weights + row), x[0], x[0, 0] * 0)
            loss = tf.reduce_sum(last[-1] ** 2)
        weights.assign_sub(1e-6 * tape.gradient(loss, weights))

    x = RNG.random([1, 128, 256, 64], "f")
    with compiles(2):
        for length in (70, 90, 128, 80, 100):
            train(x[:, :length])


_IN_TURNS = """
    import os, threading
    weights = tf.Variable(np.random.default_rng(0).normal(size=[3, 3, 32, 32]).astype("f") / 20)

    specs = tf.TensorSpec([None, 48, 48, 32]), tf.TensorSpec([None], tf.int32)

    @tf.function(input_signature=specs)
    def serve(x, channels):
        for _ in range(10):
            x = tf.nn.relu(tf.nn.conv2d(x, weights, 1, "SAME"))
        return tf.nn.sparse_softmax_cross_entropy_with_logits(channels, tf.reduce_mean(x, [1, 2]))

    x, channels = np.random.default_rng(1).random([14, 48, 48, 32], "f"), np.arange(14, dtype="i")
    want = [serve(x[:size], channels[:size]) for size in (1, 2, 14)][-1].numpy()

    def agrees(size):
        print(np.allclose(serve(x[:size], channels[:size]), want[:size], 1e-4), flush=True)

    agrees(13)
    print(any(each.name.startswith("tfmini turn") for each in threading.enumerate()), flush=True)
    try:
        serve(x[:12], np.where(channels[:12] == 10, 32, 0).astype("i"))
    except tf.errors.InvalidArgumentError as error:
        print("`labels`[10] is 32" in str(error), flush=True)
    if not (child := os.fork()):
        try:
            [*map(agrees, (9, 10, 11))]
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    threading.Thread(target=lambda: (threading.main_thread().join(), agrees(12))).start()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_turns_run_side_by_side_and_serve_a_fault_a_fork_and_a_thread_that_outlives_the_main():
    done = run_python(_IN_TURNS)
    assert done.stdout.split() == ["True"] * 7, done.stderr
