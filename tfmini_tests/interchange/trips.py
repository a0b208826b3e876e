"""What a model answers, in a form that compares across libraries and keeps as JSON."""

import numpy as np


def answers(tf, module, inputs):
    found, trained = [], list(getattr(module, "trained", ()))
    for given in inputs:
        with tf.GradientTape(watch_accessed_variables=bool(trained)) as tape:
            results = tf.nest.flatten(module.serve(tf.constant(given)))
        found += [*results, *(tape.gradient(results, trained) if trained else ())]
    return [tf.convert_to_tensor(x).numpy().tolist() for x in found]


def assert_alike(found, expected):
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(np.array(a), np.array(b), 1e-3, 1e-4, strict=True)


def keras_run(tf):
    """A model and an optimizer, neither of which has its variables yet."""

    class Net(tf.keras.Model):
        def __init__(self):
            super().__init__()
            self.hidden, self.norm = tf.keras.layers.Dense(2), tf.keras.layers.BatchNormalization()

        def call(self, x):
            return self.norm(self.hidden(x), training=True)

    return Net(), tf.keras.optimizers.Adam(0.1)


def keras_step(tf, model, optimizer):
    x = tf.constant([[1.0, 2.0], [0.0, -1.0], [3.0, 1.0]])
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum((model(x) - x) ** 2) + tf.reduce_sum(model.hidden.bias)
    optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
