"""Reductions, running totals and clipping."""

import numpy as np

from tfmini_tests.op_table import FLOAT, INEXACT, NUMBER, REAL, Row, array, call, const, dtype
from tfmini_tests.op_table.rows._math import (
    EDGES,
    INTEGERS,
    MATRIX,
    MORE_DTYPES,
    OTHER,
    WRONG_COMPLEX_GRADIENT,
    operand,
)

BLOCK = array(np.cos(np.arange(24)).reshape(2, 3, 4))
TIES = array([[2.0, 2.0, 1.0], [0.0, 3.0, 0.0]])


def draw_axes(r, rank):
    if r.chance(0.25):
        return None
    return r.index(r.axis(rank) if r.chance(0.4) else r.axes(rank))


def reduction(name, dtypes, *samples, differs=(), **options):
    def draw(r):
        x = operand(r, r.dtype(dtypes))
        return call(x, draw_axes(r, x.ndim), keepdims=r.chance(0.3))

    x = BLOCK > 0 if dtypes == ("bool",) else BLOCK
    return Row(
        name,
        draw,
        samples=[
            call(x, [0, -1]),
            call(x),
            call(x, array(1, "int64"), True),
            call(x[:0], 0),
            *samples,
        ],
        bad=[call(x, 3), call(x, [1, -2])],
        differs=MORE_DTYPES | dict(differs),
        **options,
    )


def running(name, *samples, differs=()):
    def draw(r):
        x = operand(r, r.dtype(NUMBER), r.shape(least=1))
        return call(x, r.index(r.axis(x.ndim)), exclusive=r.chance(), reverse=r.chance())

    samples = [call(BLOCK, 1, True, True), call(INTEGERS), *samples]
    return Row(
        name, draw, samples=samples, bad=[call(BLOCK, 3)], differs=MORE_DTYPES | dict(differs)
    )


def draw_clip_by_value(r):
    kind = r.dtype(REAL)
    x = operand(r, kind)
    limits = [
        r.int(0, 2) if r.chance(0.3) else r.tensor(kind, r.broadcastable(x.shape), low, low + 3)
        for low in (-2, 0)
    ]
    return call(x, *limits)


def draw_clip_norm(r, kind):
    return r.float(0.1, 4) if r.chance() else r.tensor(kind, [], 0.1, 4)


def draw_clip_by_norm(r):
    kind = r.dtype(FLOAT)
    x = operand(r, kind)
    return call(x, draw_clip_norm(r, kind), draw_axes(r, x.ndim))


def draw_list(r, kind):
    return [None if r.chance(0.1) else r.tensor(kind) for _ in range(r.int(1, 3))]


def draw_clip_by_global_norm(r):
    kind = r.dtype(FLOAT)
    given = r.tensor(kind, [], 0.1, 4) if r.chance(0.2) else None
    return call([r.tensor(kind), *draw_list(r, kind)], draw_clip_norm(r, kind), given)


def draw_l2_normalize(r):
    x = operand(r, r.dtype(INEXACT))
    return call(x, draw_axes(r, x.ndim), r.choice([1e-12, 0.5]))


ROWS = [
    reduction("reduce_sum", NUMBER, call(array([100, 100], "int8"))),
    reduction(
        "reduce_mean",
        NUMBER,
        call(array([-1, -2])),
        call(array([2**31 - 1] * 3)),
        call(INTEGERS[:0]),
        differs={
            "TensorFlow's complex mean of nothing can be 0.": lambda d: (
                (d.kind, d.mode) == ("value", "eager")
                and d.ours.dtype.kind == "c"
                and not d.call.args[0].size
            )
        },
    ),
    reduction("reduce_prod", NUMBER, call(TIES, 1), call(array([0.0, 2.0, 3.0]))),
    reduction("reduce_max", REAL, call(TIES, 1), call(EDGES), call(INTEGERS[:0])),
    reduction("reduce_min", REAL, call(TIES, 1), call(EDGES), call(INTEGERS[:0])),
    reduction("reduce_all", ("bool",)),
    reduction("reduce_any", ("bool",)),
    reduction("reduce_logsumexp", FLOAT, call(array([1e9, 1e9])), call(array([-np.inf, -np.inf]))),
    reduction("math.reduce_variance", INEXACT),
    reduction(
        "math.reduce_std",
        INEXACT,
        call(array([2.0, 2.0])),
        differs={
            "As in TensorFlow, the root of no spread has no slope.": lambda d: (
                d.mode == "finite differences" and np.isnan(d.ours)
            )
        },
    ),
    reduction(
        "math.count_nonzero",
        (*NUMBER, "bool", "string"),
        call(array([b"", b"a"])),
        call(EDGES, dtype=dtype("float32")),
    ),
    running("cumsum"),
    running("math.cumprod", call(TIES, 1), differs=WRONG_COMPLEX_GRADIENT),
    Row(
        "clip_by_value",
        draw_clip_by_value,
        samples=[call(MATRIX, -0.5, OTHER), call(EDGES, -1, 1), call(INTEGERS, 3, 2)],
        bad=[call(OTHER, MATRIX, 1), call(INTEGERS, 0.5, 1)],
    ),
    Row(
        "clip_by_norm",
        draw_clip_by_norm,
        samples=[
            call(MATRIX, 0.95, [1]),
            call(MATRIX * 0, 1),
            call(OTHER, const(1.0, "float64")),
            call(MATRIX, np.inf),
            call(array([3.0, 4.0]), 5.0),
        ],
        bad=[call(OTHER, MATRIX), call(MATRIX, 1, [2]), call(array([b"a"]), 1.0)],
    ),
    Row(
        "linalg.global_norm",
        lambda r: call(draw_list(r, r.dtype(FLOAT))),
        samples=[call([MATRIX, None, OTHER]), call([])],
        bad=[call(MATRIX), call([array([1j], "complex64")])],
    ),
    Row(
        "clip_by_global_norm",
        draw_clip_by_global_norm,
        samples=[
            call([MATRIX, None, OTHER], 1),
            call([MATRIX], np.inf),
            call([EDGES[:5]], 1.0),
            call([array([3.0, 4.0])], 5.0),
        ],
        bad=[call(MATRIX, 1)],
    ),
    Row(
        "math.l2_normalize",
        draw_l2_normalize,
        samples=[
            call(MATRIX, 1),
            call(MATRIX * 0),
            call(MATRIX, dim=0),
            call(array([-0.01], "float16")),
        ],
        bad=[call(MATRIX, 2), call(INTEGERS), call(MATRIX, 0, dim=0)],
    ),
]
