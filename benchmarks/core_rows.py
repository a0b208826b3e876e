"""Single ops: their overhead on a (2, 3, 4) tensor, and their speed on 50 MB."""

from __future__ import annotations

import functools
import timeit
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.harness import Row, Work

SMALL = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
IMAGES = {"float32": (16, 512, 512, 3), "uint8": (64, 512, 512, 3)}  # 50 MB each


def _images(dtype: str) -> np.ndarray:
    return np.random.default_rng(0).integers(0, 256, IMAGES[dtype], np.uint8).astype(dtype)


def _row(name: str, data: Any, in_tf: Any, in_jax: Any, *targets: float, **options: Any) -> Row:
    def program(tf: Any) -> Work:
        return functools.partial(in_tf(tf), tf.constant(data()))

    return Row(
        name, program, lambda: functools.partial(in_jax, jnp.asarray(data())), *targets, **options
    )


def _flip(tf: Any) -> Any:
    return lambda x: tf.reverse(tf.reshape(x, [tf.shape(x)[0], -1]), [1])


def _flip_in_jax(x: jax.Array) -> jax.Array:
    return jnp.flip(x.reshape(x.shape[0], -1), 1)


def _reverse_images(dtype: str, axis: int) -> Row:
    return _row(
        f"reverse of 50 MB, {dtype}, axis {axis}",
        lambda: _images(dtype),
        lambda tf: lambda x: tf.reverse(x, [axis]),
        lambda x: jnp.flip(x, axis),
        *(0.5, 0.5),
        warm_up=4,
        awaited=True,
    )


ROWS = [
    _row(
        "eager reverse",
        SMALL.copy,
        lambda tf: lambda x: tf.reverse(x, [1]),
        lambda x: jnp.flip(x, 1),
        0.3,
        1.25,
    ),
    _row("eager x + x", SMALL.copy, lambda tf: lambda x: x + x, lambda x: x + x, 0.6, 1.25),
    _row("eager reverse of a reshape by tf.shape", SMALL.copy, _flip, _flip_in_jax, 0.15, 1.0),
    _row(
        "the same as a tf.function with None sizes",
        SMALL.copy,
        lambda tf: tf.function(_flip(tf), input_signature=[tf.TensorSpec([None, None, 4])]),
        jax.jit(_flip_in_jax),
        *(0.15, 2.0),
    ),
    _row(
        "eager reshape of 50 MB",
        lambda: _images("float32"),
        lambda tf: lambda x: tf.reshape(x, [16, -1]),
        lambda x: x.reshape(16, -1),
        *(1.0, 0.01),
        warm_up=4,
        awaited=True,
    ),
    *(_reverse_images(dtype, axis) for dtype in IMAGES for axis in range(4)),
]


def notes() -> list[str]:
    import tfmini as tf

    def best(work: Work) -> float:
        return min(timeit.repeat(work, number=1, repeat=15))

    lines = []
    for dtype in IMAGES:
        source = _images(dtype)
        x, target = tf.constant(source), source.copy()
        copy = best(functools.partial(np.copyto, target, source))
        times = [best(lambda x=x, a=a: tf.reverse(x, [a]).block_until_ready()) for a in range(4)]
        ratios = ", ".join(f"{time / copy:.1f}" for time in times)
        lines.append(f"reverse of {dtype} along axes 0 to 3, over a warm memcpy: {ratios}")
    return lines
