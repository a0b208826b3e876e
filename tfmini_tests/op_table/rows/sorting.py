"""Sorting and searching, segments and histograms."""

import numpy as np

from tfmini_tests.op_table import NUMBER, REAL, WHOLE, Row, array, call, const, dtype
from tfmini_tests.op_table.rows._math import (
    EDGES,
    INTEGERS,
    MATRIX,
    MORE_DTYPES,
    against_tensorflow,
    operand,
)

TIES = array([[2.0, 1.0, 2.0, 0.0], [-0.0, 3.0, 0.0, 3.0]])
ROWS_OF_DATA = array([[1.0, 2.0], [1.0, -3.0], [5.0, 0.5]])
NAN_IS_GREATEST = MORE_DTYPES | {
    "TensorFlow leaves data with NaN unsorted.": against_tensorflow(np.isnan)
}
NO_OVERFLOW = {
    "TensorFlow's sum for a mean of integers overflows.": lambda d: (
        (d.kind, d.mode) == ("value", "eager")
        and d.call.args[0].dtype.kind in "iu"
        and abs(d.call.args[0].astype(float)).sum() > np.iinfo(d.call.args[0].dtype).max
    )
}
UNCHECKED_IDS = {
    "TensorFlow does not check the ids of empty rows.": lambda d: (
        d.kind == "refused" and "out of range" in d.ours.message and not d.call.args[0].size
    )
}


def draw_arg(r):
    x = operand(r, r.dtype((*REAL, "bool")), r.shape(least=1))
    axis = None if r.chance(0.2) else r.index(r.axis(x.ndim))
    return call(x, axis, dtype(r.choice(WHOLE)))


def draw_sort(r):
    x = operand(r, r.dtype(REAL), r.shape(least=1))
    return call(x, r.axis(x.ndim), r.choice(["ASCENDING", "DESCENDING"]))


def draw_top_k(r):
    x = operand(r, r.dtype(REAL), r.shape(least=1))
    k = r.int(-1, 5) if r.chance(0.1) else r.int(0, x.shape[-1])
    return call(x, r.index(k), index_type=dtype(r.choice(("int16", *WHOLE))))


def draw_searchsorted(r):
    kind, rows = r.dtype(REAL), r.shape(most=2)
    sequence = r.tensor(kind, [*rows, r.size()])
    values = operand(r, kind, [*(r.shape(most=2) if r.chance(0.05) else rows), r.size()])
    return call(np.sort(sequence), values, r.choice(["left", "right"]), dtype(r.choice(WHOLE)))


def draw_permutation(r):
    x = r.shuffled(range(r.size(6))) + [r.int(-1, 7)] * r.chance(0.2)
    return call(array(x, r.dtype(WHOLE)))


def sorted_segments(name, dtypes, differs=()):
    def draw(r):
        data = operand(r, r.dtype(dtypes), r.shape(least=1))
        ids = [r.int(-r.chance(0.03), 3) for _ in range(len(data) + r.chance(0.03))]
        ids = array(ids if r.chance(0.05) else sorted(ids), r.choice(WHOLE))
        return call(data, const(ids) if r.chance(0.3) else ids)

    return Row(
        f"math.segment_{name}",
        draw,
        samples=[call(ROWS_OF_DATA, array([0, 0, 2])), call(INTEGERS, [1, 1])],
        bad=[call(INTEGERS, array(ids)) for ids in ([1, 0], [-1, 0], [0], 0)],
        differs=MORE_DTYPES | dict(differs),
    )


def unsorted_segments(name, dtypes, differs=()):
    def draw(r):
        data, count = operand(r, r.dtype(dtypes)), r.size()
        shape = r.shape() if r.chance(0.03) else data.shape[: r.int(0, data.ndim)]
        ids = r.tensor(r.choice(WHOLE), shape, -1, count - r.chance(0.95))
        return call(data, ids, r.index(count))

    return Row(
        f"math.unsorted_segment_{name}",
        draw,
        samples=[
            call(ROWS_OF_DATA, array([2, 2, -1]), 3),
            call(INTEGERS, array([[0, 1, 0], [1, 1, 0]], "int64"), array(3)),
        ],
        bad=[call(INTEGERS, array([0, 2]), 2), call(INTEGERS, [0], 2), call(INTEGERS, [0, 0], -1)],
        differs=MORE_DTYPES | UNCHECKED_IDS | dict(differs),
    )


def draw_bincount(r):
    arr = r.tensor(r.choice(WHOLE), r.shape(most=2), -r.chance(0.05), 5)
    options = {
        "weights": r.tensor(r.choice(("int32", "float32", "float64")), arr.shape),
        "minlength": r.index(r.int(0, 4)),
        "maxlength": r.index(r.int(4, 6)),
        "dtype": dtype(r.choice(("int64", "float32"))),
        "axis": r.choice([0, -1]),
        "binary_output": True,
    }
    return call(arr, **{name: value for name, value in options.items() if r.chance(0.3)})


def has_length_of_another_dtype(call):
    lengths = [call.kwargs.get(name) for name in ("minlength", "maxlength")]
    tensors = [getattr(length, "value", length) for length in lengths]
    return any(isinstance(x, np.ndarray) and x.dtype != call.args[0].dtype for x in tensors)


def draw_confusion_matrix(r):
    count = r.size()
    labels, predictions = (
        r.tensor(r.choice((*WHOLE, "float32")), [count + r.chance(0.03)], -r.chance(0.05), 3)
        for _ in range(2)
    )
    options = {
        "num_classes": r.index(r.int(3, 5)),
        "weights": r.tensor("float32", [count]),
        "dtype": dtype(r.choice(("int64", "float32"))),
    }
    return call(labels, predictions, **{k: value for k, value in options.items() if r.chance()})


ROWS = [
    *[
        Row(
            name,
            draw_arg,
            samples=[call(TIES, 1), call(INTEGERS), call(EDGES[::-1]), call(array([np.nan] * 2))],
            bad=[call(MATRIX, 2), call(MATRIX[:0]), call(MATRIX, 0, dtype("float32"))],
            differs=MORE_DTYPES,
        )
        for name in ("argmax", "argmin")
    ],
    *[
        Row(
            name,
            draw_sort,
            samples=[call(TIES, direction="DESCENDING"), call(INTEGERS, 0), call(TIES)],
            bad=[call(MATRIX, 2), call(MATRIX, direction="UP"), call(array(1))],
            differs=NAN_IS_GREATEST,
        )
        for name in ("sort", "argsort")
    ],
    Row(
        "math.top_k",
        draw_top_k,
        samples=[call(TIES, 3), call(INTEGERS), call(MATRIX, array(2)), call(MATRIX, 0)],
        bad=[call(MATRIX, 4), call(MATRIX, -1), call(array(1))],
        differs=NAN_IS_GREATEST,
    ),
    Row(
        "searchsorted",
        draw_searchsorted,
        samples=[
            call(np.sort(TIES), TIES[:, :3]),
            *[call(array([-1.0, 0.0, 1.0]), EDGES, side) for side in ("left", "right")],
        ],
        bad=[call(MATRIX, MATRIX[0]), call(MATRIX, MATRIX, "middle"), call(MATRIX, INTEGERS)],
        differs=MORE_DTYPES
        | {
            "TensorFlow miscounts the rows of empty tensors.": lambda d: (
                d.kind in ("accepted", "refused") and not all(x.size for x in d.call.arrays)
            )
        },
    ),
    Row(
        "math.invert_permutation",
        draw_permutation,
        samples=[call(array([1, 2, 0]))],
        bad=[call(array(x)) for x in ([0, 0], [0, 2], [-1, 0], [[0]])],
    ),
    sorted_segments("sum", NUMBER),
    sorted_segments("mean", NUMBER, NO_OVERFLOW),
    sorted_segments("max", REAL),
    sorted_segments("min", REAL),
    unsorted_segments("sum", NUMBER),
    unsorted_segments("mean", NUMBER, NO_OVERFLOW),
    unsorted_segments("max", REAL),
    unsorted_segments("min", REAL),
    Row(
        "math.bincount",
        draw_bincount,
        samples=[
            call(array([1, 1, 3]), array([0.5, 2.0, 1.0])),
            call(abs(INTEGERS), axis=-1, maxlength=8, binary_output=True),
            call(array([1]), minlength=3, maxlength=3),
        ],
        bad=[call(INTEGERS), call(array([1]), axis=1), call(array([1]), array([1, 2]))],
        differs={
            "TensorFlow wants a length that is a tensor in the dtype of `arr`.": lambda d: (
                d.kind in ("accepted", "error class") and has_length_of_another_dtype(d.call)
            )
        },
    ),
    Row(
        "math.confusion_matrix",
        draw_confusion_matrix,
        samples=[call(array([0, 1, 1]), array([2, 1, 1])), call(array([[1], [0]]), [1, 1], 3)],
        bad=[call(array([0]), array([2]), 2), call([-1], [0]), call([0, 1], [0])],
        differs={
            "TensorFlow cannot count the classes of nothing.": lambda d: (
                d.kind == "accepted" and not np.size(d.call.args[0])
            )
        },
    ),
]
