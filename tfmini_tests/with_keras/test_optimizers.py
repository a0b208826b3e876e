"""tfmini's own optimizers, where they meet Keras."""

import numpy as np
import pytest

import tfmini as tf
from tfmini import keras
from tfmini_tests.support import on_numpy, raises
from tfmini_tests.with_keras.models import X, Y, assert_same_weights, line


@pytest.fixture(autouse=True)
def _on_numpy():
    with on_numpy():
        yield


def step(optimizer, model):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((model(X) - Y) ** 2)
    weights = model.trainable_variables
    optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))


def test_they_stay_tfminis_on_plain_variables():
    assert keras.layers.Dense
    w, optimizer = tf.Variable(1.0), keras.optimizers.SGD(1)
    optimizer.apply([0.5], [w])
    assert type(optimizer) is tf.optimizers.SGD and float(w) == 0.5


def test_both_kinds_are_instances():
    adam = keras.optimizers.get("adamw")
    assert isinstance(adam, tf.optimizers.Adam) and not isinstance(adam, tf.optimizers.SGD)
    assert isinstance(keras.optimizers.Adagrad(), tf.optimizers.Optimizer)
    assert isinstance(tf.optimizers.SGD(), keras.Optimizer)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {"momentum": 0.5, "clipnorm": 0.1}),
        ("Adam", {"amsgrad": True, "use_ema": True, "gradient_accumulation_steps": 2}),
        ("AdamW", {"name": "mine"}),
        ("RMSprop", {"centered": True, "momentum": 0.5}),
    ],
)
def test_one_that_has_trained_goes_on_as_keras_would(name, options):
    ours = getattr(tf.optimizers, name)(0.5, **options)
    theirs = keras.optimizers.get({"class_name": name, "config": {"learning_rate": 0.5, **options}})
    w, v = ([tf.Variable([1.0, 2.0]), tf.Variable(3.0, name="bias")] for _ in range(2))
    for optimizer, weights in ((ours, w), (theirs, v)):
        optimizer.exclude_from_weight_decay(var_names=["bias"])
        for i in range(5):
            optimizer.apply([weight * i for weight in weights], weights)
            assert i != 2 or keras.optimizers.get(optimizer) is optimizer
    assert type(ours) is type(theirs)
    assert ours.get_config() | {"name": 0} == theirs.get_config() | {"name": 0}
    assert_same_weights(ours, theirs)
    np.testing.assert_allclose(w[0], v[0], rtol=1e-5)
    np.testing.assert_allclose(w[1], v[1], rtol=1e-5)


def test_compile_keeps_the_object_and_its_variables():
    rate = tf.Variable(0.5, dtype=tf.float64)
    model, optimizer = line(), tf.optimizers.SGD(rate, momentum=tf.constant(0.5))
    steps = optimizer.iterations
    model.compile(optimizer, "mse")
    rate.assign(0.0)
    model.fit(X, Y, 8, verbose=0)
    assert model.optimizer is optimizer and int(steps) == int(optimizer.iterations) == 2
    assert_same_weights(model, line())
    optimizer.learning_rate = 0.25
    assert float(rate) == 0.25
    with raises(ValueError, "`momentum` is a variable"):
        model.compile(tf.optimizers.SGD(momentum=rate), "mse")


@keras.saving.register_keras_serializable("tests")
def halving(step):
    return 0.25 / 2.0 ** tf.cast(step, tf.float32)


def test_a_function_of_the_step_trains_and_is_saved(tmp_path):
    model = line()
    model.compile(tf.optimizers.SGD(halving), "mse")
    model.fit(X, Y, 8, verbose=0)
    model.save(tmp_path / "line.keras")
    assert float(keras.models.load_model(tmp_path / "line.keras").optimizer.learning_rate) == 0.0625


def test_a_schedule_serves_before_and_after_a_config():
    schedule = keras.optimizers.schedules.ExponentialDecay(1.0, 1, 0.5)
    w, optimizer = tf.Variable(0.0), tf.optimizers.SGD(schedule)
    optimizer.apply([1.0], [w]), optimizer.apply([1.0], [w])
    config = keras.optimizers.serialize(optimizer)["config"]
    assert float(w) == -1.5 and float(tf.optimizers.SGD.from_config(config).learning_rate) == 1


def test_an_attribute_of_a_model_is_saved_with_it(tmp_path):
    def made():
        model = line()
        model.critic_optimizer = tf.optimizers.Adam(0.1)
        model.critic_optimizer.build(model.trainable_variables)
        return model

    model, other = made(), made()
    step(model.critic_optimizer, model)
    model.save_weights(tmp_path / "line.weights.h5")
    other.load_weights(tmp_path / "line.weights.h5")
    assert_same_weights(model.critic_optimizer, other.critic_optimizer)
    assert int(other.critic_optimizer.iterations) == 1


def test_a_subclass_keeps_its_methods_and_its_other_instances():
    class Doubling(tf.optimizers.SGD):
        def apply(self, grads, trainable_variables=None):
            super().apply([2 * g for g in grads], trainable_variables)

    w, early, late = tf.Variable(0.0), Doubling(1, momentum=0.5), Doubling(0.05)
    early.apply([1.0], [w])
    model, expected = line(), line()
    step(late, model), step(tf.optimizers.SGD(0.1), expected)
    assert_same_weights(model, expected)
    early.apply([tf.constant(1.0)], [w])
    assert type(late) is Doubling and float(w) == -5


def test_a_subclass_with_a_rule_is_keras_s():
    class Backwards(tf.optimizers.SGD):
        def update_step(self, gradient, variable, learning_rate):
            super().update_step(-gradient, variable, learning_rate)

    w = tf.Variable(0.0)
    Backwards(0.5).apply([tf.constant(1.0)], [w])
    assert float(w) == 0.5


def test_set_weights():
    w, optimizer = tf.Variable(0.0), tf.optimizers.SGD(1.0, 0.5)
    optimizer.build([w])
    optimizer.set_weights([np.array(7), np.array(1.0), np.array(4.0)])
    optimizer.apply([tf.constant(0.0)], [w])
    assert (float(w), int(optimizer.iterations)) == (2, 8)


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "traced"])
def test_a_checkpoint_restores_slots_that_come_later(wrap, tmp_path):
    def made():
        model = keras.Sequential([keras.layers.Dense(2), keras.layers.Dense(1)])
        return tf.train.Checkpoint(model=model, optimizer=tf.optimizers.Adam(0.1))

    first, second = made(), made()
    step(first.optimizer, first.model)
    status = second.restore(first.save(tmp_path / "state"))
    for each in (first, second):
        wrap(step)(each.optimizer, each.model)
    status.assert_consumed()
    assert_same_weights(first.model, second.model)
    assert_same_weights(first.optimizer, second.optimizer)
