"""Arithmetic, comparisons and reductions."""

from tfmini._core import missing as _missing
from tfmini._ops.arithmetic import (
    add,
    conj,
    divide,
    floordiv,
    floormod,
    multiply,
    negative,
    subtract,
    truediv,
)
from tfmini._ops.logic import (
    equal,
    greater,
    greater_equal,
    less,
    less_equal,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    not_equal,
)
from tfmini._ops.reduce import reduce_sum

__getattr__, __dir__ = _missing.namespace(__name__)
