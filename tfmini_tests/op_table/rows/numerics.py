"""Special functions, guarded products, and the other short formulas."""

import numpy as np

from tfmini_tests.op_table import COMPLEX, FLOAT, INEXACT, REAL, WHOLE, array, call
from tfmini_tests.op_table.rows._math import (
    INTEGERS,
    MATRIX,
    MORE_DTYPES,
    ODD_ERRORS,
    OTHER,
    WRONG_COMPLEX_GRADIENT,
    QuickRow,
    binary,
    unary,
)

WIDE = ("float32", "float64")
AT_ZERO = {
    "Where x is 0 the slope is the true one, or else 0.": lambda d: (
        (d.kind, d.mode) == ("gradient value", "eager") and not d.call.args[0].all()
    )
}


def plain(dtypes, *limits, least=0):
    """A call with an array of one shape for each pair of limits."""

    def draw(r):
        name, shape = r.dtype(dtypes), r.shape(least)
        return call(*[r.tensor(name, shape, *pair) for pair in limits])

    return draw


def row(name, draw, *samples, differs=(), **options):
    return QuickRow(
        name,
        draw,
        samples=samples,
        differs=MORE_DTYPES | ODD_ERRORS | WRONG_COMPLEX_GRADIENT | dict(differs),
        **options,
    )


def draw_running(r):
    x = r.tensor(r.dtype(WIDE), r.shape(1))
    return call(x, r.index(r.axis(x.ndim)), r.chance(), r.chance())


def draw_reduction(r):
    x = r.tensor(r.dtype((*INEXACT, *WHOLE)))
    return call(x, r.axes(x.ndim) or None, r.chance())


def draw_segments(is_sorted):
    def draw(r):
        data = (
            r.tensor(r.choice((*WIDE, *WHOLE)), r.shape(1, 2, 0), -2, 2).round()
            if r.chance()
            else r.tensor("float32", r.shape(1, 2, 0))
        )
        ids = r.tensor(r.choice(WHOLE), data.shape[:1], 0 if is_sorted else -1, 3)
        return call(data, np.sort(ids)) if is_sorted else call(data, ids, r.index(4))

    return draw


def draw_in_top_k(r):
    rows, classes = r.size(), r.int(1, 5)
    scores = r.tensor("float32", [rows, classes], special=0.2 * r.chance())
    return call(
        r.tensor(r.choice(WHOLE), [rows + r.chance(0.03)], -1, classes), scores, r.int(1, 3)
    )


def draw_polyval(r):
    name, shape = r.choice(WIDE), r.shape()
    return call(
        [r.tensor(name, r.broadcastable(shape, 0)) for _ in range(r.int(0, 4))],
        r.tensor(name, shape),
    )


def draw_terms(r):
    name, shape = r.dtype((*WIDE, *WHOLE)), r.shape()
    return call([r.tensor(name, shape) for _ in range(r.int(1, 3))], shape if r.chance() else None)


ROWS = [
    row(
        "truncatemod",
        binary((*WIDE, *WHOLE)),
        call(INTEGERS, 5),
        call(MATRIX, 0.3),
        bad=[call(INTEGERS, 0)],
    ),
    row(
        "truncatediv",
        binary(REAL),
        call(INTEGERS, -5),
        bad=[call(INTEGERS, 0)],
    ),
    row("realdiv", plain(INEXACT, (-3, 3), (1, 3)), call(MATRIX, OTHER)),
    row("math.nextafter", plain(WIDE, (-3, 3), (4, 5)), call(MATRIX, OTHER)),
    row("math.angle", plain((*WIDE, *COMPLEX), (-3, 3)), call(array([1j, -1 - 1j], "complex64"))),
    row("math.softsign", plain(FLOAT, (-3, 3)), call(MATRIX)),
    row("math.reciprocal_no_nan", plain(INEXACT, (-3, 3)), call(array([0.0, 2.0]))),
    row(
        "math.xdivy",
        plain(INEXACT, (-3, 3), (-3, 3)),
        call(array([0.0, 0, 2]), array([0.0, 2, 4])),
        differs=AT_ZERO,
    ),
    row(
        "math.xlog1py",
        plain(FLOAT, (-3, 3), (-0.9, 3)),
        call(array([0.0, 0, 2]), array([-1.0, 2, 4])),
        differs=AT_ZERO,
    ),
    row("math.erfinv", unary(WIDE, low=-1.1, high=1.1), call(MATRIX)),
    row("math.ndtri", unary(WIDE, low=-0.1, high=1.1), call(abs(MATRIX))),
    row("math.digamma", plain(FLOAT, (0.1, 9)), call(MATRIX), tolerance=5),
    *[
        row(f"math.bessel_i{name}", plain(FLOAT, (-5, 5)), call(array([0.0, -2, 9])))
        for name in ("0", "1", "0e", "1e")
    ],
    *[
        row(
            f"math.{name}",
            plain(WIDE, (0.1, 5), (0.1, 5)),
            call(array([0.5, 3.0]), array([1.0, 2.0])),
            draws=0,
        )
        for name in ("igamma", "igammac")
    ],
    row(
        "math.betainc",
        plain(WIDE, (0.1, 5), (0.1, 5), (0.01, 0.99)),
        call(abs(OTHER), 2.0, abs(MATRIX[0])),
        tolerance=5,
    ),
    row("math.lbeta", plain(WIDE, (0.1, 5), least=1), call(abs(MATRIX))),
    row(
        "math.cumulative_logsumexp",
        draw_running,
        call(MATRIX, 1),
        call(MATRIX, 0, True, True),
        bad=[call(MATRIX, 2)],
    ),
    row("math.reduce_euclidean_norm", draw_reduction, call(MATRIX, 1), call(INTEGERS)),
    row("math.zero_fraction", unary(REAL), call(INTEGERS)),
    row("math.is_non_decreasing", unary((*WIDE, *WHOLE)), call(array([1, 1, 2]))),
    row("math.is_strictly_increasing", unary((*WIDE, *WHOLE)), call(array([[1, 2], [3, 4]]))),
    row(
        "math.segment_prod",
        draw_segments(True),
        call(MATRIX.T, array([0, 0, 2])),
        bad=[call(MATRIX, [1, 0])],
    ),
    row(
        "math.unsorted_segment_prod",
        draw_segments(False),
        call(array([0.0, 2, 3]), array([1, 1, 0]), 3),
        bad=[call(MATRIX, [0, 2], 2)],
    ),
    row(
        "math.in_top_k",
        draw_in_top_k,
        call(array([0, 2]), MATRIX, 1),
        bad=[call(array([0]), MATRIX, 1)],
    ),
    row("math.polyval", draw_polyval, call([OTHER, 2.0, OTHER], MATRIX), bad=[call(OTHER, OTHER)]),
    row("math.accumulate_n", draw_terms, call([MATRIX, MATRIX]), bad=[call([MATRIX], [3])]),
    row(
        "scalar_mul",
        lambda r: call(r.tensor("float32", []), r.tensor()),
        call(2, MATRIX),
        bad=[call(OTHER, OTHER)],
    ),
    row(
        "nn.weighted_cross_entropy_with_logits",
        plain(WIDE, (0, 1), (-9, 9), (0, 3)),
        call(abs(MATRIX), MATRIX, 2.0),
        bad=[call(OTHER, MATRIX, 2.0)],
    ),
    row(
        "nn.log_poisson_loss",
        lambda r: call(*plain(WIDE, (0.1, 5), (-2, 2))(r).args, r.chance()),
        call(abs(OTHER), OTHER, True),
        bad=[call(OTHER, MATRIX)],
    ),
    row("nn.scale_regularization_loss", plain(WIDE, (0, 3)), call(MATRIX)),
]
