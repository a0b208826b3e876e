"""General square matrices, least squares, and more ways to build and solve."""

import numpy as np

from tfmini_tests.op_table import REAL, array, call
from tfmini_tests.op_table.rows._math import (
    MORE_DTYPES,
    ODD_ERRORS,
    WRONG_COMPLEX_GRADIENT,
    QuickRow,
)
from tfmini_tests.op_table.rows.linalg import ALIGNMENTS, BLOCK, LAPACK, SINGULAR, SQUARES


def row(name, draw, *samples, differs=(), **options):
    return QuickRow(
        f"linalg.{name}",
        draw,
        samples=samples,
        differs=MORE_DTYPES | ODD_ERRORS | WRONG_COMPLEX_GRADIENT | dict(differs),
        tolerance=10,
        **options,
    )


def squares(r, dtypes=LAPACK):
    """Matrices far from singular, whose eigenvalues lie apart on the right of the plane."""
    name, size = r.choice(dtypes), r.size()
    return r.tensor(name, [*r.shape(0, 1), size, size], -0.2, 0.2) + np.diag(
        np.arange(size) * 2 + 2
    ).astype(name)


def draw_square(r):
    return call(squares(r))


def draw_shuffled(r):
    return call(np.ascontiguousarray(squares(r)[..., ::-1, :]))


def draw_system(r):
    x = squares(r)
    return call(x, r.tensor(x.dtype.name, [*x.shape[:-1], r.size()]))


def oblong(r, dtypes=LAPACK):
    name, sizes = r.choice(dtypes), [r.int(1, 4), r.int(1, 4)]
    return r.tensor(name, [*r.shape(0, 1), *sizes], -0.2, 0.2) + (
        np.eye(*sizes) * np.arange(2, 2 + sizes[1])
    ).astype(name)


def draw_lstsq(r):
    x, fast = oblong(r, LAPACK[:3]), r.chance(0.7)
    return call(
        x, r.tensor(x.dtype.name, [*x.shape[:-1], r.int(1, 3)]), 0.5 * (fast and r.chance()), fast
    )


def draw_set_diag(r):
    name, batch, rows, columns = r.dtype(REAL), r.shape(0, 1), r.int(1, 4), r.int(1, 4)
    low, high = sorted(r.int(1 - rows, columns - 1) for _ in range(2))
    longest = min(rows + min(high, 0), columns - max(low, 0)) + r.chance(0.04)
    diagonal = r.tensor(name, [*batch, *[high - low + 1] * (low < high), longest])
    return call(
        r.tensor(name, [*batch, rows, columns]), diagonal, k=(low, high), align=r.choice(ALIGNMENTS)
    )


def draw_cross(r):
    name, shape = r.dtype(REAL), [*r.shape(0, 2), 3 + r.chance(0.04)]
    return call(r.tensor(name, shape), r.tensor(name, shape))


def draw_normalize(r):
    x = r.tensor(r.choice(LAPACK), r.shape(1, 3, 0), 0.5, 3)
    return call(x, r.choice(["euclidean", 1, 2]), r.axis(x.ndim) if r.chance() else None)


def rebuilt(tf, x):
    """The values in order, and what vectors of any phase give."""
    values, vectors = tf.linalg.eig(x)
    order = tf.argsort(tf.math.real(values))
    place = tf.one_hot(order, tf.shape(order)[-1], dtype=values.dtype.real_dtype)
    return tf.linalg.matvec(tf.cast(place, values.dtype), values), tf.matmul(
        tf.abs(vectors) ** 2, place, transpose_b=True
    )


def solved_by_lu(tf, x, rhs):
    return tf.linalg.lu_solve(*tf.linalg.lu(x), rhs)


ROWS = [
    row("adjoint", draw_square, call(BLOCK), bad=[call(array([1.0]))]),
    row(
        "cross",
        draw_cross,
        call(SQUARES, SQUARES[::-1]),
        bad=[call(BLOCK, BLOCK), call(SQUARES, SQUARES[0])],
    ),
    row("normalize", draw_normalize, call(BLOCK, axis=1)),
    row("set_diag", draw_set_diag, call(BLOCK, BLOCK[..., 0]), bad=[call(BLOCK, BLOCK[:, 0])]),
    row(
        "tensor_diag",
        lambda r: call(r.tensor(r.choice(LAPACK), r.shape(1, 2))),
        call(BLOCK[0]),
        bad=[call(array(1.0))],
    ),
    row(
        "tensor_diag_part",
        lambda r: call(r.tensor(r.choice(LAPACK), r.shape(1, 2) * 2)),
        call(SINGULAR),
        bad=[call(BLOCK), call(BLOCK[0])],
    ),
    row("slogdet", draw_shuffled, call(SQUARES), bad=[call(BLOCK)]),
    row("logdet", draw_square, call(SQUARES @ SQUARES.mT)),
    row("cholesky_solve", draw_system, call(SQUARES, BLOCK)),
    row("eigvalsh", lambda r: call(squares(r, LAPACK[:2])), call(SQUARES + SQUARES.mT)),
    row("lu", draw_shuffled, call(SQUARES), bad=[call(SINGULAR), call(BLOCK)]),
    row(
        "lu_solve",
        draw_system,
        call(SQUARES, BLOCK),
        apply=solved_by_lu,
        differs={
            "TensorFlow refuses a right side without columns.": lambda d: not d.call.args[1].size
        },
    ),
    row("eig", draw_square, call(array([[1.0, 2], [0.5, 4]])), apply=rebuilt, bad=[call(BLOCK)]),
    row(
        "eigvals",
        draw_square,
        call(array([[1.0, 2], [0.5, 4]])),
        apply=lambda tf, x: tf.reduce_sum(tf.linalg.eigvals(x) ** 2, -1),
    ),
    row(
        "expm",
        lambda r: call(squares(r) / 4),
        call(SQUARES),
        differs={"An empty matrix has an empty gradient.": lambda d: not d.call.args[0].size},
        bad=[call(BLOCK)],
    ),
    row("sqrtm", draw_square, call(SQUARES), bad=[call(BLOCK)]),
    row(
        "matrix_rank",
        lambda r: call(oblong(r, LAPACK[:2]), r.choice([None, 2.5])),
        call(SINGULAR),
        bad=[call(array([1.0]))],
    ),
    row("pinv", lambda r: call(oblong(r, LAPACK[:2])), call(BLOCK), bad=[call(array([[1]]))]),
    row(
        "lstsq",
        draw_lstsq,
        call(BLOCK, SQUARES, 0.1),
        call(BLOCK.mT, BLOCK.mT[::-1]),
        bad=[call(BLOCK, BLOCK.mT)],
    ),
]
