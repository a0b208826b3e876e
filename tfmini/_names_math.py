"""Part of the root export list."""

from tfmini._ops.assertions import Assert, assert_equal, assert_greater, assert_less
from tfmini._ops.clip import clip_by_global_norm, clip_by_norm, clip_by_value, saturate_cast
from tfmini._ops.complex_numbers import complex
from tfmini._ops.cumulative import cumsum
from tfmini._ops.elementwise import abs, add_n, exp, maximum, minimum, pow, sign, sqrt, square
from tfmini._ops.reductions import (
    reduce_all,
    reduce_any,
    reduce_logsumexp,
    reduce_max,
    reduce_mean,
    reduce_min,
    reduce_prod,
)
from tfmini._ops.rounding import floor, round
from tfmini._ops.shape_assertions import assert_rank
from tfmini._ops.sorting import argmax, argmin, argsort, searchsorted, sort
from tfmini._ops.special import sigmoid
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
