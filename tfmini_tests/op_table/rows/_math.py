"""Draws that the families of mathematical ops share."""

import functools

import numpy as np

from tfmini_tests.op_table import Row, array, call

QuickRow = functools.partial(Row, draws=2)
MATRIX = array([[0.25, -0.5, 0.75], [-0.125, 0.5, 0.875]])
OTHER = array([1.5, -2.0, 0.5])
INTEGERS = array([[7, -7, 0], [3, 12, -1]])
EDGES = array([0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan])


def operand(r, dtype, shape=None, **limits):
    """An array, now and then with zeros, extremes and NaN. Complex ones have none of those."""
    special = 0.3 if r.chance(0.3) and "complex" not in dtype else 0
    return r.tensor(dtype, shape, special=special, **limits)


def unary(dtypes, **limits):
    return lambda r: call(operand(r, r.dtype(dtypes), **limits))


def binary(dtypes, **limits):
    def draw(r):
        dtype, shape = r.dtype(dtypes), r.shape()
        x = operand(r, dtype, r.broadcastable(shape))
        y = operand(r, r.dtype() if r.chance(0.02) else dtype, r.broadcastable(shape), **limits)
        if r.chance(0.1) and dtype not in ("bool", "string"):
            y = r.int(0, 3)
        return call(x, y)

    return draw


def arrays_hold(test):
    """Recognises a Difference in a call with an element that passes `test`."""

    def holds(d):
        numbers = [x.astype(complex) for x in d.call.arrays if x.dtype != object]
        return any(test(x).any() for x in numbers)

    return holds


def kinds(*names):
    return lambda d: d.kind in names


MORE_DTYPES = {"tfmini takes every dtype of a kind.": kinds("extra dtype")}
ODD_ERRORS = {
    "A bad argument is an InvalidArgumentError.": lambda d: (
        d.kind == "error class"
        and d.expected.classes[0] in ("FailedPreconditionError", "OutOfRangeError", "InternalError")
    )
}
WRONG_COMPLEX_GRADIENT = {
    "TensorFlow's complex gradient disagrees with finite differences.": lambda d: (
        (d.kind, d.mode) == ("gradient value", "eager") and d.ours.dtype.kind == "c"
    )
}


def against_tensorflow(test):
    """Recognises a wrong value or gradient of TensorFlow's, given an element that passes `test`."""
    return lambda d: d.mode == "eager" and d.kind.endswith("value") and arrays_hold(test)(d)
