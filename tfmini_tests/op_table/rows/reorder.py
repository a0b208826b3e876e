"""reshape, reverse and transpose."""

import numpy as np

from tfmini_tests.op_table import ANY, Row, array, call, const

BLOCK = array(np.arange(24).reshape(2, 3, 4) / 2)


def draw_reshape(r):
    x = r.tensor(r.dtype(ANY))
    sizes = r.shuffled([*x.shape, *[1] * r.int(0, 1)])
    if len(sizes) > 1 and r.chance():
        sizes[:2] = [sizes[0] * sizes[1]]
    if sizes and r.chance():
        sizes[r.int(0, len(sizes) - 1)] = -1
    if r.chance(0.08):
        sizes.append(r.choice([-2, -1, 0, 2]))
    return call(x, r.index(sizes))


def draw_reverse(r):
    x = r.tensor(r.dtype(ANY))
    return call(x, r.index(r.axes(x.ndim, wrong=0.08)))


def draw_transpose(r):
    x = r.tensor(r.dtype(ANY))
    perm = r.axes(x.ndim) if r.chance(0.08) else r.shuffled(range(x.ndim))
    return call(x, None if r.chance(0.2) else r.index(perm), conjugate=r.chance(0.3))


ROWS = [
    Row(
        "reshape",
        draw_reshape,
        samples=[
            call(BLOCK, [-1, 4]),
            call(BLOCK, const([4, 6], "int64")),
            call(BLOCK, [array(3), -1]),
            call(array([7]), []),
            call(BLOCK[:0], [0, -1]),
        ],
        bad=[call(BLOCK, [5, 5]), call(BLOCK, [-1, -1]), call(BLOCK, [-1, 5])],
    ),
    Row(
        "reverse",
        draw_reverse,
        samples=[
            call(BLOCK, [0, -1]),
            call(BLOCK, array([1], "int64")),
            call(array([b"a", b"b\0"]), [0]),
            call(np.ones([1] * 8 + [2], "float32"), [8]),
        ],
        bad=[call(BLOCK, [3]), call(BLOCK, [1, -2])],
        differs={
            "TensorFlow stops at rank 8.": lambda d: d.call.args[0].ndim > 8,
        },
    ),
    Row(
        "transpose",
        draw_transpose,
        samples=[call(BLOCK, [2, 0, 1]), call(BLOCK), call(array([[1j, 2]]), conjugate=True)],
        bad=[call(BLOCK, [0, 1]), call(BLOCK, [0, 1, 1])],
    ),
]
