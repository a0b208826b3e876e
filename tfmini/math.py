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
from tfmini._ops.arithmetic import floormod as mod
from tfmini._ops.clip import l2_normalize
from tfmini._ops.complex_numbers import imag, real
from tfmini._ops.counting import bincount, confusion_matrix
from tfmini._ops.cumulative import cumprod, cumsum
from tfmini._ops.elementwise import (
    abs,
    add_n,
    divide_no_nan,
    exp,
    expm1,
    log,
    log1p,
    maximum,
    minimum,
    multiply_no_nan,
    pow,
    reciprocal,
    rsqrt,
    sign,
    sqrt,
    square,
    squared_difference,
    xlogy,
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
from tfmini._ops.reductions import (
    count_nonzero,
    reduce_all,
    reduce_any,
    reduce_logsumexp,
    reduce_max,
    reduce_mean,
    reduce_min,
    reduce_prod,
    reduce_std,
    reduce_variance,
)
from tfmini._ops.rounding import ceil, floor, is_finite, is_inf, is_nan, rint, round
from tfmini._ops.segments import (
    segment_max,
    segment_mean,
    segment_min,
    segment_sum,
    unsorted_segment_max,
    unsorted_segment_mean,
    unsorted_segment_min,
    unsorted_segment_sum,
)
from tfmini._ops.softmax import log_softmax, softmax
from tfmini._ops.sorting import argmax, argmin, invert_permutation, top_k
from tfmini._ops.special import erf, erfc, lgamma, log_sigmoid, sigmoid, softplus
from tfmini._ops.trigonometry import (
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    cos,
    cosh,
    sin,
    sinh,
    tan,
    tanh,
)

__getattr__, __dir__ = _missing.namespace(__name__)
