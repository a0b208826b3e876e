"""The op table: one row for each public op feeds every generic test.

Each module of `rows/` is a family and holds a list `ROWS`; `rows/reorder.py` is a short example.
A row names an op as it is spelt after `tf.`, and gives calls of it that run under TensorFlow and
tfmini alike:

    def draw_roll(r):                       # r is a seeded Draw; some calls should be invalid
        x = r.tensor(r.dtype(ANY))
        return call(x, r.index(r.int(-4, 4)), axis=r.index(r.axis(x.ndim)))

    Row("roll", draw_roll, samples=[call(array([1, 2, 3]), 1, 0)], bad=[call(array([1]), 1, 5)])

In a call, at any depth of lists, tuples and dicts:

    a NumPy array     is a tensor: an argument of the traced function, watched by the tape
    const(array)      is a tensor made inside the function, whose value tracing knows
    dtype("int64")    is tf.int64
    anything else     is passed as it is

TensorFlow's answers to a row's samples, bad inputs and first few draws are kept in the JSON file
beside the family. Record them after each change to the rows, and hunt for differences:

    python -m tfmini_tests.op_table record reorder
    python -m tfmini_tests.op_table compare reorder math.exp --draws 500 --seed 1
    pytest tfmini_tests/op_table -k reorder-

A deliberate difference is a reason and a test of the Difference (see compare.py for its kinds):

    Row(..., differs={"TensorFlow stops at rank 8.": lambda d: d.call.args[0].ndim > 8})
"""

from tfmini_tests.op_table.draw import (
    ANY,
    COMPLEX,
    FLOAT,
    INEXACT,
    INTEGER,
    NUMBER,
    REAL,
    SIGNED,
    WHOLE,
    Draw,
)
from tfmini_tests.op_table.row import Row, array, call, const, dtype
