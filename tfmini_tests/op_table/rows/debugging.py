"""tf.debugging. An assertion has no result, so what is compared is whether it raises."""

import numpy as np

from tfmini_tests.op_table import ANY, FLOAT, INEXACT, REAL, Row, array, call
from tfmini_tests.op_table.rows._math import EDGES, INTEGERS, MATRIX, MORE_DTYPES, OTHER, operand

SCALAR_STRINGS = {
    "TensorFlow raises AttributeError while it words a failure on a scalar string.": lambda d: (
        d.kind == "error class" and "'bytes' object" in d.expected.message
    )
}


def few(r, dtype):
    """So few elements that an assertion often holds."""
    return operand(r, dtype, [r.size(2) for _ in range(r.int(0, 2))], low=0, high=2)


def comparison(name, dtypes, holds, fails):
    def draw(r):
        kind = r.dtype(dtypes)
        x = few(r, kind)
        return call(x, x if r.chance(0.3) else few(r, kind), message=r.choice([None, "Look"]))

    bad = [call(MATRIX, fails), call(EDGES[-1:], 0.0), call(MATRIX, OTHER[:2])]
    return Row(
        f"debugging.{name}",
        draw,
        samples=[call(MATRIX, holds)],
        bad=bad,
        differs=MORE_DTYPES | SCALAR_STRINGS,
    )


def sign(name, holds, fails):
    draw = lambda r: call(few(r, r.dtype(REAL)))
    return Row(
        f"debugging.{name}", draw, samples=[call(holds)], bad=[call(fails), call(EDGES[-1:])]
    )


def draw_near(r):
    x = r.tensor(r.dtype(INEXACT, wrong=0))
    y = array(x + r.choice([0, 0.01, 0.3]), x.dtype)
    return call(x, y, r.choice([None, 0.1]), r.choice([None, 0.1]))


def draw_rank(r):
    return call(r.tensor(r.dtype(ANY)), r.choice([int, array])(r.int(0, 3)))


def draw_shapes(r):
    def pair():
        shape = [r.int(1, 2) for _ in range(r.int(0, 3))]
        pattern = [r.choice([size, size, None, "N", "M", 2]) for size in shape]
        if len(pattern) > 1 and r.chance(0.3):
            pattern[: r.int(0, 1)] = [...]
        return r.tensor("float32", shape), (*pattern, *[1] * r.chance(0.05))

    return call([pair() for _ in range(r.int(1, 3))])


def draw_assert(r):
    return call(array(r.chance(0.7)), ["Look:", r.tensor(r.dtype(ANY))], r.choice([None, 1, -1]))


ROWS = [
    comparison("assert_equal", ANY, MATRIX, OTHER),
    comparison("assert_less", REAL, 1.0, MATRIX),
    comparison("assert_less_equal", REAL, MATRIX, OTHER),
    comparison("assert_greater", REAL, -1.0, MATRIX),
    comparison("assert_greater_equal", REAL, MATRIX, OTHER),
    sign("assert_positive", abs(MATRIX), abs(INTEGERS)),
    sign("assert_non_negative", abs(INTEGERS), MATRIX),
    Row(
        "debugging.assert_near",
        draw_near,
        samples=[call(MATRIX, MATRIX + 5e-7), call(MATRIX, MATRIX + 0.01, atol=0.1)],
        bad=[call(MATRIX, MATRIX + 1e-4), call(MATRIX, MATRIX, 0.0, 0.0), call(INTEGERS, INTEGERS)],
    ),
    Row("debugging.assert_rank", draw_rank, samples=[call(MATRIX, 2)], bad=[call(MATRIX, 1)]),
    Row(
        "debugging.assert_rank_at_least",
        draw_rank,
        samples=[call(MATRIX, 1)],
        bad=[call(MATRIX, 3)],
    ),
    Row(
        "debugging.assert_shapes",
        draw_shapes,
        samples=[call([(MATRIX, ("N", "M")), (OTHER, "M"), (MATRIX, "*3"), (array(1), (1,))])],
        bad=[
            call([(MATRIX, "NN")]),
            call([(MATRIX, (2,))]),
            call([(MATRIX, (2, ...))]),
            call([(OTHER, (4.0,))]),
        ],
    ),
    *[
        Row(
            f"debugging.{name}",
            lambda r: call(operand(r, r.dtype(FLOAT)), "Look"),
            samples=[call(MATRIX, "Look")],
            bad=[call(array([x]), "Look") for x in (np.nan, -np.inf, 1)],
        )
        for name in ("check_numerics", "assert_all_finite")
    ],
    Row(
        "Assert",
        draw_assert,
        samples=[call(array(True), ["Look:", MATRIX])],
        bad=[call(array(False), ["Look:", MATRIX])],
    ),
]
