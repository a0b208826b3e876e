"""Tensors from shapes and from counting, and shapes from tensors."""

import numpy as np

from tfmini_tests.op_table import ANY, FLOAT, NUMBER, WHOLE, Row, array, call, const, dtype

BLOCK = array(np.arange(6).reshape(2, 1, 3) / 2)


def sizes(r):
    shape = r.shape() + [-1] * r.chance(0.03)
    return r.index(shape) if shape else []


def draw_filled(r):
    return call(sizes(r), dtype(r.dtype(ANY)))


def draw_like(r):
    return call(r.tensor(r.dtype(ANY)), dtype(r.dtype(ANY)) if r.chance() else None)


def draw_range(r):
    name = r.choice((*WHOLE, "float32", "float64"))
    bounds = [r.tensor(name, []) for _ in range(r.int(1, 3))]
    if len(bounds) > 1 and r.chance(0.8):
        bounds[:2] = sorted(bounds[:2], reverse=len(bounds) == 3 and bool(bounds[2] < 0))
    bounds = [r.choice((x, const(x), x.item())) for x in bounds]
    return call(*bounds, dtype=dtype(name) if r.chance(0.3) else None)


def draw_one_hot(r):
    indices, name = r.tensor(r.choice((*WHOLE, "uint8"))), r.dtype(ANY)
    options = {key: r.tensor(name, []) for key in ("on_value", "off_value") if r.chance(0.4)}
    options |= {"dtype": dtype(name)} if r.chance() else {}
    options |= (
        {"axis": r.int(-1 - r.chance(0.1), indices.ndim + r.chance(0.1))} if r.chance() else {}
    )
    depth = r.size(5) if r.chance(0.97) else -1
    return call(indices, r.choice((depth, const(depth), array(depth))), **options)


def draw_sequence_mask(r):
    lengths = r.tensor(r.choice((*WHOLE, "float32")), r.shape(most=2), -1)
    maxlen = r.index(r.int(-r.chance(0.1), 5)) if r.chance() else None
    return call(lengths, maxlen, dtype(r.choice(("bool", "bool", "float32", "int64"))))


def draw_eye(r):
    rows, columns = (r.choice((int, int, array, const))(r.size()) for _ in range(2))
    batch = r.choice((list, array, const))(r.shape(1, 2)) if r.chance(0.4) else None
    return call(rows, columns if r.chance() else None, batch, dtype(r.dtype((*NUMBER, "bool"))))


def draw_linspace(r):
    name, shape = r.dtype((*FLOAT, *WHOLE), 0), r.shape(most=2)
    ends = [r.tensor(name, r.broadcastable(shape)) for _ in range(2)]
    return call(*ends, r.index(r.size(6)), axis=r.axis(max(x.ndim for x in ends) + 1, 0))


def draw_meshgrid(r):
    name = r.dtype(NUMBER, 0)
    vectors = [r.tensor(name, r.shape(most=1 + r.chance(0.1))) for _ in range(r.int(1, 3))]
    return call(*vectors, indexing=r.choice(("xy", "ij")))


def draw_any(r):
    return call(r.tensor(r.dtype(ANY)))


def draw_measure(r):
    return call(r.tensor(r.dtype(ANY)), dtype(r.choice(WHOLE)))


def draw_expand_dims(r):
    x = r.tensor(r.dtype(ANY))
    return call(x, r.index(r.axis(x.ndim + 1)))


def draw_squeeze(r):
    x = r.tensor(r.dtype(ANY), [r.choice((1, 1, 1, 2, 0)) for _ in range(r.int(0, 4))])
    return call(x, r.choice((None, r.axes(x.ndim), r.axis(x.ndim))))


def draw_ensure_shape(r):
    x = r.tensor(r.dtype(ANY))
    claim = [None if r.chance() else n for n in (x.shape if r.chance(0.9) else r.shape())]
    return call(x, None if r.chance(0.1) else claim)


TWO_MISTAKES = {
    "Of two mistakes, TensorFlow reports first that the dtype has no 1.": lambda d: (
        (d.kind, d.mode) == ("error class", "eager")
        and d.expected.message.startswith("Cannot convert 1 ")
    )
}

ROWS = [
    Row(
        "fill",
        lambda r: call(sizes(r), r.tensor(r.dtype(ANY), [] if r.chance(0.97) else [2])),
        samples=[call([2, array(3)], array(1.5)), call([2], "a")],
        bad=[call([-1], 0), call([2], [1, 2])],
    ),
    Row("zeros", draw_filled, samples=[call([2, 3]), call(2)], bad=[call([-1]), call([None])]),
    Row(
        "ones", draw_filled, samples=[call([2, array(3)])], bad=[call([[2]])], differs=TWO_MISTAKES
    ),
    Row("zeros_like", draw_like, samples=[call(BLOCK), call([b"a"])]),
    Row("ones_like", draw_like, samples=[call(BLOCK, dtype("bool"))]),
    Row(
        "range",
        draw_range,
        samples=[
            call(array(5), 0, -2),
            call(1, 1.3, 0.1),
            call(array(3, "int64")),
            call([3]),
            call(array(3, "int16")),
        ],
        bad=[call(5, 1), call(0, 1, 0), call([3, 4])],
    ),
    Row(
        "one_hot",
        draw_one_hot,
        samples=[call(array([[0, 3], [-1, 2]]), 3, axis=1), call([1], 2, "y", "n")],
        bad=[call([1], -1), call([1], 2, 1.0, 0), call([1], 2, axis=2), call([1.0], 2)],
        differs=TWO_MISTAKES
        | {
            "TensorFlow has no default values for bool.": lambda d: (
                d.kind == "accepted" and d.ours[0].dtype == bool
            )
        },
    ),
    Row(
        "sequence_mask",
        draw_sequence_mask,
        samples=[call(array([1, 3, 0])), call(array([[9]], "int64"), 2), call([1.5])],
        bad=[call([1], [2]), call([1], -1)],
    ),
    Row("eye", draw_eye, samples=[call(array(2), 3, [2])], bad=[call(-1), call(2.0)]),
    Row(
        "linspace",
        draw_linspace,
        samples=[call(BLOCK, array(7.0), 4, axis=-2), call(0, 10, 5), call(1.0, 2.0, 1)],
        bad=[call(0.0, 1.0, -1), call(0, 1.5, 3)],
    ),
    Row(
        "meshgrid",
        draw_meshgrid,
        samples=[call(array([1.0, 2.0]), array([3.0, 4.0, 5.0]), array([6.0]))],
        bad=[call([1], indexing="yx")],
    ),
    Row("shape", draw_measure, samples=[call(BLOCK), call(1)], bad=[call(BLOCK, dtype("float32"))]),
    Row("size", draw_measure, samples=[call(BLOCK)]),
    Row("rank", draw_any, samples=[call(BLOCK)]),
    Row(
        "shape_n",
        lambda r: call([r.tensor() for _ in range(r.int(1, 3))], dtype(r.choice(WHOLE))),
        samples=[call([BLOCK, BLOCK[0]])],
        bad=[call([])],
    ),
    Row("identity", draw_any, samples=[call(BLOCK)]),
    Row("stop_gradient", draw_any, samples=[call(BLOCK)]),
    Row(
        "expand_dims",
        draw_expand_dims,
        samples=[call(BLOCK, -1), call(BLOCK, [1])],
        bad=[call(BLOCK, 4), call(BLOCK, [0, 1])],
    ),
    Row("squeeze", draw_squeeze, samples=[call(BLOCK, -2), call(BLOCK, [])], bad=[call(BLOCK, 0)]),
    Row(
        "ensure_shape",
        draw_ensure_shape,
        samples=[call(BLOCK, [None, 1, 3])],
        bad=[call(BLOCK, [2, 3]), call(BLOCK, [None, 2, None])],
    ),
]
