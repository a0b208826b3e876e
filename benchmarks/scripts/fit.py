"""Six epochs of Model.fit on 4,000 examples, for four kinds of model."""

import json
import statistics
import time

import numpy as np
from tensorflow import keras

layers, rng = keras.layers, np.random.default_rng(0)
labels = rng.integers(0, 10, 4000)
stripes = np.sin(labels[:, None, None, None] * np.arange(28)[:, None] / 4, dtype="f")
pixels, words = rng.random((4000, 28, 28, 1), "f") + stripes, rng.integers(0, 500, (4000, 32))
words[:, ::2] = labels[:, None]


def attention():
    ids = keras.Input([32], dtype="int32")
    x = layers.Embedding(500, 32)(ids)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 16)(x, x))
    return [keras.Model(ids, x), layers.GlobalAveragePooling1D()]


def convolutional():
    first, second = (layers.Conv2D(16, 3, activation="relu") for _ in range(2))
    between = layers.BatchNormalization(), layers.MaxPool2D()
    return [first, *between, second, layers.GlobalAveragePooling2D()]


MODELS = {
    "dense": (pixels, [layers.Flatten(), layers.Dense(128, "relu")]),
    "convolutional": (pixels, convolutional()),
    "LSTM": (words, [layers.Embedding(500, 32), layers.LSTM(32)]),
    "attention": (words, attention()),
}
found = {}
for name, (x, stack) in MODELS.items():
    model = keras.Sequential([keras.Input(x.shape[1:]), *stack, layers.Dense(10, "softmax")])
    model.set_weights(
        [w if w.ndim < 2 else rng.normal(0, 0.05, w.shape) for w in model.get_weights()]
    )
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    times, losses = [], []
    for _ in range(6):
        start = time.perf_counter()
        losses += model.fit(x, labels, verbose=0, shuffle=False).history["loss"]
        times.append(time.perf_counter() - start)
    found[f"first {name}"] = times[0], losses[0]
    found[f"later {name}"] = statistics.median(times[1:]), losses[-1]
print(json.dumps(found))
