"""One model of real size, by its name, trained or served through Keras on any backend."""

import json
import os
import resource
import statistics
import sys
import threading
import time

import numpy as np

if os.environ.get("KERAS_BACKEND") != "jax":
    import tensorflow as tf
import keras
from keras import applications, layers

keras.utils.set_random_seed(0)
rng, found = np.random.default_rng(0), {}


def timed(work, *arguments):
    start = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - start, result


def first_and_steady(call, result):
    first = [timed(call) for _ in range(30)]
    found["first 30"] = sum(seconds for seconds, _ in first), result(first[0][1])
    found["steady"] = statistics.median(timed(call)[0] for _ in range(15)), 0


def train(model, x, y, optimizer, loss):
    """By `fit`, whose steps are timed as its callbacks see them."""
    model.compile(optimizer, loss)
    ends, losses = [], []

    def note(_, logs):
        losses.append(float(logs["loss"]))
        ends.append(time.perf_counter())

    data, start = [np.concatenate([each] * 45) for each in (x, y)], time.perf_counter()
    noting = keras.callbacks.LambdaCallback(on_train_batch_end=note)
    model.fit(*data, len(x), verbose=0, shuffle=False, callbacks=[noting])
    found["first 30"] = ends[29] - start, losses[0]
    found["steady"] = statistics.median(np.diff(ends[29:])), 0


def pictures(count, side, channels=3):
    return rng.random((count, side, side, channels), "f")


def classify(network):
    model, labels = network(weights=None, input_shape=(128, 128, 3), classes=10), np.arange(8)
    rule = keras.optimizers.SGD(1e-3, 0.9)
    train(model, pictures(8, 128), labels, rule, "sparse_categorical_crossentropy")


def resnet():
    classify(applications.ResNet50)


def mobilenet():
    classify(applications.MobileNetV2)


def autoencoder():
    x = given = keras.Input([28, 28, 1])
    for width in (32, 64):
        x = layers.Conv2D(width, 3, 2, "same", activation="relu")(x)
    x = layers.Dense(7 * 7 * 64, "relu")(layers.Dense(16)(layers.Flatten()(x)))
    x = layers.Reshape([7, 7, 64])(x)
    for width in (64, 32):
        x = layers.Conv2DTranspose(width, 3, 2, "same", activation="relu")(x)
    model, digits = keras.Model(given, layers.Conv2D(1, 3, 1, "same")(x)), pictures(128, 28, 1)
    train(model, digits, digits, "adam", "mse")


def transformer():
    words = keras.Input([64], dtype="int32")
    x = layers.Embedding(1000, 256)(words)
    for _ in range(8):
        attended = layers.MultiHeadAttention(4, 64, dropout=0.1)(x, x)
        x = layers.LayerNormalization()(x + attended)
        x = layers.LayerNormalization()(x + layers.Dense(256)(layers.Dense(1024, "gelu")(x)))
    model = keras.Model(words, layers.Dense(1)(layers.GlobalAveragePooling1D()(x)))
    train(model, rng.integers(0, 1000, (16, 64)), np.full((16, 1), 9, "f"), "adam", "mse")


def table():
    stack = layers.Embedding(500_000, 64, "zeros"), layers.Flatten(), layers.Dense(1)
    model = keras.Sequential([keras.Input([8], dtype="int32"), *stack])
    train(model, rng.integers(0, 500_000, (32, 8)), np.ones((32, 1), "f"), "adagrad", "mse")


def lengths():
    stack = layers.Embedding(1000, 64), layers.LSTM(64), layers.Dense(1)
    model = keras.Sequential([keras.Input([None], dtype="int32"), *stack])
    model.compile("adam", "mse")
    texts = [rng.integers(1, 1000, (32, n), "int32") for n in rng.integers(20, 120, 50)]
    batches = tf.data.Dataset.from_generator(
        lambda: ((text, np.ones((32, 1), "f")) for text in texts),
        output_signature=(tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([None, 1])),
    )
    seconds, fitted = timed(lambda: model.fit(batches, epochs=4, verbose=0, shuffle=False))
    found["all"] = seconds, fitted.history["loss"][0]


def predictions():
    model, x = applications.ResNet50(weights=None, classifier_activation=None), pictures(8, 224)
    first_and_steady(lambda: model.predict_on_batch(x), lambda scores: float(abs(scores).sum()))


def threads():
    stack = [layers.Conv2D(32, 3, activation="relu") for _ in range(6)]
    model = keras.Sequential([keras.Input([64, 64, 3]), *stack, layers.GlobalAveragePooling2D()])
    x, answers = pictures(1, 64), []

    def request():
        thread = threading.Thread(target=lambda: answers.append(model.predict_on_batch(x)))
        thread.start()
        thread.join()

    seconds = statistics.median(timed(request)[0] for _ in range(600))
    found["steady"] = seconds, float(answers[-1].sum())


def sizes():
    options = {"input_shape": (96, 96, 3), "classes": 10, "classifier_activation": None}
    model, x = applications.MobileNetV2(weights=None, **options), pictures(20, 96)
    calls = [timed(model.predict_on_batch, x[:size]) for size in rng.integers(1, 21, 150)]
    found["all"] = sum(t for t, _ in calls), sum(float(abs(scores).sum()) for _, scores in calls)


globals()[sys.argv[1]]()
found["peak"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, 0
print(json.dumps(found))
