"""Arithmetic, comparisons and reductions."""

import typing as _typing

from tfmini._ops.math.arithmetic import (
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
from tfmini._ops.math.arithmetic import floormod as mod
from tfmini._ops.math.clip import l2_normalize
from tfmini._ops.math.complex_numbers import imag, real
from tfmini._ops.math.counting import bincount, confusion_matrix
from tfmini._ops.math.cumulative import cumprod, cumsum, cumulative_logsumexp
from tfmini._ops.math.elementwise import (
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
from tfmini._ops.math.formulas import (
    accumulate_n,
    angle,
    approx_max_k,
    in_top_k,
    is_non_decreasing,
    is_strictly_increasing,
    nextafter,
    polyval,
    reciprocal_no_nan,
    reduce_euclidean_norm,
    scalar_mul,
    softsign,
    xdivy,
    xlog1py,
    zero_fraction,
)
from tfmini._ops.math.logic import (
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
from tfmini._ops.math.reduce import reduce_sum
from tfmini._ops.math.reductions import (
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
from tfmini._ops.math.rounding import ceil, floor, is_finite, is_inf, is_nan, rint, round
from tfmini._ops.math.segments import (
    segment_max,
    segment_mean,
    segment_min,
    segment_prod,
    segment_sum,
    unsorted_segment_max,
    unsorted_segment_mean,
    unsorted_segment_min,
    unsorted_segment_prod,
    unsorted_segment_sqrt_n,
    unsorted_segment_sum,
)
from tfmini._ops.math.sorting import argmax, argmin, invert_permutation, top_k
from tfmini._ops.math.special import digamma, erf, erfc, lgamma, log_sigmoid, sigmoid, softplus
from tfmini._ops.math.statistics import (
    bessel_i0,
    bessel_i0e,
    bessel_i1,
    bessel_i1e,
    betainc,
    erfinv,
    igamma,
    igammac,
    lbeta,
    ndtri,
)
from tfmini._ops.math.trigonometry import (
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
from tfmini._ops.nn.softmax import log_softmax, softmax

if _typing.TYPE_CHECKING:
    from tfmini._ops.math.higher import erfcinv, polygamma, zeta
    from tfmini.math import special
