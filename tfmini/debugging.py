"""Assertions about values and shapes."""

from tfmini._core import missing as _missing
from tfmini._ops.debugging.assertions import (
    Assert,
    assert_all_finite,
    assert_equal,
    assert_greater,
    assert_greater_equal,
    assert_less,
    assert_less_equal,
    assert_near,
    assert_non_negative,
    assert_positive,
    check_numerics,
)
from tfmini._ops.debugging.shape_assertions import assert_rank, assert_rank_at_least, assert_shapes

__getattr__, __dir__ = _missing.namespace(__name__)
