"""Mistakes with None sizes in layers, losses and metrics."""

import numpy as np
import pytest

import tfmini as tf

X = np.ones([10, 3, 2], np.float32)


def layer(**methods):
    return type("Mine", (tf.keras.layers.Layer,), methods)()


@pytest.mark.parametrize(
    "call",
    [
        lambda self, x: tf.reshape(x, [x.shape[0] * x.shape[1], -1]),
        lambda self, x: x * np.ones(x.shape),
        lambda self, x: x / float(tf.keras.backend.int_shape(x)[0]),
    ],
)
def test_in_a_call(call):
    with pytest.raises(TypeError, match=r"tf.shape\(x\)\[0\]"):
        layer(call=call)(tf.keras.Input([3, 2]))


def test_in_build_and_in_what_it_kept():
    def build(self, input_shape):
        self.scale = self.add_weight([int(input_shape[1])])

    with pytest.raises(TypeError, match=r"axis 1 of the layer's input.*tf.shape\(inputs\)\[1\]"):
        layer(build=build, call=lambda self, x: x)(tf.keras.Input([None, 2]))

    class Kept(tf.keras.layers.Layer):
        def build(self, input_shape):
            self.steps = input_shape[1]

        def call(self, x):
            return x / (self.steps + 1)

    with pytest.raises(TypeError, match=r"tf.shape\(inputs\)\[1\]"):
        Kept()(tf.keras.Input([None, 2]))


@pytest.mark.parametrize("role", ["loss", "metric"])
def test_in_fit(role):
    def weighted(want, got):
        return tf.reduce_mean(np.ones(want.shape.as_list(), "float32") * (want - got), -1)

    model = tf.keras.Sequential([tf.keras.Input([3, 2]), tf.keras.layers.Dense(2)])
    loss, metrics = (weighted, []) if role == "loss" else ("mse", [weighted])
    model.compile("sgd", loss, metrics=metrics)
    with pytest.raises(TypeError, match=r"tf.shape\(want\)\[0\]"):
        model.fit(X, X, 4, verbose=0)


def test_in_a_lambda():
    with pytest.raises(NotImplementedError, match=r"tf.shape\(x\)\[1\]"):
        tf.keras.layers.Lambda(lambda x: x / float(x.shape[1]))(tf.keras.Input([None, 2]))
