"""Shapes that change on every call, and a loop."""

from __future__ import annotations

import functools
import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.harness import Row, Work

WIDTH = 32
_rng = np.random.default_rng(0)


def _normal(*shape: int, scale: float = 1.0) -> np.ndarray:
    return _rng.standard_normal(shape, np.float32) * np.float32(scale)


PROJECTIONS = [_normal(WIDTH, WIDTH, scale=0.2) for _ in range(4)]
# 512 shapes, of which the warm-up and the nine turns take 9 + 9 * 55: none comes twice.
SEQUENCES = [_normal(batch, length, WIDTH) for batch in range(1, 9) for length in range(8, 72)]
_rng.shuffle(SEQUENCES)  # type: ignore[arg-type]


def _attention(mode: str, tf: Any) -> Work:
    weights = [tf.Variable(w) for w in PROJECTIONS]

    def block(x: Any) -> Any:
        batch, length = tf.shape(x)[0], tf.shape(x)[1]
        q, k, v = (
            tf.transpose(tf.reshape(x @ w, [batch, length, 4, 8]), [0, 2, 1, 3])
            for w in weights[:3]
        )
        mixed = tf.nn.softmax(tf.matmul(q, k, transpose_b=True) * 8**-0.5) @ v
        return (
            tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), [batch, length, WIDTH]) @ weights[3] + x
        )

    def gradient(x: Any) -> Any:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(block(x)))
        return tape.gradient(loss, weights)

    work = gradient if mode == "gradient" else block
    if mode != "eager":
        work = tf.function(work, input_signature=[tf.TensorSpec([None, None, WIDTH])])
    inputs = iter([tf.constant(x) for x in SEQUENCES])
    return lambda: work(next(inputs))


def _attention_in_jax(mode: str) -> Work:
    def block(weights: Any, x: Any) -> Any:
        q, k, v = ((x @ w).reshape(*x.shape[:2], 4, 8).transpose(0, 2, 1, 3) for w in weights[:3])
        mixed = jax.nn.softmax(q @ k.mT * 8**-0.5) @ v
        return mixed.transpose(0, 2, 1, 3).reshape(x.shape) @ weights[3] + x

    work: Any = jax.grad(lambda w, x: jnp.mean(block(w, x) ** 2)) if mode == "gradient" else block
    work, inputs = work if mode == "eager" else jax.jit(work), iter(SEQUENCES)
    weights = [jnp.asarray(w) for w in PROJECTIONS]
    return lambda: work(weights, jnp.asarray(next(inputs)))


STEPS, CELL = _normal(200, 16, WIDTH), [_normal(WIDTH, WIDTH, scale=0.15) for _ in range(2)]


def _rnn(tf: Any) -> Work:
    weights = [tf.Variable(w) for w in CELL]

    @tf.function(input_signature=[tf.TensorSpec([None, None, WIDTH])])
    def loss_and_gradient(x: Any) -> Any:
        def step(t: Any, h: Any) -> Any:
            return t + 1, tf.tanh(x[t] @ weights[0] + h @ weights[1])

        with tf.GradientTape() as tape:
            h = tf.while_loop(lambda t, _: t < tf.shape(x)[0], step, (0, tf.zeros_like(x[0])))[1]
            loss = tf.reduce_mean(h * h)
        return loss, tape.gradient(loss, weights)

    return functools.partial(loss_and_gradient, tf.constant(STEPS))


def _rnn_in_jax() -> Work:
    def loss(weights: Any, x: Any) -> Any:
        def step(h: Any, row: Any) -> Any:
            return jnp.tanh(row @ weights[0] + h @ weights[1]), None

        return jnp.mean(jax.lax.scan(step, jnp.zeros_like(x[0]), x)[0] ** 2)

    return functools.partial(
        jax.jit(jax.value_and_grad(loss)), [*map(jnp.asarray, CELL)], jnp.asarray(STEPS)
    )


FEATURES, HEAD = _normal(256, WIDTH), _normal(WIDTH, 10, scale=0.2)
LABELS = [
    np.where(_rng.random(256) < _rng.random(), _rng.integers(0, 10, 256), -1) for _ in range(500)
]


def _masked_loss(tf: Any) -> Work:
    head, x = tf.Variable(HEAD), tf.constant(FEATURES)

    @tf.function
    def loss_and_gradient(x: Any, labels: Any) -> Any:
        with tf.GradientTape() as tape:
            kept = labels >= 0
            logits = tf.boolean_mask(x @ head, kept)
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(
                tf.boolean_mask(labels, kept), logits
            )
            loss = tf.reduce_sum(losses) / 256
        return loss, tape.gradient(loss, head)

    labels = itertools.cycle([tf.constant(each) for each in LABELS])
    return lambda: loss_and_gradient(x, next(labels))


ROWS = [
    *(
        Row(
            f"attention at unseen shapes, {name}",
            functools.partial(_attention, mode),
            functools.partial(_attention_in_jax, mode),
            of_tensorflow=1.0,
            warm_up=8,
            calls=55,
            jax_calls=1,
            awaited=True,
        )
        for mode, name in (
            ("function", "tf.function"),
            ("eager", "eagerly"),
            ("gradient", "with its gradient"),
        )
    ),
    Row("RNN of 200 steps, loss and gradient", _rnn, _rnn_in_jax, 0.5, 1.5, warm_up=5),
    Row(
        "masked loss and gradient, a new mask each call",
        _masked_loss,
        None,
        1.0,
        warm_up=20,
        calls=50,
        awaited=True,
    ),
]
