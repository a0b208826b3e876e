"""Joining, cutting, padding and copying."""

import numpy as np

from tfmini_tests.op_table import ANY, NUMBER, WHOLE, Row, array, call, const, dtype

BLOCK = array(np.arange(24).reshape(2, 3, 4) / 2)
MATRIX = BLOCK[0]


def only_tensorflow_says(words):
    return lambda d: d.kind == "accepted" and d.mode == "eager" and words in d.expected.message


def draw_concat(r):
    name, shape = r.dtype(ANY), r.shape(1)
    axis = r.int(0, len(shape) - 1)
    shapes = [[*shape[:axis], r.size(), *shape[axis + 1 :]] for _ in range(r.int(1, 3))]
    shapes += [r.shape()] * r.chance(0.05)
    axis = axis - len(shape) * r.chance(0.3) if r.chance(0.97) else len(shape)
    return call([r.tensor(name, each) for each in shapes], r.index(axis))


def draw_stack(r):
    name, shape = r.dtype(ANY), r.shape()
    shapes = [shape] * r.int(1, 3) + [r.shape()] * r.chance(0.05)
    return call([r.tensor(name, each) for each in shapes], r.axis(len(shape) + 1))


def draw_unstack(r):
    x = r.tensor(r.dtype(ANY), r.shape(1))
    axis = r.int(-x.ndim, x.ndim - 1)
    return call(x, x.shape[axis] + r.chance(0.05), axis)


def draw_split(r):
    shape = r.shape(1)
    axis, count = r.int(-len(shape), len(shape) - 1), r.int(1, 3)
    if r.chance(0.4):
        shape[axis] *= 1 if r.chance(0.1) else count
        sizes = count
    else:
        sizes = [r.int(0, 3) for _ in range(count)]
        shape[axis] = sum(sizes) + r.chance(0.05)
        sizes = r.index([-1 if r.chance(0.15) else size for size in sizes])
    axis = axis if r.chance(0.7) else r.choice((array, const))(axis)
    return call(
        r.tensor(r.dtype(ANY), shape),
        sizes,
        axis,
        None if r.chance(0.3) and not isinstance(sizes, np.ndarray) else count,
    )


def draw_tile(r):
    x = r.tensor(r.dtype(ANY))
    multiples = [r.size(3) if r.chance(0.99) else -1 for _ in range(x.ndim + r.chance(0.03))]
    return call(x, r.index(multiples) if multiples else const([], "int32"))


def draw_pad(r):
    name, mode = r.dtype(ANY), r.choice(("CONSTANT", "constant", "REFLECT", "SYMMETRIC"))
    x = r.tensor(name, r.shape(1))
    sizes = [*x.shape, *[1] * r.chance(0.03)]
    paddings = [[r.int(-r.chance(0.01), n - r.chance(0.8) * (n > 0)) for _ in "ab"] for n in sizes]
    value = {"constant_values": r.tensor(name, [])} if r.chance(0.4) else {}
    return call(x, r.index(paddings), mode, **value)


def draw_roll(r):
    x = r.tensor(r.dtype(ANY), r.shape(1))
    if r.chance():
        return call(x, r.index(r.int(-9, 9)), r.index(r.axis(x.ndim)))
    axes = [r.axis(x.ndim) for _ in range(r.int(1, 3))]
    return call(
        x, r.index([r.int(-9, 9) for _ in range(len(axes) + r.chance(0.03))]), r.index(axes)
    )


def draw_repeat(r):
    x = r.tensor(r.dtype(ANY))
    axis = r.axis(max(x.ndim, 1), 0) if r.chance(0.7) else None
    size = x.size if axis is None or not x.ndim else x.shape[axis]
    shape = r.choice(([], [1], [size], [size + r.chance(0.1)]))
    repeats = r.tensor(r.choice(WHOLE), shape, 0, 3)
    return call(x, r.choice((repeats, const(repeats), repeats.tolist() if size else 2)), axis)


def draw_reverse_sequence(r):
    x = r.tensor(r.dtype(ANY), r.shape(2, 4))
    steps, batch = r.shuffled(range(x.ndim))[:2]
    shape, longest = [x.shape[batch] + r.chance(0.03)], x.shape[steps] + r.chance(0.1)
    lengths = r.tensor(r.choice(WHOLE), shape, -r.chance(0.05), longest)
    return call(x, lengths, steps, batch if r.chance(0.97) else steps)


def draw_broadcast_to(r):
    shape = r.shape()
    x = r.tensor(r.dtype(ANY), r.broadcastable(shape, 0.08))
    return call(x, r.index(shape) if shape else const([], "int32"))


def draw_broadcast_dynamic_shape(r):
    shape, whole = r.shape(), r.choice(WHOLE)
    return call(*[r.choice((array, const))(r.broadcastable(shape, 0.1), whole) for _ in "xy"])


def draw_bitcast(r):
    old, new = r.choice(NUMBER), r.choice(NUMBER)
    parts = np.dtype(new).itemsize // np.dtype(old).itemsize
    shape = r.shape(most=2) + [parts] * (parts > 1 and r.chance(0.95))
    return call(r.tensor(old, shape), dtype(new))


ROWS = [
    Row(
        "concat",
        draw_concat,
        samples=[call([BLOCK, BLOCK[:, :1]], -2), call([array([1]), [2, 3]], const(0, "int64"))],
        bad=[call([BLOCK, MATRIX], 0), call([BLOCK, BLOCK], 3), call([array(1), array(2)], 0)],
        differs={
            "With one tensor, TensorFlow takes no int64 axis.": only_tensorflow_says("concat_dim")
        },
    ),
    Row(
        "stack",
        draw_stack,
        samples=[call([MATRIX, -MATRIX], -1), call([array(1), 2])],
        bad=[call([BLOCK, MATRIX]), call([MATRIX], 3)],
    ),
    Row(
        "unstack",
        draw_unstack,
        samples=[call(BLOCK, 3, 1)],
        bad=[call(BLOCK, 3), call(BLOCK, -1), call(array(1))],
    ),
    Row(
        "split",
        draw_split,
        samples=[call(BLOCK, [1, -1, 0], -1), call(BLOCK, 2)],
        bad=[call(BLOCK, 3), call(BLOCK, [1, 2]), call(BLOCK, [-1, -1]), call(BLOCK, 0)],
        differs={
            "TensorFlow takes no -1 for the only part.": only_tensorflow_says("only one output"),
            "TensorFlow's static shapes take an unknown axis for the last.": lambda d: (
                d.kind == "static vague" and isinstance(d.call.args[2], np.ndarray)
            ),
        },
    ),
    Row(
        "tile",
        draw_tile,
        samples=[call(BLOCK, [2, 1, 3]), call(MATRIX, [array(0), 2])],
        bad=[call(BLOCK, [2, 2]), call(MATRIX, [-1, 1])],
        differs={"TensorFlow cannot tile every dtype.": only_tensorflow_says("TileOp")},
    ),
    Row(
        "pad",
        draw_pad,
        samples=[
            call(MATRIX, [[1, 2], [3, 0]], "REFLECT"),
            call(MATRIX, [[3, 1], [0, array(4)]], "SYMMETRIC"),
            call(MATRIX, [[1, 0], [0, 2]], constant_values=-1),
        ],
        bad=[
            call(MATRIX, [[3, 0], [0, 0]], "REFLECT"),
            call(MATRIX, [[1, 1]]),
            call(MATRIX, [[0, -1], [0, 0]]),
            call(MATRIX, [[0, 0], [0, 0]], "EDGE"),
        ],
        differs={
            "TensorFlow cannot reflect nothing of an empty axis.": only_tensorflow_says(
                "not less than 0"
            )
        },
    ),
    Row(
        "roll",
        draw_roll,
        samples=[call(BLOCK, array([1, -6, 1]), [1, -1, 1]), call(BLOCK, 2**40 + 1, 1)],
        bad=[call(BLOCK, 1, 3), call(BLOCK, 1, [0, 1]), call(array(1), 1, 0)],
        differs={
            "TensorFlow cuts a shift to 32 bits.": lambda d: (
                isinstance(d.call.args[1], int) and d.call.args[1] > 2**31
            )
        },
    ),
    Row(
        "repeat",
        draw_repeat,
        samples=[call(BLOCK, array([2, 0, 1]), 1), call(MATRIX, 2), call(array(7), 2, 0)],
        bad=[call(BLOCK, [1, 2], 1), call(BLOCK, -1), call(BLOCK, 1.0)],
        differs={
            "TensorFlow cannot tile every dtype.": only_tensorflow_says("TileOp"),
            "TensorFlow loses a size of an empty tensor.": only_tensorflow_says("supplied shape"),
        },
    ),
    Row(
        "reverse_sequence",
        draw_reverse_sequence,
        samples=[call(BLOCK, array([0, 4, 2]), 2, 1)],
        bad=[call(MATRIX, array([0, 5, 2]), 1), call(MATRIX, array([1]), 1)],
    ),
    Row(
        "broadcast_to",
        draw_broadcast_to,
        samples=[call(BLOCK[:, :1], [3, 2, 2, 4])],
        bad=[call(BLOCK, [3, 4]), call(MATRIX, [3, 8]), call(MATRIX, [-1, 4])],
    ),
    Row(
        "broadcast_dynamic_shape",
        draw_broadcast_dynamic_shape,
        samples=[call(array([2, 1]), array([5, 1, 0]))],
        bad=[call(array([2]), array([3]))],
    ),
    Row(
        "bitcast",
        draw_bitcast,
        samples=[call(BLOCK, dtype("complex128")), call(MATRIX, dtype("uint8"))],
        bad=[call(BLOCK, dtype("int64")), call(BLOCK, dtype("bool"))],
    ),
]
