"""Training steps: a dense network, a transformer and a convolutional network."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.harness import Row, Work

RATE = 0.01
_rng = np.random.default_rng(0)


def _weight(*shape: int) -> np.ndarray:
    return (_rng.standard_normal(shape) * np.prod(shape[:-1]) ** -0.5).astype(np.float32)


class Model(NamedTuple):
    weights: list[np.ndarray]
    x: np.ndarray
    labels: np.ndarray
    logits: Callable[..., Any]  # of (tf, weights, x)
    logits_in_jax: Callable[..., Any]  # of (weights, x)


DENSE = Model(
    [_weight(784, 128), _weight(128), _weight(128, 10), _weight(10)],
    _rng.random((64, 784), np.float32),
    _rng.integers(0, 10, 64, np.int32),
    lambda tf, w, x: tf.nn.relu(x @ w[0] + w[1]) @ w[2] + w[3],
    lambda w, x: jax.nn.relu(x @ w[0] + w[1]) @ w[2] + w[3],
)


def _transformer(tf: Any, weights: Any, x: Any) -> Any:
    def norm(x: Any) -> Any:
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        return (x - mean) * tf.math.rsqrt(variance + 1e-5)

    for q, k, v, out, up, down in (weights[:6], weights[6:12]):
        h = norm(x)
        q, k, v = (tf.transpose(tf.reshape(h @ w, [8, 64, 4, 32]), [0, 2, 1, 3]) for w in (q, k, v))
        mixed = tf.nn.softmax(tf.matmul(q, k, transpose_b=True) * 32**-0.5) @ v
        x += tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), [8, 64, 128]) @ out
        x += tf.nn.gelu(norm(x) @ up, approximate=True) @ down
    return norm(x) @ weights[12]


def _transformer_in_jax(weights: Any, x: Any) -> Any:
    def norm(x: Any) -> Any:
        return (x - x.mean(-1, keepdims=True)) * jax.lax.rsqrt(x.var(-1, keepdims=True) + 1e-5)

    for q, k, v, out, up, down in (weights[:6], weights[6:12]):
        h = norm(x)
        q, k, v = ((h @ w).reshape(8, 64, 4, 32).transpose(0, 2, 1, 3) for w in (q, k, v))
        mixed = jax.nn.softmax(q @ k.mT * 32**-0.5) @ v
        x += mixed.transpose(0, 2, 1, 3).reshape(8, 64, 128) @ out
        x += jax.nn.gelu(norm(x) @ up) @ down
    return norm(x) @ weights[12]


_LAYER = [(128, 128)] * 4 + [(128, 512), (512, 128)]
TRANSFORMER = Model(
    [_weight(*shape) for shape in [*_LAYER, *_LAYER, (128, 256)]],
    _rng.standard_normal((8, 64, 128), np.float32),
    _rng.integers(0, 256, (8, 64), np.int32),
    _transformer,
    _transformer_in_jax,
)


def _convolutional(tf: Any, weights: Any, x: Any) -> Any:
    for kernel, bias in (weights[:2], weights[2:4]):
        x = tf.nn.max_pool2d(tf.nn.relu(tf.nn.conv2d(x, kernel, 1, "SAME") + bias), 2, 2, "VALID")
    return tf.reshape(x, [tf.shape(x)[0], -1]) @ weights[4]


def _convolutional_in_jax(weights: Any, x: Any) -> Any:
    for kernel, bias in (weights[:2], weights[2:4]):
        x = jax.lax.conv_general_dilated(
            x, kernel, (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC")
        )
        x = jax.lax.reduce_window(
            jax.nn.relu(x + bias), -np.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID"
        )
    return x.reshape(len(x), -1) @ weights[4]


CONVOLUTIONAL = Model(
    [
        _weight(3, 3, 1, 16),
        _weight(16) / 9,
        _weight(3, 3, 16, 32),
        _weight(32) / 9,
        _weight(1568, 10),
    ],
    _rng.random((32, 28, 28, 1), np.float32),
    _rng.integers(0, 10, 32, np.int32),
    _convolutional,
    _convolutional_in_jax,
)


def _step(model: Model, compiled: bool, tf: Any) -> Work:
    weights = [tf.Variable(w) for w in model.weights]

    def step(x: Any, labels: Any) -> Any:
        with tf.GradientTape() as tape:
            logits = model.logits(tf, weights, x)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        for weight, gradient in zip(weights, tape.gradient(loss, weights)):
            weight.assign_sub(RATE * gradient)
        return loss, weights[0].read_value()

    return functools.partial(
        tf.function(step) if compiled else step, tf.constant(model.x), tf.constant(model.labels)
    )


def _step_in_jax(model: Model, compiled: bool) -> Work:
    def loss_of(weights: Any, x: Any, labels: Any) -> Any:
        logs = jax.nn.log_softmax(model.logits_in_jax(weights, x))
        return -jnp.take_along_axis(logs, labels[..., None], -1).mean()

    def update(weights: Any, x: Any, labels: Any) -> Any:
        loss, gradients = jax.value_and_grad(loss_of)(weights, x, labels)
        return loss, [weight - RATE * gradient for weight, gradient in zip(weights, gradients)]

    run = jax.jit(update) if compiled else update
    weights, batch = (
        [*map(jnp.asarray, model.weights)],
        (jnp.asarray(model.x), jnp.asarray(model.labels)),
    )

    def step() -> Any:
        loss, weights[:] = run(weights, *batch)
        return loss, weights[0]

    return step


def _session_step(model: Model, tf: Any) -> Work:
    v1 = tf.compat.v1
    with tf.Graph().as_default():
        x = v1.placeholder(tf.float32, [None, *model.x.shape[1:]])
        labels = v1.placeholder(tf.int32, [None])
        logits = model.logits(tf, [tf.Variable(w) for w in model.weights], x)
        loss = v1.losses.sparse_softmax_cross_entropy(labels, logits)
        step, session = v1.train.AdamOptimizer().minimize(loss), v1.Session()
        session.run(v1.global_variables_initializer())
    return lambda: session.run([loss, step], {x: model.x, labels: model.labels})[0]


def _row(name: str, model: Model, compiled: bool, *targets: float | None, warm_up: int) -> Row:
    works = (
        functools.partial(_step, model, compiled),
        functools.partial(_step_in_jax, model, compiled),
    )
    return Row(f"training step, {name}", *works, *targets, warm_up=warm_up)  # type: ignore[arg-type,misc]


ROWS = [
    _row("784-128-10 network, tf.function", DENSE, True, 0.6, 1.25, warm_up=500),
    _row("784-128-10 network, eagerly", DENSE, False, 0.6, None, warm_up=3000),
    Row(
        "training step, 784-128-10 network, Adam in Session.run",
        functools.partial(_session_step, DENSE),
        of_tensorflow=1.0,
        warm_up=500,
    ),
    _row("two-layer transformer", TRANSFORMER, True, 0.6, 1.15, warm_up=150),
    _row("convolutional network", CONVOLUTIONAL, True, 0.9, 1.0, warm_up=150),
]
