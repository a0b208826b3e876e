"""Keras models as pure functions, each exported once for all sizes."""

import jax
import numpy as np
import pytest

import tfmini as tf

RNG = np.random.default_rng(0)


def stack(shape, *layers, dtype="float32"):
    return tf.keras.Sequential([tf.keras.Input(shape, dtype=dtype), *layers])


def attention(layers):
    words = tf.keras.Input([None], dtype="int32")
    x = layers.Embedding(9, 8, mask_zero=True)(words)
    x = layers.MultiHeadAttention(2, 4, dropout=0.5)(x, x, use_causal_mask=True)
    return tf.keras.Model(words, layers.GlobalAveragePooling1D()(layers.LayerNormalization()(x)))


MODELS = {
    "dense": lambda L: stack([2, 3], L.Flatten(), L.Dense(4, "gelu"), L.Dropout(0.5), L.Softmax()),
    "pictures": lambda L: stack(
        [8, 8, 3],
        *(L.Conv2D(4, 3, 2, "same"), L.BatchNormalization(), L.DepthwiseConv2D(2), L.MaxPool2D()),
        *(L.Conv2DTranspose(5, 3, 2), L.UpSampling2D(), L.AveragePooling2D(2), L.Flatten()),
    ),
    "any size": lambda L: stack(
        [None, None, 3], L.Conv2D(4, 3, padding="same"), L.Conv2D(2, 1), L.GlobalMaxPool2D()
    ),
    "recurrent": lambda L: stack(
        [None],
        L.Embedding(9, 4, mask_zero=True),
        L.Bidirectional(L.LSTM(3, return_sequences=True)),
        L.GRU(2),
        dtype="int32",
    ),
    "causal": lambda L: stack([None, 2], L.Conv1D(3, 3, padding="causal"), L.Dense(1)),
    "attention": attention,
}


@pytest.mark.parametrize("name", MODELS)
def test_one_module_serves_every_size_and_gradients_are_the_tapes(name):
    model = MODELS[name](tf.keras.layers)
    spec = tf.TensorSpec(model.input_shape, model.inputs[0].dtype)
    apply, state = tf.to_jax(model, spec)
    assert {weight.path for weight in model.weights} <= state.keys()
    platforms = "cpu", "cuda", "tpu"
    module = jax.export.export(jax.jit(apply), platforms=platforms)(state, *apply.specs)
    for size in (1, 5):
        x = RNG.uniform(1, 9, [n or size for n in spec.shape]).astype(spec.dtype.name)
        np.testing.assert_allclose(module.call(state, x)[0], model(x), 1e-4, 1e-5)
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(tf.sin(model(x)))
    found = jax.jit(jax.grad(lambda state: jax.numpy.sin(apply(state, x)[0]).sum(), allow_int=True))
    found = found(state)
    for weight, slope in zip(model.trainable_weights, tape.gradient(loss, model.trainable_weights)):
        np.testing.assert_allclose(found[weight.path], tf.convert_to_tensor(slope), 1e-3, 1e-4)


@pytest.mark.parametrize("name", ["dense", "pictures", "attention"])
def test_training_moves_the_state_and_not_the_model(name):
    model = MODELS[name](tf.keras.layers)
    spec = tf.TensorSpec(model.input_shape, model.inputs[0].dtype)
    apply, state = tf.to_jax(model, spec, training=True)
    module = jax.export.export(jax.jit(apply))(state, *apply.specs)
    x = RNG.uniform(1, 9, [n or 4 for n in spec.shape]).astype(spec.dtype.name)
    for _ in range(2):
        found, state = module.call(state, x)
        np.testing.assert_allclose(found, model(x, training=True), 1e-4, 1e-5)
    for weight in model.weights:
        np.testing.assert_allclose(state[weight.path], weight, 1e-4, 1e-5)
