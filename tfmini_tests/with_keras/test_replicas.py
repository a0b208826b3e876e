"""Optimizers under MirroredStrategy."""

import numpy as np

import tfmini as tf
from tfmini_tests.training import test_distribute
from tfmini_tests.training.test_distribute import Dataset, batch, modes

strategy, turns = test_distribute.strategy, test_distribute.turns


def train(strategy, rows, wrap):
    """An embedding and a dense layer under Adam, on batches of 8."""
    random = np.random.default_rng(0)
    data = random.integers(0, 5, rows), random.normal(size=rows).astype("float32")
    with strategy.scope():
        table = tf.Variable(random.normal(size=(5, 3)).astype("float32"))
        weights = tf.Variable([0.5, -1.0, 2.0])
        optimizer = tf.optimizers.Adam(0.1)

    def step(ids, y):
        with tf.GradientTape() as tape:
            errors = (tf.reduce_sum(tf.gather(table, ids) * weights, 1) - y) ** 2
            loss = tf.nn.compute_average_loss(errors, global_batch_size=8)
        optimizer.apply_gradients(zip(tape.gradient(loss, [table, weights]), [table, weights]))
        return loss

    run = wrap(lambda each: strategy.reduce("SUM", strategy.run(step, args=each), None))
    batches = strategy.experimental_distribute_dataset(Dataset.from_tensor_slices(data).batch(8))
    losses = [float(run(each)) for each in batches]
    return np.concatenate([losses, table.numpy().ravel(), weights, [int(optimizer.iterations)]])


@modes
def test_training_matches_one_device(strategy, wrap, turns):
    expected = train(tf.distribute.get_strategy(), 18, tf.function)
    np.testing.assert_allclose(train(strategy, 18, wrap), expected, rtol=1e-4)
    assert len(turns) == (wrap is tf.function)  # the last batch, of two rows


@modes
def test_variables_made_in_the_first_step(strategy, wrap):
    with strategy.scope():
        made, optimizer = [], tf.optimizers.SGD(1.0)

    def step(x):
        if not made:
            made.append(tf.Variable(tf.random.normal([]) * 0 + 1))
        optimizer.apply_gradients([(tf.reduce_sum(x), made[0])])

    run = wrap(lambda x: strategy.run(step, (x,)))
    run(batch(strategy, 4)), run(batch(strategy, 4))
    assert [float(v) for v in made] == [-11]


def test_a_function_is_traced_again_for_a_step(strategy):
    with strategy.scope():
        v, optimizer = tf.Variable(0.0), tf.optimizers.SGD(1.0)
    descend = tf.function(lambda g: optimizer.apply_gradients([(g, v)]))
    descend(tf.constant(1.0))
    strategy.run(lambda: descend(tf.constant(1.0)))
    descend(tf.constant(1.0))
    assert float(v) == -6
