"""Activations, softmax, losses and the other parts of layers."""

import numpy as np

from tfmini_tests.op_table import ANY, FLOAT, NUMBER, REAL, WHOLE, Row, array, call
from tfmini_tests.op_table.rows._math import MORE_DTYPES

LOGITS = array([[-1.5, 0, 2], [7, 0.5, -3]])
ONE_HOT = array([[0.0, 1, 0], [0.5, 0, 0.5]])
IMAGES = array(np.arange(32).reshape(1, 2, 4, 4) / 4)


def activation(name, dtypes=FLOAT, keywords=lambda r: {}, samples=(), **options):
    def draw(r):
        return call(r.tensor(r.dtype(dtypes), low=-8, high=8, special=0.08), **keywords(r))

    return Row(f"nn.{name}", draw, samples=[call(LOGITS), *samples], **options)


def draw_softmax(r):
    x = r.tensor(r.dtype(FLOAT), r.shape(not r.chance(0.03)), special=0.02)
    return call(x) if r.chance(0.4) else call(x, r.axis(x.ndim))


def draw_sparse_entropy(r):
    logits = r.tensor(r.dtype(FLOAT), r.shape(1))
    shape = r.shape() if r.chance(0.04) else logits.shape[:-1]
    low, high = (-1, logits.shape[-1]) if r.chance(0.06) else (0, max(logits.shape[-1] - 1, 0))
    return call(r.tensor(r.dtype(WHOLE), shape, low, high), logits)


def draw_entropy(r):
    logits = r.tensor(r.dtype(FLOAT, wrong=0), r.shape(1, empty=0.03))
    axis = r.axis(logits.ndim, wrong=0)
    classes = r.tensor("int32", np.delete(logits.shape, axis), 0, max(logits.shape[axis] - 1, 0))
    chosen = classes[..., None] == np.arange(logits.shape[axis])
    smoothed = 0.5 * chosen + 0.5 / max(logits.shape[axis], 1) if r.chance() else chosen
    dtype = logits.dtype if r.chance(0.8) or logits.itemsize == 2 else "float32"
    return call(np.moveaxis(smoothed, -1, axis).astype(dtype), logits, axis)


def draw_sigmoid_entropy(r):
    logits = r.tensor(r.dtype(FLOAT), low=-30, high=30, special=0.03)
    return call(r.tensor(logits.dtype.name.replace("object", "string"), logits.shape, 0, 1), logits)


def draw_bias_add(r):
    dtype, shape = r.dtype(NUMBER), r.shape(2 - r.chance(0.04), 4)
    layout = r.choice([None, "NHWC", "NCHW", "N...C", "NC..."])
    size = shape[1 % len(shape) if layout in ("NCHW", "NC...") else -1]
    return call(r.tensor(dtype, shape), r.tensor(dtype, [size + r.chance(0.04)]), layout)


def draw_dropout(r):
    x, rate = r.tensor(r.dtype(FLOAT)), r.choice([0, 0.1, 0.5, 0.9, 0.5, 0.25, 1, -0.5])
    rate = array(rate, x.dtype) if 0 < rate < 1 and r.chance(0.3) else rate
    return call(
        x, rate, r.index(r.broadcastable(x.shape, wrong=0)) if x.ndim and r.chance() else None
    )


def draw_moments(r):
    x = r.tensor(r.dtype(FLOAT))
    return call(x, r.index(r.axes(x.ndim)), keepdims=r.chance())


def draw_batch_normalization(r):
    dtype, shape = r.dtype(FLOAT, wrong=0), r.shape(1)
    each = r.broadcastable(shape)
    offset, scale = (r.tensor(dtype, each) if r.chance(0.7) else None for _ in range(2))
    mean, variance = r.tensor(dtype, each), r.tensor(dtype, each, 0.2, 3)
    return call(r.tensor(dtype, shape), mean, variance, offset, scale, 1e-3)


def draw_embedding_lookup(r):
    clipped = r.chance(0.4)
    table = r.tensor(r.dtype(FLOAT if clipped else ANY, wrong=0), r.shape(1, empty=0))
    ids = r.tensor(r.dtype(WHOLE), r.shape(0, 2), 0, len(table) - r.chance(0.95))
    return call(table, ids, 1.5 if clipped else None)


def blocks(to_depth):
    def draw(r):
        block, (n, h, w, c) = r.choice([2, 2, 3]), (r.size(2, empty=0.03) for _ in range(4))
        shape = [n, h * block, w * block, c] if to_depth else [n, h, w, c * block**2]
        shape[r.int(1, 3)] += r.chance(0.06)
        return call(r.tensor(r.dtype(ANY), shape), 1 if r.chance(0.03) else block)

    return draw


ROWS = [
    activation("relu", REAL, bad=[call(array([1j]))]),
    activation("relu6", REAL),
    activation("leaky_relu", REAL, lambda r: {"alpha": r.float(-1, 2)} if r.chance() else {}),
    activation("elu", bad=[call(array([1]))]),
    activation("selu"),
    activation(
        "gelu",
        keywords=lambda r: {"approximate": r.chance()},
        samples=[call(LOGITS, True)],
        differs={
            "TensorFlow rounds its constants to float32.": lambda d: (
                d.kind.endswith("value")
                and np.allclose(d.ours, d.expected, 1e-6, 1e-6, equal_nan=True)
            )
        },
    ),
    activation(
        "silu",
        keywords=lambda r: {"beta": r.choice([0.5, 2.0])} if r.chance() else {},
        samples=[call(LOGITS, array(1.5))],
        differs={
            "TensorFlow's complex gradient lacks a conjugate.": lambda d: (
                (d.kind, d.mode, d.call.args[0].dtype.kind) == ("gradient value", "eager", "c")
            ),
            "Strings are a wrong dtype, and no missing cast.": lambda d: (
                d.kind == "error class" and d.call.args[0].dtype == object
            ),
        },
    ),
    *(
        Row(
            name,
            draw_softmax,
            samples=[call(LOGITS), call(LOGITS * 1000, 0), call(array([0, -np.inf]))],
            bad=[call(LOGITS, 2), call(array(1.0))],
        )
        for name in ("nn.softmax", "nn.log_softmax")
    ),
    Row(
        "nn.sparse_softmax_cross_entropy_with_logits",
        draw_sparse_entropy,
        differs={
            "Labels may have any integer dtype.": lambda d: (
                d.kind == "extra dtype" and d.call.args[0].dtype.kind in "iu"
            )
        },
        samples=[call(array([2, 0]), LOGITS), call(array(0), array([1, -np.inf]))],
        bad=[
            call(array([3, 0]), LOGITS),
            call(array([-1, 0]), LOGITS),
            call(array([[1], [0]]), LOGITS),
        ],
    ),
    Row(
        "nn.softmax_cross_entropy_with_logits",
        draw_entropy,
        differs={
            "TensorFlow's only negative axis is -1.": lambda d: (
                d.kind == "accepted" and d.call.args[2] < -1
            ),
            "TensorFlow fails in a reshape on logits with no classes.": lambda d: (
                d.kind == "accepted"
                and "Op:Reshape" in d.expected.message
                and not d.call.args[1].size
            ),
            "As in TensorFlow, the gradient takes labels to sum to exactly 1.": lambda d: (
                d.mode == "finite differences" and d.call.args[0].dtype.itemsize == 2
            ),
        },
        samples=[call(ONE_HOT, LOGITS), call(ONE_HOT[0], LOGITS), call(array([[0, 0, 1]]), LOGITS)],
        bad=[call(array([1.0, 0]), LOGITS)],
    ),
    Row(
        "nn.sigmoid_cross_entropy_with_logits",
        draw_sigmoid_entropy,
        samples=[call(ONE_HOT, LOGITS)],
        bad=[call(ONE_HOT[0], LOGITS), call(ONE_HOT)],
    ),
    Row("nn.l2_loss", lambda r: call(r.tensor(r.dtype(FLOAT))), samples=[call(LOGITS)]),
    Row(
        "nn.bias_add",
        draw_bias_add,
        samples=[call(IMAGES, array([1.0, 2]), "NCHW"), call(LOGITS, [1, 2, 3])],
        bad=[call(LOGITS, array([1.0])), call(LOGITS, LOGITS), call(LOGITS, LOGITS[0], "CN")],
    ),
    Row(
        "nn.dropout",
        draw_dropout,
        samples=[call(LOGITS, 0.5, [None, 1])],
        bad=[call(LOGITS, 1.0), call(array([1]), 0.5), call(LOGITS, 0.5, [2])],
        random=True,
    ),
    Row(
        "nn.moments",
        draw_moments,
        differs=MORE_DTYPES
        | {
            "With no axes, TensorFlow drops every size of 1.": lambda d: (
                not np.size(getattr(d.call.args[1], "value", d.call.args[1]))
                and d.kind != "accepted"
            )
        },
        samples=[call(IMAGES, [0, 1, 2]), call(LOGITS + 1e3, -1, keepdims=True)],
        bad=[call(LOGITS, [2])],
    ),
    Row("nn.batch_normalization", draw_batch_normalization, tolerance=2),
    Row(
        "nn.embedding_lookup",
        draw_embedding_lookup,
        samples=[call(LOGITS, array([[1, 1, 0]]), 3.0), call([LOGITS], array(1))],
        bad=[call(LOGITS, array([2]))],
        differs=MORE_DTYPES,
    ),
    Row("nn.depth_to_space", blocks(False), samples=[call(IMAGES, 2)], bad=[call(IMAGES, 3)]),
    Row("nn.space_to_depth", blocks(True), samples=[call(IMAGES, 2)], bad=[call(IMAGES, 4)]),
]
