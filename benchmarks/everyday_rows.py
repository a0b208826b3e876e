"""Single eager ops at the sizes that people use, each with its result read into NumPy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.harness import Row, Work

MEAN = 0.75


def _floats(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def _ints(limit: int, *shape: int) -> np.ndarray:
    return np.random.default_rng(shape).integers(0, limit, shape, np.int32)


def _words(count: int) -> np.ndarray:
    return np.array([f"Word{k % 5000} and more".encode() for k in range(count)], object)


def _gradient(function: Callable[..., Any]) -> Callable[..., Any]:
    def run(tf: Any, *arguments: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(arguments)
            result = function(tf, *arguments)
        return tape.gradient(result, arguments)

    return run


def _op(name: str, function: Callable[..., Any], arrays: Callable[[], list[np.ndarray]]) -> Row:
    def program(tf: Any) -> Work:
        arguments = [tf.constant(array) for array in arrays()]
        return lambda: [np.asarray(each) for each in tf.nest.flatten(function(tf, *arguments))]

    return Row(f"op: {name}", program, None, 1.5, warm_up=20, turn=0.04, tolerance=1e-2)


ROWS = [
    _op("add broadcast", lambda tf, a, b: a + b, lambda: [_floats(512, 2048), _floats(2048)]),
    _op("tanh", lambda tf, a: tf.tanh(a), lambda: [_floats(512, 2048)]),
    _op("gelu", lambda tf, a: tf.nn.gelu(a), lambda: [_floats(512, 2048)]),
    _op("softmax", lambda tf, a: tf.nn.softmax(a), lambda: [_floats(512, 2048)]),
    _op("sum rows", lambda tf, a: tf.reduce_sum(a, 0), lambda: [_floats(2048, 1024)]),
    _op(
        "moments image",
        lambda tf, a: tf.nn.moments(a, [0, 1, 2]),
        lambda: [_floats(32, 32, 32, 64)],
    ),
    _op("argmax", lambda tf, a: tf.argmax(a, 1), lambda: [_floats(256, 8192)]),
    _op("cumsum", lambda tf, a: tf.cumsum(a, 1), lambda: [_floats(512, 2048)]),
    _op(
        "transpose", lambda tf, a: tf.transpose(a, [0, 2, 1, 3]), lambda: [_floats(16, 256, 8, 64)]
    ),
    _op(
        "concat",
        lambda tf, a, b: tf.concat([a, b], 1),
        lambda: [_floats(512, 1024), _floats(512, 1024)],
    ),
    _op(
        "pad",
        lambda tf, a: tf.pad(a, [[0, 0], [2, 2], [2, 2], [0, 0]], "REFLECT"),
        lambda: [_floats(8, 128, 128, 8)],
    ),
    _op(
        "gather",
        lambda tf, a, k: tf.gather(a, k),
        lambda: [_floats(30000, 128), _ints(30000, 64, 128)],
    ),
    _op(
        "segment sum",
        lambda tf, a, k: tf.math.unsorted_segment_sum(a, k, 5000),
        lambda: [_floats(50000, 32), _ints(5000, 50000)],
    ),
    _op("mask", lambda tf, a: tf.boolean_mask(a, a[:, 0] > 0), lambda: [_floats(100000, 8)]),
    _op("where indices", lambda tf, a: tf.where(a > 1), lambda: [_floats(1000, 1000)]),
    _op("sort", lambda tf, a: tf.sort(a), lambda: [_floats(200000)]),
    _op(
        "argsort rows",
        lambda tf, a: tf.gather(a, tf.argsort(a), batch_dims=1),
        lambda: [_floats(256, 1024)],
    ),
    _op("top k", lambda tf, a: tf.math.top_k(a, 40).values, lambda: [_floats(8, 50000)]),
    _op("unique", lambda tf, k: tf.unique(k).y, lambda: [_ints(20000, 500000)]),
    _op("bincount", lambda tf, k: tf.math.bincount(k), lambda: [_ints(1000, 1000000)]),
    _op("one hot", lambda tf, k: tf.one_hot(k, 1000), lambda: [_ints(1000, 2048)]),
    _op("matmul", lambda tf, a, b: a @ b, lambda: [_floats(512, 1024), _floats(1024, 1024)]),
    _op(
        "matmul one row",
        lambda tf, a, b: tf.matmul(a, b, transpose_b=True),
        lambda: [_floats(1, 768), _floats(20000, 768)],
    ),
    _op(
        "matmul batched",
        lambda tf, a, b: tf.einsum("bhqd,bhkd->bhqk", a, b),
        lambda: [_floats(8, 8, 128, 64), _floats(8, 8, 128, 64)],
    ),
    _op(
        "solve batched",
        lambda tf, a, b: tf.linalg.solve(a, b),
        lambda: [_floats(512, 16, 16) + 9 * np.eye(16, dtype="f"), _floats(512, 16, 4)],
    ),
    _op(
        "conv",
        lambda tf, a, w: tf.nn.conv2d(a, w, 1, "SAME"),
        lambda: [_floats(8, 56, 56, 64), _floats(3, 3, 64, 64) / 20],
    ),
    _op(
        "conv gradient",
        _gradient(lambda tf, a, w: tf.nn.conv2d(a, w, 1, "SAME")),
        lambda: [_floats(8, 28, 28, 64), _floats(3, 3, 64, 64) / 20],
    ),
    _op(
        "conv transpose",
        lambda tf, a, w: tf.nn.conv2d_transpose(a, w, [8, 56, 56, 32], 2),
        lambda: [_floats(8, 28, 28, 64), _floats(4, 4, 32, 64) / 20],
    ),
    _op(
        "depthwise",
        lambda tf, a, w: tf.nn.depthwise_conv2d(a, w, [1] * 4, "SAME"),
        lambda: [_floats(8, 56, 56, 96), _floats(3, 3, 96, 1)],
    ),
    _op(
        "depthwise gradient",
        _gradient(lambda tf, a, w: tf.nn.depthwise_conv2d(a, w, [1] * 4, "SAME")),
        lambda: [_floats(8, 28, 28, 96), _floats(3, 3, 96, 1)],
    ),
    _op(
        "max pool",
        lambda tf, a: tf.nn.max_pool2d(a, 3, 2, "SAME"),
        lambda: [_floats(8, 112, 112, 32)],
    ),
    _op(
        "avg pool",
        lambda tf, a: tf.nn.avg_pool2d(a, 3, 1, "SAME"),
        lambda: [_floats(8, 56, 56, 32)],
    ),
    _op("resize", lambda tf, a: tf.image.resize(a, [224, 224]), lambda: [_floats(4, 375, 500, 3)]),
    _op(
        "cross entropy",
        lambda tf, a, k: tf.nn.sparse_softmax_cross_entropy_with_logits(k, a),
        lambda: [_floats(256, 8000), _ints(8000, 256)],
    ),
    _op(
        "random normal",
        lambda tf, a: tf.abs(tf.random.normal(tf.shape(a))) < 99,
        lambda: [_floats(1024, 1024)],
    ),
    _op(
        "strings lower",
        lambda tf, s: tf.strings.length(tf.strings.lower(s)),
        lambda: [_words(50000)],
    ),
    _op(
        "strings join",
        lambda tf, s: tf.strings.length(tf.strings.join([s, s], "-")),
        lambda: [_words(50000)],
    ),
]
