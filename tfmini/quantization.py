"""Rounding for quantisation-aware training."""

from tfmini._ops.math.fake_quantization import (
    fake_quant_with_min_max_args,
    fake_quant_with_min_max_vars,
    fake_quant_with_min_max_vars_per_channel,
)
