"""Products, diagonals, linear systems, factorisations and norms."""

import numpy as np

from tfmini_tests.op_table import ANY, COMPLEX, INEXACT, NUMBER, Row, array, call
from tfmini_tests.op_table.rows._math import MORE_DTYPES

LAPACK = ("float32", "float64", *COMPLEX)
BLOCK = array(np.cos(np.arange(24) ** 2).reshape(2, 3, 4))
SQUARES = BLOCK[..., :3] + array(3.0 * np.eye(3))
SINGULAR = array([[1.0, 2], [2, 4]])
ALIGNMENTS = ("RIGHT_LEFT", "LEFT_RIGHT", "LEFT_LEFT", "RIGHT_RIGHT")
ANY_WIDTH = {
    "Indices may be int64.": lambda d: (
        d.kind == "accepted"
        and "'int64'"
        in repr(call(**{k: v for k, v in d.call.kwargs.items() if k != "padding_value"}))
    )
}
HALVES = {
    "16-bit floats work too.": lambda d: (
        d.kind == "extra dtype" and "float16" in d.call.args[0].dtype.name
    )
}


def draw_matmul(r):
    dtype, batch = r.dtype(NUMBER), r.shape(0, 2)
    rows, inner, columns = r.size(), r.size(), r.size()
    operands, flags = [], {}
    for name, sizes in (("a", [rows, inner]), ("b", [inner + r.chance(0.04), columns])):
        how = r.choice([None, None, "transpose", "adjoint"])
        flags |= {f"{how}_{name}": True} if how else {}
        operands.append(r.tensor(dtype, r.broadcastable(batch) + (sizes[::-1] if how else sizes)))
    return call(*operands, **flags)


def draw_matvec(r):
    dtype, batch, sizes = r.dtype(NUMBER), r.shape(0, 2), [r.size(), r.size()]
    how = r.choice([None, "transpose_a", "adjoint_a"])
    a = r.tensor(dtype, r.broadcastable(batch) + (sizes[::-1] if how else sizes))
    return call(
        a, r.tensor(dtype, r.broadcastable(batch) + sizes[1:]), **{how: True} if how else {}
    )


def draw_einsum(r):
    dtype, sizes = r.dtype((*INEXACT, "int32", "int64")), {c: r.size(3, 0.03) for c in "ijkZ"}
    batch, terms, operands = r.shape(0, 2, 0.02), [], []
    for _ in range(r.choice([1, 2, 2, 2, 3, 4])):
        letters = [r.choice("ijkZ") for _ in range(r.int(0, 3))]
        shape = [sizes[letter] + r.chance(0.01) for letter in letters]
        if r.chance(0.3):
            at = r.int(0, len(letters))
            letters[at:at], shape[at:at] = ["..."], r.broadcastable(batch, wrong=0.01)
        terms.append(letters)
        operands.append(r.tensor(dtype, shape, -2, 2))
    used = r.shuffled(sorted({letter for term in terms for letter in term}))
    result = "".join(letter for letter in used if r.chance(0.95 if letter == "..." else 0.6))
    equation = ",".join(map("".join, terms))
    return call(equation if r.chance(0.2) else f"{equation}->{result}", *operands)


def draw_tensordot(r):
    dtype, shared = r.dtype((*INEXACT, "int32")), r.shape(0, 2, 0.03)
    a, b = r.shape(0, 2, 0.03) + shared, shared + r.shape(0, 2, 0.03)
    a, b, count = r.tensor(dtype, a, -1, 1), r.tensor(dtype, b, -1, 1), len(shared)
    if r.chance(0.4) or not count:
        return call(a, b, r.index(count + r.chance(0.05)))
    left, right = r.shuffled(range(a.ndim)), r.shuffled(range(b.ndim))
    axes = [
        [left.index(a.ndim - count + i) - a.ndim * r.chance(0.3) for i in range(count)],
        [right.index(i) for i in range(count)],
    ]
    return call(a.transpose(left), b.transpose(right), r.index(axes))


def draw_norm(r):
    x = r.tensor(r.dtype(LAPACK), r.shape(empty=0.03), special=0)
    axes = r.axes(x.ndim, wrong=0)[:2]
    orders = ["euclidean", 1, 2, np.inf, "fro" if len(axes) == 2 or r.chance(0.1) else 3]
    axis = axes[0] if len(axes) == 1 else axes or None
    return call(x, r.choice(orders), axis, r.choice([None, True, False]))


def draw_band(r, rows, columns):
    low = r.int(1 - max(rows, 1), max(columns, 1) - 1)
    high = low if r.chance() else r.int(low, max(columns, 1) - r.chance(0.95))
    return low, high, r.index(low if low == high and r.chance(0.7) else [low, high])


def draw_packing(r, dtype):
    options = {"align": r.choice(ALIGNMENTS)}
    if dtype == "string" or r.chance(0.4):
        options["padding_value"] = r.tensor(dtype, [])
    return options


def draw_diag(r):
    dtype, rows, columns = r.dtype(ANY), r.size(), r.size()
    if r.chance(0.2) and dtype != "string":
        return call(r.tensor(dtype))
    low, high, k = draw_band(r, rows, columns)
    longest = max(min(rows + min(high, 0), columns - max(low, 0)), 0)
    x = r.tensor(dtype, [*r.shape(0, 1), *[high - low + 1] * (low != high), longest])
    sizes = {"num_rows": rows + r.chance(0.1), "num_cols": columns + r.chance(0.1)}
    sizes = {name: r.index(size) for name, size in sizes.items() if r.chance()}
    return call(x, k=k, **sizes, **draw_packing(r, dtype))


def draw_diag_part(r):
    dtype, shape = r.dtype(ANY), r.shape(2)
    return call(r.tensor(dtype, shape), k=draw_band(r, *shape[-2:])[2], **draw_packing(r, dtype))


def draw_band_part(r):
    x, width = r.tensor(r.dtype(ANY), r.shape(2)), r.choice([None, "int32", "int64"])
    limits = [r.int(-2, size + r.chance(0.1)) for size in x.shape[-2:]]
    return call(x, *(array(limit, width) if width else limit for limit in limits))


def matrices(r, dtype, batch, rows, columns=None):
    """Well conditioned, and with singular values well apart."""
    columns = rows if columns is None else columns
    x = r.tensor(dtype, [*batch, rows, columns], -0.3, 0.3)
    if dtype not in INEXACT:
        return x
    return (x + np.eye(rows, columns) * (2 + 1.5 * np.arange(columns))).astype(dtype)


def draw_square(r, dtype=None):
    size = r.size()
    return matrices(r, dtype or r.dtype(LAPACK), r.shape(0, 1), size, size + r.chance(0.04))


def draw_oblong(r):
    return matrices(r, r.dtype(LAPACK), r.shape(0, 1), r.size(), r.size())


def draw_system(r, broadcasts):
    dtype = r.dtype(LAPACK)
    matrix = draw_square(r, dtype)
    batch = list(matrix.shape[:-2])
    batch = r.shape(0, 1) + r.broadcastable(batch) if broadcasts or r.chance(0.05) else batch
    return matrix, r.tensor(dtype, [*batch, matrix.shape[-1] + r.chance(0.03), r.size()])


def cholesky_of_hermitian(tf, x):
    return tf.linalg.cholesky(x + tf.linalg.matrix_transpose(x, conjugate=True))


def svd_without_signs(tf, x, **options):
    if not options["compute_uv"]:
        return tf.linalg.svd(x, **options)
    s, u, v = tf.linalg.svd(x, **options)
    count = tf.shape(s)[-1]
    return s, u[..., :count] * tf.math.conj(v[..., :1, :count]), tf.zeros_like(u), tf.zeros_like(v)


def eigh_without_signs(tf, x):
    values, vectors = tf.linalg.eigh(x)
    return values, vectors * tf.math.conj(vectors[..., :1, :])


def any_phase(d):
    x, full = d.call.args[0], any(d.call.args[1:])
    tall = full and x.dtype.kind == "c" and x.shape[-2] > x.shape[-1]
    return tall and (d.kind, d.mode) == ("gradient value", "finite differences")


ANY_BASIS = {
    "As in TensorFlow, several added columns have no gradient.": lambda d: (
        (d.kind, d.mode) == ("gradient refused", "finite differences")
        and "NoGradientError" in d.ours.classes
    )
}

ROWS = [
    Row(
        "matmul",
        draw_matmul,
        samples=[call(BLOCK, BLOCK[0], transpose_b=True)],
        bad=[call(BLOCK, BLOCK), call(BLOCK, BLOCK[0, 0])],
        differs=MORE_DTYPES,
    ),
    Row(
        "linalg.matvec",
        draw_matvec,
        samples=[call(BLOCK, BLOCK[0, 0])],
        bad=[call(BLOCK, BLOCK[0])],
        differs=MORE_DTYPES,
    ),
    Row(
        "linalg.matrix_transpose",
        lambda r: call(r.tensor(r.dtype(ANY), r.shape(2, 4)), conjugate=r.chance()),
        bad=[call(BLOCK[0, 0])],
    ),
    Row(
        "einsum",
        draw_einsum,
        samples=[
            call("bij,bkj->kbi", BLOCK, BLOCK),
            call("...ii->...i", SQUARES),
            call("ij, jk, kl", *SQUARES, BLOCK[0]),
        ],
        bad=[
            call("ij->k", BLOCK[0]),
            call("ij", BLOCK),
            call("ij,ij", BLOCK[0]),
            call("ij,ij", BLOCK[0], BLOCK[0, :1]),
            call("...i->i", BLOCK),
            call("i..j", BLOCK),
        ],
        differs=MORE_DTYPES
        | {
            "TensorFlow may leave '...' out of an implied result.": lambda d: (
                d.kind in ("accepted", "static vague")
                and "..." in d.call.args[0]
                and "->" not in d.call.args[0]
            ),
            "TensorFlow takes an empty axis for equal to one of any size.": lambda d: (
                d.kind == "refused"
                and " is both " in d.ours.message
                and not all(x.size for x in d.call.arrays)
            ),
        },
        tolerance=2,
    ),
    Row(
        "tensordot",
        draw_tensordot,
        samples=[call(BLOCK, BLOCK, [[2, 0], [2, 0]]), call(BLOCK, BLOCK, (1, 1))],
        bad=[call(BLOCK, BLOCK, 1), call(BLOCK, BLOCK, -1), call(BLOCK, BLOCK, [[0], [0, 1]])],
        differs=MORE_DTYPES
        | {
            "`axes` may be a tensor of int64, or of rank 0.": lambda d: (
                d.kind in ("accepted", "error class")
                and not isinstance(d.call.args[2], int | list | tuple)
            ),
            "TensorFlow compares only the products of the paired sizes.": lambda d: (
                d.kind == "refused" and " is paired with " in d.ours.message
            ),
            "Too large a count is no IndexError.": lambda d: (
                d.kind == "error class" and "IndexError" in d.expected.classes
            ),
        },
    ),
    Row(
        "norm",
        draw_norm,
        samples=[call(BLOCK, axis=1), call(BLOCK, 2, (2, 0), True), call(BLOCK * 0)],
        bad=[call(BLOCK, "fro"), call(BLOCK, 3, (0, 1)), call(BLOCK, axis=(1, 1)), call(BLOCK, 0)],
    ),
    Row(
        "linalg.diag",
        draw_diag,
        differs=ANY_WIDTH,
        samples=[call(BLOCK, k=(-1, 1))],
        bad=[call(BLOCK, k=(0, 1)), call(BLOCK, num_rows=5, num_cols=5), call(BLOCK, k=(1, -1))],
    ),
    Row(
        "linalg.diag_part",
        draw_diag_part,
        differs=ANY_WIDTH,
        samples=[call(BLOCK, k=(-2, 1))],
        bad=[call(BLOCK, k=4), call(BLOCK, align="LEFT")],
    ),
    Row("linalg.band_part", draw_band_part, samples=[call(BLOCK, -1, 0)], bad=[call(BLOCK, 4, 0)]),
    Row(
        "linalg.trace",
        lambda r: call(r.tensor(r.dtype(NUMBER), r.shape(2))),
        bad=[call(BLOCK[0, 0])],
    ),
    Row(
        "linalg.inv",
        lambda r: call(draw_square(r), r.chance()),
        differs=HALVES,
        samples=[call(SQUARES)],
        bad=[call(SINGULAR), call(BLOCK)],
    ),
    Row(
        "linalg.solve",
        lambda r: call(*draw_system(r, False), adjoint=r.chance()),
        differs=HALVES,
        samples=[call(SQUARES[:, ::-1], BLOCK)],
        bad=[call(SINGULAR, SINGULAR), call(SQUARES, BLOCK[0])],
    ),
    Row(
        "linalg.triangular_solve",
        lambda r: call(*draw_system(r, True), lower=r.chance(), adjoint=r.chance()),
        differs=HALVES,
        samples=[call(SQUARES, BLOCK[0])],
        bad=[call(BLOCK, BLOCK)],
    ),
    Row(
        "linalg.det",
        lambda r: call(draw_square(r)),
        differs=HALVES,
        samples=[call(SQUARES)],
        bad=[call(BLOCK)],
    ),
    Row(
        "linalg.cholesky",
        lambda r: call(draw_square(r)),
        samples=[call(SQUARES)],
        bad=[call(BLOCK)],
        apply=cholesky_of_hermitian,
        differs=HALVES
        | {
            "TensorFlow's factor of an indefinite matrix is garbage.": lambda d: (
                d.mode == "eager" and d.kind.endswith("value") and np.isnan(d.ours).any()
            )
        },
    ),
    Row(
        "linalg.qr",
        lambda r: call(draw_oblong(r), r.chance(0.3)),
        differs=HALVES | ANY_BASIS | {"An added complex column may have any phase.": any_phase},
        samples=[call(BLOCK)],
        bad=[call(BLOCK[0, 0])],
    ),
    Row(
        "linalg.svd",
        lambda r: call(draw_oblong(r), full_matrices=r.chance(0.3), compute_uv=r.chance(0.7)),
        samples=[call(BLOCK, compute_uv=True)],
        bad=[call(BLOCK[0, 0], compute_uv=False)],
        apply=svd_without_signs,
        differs=HALVES | ANY_BASIS,
        tolerance=3,
    ),
    Row(
        "linalg.eigh",
        lambda r: call(draw_square(r)),
        samples=[call(SQUARES)],
        bad=[call(BLOCK)],
        apply=eigh_without_signs,
        differs=HALVES,
        tolerance=3,
    ),
]
