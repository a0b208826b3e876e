"""Assertions about values and shapes."""

from tfmini._core.tracebacks import (
    disable_traceback_filtering,
    enable_traceback_filtering,
    is_traceback_filtering_enabled,
)
from tfmini._engine.settings import get_log_device_placement, set_log_device_placement
from tfmini._ops.debugging.assertions import (
    Assert,
    assert_all_finite,
    assert_equal,
    assert_greater,
    assert_greater_equal,
    assert_less,
    assert_less_equal,
    assert_near,
    assert_negative,
    assert_non_negative,
    assert_non_positive,
    assert_none_equal,
    assert_positive,
    assert_same_float_dtype,
    check_numerics,
    is_numeric_tensor,
)
from tfmini._ops.debugging.numerics import disable_check_numerics, enable_check_numerics
from tfmini._ops.debugging.shape_assertions import (
    assert_integer,
    assert_rank,
    assert_rank_at_least,
    assert_rank_in,
    assert_scalar,
    assert_shapes,
    assert_type,
)
