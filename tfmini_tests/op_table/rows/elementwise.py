"""Arithmetic, logic, bits, and every other function of single elements."""

import operator

import numpy as np

from tfmini_tests.op_table import (
    ANY,
    COMPLEX,
    FLOAT,
    INEXACT,
    INTEGER,
    NUMBER,
    REAL,
    SIGNED,
    Row,
    array,
    call,
    dtype,
)
from tfmini_tests.op_table.rows._math import (
    EDGES,
    INTEGERS,
    MATRIX,
    MORE_DTYPES,
    OTHER,
    WRONG_COMPLEX_GRADIENT,
    against_tensorflow,
    arrays_hold,
    binary,
    operand,
    unary,
)

TRUTHS = array([[True, False], [True, True]])
WAVES = array([1 + 2j, -0.5j, 0], "complex64")


def of_one(name, dtypes, *samples, differs=(), **options):
    samples = [call(x) for x in samples or (MATRIX, EDGES)]
    differs = MORE_DTYPES | dict(differs)
    return Row(
        name, unary(dtypes), samples=samples, bad=[call(array([b"a"]))], differs=differs, **options
    )


def of_two(name, dtypes, *samples, bad=(), differs=(), **options):
    x = (samples or [call(MATRIX)])[0].args[0]
    return Row(
        name,
        binary(dtypes),
        samples=samples or [call(MATRIX, OTHER), call(EDGES[:, None], EDGES), call(MATRIX, 2)],
        bad=[call(x, np.ones(5, x.dtype)), call(x, array(1, "int8")), *bad],
        differs=MORE_DTYPES | dict(differs),
        **options,
    )


def draw_cast(r):
    source, target = r.dtype((*NUMBER, "bool")), r.dtype((*NUMBER, "bool"))
    return call(operand(r, source, low=-100, high=100), dtype(target))


def differs_out_of_range(d):
    x = d.call.args[0]
    if (d.kind, d.mode) != ("value", "eager") or x.dtype.name not in INEXACT:
        return False
    x = x.real.astype(float)
    return d.ours.dtype.kind == "u" and (d.ours == d.expected)[(x >= 0) & (x < np.inf)].all()


def draw_add_n(r):
    kind, shape = r.dtype(NUMBER), r.shape()
    return call(
        [r.tensor(kind, r.shape() if r.chance(0.03) else shape) for _ in range(r.int(1, 4))]
    )


def by_operator(function):
    return lambda tf, *operands: function(*operands)


DIVISIONS = [
    call(MATRIX, OTHER),
    call(INTEGERS, array([2, -2, 5])),
    call(array([1.0, np.inf]), 0.1),
]
BITS = [call(INTEGERS, array([1, 5, 40])), call(array([200], "uint8"), 1)]

ON_A_CUT = {
    "On a branch cut, the sign of a zero picks the side.": lambda d: (
        d.call.args[0].dtype.kind == "c" and arrays_hold(lambda x: x.real * x.imag == 0)(d)
    )
}
ONLY_NUMBERS = {
    "TensorFlow gives strings and booleans an imaginary part.": lambda d: (
        d.kind == "refused" and d.call.args[0].dtype.kind in "bO"
    )
}
WHOLE_POWERS = {
    "A negative number has only whole powers, which the test's nudge spoils.": lambda d: (
        (d.kind, d.mode) == ("gradient value", "recomputed") and np.isnan(d.ours).any()
    )
}
ERF_OF_INFINITY = {"TensorFlow's float64 erf of infinity is NaN.": against_tensorflow(np.isinf)}

ROWS = [
    of_two("add", (*NUMBER, "string"), call(MATRIX, OTHER), call(array([b"a", b"b"]), "c")),
    of_two("subtract", NUMBER),
    of_two("multiply", NUMBER),
    of_two("divide", NUMBER),
    of_two("truediv", NUMBER, *DIVISIONS, call(array([41.0, 61.0]), array([41.0, 61.0]))),
    of_two("math.floordiv", REAL, *DIVISIONS, bad=[call(INTEGERS, 0)]),
    of_two("math.floormod", REAL, *DIVISIONS[:2], bad=[call(INTEGERS, 0)]),
    of_two(
        "pow",
        SIGNED + INEXACT,
        call(MATRIX, OTHER),
        call(array([-2.0, 0.0, 3.0]), array([2.0, 3.0, 0.5])),
        call(INTEGERS, array([70, 3, 0])),
        call(MATRIX, 2),
        bad=[call(INTEGERS, -1)],
        differs=WHOLE_POWERS,
    ),
    of_two("maximum", REAL),
    of_two("minimum", REAL),
    of_two(
        "atan2",
        FLOAT,
        differs={
            "As in TensorFlow, the slope beside an infinite operand is NaN.": lambda d: (
                d.mode == "finite differences" and arrays_hold(np.isinf)(d)
            )
        },
    ),
    of_two("math.squared_difference", SIGNED + INEXACT, differs=WRONG_COMPLEX_GRADIENT),
    of_two("math.divide_no_nan", NUMBER),
    of_two("math.multiply_no_nan", INEXACT, differs=WRONG_COMPLEX_GRADIENT),
    of_two("math.xlogy", INEXACT, differs=WRONG_COMPLEX_GRADIENT),
    of_two(
        "complex",
        ("float32", "float64"),
        call(MATRIX, OTHER),
        call(EDGES[:, None], EDGES),
        differs={
            "A Python int takes the dtype of the other part.": lambda d: (
                d.kind == "accepted" and isinstance(d.call.args[1], int)
            )
        },
    ),
    *[of_two(name, ANY) for name in ("equal", "not_equal")],
    *[of_two(name, REAL) for name in ("less", "less_equal", "greater", "greater_equal")],
    *[
        of_two(name, ("bool",), call(TRUTHS, TRUTHS[0]))
        for name in ("logical_and", "logical_or", "math.logical_xor")
    ],
    *[
        of_two(f"bitwise.{name}", INTEGER, *BITS)
        for name in ("bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift")
    ],
    of_two("pow/operator", SIGNED + INEXACT, apply=by_operator(operator.pow), differs=WHOLE_POWERS),
    of_two(
        "bitwise.bitwise_and/operator", (*INTEGER, "bool"), *BITS, apply=by_operator(operator.and_)
    ),
    of_one("abs/operator", SIGNED + INEXACT, apply=by_operator(abs)),
    of_one("logical_not", ("bool",), TRUTHS),
    of_one("bitwise.invert", INTEGER, INTEGERS),
    *[
        of_one(name, SIGNED + INEXACT, MATRIX, EDGES, INTEGERS, WAVES)
        for name in ("negative", "abs", "sign", "square")
    ],
    *[
        of_one(f"math.{name}", NUMBER + COMPLEX, WAVES, MATRIX, differs=ONLY_NUMBERS)
        for name in ("conj", "real", "imag")
    ],
    *[
        of_one(f"math.{name}", INEXACT, differs=ON_A_CUT)
        for name in (
            *("sqrt", "rsqrt", "reciprocal", "exp", "expm1", "log", "log1p", "sigmoid"),
            *("sin", "cos", "tan", "asin", "acos", "atan"),
            *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
        )
    ],
    *[
        of_one(
            f"math.{name}",
            FLOAT,
            MATRIX,
            EDGES,
            array([-80.0, -20.0, 20.0, 80.0]),
            differs=ERF_OF_INFINITY if "erf" in name else (),
        )
        for name in ("softplus", "log_sigmoid", "erf", "erfc", "lgamma")
    ],
    *[
        of_one(f"math.{name}", FLOAT, array([-2.5, -0.5, 0.5, 1.5, 1.7]), EDGES)
        for name in ("floor", "ceil", "rint", "is_nan", "is_inf", "is_finite")
    ],
    of_one("round", SIGNED + FLOAT, array([-2.5, -0.5, 0.5, 1.5, 1.7]), EDGES, INTEGERS),
    Row(
        "add_n",
        draw_add_n,
        samples=[call([MATRIX, MATRIX * 2, MATRIX]), call([INTEGERS])],
        bad=[call([]), call([MATRIX, OTHER]), call([MATRIX, INTEGERS])],
    ),
    Row(
        "cast",
        draw_cast,
        samples=[
            call(MATRIX, dtype("float64")),
            call(array([1.7, -1.7, np.nan, 3e9]), dtype("int32")),
            call(array([300, -1]), dtype("uint8")),
        ],
        bad=[call(array([b"1"]), dtype("int32"))],
        differs={
            "TensorFlow's unsigned result for a float out of range varies with the size.": (
                differs_out_of_range
            )
        },
    ),
    Row(
        "saturate_cast",
        draw_cast,
        samples=[
            call(array([-5.0, 100.5, 300.0]), dtype("uint8")),
            call(array([np.inf, -np.inf, 3e9]), dtype("int32")),
            call(array([1e10, np.inf]), dtype("float16")),
        ],
        bad=[call(INTEGERS, dtype("bool"))],
        differs={
            "TensorFlow's upper limit overflows for 64-bit integers.": lambda d: (
                (d.kind, d.mode) == ("value", "eager")
                and "int64" in d.call.args[0].dtype.name + d.call.args[1].name
            ),
            "No gradient passes a NaN.": against_tensorflow(np.isnan),
        },
    ),
]
